"""A few operations, run in a loop over a table of inputs.

Anywhere else an operation meets only one input in each run, and its result may be masked on the way to
the outcome. Here it meets a table's worth, and every result is hashed in. The rows are drawn so that
nothing fails.
"""

from assay.fastimpl.rewrite.library import shipped_rule_makers
from assay.oracle.generate.boundaries import near
from assay.oracle.generate.random_source import EMPTY, RandomSource
from assay.oracle.generate.scope import Scope
from assay.oracle.generate.statements.arithmetic import NUMBER_OPCODES, forms_at
from assay.oracle.generate.statements.control import add_phi
from assay.oracle.generate.statements.patterns import Pattern, copy_pattern, pattern_of
from assay.oracle.generate.traits import PLAIN
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Block, Constant, Value
from assay.spec.ir.module import Data, Space
from assay.spec.ir.types import I1, I8, I32, I64, Type
from assay.spec.ops import table

_ROWS = 10
_SLOTS_EACH = 2  # of the tape, since each operation here is about twice as long as other statements
_RULES = 75  # percent; the rest are single operations


def _probed_operation(s: Scope) -> Pattern | None:
    """An operation, perhaps compared with zero, for its flags, or with its value at a corner, for ranges."""
    rng, types = s.rng, tuple(s.style.types)
    forms = forms_at(rng.choice(NUMBER_OPCODES), rng.choice(types), types, False)
    if not forms:
        return None
    form, scratch = rng.choice(forms), Block(s.function)
    emit, inputs = Cursor(scratch).emit, [Value(type) for type in form.operand_types]
    made = emit(form.op, *inputs, type=form.target)
    alone = Pattern([made], inputs)
    values = alone.evaluate(alone.corner(rng))
    if made.type.is_int and rng.percent(25):
        emit(rng.among("icmp.eq", "icmp.ne"), made, Constant(made.type, 0))
    elif made.type.is_int and values and (bits := values[made]) is not None and rng.percent(55):
        emit(rng.choice(table.ICMP.ops), made, Constant(made.type, near(rng, bits, made.type)))
    return Pattern(scratch.instructions, inputs)


def bits_of(s: Scope, value: Value, type: Type) -> Value:
    """A number as an integer, with as little lost as the allowed types permit."""
    alike = I64 if value.type.bits == 64 else I32
    if value.type.is_float and alike in s.state.settings.types:
        value = s.emit("bitcast", s.settled(value), type=alike)
    return s.convert(value, type)


class _TableLoop:
    """The table has a column of `_ROWS` words for each input."""

    def __init__(self, s: Scope, space: Space, offset: Value, digest: Value) -> None:
        self._s = s
        self._row = s.emit("addr", space, offset)
        self.digest = digest
        self.columns = bytearray()

    def _column(self, like: Value, numbers: tuple[int, ...]) -> Value:
        s, start = self._s, len(self.columns)
        self.columns += b"".join(each.to_bytes(I64.size, "little") for each in numbers)
        at = s.emit("offset", self._row, Constant(I64, start)) if start else self._row
        if like.type is I1:
            return s.emit("trunc", s.emit("load", at, type=I8), type=I1)
        return s.emit("load", at, type=like.type)

    def add(self) -> None:
        s, rng = self._s, self._s.rng
        pattern = (
            pattern_of(s, rng.choice(shipped_rule_makers())())
            if rng.percent(_RULES)
            else _probed_operation(s)
        )
        if pattern is None or any(
            each.op.opcode.meaning is None or each.op.opcode is table.FREEZE for each in pattern.instructions
        ):
            return
        drawn = (pattern.draw(rng, False) for _ in range(_ROWS))
        rows = [row for row in drawn if not pattern.failing or pattern.evaluate(row)]
        if not rows:
            return
        columns = zip(*(rows * _ROWS)[:_ROWS], strict=True)
        values = {
            each: self._column(each, column) for each, column in zip(pattern.inputs, columns, strict=True)
        }
        for result in copy_pattern(s, pattern, values):
            self.digest = s.emit(rng.among("xor", "add"), self.digest, bits_of(s, result, I64))


def table_loop(s: Scope) -> None:
    state = s.state
    if s.pure or s.repeats > 1 or state.position >= s.end or not {I8, I32, I64} <= set(state.settings.types):
        return
    space = Space(state.name("t"), 0, readonly=True)
    before, body, after = s.block, s.add_block(), s.add_block()
    s.emit("br", body)
    s.block, s.repeats = body, _ROWS
    offset, digest = (add_phi(s, body, I64, PLAIN) for _ in range(2))
    rng, work = s.rng, _TableLoop(s, space, offset, s.emit("mul", digest, Constant(I64, 0x01000193)))
    for _ in range(rng.among(3, 5, 8)):
        if state.position < s.end and (slot := state.tape[state.position]) != EMPTY:
            s.rng = RandomSource(slot)
            work.add()
        s.skip(_SLOTS_EACH)
    following = s.emit("add", offset, Constant(I64, I64.size))
    s.emit("br", s.emit("icmp.ult", following, Constant(I64, _ROWS * I64.size)), body, after)
    for phi, value in ((offset, following), (digest, work.digest)):
        phi.add_incoming(Constant(I64, 0), before)
        phi.add_incoming(value, body)
    space.size = space.max = max(len(work.columns), I64.size)
    space.data += [Data(0, bytes(work.columns))] * bool(work.columns)
    state.module.spaces[space.name] = space
    state.tables.add(space)
    s.block, s.repeats, s.rng = after, 1, rng
    s.offer(s.emit("rotl", work.digest, Constant(I64, 1)))
