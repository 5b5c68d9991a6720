"""Calls: direct, through a reference, and in tail position.

The IR has no tail call. One of the function itself is a jump to its start. One of a function that makes no
tail call is an ordinary call, since that adds only one frame. A function with any other has its body in a
*step*, which finds its arguments in the `Transfer`. A step ends by leaving its results there and giving 0, or
by leaving arguments there and giving what must run next: the index of another step, or a reference for the
host to call. The function itself only runs steps until one gives 0.
"""

from __future__ import annotations

from collections.abc import Sequence

from assay.bridges.wasm.binary.syntax import UNKNOWN_CALLEE, Binary
from assay.bridges.wasm.translate.control import Control
from assay.bridges.wasm.translate.helpers import word
from assay.bridges.wasm.translate.items import ENTRY_BITS, INSTANCE_SPAN
from assay.spec.ir.graph import Block, Constant, Value
from assay.spec.ir.types import CODE, I1, I32, I64, VOID, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import TrapKind
from assay.spec.ops.table import OPS

_BR, _LOAD, _STORE, _SUB = table.BR.bare, table.LOAD.bare, table.STORE.bare, table.SUB.bare
_TYPE_NUMBER, _STEP = 0, 4  # in a row


def tail_callees(binary: Binary, function: int) -> set[int]:
    """Apart from itself."""
    return binary.summaries[function - binary.first_body].tail_callees - {function}


def needs_step(binary: Binary, function: int, is_open: bool) -> bool:
    return any(
        callee == UNKNOWN_CALLEE or (is_open if callee < binary.first_body else tail_callees(binary, callee))
        for callee in tail_callees(binary, function)
    )


