"""Removing the phis that translation made in case they were needed."""

from collections.abc import Sequence

from assay.spec.ir.graph import Instruction, Value, same_value
from assay.spec.ops.table import PHI


def _is_phi(value: Value) -> bool:
    return type(value) is Instruction and value.op.opcode is PHI


def _remove_dead(phis: Sequence[Instruction]) -> list[Instruction]:
    """A dead phi may name a value that does not reach it, so this is needed, not only tidy."""
    pending = [phi for phi in phis if not all(_is_phi(user) for user, _ in phi.uses)]
    needed: set[Value] = set(pending)
    while pending:
        for operand in pending.pop().operands[::2]:
            if operand not in needed and isinstance(operand, Instruction) and _is_phi(operand):
                needed.add(operand)
                pending.append(operand)
    for phi in phis:
        if phi not in needed:
            phi.erase()
    return [phi for phi in phis if phi in needed]


def sole_value(values: Sequence[Value], ignoring: Value | None = None) -> Value | None:
    """The one value that all of these are, if there is one."""
    found = None
    for value in values:
        if value is not ignoring:
            if found is not None and not same_value(found, value):
                return None
            found = value
    return found


def prune(phis: Sequence[Instruction]) -> None:
    """One sweep replaces those that merge a single value, inner loops first. The optimiser sees the rest."""
    for phi in reversed(_remove_dead(phis)):
        if (value := sole_value(phi.operands[::2], phi)) is not None:
            phi.replace_all_uses_with(value)
            phi.erase()
