"""Mechanical mutants of Python functions: each is one small edit, swapped in while running."""

import ast
import copy
import importlib
import inspect
from pathlib import Path
from types import CodeType
from typing import NamedTuple


def _both_ways(*pairs):
    return {**dict(pairs), **{b: a for a, b in pairs}}


OPERATORS = {
    **_both_ways(
        (ast.Add, ast.Sub), (ast.LShift, ast.RShift), (ast.BitAnd, ast.BitOr), (ast.And, ast.Or),
        (ast.Lt, ast.LtE), (ast.Gt, ast.GtE), (ast.Eq, ast.NotEq), (ast.Is, ast.IsNot), (ast.In, ast.NotIn),
        (ast.Mult, ast.Div), (ast.Mod, ast.FloorDiv),
    ),
    ast.BitXor: ast.BitOr,
}  # fmt: skip
NAMES = {
    **_both_ways(
        ("plus", "minus"), ("signed", "unsigned"), ("either", "both"), ("bit_and", "bit_or"),
        ("less", "equal"), ("min", "max"),
        ("shift_up", "shift_down"), ("quotient", "remainder"), ("leading_zeros", "trailing_zeros"),
        ("real_plus", "real_minus"), ("real_times", "real_over"), ("real_less", "real_equal"),
        ("width", "target_width"), ("UP", "DOWN"), ("TOWARD_ZERO", "NEAREST_EVEN"), ("OVERFLOW", "DIV_ZERO"),
        ("BOUNDS", "PERMISSION"), ("CHECKED", "UNCHECKED"), ("READ", "WRITE"), ("bounds", "cap"),
        ("_add", "_sub"), ("shl", "lshr"), ("start", "end"), ("any", "all"),
    ),
    "times": "plus", "bit_xor": "bit_or", "INVALID_CONVERSION": "OVERFLOW", "SIGNATURE": "BOUNDS",
}  # fmt: skip
# The concrete algebra keeps its Python in strings.
IN_TEMPLATES = _both_ways(
    (" & ", " | "), (" + ", " - "), (" << ", " >> "), (" < ", " <= "), (" >= ", " > "), (" == ", " != "),
    (" and ", " or "), (" // ", " % "),
)  # fmt: skip


class Mutant(NamedTuple):
    module: str
    function: str  # qualified
    line: int
    place: int  # in a walk of the function's tree
    choice: int
    before: str
    after: str

    def __str__(self):
        path = self.module.removeprefix("assay.").replace(".", "/")
        return f"{path}.py:{self.line} in {self.function}: `{self.before}` -> `{self.after}`"


def _with(node, **fields):
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


def _edits(node):
    """What may stand in this node's place."""
    match node:
        case ast.BinOp(op=op) | ast.BoolOp(op=op) | ast.AugAssign(op=op) if type(op) in OPERATORS:
            yield _with(node, op=OPERATORS[type(op)]())
        case ast.Compare(ops=ops):
            for index, op in enumerate(ops):
                yield _with(node, ops=[*ops[:index], OPERATORS[type(op)](), *ops[index + 1 :]])
        case ast.UnaryOp(op=ast.Not() | ast.USub(), operand=operand):
            yield operand
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value)):
            yield from (ast.Constant(value + 1), ast.Constant(value - 1))
        case ast.Constant(value=str(text)) if "{0}" in text:
            yield from (
                ast.Constant(text.replace(*pair, 1)) for pair in IN_TEMPLATES.items() if pair[0] in text
            )
        case ast.Attribute(attr=name, ctx=ast.Load()) if name in NAMES:
            yield _with(node, attr=NAMES[name])
        case ast.Name(id=name, ctx=ast.Load()) if name in NAMES:
            yield _with(node, id=NAMES[name])
        case ast.Call(func=ast.Attribute(value=ast.Name(id="a") | ast.Attribute(attr="algebra")), args=args):
            if len(args) >= 2 and not any("width" in ast.unparse(each)[-5:] for each in args[-2:]):
                yield _with(node, args=[*args[:-2], args[-1], args[-2]])
        case ast.IfExp(body=body, orelse=orelse):
            yield from (body, orelse)
        case (
            ast.Expr(value=ast.Call()) | ast.Raise() | ast.Assign(targets=[ast.Attribute() | ast.Subscript()])
        ):
            yield ast.Pass()
    if isinstance(node, ast.BoolOp):
        yield from node.values


def _places(node):
    """Each child as its holder and key. Annotations, assertions and messages have no behaviour."""
    for field, value in ast.iter_fields(node):
        children = enumerate(value) if isinstance(value, list) else [(field, value)]
        for key, child in (
            children if field not in ("annotation", "returns", "pattern", "decorator_list") else ()
        ):
            is_message = isinstance(child, ast.JoinedStr) and "{0}" not in ast.unparse(child)
            if (
                isinstance(child, ast.AST)
                and not isinstance(child, ast.Assert | ast.arguments)
                and not is_message
            ):
                yield (value if isinstance(value, list) else vars(node)), key
                yield from _places(child)


def _tree(module):
    return ast.parse(Path(importlib.import_module(module).__file__).read_text())


def _functions(tree):
    for node in tree.body:
        prefix, members = (f"{node.name}.", node.body) if isinstance(node, ast.ClassDef) else ("", [node])
        yield from ((prefix + each.name, each) for each in members if isinstance(each, ast.FunctionDef))


def mutants_of(module):
    for name, function in _functions(_tree(module)):
        for place, (holder, key) in enumerate(_places(function)):
            node = holder[key]
            for choice, edit in enumerate(_edits(node)):
                before, after = (ast.unparse(each)[:100] for each in (node, edit))
                yield Mutant(module, name, node.lineno, place, choice, before, after)


def _codes(code):
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _codes(each)


def install(mutant):
    """Every reference to the function sees the change, and there is no way back: do it in a child process."""
    tree = _tree(mutant.module)
    holder, key = list(_places(dict(_functions(tree))[mutant.function]))[mutant.place]
    holder[key] = list(_edits(holder[key]))[mutant.choice]
    compiled = compile(ast.unparse(tree), "<mutant>", "exec", dont_inherit=True)
    function = importlib.import_module(mutant.module)
    for name in mutant.function.split("."):
        function = vars(function)[name]
    function = function.fget if isinstance(function, property) else inspect.unwrap(function)
    function.__code__ = next(each for each in _codes(compiled) if each.co_qualname == mutant.function)
