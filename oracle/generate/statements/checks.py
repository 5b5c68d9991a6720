"""Checked arithmetic where an optimiser is tempted to lose the check."""

from __future__ import annotations

from assay.oracle.generate.boundaries import find_edge
from assay.oracle.generate.random_source import RandomSource
from assay.oracle.generate.scope import Scope
from assay.oracle.generate.statements.arithmetic import aimed, forms_at, guarded, succeeds
from assay.oracle.generate.statements.control import sometimes
from assay.spec.ir.graph import Constant, Value
from assay.spec.ir.types import I1
from assay.spec.ops import table
from assay.spec.ops.opcode import Form

_OVERFLOWING = (table.ADD, table.ADD, table.SUB, table.MUL, table.MUL, table.SHL, table.LSHR)
_PARTNERS = {table.SDIV: table.SREM, table.UDIV: table.UREM, table.SREM: table.SDIV, table.UREM: table.UDIV}


def _beside_another(s: Scope, form: Form) -> None:
    """Two checks of the same operands, under different readings. Neither implies the other."""
    other = Form(s.rng.choice([op for op in form.op.opcode.ops if op.traps]), form.type)
    first, second = succeeds(other), succeeds(form)
    operands = aimed(s, form, lambda *bits: first(*bits) and second(*bits))
    if operands is not None:
        s.offer(*(s.emit(each.op, *operands) for each in (other, form)))


def _division(s: Scope, form: Form) -> None:
    """By what is known not to be zero, and beside a division that shares one operand or both."""
    rng, operands = s.rng, aimed(s, form, succeeds(form))
    if operands is None:
        return
    x, y = operands
    if rng.percent(50):
        y = s.emit(rng.among("or", "umax"), y, Constant(form.type, 1))
    other = rng.among(x, s.variable(form.type))
    s.offer(s.emit(form.op, x, y), s.emit(_PARTNERS[form.op.opcode].bare, other, y))


def _hardly_used(s: Scope, form: Form) -> None:
    """Its value is needed on one path, or only seems to be needed, or is not."""
    rng, operands = s.rng, aimed(s, form, succeeds(form))
    if operands is None:
        return
    made: Value = s.emit(form.op, *operands)
    kind = rng.below(3)
    if kind == 0:
        sometimes(s, lambda: s.offer(s.emit("xor", made, s.constant(form.type))))
    elif kind == 1:
        name, other = rng.among(("and", Constant(form.type, 0)), ("xor", made), ("sub", made))
        s.offer(s.emit(name, made, other))


def _by_small_constant(s: Scope, form: Form) -> None:
    """A back end has cheaper instructions for these, which need not set the same flags."""
    rng, type, passes = s.rng, form.type, succeeds(form)
    amount = rng.among(-1, 1, 2, 3, 4, 5, 8, 9, -128, 128) & type.mask

    def setter(rng: RandomSource, fail: bool) -> list[int]:
        return [find_edge(rng, type, lambda x: passes(x, amount))[fail] or 0]

    if None not in find_edge(rng, type, lambda x: passes(x, amount)):
        s.offer(s.emit(form.op, *s.add_inputs([type], setter), Constant(type, amount)))


def nearly_redundant_check(s: Scope) -> None:
    rng = s.rng
    type = rng.choice(s.style.integers) if rng.percent(90) else I1
    opcode = rng.choice((*_OVERFLOWING, table.SDIV, *_PARTNERS))
    forms = [each for each in forms_at(opcode, type, tuple(s.style.types), False) if each.op.traps]
    if not forms or not s.can_add_input(2):
        return
    form, kind = rng.choice(forms), rng.below(6)
    if kind == 0:
        _hardly_used(s, form)
    elif opcode in _PARTNERS:
        _division(s, form)
    elif kind == 1:
        _beside_another(s, form)
    elif kind < 4 and opcode in (table.ADD, table.SUB, table.MUL):
        _by_small_constant(s, form)
    else:
        guarded(s, form, succeeds(form))
