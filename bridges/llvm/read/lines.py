"""A function as lines of text, for edits that must leave it in the spelling of its own release.

Nothing here checks the text. A line that is not understood has no operands and no type, and edits pass it by.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from assay.bridges.llvm.read.parser import BINARY, NAME
from assay.bridges.llvm.read.tokens import CASTS

INTEGER_PREDICATES = ("eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge")
FLOAT_PREDICATES = (
    *(kind + each for kind in "ou" for each in ("eq", "ne", "lt", "le", "gt", "ge")),
    "ord",
    "uno",
)
PREDICATES = frozenset((*INTEGER_PREDICATES, *FLOAT_PREDICATES, "true", "false"))
TERMINATORS = frozenset(("ret", "br", "switch", "unreachable"))
TYPE = (
    r"(?:i\d+\b|ptr\b|half\b|bfloat\b|float\b|double\b|void\b|<\d+ x [^<>]+>"
    rf"|\[\d+ x (?:[^][]|\[[^][]*\])+\]|\{{[^{{}}]*\}}|%(?:struct|union|class)\.{NAME})\**"
)
ATTRIBUTE = (
    r"\b(?:noundef|nonnull|signext|zeroext|noalias|nocapture|readonly|readnone|writeonly|returned|immarg|nofree"
    r"|align \d+|(?:range|nofpclass|dereferenceable\w*|captures|initializes)\((?:[^()]|\([^()]*\))*\))"
)
METADATA = r", ![\w.]+ !(?:\d+|\{(?:[^{}]|\{[^{}]*\})*\})"
_VALUE = (
    rf"[%@]{NAME}|-?\d[\w.+-]*|true|false|null|undef|poison|zeroinitializer|splat \([^()]*\)|<[a-z][^<>]*>"
    r"|\{[^{}]*\}"
)
_FLAGS = "|".join(sorted(PREDICATES)) + (
    "|nuw|nsw|exact|disjoint|nneg|samesign|inbounds|nusw|volatile|atomic"
    "|fast|nnan|ninf|nsz|arcp|contract|afn|reassoc"
)
_START = re.compile(rf"(?:(%{NAME}) = )?(?:(?:no|must)?tail )?(\w+)((?: (?:{_FLAGS})(?= ))*) ?")
_TYPED = re.compile(rf"({TYPE})((?: {ATTRIBUTE})*) ({_VALUE})")
_SECOND = re.compile(rf", ({_VALUE})")
_INCOMING = re.compile(rf"\[ ({_VALUE}), (%{NAME}) \]")
_CALLEE = re.compile(rf"((?:{ATTRIBUTE} )*)({TYPE}) @({NAME})\(")
_FIRST_TYPE = re.compile(TYPE)
_TARGET = re.compile(rf" to ({TYPE})")
_LABEL = re.compile(rf"label (%{NAME})")
_NOT_UNDERSTOOD = re.compile(r"(?<!splat) \(|\basm\b|\bmetadata\b|x86_fp80|fp128|addrspace|\{ [{\[]|\] \[")
_HEADER = re.compile(rf"define (.*?)({TYPE}) @({NAME})\((.*)")
_PARAMETER = re.compile(rf"({TYPE})((?: {ATTRIBUTE})*) (%{NAME})")
_LOCAL = re.compile(rf"%{NAME}")
_SUFFIXES = re.compile(r"(\.(v\d+)?(i\d+|b?f\d+|p\d+\w*))+$")
_KEPT = ("label", "call", "invoke", "landingpad", "cmpxchg", "atomicrmw", "va_arg")
_FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}
_LINKAGE = re.compile(r"^(?:internal|private|available_externally|linkonce\w*|weak\w*) ")
_DEFINES = re.compile(rf"(?:declare [^@]*|attributes )?([@%$!]{NAME}|#\d+)")
_PLAIN_NODE = re.compile(r"^(!\d+) = (!\{[^!\n]*\})$", re.MULTILINE)
_ON_VALUES = re.compile(r"(?:(?<=!range )|(?<=!noundef )|(?<=!nonnull )|(?<=!align ))!\d+")
_MENTION = re.compile(rf"[@%$]{NAME}|[#!]\d+")
DEFINITION = re.compile(rf"^define [^@\n]*@({NAME})\(.*\n(?:(?!\}}).*\n)*\}}", re.MULTILINE)


class Shape(NamedTuple):
    """Of a type. A scalar has 0 `lanes`, and what is no number has 0 `bits`."""

    lanes: int
    element: str
    bits: int
    is_float: bool

    def of(self, element: str) -> str:
        """The type with as many lanes of another element."""
        return f"<{self.lanes} x {element}>" if self.lanes else element


@lru_cache(4096)
def shape_of(type: str) -> Shape:
    vector = re.fullmatch(r"<(\d+) x (.*)>", type)
    lanes, element = (int(vector[1]), vector[2]) if vector else (0, type)
    bits = int(element[1:]) if re.fullmatch(r"i\d+", element) else _FLOAT_BITS.get(element, 0)
    return Shape(lanes, element, bits, element in _FLOAT_BITS)


class Use(NamedTuple):
    """An operand or a parameter. Its `value` starts at the column `start`."""

    type: str
    value: str
    start: int = 0
    attributes: str = ""


class Line(NamedTuple):
    """An instruction, or with the opcode `label` a label. A call of an intrinsic has its name as the opcode.

    `subject` is the callee, or the type that is allocated or indexed. `promises` are the attributes and the
    metadata of the result.
    """

    text: str
    name: str
    opcode: str
    flags: tuple[str, ...] = ()
    type: str = ""
    operands: tuple[Use, ...] = ()
    labels: tuple[str, ...] = ()
    subject: str = ""
    promises: str = ""

    def with_operand(self, use: Use, value: str) -> str:
        return self.text[: use.start] + value + self.text[use.start + len(use.value) :]

    def with_flags(self, flags: Sequence[str], opcode: str = "") -> str:
        start = _START.match(self.text)
        assert start
        words = " ".join((opcode or start[2], *flags))
        return self.text[: start.start(2)] + words + self.text[start.end(3) :]


def _result_type(opcode: str, text: str, operands: Sequence[Use]) -> str:
    types = [each.type for each in operands]
    if opcode in CASTS:
        return "".join(_TARGET.findall(text)[-1:])
    match opcode, types:
        case "icmp" | "fcmp", [first, _]:
            return shape_of(first).of("i1")
        case "select", [_, type, _]:
            return type
        case "extractelement", [first, _]:
            return shape_of(first).element
        case "shufflevector", [first, _, mask]:
            return shape_of(mask).of(shape_of(first).element)
        case "extractvalue", [first] if pair := re.search(r"\{ ([^{}[]*) \} \S+, (\d+)$", text):
            return pair[1].split(", ")[int(pair[2])]
        case "getelementptr", ["ptr", *indices]:
            return "" if any(shape_of(each).lanes for each in indices) else "ptr"
    keeps = opcode in BINARY or opcode in ("freeze", "fneg", "insertelement", "insertvalue")
    return types[0] if keeps and types else ""


@lru_cache(1 << 14)
def line_of(text: str) -> Line:
    """The text has no indentation and no comment."""
    if text.endswith(":"):
        return Line(text, f"%{text[:-1]}", "label")
    if not (start := _START.match(text)):
        return Line(text, "", "")
    name, opcode, flags, at = start[1] or "", start[2], tuple(start[3].split()), start.end()
    labels = tuple(_LABEL.findall(text)) if "label" in text else ()
    if _NOT_UNDERSTOOD.search(text):
        return Line(text, name, opcode, flags, labels=labels)
    end = found if (found := text.find(", !")) > 0 else len(text)
    type, subject, promises = "", "", text[end:]
    if opcode == "call":
        if not (callee := _CALLEE.match(text, at)):
            return Line(text, name, opcode, flags)
        type, subject, promises, at = callee[2], callee[3], callee[1] + promises, callee.end()
        opcode = _SUFFIXES.sub("", subject[5:]) if subject.startswith("llvm.") else opcode
    elif opcode in ("phi", "load", "alloca", "getelementptr") and (first := _FIRST_TYPE.match(text, at)):
        type, subject = (first[0], "") if opcode in ("phi", "load") else ("", first[0])
        at = first.end()
    if opcode == "phi":
        incoming = list(_INCOMING.finditer(text, at))
        operands, labels = [Use(type, x[1], x.start(1)) for x in incoming], tuple(x[2] for x in incoming)
    else:
        typed = list(_TYPED.finditer(text, at, end))
        operands = [Use(x[1], x[3], x.start(3), x[2]) for x in typed]
        if opcode in BINARY and typed and (second := _SECOND.match(text, typed[0].end())):
            operands[1:] = [Use(typed[0][1], second[1], second.start(1))]
    type = type or _result_type(opcode, text[:end], operands)
    return Line(text, name, opcode, flags, type, tuple(operands), labels, subject, promises)


class Header(NamedTuple):
    """The line `define BEFORE RESULT @NAME(PARAMETERS)AFTER`."""

    before: str
    result: str
    name: str
    parameters: tuple[str, ...]
    after: str

    def __str__(self) -> str:
        return f"define {self.before}{self.result} @{self.name}({', '.join(self.parameters)}){self.after}"

    @property
    def uses(self) -> list[Use]:
        """Of the parameters. One that is not understood has no type."""
        found = ((_PARAMETER.fullmatch(each), each.rpartition(" ")[2]) for each in self.parameters)
        return [Use(x[1], x[3], 0, x[2]) if x else Use("", name) for x, name in found]

    def returning(self, type: str) -> Header:
        parameters = tuple(each.replace(" returned ", " ") for each in self.parameters)
        return self._replace(
            before=re.sub(f"{ATTRIBUTE} ", "", self.before), result=type, parameters=parameters
        )


@lru_cache(4096)
def header_of(text: str) -> Header | None:
    if not (found := _HEADER.fullmatch(text)):
        return None
    rest, parameters, start, depth = found[4], [], 0, 0
    for mark in re.finditer(r"[][(){}<>,]", rest):
        depth += (mark[0] in "([{<") - (mark[0] in ")]}>")
        if depth < 0 or (mark[0] == "," and not depth):
            parameters.append(rest[start : mark.start()].strip())
            start = mark.end()
        if depth < 0:
            break
    return Header(found[1], found[2], found[3], tuple(filter(None, parameters)), rest[start:])


class Body(NamedTuple):
    """A function's definition."""

    header: Header
    texts: tuple[str, ...]

    def __str__(self) -> str:
        lines = (each if each.endswith(":") else f"  {each}" for each in self.texts)
        return "\n".join((str(self.header), *lines, "}"))

    @property
    def lines(self) -> list[Line]:
        return list(map(line_of, self.texts))

    def spliced(self, at: int, removed: int, *added: str) -> Body:
        return self._replace(texts=(*self.texts[:at], *added, *self.texts[at + removed :]))

    def substituted(self, values: dict[str, str]) -> Body:
        """With these in place of some local names."""
        text = _LOCAL.sub(lambda name: values.get(name[0], name[0]), "\n".join(self.texts))
        return self._replace(texts=tuple(text.split("\n")))

    def renamed(self) -> Body:
        """With an entry label, and the names `%v0`, `%v1` and so on, which unlike numbers may be left out."""
        parameters, lines = [each.value for each in self.header.uses], self.lines
        if lines[0].opcode != "label":
            lines.insert(0, line_of(f"{sum(each[1:].isdigit() for each in parameters)}:"))
        defined = (each for each in (*parameters, *(line.name for line in lines)) if each.startswith("%"))
        names = {name: f"%v{at}" for at, name in enumerate(defined)}
        texts = tuple(f"{names[x.name][1:]}:" if x.opcode == "label" else x.text for x in lines)
        pairs = zip(self.header.parameters, parameters, strict=True)
        listed = tuple(text.removesuffix(name) + names.get(name, name) for text, name in pairs)
        return Body(self.header._replace(parameters=listed), texts).substituted(names)

    def without_dead_code(self) -> Body:
        uses, kept = Counter(self.locals()), []
        for line in reversed(self.lines):
            if (
                line.name
                and not uses[line.name]
                and line.opcode not in _KEPT
                and "volatile" not in line.flags
            ):
                uses.subtract(_LOCAL.findall(line.text, len(line.name)))
            else:
                kept.append(line.text)
        return self._replace(texts=tuple(reversed(kept)))

    def locals(self) -> Iterator[str]:
        """The names that it uses, as often as it does."""
        for line in self.lines:
            yield from _LOCAL.findall(line.text, len(line.name))


