"""Every path from an entry at once, merged wherever paths meet.

The thread that is earliest in the order of `control_flow.py` runs until it forks or reaches a join. One that
has gone round a loop waits until the rest of that round is over. The stack pointer always has a known
offset, so a comparison of it with the stack's limit needs no solver: one side has that much room, and
the other must trap `stack`. The side with room keeps the whole path, which claims more and keeps the
limit out of every later term. A request for memory, which the host may answer by ending the run, is treated
alike. These are the only threads whose paths overlap.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from functools import cache
from itertools import permutations
from typing import Any, NamedTuple

from iced_x86 import Code as Opcode
from iced_x86 import MemorySizeExt, Mnemonic, Register

from assay.proofs.certify.machine import copy_routines
from assay.proofs.certify.machine.bodies import Callee, Caller
from assay.proofs.certify.machine.control_flow import Routine
from assay.proofs.certify.machine.convention import Contract
from assay.proofs.certify.machine.environment import LOWEST_STACK, MachineEnvironment
from assay.proofs.certify.machine.host import Return
from assay.proofs.certify.machine.memory import RED_ZONE, Memory
from assay.proofs.certify.machine.thread import Exit, Frame, Thread, merge
from assay.proofs.certify.machine.value_sets import ValueSets
from assay.proofs.certify.machine.word_memory import WordMemory
from assay.proofs.certify.x86.cpu import RAX, RCX, RDI, RSI, RSP, Cpu, undefined
from assay.proofs.certify.x86.decode import decode
from assay.proofs.certify.x86.step import Jump, Step
from assay.proofs.core.state.execution import State
from assay.proofs.core.state.memory import Bytes
from assay.proofs.core.state.paths import Path
from assay.proofs.core.state.values import Object, OutsideModel, Value
from assay.proofs.core.terms.node import FALSE, TRUE, Kind, Node, Truth
from assay.spec.abi.image import FAULTED, STACK_SLACK, Image, Symbol
from assay.spec.ir.graph import Function

_MOST_STEPS = 200_000
_MOST_FRAMES = 120
_ROUND = 64  # a round of a loop counts this much, and one that no input decides counts 1
_LONGEST_STRETCH = 48  # bytes from an access to the end of its fault site
_OUTSIDE_IMAGE = "a jump out of the image"


class Code:
    """An image, as a processor with these optional instructions reads it."""

    def __init__(self, image: Image, features: Collection[str]) -> None:
        self.image, code = image, bytes(image.code)
        self.decoded = cache(lambda at: decode(code, at, features))
        self.routine = cache(lambda start: Routine(start, self.decoded))

    def landing(self, at: int) -> int:
        """Where a call of this offset comes to, having changed nothing. A stub of tiered code is one jump."""
        instruction = self.decoded(at).instruction
        is_stub = instruction.code == Opcode.JMP_REL32_64 and self.body_at(at) is None
        return int(instruction.near_branch_target) if is_stub else at

    def with_entry(self, name: str, at: int) -> Code:
        other = copy(self)
        other.image = self.image._replace(entries={**self.image.entries, name: at})
        return other

    def body_at(self, at: int) -> Symbol | None:
        """The function's body that holds this offset, if the image's symbols are right."""
        return next((x for x in self.image.symbols if x.function and 0 <= at - x.offset < x.size), None)


class MachineRun(NamedTuple):
    """`memory` has the state and the faults."""

    memory: Memory
    returns: Sequence[Return]
    stacks: dict[int, WordMemory]


class Runner:
    """It serves one run. A loop or a recursion is followed for at most so many rounds."""

    def __init__(
        self,
        environment: MachineEnvironment,
        code: Code,
        source: State,
        value_sets: ValueSets,
        rounds: int,
        state: State | None = None,
        shadows: Mapping[Object, Bytes] = {},
        contract: Contract | None = None,
    ) -> None:
        """With a `contract`, the run is that of a body, and not of an entry."""
        self._a, self._g = environment.algebra, environment.algebra.graph
        self._environment = environment
        self._image = image = code.image
        self._value_sets = value_sets
        self._rounds = rounds
        self._decoded, self._routine = code.decoded, code.routine
        self._volatile = frozenset(image.volatile_sites)
        self._waiting: dict[
            tuple[tuple[object, ...], bool], list[Thread]
        ] = {}  # by place, and if it went back
        self._steps = 0
        self._reached: list[tuple[int, Path]] = []  # each depth that the stack pointer went down to
        self._compared: list[tuple[int, Path]] = []  # each that was compared with the limit
        self.memory = Memory(
            environment, image, value_sets, state or State(environment, environment.module), shadows
        )
        served = environment, image, self.memory, value_sets, source
        self.host = Callee(contract, *served) if contract else Caller(*served)

    def _turn(self, key: tuple[tuple[object, ...], bool]) -> tuple[Any, ...]:
        thread = self._waiting[key][0]
        sites = [frame.site for frame in thread.frames[1:]]
        ranks = [
            (self._routine(frame.routine).rank[site], 0)
            for frame, site in zip(thread.frames, sites, strict=False)
        ]
        routine = self._routine(thread.frames[-1].routine)
        rank = routine.rank[thread.at]
        return (*ranks, (routine.loop_ends.get(thread.at, rank), 1, -rank) if key[1] else (rank, -1))

    def run(self, function: Function, arguments: Sequence[Value]) -> MachineRun:
        """Raises `OutsideModel`."""
        self._environment.places.clear()
        return self.run_from(function, self.host.enter(function, arguments))

    def run_from(self, function: Function, first: Thread) -> MachineRun:
        self.memory.word_count = self.host.word_count(function)
        self._reached.append((-first.top, first.path))
        self._waiting[first.place, False] = [first]
        while self._waiting:
            thread = self._merged(self._waiting.pop(min(self._waiting, key=self._turn)))
            self.memory.state.values.update(dict.fromkeys(thread.cpu.words))
            while self._advance(thread):
                self._a.poll()
        deepest = max((depth for depth, _ in self._reached), default=0)
        self.memory.depth = max(self.memory.depth, deepest + RED_ZONE)  # a slot may go untouched
        for depth, path in self._compared:
            self._require_use(depth - STACK_SLACK, path)
        return MachineRun(self.memory, self.host.returns, self.host.stacks)

    def _merged(self, threads: Sequence[Thread]) -> Thread:
        """Where a quick check of bounds meets the exact one behind it, only the exact one counts."""
        thread = merge(self._a, threads)
        for quick, exact in permutations(each.path for each in threads) if len(threads) == 2 else ():
            is_behind = exact.parent.parent is quick.parent and exact.parent.condition is self._g.negate(
                quick.condition
            )
            if is_behind and self.memory.implies(quick.condition, exact.condition):
                thread.path = quick.parent.where(exact.condition)
        return thread

    def _require_use(self, depth: int, path: Path) -> None:
        """Each run must go as deep as it asked to, or code that always traps `stack` would be proved."""
        if depth > 0:
            used = self._a.any_of(where.given(path) for reached, where in self._reached if reached >= depth)
            self.memory.fault_in(
                self._a.unless(path.truth, used), "a check of the stack's limit for more room than is used"
            )

    def _advance(self, thread: Thread) -> bool:
        """Carry out one instruction. The answer is whether the thread goes straight on."""
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise OutsideModel(f"unrolled, the code has more than {_MOST_STEPS} instructions")
        memory, (instruction, handler) = self.memory, self._decoded(thread.at)
        memory.thread, memory.volatile = thread, thread.at in self._volatile
        if handler is None:
            memory.state.leave_model(
                thread.path, f"the model lacks `{instruction}`, at {thread.at:#x} in the image"
            )
            return False
        pointer, events = thread.cpu.words[RSP], len(memory.state.events)
        step = Step(self._a, thread.cpu, memory, instruction)
        if self._image.fault_sites and not self._passes_guard(thread, step):
            return False
        jump = handler(step)
        if memory.volatile and len(memory.state.events) == events:
            memory.fault(TRUE, "a volatile site that makes no access")
        memory.volatile = False
        self.memory.state.values.update(dict.fromkeys(thread.cpu.words))
        if instruction.mnemonic in (Mnemonic.UD2, Mnemonic.INT3):
            return False
        if thread.cpu.words[RSP] is not pointer and not self._follow_stack(thread):
            return False
        if jump is None:
            return self._go(thread, instruction.next_ip)
        if instruction.mnemonic == Mnemonic.CALL:
            self._call(thread, jump.target)
        elif instruction.mnemonic == Mnemonic.RET:
            self._return(thread, jump.target)
        else:
            self._branch(thread, jump, instruction.next_ip)
        return False

    def _passes_guard(self, thread: Thread, step: Step) -> bool:
        """Send the runs that touch a guard page to the exit. Any that this misses is a fault later."""
        instruction, sites = step.instruction, self._image.fault_sites
        at = bisect_left(sites, (thread.at + 1, 0))
        near = at < len(sites) and sites[at][0] - thread.at <= _LONGEST_STRETCH
        near = near and sites[at][1] in self.host.trap_kinds
        in_context = instruction.memory_base == Register.R15 and instruction.memory_index != Register.NONE
        in_context |= instruction.segment_prefix == Register.GS
        if not (near and in_context) or instruction.mnemonic in (Mnemonic.LEA, Mnemonic.NOP) or thread.exit:
            return True
        touches = self.memory.touches_guard(step.address(), MemorySizeExt.size(instruction.memory_size))
        if touches is not FALSE:
            faulted = thread.fork(thread.path.where(touches))
            faulted.cpu.words[RAX] = self._g.word(FAULTED + thread.at, 64)
            self.host.trap_kinds[FAULTED + thread.at] = self.host.trap_kinds[sites[at][1]]
            self._go(faulted, self._image.fault_exit, wait=True)
            thread.path = thread.path.where(self._g.negate(touches))
        return not thread.path.dead

    def _aligned(self, pointer: Node) -> Node:
        """It works out `and rsp, -16`. At the entry, the stack pointer is 8 below a multiple of 16."""
        for x, mask in (pointer.args, pointer.args[::-1]) if pointer.kind is Kind.AND else ():
            if mask is self._g.word(-16, 64) and (offset := self.memory.stack_offset(x)) is not None:
                return self._g.add(x, -((offset + 8) % 16))
        return pointer

    def _follow_stack(self, thread: Thread) -> bool:
        thread.cpu.words[RSP] = self._aligned(thread.cpu.words[RSP])
        top = self.memory.stack_offset(thread.cpu.words[RSP])
        if top is None or not -thread.room - STACK_SLACK <= top <= 8:
            self.memory.fault(TRUE, "a stack pointer outside the stack")
            return False
        if top > thread.top:
            thread.stack.forget_below(top - RED_ZONE)
        elif thread.exit is not Exit.OVERFLOW:
            self._reached.append((-top, thread.path))
        thread.top = top
        return True

    def _stops(self, thread: Thread) -> bool:
        """Whether it has been taken out of the run, where it now is."""
        return False

    def _contract_at(self, start: int) -> Contract | None:
        """That of the body which starts there, if calls of it are not to be followed."""
        return None

    def _go(self, thread: Thread, target: int, *, wait: bool = False) -> bool:
        """Within a routine, from the instruction that the thread is at."""
        if self.host.is_way_out(target):
            running = self.memory.thread
            self.host.unwind(thread)
            self.memory.thread = running
            return False
        routine, source, loop = (
            self._routine(thread.frames[-1].routine),
            thread.at,
            (len(thread.frames), target),
        )
        routine.connect(source, (target,))
        back, thread.at = routine.rank[target] <= routine.rank[source], target
        if self._stops(thread):
            return False
        if back:
            made, before = thread.rounds.get(loop, (0, None))
            decided = before is not thread.path
            if made >= self._rounds * _ROUND or (
                decided and not self._value_sets.possible(thread.path.truth)
            ):
                self.memory.state.cut_off(thread.path)
                return False
            thread.rounds[loop] = made + (_ROUND if decided else 1), thread.path
        else:
            thread.rounds.pop(loop, None)
        if back or wait or target in routine.joins:
            self._waiting.setdefault((thread.place, back), []).append(thread)
            return False
        return True

    def _targets(
        self, thread: Thread, pointer: Node, *, is_jump: bool = False
    ) -> Iterator[tuple[Thread, int | Node]]:
        """Each is an offset in the image, or one of the host's addresses."""
        g, outside = self._g, (self.memory.host_call, self.host.return_address)
        if pointer in outside:
            yield thread, pointer
            return
        offset = g.subtract(pointer, self._environment.code)
        values = self._value_sets.plain_values if is_jump else self._value_sets.values
        guessed = values(offset, thread.path.truth)
        hits = {at: g.equal(offset, g.word(at, 64)) for at in guessed if 0 <= at < len(self._image.code)}
        self.memory.fault(g.negate(self._a.any_of(hits.values())), _OUTSIDE_IMAGE)
        for at, hit in hits.items():
            if hit is not FALSE:
                yield thread if hit is TRUE else thread.fork(thread.path.where(hit)), at

    def _depth_compared(self, condition: Truth) -> int | None:
        """If the truth is that so deep a frame would pass the stack's limit."""
        if (
            type(condition) is Node
            and condition.kind is Kind.BELOW
            and condition.args[1] in self.memory.limits
        ):
            offset = self.memory.stack_offset(condition.args[0])
            return -offset if offset is not None and -LOWEST_STACK <= offset <= 0 else None
        return None

    def _sides(self, thread: Thread, condition: Truth) -> tuple[Thread | None, Thread | None]:
        """The runs in which it holds, and the rest."""
        condition = FALSE if self.memory.is_below_least_size(condition) else condition
        if condition is TRUE or condition is FALSE:
            return (thread, None) if condition is TRUE else (None, thread)
        if condition.kind is Kind.NOT:
            return self._sides(thread, condition.args[0])[::-1]
        if (depth := self._depth_compared(condition)) is None or thread.exit:
            is_implied = self.memory.implies(self._g.negate(thread.path.condition), self._g.negate(condition))
            taken = thread.fork((thread.path.parent if is_implied else thread.path).where(condition))
            thread.path = thread.path.where(self._g.negate(condition))
        else:  # an unknown of its own lets each overflow be the only one, or a merge could hide it
            taken = thread.fork(thread.path.where(self._g.both(condition, undefined(self._a)())))
            self._compared.append((depth, thread.path))
            taken.exit, thread.room = Exit.OVERFLOW, max(thread.room, depth)
        return (None if taken.path.dead else taken), (None if thread.path.dead else thread)

    def _branch(self, thread: Thread, jump: Jump, following: int) -> None:
        taken, other = self._sides(thread, jump.condition)
        if other is not None:
            self._go(other, following, wait=True)
        if taken is not None:
            self.memory.thread = taken
            targets = list(self._targets(taken, jump.target, is_jump=True))
            inside = [(each, at) for each, at in targets if isinstance(at, int)]
            self.memory.fault(self._a.truth(len(inside) < len(targets)), _OUTSIDE_IMAGE)
            self._routine(taken.frames[-1].routine).connect(taken.at, (at for _, at in inside))
            for each, at in inside:
                self._go(each, at, wait=True)

    def _resume(self, thread: Thread) -> None:
        """After a call that was carried out at once."""
        thread.cpu.words[RSP] = self._g.add(thread.cpu.words[RSP], 8)
        thread.top += 8
        thread.stack.forget_below(thread.top)
        self._go(thread, self._decoded(thread.at).instruction.next_ip, wait=True)

    def _summarised(self, thread: Thread, target: int) -> bool:
        """Carry out a call as one copy or fill, if it is proved to be one at each length that it may have."""
        g, memory, cpu = self._g, self.memory, thread.cpu
        end = next(
            (x.offset + x.size for x in self._image.symbols if x.offset == target and not x.function), 0
        )
        if not end or cpu.backwards or any(target <= site < end for site in self._volatile):
            return False
        code, count, byte = (
            bytes(self._image.code[target:end]),
            cpu.words[RCX],
            g.extract(cpu.words[RAX], 0, 8),
        )
        fills = copy_routines.clobbered(code, 1, False) is None
        if fills and (
            copy_routines.clobbered(code, 1, True) is None or g.concat([byte] * 8) is not cpu.words[RAX]
        ):
            return False
        lengths = self._value_sets.values(count, thread.path.truth)
        if not all(0 <= length <= copy_routines.LONGEST for length in lengths):
            return False
        changes = [copy_routines.clobbered(code, length, fills) for length in lengths]
        if None in changes:
            return False
        expected = self._a.any_of(g.equal(count, g.word(length, 64)) for length in lengths)
        memory.state.leave_model(
            thread.path, "a block has a length that was not foreseen", g.negate(expected)
        )
        pushed = thread.stack.read(thread.top, 8)
        if fills:
            memory.fill(cpu.words[RDI], count, byte)
        else:
            memory.move(cpu.words[RDI], cpu.words[RSI], count, None)
        memory.fault(g.negate(g.equal(thread.stack.read(thread.top, 8), pushed)), _OUTSIDE_IMAGE)
        fresh = Cpu.unknown(self._a)
        cpu.flags = fresh.flags
        for number in sorted({number for each in changes for number in each or ()}):
            cpu.words[number] = fresh.words[number]
        return True

    def _call(self, thread: Thread, pointer: Node) -> None:
        self.memory.fault(self._a.truth(thread.top % 16 != 0), "a call with the stack not aligned to 16")
        for each, target in list(self._targets(thread, pointer)):
            self.memory.thread = each
            if target is self.memory.host_call:
                for back in self.host.call(each):
                    self._resume(back)
            elif isinstance(target, Node):
                self.memory.fault(TRUE, _OUTSIDE_IMAGE)
            elif contract := self._contract_at(target):
                for after in self.host.call_body(each, contract):
                    if after.exit is Exit.UNWOUND:
                        self._go(after, self._image.fault_exit, wait=True)
                    else:
                        self._resume(after)
            elif self._summarised(each, target):
                self._resume(each)
            elif len(each.frames) >= _MOST_FRAMES:
                raise OutsideModel(f"the code's calls are nested more than {_MOST_FRAMES} deep")
            elif (depth := sum(frame.routine == target for frame in each.frames)) > self._rounds or (
                depth and not self._value_sets.possible(each.path.truth)
            ):
                self.memory.state.cut_off(each.path)
            else:
                each.frames, each.at = (*each.frames, Frame(target, each.at)), target
                if not self._stops(each):
                    self._waiting.setdefault((each.place, False), []).append(each)

    def _return(self, thread: Thread, pointer: Node) -> None:
        for each, target in list(self._targets(thread, pointer)):
            self.memory.thread = each
            if target is self.host.return_address:
                self.host.leave(each)
            elif isinstance(target, Node):
                self.memory.fault(TRUE, _OUTSIDE_IMAGE)
            else:
                if len(each.frames) > 1:
                    each.frames, each.at = each.frames[:-1], each.frames[-1].site
                    each.rounds = {
                        loop: made for loop, made in each.rounds.items() if loop[0] <= len(each.frames)
                    }
                self._go(each, target, wait=True)