class Calls(Control):
    def enter(self) -> None:
        params: Sequence[Value] = self.function.params
        if self.index in self.scope.steps:
            params = self._received(self.signature.params)
        if self.index in self.scope.binary.summaries[self.place].tail_callees:
            source, header = self.block, Block(self.function)
            self.emit(_BR, VOID, header)
            self.begin(header)
            self.restart = header, [self.phi([each], [source]) for each in params]
            params = self.restart[1]
        self.locals.update(enumerate(params))

    def leave(self, _: object = None) -> None:
        if self.index in self.scope.steps:
            self._end_step(self.take(len(self.signature.results)), word(0))
        else:
            super().leave()

    def reference(self, index: int) -> Value:
        """To the function with this index in the IR, or null for 0."""
        if self.scope.opening is None or not index:
            return word(index)
        return self.emit(table.ADD.bare, I64, self.read(self.scope.opening.base), word(index))

    def ref_func(self, function: int) -> None:
        self.stack.append(self.reference(self.scope.indices[self.scope.functions[function]]))

    # The transfer.

    def _pass(self, values: Sequence[Value]) -> None:
        assert self.scope.transfer is not None
        for index, value in enumerate(values):
            self.emit(_STORE, VOID, value, self.cell(self.scope.transfer.slot(index)))

    def _received(self, types: Sequence[Type]) -> list[Value]:
        assert self.scope.transfer is not None
        return [self.read(self.scope.transfer.slot(index), type) for index, type in enumerate(types)]

    def _end_step(self, values: Sequence[Value], following: Value) -> None:
        self._pass(values)
        self.emit(table.RET.bare, VOID, following)
        self.reachable = False

    def _expect(self, reference: Value, type: int) -> None:
        """Before the host is asked to call it."""
        assert self.scope.transfer is not None
        self.trap_unless(self.emit(OPS["icmp.ne"], I1, reference, word(0)), TrapKind.SIGNATURE)
        self.emit(_STORE, VOID, word(type), self.cell(self.scope.transfer.type))

    # Direct calls.

    def call(self, index: int) -> None:
        callee = self.scope.functions[index]
        params, results = callee.signature
        args = self.take(len(params))
        self.stack += self.emit(table.CALL.bare, results, self.symbol(callee), *args).results

    def return_call(self, index: int) -> None:
        scope, callee = self.scope, self.scope.functions[index]
        count = len(callee.signature.params)
        if index == self.index:
            assert self.restart is not None
            for phi, value in zip(self.restart[1], self.take(count), strict=True):
                phi.add_incoming(value, self.block)
            self.emit(_BR, VOID, self.restart[0])
            self.reachable = False
        elif index in scope.steps:
            self._end_step(self.take(count), word(scope.indices[scope.steps[index]]))
        elif callee.external and scope.opening is not None:
            reference = self.reference(scope.indices[callee])
            self._expect(reference, scope.binary.functions[index].value)
            self._end_step(self.take(count), reference)
        else:
            self.call(index)
            self.leave()

    # Calls through a table or a reference. `type` is the index of a type, and `own` one in the IR.

    def pop_entry(self, index: int) -> Value:
        return self.pointer(self.scope.tables[index].space, self.widened(self.stack.pop(), ENTRY_BITS))

    def _row(self, own: Value, field: int) -> Value:
        assert self.scope.rows is not None
        row, distance = self.cell(self.scope.rows.moved(field)), self.widened(own, ENTRY_BITS)
        return self.emit(_LOAD, I32, self.emit(table.OFFSET.bare, row.type, row, distance))

    def _check_type(self, own: Value, type: int) -> None:
        number = Constant(I32, self.scope.type_numbers[self.scope.binary.types[type].name])
        matches = self.emit(OPS["icmp.eq"], I1, self._row(own, _TYPE_NUMBER), number)
        self.trap_unless(matches, TrapKind.SIGNATURE)

    def _call_code(self, callee: Value, type: int, args: Sequence[Value]) -> Sequence[Value]:
        signature = self.scope.binary.types[type].signature
        return self.emit(OPS["call.indirect"], signature.results, callee, *args, attr=signature).results

    def _call_own(self, own: Value, type: int, args: Sequence[Value]) -> Sequence[Value]:
        return self._call_code(self.emit(table.FUNCADDR.bare, CODE, own), type, args)

    def _take_arguments(self, type: int) -> list[Value]:
        return self.take(len(self.scope.binary.types[type].params))

    def call_indirect(self, indices: tuple[int, int]) -> None:
        type, entry, scope = indices[0], self.pop_entry(indices[1]), self.scope
        if scope.opening is None and scope.binary.types[type].signature not in scope.ambiguous:
            self.stack += self._call_code(self.emit(_LOAD, CODE, entry), type, self._take_arguments(type))
        else:
            self.stack.append(self.emit(_LOAD, I64, entry))
            self.call_ref(type)

    def call_ref(self, type: int) -> None:
        reference, args, opening = self.stack.pop(), self._take_arguments(type), self.scope.opening
        signature = self.scope.binary.types[type].signature
        own, foreign = reference, None
        if opening is not None:
            own = self.emit(_SUB, I64, reference, self.read(opening.base))
            foreign = self.fork(self.emit(OPS["icmp.ult"], I1, own, word(INSTANCE_SPAN)))
        if signature in self.scope.ambiguous:
            self._check_type(own, type)
        results = self._call_own(own, type, args)
        if opening is not None and foreign is not None:
            near, join = self.block, Block(self.function)
            self.emit(_BR, VOID, join)
            self.begin(foreign)
            self._expect(reference, type)
            self._pass(args)
            self.emit(table.CALL.bare, (), self.symbol(opening.call), reference)
            pairs, far = list(zip(results, self._received(signature.results), strict=True)), self.block
            self.emit(_BR, VOID, join)
            self.begin(join)
            results = [self.phi(pair, (near, far)) for pair in pairs]
        self.stack += results

    def return_call_indirect(self, indices: tuple[int, int]) -> None:
        self.stack.append(self.emit(_LOAD, I64, self.pop_entry(indices[1])))
        self.return_call_ref(indices[0])

    def return_call_ref(self, type: int) -> None:
        scope = self.scope
        own = reference = self.stack.pop()
        args = self._take_arguments(type)
        if scope.opening is not None:
            # An import goes to the host too, since it may be a function that makes tail calls.
            own = self.emit(_SUB, I64, reference, self.read(scope.opening.base))
            first = word(scope.indices[scope.functions[scope.binary.first_body]])
            place = self.emit(_SUB, I64, own, first)
            defined = self.fork(self.emit(OPS["icmp.uge"], I1, place, word(len(scope.binary.bodies))))
            self._expect(reference, type)
            self._end_step(args, reference)
            self.begin(defined)
        self._check_type(own, type)
        step = self._row(own, _STEP)
        ordinary = self.fork(self.emit(OPS["icmp.ne"], I1, step, Constant(I32, 0)))
        self._end_step(args, self.widened(step))
        self.begin(ordinary)
        self.stack += self._call_own(own, type, args)
        self.leave()
