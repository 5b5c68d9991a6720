"""The host's side of the ABI in `spec/abi/image.py`: the entry, external calls, and the way out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from assay.proofs.certify.machine.environment import MachineEnvironment
from assay.proofs.certify.machine.memory import Memory
from assay.proofs.certify.machine.thread import Exit, Frame, Thread
from assay.proofs.certify.machine.value_sets import ValueSets
from assay.proofs.certify.machine.word_memory import WordMemory
from assay.proofs.certify.x86.cpu import NAMES, RAX, RDI, RDX, RSI, RSP, Cpu, undefined
from assay.proofs.core.state.execution import Call, State
from assay.proofs.core.state.memory import address
from assay.proofs.core.state.paths import Path
from assay.proofs.core.state.values import Object, Value
from assay.proofs.core.terms.node import FALSE, TRUE, Node, Truth, known
from assay.runtime.trampoline import KEPT
from assay.spec.abi.image import ABORTED, COMMIT, FIRST_SITE, RETURNED, Image
from assay.spec.ir.graph import Function
from assay.spec.ir.types import I64, in_words
from assay.spec.ops.opcode import TrapKind

_KEPT = [NAMES.index(name) for name in KEPT]
_ROOM_PER_WORD = 16  # of stack, that the host leaves above the limit for each of the entry's words
_LARGEST_EXPOSED = 1 << 12
_TOO_LARGE = f"an external call can see a slot of more than {_LARGEST_EXPOSED} bytes"
_UNPLACED = "an external call is given a slot whose place in the stack was not found"


class Return(NamedTuple):
    truth: Truth
    words: Sequence[Node]


class Host:
    """`source` is the IR's run. It says which slots an external call may read and write."""

    def __init__(
        self,
        environment: MachineEnvironment,
        image: Image,
        memory: Memory,
        value_sets: ValueSets,
        source: State,
    ) -> None:
        a = self._a = environment.algebra
        self._g = a.graph
        self._environment = environment
        self._image = image
        self._memory = memory
        self._value_sets = value_sets
        self._source = source
        self._externs = {
            index: each for each, index in environment.module.function_indices().items() if each.external
        }
        self._start, self._unwind = environment.registers, environment.unwind
        self.return_address = environment.return_address
        self.trap_kinds = {status: site.kind for status, site in enumerate(image.trap_sites, FIRST_SITE)}
        self.returns: list[Return] = []
        self.stacks: dict[int, WordMemory] = {}  # at each external call, by its place among the events

    def word_count(self, function: Function) -> int:
        """Of its entry's array."""
        return max(len(in_words(each)) for each in function.signature)

    def is_way_out(self, at: int) -> bool:
        """Whether the run ends there, by `unwind`."""
        return False

    def unwind(self, thread: Thread) -> None:
        raise AssertionError("an entry's run ends only by returning")

    def enter(self, function: Function, arguments: Sequence[Value]) -> Thread:
        a, environment, params = self._a, self._environment, function.signature.params
        cpu, entry = self._start.copy(), self._image.entries[function.name]
        cpu.words[RSP], cpu.words[RDI], cpu.words[RSI] = (
            environment.stack,
            environment.context,
            environment.words,
        )
        words = WordMemory(
            a, {8 * index: word for index, word in enumerate(environment.passed(arguments, params))}
        )
        stack, frames = WordMemory(a, {0: self.return_address}), (Frame(entry, entry),)
        return Thread(
            self._memory.state.root,
            cpu,
            stack,
            words,
            self._unwind,
            _ROOM_PER_WORD * self.word_count(function),
            entry,
            frames,
        )

    def _require(self, truth: Truth, otherwise: str) -> None:
        self._memory.fault(self._g.negate(truth), otherwise)

    def leave(self, thread: Thread) -> None:
        g, words = self._g, thread.cpu.words
        for number in _KEPT:
            self._require(g.equal(words[number], self._start.words[number]), f"a change to {NAMES[number]}")
        self._require(self._a.truth(thread.top == 8), "a change to the stack pointer")
        self._require(self._a.truth(not thread.cpu.backwards), "a change to the direction flag")
        self._take_status(thread, may_return=True)

    def _take_status(self, thread: Thread, *, may_return: bool) -> None:
        g, state, words = self._g, self._memory.state, thread.cpu.words
        self._require(g.equal(thread.unwind, self._unwind), "a change to the context's unwind word")
        status, meanings = g.extract(words[RAX], 0, 32), dict[TrapKind | int, Truth]()
        kinds: dict[int, TrapKind | int] = {ABORTED: ABORTED, **self.trap_kinds}
        kinds |= {RETURNED: RETURNED} if may_return else {}
        fixed = ABORTED if thread.exit is Exit.UNWOUND else known(status)
        for number in kinds if fixed is None else kinds.keys() & {fixed}:
            meanings[kinds[number]] = g.either(
                meanings.get(kinds[number], FALSE), g.equal(status, g.word(number, 32))
            )
        forced = {
            Exit.ABORTED: meanings.pop(ABORTED, FALSE),
            Exit.OVERFLOW: meanings.pop(TrapKind.STACK, FALSE),
            Exit.UNWOUND: g.equal(status, self._environment.callee_status),
        }
        self._require(
            forced[thread.exit] if thread.exit else self._a.any_of(meanings.values()), "a wrong status"
        )
        for kind, truth in () if thread.exit else meanings.items():
            if isinstance(kind, TrapKind):
                state.trap(thread.path, kind, truth)
            elif truth is not FALSE:
                results = [thread.words.read(8 * index, 8) for index in range(self._memory.word_count)]
                self.returns.append(Return(thread.path.when(truth), results))

    def _pointers(self, thread: Thread, call: Call, words: Sequence[Node]) -> Iterator[tuple[Value, Node]]:
        """Those that the call may see, each with the word that the code has for it."""
        environment, rest = self._environment, iter(words)
        for argument, type in zip(call.arguments, call.function.signature.params, strict=True):
            word, *_ = islice(rest, len(in_words([type])))
            yield argument, word
        for holder in (*environment.objects, *(slot for slot, _, _ in call.exposed)):
            for at, pointer in self._source.contents(holder).pointers():
                if holder in environment.objects:
                    yield pointer, self._memory.state.contents(holder).number(thread.path, at, I64).bits
                elif holder in environment.places and known(at.base) is not None:
                    yield pointer, thread.stack.read(environment.places[holder] + at.offset, 8)

    def _place(self, thread: Thread, call: Call, words: Sequence[Node], meets: Truth) -> None:
        """Guess where the exposed slots lie, from the pointers to them."""
        g, environment = self._g, self._environment
        for pointer, word in self._pointers(thread, call, words):
            for slot, exposed, _ in call.exposed:
                if (
                    slot in pointer.objects
                    and slot not in environment.places
                    and slot.size.data <= _LARGEST_EXPOSED
                ):
                    distance = g.sum(((word, 1), (pointer.bits, -1), (environment.stack, -1)), 0, 64)
                    truth = self._a.all_of((meets, exposed, pointer.objects[slot]))
                    if found := [
                        each for each in self._value_sets.values(distance, truth) if thread.top < each < 0
                    ]:
                        environment.places[slot] = found[0]

    def _exposed(
        self, thread: Thread, function: Function, words: Sequence[Node], taken: range
    ) -> dict[Object, Truth]:
        """The slots that this call may touch. They must lie in live frames, apart from each other."""
        g, state, places, found = self._g, self._memory.state, self._environment.places, dict[Object, Truth]()
        index = state.event_count.get(thread.path)
        for event in self._source.events:
            if isinstance(call := event.what, Call) and call.function is function and call.exposed:
                meets = g.both(event.path.truth, g.equal(event.position, index))
                if meets is not FALSE:
                    if self._value_sets.possible(thread.path.when(meets)):
                        self._place(thread, call, words, thread.path.when(meets))
                    found |= {
                        slot: g.either(found.get(slot, FALSE), g.both(meets, p))
                        for slot, p, _ in call.exposed
                    }
        spans = [(TRUE, taken)]
        for slot, truth in list(found.items()):
            if slot not in places:
                reason = _TOO_LARGE if slot.size.data > _LARGEST_EXPOSED else _UNPLACED
                state.leave_model(thread.path, reason, truth)
                del found[slot]
                continue
            span = range(places[slot], places[slot] + slot.size.data)
            overlaps = self._a.any_of(
                p for p, each in spans if max(span.start, each.start) < min(span.stop, each.stop)
            )
            live = thread.top + 8 <= span.start and span.stop <= 0
            self._memory.fault(
                g.both(truth, overlaps if live else TRUE), "a slot that has no room of its own"
            )
            spans.append((truth, span))
        return found

    def _come_back(self, thread: Thread, words: range, aborts: Truth) -> Thread:
        """Do to the thread what any call of the host may. The result has the runs that the host ends."""
        a, g, before = self._a, self._g, thread.cpu
        thread.cpu = Cpu.unknown(a)
        for number in (*_KEPT, RSP):
            thread.cpu.words[number] = before.words[number]
        thread.stack.forget_below(thread.top)
        for at in words[::8]:
            thread.stack.write(at, a.havoc(64))
        ended, code = thread.fork(thread.path.where(aborts)), a.havoc(32)
        ended.cpu.words[RAX] = g.concat((g.choose(g.is_zero(code), g.word(1, 32), code), a.havoc(32)))
        ended.exit = Exit.ABORTED
        thread.cpu.words[RAX] = g.concat((g.word(0, 32), a.havoc(32)))
        return ended

    def _commit(self, thread: Thread, start: int) -> Iterator[Thread]:
        """The host grants the growth. It may also end the run, which is treated like an overflow's path."""
        memory, offset = self._memory, known(thread.stack.read(start, 8))
        spare = thread.stack.read(start + 8, 8)
        if offset is None or offset not in memory.withheld:
            memory.fault(TRUE, "a request for memory that names no growing space")
            return
        shrinks = self._g.below(memory.spare_bytes(thread.path, memory.withheld[offset][0]), spare)
        memory.fault(shrinks, "a request for less memory than a space has")
        memory.grant(offset, spare)
        yield self._come_back(thread, range(start, start + 16), undefined(self._a)())
        yield thread

    def call(self, thread: Thread) -> Iterator[Thread]:
        """Each thread that comes back, with the return address still on its stack."""
        a, g, environment, memory, words = self._a, self._g, self._environment, self._memory, thread.cpu.words
        self._require(g.equal(words[RDI], environment.context), "an external call with another context")
        index, start = known(g.extract(words[RSI], 0, 32)), memory.stack_offset(words[RDX])
        function = self._externs.get(index or 0)
        params, results = function.signature if function else ((I64, I64), ())
        size = 8 * max(len(in_words(params)), len(in_words(results)))
        is_callee = function is not None or index == COMMIT
        if not is_callee or start is None or not thread.top + 8 <= start <= -size or thread.cpu.backwards:
            memory.fault(TRUE, "an external call that breaks the ABI")
            return
        if not memory.may_act():
            return
        if function is None:
            yield from self._commit(thread, start)
            return
        given = [
            thread.stack.read(start + 8 * at, word.bits // 8 or 1) for at, word in enumerate(in_words(params))
        ]
        rest = iter(given)
        arguments = [
            Value(tuple(g.extract(next(rest), 0, x.bits) for x in in_words([type]))) for type in params
        ]
        exposed = self._exposed(thread, function, given, range(start, start + size))
        path, values, epoch = self._report_call(thread, function, arguments)
        ended = self._come_back(
            thread, range(start, start + size), a.any_of(environment.endings(epoch).values())
        )
        self._overwrite(ended, exposed, epoch)
        yield ended

        thread.path = path
        if not path.dead:
            for at, word in enumerate(environment.passed(values, results)):
                thread.stack.write(start + 8 * at, word)
            self._take_effects(thread, function, exposed, epoch)
            yield thread

    def _report_call(
        self, thread: Thread, function: Function, arguments: Sequence[Value]
    ) -> tuple[Path, list[Value], Node]:
        """The runs in which it returns, its results, and its epoch."""
        state = self._memory.state
        self.stacks[len(state.events)] = thread.stack.copy()
        path, values = state.call_external(thread.path, function, arguments)
        return path, values, state.epoch.get(thread.path)

    def _take_effects(
        self, thread: Thread, callee: Function, exposed: dict[Object, Truth], epoch: Node
    ) -> None:
        """Those that the IR's state has no place for."""
        environment = self._environment
        self._memory.withhold(thread.path)
        for object, shadow in self._memory.shadows.items():
            if not environment.module.regions[str(object.name)].readonly and environment.may_write(
                callee, object
            ):
                shadow.replace(thread.path, environment.shadow(object.label, epoch))
        self._overwrite(thread, {x: p for x, p in exposed.items() if environment.may_write(callee, x)}, epoch)

    def _overwrite(self, thread: Thread, exposed: dict[Object, Truth], epoch: Node) -> None:
        a, environment = self._a, self._environment
        for slot, truth in exposed.items():
            read, size = environment.bytes(self._source.label(slot), epoch), slot.size.data
            for low in range(0, size, 8):
                bytes = [read(address(a, a.word(at, 64))).bits for at in range(low, min(low + 8, size))]
                thread.stack.write_if(truth, environment.places[slot] + low, a.joined(bytes))
