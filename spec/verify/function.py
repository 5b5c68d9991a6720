"""The rules for a function's body: its blocks, its phis, and which values each instruction may use.

The shape of the blocks is checked first, since the rest has no meaning without a control-flow graph.
Everything here takes time linear in the size of the function.
"""

from assay.spec import limits
from assay.spec.diagnostics import Fault, Reporter, shown
from assay.spec.ir.dominance import Dominators
from assay.spec.ir.graph import (
    Block,
    Computed,
    Constant,
    DebugRecord,
    Expression,
    Function,
    Instruction,
    Parameter,
    PoisonConstant,
    Result,
    Value,
)
from assay.spec.ir.module import Global, Module, Space
from assay.spec.ir.types import FLOW, NUMBERS, VOID, Type, spell_name, spell_symbol
from assay.spec.ops import table
from assay.spec.text.tokens import check_name
from assay.spec.verify.common import check_locations, position
from assay.spec.verify.instruction import check_form, check_instruction, check_staged_type, spelled

_END_OF_BLOCK = 1 << 62  # later than any instruction


def _label(block: Value) -> str:
    return shown(spell_name(block.name)) if block.name else "a block"


class _FunctionChecker:
    def __init__(self, module: Module, function: Function, reporter: Reporter) -> None:
        self._module = module
        self._function = function
        self._reporter = reporter
        self._params = set(function.params)
        self._predecessors: dict[Value, set[Value]] = {block: set() for block in function.blocks}
        self._order: dict[Instruction, int] = {}
        self._sound_types: set[Type] = {*NUMBERS, VOID}
        self._faults = 0

    def _report(self, fault: Fault, at: Instruction | Block | Function) -> None:
        context = f"in {shown(spell_symbol(self._function.name))}"
        block = at.block if isinstance(at, Instruction) else at
        if isinstance(block, Block) and block.name:
            context += f", block {_label(block)}"
        if isinstance(at, Instruction):
            context += f", at `{at.op}`" + (f" {shown(spelled(at))}" if at.name else "")
        self._faults += 1
        self._reporter.report(fault, position(at.locations) or position(self._function.locations), context)

    def run(self) -> None:
        function = self._function
        if not function.blocks:
            self._report(Fault("empty-function", "a function needs at least one block"), function)
        elif len(self._predecessors) != len(function.blocks):
            self._report(Fault("malformed-graph", "a block is listed twice"), function)
        for block in function.blocks:
            self._check_shape(block)
        if self._faults:
            return
        self._dominators = Dominators(function)
        frame = 0
        for instruction in self._order:
            try:
                self._check(instruction)
                if instruction.op.opcode is table.SLOT:
                    frame += instruction.attr
                    if frame - instruction.attr <= limits.FRAME_BYTES < frame:
                        raise Fault(
                            "size-limit", f"a function's slots may have {limits.FRAME_BYTES} bytes in all"
                        )
                for record in instruction.debug:
                    self._check_debug(record, instruction)
            except Fault as fault:
                self._report(fault, instruction)
        for block in function.blocks:
            if any(user.block is not None and user not in self._order for user, _ in block.uses):
                self._report(Fault("malformed-graph", "an instruction outside the function names it"), block)

    # Shape.

    def _check_shape(self, block: Block) -> None:
        order = self._order
        instruction = block.first
        while instruction is not None:
            if instruction.block is not block or instruction in order:
                self._report(Fault("malformed-graph", "an instruction is in two places"), block)
                return
            order[instruction] = len(order)
            if instruction.op.terminator and instruction.next is not None:
                message = f"this follows `{instruction.op}`, which ends the block; a new block needs a label"
                self._report(Fault("after-terminator", message), instruction.next)
                return
            instruction = instruction.next
        try:
            last = block.last
            if last is None or not last.op.terminator:
                message = f"{_label(block)} does not end in br, switch, ret, trap or unreachable"
                raise Fault("missing-terminator", message)
            if block.trailing_debug:
                raise Fault("after-terminator", "a debug record follows the block's terminator")
            if block.function is not self._function:
                raise Fault("malformed-graph", "the block belongs to another function")
            check_locations(block.locations)
            for target in last.operands:
                if type(target) is Block:
                    if target not in self._predecessors:
                        raise Fault(
                            "malformed-graph", f"it branches to {_label(target)}, outside the function"
                        )
                    self._predecessors[target].add(block)
        except Fault as fault:
            self._report(fault, block.last or block)

    # Instructions.

    def _check(self, instruction: Instruction) -> None:
        block, opcode = instruction.block, instruction.op.opcode
        assert block is not None
        is_phi = opcode is table.PHI
        if instruction.type not in self._sound_types:
            for result in instruction.results:
                self._check_type(result.type)
        for operand in instruction.operands:
            self._check_belongs(operand)
        check_instruction(self._module, instruction)
        if instruction.locations:
            check_locations(instruction.locations)
        entry = self._function.blocks[0]
        if is_phi:
            self._check_phi(instruction, block)
            return
        if opcode is table.SLOT and block is not entry:
            raise Fault("misplaced-slot", "a slot must be in the entry block", "slot")
        if opcode.terminator and entry in instruction.operands:
            raise Fault("entry-predecessor", "nothing may branch to the entry block", spell_name(entry.name))
        place = self._order[instruction]
        for operand in instruction.operands:
            self._check_available(operand, block, place)

    def _check_type(self, type: Type) -> None:
        if type not in self._sound_types:
            check_staged_type(self._module, type)
            self._sound_types.add(type)

    def _check_belongs(self, value: Value) -> None:
        module = self._module
        if type(value) is Instruction or type(value) is Result:
            source = value.instruction if isinstance(value, Result) else value
            belongs = source in self._order
            if belongs and (value.type is VOID or (source is value and source.several)):
                raise Fault("type-mismatch", f"an operand is a `{source.op}` that does not have one result")
        elif type(value) is Constant or type(value) is PoisonConstant:
            if value.type is FLOW:
                raise Fault("illegal-type", "only a comparison has the type `flow`")
            if isinstance(value, Constant) and value.bits and (value.type.is_host or value.type.is_fat):
                raise Fault("bad-literal", f"the only constant of type {value.type} is all zeros")
            belongs = True
        elif type(value) is Parameter:
            belongs = value in self._params
        elif type(value) is Block:
            if value in self._predecessors:
                return
            belongs = False
        elif type(value) is Space:
            if module.spaces.get(value.name) is value:
                return
            belongs = False
        else:
            belongs = (module.globals if type(value) is Global else module.functions).get(value.name) is value
        if not belongs:
            raise Fault("malformed-graph", f"the operand {value!r} is no part of this function or module")
        if value.type not in self._sound_types:
            self._check_type(value.type)

    def _check_available(self, value: Value, block: Block, place: int) -> None:
        """Whether the value's definition has always run before this place in the block."""
        source = value.instruction if type(value) is Result else value
        if type(source) is not Instruction:
            return
        home, dominators = source.block, self._dominators
        assert home is not None
        if home is block:
            if self._order[source] < place or not dominators.reaches(block):
                return
            problem = "is used before it is defined"
        elif not dominators.reaches(block) or (
            dominators.reaches(home) and dominators.dominates(home, block)
        ):
            return
        else:
            problem = f"is defined in {_label(home)}, which is not on every path to {_label(block)}"
        name = spelled(value)
        raise Fault("dominance", f"{shown(name) if name else 'an operand'} {problem}", name)

    def _check_phi(self, phi: Instruction, block: Block) -> None:
        if block is self._function.blocks[0]:
            raise Fault("misplaced-phi", "the entry block has no predecessors, so it can have no phi", "phi")
        if phi.prev is not None and phi.prev.op.opcode is not table.PHI:
            raise Fault("misplaced-phi", "phis must come first in their block", "phi")
        predecessors = self._predecessors[block]
        listed: set[Value] = set()
        for value, source in phi.incoming:
            if source in listed or source not in predecessors:
                problem = "is listed twice" if source in listed else "is not a predecessor of this block"
                raise Fault("phi-predecessors", f"{_label(source)} {problem}", spell_name(source.name))
            listed.add(source)
            self._check_available(value, source, _END_OF_BLOCK)
        if len(listed) != len(predecessors):
            missing = next(
                each for each in self._function.blocks if each in predecessors and each not in listed
            )
            raise Fault(
                "phi-predecessors", f"the phi has no value for the predecessor {_label(missing)}", "phi"
            )

    # Debug records.

    def _check_debug(self, record: DebugRecord, anchor: Instruction) -> None:
        check_name(record.name)
        try:
            if record.type not in NUMBERS:
                raise Fault("bad-debug", f"a variable is an integer or a float, not {record.type}")
            if record.expression is not None:
                self._check_expression(record.expression, record.type, anchor, 0)
        except Fault as fault:
            raise Fault(fault.code, f"in the debug record {shown(record.name)} above: {fault}") from None

    def _check_expression(self, expression: Expression, type: Type, anchor: Instruction, depth: int) -> None:
        assert anchor.block is not None
        if not isinstance(expression, Computed):
            self._check_belongs(expression)
            if expression.type is not type:
                raise Fault("type-mismatch", f"an operand is {expression.type}, not {type}")
            self._check_available(expression, anchor.block, self._order[anchor])
            return
        if depth >= limits.NESTING:
            raise Fault("nesting-too-deep", f"a debug expression may nest {limits.NESTING} deep")
        form = expression.form
        opcode = form.op.opcode
        if opcode.meaning is None or len(opcode.results) != 1 or form.type not in NUMBERS:
            raise Fault("bad-debug", f"`{form}` cannot be part of a debug expression")
        check_form(form)
        if form.result_types != (type,):
            raise Fault("type-mismatch", f"`{form}` does not give {type}")
        if len(expression.operands) != len(opcode.operands):
            raise Fault("operand-count", f"`{form}` has the wrong number of operands")
        for operand, operand_type in zip(expression.operands, form.operand_types, strict=True):
            self._check_expression(operand, operand_type, anchor, depth + 1)


def check_function(module: Module, function: Function, reporter: Reporter) -> None:
    _FunctionChecker(module, function, reporter).run()
