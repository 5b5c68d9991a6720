"""Control flow: every path through a function at once, merged at each join.

Blocks run in an order that keeps each loop together, and an edge leaves its path and values waiting
at its target. An edge that goes backwards waits for the loop's next round. After `unroll` rounds
what still waits is cut off, as is a call that recurs that deep. The order affects only how much is
merged: any order would give the same behaviour.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from assay.fastimpl.analysis.loops import Loops
from assay.proofs.core.state import values
from assay.proofs.core.state.environment import Environment
from assay.proofs.core.state.execution import Behaviour, State
from assay.proofs.core.state.paths import Path, join
from assay.proofs.core.state.values import Object, OutsideModel, Sort, Value, first_of, is_set
from assay.proofs.core.terms.node import FALSE, TRUE
from assay.proofs.ir.access import Accesses
from assay.proofs.ir.operations import perform
from assay.proofs.ir.parameter_promises import Promise
from assay.spec.ir import graph
from assay.spec.ir.dominance import Dominators
from assay.spec.ir.graph import Block, Direction, Function, Instruction
from assay.spec.ir.module import Global, Module
from assay.spec.ir.types import CODE, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Stage, TrapKind

_MOST_STEPS = 40_000
_MOST_FRAMES = 100
_NOTHING = Value(())

Values = dict[graph.Value, Value]
Returned = tuple[Path, Sequence[Value]]


class _Layout(NamedTuple):
    """`closes` has, by position, the headers whose rounds end there, innermost first."""

    order: list[Block]
    closes: dict[int, list[int]]
    crossing: frozenset[graph.Value]  # the values that are used outside their block


def _layout(function: Function) -> _Layout:
    loops = Loops(Dominators(function))
    ends: dict[int, int] = {}
    for at, block in enumerate(loops.order):
        ends |= {loops.position[target]: at for target in block.successors if loops.position[target] <= at}
    closes: dict[int, list[int]] = {}
    for header in sorted(ends, reverse=True):
        for inner in sorted(ends):  # ranges that overlap, as in an irreducible loop, are made to nest
            if header < inner <= ends[header]:
                ends[header] = max(ends[header], ends[inner])
        closes.setdefault(ends[header], []).append(header)
    crossing = (
        result
        for instruction in function.instructions()
        for result in instruction.results
        if any(user.block is not instruction.block or user.op.opcode is table.PHI for user, _ in result.uses)
    )
    return _Layout(loops.order, closes, frozenset((*function.params, *crossing)))


class Executor:
    def __init__(self, environment: Environment, module: Module, unroll: int) -> None:
        self.a = environment.algebra
        self.state = State(environment, module)
        self.memory = Accesses(self.state)
        self._unroll = unroll
        self._indices = module.function_indices()
        self._layouts: dict[Function, _Layout] = {}
        self._active = Counter[Function]()
        self._steps = 0

    def _value(self, known: Values, operand: graph.Value) -> Value:
        environment = self.state.environment
        if operand in known:
            return known[operand]
        if isinstance(operand, graph.Constant):
            return environment.constant(operand.bits, operand.type)
        if isinstance(operand, graph.PoisonConstant):
            return values.poison(self.a, operand.type)
        if isinstance(operand, Function):
            return environment.constant(self._indices.get(operand, 0), CODE)  # a private one has none
        if isinstance(operand, Global):
            return Value((self.a.word(0, 64),), FALSE, {environment.regions[operand.name]: TRUE})
        assert not operand.type.bits, f"{operand} is used before it is defined"
        return _NOTHING

    def _merged(self, path: Path, returned: Sequence[Returned], types: Sequence[Type]) -> Returned:
        returned = [each for each in returned if not each[0].dead]
        if not returned:
            return path.where(FALSE), [values.poison(self.a, type) for type in types]
        path, conditions = join([path for path, _ in returned])
        columns = zip(*(results for _, results in returned), strict=True)
        return path, [
            first_of(self.a, [(p, column[at]) for at, p in conditions.items()]) for column in columns
        ]

    def _stage_types(self, types: Sequence[Type]) -> Sequence[Type]:
        lowered = self.state.module.stage is Stage.LOWERED
        return [word for type in types for word in type.words] if lowered else types

    def inward(self, grouped: Sequence[Value], types: Sequence[Type]) -> list[Value]:
        if self.state.module.stage is Stage.SOURCE:
            return list(grouped)
        return [
            word for value, type in zip(grouped, types, strict=True) for word in values.flattened(value, type)
        ]

    def outward(self, words: Sequence[Value], types: Sequence[Type]) -> Sequence[Value]:
        return words if self.state.module.stage is Stage.SOURCE else values.regrouped(self.a, words, types)

    def call(self, path: Path, function: Function, arguments: Sequence[Value]) -> Returned:
        state, memory, (params, results) = self.state, self.memory, function.signature
        if function.external:
            memory.promises.call_host(path, self.outward(arguments, params))
            path, returned = state.call_external(path, function, self.outward(arguments, params))
            return path, self.inward(returned, results)
        if self._active[function] > self._unroll:
            state.cut_off(path)
            return self._merged(path, [], self._stage_types(results))
        if self._active.total() >= _MOST_FRAMES:
            raise OutsideModel(f"calls are nested more than {_MOST_FRAMES} deep")
        known: Values = {}
        promises, slots = [], list[Object]()
        for param, argument in zip(function.params, arguments, strict=True):
            if param.direction in (Direction.IN, Direction.OUT):
                promises.append(Promise(param.direction))
                argument = argument._replace(promises={**argument.promises, promises[-1]: TRUE})
            known[param] = argument
        outer = state.in_pure, memory.own_slots
        if function.pure:
            state.in_pure, memory.own_slots = True, []
        self._active[function] += 1
        ends = list(self._body(path, function, known, slots))
        self._active[function] -= 1
        state.in_pure, memory.own_slots = outer
        for slot in slots:
            slot.live = False
        for promise in promises:
            promise.active = False
        return self._merged(path, ends, self._stage_types(results))

    def _call_indirect(self, path: Path, instruction: Instruction, operands: Sequence[Value]) -> Returned:
        a, (callee, *arguments) = self.a, operands
        self.state.undefine(path, callee.poison)
        targets = {
            function: a.same(callee.bits, a.word(index, 64))
            for function, index in self._indices.items()
            if function.signature == instruction.attr
        }
        path = self.state.trap(path, TrapKind.SIGNATURE, a.negate(a.any_of(targets.values())))
        returned = [
            self.call(path.where(truth), function, arguments)
            for function, truth in targets.items()
            if truth is not FALSE
        ]
        return self._merged(path, returned, [result.type for result in instruction.results])

    def _body(self, path: Path, function: Function, known: Values, slots: list[Object]) -> Iterator[Returned]:
        if function not in self._layouts:
            self._layouts[function] = _layout(function)
        order, closes, crossing = self._layouts[function]
        waiting: dict[Block, list[tuple[Path, Values]]] = {function.entry: [(path, known)]}
        rounds, at = Counter[int](), 0
        while at < len(order):
            block = order[at]
            if block in waiting:
                path, known = self._enter(waiting.pop(block))
                path = self._straight(path, block, known, slots)
                if not path.dead and block.terminator.op.opcode is table.RET:
                    yield path, [self._value(known, operand) for operand in block.terminator.operands]
                elif not path.dead:
                    kept = {key: value for key, value in known.items() if key in crossing}
                    for edge, target in self._edges(path, block.terminator, known):
                        phis: Values = {phi: self._value(known, phi.value_from(block)) for phi in target.phis}
                        waiting.setdefault(target, []).append((edge, {**kept, **phis}))
            at += 1
            for header in closes.get(at - 1, ()):
                if order[header] in waiting and rounds[header] < self._unroll:
                    rounds[header] += 1
                    at = header
                    break
                rounds[header] = 0
                for edge, _ in waiting.pop(order[header], ()):
                    self.state.cut_off(edge)
        assert not waiting

    def _enter(self, edges: list[tuple[Path, Values]]) -> tuple[Path, Values]:
        """A value that some edge lacks does not dominate the block, so nothing there uses it."""
        if len(edges) == 1:
            return edges[0]
        path, conditions = join([edge for edge, _ in edges])
        merged = {}
        for key, first in edges[0][1].items():
            column = [known.get(key) for _, known in edges]
            if all(value is first for value in column):
                merged[key] = first
            elif all(value is not None for value in column):
                merged[key] = first_of(self.a, [(p, edges[at][1][key]) for at, p in conditions.items()])
        return path, merged

    def _straight(self, path: Path, block: Block, known: Values, slots: list[Object]) -> Path:
        for instruction in block.instructions[len(block.phis) : -1]:
            if path.dead:
                break
            self._step()
            operands = [self._value(known, operand) for operand in instruction.operands]
            results: Sequence[Value]
            if instruction.callee is not None:
                path, results = self.call(path, instruction.callee, operands[1:])
            elif instruction.op.opcode is table.CALL:
                path, results = self._call_indirect(path, instruction, operands)
            elif instruction.op.opcode is table.SLOT:
                slots.append(Object(Sort.SLOT, instruction.name, self.a.word(instruction.attr, 64)))
                if self.memory.own_slots is not None:
                    self.memory.own_slots.append(slots[-1])
                results = [Value((self.a.word(0, 64),), FALSE, {slots[-1]: TRUE})]
            else:
                path, results = perform(self.state, self.memory, path, instruction, operands)
            known.update(zip(instruction.results, results, strict=True))
        self._step()
        return path

    def _step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise OutsideModel(f"unrolled, it has more than {_MOST_STEPS} instructions")
        self.a.poll()

    def _edges(self, path: Path, last: Instruction, known: Values) -> Iterator[tuple[Path, Block]]:
        a = self.a
        targets = [operand for operand in last.operands if isinstance(operand, Block)]
        if not targets:  # `trap` or `unreachable`
            self.state.trap(path, last.attr)
            return
        conditions = {targets[0]: TRUE}
        if len(targets) < len(last.operands):
            value = self._value(known, last.operands[0])
            self.state.undefine(path, value.poison)
            if last.op.opcode is table.BR:
                holds = is_set(a, value.bits)
                tests = [holds, a.negate(holds)]
            else:
                width = last.operands[0].type.bits
                cases = [a.same(value.bits, a.word(case, width)) for case in last.attr]
                tests = [a.negate(a.any_of(cases)), *cases]
            conditions = {}
            for target, test in zip(targets, tests, strict=True):
                conditions[target] = a.either(conditions.get(target, FALSE), test)
        for target, condition in conditions.items():
            if condition is not FALSE:
                yield path.where(condition), target


def execute(
    environment: Environment, module: Module, function: Function, arguments: Sequence[Value], unroll: int
) -> Behaviour:
    """Arguments and results have the source's types, in either stage.

    A loop's back edge is taken at most `unroll` times. Raises `OutsideModel`.
    """
    executor = Executor(environment, module, unroll)
    params, types = function.signature
    path, results = executor.call(executor.state.root, function, executor.inward(arguments, params))
    executor.memory.finish()
    return Behaviour(executor.state, path.truth, executor.outward(results, types), types)
