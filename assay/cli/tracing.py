"""What `assay run` shows of the tracing tier. Like all detail, it goes to standard error."""

import argparse
import io
import json
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any

from assay.cli.common import note, print_json, usage_error
from assay.fastimpl.config import Config, Stats
from assay.fastimpl.trace.report import Failure, Listing, Report
from assay.fastimpl.trace.tuning import MODES, Tuning
from assay.oracle.engine_spec import EngineSpec
from assay.spec.diagnostics import counted
from assay.spec.interpreter.explain import location_json
from assay.spec.ir.types import spell_name

_MOST_SHOWN = 10


def add_tracing_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("for the engine trace").add_argument
    add("--dump", choices=("traces",), help="show each trace's IR, snapshots and machine code")
    add("--stats", action="store_true", help="show the traces, their exits, and why recordings gave up")


def _dump(trace: Listing) -> str:
    from assay.fastimpl.x86.listing import listing

    image = trace.image._replace(code=bytes(trace.image.symbols[0].offset) + trace.image.code)
    return "\n".join((*trace.lines, "", listing(image)))


def _summary(report: Report) -> dict[str, Any]:
    return {
        "root_traces": report.root_traces,
        "side_traces": report.side_traces,
        "code_bytes": report.code_bytes,
        "seconds": round(report.seconds, 4),
        "entries": report.runs.total(),
        "exits": [
            {"trace": trace, "exit": exit, "taken": taken}
            for (trace, exit), taken in report.exits.most_common()
        ],
        "gave_up": [
            {"reason": reason.name.lower(), "function": name, "location": location_json(at), "times": times}
            for (reason, name, at), times in report.failures.most_common()
        ],
        "loops_left_alone": report.loops_left_alone,
        "complete": not report.killed_runs,
    }


def _ranking(rows: list[tuple[int, str]]) -> Iterator[str]:
    for count, text in rows[:_MOST_SHOWN]:
        yield f"  {count:>12,}  {text}"
    if len(rows) > _MOST_SHOWN:
        yield f"  and {counted(len(rows) - _MOST_SHOWN, 'other')}"


def _failure(failure: Failure) -> str:
    reason, function, location = failure
    return f"{reason}, from @{spell_name(function)}" + (f" at {location}" if location else "")


def _lines(report: Report) -> Iterator[str]:
    yield (
        f"{counted(report.root_traces, 'root trace')} and {counted(report.side_traces, 'side trace')}: "
        f"{report.code_bytes:,} bytes of code, made in {1000 * report.seconds:.0f} ms"
    )
    yield f"entries: {report.runs.total():,}"
    yield f"exits: {report.exits.total():,}"
    yield from _ranking(
        [(taken, f"exit {exit} of trace {trace}") for (trace, exit), taken in report.exits.most_common()]
    )
    alone = counted(report.loops_left_alone, "loop")
    yield f"gave up: {counted(report.failures.total(), 'time')}, leaving {alone} alone"
    yield from _ranking([(times, _failure(failure)) for failure, times in report.failures.most_common()])


def _caveat(report: Report, tuning: Tuning) -> str | None:
    """Why there is less to see than the user may expect."""
    if report.killed_runs:
        return "note: a run's process was killed, and what the tier did in it is lost; --on unicorn keeps it"
    if report.root_traces or report.failures:
        return None
    if tuning.hot_loop == 1:
        return "note: no loop was recorded"
    return f"note: no loop reached {tuning.hot_loop:,} iterations; --engine trace:eager records at once"


def run_traced(
    run: Callable[[EngineSpec, Config], int],
    spec: EngineSpec,
    config: Config,
    options: argparse.Namespace,
) -> int:
    """Call `run` with the tier set up as the flags ask, and then show what they ask for."""
    if spec.name != "trace":
        if options.dump or options.stats:
            raise usage_error(f"--{'dump' if options.dump else 'stats'} needs --engine trace")
        return run(spec, config)
    spec, stats = spec._replace(mode=spec.mode or "normal"), Stats()
    tuning = MODES[spec.mode]._replace(counted=options.stats, listed=bool(options.dump))
    config, report = replace(config, stats=stats, tracing=tuning), stats.tracing
    if not (options.dump or options.stats):
        return run(spec, config)
    if not options.json:
        status = run(spec, config)
        for text in (*map(_dump, report.listings), *(_lines(report) if options.stats else ())):
            note(text)
        if caveat := _caveat(report, tuning):
            note(caveat)
        return status
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")) as held:
        status = run(spec, config)
    held.seek(0)
    more = {"stats": _summary(report)} if options.stats else {}
    print_json(
        json.load(held) | more | ({"traces": list(map(_dump, report.listings))} if options.dump else {})
    )
    return status
