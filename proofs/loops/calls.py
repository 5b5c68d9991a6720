"""Callees that loop or recur. A segment cannot run through one, so it is inlined or proved on its own."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import cache, partial

from assay.proofs.core.state.environment import Footprint
from assay.proofs.core.state.values import OutsideModel
from assay.proofs.loops.control_flow import headers
from assay.spec.ir.clone import copy_blocks, copy_body, copy_declarations
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.effects import accesses
from assay.spec.ir.graph import Block, Direction, Function, Instruction, Value
from assay.spec.ir.module import Module
from assay.spec.ops import table

LARGE = 150  # instructions, from which a callee is proved on its own
_MOST_INSTRUCTIONS = 3000


def callees(function: Function, module: Module) -> Iterator[Function]:
    for each in function.instructions():
        if each.callee is not None:
            yield each.callee
        elif each.op.opcode is table.CALL:
            yield from (callee for callee in module.function_indices() if callee.signature == each.attr)


def _own_footprint(module: Module, function: Function) -> Footprint | None:
    if any(each.external for each in callees(function, module)):
        return None
    instructions = function.instructions()
    pointers = [x.pointer.type for each in instructions for x in accesses(each) if x.write]
    grown = frozenset(each.operands[0].name for each in instructions if each.op.opcode is table.GROW)
    written = grown.union(each.space for each in pointers if not each.is_host)
    return Footprint(written, grown, any(each.is_host for each in pointers))


class CallGraph:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._direct: dict[Function, list[Function]] = {}
        self._repeats_itself = cache(lambda function: bool(headers(function)) or self.recurs(function))
        self._size = cache(lambda function: function.size)
        self._own_footprint = cache(partial(_own_footprint, module))

    def below(self, function: Function, stops: Collection[str] = ()) -> list[Function]:
        """All that a call of it may call, without those of these names."""
        found, pending = dict[Function, None](), [function]
        for caller in pending:
            if caller not in self._direct:
                self._direct[caller] = list(dict.fromkeys(callees(caller, self._module)))
            new = [x for x in self._direct[caller] if not (x in found or x.external or x.name in stops)]
            found |= dict.fromkeys(new)
            pending += new
        return list(found)

    def recurs(self, function: Function) -> bool:
        return function in self.below(function)

    def repeats(self, function: Function) -> bool:
        """Whether a call of it may loop or recur."""
        return any(map(self._repeats_itself, (function, *self.below(function))))

    def size(self, function: Function) -> int:
        """With all that it may call."""
        return sum(map(self._size, (function, *self.below(function))))

    def is_large(self, function: Function) -> bool:
        """Whether it gains from being cut at joins and calls, even if it does not repeat."""
        return self.size(function) >= LARGE

    def is_heavy(self, function: Function) -> bool:
        """Whether it is better proved on its own than followed."""
        return self.repeats(function) or self.is_large(function)

    def footprint(self, function: Function) -> Footprint | None:
        """None if it may call an external function, which can change anything."""
        parts = [self._own_footprint(each) for each in (function, *self.below(function))]
        if len(whole := [each for each in parts if each is not None]) < len(parts):
            return None
        written, grown, writes_host = zip(*whole, strict=True)
        return Footprint(frozenset().union(*written), frozenset().union(*grown), any(writes_host))

    def instructions(self, function: Function) -> Iterator[Instruction]:
        """All that a call of it may run."""
        return (each for callee in (function, *self.below(function)) for each in callee.instructions())

    def refuse_gettag(self, function: Function) -> None:
        if any(each.op.opcode is table.GETTAG for each in self.instructions(function)):
            raise OutsideModel("`gettag` can tell a stored capability from poison")


def working_copy(graph: CallGraph, original: Module, name: str) -> Module:
    """With the bodies of just this function and of all that it may call."""
    module, symbols = copy_declarations(original)
    needed = {original.functions[name], *graph.below(original.functions[name])}
    for each in original.functions.values():
        if each in needed:
            copy_body(each, module.functions[each.name], symbols)
        else:
            module.functions[each.name].external = True
    return module


def has_promises(function: Function) -> bool:
    return function.pure or any(each.direction in (Direction.IN, Direction.OUT) for each in function.params)


def keeps_its_meaning(callee: Function) -> bool:
    """When it is inlined. Otherwise it loses a promise or a slot's lifetime, which only a source may."""
    return not has_promises(callee) and not any(each.op.opcode is table.SLOT for each in callee.entry)


def _inline(call: Instruction, callee: Function) -> dict[Block, Block]:
    """Gives the original of each block that it brings in."""
    block = call.block
    assert block is not None
    rest = block.function.add_block(f"after {block.name}")
    for phi in (phi for successor in block.successors for phi in successor.phis):
        phi.set_operands([rest if each is block else each for each in phi.operands])
    results = [Cursor(rest).emit("phi", type=each.type) for each in call.results]
    while call.next is not None:
        rest.append(call.next.detach())
    body = copy_blocks(callee.blocks, block.function, dict[Value, Value](call.bindings))
    for slot in [each for each in body[0] if each.op.opcode is table.SLOT]:
        slot.detach().insert_before(block.function.entry.instructions[0])
    for each in body:
        if (last := each.terminator).op.opcode is table.RET:
            for phi, value in zip(results, last.operands, strict=False):
                phi.add_incoming(value, each)
            last.erase()
            Cursor(each).emit("br", rest)
    for result, phi in zip(call.results, results, strict=True):
        result.replace_all_uses_with(phi)
    call.erase()
    Cursor(block).emit("br", body[0])
    return dict(zip(body, callee.blocks, strict=True))


def inline_once(function: Function, chosen: Collection[Function]) -> None:
    """The calls that this brings in stay."""
    for call in function.instructions():
        if call.callee is not None and call.callee in chosen:
            _inline(call, call.callee)


def inline_all(
    function: Function, chosen: Collection[Function], most: int = _MOST_INSTRUCTIONS
) -> dict[Block, Block]:
    """None of them may recur. Gives the original of each block that it brings in."""
    originals: dict[Block, Block] = {}
    while calls := [(each, each.callee) for each in function.instructions() if each.callee in chosen]:
        for call, callee in calls:
            assert callee is not None
            originals |= _inline(call, callee)
            if function.size > most:
                raise OutsideModel(f"with its callees, it has more than {most} instructions")
    return originals
