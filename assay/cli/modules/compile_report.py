"""Remarks and statistics of a compilation, as lines and as JSON."""

from collections.abc import Iterator, Mapping

from assay.cli.common import location_members
from assay.fastimpl.config import Fate, Remark, Stats
from assay.spec.abi.image import Image
from assay.spec.ir.module import Module
from assay.spec.ir.types import spell_name


def remark_line(remark: Remark) -> str:
    where = f"{remark.location}: " if remark.location else ""
    fate = "always fails" if remark.fate is Fate.FAILS else remark.fate
    return f"{where}in @{spell_name(remark.function)}: {remark.check} check {fate}: {remark.reason}"


def remark_json(remark: Remark) -> dict[str, object]:
    return {
        "function": remark.function,
        **location_members(remark.location),
        "check": remark.check,
        "fate": remark.fate,
        "reason": remark.reason,
    }


def stats_json(stats: Stats, module: Module, image: Image | None) -> dict[str, object]:
    return {
        "instructions": module.instruction_count(),
        "code_bytes": image and len(image.code),
        "rules": dict(stats.rules.most_common()),
        "events": dict(sorted(stats.events.items())),
        "seconds": stats.seconds,
    }


def _section(title: str, rows: Mapping[str, object]) -> Iterator[str]:
    if rows:
        yield f"{title}:"
        width = max(map(len, rows))
        yield from (f"  {name:{width}}  {value:>8}" for name, value in rows.items())


def stats_lines(stats: Stats, module: Module, image: Image | None) -> Iterator[str]:
    sizes = {"IR instructions": module.instruction_count()}
    if image is not None:
        sizes["bytes of code"] = len(image.code)
    yield from _section("size", sizes)
    yield from _section("rules fired", dict(stats.rules.most_common()))
    yield from _section("passes", dict(sorted(stats.events.items())))
    yield from _section("milliseconds", {name: f"{1000 * each:.1f}" for name, each in stats.seconds.items()})
