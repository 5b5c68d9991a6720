"""The commands of a script, from its S-expressions."""

from __future__ import annotations

from typing import NamedTuple

from assay.bridges.wasm.binary.types import EXTERN, FUNC
from assay.bridges.wasm.load import Origin
from assay.bridges.wasm.refusal import Cause, Feature
from assay.bridges.wasm.script.values import Expected, NaN, Number, Ref, Value, Vector
from assay.bridges.wasm.simd import SHAPES
from assay.bridges.wasm.text import Node, Text, function_starts
from assay.spec.diagnostics import Fault, shown
from assay.spec.ir.location import Location
from assay.spec.ir.types import I32, NUMBER_NAMED, Type
from assay.spec.ops.opcode import TrapKind
from assay.spec.text.numbers import parse_number

_FIELDS = ("type", "import", "func", "table", "memory", "global", "export", "start", "elem", "data", "tag")
_CONSTANTS = {f"{name}.const": NUMBER_NAMED[name] for name in ("i32", "i64", "f32", "f64")}
_REFUSALS = {
    "assert_malformed": Cause.MALFORMED,
    "assert_invalid": Cause.INVALID,
    "assert_unlinkable": Cause.UNLINKABLE,
}
_TRAPS = {
    "integer divide by zero": TrapKind.DIV_ZERO,
    "integer overflow": TrapKind.OVERFLOW,
    "invalid conversion to integer": TrapKind.INVALID_CONVERSION,
    "out of bounds": TrapKind.BOUNDS,
    "undefined": TrapKind.BOUNDS,
    "uninitialized": TrapKind.SIGNATURE,
    "indirect call": TrapKind.SIGNATURE,
    "null function": TrapKind.SIGNATURE,
    "null reference": TrapKind.TAG,
    "unreachable": TrapKind.USER,
    "call stack exhausted": TrapKind.STACK,
}
_OTHER_COMMANDS = {
    "assert_exception": Feature.EXCEPTIONS,
    **dict.fromkeys(("thread", "wait"), Feature.THREADS),
    **dict.fromkeys(("assert_malformed_custom", "assert_invalid_custom"), "the contents of custom sections"),
}


class Source(NamedTuple):
    """A module as written: bytes of the binary format if `is_binary`, and else of the text format."""

    data: bytes
    is_binary: bool
    origin: Origin


class Define(NamedTuple):
    location: Location
    name: str
    source: Source
    instantiate: bool = True


class Instantiate(NamedTuple):
    location: Location
    name: str
    definition: str


class Register(NamedTuple):
    location: Location
    alias: str
    instance: str


class Act(NamedTuple):
    """Call a function or read a global. With nothing `expected`, it asserts nothing, but must not trap."""

    location: Location
    instance: str
    export: str
    is_call: bool
    args: tuple[Value, ...]
    expected: Expected = None


class AssertRefused(NamedTuple):
    location: Location
    source: Source
    cause: Cause
    message: str


class AssertStartTraps(NamedTuple):
    location: Location
    source: Source
    trap: TrapKind


class Skip(NamedTuple):
    """An assertion that cannot be judged."""

    location: Location
    cause: str


Command = Define | Instantiate | Register | Act | AssertRefused | AssertStartTraps | Skip


class _OutOfScope(Exception):
    pass


def _identifier(items: list[Node]) -> str:
    """Takes one off the front, if it is there."""
    return items.pop(0).text if items and items[0].text.startswith("$") else ""


