"""How a segment is left: by a branch, which also performs its target's phis, a call, or an ending."""

from collections.abc import Callable, Sequence

from assay.spec.interpreter import calls
from assay.spec.interpreter.body import Body, Segment
from assay.spec.interpreter.thread import Thread
from assay.spec.interpreter.values import Registers, Stop
from assay.spec.ir.graph import Instruction, Value
from assay.spec.ops import table

Leave = Callable[[Registers], Segment | None]


def _edge(body: Body, branch: Instruction, target: Value) -> Leave:
    segment = body.segments[target]
    moves = body.phi_moves.get((branch.block, target), ())
    if not moves:
        return lambda r: segment
    targets, sources = zip(*moves, strict=True)

    def one_by_one(r: Registers) -> Segment:
        for to, source in moves:
            r[to] = r[source]
        return segment

    def all_at_once(r: Registers) -> Segment:
        for to, value in zip(targets, [r[source] for source in sources], strict=True):
            r[to] = value
        return segment

    return one_by_one if set(targets).isdisjoint(sources) else all_at_once


def _branch(body: Body, instruction: Instruction) -> Leave:
    if len(instruction.operands) == 1:
        return _edge(body, instruction, instruction.operands[0])
    source = body.register(instruction.operands[0])
    if_set, if_clear = (_edge(body, instruction, target) for target in instruction.operands[1:])

    def leave(r: Registers) -> Segment | None:
        condition = r[source]
        if type(condition) is not int:
            condition = r[0].settled(condition, "the branch's condition")
        return if_set(r) if condition else if_clear(r)

    return leave


def _switch(body: Body, instruction: Instruction) -> Leave:
    value, default, *targets = instruction.operands
    source = body.register(value)
    edges = {target: _edge(body, instruction, target) for target in {default, *targets}}
    cases = {case: edges[target] for case, target in zip(instruction.attr, targets, strict=True)}
    otherwise = edges[default]
    return lambda r: cases.get(r[0].settled(r[source], "the switch's value"), otherwise)(r)


def _return(body: Body, instruction: Instruction) -> Leave:
    sources = body.registers(instruction.operands)

    def leave(r: Registers) -> None:
        thread: Thread = r[0]
        thread.results = [r[source] for source in sources]
        calls.pop(thread)

    return leave


def _ending(body: Body, instruction: Instruction) -> Leave:
    def leave(r: Registers) -> None:
        raise Stop(instruction.attr, f"`{instruction.op.name}` was reached")

    return leave


TERMINATORS = {
    table.BR: _branch,
    table.SWITCH: _switch,
    table.RET: _return,
    table.TRAP: _ending,
    table.UNREACHABLE: _ending,
}


def call(instruction: Instruction, sources: Sequence[int], resume: Segment) -> Leave:
    """The results are left in `Thread.results`, for the start of `resume` to collect."""
    direct = instruction.callee
    callee, *arguments = sources

    def leave(r: Registers) -> Segment | None:
        thread: Thread = r[0]
        function = direct or calls.resolve(thread, r[callee], instruction.attr)
        frame = thread.frames[-1]
        frame.call, frame.resume = instruction, resume
        values = [r[source] for source in arguments]
        if function.external:
            thread.results = calls.call_external(thread, function, values)
            return resume
        calls.push(thread, function, values)
        return None

    return leave
