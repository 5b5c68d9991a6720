"""Folding at emit: the proved rules' matchers, reading the buffer.

An operation goes to its matcher first. If a rule fires, what it builds comes back through here and
may fold again. The buffer has no poison, so what a rule sees of an unchecked operation is the
wrapping one, which refines it.
"""

from __future__ import annotations

from collections.abc import Sequence

from assay.fastimpl.config import Config
from assay.fastimpl.linear.buffer import BIAS, NONE
from assay.fastimpl.linear.numbers import MEANINGS, Numbers
from assay.fastimpl.linear.ops import SELECT, SOURCE_TYPES, TYPE_CODES
from assay.fastimpl.rewrite.ruleset import SHIPPED
from assay.spec.ir.types import Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Op

_MOST_FIRINGS = 16  # for one operation and all that replaces it


class Rules:
    """Also the `View` that matchers take."""

    def __init__(self, numbers: Numbers, config: Config, enabled: bool = True) -> None:
        self._enabled = enabled
        self._numbers = numbers
        self._folder = numbers.folder
        buffer = self._buffer = numbers.folder.buffer
        self._bits, self._opcodes, self._first, self._second = (
            buffer.bits,
            buffer.opcodes,
            buffer.first,
            buffer.second,
        )
        self._disabled = config.disabled_rules
        self._stats = config.stats
        self._firings_left = 0

    def operate(self, op: Op, type: int, target: int, x: int, y: int = NONE) -> int:
        """Like `Numbers.operate`."""
        if not self._enabled:
            return self._numbers.operate(op, type, target, x, y)
        self._firings_left = _MOST_FIRINGS
        return self._operate(op, type, target, x, y)

    def _operate(self, op: Op, type: int, target: int, x: int, y: int) -> int:
        match = SHIPPED.at_emit[op][SOURCE_TYPES[target if op.opcode.target else type]]
        folded: int | None = match and (match(self, x, y) if y else match(self, x))
        return folded or self._numbers.operate(op, type, target, x, y)

    def select(self, type: int, condition: int, if_set: int, if_clear: int) -> int:
        if not self._enabled:
            return self._folder.select(type, condition, if_set, if_clear)
        self._firings_left = _MOST_FIRINGS
        return self._select(type, condition, if_set, if_clear)

    def _select(self, type: int, *operands: int) -> int:
        match = SHIPPED.at_emit[table.SELECT.bare][SOURCE_TYPES[type]]
        folded: int | None = match and match(self, *operands)
        return folded or self._folder.select(type, *operands)

    # The view.

    def same(self, x: int, y: int) -> bool:
        return x == y

    def shape(self, value: int) -> int | Op | None:
        return self._bits[value] if value < BIAS else MEANINGS[self._opcodes[value]]

    def operands(self, value: int) -> Sequence[int]:
        first, second = self._first[value], self._second[value]
        if self._opcodes[value] == SELECT:
            return first, self._first[second], self._second[second]
        return (first, second) if second else (first,)

    def type(self, value: int) -> Type:
        return SOURCE_TYPES[self._buffer.types[value] & 15]

    def constant(self, type: Type, bits: int) -> int:
        return self._folder.number(TYPE_CODES[type], bits)

    def emit(self, op: Op, type: Type, *operands: int) -> int:
        if op.opcode is table.SELECT:
            return self._select(TYPE_CODES[type], *operands)
        x, y = (*operands, NONE)[:2]
        return self._operate(op, self._folder.type_of(x), TYPE_CODES[type], x, y)

    def fires(self, rule: str) -> bool:
        if not self._firings_left or rule in self._disabled:
            return False
        self._firings_left -= 1
        if self._stats is not None:
            self._stats.rules[rule] += 1
        return True
