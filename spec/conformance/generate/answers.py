"""What the tables share: a row's answer, and how a failure reads in each mode."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from assay.spec.ops.opcode import Form

# The results' bits, or the outcome as an assertion spells it.
Answer = int | tuple[int, int] | str
Row = tuple[int, ...]


class Family(NamedTuple):
    """Opcodes that one rule defines. `failure_rule` is for the forms whose flags say how they fail."""

    topic: str
    name: str
    opcodes: str
    rules: str
    answer: Callable[..., Answer]  # of the form and its operands' bits
    rows: Callable[[Form], Sequence[Row]]
    failure_rule: str = ""


def signed(bits: int, width: int) -> int:
    return bits - (bits >> (width - 1) << width)


def limits_of(width: int, is_signed: bool) -> tuple[int, int]:
    return (-(2 ** (width - 1)), 2 ** (width - 1) - 1) if is_signed else (0, 2**width - 1)


def fits(number: int, width: int, is_signed: bool) -> bool:
    least, greatest = limits_of(width, is_signed)
    return least <= number <= greatest


def failed(form: Form, kind: str, unchecked: str = "poison") -> str:
    return unchecked if "unchecked" in form.op.flags else f"trap {kind}"
