"""What a campaign reports: one JSON object, and the text, XML and page that are made from it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from assay.oracle.campaign.coverage import all_cells
from assay.oracle.campaign.ledger import Entry
from assay.oracle.campaign.state import State
from assay.oracle.report.junit import Result, Suite, Test, junit_xml
from assay.proofs.report import Verdict
from assay.spec.diagnostics import counted

Json = dict[str, Any]
VERSION = 1
_MAP_ROWS = 48
_TRACING = ("ran_a_trace", "took_a_side_exit", "grew_a_side_trace")  # each counts programs


def _finding(entry: Entry) -> Json:
    finding = entry.finding
    return {
        "path": entry.path,
        "engine": finding.engine.label,
        "kind": finding.failure.kind.value,
        "detail": finding.failure.detail,
        "pass": finding.pass_name or None,
        "rule": finding.rule or None,
        "instructions": finding.module.instruction_count(),
        "reduced": finding.reduced,
        "count": entry.count,
        "seconds": entry.seconds,
        "origin": finding.origin,
        "replay": finding.replay_command(entry.path),
        "standalone": entry.attachment or None,
    }


def _known(state: State) -> list[Entry]:
    return [each for each in state.ledger.known if each.count]


def summary(state: State, *, interrupted: bool, unfinished: int = 0) -> Json:
    tally, identity = state.tally, state.identity
    totals = tally.totals
    cells = [" ".join(cell).rstrip() for cell in all_cells(frozenset(identity["features"]))]
    missing = [cell for cell in cells if not tally.cells[cell]]
    certified = {verdict.value: totals[verdict.value] for verdict in Verdict}
    traced = any(engine.partition(":")[0] == "trace" for engine in identity["engines"])
    return {
        "version": VERSION,
        **{key: identity[key] for key in ("seed", "size", "shard", "engines", "features")},
        "interrupted": interrupted,
        "seconds": round(state.seconds, 3),
        "programs": totals["programs"],
        "unfinished": unfinished,
        "programs_per_second": round(totals["programs"] / max(state.seconds, 1e-3), 2),
        "mutants": totals["mutants"],
        "average_instructions": round(tally.share("instructions", "programs"), 2),
        "loop_share": round(tally.share("looping", "programs"), 4),
        "runs": totals["runs"],
        "discarded": totals["discarded"],
        "discarded_share": round(tally.share("discarded", "runs"), 4),
        "traps": tally.traps,
        "trap_share": round(tally.traps / max(totals["runs"], 1), 4),
        "outcomes": dict(tally.outcomes.most_common()),
        "discards": dict(tally.discards.most_common()),
        "compared": {engine: tally.compared[engine] for engine in identity["engines"]},
        "unsupported": {engine: tally.unsupported[engine] for engine in identity["engines"]},
        "passes_interpreted": totals["passes_interpreted"],
        "allocations_checked": totals["allocations_checked"],
        "certified": certified if any(certified.values()) else None,
        "tracing": {key: totals[key] for key in _TRACING} if traced else None,
        "coverage": {"executed": len(cells) - len(missing), "total": len(cells), "missing": missing},
        "rules": dict(tally.rules.most_common()),
        "findings": list(map(_finding, state.ledger.entries)),
        "known": list(map(_finding, _known(state))),
    }


def verdict(report: Json) -> str:
    if report["findings"]:
        return counted(len(report["findings"]), "finding")
    if idle := idle_engines(report):
        return f"nothing was compared on {', '.join(idle)}"
    return "no new findings" if report["known"] else "no findings"


def idle_engines(report: Json) -> list[str]:
    return [engine for engine, runs in report["compared"].items() if not runs]


def plain_lines(report: Json) -> Iterator[str]:
    coverage = report["coverage"]
    yield (
        f"{report['programs']:,} programs on {', '.join(report['engines'])} in {report['seconds']:.1f} s "
        f"({report['programs_per_second']:.1f} a second), seed {report['seed']}"
    )
    yield (
        f"  {report['average_instructions']:.0f} instructions on average; "
        f"{report['loop_share']:.0%} execute a loop"
    )
    yield (
        f"  {report['runs']:,} runs: {report['traps']:,} trapped ({report['trap_share']:.1%}), "
        f"{report['discarded']:,} discarded ({report['discarded_share']:.1%})"
    )
    yield (
        f"  executed {coverage['executed']} of {coverage['total']} forms (opcode, mode and type); "
        f"{counted(len(report['rules']), 'rule')} fired"
    )
    if certified := report["certified"]:
        yield f"  certified: {', '.join(f'{count:,} {name}' for name, count in certified.items())}"
    if tracing := report["tracing"]:
        programs = max(report["programs"], 1)
        shares = (
            f"{count:,} {key.replace('_', ' ')} ({count / programs:.0%})" for key, count in tracing.items()
        )
        yield f"  {', '.join(shares)}"
    for engine, programs in report["unsupported"].items():
        if programs:
            yield f"  {engine} does not support {counted(programs, 'program')}"
    if report["unfinished"] and not report["interrupted"]:
        yield f"  {counted(report['unfinished'], 'program')} had no answer when the time was up"
    yield verdict(report) + (" (interrupted)" if report["interrupted"] else "")
    for label, findings in (("", report["findings"]), ("known: ", report["known"])):
        for each in findings:
            culprit = each["rule"] or each["pass"]
            cause = f"{each['engine']}: {each['kind']}" + (f", {culprit}" if culprit else "")
            sizes = f"{counted(each['instructions'], 'instruction')}, {counted(each['count'], 'program')}"
            yield f"  {label}{each['path']}: {cause} ({sizes})"


def junit(state: State, report: Json) -> str:
    """A test for each engine, and one for each finding. A known finding is skipped."""
    suites = []
    for engine, runs in report["compared"].items():
        group = f"assay.fuzz.{engine}"
        result, seconds = Result.PASSED if runs else Result.ERROR, state.seconds / len(report["compared"])
        tests = [Test("programs were compared", group, result, "nothing was compared", seconds=seconds)]
        for entry in (*state.ledger.entries, *_known(state)):
            finding = entry.finding
            if finding.engine.label == engine or finding.engine.label not in report["compared"]:
                result, name = Result.SKIPPED if entry.known else Result.FAILED, Path(entry.path).stem
                tests.append(Test(name, group, result, finding.title, finding.text(entry.path)))
        suites.append(Suite(engine, tests))
    return junit_xml("assay fuzz", suites)


def _round_step(span: float) -> float:
    """About a quarter of it."""
    unit = 10.0 ** math.floor(math.log10(span / 4))
    return next(step * unit for step in (1, 2, 5, 10) if span / (step * unit) <= 5)


def _chart(state: State) -> Json | None:
    """In the coordinates of the page's picture."""
    rates = [
        (at, (done - before) / (at - then))
        for (then, before), (at, done) in pairwise([(0.0, 0), *state.timeline])
    ]
    if len(rates) < 2:
        return None
    end, fastest = max(state.seconds, rates[-1][0]), max(1.0, *(rate for _, rate in rates))
    rise, (unit, suffix) = _round_step(fastest), (60, "min") if end > 300 else (1, "s")
    rows, run = math.ceil(fastest / rise), _round_step(end / unit)

    def x(seconds: float) -> float:
        return round(44 + 500 * seconds / end, 1)

    def y(rate: float) -> float:
        return round(200 - 190 * rate / (rows * rise), 1)

    return {
        "points": " ".join(f"{x(at)},{y(rate)}" for at, rate in rates),
        "rows": [(y(row * rise), f"{row * rise:g}") for row in range(rows + 1)],
        "columns": [
            (x(at * run * unit), f"{at * run:g} {suffix}") for at in range(int(end / unit / run) + 1)
        ],
        "marks": [(x(each.seconds), each.finding.title) for each in state.ledger.entries],
    }


