"""Both ends of a call between the image's own functions, under the contracts of `convention.py`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from assay.proofs.certify.machine.convention import (
    CONTEXT,
    LIMIT,
    ROOM,
    Contract,
    limit_for,
    read_values,
    write_values,
)
from assay.proofs.certify.machine.host import Host, Return
from assay.proofs.certify.machine.thread import Exit, Frame, Thread
from assay.proofs.certify.machine.word_memory import WordMemory
from assay.proofs.certify.x86.cpu import RAX, RSP, WORDS, Cpu, undefined
from assay.proofs.core.state.values import Value
from assay.proofs.core.terms.node import Node
from assay.spec.ir.graph import Function


class Caller(Host):
    """A host whose code may also make calls that are not followed. Those count as external calls."""

    def _pinned(self, thread: Thread, contract: Contract) -> dict[int, Node]:
        pinned = {CONTEXT: self._g.add(self._environment.context, contract.origin)}
        if (space := contract.guarded) is not None:
            size = self._memory.state.size(thread.path, self._environment.regions[space.name])
            pinned[LIMIT] = limit_for(self._a, space, size)
        return pinned

    def _require_pinned(self, thread: Thread, contract: Contract) -> None:
        for at, word in self._pinned(thread, contract).items():
            self._require(self._g.equal(thread.cpu.words[at], word), "a change to a pinned register")
        self._require(self._a.truth(not thread.cpu.backwards), "a change to the direction flag")

    def call_body(self, thread: Thread, contract: Contract) -> Iterator[Thread]:
        """The thread that is at the way out with the callee's status, and then any that comes back."""
        a, environment, before = self._a, self._environment, thread.cpu
        function = environment.module.functions[contract.name]
        params, results = function.signature
        self._require_pinned(thread, contract)
        self._require(a.truth(thread.room + thread.top >= ROOM), "a call with no room on the stack")
        if not self._memory.may_act():
            return
        given = read_values(a, before, params)
        rest = iter(given)
        arguments = [Value(tuple(next(rest) for _ in range(1 + type.is_vector))) for type in params]
        exposed = self._exposed(thread, function, given, range(0))
        path, values, epoch = self._report_call(thread, function, arguments)
        thread.stack.forget_below(thread.top)

        ended = thread.fork(thread.path.where(undefined(a)()))
        ended.cpu, ended.exit = Cpu.unknown(a), Exit.UNWOUND
        ended.cpu.words[CONTEXT] = self._g.add(environment.context, contract.origin)
        ended.cpu.words[RAX] = self._g.concat((environment.callee_status, a.havoc(32)))
        self._overwrite(ended, exposed, epoch)
        yield ended

        thread.path, thread.cpu = path, Cpu.unknown(a)
        if not path.dead:
            for at in (at for at in range(WORDS) if at not in contract.clobbered):
                thread.cpu.words[at] = before.words[at]
            for at, word in self._pinned(thread, contract).items():
                thread.cpu.words[at] = word
            write_values(a, thread.cpu, results, environment.passed(values, results))
            self._take_effects(thread, function, exposed, epoch)
            yield thread


class Callee(Caller):
    """The run starts at a function's body, and ends where that returns or reaches the way out."""

    def __init__(self, contract: Contract, *host: Any) -> None:
        super().__init__(*host)
        self.contract = contract

    def enter(self, function: Function, arguments: Sequence[Value]) -> Thread:
        a, environment, start = self._a, self._environment, self.contract.start
        stack, params = WordMemory(a, {0: self.return_address}), function.signature.params
        root, frames = self._memory.state.root, (Frame(start, start),)
        thread = Thread(root, Cpu.unknown(a), stack, WordMemory(a), self._unwind, ROOM, start, frames)
        for at, word in {RSP: environment.stack, **self._pinned(thread, self.contract)}.items():
            thread.cpu.words[at] = word
        write_values(a, thread.cpu, params, environment.passed(arguments, params))
        self._start.words[:] = thread.cpu.words  # what it must keep
        return thread

    def word_count(self, function: Function) -> int:
        return 0

    def leave(self, thread: Thread) -> None:
        g, contract, words = self._g, self.contract, thread.cpu.words
        free = {RSP, *contract.clobbered, *self._pinned(thread, contract)}
        for at in (at for at in range(WORDS) if at not in free):
            self._require(g.equal(words[at], self._start.words[at]), "a change to a register that is kept")
        self._require_pinned(thread, contract)
        self._require(self._a.truth(thread.top == 8), "a change to the stack pointer")
        self._require(g.equal(thread.unwind, self._unwind), "a change to the context's unwind word")
        self._require(self._a.truth(thread.exit is None), "a wrong status")
        results = self._environment.module.functions[contract.name].signature.results
        self.returns.append(Return(thread.path.truth, read_values(self._a, thread.cpu, results)))

    def is_way_out(self, at: int) -> bool:
        return at == self._image.fault_exit

    def unwind(self, thread: Thread) -> None:
        self._memory.thread = thread
        self._require_pinned(thread, self.contract._replace(guarded=None))
        self._take_status(thread, may_return=False)
