"""What `assay run` shows of the tracing tier. Like all detail, it goes to standard error."""

from __future__ import annotations

import argparse
import io
import json
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any

from assay.cli.common import note, print_json, usage_error
from assay.fastimpl.config import Config, Stats
from assay.fastimpl.trace.report import Listing, Report
from assay.fastimpl.trace.tuning import MODES
from assay.oracle.engines.choice import EngineSpec
from assay.spec.diagnostics import counted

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
        "gave_up": {reason.value: count for reason, count in report.gave_up.most_common()},
        "loops_left_alone": report.loops_left_alone,
    }


def _lines(report: Report) -> Iterator[str]:
    yield (
        f"{counted(report.root_traces, 'root trace')} and {counted(report.side_traces, 'side trace')}: "
        f"{report.code_bytes:,} bytes of code, made in {1000 * report.seconds:.0f} ms"
    )
    yield f"entries: {report.runs.total():,}"
    yield f"exits: {report.exits.total():,}"
    for (trace, exit), taken in report.exits.most_common(_MOST_SHOWN):
        yield f"  {taken:>12,}  exit {exit} of trace {trace}"
    if len(report.exits) > _MOST_SHOWN:
        yield f"  and {counted(len(report.exits) - _MOST_SHOWN, 'other')}"
    alone = counted(report.loops_left_alone, "loop")
    yield f"gave up: {counted(report.gave_up.total(), 'time')}, leaving {alone} alone"
    for reason, count in report.gave_up.most_common():
        yield f"  {count:>12,}  {reason}"


def run_traced(
    run: Callable[[EngineSpec, Config | None], int],
    spec: EngineSpec,
    config: Config | None,
    options: argparse.Namespace,
) -> int:
    """Call `run` with the tier set up as the flags ask, and then show what they ask for."""
    if spec.name != "trace":
        if options.dump or options.stats:
            raise usage_error(f"--{'dump' if options.dump else 'stats'} needs --engine trace")
        return run(spec, config)
    spec, stats = spec._replace(mode=spec.mode or "normal"), Stats()
    tuning = MODES[spec.mode]._replace(counted=options.stats, listed=bool(options.dump))
    config, report = replace(config or Config(), stats=stats, tracing=tuning), stats.tracing
    if not (options.json and (options.dump or options.stats)):
        status = run(spec, config)
        for text in (*map(_dump, report.listings), *(_lines(report) if options.stats else ())):
            note(text)
        return status
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")) as held:
        status = run(spec, config)
    held.seek(0)
    more = {"stats": _summary(report)} if options.stats else {}
    print_json(
        json.load(held) | more | ({"traces": list(map(_dump, report.listings))} if options.dump else {})
    )
    return status
