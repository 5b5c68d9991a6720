"""Composing idioms into a function, and functions into a module."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from assay.bridges.llvm.read.lines import Body, Context, Header, line_of
from assay.oracle.generate.random_source import RandomSource
from assay.oracle.validation.constants import corners, spelt
from assay.oracle.validation.generate.builder import TABLE_LENGTH
from assay.oracle.validation.generate.control_flow import ENTRY, FunctionBuilder
from assay.oracle.validation.generate.idioms import LEAVES, Tree, idioms, sort_of
from assay.oracle.validation.generate.style import Style

NAME = "f"
_OTHER_CONSTANTS = str.maketrans("CDESR", "DECRS")
_CALL = re.compile(r"\bcall .* @((?:llvm|use)\.[\w.]+)\(")
_TABLE = re.compile(r"@table\.(i\d+)\.(\d+)")
_THEME_OF_SORT = {"main": "integers", "condition": "integers", "float": "floats"}


def _leaves(tree: Tree) -> Iterator[str]:
    if isinstance(tree, tuple):
        for each in tree[1:]:
            yield from _leaves(each)
    elif tree in LEAVES:
        yield tree


def _replaced(tree: Tree, leaf: str, inner: Tree) -> Tree:
    if isinstance(tree, str):
        return inner if tree == leaf else tree
    return (tree[0], *(_replaced(each, leaf, inner) for each in tree[1:]))


def _with_other_constants(tree: Tree) -> Tree:
    if isinstance(tree, str):
        return tree.translate(_OTHER_CONSTANTS)
    return tuple(map(_with_other_constants, tree))


def _outer(rng: RandomSource, inner: Tree, theme: str) -> Tree:
    """An idiom that has this one for a leaf."""
    sort = {"element": "main", "vector": "vector" if theme else "main"}.get(sort := sort_of(inner), sort)
    for _ in range(8):
        outer = _with_other_constants(rng.choice(idioms(theme)))
        if leaves := [each for each in _leaves(outer) if LEAVES[each] == sort]:
            return _replaced(outer, rng.choice(leaves), inner)
    return inner


def composed(rng: RandomSource, theme: str) -> Tree:
    """An idiom of the theme, perhaps with others for some leaves, and perhaps as the leaf of another."""
    tree = rng.choice(idioms(theme))
    for _ in range(rng.among(0, 0, 0, 1, 1, 2)):
        leaf = rng.choice([*_leaves(tree)] or ["x"])
        if (sort := LEAVES[leaf]) in _THEME_OF_SORT:
            inner = rng.choice(idioms(_THEME_OF_SORT[sort] * rng.percent(20), sort))
            tree = _replaced(tree, leaf, _with_other_constants(inner))
        elif choices := idioms(theme, sort):
            tree = _replaced(tree, leaf, rng.choice(choices))
    return _outer(rng, tree, theme * rng.percent(25)) if rng.percent(30) else tree


def _with_early_returns(body: Body) -> Body:
    """If it only returns a phi, each block that jumps there returns instead."""
    if len(body.texts) < 3 or (lines := body.lines)[-3].opcode != "label" or lines[-2].opcode != "phi":
        return body
    (join, phi, _), texts, block = lines[-3:], [], ""
    values, kept = dict(zip(phi.labels, phi.operands, strict=True)), list(phi.labels)
    for line in lines[:-3]:
        block = line.name if line.opcode == "label" else block
        returns = line.text == f"br label {join.name}" and body.texts[-1].endswith(phi.name) and kept[1:]
        texts.append(f"ret {phi.type} {values[block].value}" if returns else line.text)
        kept = [each for each in kept if not (returns and each == block)]
    incoming = ", ".join(f"[ {values[each].value}, {each} ]" for each in kept)
    return body._replace(texts=(*texts, join.text, f"{phi.name} = phi {phi.type} {incoming}", body.texts[-1]))


def generated(rng: RandomSource, release: int, theme: str) -> Body:
    style = Style(rng, release, theme)
    builder, tree = FunctionBuilder(style), composed(rng, theme)
    if theme == "branches" and rng.percent(25):
        tree = (
            "if",
            rng.choice(idioms("integers" * rng.percent(50), "condition")),
            composed(rng, "integers"),
            "E",
        )
    result = builder.value(tree)
    parameters = tuple(
        builder.spelt(f"{x.type} {style.attribute(x.type)}{x.text}") for x in builder.arguments()
    )
    before = style.attribute(result.type) if result.type[0] != "{" and result.type[-1] != "*" else ""
    lines = (f"{ENTRY[1:]}:", *builder.prologue, *builder.lines, f"ret {result}")
    body = Body(
        Header(before, builder.spelt(result.type), NAME, parameters, " {"), tuple(map(builder.spelt, lines))
    )
    return _with_early_returns(body) if theme == "branches" and rng.percent(25) else body


def _table(element: str, number: str) -> str:
    """Its name decides what it holds: few values, so that comparisons with them have patterns."""
    rng = RandomSource(number.encode())
    few = [rng.choice(corners(element)) for _ in range(rng.between(1, 4))]
    listed = ", ".join(f"{element} {spelt(element, [rng.choice(few)], 0)}" for _ in range(TABLE_LENGTH))
    return f"@table.{element}.{number} = constant [{TABLE_LENGTH} x {element}] [{listed}], align 16"


def module_of(context: Context, bodies: Sequence[Body]) -> str:
    """With what they need of the context, and the intrinsics, `@use` functions and tables that it lacks."""
    needed = dict[str, str]()
    for text in dict.fromkeys(text for body in bodies for text in body.texts if "@" in text):
        if (callee := _CALL.search(text)) and callee[1] not in needed and (line := line_of(text)).subject:
            needed[callee[1]] = (
                f"declare {line.type} @{callee[1]}({', '.join(x.type for x in line.operands)})"
            )
        for table in _TABLE.finditer(text):
            needed[table[0][1:]] = _table(*table.groups())
    added, text = (
        (line for name, line in needed.items() if f"@{name}" not in context),
        "\n".join(map(str, bodies)),
    )
    return "\n".join((*context.needed_by(text), *added, text, ""))
