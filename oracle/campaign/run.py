"""The loop of a campaign: replay earlier findings, hand out programs, and have each failure explained."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

from assay.oracle.campaign.counters import Counters
from assay.oracle.campaign.finding_store import Entry
from assay.oracle.campaign.kept import Kept
from assay.oracle.campaign.pool import Pool
from assay.oracle.campaign.state import State
from assay.oracle.campaign.work import (
    Answer,
    Examine,
    Examined,
    Investigate,
    Plan,
    Reduce,
    Reduced,
    Replay,
    Replayed,
    Task,
    final_time_limit,
    uninvestigated,
    without_program,
)
from assay.oracle.generate.program import rng_for
from assay.oracle.triage.finding import Finding
from assay.oracle.triage.localisation import of_death
from assay.runtime.processes import Death
from assay.spec.errors import AssayError, ToolError

_REDUCE_SECONDS = 60.0  # for one finding; `assay reduce` can go on from there
_REDUCTION_GRACE = 2.0  # past the time limit, for the reductions under way
_ANSWER_GRACE = 1.5  # and then for their answers
SAVE_EVERY = 10.0


@dataclass(frozen=True)
class Limits:
    """`count` is of all shards together. Shard `index` of `shards` counts from 0 here."""

    count: int | None = None
    seconds: float | None = None
    index: int = 0
    shards: int = 1

    @property
    def own_count(self) -> int | None:
        return None if self.count is None else len(range(self.index, self.count, self.shards))


class Campaign:
    """`started` is a `time.monotonic()`. `stop` may be called from a signal handler."""

    def __init__(
        self, plan: Plan, limits: Limits, state: State, started: float, report: Callable[[Entry], None]
    ) -> None:
        self._plan = plan
        self._limits = limits
        self._state = state
        self._report = report
        self._origin = started - state.seconds
        self._deadline = math.inf if limits.seconds is None else started + limits.seconds
        earlier = (*state.store.known, *state.store.entries)
        self._to_replay = deque(each for each in earlier if each.settled)
        self._urgent: deque[Entry | tuple[int, Death]] = deque(x for x in earlier if not x.settled)
        self._replaying: dict[int, Entry] = {}
        self._reducing: dict[int, Entry] = {}
        self._deaths: dict[int, Death] = {}
        self._kept = Kept(plan.keep) if plan.keep else None
        self._parents: dict[int, str] = {}  # of the unfinished programs
        self._keys = count()
        self._outstanding = 0
        self._saved = started
        self.interrupted = False
        self.unfinished: set[int] = set()  # programs that were handed out, and have no answer

    def stop(self) -> None:
        self.interrupted = True

    def _programs(self) -> Iterator[int]:
        limits, first, done = self._limits, self._state.done_below, set(self._state.also_done)
        for number in count(first) if limits.own_count is None else range(first, limits.own_count):
            if number not in done:
                yield limits.index + number * limits.shards

    def _next_task(self, programs: Iterator[int]) -> Task | None:
        now = time.monotonic()
        seconds = min(_REDUCE_SECONDS, self._deadline + _REDUCTION_GRACE - now)
        if self._to_replay:
            self._replaying[key := next(self._keys)] = entry = self._to_replay.popleft()
            return Replay(key, entry.finding, _REDUCE_SECONDS)
        if self._replaying:
            return None
        if not self._urgent:
            program = next(programs, None) if now < self._deadline and not self._state.store.error else None
            if program is None:
                return None
            self.unfinished.add(program)
            rng = rng_for(self._plan.source.seed, program, "kept")
            self._parents[program] = self._kept.parent(rng) if self._kept else ""
            return Examine(program, self._parents[program])
        item = self._urgent.popleft()
        if not isinstance(item, Entry):
            return Investigate(*item, seconds, self._parents[item[0]])
        key = next(self._keys)
        self._reducing[key] = item
        causes = (each.finding for each in self._state.store.causes() if each is not item)
        earlier = tuple(each for each in causes if each.engine.label == item.finding.engine.label)
        return Reduce(key, item.finding, seconds, earlier)

    def _settle(self, entry: Entry, reduced: Reduced) -> None:
        store = self._state.store
        if entry.settled:  # reported, but not reduced, before the campaign was resumed
            store.update(entry, reduced._replace(finding=entry.finding) if reduced.same_as else reduced)
            return
        other = next((each for each in store.causes() if each.finding == reduced.same_as), None)
        is_new = store.settle(entry, reduced, other)
        if reduced.remainder:
            self._admit(reduced.remainder)
        if is_new:
            self._state.save()
            self._report(entry)

    def _replayed(self, entry: Entry, answer: Replayed) -> None:
        entry.fails = answer.fails
        if answer.reduced:
            self._state.store.update(entry, answer.reduced)
            if not (entry.known or entry.finding.reduced):
                self._urgent.append(entry)

    def _admit(self, finding: Finding) -> None:
        if entry := self._state.store.admit(finding, round(self._state.seconds, 3)):
            if finding.body:
                self._urgent.append(entry)
            else:
                self._settle(entry, Reduced(finding))

    def _examined(self, program: int, answer: Examined) -> None:
        state = self._state
        for finding in answer.findings:
            self._admit(finding)
        if self._kept and answer.reached:
            with state.store.writing():
                name = f"seed{self._plan.source.seed}-{program:06}"
                state.counters.totals["kept"] += self._kept.offer(name, answer.reached)
        self._parents.pop(program, None)
        state.counters.add(answer.counters)
        state.counters.totals["programs"] += 1
        state.finish(program // self._limits.shards)
        self.unfinished.discard(program)

    def _receive(self, task: Task, answer: Answer) -> None:
        if isinstance(answer, AssayError):
            raise answer
        if isinstance(task, Replay):
            entry = self._replaying.pop(task.key)
            self._replayed(entry, answer if isinstance(answer, Replayed) else Replayed(None))
        elif isinstance(task, Reduce):
            entry = self._reducing.pop(task.key)
            self._settle(entry, answer if isinstance(answer, Reduced) else Reduced(entry.finding))
        elif isinstance(answer, Examined):
            self._deaths.pop(task.program, None)
            self._examined(task.program, answer)
        elif isinstance(task, Investigate):
            finding = without_program(self._plan, task.program, of_death(self._deaths.pop(task.program)))
            self._examined(task.program, Examined(Counters(), [finding]))
        elif isinstance(answer, Death):
            self._deaths[task.program] = answer
            self._urgent.append((task.program, answer))

    def run(self, pool: Pool, tick: Callable[[], None]) -> None:
        """However this ends, each failure that was seen is in the store, and so is any error."""
        state, programs = self._state, self._programs()
        grace = _REDUCTION_GRACE + _ANSWER_GRACE
        try:
            while not self.interrupted and time.monotonic() < self._deadline + grace:
                for _ in range(pool.room):
                    if (task := self._next_task(programs)) is None:
                        break
                    pool.submit(task)
                    self._outstanding += 1
                if not self._outstanding:
                    break
                for task, answer in pool.collect(0.1):
                    self._outstanding -= 1
                    self._receive(task, answer)
                state.advance((now := time.monotonic()) - self._origin)
                if now - self._saved > SAVE_EVERY:
                    self._saved = now
                    state.save()
                tick()
            if self._outstanding:
                for task, answer in pool.last_answers(final_time_limit(self._plan)):
                    self._receive(task, answer)
        except ToolError as error:
            state.store.error = error
        finally:
            pool.close()
        for program, death in self._deaths.items():
            plan = self._plan.mutating(self._parents[program])
            self._examined(program, Examined(Counters(), [uninvestigated(plan, program, death)]))
        for entry in [each for each in state.store.entries if not each.settled]:
            self._settle(entry, Reduced(entry.finding))
        state.finished = not (self.interrupted or state.store.error)
