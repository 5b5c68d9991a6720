"""The instructions that neither branch nor call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from assay.proofs.core.state import values
from assay.proofs.core.state.execution import Choice, State
from assay.proofs.core.state.paths import Path
from assay.proofs.core.state.values import Object, OutsideModel, Sort, Value, as_word, below, is_set
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, Node, Truth, known
from assay.proofs.ir.access import Accesses, Place
from assay.spec.ir.graph import Instruction
from assay.spec.ir.types import I64, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Form
from assay.spec.semantics import pointers
from assay.spec.semantics.apply import Term, apply
from assay.spec.semantics.vectors import by_lanes


def _note_choice(a: Terms, path: Path, origin: Instruction, counts: Truth, result: Node) -> None:
    """For `replay/fixed_choices.py`."""
    keys = (a.word(len(a.choices), 64), as_word(a, path.truth), as_word(a, counts))
    a.note(f"chosen!{id(origin)}", keys, result)


def _numbers(
    state: State, path: Path, origin: Instruction | None, form: Form, operands: Sequence[Value]
) -> tuple[Path, list[Value]]:
    a = state.algebra
    if form.op.opcode is table.FREEZE and operands[0].poison is FALSE:
        return path, list(operands)
    before = len(a.choices)
    results, faults = apply(a, form, [Term(operand.bits, operand.poison) for operand in operands])
    state.values.update(dict.fromkeys(result.bits for result in results))
    for name in a.choices[before:]:
        freezes = form.op.opcode is table.FREEZE
        state.choices.append(
            Choice(a.variables[name], results[0].bits, operands[0].bits if freezes else None)
        )
        if origin is not None:
            counts = operands[0].poison if freezes else a.negate(results[0].poison)
            _note_choice(a, path, origin, counts, results[0].bits)
    for fault in faults:
        path = state.trap(path, fault.trap, fault.condition)
    return path, [Value((result.bits,), result.poison) for result in results]


class _Scalars(NamedTuple):
    """Those of `semantics/vectors.py`. None of its operations traps."""

    state: State
    path: Path

    def constant(self, type: Type, bits: int) -> Value:
        return self.state.environment.constant(bits, type)

    def operate(self, form: Form, *operands: Value) -> Value:
        if form.op.opcode is table.SELECT:
            return _select(self.state.algebra, *operands)
        return _numbers(self.state, self.path, None, form, operands)[1][0]

    def known(self, value: Value) -> int | None:
        return known(value.bits) if value.poison is FALSE else None


def _vectors(state: State, path: Path, instruction: Instruction, operands: Sequence[Value]) -> Value:
    a, form, before = state.algebra, instruction.form, len(state.choices)
    lanes = [values.lanes_of(a, *each) for each in zip(operands, form.operand_types, strict=True)]
    result = values.from_lanes(by_lanes(_Scalars(state, path), form, lanes))
    if len(state.choices) > before:
        freezes = form.op.opcode is table.FREEZE
        counts = values.has_poison(a, operands[0]) if freezes else a.negate(values.has_poison(a, result))
        _note_choice(a, path, instruction, counts, a.graph.concat(result.words))
    return result


def _select(a: Terms, condition: Value, if_set: Value, if_clear: Value) -> Value:
    arm = values.choose(a, is_set(a, condition.bits), if_set, if_clear)
    return arm._replace(poison=a.either(condition.poison, arm.poison))


def _inside_or_null(a: Terms, pointer: Value) -> Truth:
    def inside(object: Object) -> Truth:
        if object.sort is Sort.NULL:
            return a.same(pointer.bits, a.word(0, 64))
        return below(a, pointer.bits, object.size) if object.live else FALSE

    return a.any_of(a.both(truth, inside(object)) for object, truth in pointer.objects.items())


def _compare(a: Terms, instruction: Instruction, x: Value, y: Value) -> Value:
    """`icmp` on pointers, and `ptrdiff`."""
    op, subtracts = instruction.op, instruction.op.opcode is table.PTRDIFF
    form = Form(table.SUB.bare if subtracts else op, I64)
    ((bits, poison),), _ = apply(a, form, [Term(x.bits, x.poison), Term(y.bits, y.poison)])
    if not instruction.operands[0].type.is_host:
        return Value((bits,), poison)
    shared = {object: a.both(truth, y.objects.get(object, FALSE)) for object, truth in x.objects.items()}
    together = a.any_of(shared.values())
    if subtracts:
        defined = together
    elif op.commutative:
        defined = a.either(together, a.both(_inside_or_null(a, x), _inside_or_null(a, y)))
        ((unequal, _),), _ = apply(a, form, [Term(a.word(side, 64), FALSE) for side in (0, 1)])
        bits = a.choose(together, bits, unequal)
    else:
        defined = a.any_of(
            a.unless(truth, a.either(below(a, object.size, x.bits), below(a, object.size, y.bits)))
            for object, truth in shared.items()
        )
    return Value((bits,), a.either(poison, a.negate(defined)))


def _as_from_null(
    state: State, path: Path, instruction: Instruction, operands: Sequence[Value]
) -> tuple[Path, Sequence[Value]]:
    """Unless it is poison, a foreign pointer's equality with `null` or another is that of the addresses."""
    a, environment = state.algebra, state.environment
    foreign = [environment.is_foreign(each) for each in operands]
    if (either := a.any_of(foreign)) is FALSE:
        return path, operands
    nowhere = [
        a.either(p, each.objects.get(environment.null, FALSE))
        for p, each in zip(foreign, operands, strict=True)
    ]
    known = a.all_of(nowhere) if instruction.op.commutative else FALSE
    reason = "it compares a host pointer that was stored outside the run"
    return state.leave_model(path, reason, a.unless(either, known)), [
        each._replace(objects={**each.objects, environment.null: p})
        for p, each in zip(nowhere, operands, strict=True)
    ]


