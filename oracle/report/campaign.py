"""What a campaign reports: one JSON object, and the text and XML that are made from it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from assay.oracle.campaign.counters import form_key
from assay.oracle.campaign.coverage import all_forms
from assay.oracle.campaign.finding_store import Entry
from assay.oracle.campaign.state import State
from assay.oracle.engine_spec import EQUIV
from assay.oracle.report.junit import Result, Suite, Test, junit_xml
from assay.proofs.report import Verdict
from assay.spec.diagnostics import counted

Json = dict[str, Any]
VERSION = 1
_TRACING = ("ran_a_trace", "took_a_side_exit", "grew_a_side_trace")  # each counts programs


def _finding(state: State, entry: Entry) -> Json:
    finding, originals = entry.finding, state.store.originals(entry)
    return {
        "path": entry.path,
        "engine": finding.engine.label,
        "kind": finding.failure.kind.value,
        "detail": finding.failure.detail,
        "pass": finding.pass_name or None,
        "rule": finding.rule or None,
        "trigger": finding.trigger or None,
        "instructions": finding.instructions,
        "reduced": finding.reduced,
        "count": entry.count,
        "seconds": entry.seconds,
        "origin": finding.origin,
        "replay": finding.replay_command(entry.path),
        "standalone": entry.attachment or None,
        "originals": originals if os.path.isdir(originals) else None,
        "originals_left_out": entry.left_out,
        "forms": sorted(finding.forms),
        "compiler": finding.compiler or None,
        "newest": finding.newest or None,
    }


def known_seen(state: State) -> list[Entry]:
    return [each for each in state.store.known if each.count]


def _fixed(state: State) -> list[Entry]:
    return [each for each in state.store.known if each.fails is False]


def programs_covering(state: State, form: str) -> int:
    """On the engine that had the fewest."""
    return min(state.counters.covered[form_key(engine, form)] for engine in state.identity["engines"])


def _coverage(state: State) -> Json:
    forms, counters = all_forms(frozenset(state.identity["features"])), state.counters

    def counts(missing: list[str]) -> Json:
        return {"executed": len(forms) - len(missing), "total": len(forms), "missing": missing}

    engines = {
        engine: counts([form for form in forms if not counters.covered[form_key(engine, form)]])
        | {"declined": [form for form in forms if counters.declined[form_key(engine, form)]]}
        for engine in state.identity["engines"]
    }
    return counts([form for form in forms if not programs_covering(state, form)]) | {"engines": engines}


def _by_operation(forms: list[str]) -> str:
    """As in `clz (i8, i32), copy`."""
    typings: dict[str, list[str]] = {}
    for op, _, typing in (form.partition(" ") for form in forms):
        typings.setdefault(op, []).append(typing)
    return ", ".join(f"{op} ({', '.join(each)})" if any(each) else op for op, each in typings.items())


def _validation(state: State) -> Json | None:
    totals, verdicts = state.counters.totals, state.counters.outcomes
    if state.identity["engines"] != [f"llvm:{EQUIV}"]:
        return None
    counts = {key: totals[key] for key in ("functions", "mutated", "refused")}
    return counts | {"changed": verdicts.total(), "verdicts": dict(verdicts.most_common())}


def summary(state: State, *, interrupted: bool, unfinished: int = 0) -> Json:
    counters, identity = state.counters, state.identity
    totals = counters.totals
    certified = {verdict.value: totals[verdict.value] for verdict in Verdict}
    traced = any(engine.partition(":")[0] == "trace" for engine in identity["engines"])
    return {
        "version": VERSION,
        **{key: identity[key] for key in ("seed", "generator", "size", "shard", "engines", "features")},
        "interrupted": interrupted,
        "seconds": round(state.seconds, 3),
        "programs": totals["programs"],
        "unfinished": unfinished,
        "programs_per_second": round(totals["programs"] / max(state.seconds, 1e-3), 2),
        "mutants": totals["mutants"],
        "kept": totals["kept"],
        "average_instructions": round(counters.share("instructions", "programs"), 2),
        "loop_share": round(counters.share("looping", "programs"), 4),
        "runs": totals["runs"],
        "discarded": totals["discarded"],
        "discarded_share": round(counters.share("discarded", "runs"), 4),
        "traps": counters.traps,
        "trap_share": round(counters.traps / max(totals["runs"], 1), 4),
        "outcomes": dict(counters.outcomes.most_common()),
        "discards": dict(counters.discards.most_common()),
        "compared": {engine: counters.compared[engine] for engine in identity["engines"]},
        "unsupported": {engine: counters.unsupported[engine] for engine in identity["engines"]},
        "passes_interpreted": totals["passes_interpreted"],
        "allocations_checked": totals["allocations_checked"],
        "certified": certified if any(certified.values()) else None,
        "tracing": {key: totals[key] for key in _TRACING} if traced else None,
        "validation": (validation := _validation(state)),
        "coverage": None if validation else _coverage(state),
        "rules": dict(counters.rules.most_common()),
        "findings": [_finding(state, each) for each in state.store.entries],
        "known": [_finding(state, each) for each in known_seen(state)],
        "fixed": [each.path for each in _fixed(state)],
        "error": str(state.store.error) if state.store.error else None,
    }


def verdict(report: Json) -> str:
    if report["findings"]:
        return counted(len(report["findings"]), "finding")
    if report["error"]:
        return "stopped by an error"
    if idle := idle_engines(report):
        return f"nothing was compared on {', '.join(idle)}"
    return "no new findings" if report["known"] else "no findings"


def idle_engines(report: Json) -> list[str]:
    return [engine for engine, runs in report["compared"].items() if not runs]


def _run_lines(report: Json) -> Iterator[str]:
    coverage = report["coverage"]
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
    for engine, own in coverage["engines"].items():
        if own["executed"] != coverage["executed"]:
            yield f"  {engine} executed {own['executed']} of them"
        if own["declined"]:
            yield f"  {engine} declines, so its programs avoid: {_by_operation(own['declined'])}"
    if report["kept"]:
        yield f"  kept {counted(report['kept'], 'program')} for reaching something new"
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


def _validation_lines(counts: Json, seconds: float) -> Iterator[str]:
    functions, refused = (
        counts["functions"],
        f", {counts['refused']:,} without a result" * bool(counts["refused"]),
    )
    yield f"  {functions:,} functions ({functions / max(seconds, 1e-3):,.0f} a second){refused}"
    verdicts = ", ".join(f"{count:,} {name}" for name, count in counts["verdicts"].items())
    yield f"  the passes changed {counts['changed']:,}{': ' * bool(verdicts)}{verdicts}"


def plain_lines(report: Json) -> Iterator[str]:
    yield (
        f"{report['programs']:,} programs on {', '.join(report['engines'])} in {report['seconds']:.1f} s "
        f"({report['programs_per_second']:.1f} a second), seed {report['seed']}"
    )
    counts = report["validation"]
    yield from _validation_lines(counts, report["seconds"]) if counts else _run_lines(report)
    if report["unfinished"] and not report["interrupted"]:
        yield f"  {counted(report['unfinished'], 'program')} had no answer when the time was up"
    yield verdict(report) + (" (interrupted)" if report["interrupted"] else "")
    for label, findings in (("", report["findings"]), ("known: ", report["known"])):
        for each in findings:
            faulty_part = each["rule"] or each["pass"]
            cause = f"{each['engine']}: {each['kind']}" + (f", {faulty_part}" if faulty_part else "")
            sizes = f"{counted(each['instructions'], 'instruction')}, {counted(each['count'], 'program')}"
            yield f"  {label}{each['path']}: {cause} ({sizes})"
            yield from (f"    {key}: {each[key]}" for key in ("compiler", "newest") if each[key])
            if left_out := each["originals_left_out"]:
                yield f"    {counted(left_out, 'more program')} left out of {each['originals']}"
    for path in report["fixed"]:
        yield f"  fixed: {path} no longer fails, and excuses nothing"


def junit(state: State, report: Json) -> str:
    """A test for each engine, and one for each finding. A known finding is skipped."""
    suites = []
    for engine, runs in report["compared"].items():
        group = f"assay.fuzz.{engine}"
        result, seconds = Result.PASSED if runs else Result.ERROR, state.seconds / len(report["compared"])
        tests = [Test("programs were compared", group, result, "nothing was compared", seconds=seconds)]
        for entry in (*state.store.entries, *known_seen(state)):
            finding = entry.finding
            if finding.engine.label == engine or finding.engine.label not in report["compared"]:
                result, name = Result.SKIPPED if entry.known else Result.FAILED, Path(entry.path).stem
                tests.append(Test(name, group, result, finding.title, finding.text(entry.path)))
        fixed = (each for each in _fixed(state) if each.finding.engine.label == engine)
        tests += (Test(f"{Path(each.path).stem} is fixed", group) for each in fixed)
        if report["error"]:
            tests.append(Test("the campaign ran to its end", group, Result.ERROR, report["error"]))
        suites.append(Suite(engine, tests))
    return junit_xml("assay fuzz", suites)
