"""A campaign's progress on standard error: a live bar on a terminal, and plain lines elsewhere."""

from __future__ import annotations

import sys
import time
from typing import TYPE_CHECKING

from assay.oracle.campaign.finding_store import Entry
from assay.oracle.campaign.run import Limits
from assay.oracle.campaign.state import State
from assay.spec.diagnostics import counted, printable

if TYPE_CHECKING:
    from rich.progress import Progress

_REDRAW_EVERY, _LINE_EVERY = 0.2, 10.0  # seconds


class Display:
    """It draws only when told to, so there is no thread to trouble the forking of workers."""

    def __init__(self, state: State, limits: Limits) -> None:
        self._state = state
        self._limits = limits
        self._before = state.seconds
        self._shown = time.monotonic()
        self._bar: Progress | None = None
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

            columns = (BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
            self._bar = Progress(
                *columns, console=Console(stderr=True), auto_refresh=False, transient=True,
                redirect_stdout=False, redirect_stderr=False,
            )  # fmt: skip
            self._task = self._bar.add_task("starting", total=1.0)
            self._bar.start()

    def say(self, text: str) -> None:
        if self._bar is None:
            print(printable(text), file=sys.stderr, flush=True)
        else:
            self._bar.console.print(
                printable(text), markup=False, highlight=False, emoji=False, soft_wrap=True
            )

    def finding(self, entry: Entry) -> None:
        self.say(f"finding: {entry.finding.title}: {entry.path}")

    def tick(self) -> None:
        now, state, limits = time.monotonic(), self._state, self._limits
        if now - self._shown < (_LINE_EVERY if self._bar is None else _REDRAW_EVERY):
            return
        self._shown, programs = now, state.counters.totals["programs"]
        settled = sum(each.settled for each in state.store.entries)
        functions = state.counters.totals["functions"]
        count, unit = (functions, "functions") if functions else (programs, "programs")
        status = f"{count:,} {unit}, {count / state.seconds:.0f}/s, {counted(settled, 'finding')}"
        status += ", reducing" * (settled < len(state.store.entries))
        if self._bar is None:
            self.say(f"{state.seconds:.0f} s: {status}")
            return
        parts = ((programs, limits.own_count), (state.seconds - self._before, limits.seconds))
        done = max((part / whole for part, whole in parts if whole), default=0.0)
        self._bar.update(self._task, completed=min(done, 0.999), description=status, refresh=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