def _maps(state: State) -> Iterator[tuple[list[str], Sequence[tuple[str, list[int | None]]]]]:
    """A table for each family of typings. A cast has a row for each type that it starts from."""
    families: dict[str, dict[str, dict[str, int]]] = {}
    for op, typing in all_cells(frozenset(state.identity["features"])):
        source, _, target = typing.rpartition(" to ")
        family = "cast" if source else target[:1]
        row = families.setdefault(family, {}).setdefault(f"{op} {source} to" if source else op, {})
        row[target] = state.tally.cells[f"{op} {typing}".rstrip()]
    for rows in families.values():
        columns = list(
            dict.fromkeys(column for row in sorted(rows.values(), key=len, reverse=True) for column in row)
        )
        lines = [(name, [row.get(column) for column in columns]) for name, row in rows.items()]
        height = math.ceil(len(lines) / math.ceil(len(lines) / _MAP_ROWS))
        yield from ((columns, lines[at : at + height]) for at in range(0, len(lines), height))


def page(state: State, report: Json) -> str:
    from assay.oracle.report.pages import render

    entries = (*state.ledger.entries, *_known(state))
    return render(
        Path(__file__).parent / "templates" / "campaign.html.jinja",
        report=report,
        verdict=verdict(report),
        tone="bad" if report["findings"] else "warn" if idle_engines(report) else "good",
        findings=list(zip(entries, (*report["findings"], *report["known"]), strict=True)),
        outcomes=report["outcomes"] | {f"discarded: {why}": runs for why, runs in report["discards"].items()},
        chart=_chart(state),
        maps=list(_maps(state)),
    )