class _Parser:
    def __init__(self, text: Text) -> None:
        self.text = text

    def parts(self, node: Node, count: int) -> list[Node]:
        if len(node.items) != count + 1:
            raise self.text.error(
                node.start, f"{shown(node.head)} takes {count}, not {len(node.items) - 1} items"
            )
        return node.items[1:]

    def name(self, node: Node) -> str:
        return self.text.string(node).decode(errors="replace")

    def fields(self, start: int, fields: list[Node]) -> Source:
        body = self.text.source[fields[0].start : fields[-1].end] if fields else ""
        origin = Origin(self.text.name, self.text, start, function_starts(fields))
        return Source(f"(module {body})".encode(), False, origin)

    def module(self, node: Node) -> Define:
        if node.head != "module":
            raise self.text.error(node.start, "a module is needed here")
        items = node.items[1:]
        only_defined = bool(items) and items[0].text == "definition"
        del items[:only_defined]
        name = _identifier(items)
        if items and items[0].text in ("binary", "quote"):
            is_binary = items[0].text == "binary"
            data = b"".join(map(self.text.string, items[1:]))
            source = Source(data, is_binary, Origin(self.text.name, self.text, node.start))
        else:
            source = self.fields(node.start, items)
        return Define(self.text.location(node.start), name, source, not only_defined)

    def reference(self, node: Node, pattern: bool) -> Ref:
        kind, operands = node.head.removeprefix("ref."), node.items[1:]
        if kind == "null" and len(operands) <= 1:
            heap = operands[0].text if operands else ""
            if heap in (FUNC, EXTERN, ""):
                return Ref(heap, 0)
            if heap[0] == "$" or heap.isdigit():
                return Ref(FUNC, 0)
            raise _OutOfScope(Feature.EXCEPTIONS if heap.endswith("exn") else Feature.GC)
        if kind == EXTERN and len(operands) == 1:
            return Ref(EXTERN, self.bits(operands[0], I32) + 1)
        if kind not in (FUNC, EXTERN, "null"):
            raise _OutOfScope(Feature.GC)
        if kind == "null" or not pattern:
            raise self.text.error(
                node.start, "a reference such as (ref.extern 1) or (ref.null func) is needed here"
            )
        return Ref(kind, None)

    def bits(self, literal: Node, type: Type) -> int:
        try:
            return parse_number(literal.text.replace("_", ""), type)
        except Fault as fault:
            raise self.text.error(literal.start, str(fault)) from None

    def value(self, node: Node, *, pattern: bool = False) -> Value:
        if node.head.startswith("ref."):
            return self.reference(node, pattern)
        if node.head == "v128.const" and node.items[1:] and (shape := SHAPES.get(node.items[1].text)):
            lanes = self.parts(node, 1 + shape.lanes)[1:]
            return Vector(shape, tuple(self.number(each, shape.lane, pattern) for each in lanes))
        if node.head not in _CONSTANTS:
            raise self.text.error(node.start, "a constant such as (i32.const 1) is needed here")
        return self.number(self.parts(node, 1)[0], _CONSTANTS[node.head], pattern)

    def number(self, literal: Node, type: Type, pattern: bool) -> Number:
        if pattern and type.is_float and literal.text in (each.value for each in NaN):
            return Number(type, NaN(literal.text))
        return Number(type, self.bits(literal, type))

    def result(self, node: Node) -> tuple[Value, ...]:
        choices = node.items[1:] if node.head == "either" else [node]
        return tuple(self.value(each, pattern=True) for each in choices)

    def action(self, node: Node, where: Location, expected: Expected) -> Act:
        items = node.items[1:]
        instance = _identifier(items)
        if node.head not in ("invoke", "get") or not items:
            raise self.text.error(node.start, 'an action such as (invoke "name") is needed here')
        args = tuple(map(self.value, items[1:]))
        return Act(where, instance, self.name(items[0]), node.head == "invoke", args, expected)

    def trap(self, node: Node) -> TrapKind:
        message = self.name(node)
        for opening, kind in _TRAPS.items():
            if message.startswith(opening):
                return kind
        raise _OutOfScope(f"the trap {shown(message)}")

    def command(self, node: Node, where: Location) -> Command:
        items = node.items[1:]
        match node.head:
            case "module" if items and items[0].text == "instance":
                del items[0]
                return Instantiate(where, _identifier(items), _identifier(items))
            case "module":
                return self.module(node)
            case "register" if items:
                return Register(where, self.name(items.pop(0)), _identifier(items))
            case "invoke" | "get":
                return self.action(node, where, None)
            case "assert_return" if items:
                return self.action(items[0], where, tuple(map(self.result, items[1:])))
            case "assert_trap" | "assert_exhaustion" | "assert_uninstantiable":
                subject, message = self.parts(node, 2)
                if subject.head == "module":
                    return AssertStartTraps(where, self.module(subject).source, self.trap(message))
                return self.action(subject, where, self.trap(message))
            case head if head in _REFUSALS:
                subject, message = self.parts(node, 2)
                return AssertRefused(where, self.module(subject).source, _REFUSALS[head], self.name(message))
            case head if head in _OTHER_COMMANDS:
                raise _OutOfScope(_OTHER_COMMANDS[head])
        raise self.text.error(
            node.start, f"{shown(node.head or node.text)} is not a whole command of a script"
        )


def parse_script(text: Text) -> list[Command]:
    parser, nodes = _Parser(text), text.nodes()
    if nodes and nodes[0].head in _FIELDS:
        return [Define(text.location(nodes[0].start), "", parser.fields(nodes[0].start, nodes))]
    commands: list[Command] = []
    for node in nodes:
        where = text.location(node.start)
        try:
            commands.append(parser.command(node, where))
        except _OutOfScope as cause:
            commands.append(Skip(where, str(cause)))
    return commands