def _derive(a: Terms, instruction: Instruction, operands: Sequence[Value]) -> Value:
    op, type, words = instruction.op, instruction.operands[0].type, operands[0].words
    poison = a.any_of(operand.poison for operand in operands)
    match op.opcode:
        case table.OFFSET:
            words = pointers.offset(a, words, operands[1].bits)
        case table.FIELD:
            words = pointers.offset(a, words, a.word(instruction.attr.offset, 64))
        case table.BOUND:
            words = pointers.bound(a, type, words, operands[1].bits)
        case table.GRANT:
            words = pointers.grant(a, type, words, pointers.GRANTED[op.suffix])
        case table.LENGTH:
            return Value((pointers.length(a, type, words),), poison)
        case _:
            raise ValueError(f"`{op.name}` derives no pointer")
    return operands[0]._replace(words=words, poison=poison)


def perform(
    state: State, memory: Accesses, path: Path, instruction: Instruction, operands: Sequence[Value]
) -> tuple[Path, Sequence[Value]]:
    """The path of the runs that go on, and the results. A space's name has a placeholder in `operands`."""
    a, op = state.algebra, instruction.op

    def place(index: int) -> Place:
        return Place(operands[index], instruction.operands[index].type)

    match op.opcode:
        case table.SELECT:
            return path, [_select(a, *operands)]
        case _ if instruction.is_by_lanes:
            return path, [_vectors(state, path, instruction, operands)]
        case table.ICMP | table.PTRDIFF if not instruction.operands[0].type.is_int:
            path, operands = _as_from_null(state, path, instruction, operands)
            return path, [_compare(a, instruction, *operands)]
        case _ if op.opcode.meaning is not None:
            return _numbers(state, path, instruction, instruction.form, operands)
        case table.OFFSET | table.FIELD | table.BOUND | table.GRANT | table.LENGTH:
            return path, [_derive(a, instruction, operands)]
        case table.ADDR | table.FUNCADDR | table.PTRTOINT:
            return path, [Value((operands[-1].bits,), operands[-1].poison)]
        case table.LOAD | table.ZLOAD | table.SLOAD:
            stored = instruction.form.type
            path, value = memory.load(path, op, place(0), stored)
            state.values.update(dict.fromkeys(value.words[: stored.lanes]))
            if cast := table.EXTENSION_OF.get(op.opcode):
                return _numbers(state, path, instruction, Form(cast.bare, stored, instruction.type), [value])
            return path, [value]
        case table.STORE:
            return memory.store(path, op, place(1), operands[0], instruction.operands[0].type), ()
        case table.COPY:
            return memory.copy(path, op, place(0), place(1), operands[2]), ()
        case table.FILL:
            return memory.fill(path, op, place(0), operands[1], operands[2]), ()
        case table.GETTAG:
            return path, [memory.get_tag(path, op, place(0), instruction.attr)]
        case table.SETTAG:
            memory.set_tag(path, op, place(0), instruction.attr, operands[1])
            return path, ()
        case table.SIZE:
            state.forbid_in_pure(path)
            return path, [Value((state.size(path, state.environment.regions[instruction.operands[0].name]),))]
        case table.GROW:
            state.forbid_in_pure(path)
            state.undefine(path, operands[1].poison)
            space = state.module.spaces[instruction.operands[0].name]
            state.undefine(path, a.negate(values.keeps_pages(a, space, operands[1].bits)))
            return path, [Value((state.grow(path, instruction.operands[0].name, operands[1].bits),))]
        case table.CHECK:
            state.undefine(path, operands[0].poison)
            return state.trap(path, instruction.attr, a.negate(is_set(a, operands[0].bits))), ()
        case _ if op.opcode in table.SPECIALS:
            return path, [Value((state.environment.special(op.opcode.name),))]
    raise OutsideModel(f"`{op.name}` has no symbolic meaning")
