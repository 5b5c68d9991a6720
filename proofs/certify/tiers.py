"""The pieces of tiered code, and the proof that baseline code may stand for its function.

Each function gets private ones beside it: its baseline, and the continuation of each transfer point. That of
the entry is the optimised function. A counter may hold anything, so the IR reads one as a `freeze` of poison.
"""

from __future__ import annotations

from collections import defaultdict

from assay.fastimpl.config import Config
from assay.fastimpl.tiers.code import TieredCode
from assay.fastimpl.tiers.thresholds import NORMAL
from assay.fastimpl.x86.block_offsets import BlockOffsets
from assay.proofs.certify.pieces import Callee, Pieces, drop_promises
from assay.proofs.core.state.environment import NOTHING
from assay.proofs.core.state.values import OutsideModel
from assay.proofs.loops.attempts import Attempts
from assay.proofs.loops.calls import CallGraph, inline_all, keeps_its_meaning, working_copy
from assay.proofs.loops.control_flow import accessed_cell
from assay.proofs.loops.induction import Induction
from assay.proofs.loops.simulation import Pacing
from assay.spec.ir.clone import copy_body, copy_declarations, copy_module
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Block, Constant, Function, PoisonConstant, Value
from assay.spec.ir.module import Global, Module, Region
from assay.spec.ir.types import I64, Signature
from assay.spec.ops import table
from assay.spec.ops.opcode import Stage

BASELINE, ENTRY = -1, 0  # in place of the number of a loop's transfer point
_TIERS = {BASELINE: "baseline {}", ENTRY: "optimised {}"}
_WITHOUT_EFFECT = (table.SLOT, table.XOR, table.FREEZE, table.ADD, table.ICMP, table.BR)
_MAY_STAY = (Pacing(target_leads=True, rounds=1, by_values=True),)  # while the target changes tier


def _forget_counters(counters: Global) -> None:
    """The bits under the poison say which counter it is, so that the code's reading of it is found."""
    for pointer in [user for user, _ in counters.uses]:
        for access in [user for user, _ in pointer.uses]:
            if access.op.opcode is table.LOAD and (cell := accessed_cell(access)):
                cursor = Cursor(access)
                unknown = cursor.emit("xor", PoisonConstant(I64), Constant(I64, cell.offset))
                access.replace_all_uses_with(cursor.emit("freeze", unknown))
            access.erase()
        pointer.erase()


class _Recorder:
    """It copies each piece out of the compiler, before and after the passes."""

    def __init__(self, source: Module, config: Config) -> None:
        self.source, self.lowered = source, copy_declarations(source)[0]
        self.lowered.stage = Stage.LOWERED
        self.functions = list(source.functions.values())
        self.names: dict[tuple[int, int], str] = {}  # by a function's index, and a point
        self.blocks: dict[Block, Block] = {}  # each copy's original
        self.notes = BlockOffsets()
        self._seen: set[tuple[int, int]] = set()
        compiled = copy_module(source)
        compiled.front_end = source.front_end
        self.code = TieredCode(compiled, config, NORMAL, self.notes, self._record)
        self.code.whole_image()

    def _declared(self, index: int, point: int, signature: Signature) -> str:
        """Only a loop's continuation has a signature of its own."""
        if (index, point) not in self.names:
            function = self.functions[index - 1]
            signature = signature if point > ENTRY else function.signature
            name = _TIERS.get(point, "{} from loop {}").format(function.name, point)
            while name in self.source.functions:
                name += "'"
            self.names[index, point] = name
            for module in (self.source, self.lowered):
                module.functions[name] = Function(name, signature, private=True)
        return self.names[index, point]

    def _record(self, index: int, point: int, function: Function) -> None:
        module = self.lowered if (index, point) in self._seen else self.source
        self._seen.add((index, point))
        piece = module.functions[self._declared(index, point, function.signature)]
        if module is self.source and point == ENTRY:  # so that it is known to mean what the function does
            piece.pure = self.functions[index - 1].pure
            copy_body(self.functions[index - 1], piece, {})
            return
        unit, counters = self.code.unit, Global("counters", 0)
        symbols: dict[Value, Value] = {x: module.functions[x.name] for x in unit.functions}
        for call in function.instructions():
            symbols |= {
                x: module.regions.get(x.name, counters) for x in call.operands if isinstance(x, Region)
            }
            if call.callee is not None and call.callee not in symbols:
                types = Signature(tuple(x.type for x in call.operands[1:]), function.signature.results)
                name = self._declared(*self.code.points[unit.indices[call.callee]], types)
                symbols[call.callee] = module.functions[name]
        copy_body(function, piece, symbols)
        _forget_counters(counters)
        if module is self.lowered:
            self.blocks |= zip(piece.blocks, function.blocks, strict=True)
        elif point == BASELINE:
            drop_promises([piece])


