"""A `switch`: a binary search whose leaves are jump tables, where the cases are dense, or comparisons."""

from collections.abc import Sequence

from assay.fastimpl.linear.ops import I64, MASKS, signed
from assay.fastimpl.x86 import encode as x
from assay.fastimpl.x86.fragments import Fragment, Link, Table

_FEWEST_IN_TABLE = 4
_ROWS_PER_CASE = 8
_SMALL_TABLE = 128  # rows

Case = tuple[int, Fragment]


class Search:
    """Builds fragments that keep `value`, and may destroy the two spare registers.

    `opening` starts each of them.
    """

    def __init__(
        self, value: int, width: int, spare: tuple[int, int], default: Fragment, opening: Sequence[Link]
    ) -> None:
        self.fragments: list[Fragment] = []
        self._value = value
        self._width = max(width, 32)
        self._spare = spare
        self._default = default
        self._opening = opening

    def _fragment(self, *parts: bytes | Link) -> Fragment:
        self.fragments.append(Fragment().add(*self._opening, *parts))
        return self.fragments[-1]

    def _compare(self, bits: int) -> Fragment:
        number = bits - (bits >> (self._width - 1) << self._width)
        if -(1 << 31) <= number < 1 << 31:
            return self._fragment(x.with_immediate(x.CMP, self._width, x.DIRECT[self._value], number))
        spare = self._spare[0]
        return self._fragment(
            x.move_immediate(spare, bits), x.INTO_REGISTER[x.CMP][64].between(self._value, spare)
        )

    def among(self, cases: Sequence[Case]) -> Fragment:
        """The cases are in ascending order."""
        if not cases:
            return self._default
        if len(cases) < _FEWEST_IN_TABLE:
            return self._compare(cases[0][0]).branch(x.EQUAL, cases[0][1], self.among(cases[1:]))
        if cases[-1][0] - cases[0][0] < max(_ROWS_PER_CASE * len(cases), _SMALL_TABLE):
            return self._table(cases)
        middle = range(len(cases) // 4, len(cases) - len(cases) // 4 + 1)
        split = max(
            middle, key=lambda index: (cases[index][0] - cases[index - 1][0], -abs(2 * index - len(cases)))
        )
        test, lower = self._compare(cases[split][0]), self.among(cases[:split])
        return test.branch(x.ABOVE_EQUAL, self.among(cases[split:]), lower)

    def _table(self, cases: Sequence[Case]) -> Fragment:
        row, base = self._spare
        low = cases[0][0] if cases[0][0] >= _FEWEST_IN_TABLE else 0
        targets = [self._default] * (cases[-1][0] - low + 1)
        for bits, target in cases:
            targets[bits - low] = target
        if abs(signed(low, I64)) < 1 << 31:
            distance = x.LEA[64].of(row, x.at(self._value, -signed(low, I64)))
        else:
            distance = x.move_immediate(row, -low & MASKS[I64]) + x.INTO_REGISTER[x.ADD][64].between(
                row, self._value
            )
        index, distance = (row, distance) if low else (self._value, b"")
        test = self._fragment(distance, x.with_immediate(x.CMP, 64, x.DIRECT[index], len(targets) - 1))
        jump = Fragment()
        jump.table = Table(targets)
        jump.add(
            x.LEA[64].of(base, x.RELATIVE), jump.table, x.SIGN_EXTEND[32][64].of(row, x.at(base, 0, index, 2))
        )
        jump.add(x.INTO_REGISTER[x.ADD][64].between(row, base), x.INDIRECT.between(x.JUMP_TO, row))
        self.fragments.append(jump)
        return test.branch(x.ABOVE, self._default, jump)
