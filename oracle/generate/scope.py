"""A function under construction: the values in reach, and ways to get one with given traits.

`visible` holds only values that dominate the current block. Operands prefer values that nothing uses
yet, and what is still unused at the end of a region is handed on, so computations reach the outcome.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from assay.oracle.generate.boundaries import number
from assay.oracle.generate.inputs import EntryInput, InputGroup, Setter
from assay.oracle.generate.random_source import EMPTY, RandomSource, Tape
from assay.oracle.generate.settings import Settings, Style
from assay.oracle.generate.traits import ANYTHING, OPEN_NAN, PLAIN, Traits
from assay.spec.ir.cursor import result_types
from assay.spec.ir.graph import Block, Constant, Function, Instruction, Parameter, Value
from assay.spec.ir.module import Module, Region
from assay.spec.ir.types import I1, I8, I64, Signature, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Op
from assay.spec.run.assertions import Bytes, Growth
from assay.spec.semantics import ieee

_WINDOW = 48  # operands come from so many of the latest values, which keeps generation linear


class Callee(NamedTuple):
    """A finished function: what each argument must be, and what the results are."""

    function: Function
    params: Sequence[Traits | EntryInput]
    results: Sequence[Traits]
    cost: int  # about how many instructions a call executes


class ProgramState:
    """What the functions of one program share."""

    def __init__(
        self, tape: Tape, settings: Settings, style: Style, statement: Callable[[Scope], None]
    ) -> None:
        self.module = Module()
        self.settings = settings
        self.style = style
        self.tape = tape
        self.position = 0
        self.statement = statement
        self.traits: dict[Value, Traits] = {}
        self.born: dict[Value, int] = {}  # the position on the tape
        self.input_groups: list[InputGroup] = []
        self.callees: list[Callee] = []
        self.effects: dict[Function, list[Bytes | Growth]] = {}  # what each extern may do
        self.constants: list[Constant] = []
        self.tables: set[Region] = set()  # that only the loop that made them uses
        self.names = 0

    def name(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"


class BlockEnd(NamedTuple):
    """A block that has ended, and the values in reach there."""

    block: Block
    visible: list[Value]


class Scope:
    def __init__(
        self, state: ProgramState, name: str, rng: RandomSource, *, pure: bool = False, depth: int = 0
    ) -> None:
        self.state = state
        self.style = state.style
        self.features = state.style.features
        self.rng = rng
        self.function = Function(name, Signature((), ()), pure=pure)
        self.block = self.function.add_block("entry")
        self.pure = pure  # then nothing may trap, or touch memory outside the function's slots
        self.depth = depth  # of calls
        self.visible: list[Value] = []
        self.inputs: list[Value] = []  # parameters that any statement may use
        self.entry_inputs: dict[EntryInput, Parameter] = {}
        self.entry_input_of: dict[Value, EntryInput] = {}
        self.cells: list[tuple[Value, Type, Traits]] = []  # slots that each hold one variable
        self.returns: list[BlockEnd] = []  # blocks that end in a `ret` with no operands yet
        self.exits: list[tuple[Block, list[BlockEnd]]] = []  # where a jump out of a region may go
        self.end = len(state.tape)
        self.repeats = 1  # how often the current block may run in one call
        self.cost = 0

    # The tape.

    def slots(self, count: int) -> Iterator[None]:
        """Seed `rng` from each of the next slots in turn, as far as the enclosing region has any."""
        state, rng, end = self.state, self.rng, self.end
        self.end = min(end, state.position + count)
        while state.position < self.end:
            slot = state.tape[state.position]
            state.position += 1
            if slot != EMPTY:
                self.rng = RandomSource(slot)
                yield
        self.rng, self.end = rng, end

    def body(self, slots: int) -> None:
        for _ in self.slots(slots):
            self.state.statement(self)

    def skip(self, slots: int) -> None:
        """Pay for a statement that is longer than most."""
        self.state.position = min(self.end, self.state.position + slots)

    # Emitting.

    def traits(self, value: Value) -> Traits:
        if type(value) is Constant and value.type.is_int:
            return Traits(most=value.bits)
        return self.state.traits.get(value, PLAIN)

    def emit(self, op: Op | str, *operands: Value, type: Type | None = None, attr: Any = None) -> Instruction:
        """At the end of the block, or before its terminator. The result is not yet offered as an operand."""
        op = table.OPS[op] if isinstance(op, str) else op
        made = Instruction(op, result_types(op, operands, type, attr), operands, attr)
        last = self.block.last
        if last is not None and last.op.terminator:
            made.insert_before(last)
        else:
            self.block.append(made)
        self.cost += self.repeats
        if op.opcode.meaning is not None or made.is_by_lanes:
            known = self.state.traits
            poison, nan = False, not op.deterministic and op.opcode is not table.FREEZE
            for operand in operands:
                if operand in known:
                    poison |= known[operand].poison
                    nan |= known[operand].nan
            nan &= made.type.lane.is_float
            if poison or nan:
                known[made] = Traits(poison, nan)
        return made

    def note(self, value: Value, traits: Traits) -> Value:
        self.state.traits[value] = traits
        return value

    def offer(self, *values: Value) -> None:
        for value in values:
            self.state.born[value] = self.state.position
            self.visible.append(value)

    def add_block(self) -> Block:
        return self.function.add_block(f"b{len(self.function.blocks)}")

    def leave(self, *operands: Value, op: str = "br", attr: Any = None) -> BlockEnd:
        self.emit(op, *operands, attr=attr)
        return BlockEnd(self.block, list(self.visible))

    @contextmanager
    def at(self, edge: BlockEnd) -> Iterator[None]:
        """Go back to the end of a block, to compute what it hands on."""
        outer = self.block, self.visible
        self.block, self.visible = edge
        yield
        self.block, self.visible = outer

    # Inputs.

    def add_param(self, type: Type) -> Parameter:
        param = Parameter(self.function, type, f"a{len(self.function.params)}")
        self.function.params.append(param)
        return param

    def param_for(self, entry_input: EntryInput) -> Parameter:
        if entry_input not in self.entry_inputs:
            self.entry_inputs[entry_input] = param = self.add_param(entry_input.type)
            self.entry_input_of[param] = entry_input
        return self.entry_inputs[entry_input]

    def can_add_input(self, entry_inputs: int = 1) -> bool:
        """The limit grows along the tape, so that the end of a long program is aimed at too."""
        allowed = self.style.most_params + 2 + self.state.position // 12
        return not self.pure and len(self.function.params) + entry_inputs <= allowed

    def add_inputs(self, types: Sequence[Type], setter: Setter, can_fail: bool = True) -> list[Parameter]:
        """New parameters, which each run sets through `setter`."""
        entry_inputs = [EntryInput(type) for type in types]
        self.state.input_groups.append(InputGroup(entry_inputs, setter, can_fail, self.rng.data(4)))
        return [self.param_for(entry_input) for entry_input in entry_inputs]

    def input_from(self, type: Type, passing: Sequence[int], failing: Sequence[int] = ()) -> Parameter:
        def setter(rng: RandomSource, fail: bool) -> list[int]:
            return [rng.choice(failing if fail else passing) & type.mask]

        return self.add_inputs([type], setter, bool(failing))[0]

    def new_input(self, type: Type) -> Value:
        (param,) = self.add_inputs([type], lambda rng, fail: [self.entry_input_of[param].draw(rng)], False)
        self.inputs.append(param)
        return param

    def hint(self, value: Value, bits: int) -> None:
        if value in self.entry_input_of:
            self.entry_input_of[value].hints.append(bits)

    # Operands.

    def constant(self, type: Type) -> Constant:
        """Often close to an earlier one, as bounds and masks that interact are."""
        rng, earlier = self.rng, self.state.constants
        bits = number(rng, type)
        lot, step = rng.below(len(self.state.tape) * 4 + 1), rng.among(-1, 0, 0, 1)
        if lot < len(earlier) * 2 and earlier[lot // 2].type is type:
            bits = earlier[lot // 2].bits + step
        earlier.append(Constant(type, bits))
        return Constant(type, bits)

    def candidates(self, type: Type, traits: Traits = ANYTHING) -> list[Value]:
        found = [each for each in (*self.inputs, *self.visible[-_WINDOW:]) if each.type is type]
        if traits is ANYTHING:
            return found
        known = self.state.traits
        plain = traits.admits(PLAIN)
        return [each for each in found if (traits.admits(known[each]) if each in known else plain)]

    def choose(self, found: Sequence[Value]) -> Value:
        """By position on the tape and not in the list, so that the choice outlasts other deletions."""
        lot = self.rng.below(1 << 24)
        if lot & 3:
            for each in reversed(found):
                if not each.uses:
                    return each
        position = self.state.position
        wanted, born = position - (lot >> 3) % min(position + 1, _WINDOW // 2), self.state.born
        if lot & 4 and found[0] not in born:
            return found[(lot >> 3) % sum(each not in born for each in found)]
        return next((each for each in found if born.get(each, -1) >= wanted), found[-1])

    def variable(self, type: Type, traits: Traits = OPEN_NAN) -> Value:
        """A number that is not a literal, where one can be had. Only `poison` and `nan` are asked of it."""
        rng = self.rng
        fresh = rng.percent(10)
        found = self.candidates(type, ANYTHING if traits.poison else OPEN_NAN)
        if (fresh or not found) and len(self.function.params) < self.style.most_params and not self.pure:
            return self.new_input(type)
        value = self.choose(found) if found else self._converted(type)
        return value if traits.nan else self.settled(value)

    def operand(self, type: Type, traits: Traits = OPEN_NAN) -> Value:
        return self.constant(type) if self.rng.percent(self.style.constants) else self.variable(type, traits)

    def _converted(self, type: Type) -> Value:
        found = [
            each
            for each in (*self.inputs, *self.visible[-_WINDOW:])
            if each.type.lane.is_number and not self.traits(each).poison
        ]
        return self.convert(self.choose(found), type) if found else self.constant(type)

    def convert(self, value: Value, type: Type) -> Value:
        source, rng = value.type, self.rng
        if source is type:
            return value
        if source.is_vector and type.is_vector:
            return self.emit("bitcast", self.settled(value), type=type)
        if source.is_vector:
            return self.convert(self.emit("extract", value, Constant(I8, rng.below(source.lanes))), type)
        if type.is_vector:
            return self.emit("splat", self.convert(value, type.lane), type=type)
        if source.is_float:
            resize = "fpext" if type.bits > source.bits else "fptrunc"
            name = resize if type.is_float else rng.among("fptosi.sat", "fptoui.sat")
        elif type.is_float:
            name = rng.among("sitofp", "uitofp")
        else:
            name = "trunc" if type.bits < source.bits else rng.among("zext", "sext")
        return self.emit(name, value, type=type)

    def settled(self, value: Value) -> Value:
        """The value, with a fixed number in place of a NaN whose bits are open."""
        traits = self.traits(value)
        if not traits.nan:
            return value
        type = value.type
        other = Constant(type, type.repeated(ieee.encode(self.rng.between(-9, 9) / 2, type.lane.bits)))
        chosen = self.emit(
            "blend" if type.is_vector else "select", self.emit("fcmp.ord", value, value), value, other
        )
        return self.note(chosen, traits._replace(nan=False))

    def at_most(self, type: Type, most: int) -> Value:
        """An integer from 0 to `most`, confined in one of the ways that an analysis should see through."""
        rng = self.rng
        if most >= type.mask:
            return self.variable(type)
        found = self.candidates(type, Traits(most=most))
        if rng.percent(60) and found:
            return self.choose(found)
        bits, kind = (most + 1).bit_length() - 1, rng.below(8)
        narrow = [each for each in self.style.types if each.is_int and each.bits == bits]
        if most == 0:
            return Constant(type, 0)
        if kind < 4 and narrow and (1 << bits) - 1 == most:
            return self.note(self.emit("zext", self.variable(narrow[0]), type=type), Traits(most=most))
        name, amount, reached = (
            ("umin", most, most) if kind == 4
            else ("urem", most + 1, most) if kind == 5
            else ("lshr", type.bits - bits, (1 << bits) - 1) if kind == 6
            else ("and", most, most)
        )  # fmt: skip
        return self.note(self.emit(name, self.variable(type), Constant(type, amount)), Traits(most=reached))

    def index(self, most: int) -> Value:
        """An `i64` from 0 to `most`, often widened from a narrower one."""
        type = self.rng.choice(self.style.integers)
        if type is I64 or type is I1 or most == 0:
            return self.at_most(I64, most)
        narrow = self.at_most(type, min(most, type.mask >> 1))
        wide = self.emit(self.rng.among("zext", "sext"), narrow, type=I64)
        return self.note(wide, Traits(most=self.traits(narrow).most))

    def like(self, type: Type, traits: Traits) -> Value | None:
        """A value that has these traits. There is always a number, but there may be no such pointer."""
        if type.is_int and traits.most < type.mask:
            return self.at_most(type, traits.most)
        if type.lane.is_number:
            return self.operand(type, traits)
        found = self.candidates(type, traits)
        return self.choose(found) if found else None

    def condition(self) -> Value:
        rng = self.rng
        found = self.candidates(I1, PLAIN)
        if rng.percent(60 if found and not found[-1].uses else 12) and found:
            return self.choose(found)
        type = self.style.type(rng)
        left, right = self.variable(type), self.operand(type)
        if isinstance(right, Constant):
            self.hint(left, right.bits)
        elif right is left:
            right = self.constant(type)
        made = self.emit(rng.choice((table.FCMP if type.is_float else table.ICMP).ops), left, right)
        if rng.percent(25):
            self.offer(made)
        return made

    def unused(self, values: Sequence[Value]) -> list[Value]:
        return [each for each in values if not each.uses and each.type.lane.is_number]