def tiered_pieces(source: Module, config: Config) -> Pieces:
    """It adds them to the module."""
    recorder, callees = _Recorder(source, config), defaultdict[str, list[Callee]](list)
    code, lowered, baselines = recorder.code, recorder.lowered, {}
    for (index, point), name in sorted(recorder.names.items()):
        function = recorder.functions[index - 1].name
        if point == BASELINE:
            baselines[name] = function
            callees[function].append(Callee(code.stub(index, BASELINE), name))
            continue
        if (index, BASELINE) in recorder.names:
            callees[name].append(Callee(code.stub(index, point), name))
        elif point == ENTRY:
            callees[function].append(Callee(code.stub(index, BASELINE), name))
        if point == ENTRY:
            callees[function].append(Callee(code.address(index), name))
            copy_body(lowered.functions[name], lowered.functions[function], {})
    drop_promises(lowered.functions.values())
    found = recorder.notes.offsets()
    offsets = {copy: found[block] for copy, block in recorder.blocks.items() if block in found}
    return Pieces(source, lowered, callees, lambda: offsets, code.unit.spaces.guarded, baselines)


def _stay_at_entry(baseline: Function, optimised: Function) -> None:
    """Its first transfer hands the call on untouched, to a copy of the source. That needs no proof."""
    entry = baseline.entry
    if len(entry.successors) == 2 and all(each.op.opcode in _WITHOUT_EFFECT for each in entry):
        (rest, hot), call = entry.successors, entry.successors[1].instructions[0]
        if (
            list(call.operands) == [optimised, *baseline.params]
            and call.op is table.CALL.bare
            and hot.instructions == [call, hot.terminator]
            and hot.terminator.op.opcode is table.RET
            and list(hot.terminator.operands) == list(call.results)
            and len(hot.predecessors) == 1
            and not rest.phis
        ):
            entry.terminator.set_operands((entry.terminator.operands[0], rest, rest))
            baseline.remove_blocks([hot])
            return
    raise OutsideModel("its baseline code does not start with a transfer to the optimised function")


def proves_transfers(pieces: Pieces, baseline: str, attempts: Attempts) -> bool:
    """That the baseline refines its function, with its continuations inlined as they were before any pass."""
    source, name = pieces.source, pieces.baselines[baseline]
    target = working_copy(CallGraph(source), source, baseline)
    function, piece = target.functions[name], target.functions[baseline]
    _stay_at_entry(piece, target.functions[pieces.callees[name][-1].piece])
    function.discard_body()
    function.pure = function.external = False
    copy_body(piece, function, {})
    continuations = {each for each in target.functions.values() if each.private and not each.external}
    if not all(map(keeps_its_meaning, continuations.intersection(CallGraph(target).below(function)))):
        raise OutsideModel("a continuation has a slot or a promise")
    inline_all(function, continuations)
    return Induction(source, target, source.functions, pacings=_MAY_STAY).proves(name, NOTHING, attempts)
