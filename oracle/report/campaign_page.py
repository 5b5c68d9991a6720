"""A campaign's HTML page, with its chart of the rate and its map of coverage."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from assay.oracle.campaign.coverage import all_forms
from assay.oracle.campaign.state import State
from assay.oracle.report.campaign import Json, idle_engines, known_seen, programs_covering, verdict
from assay.oracle.report.pages import render

_MAP_ROWS = 48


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
        "marks": [(x(each.seconds), each.finding.title) for each in state.store.entries],
    }


def _maps(state: State) -> Iterator[tuple[list[str], Sequence[tuple[str, list[int | None]]]]]:
    """A table for each family of typings. A cast has a row for each type that it starts from."""
    families: dict[str, dict[str, dict[str, int]]] = {}
    for form in all_forms(frozenset(state.identity["features"])):
        op, _, typing = form.partition(" ")
        source, _, target = typing.rpartition(" to ")
        family = "cast" if source else target[:1]
        row = families.setdefault(family, {}).setdefault(f"{op} {source} to" if source else op, {})
        row[target] = programs_covering(state, form)
    for rows in families.values():
        columns = list(
            dict.fromkeys(column for row in sorted(rows.values(), key=len, reverse=True) for column in row)
        )
        lines = [(name, [row.get(column) for column in columns]) for name, row in rows.items()]
        height = math.ceil(len(lines) / math.ceil(len(lines) / _MAP_ROWS))
        yield from ((columns, lines[at : at + height]) for at in range(0, len(lines), height))


def page(state: State, report: Json) -> str:
    entries = (*state.store.entries, *known_seen(state))
    return render(
        Path(__file__).parent / "templates" / "campaign.html.jinja",
        report=report,
        verdict=verdict(report),
        tone="bad" if report["findings"] else "warn" if idle_engines(report) or report["error"] else "good",
        findings=list(zip(entries, (*report["findings"], *report["known"]), strict=True)),
        outcomes=report["outcomes"] | {f"discarded: {why}": runs for why, runs in report["discards"].items()},
        chart=_chart(state),
        maps=list(_maps(state)),
    )
