"""The optional parts of the IR, by name.

Engines declare which they support, and the generator and the conformance suite keep to those. What
has no name here is always present: the integer types with every wrapping and checked operation,
`select`, forward branches, `switch`, `phi`, `trap`, and any number of parameters and results.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from assay.spec.ir.dominance import reverse_postorder
from assay.spec.ir.graph import Function, Instruction, PoisonConstant
from assay.spec.ir.module import Module
from assay.spec.ir.types import Kind, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Mode, Op
from assay.spec.run.assertions import Run
from assay.spec.run.data import Buffer, has_poison

FEATURES = {
    "loops": "cycles in the control-flow graph, irreducible ones too",
    "calls": "direct calls, and recursion",
    "unchecked": "`.unchecked` operations, `unreachable`, `freeze` and `poison`",
    "floats": "`f32` and `f64`",
    "spaces": "declared spaces, with `data`, `readonly` and pointers into them",
    "growth": "`size`, `grow`, and spaces with a `max`",
    "slots": "stack slots, and host pointers",
    "globals": "globals",
    "buffers": "a caller's buffers as arguments",
    "block_memory": "`copy` and `fill`",
    "indirect_calls": "`ptr<code>` and `call.indirect`",
    "externs": "external functions",
    "bounds": "pointers with `bounds`",
    "capabilities": "pointers with a `cap`, and tagged spaces",
    "records": "records and `field`",
    "promises": "`in`, `out`, `inout`, `pure` and `invariant`",
    "volatile": "`volatile` accesses",
    "specials": "special values, such as `threadptr`",
    "debug": "debug records",
    "vectors": "vectors, and the operations on them",
}
ALL_FEATURES = frozenset(FEATURES)

_OF_OPCODE = {
    table.FREEZE: "unchecked",
    table.UNREACHABLE: "unchecked",
    table.ADDR: "spaces",
    table.SIZE: "growth",
    table.GROW: "growth",
    table.SLOT: "slots",
    table.COPY: "block_memory",
    table.FILL: "block_memory",
    table.FUNCADDR: "indirect_calls",
    table.CALL: "calls",
    table.BOUND: "bounds",
    table.LENGTH: "bounds",
    table.GRANT: "capabilities",
    table.FIELD: "records",
    **dict.fromkeys(table.SPECIALS, "specials"),
}
_OF_KIND = {Kind.FLOAT: "floats", Kind.HOST: "slots", Kind.SPACE: "spaces", Kind.CODE: "indirect_calls"}


def _present(*pairs: tuple[str | None, object]) -> frozenset[str]:
    return frozenset(name for name, holds in pairs if name and holds)


@cache
def features_of_type(type: Type) -> frozenset[str]:
    return _present(
        (_OF_KIND.get(type.lane.kind), True),
        ("bounds", type.bounds),
        ("capabilities", type.cap),
        ("vectors", type.is_vector),
    )


@cache
def features_of_op(op: Op) -> frozenset[str]:
    """Whatever its types."""
    return _present(
        (_OF_OPCODE.get(op.opcode), True),
        ("unchecked", op.mode is Mode.UNCHECKED),
        ("volatile", op.volatile),
        ("promises", op.invariant),
        ("indirect_calls", "indirect" in op.flags),
    )


def _of_instruction(instruction: Instruction) -> Iterator[str]:
    yield from features_of_op(instruction.op)
    operands = instruction.operands[1:] if instruction.callee else instruction.operands
    for value in (*operands, *instruction.results):
        yield from features_of_type(value.type)
        if isinstance(value, PoisonConstant):
            yield "unchecked"
    if instruction.debug:
        yield "debug"


def _has_cycle(function: Function) -> bool:
    place = {block: index for index, block in enumerate(reverse_postorder(function))}
    return any(place[successor] <= index for block, index in place.items() for successor in block.successors)


def _of_function(function: Function) -> Iterator[str]:
    for type in (*function.signature.params, *function.signature.results):
        yield from features_of_type(type)
    yield from _present(
        ("externs", function.external),
        ("promises", function.pure or any(param.direction for param in function.params)),
        ("loops", function.blocks and _has_cycle(function)),
    )
    for instruction in function.instructions():
        yield from _of_instruction(instruction)


def features_of(module: Module, runs: Sequence[Run] | None = None) -> frozenset[str]:
    """What an engine needs to play these runs of a module; by default, its own."""
    spaces = module.spaces.values()
    arguments = [each for run in (module.runs if runs is None else runs) for each in run.args]
    fields = (field for record in module.records.values() for field in record.fields.values())
    found = _present(
        ("spaces", spaces),
        ("growth", any(space.max > space.size for space in spaces)),
        ("capabilities", any(space.tagged for space in spaces)),
        ("globals", module.globals),
        ("records", module.records),
        ("vectors", any(isinstance(each.type, Type) and each.type.is_vector for each in fields)),
        ("buffers", any(isinstance(each, Buffer) for each in arguments)),
        ("unchecked", any(map(has_poison, arguments))),
    )
    return found.union(*map(_of_function, module.functions.values()))


def supported_by(engines: Iterable[object]) -> frozenset[str]:
    """The features that they all have. An engine without a `features` attribute has every one."""
    return ALL_FEATURES.intersection(*(getattr(engine, "features", ALL_FEATURES) for engine in engines))
