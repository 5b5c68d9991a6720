"""The measurements as a table, as JSON and as a chart."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table

from bench.programs.contestants import COMPILE_PEER, CONTESTANTS, SUBJECT
from bench.programs.measure import Measurement, Ratio, summarise

_CHARTED = (COMPILE_PEER, "wasmtime-checks")
_WIDEST_TABLE = 220


class Row(NamedTuple):
    """A program, or the geometric mean of a group of them."""

    name: str
    ratios: dict[str, Ratio]
    compile_speedup: Ratio | None
    program: Measurement | None


def _row(name: str, group: Sequence[Measurement], program: Measurement | None = None) -> Row:
    ratios = {
        peer: summarise([each.ratios(peer) for each in group]) for peer in CONTESTANTS if peer != SUBJECT
    }
    present = {peer: ratio for peer, ratio in ratios.items() if ratio}
    return Row(name, present, summarise([each.compile_speedups for each in group]), program)


def sections(measurements: Sequence[Measurement]) -> Iterator[list[Row]]:
    """The tuning programs, the held-out ones, and all; each section ends in its mean."""
    groups = {
        "tuning": [each for each in measurements if not each.benchmark.held_out],
        "held out": [each for each in measurements if each.benchmark.held_out],
    }
    for name, group in groups.items():
        if group:
            yield [*(_row(each.benchmark.name, [each], each) for each in group), _row(name, group)]
    if all(groups.values()):
        yield [_row("all", measurements)]


def _cell(ratio: Ratio | None) -> str:
    return f"{ratio.median:.2f} [dim]{ratio.low:.2f}-{ratio.high:.2f}[/]" if ratio else ""


def _milliseconds(samples: Sequence[float] | None) -> str:
    return f"{1000 * median(samples):.1f}" if samples else ""


def print_table(measurements: Sequence[Measurement]) -> None:
    ran = [name for name in CONTESTANTS if any(name in each.running for each in measurements)]
    timed, peers = ([SUBJECT], ran[1:]) if SUBJECT in ran else (ran, [])
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("program")
    headers = [*(f"{name} ms" for name in timed), *(f"÷ {peer}" for peer in peers)]
    for header in (*headers, "IR size", "compile ms", f"{COMPILE_PEER} ÷ compile"):
        table.add_column(header, justify="right")
    for section in sections(measurements):
        for name, ratios, speedup, program in section:
            table.add_row(
                name if program else f"mean, {name}",
                *(_milliseconds(program.running.get(each) if program else None) for each in timed),
                *(_cell(ratios.get(peer)) for peer in peers),
                str(program.benchmark.module.instruction_count()) if program else "",
                _milliseconds(program.compiling.get(SUBJECT) if program else None),
                _cell(speedup),
                style=None if program else "bold",
            )
        table.add_section()
    console = Console(width=_WIDEST_TABLE, highlight=False)
    console.print(table)
    console.print(
        "÷: the JIT's time over the peer's, with its quartiles; lower is better. Means are geometric."
    )
    for peer in peers:
        console.print(f"  {peer}: {CONTESTANTS[peer].description}")


def as_json(measurements: Sequence[Measurement]) -> dict[str, dict[str, dict[str, object]]]:
    report: dict[str, dict[str, dict[str, object]]] = {"programs": {}, "means": {}}
    for name, ratios, speedup, program in (row for section in sections(measurements) for row in section):
        entry = report["programs" if program else "means"][name] = {
            "ratios": {peer: ratio._asdict() for peer, ratio in ratios.items()},
            "compile_speedup": speedup._asdict() if speedup else None,
        }
        if program:
            entry["held_out"] = program.benchmark.held_out
            entry["instructions"] = program.benchmark.module.instruction_count()
            entry["run_seconds"], entry["compile_seconds"] = program.running, program.compiling
    return report


def chart(measurements: Sequence[Measurement]) -> str:
    import jinja2

    groups = list(sections(measurements))
    peers = {peer: CONTESTANTS[peer].description for peer in _CHARTED if peer in groups[-1][-1].ratios}
    highs = [row.ratios[peer].high for rows in groups for row in rows for peer in peers if peer in row.ratios]
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return (
        templates.get_template("chart.svg.jinja").render(
            sections=groups, peers=peers, most=max([1.0, *highs])
        )
        + "\n"
    )
