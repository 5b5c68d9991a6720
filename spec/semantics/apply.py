"""An operation's whole effect: its meaning, and what poison operands do to it."""

from collections.abc import Sequence
from functools import reduce
from typing import Generic, NamedTuple

from assay.spec.ops.opcode import Form, OnPoison
from assay.spec.semantics.algebra import Algebra, Fault, Step, T, is_zero

POISON_REACHED = "an operand is poison"


class Term(NamedTuple, Generic[T]):
    """A value: a word, and the truth that it is poison instead."""

    bits: T
    poison: T


class Effect(NamedTuple, Generic[T]):
    """The first fault that holds ends the run. If none does, the operation gives `results`."""

    results: tuple[Term[T], ...]
    faults: tuple[Fault[T], ...]


def apply(a: Algebra[T], form: Form, operands: Sequence[Term[T]]) -> Effect[T]:
    """The effect of an operation whose record has a `meaning`."""
    meaning = form.op.opcode.meaning
    if meaning is None:
        raise ValueError(f"{form.op} is not an operation on numbers")
    step = Step(a, form)
    words = [operand.bits for operand in operands]
    tainted = reduce(a.either, (operand.poison for operand in operands))
    match form.op.on_poison:
        case OnPoison.UNDEFINED:
            step.faults.append(Fault(tainted, None, POISON_REACHED))
        case OnPoison.CHOSEN_ARM:
            condition, if_set, if_clear = operands
            arm = a.choose(is_zero(a, condition.bits, 1), if_clear.poison, if_set.poison)
            step.poison = a.either(condition.poison, arm)
        case OnPoison.FROZEN:
            words = [a.choose(tainted, a.any_word(step.width), words[0])]
        case OnPoison.PROPAGATES | OnPoison.CARRIED:
            step.poison = tainted
    result = meaning(step, *words)
    results = result if len(form.op.opcode.results) > 1 else (result,)
    return Effect(tuple(Term(bits, step.poison) for bits in results), tuple(step.faults))