def body_of(definition: str) -> Body | None:
    """None if the header is not understood."""
    if ";" in definition:
        definition = re.sub(r'("[^"\n]*")|\s*;.*', r"\1", definition)
    first, *rest = (
        re.sub(r"\n(?:    |\s*(?=\]))", " ", definition)
        if "[\n" in definition or "invoke" in definition
        else definition
    ).split("\n")
    header = header_of(first.strip())
    return header and Body(header, tuple(filter(None, map(str.strip, rest[:-1]))))


def with_nodes_in_place(module: str) -> str:
    """The metadata that speaks of values is written out, so that a function's text says all."""
    nodes = dict(_PLAIN_NODE.findall(module)) if "\n!" in module else {}
    return _ON_VALUES.sub(lambda name: nodes.get(name[0], name[0]), module) if nodes else module


class Context:
    """All of a module but its functions' bodies, from which to take what some functions need."""

    def __init__(self, module: str = "") -> None:
        self._always, self._lines = list[str](), dict[str, str]()
        for line in DEFINITION.sub(_declaration, module).split("\n"):
            if named := _DEFINES.match(line):
                self._lines[named[1]] = line
            elif line.startswith("target"):
                self._always.append(line)

    def __contains__(self, name: str) -> bool:
        return name in self._lines

    def needed_by(self, text: str) -> list[str]:
        """In their order, and without what the text itself defines."""
        own = {f"@{each}" for each in DEFINITION.findall(text)} if self._lines else set()
        found, pending = set[str](), [text] * bool(self._lines)
        while pending:
            for name in set(_MENTION.findall(pending.pop())) - found - own:
                if name in self._lines:
                    found.add(name)
                    pending.append(self._lines[name])
        return [*self._always, *(line for name, line in self._lines.items() if name in found)]


def _declaration(definition: re.Match[str]) -> str:
    header = _LINKAGE.sub("", definition[0].partition("\n")[0].removeprefix("define "))
    return (
        "declare "
        + re.split(r" (?:comdat|personality|section|align \d+ (?=[{!])|![\w.]+ !\d|\{$)", header)[0]
    )
