"""Use lists, predecessors and callers stay equal to a recomputation, whatever the edits."""

from collections import defaultdict

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Block, Constant, Function
from assay.spec.ir.types import I1, I32, Signature
from assay.spec.ops import table

pick = st.integers(0, 1000)


def one_of(items, index):
    items = list(items)
    return items[index % len(items)]


class GraphEdits(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.functions = [Function(name, Signature((I32,), (I32,))) for name in "fg"]
        self.constants = [Constant(I32, 7), Constant(I1, 1)]
        self.ever = [*self.functions, *self.constants]
        for function in self.functions:
            self.ever += function.params
            self.new_block(function)

    def new_block(self, function):
        block = function.add_block()
        self.ever += (block, Cursor(block).emit("ret", function.params[0]))

    def instructions(self):
        return [each for function in self.functions for each in function.instructions()]

    def numbers(self):
        results = [result for each in self.instructions() for result in each.results]
        return [self.constants[0], *(function.params[0] for function in self.functions), *results]

    def blocks(self):
        return [block for function in self.functions for block in function.blocks]

    def keep(self, instruction):
        self.ever += (instruction, *instruction.several)

    @rule(which=pick)
    def add_block(self, which):
        self.new_block(one_of(self.functions, which))

    @rule(op=st.sampled_from(["add", "udivrem"]), at=pick, x=pick, y=pick)
    def add_arithmetic(self, op, at, x, y):
        operands = (one_of(self.numbers(), x), one_of(self.numbers(), y))
        self.keep(Cursor(one_of(self.blocks(), at).terminator).emit(op, *operands))

    @rule(at=pick, callee=pick, x=pick)
    def add_call(self, at, callee, x):
        cursor = Cursor(one_of(self.blocks(), at).terminator)
        self.keep(cursor.emit("call", one_of(self.functions, callee), one_of(self.numbers(), x)))

    @rule(at=pick, x=pick)
    def add_phi(self, at, x):
        block = one_of(self.blocks(), at)
        phi = Cursor(block.first).emit("phi", type=I32)
        for source in block.predecessors:
            phi.add_incoming(one_of(self.numbers(), x), source)
        self.keep(phi)

    @rule(at=pick, yes=pick, no=pick)
    def branch(self, at, yes, no):
        block = one_of(self.blocks(), at)
        for phi in (phi for target in block.successors for phi in target.phis):
            phi.remove_incoming(block)
        block.terminator.erase()
        targets = [one_of(block.function.blocks, each) for each in (yes, no)]
        self.keep(Cursor(block).emit("br", self.constants[1], *targets))
        for phi in (phi for target in block.successors for phi in target.phis):
            phi.add_incoming(self.constants[0], block)

    @rule(old=pick, new=pick)
    def replace(self, old, new):
        old, new = one_of(self.numbers(), old), one_of(self.numbers(), new)
        old.replace_all_uses_with(new)
        assert old is new or not old.uses

    @rule(old=pick)
    def replace_callee(self, old):
        one_of(self.functions, old).replace_all_uses_with(one_of(self.functions, old + 1))

    @rule(at=pick, x=pick)
    def set_operand(self, at, x):
        instruction = one_of(self.instructions(), at)
        for index, operand in enumerate(instruction.operands):
            if operand.type is I32:
                return instruction.set_operand(index, one_of(self.numbers(), x))

    @rule(at=pick, to=pick)
    def move(self, at, to):
        instruction = one_of(self.instructions(), at)
        if not instruction.op.terminator and instruction.op.opcode is not table.PHI:
            instruction.detach().insert_before(one_of(self.blocks(), to).terminator)

    @rule(at=pick)
    def erase(self, at):
        instruction = one_of(self.instructions(), at)
        if not instruction.op.terminator:
            for result in instruction.results:
                result.replace_all_uses_with(self.constants[0])
            instruction.erase()

    @rule(at=pick)
    def remove_block(self, at):
        block = one_of(self.blocks(), at)
        if block is not block.function.entry and set(block.predecessors) <= {block}:
            for result in (result for each in block for result in each.results):
                result.replace_all_uses_with(self.constants[0])
            block.function.remove_blocks([block])

    @invariant()
    def nothing_is_stale(self):
        uses, sources, callers = defaultdict(set), defaultdict(set), defaultdict(set)
        for block in self.blocks():
            for instruction in block:
                assert instruction.block is block
                assert (instruction.next.prev if instruction.next else block.last) is instruction
                for index, operand in enumerate(instruction.operands):
                    uses[operand].add((instruction, index))
                    if isinstance(operand, Block) and instruction.op.name == "br":
                        sources[operand].add(block)
                if instruction.op.name == "call":
                    callers[instruction.operands[0]].add(instruction)
        for value in self.ever:
            assert set(value.uses) == uses[value]
        for block in self.blocks():
            assert (
                len(block.predecessors) == len(sources[block]) and set(block.predecessors) == sources[block]
            )
            for phi in block.phis:
                assert {source for _, source in phi.incoming} == sources[block]
        for function in self.functions:
            assert set(function.callers) == callers[function]


TestGraphEdits = GraphEdits.TestCase
TestGraphEdits.settings = settings(max_examples=40, stateful_step_count=40, deadline=None, derandomize=True)
