"""Choosing inputs for a pair of functions, and comparing their runs."""

from __future__ import annotations

import random
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from typing import Any, NamedTuple

from assay.bridges.llvm.read.lines import Body, Use, shape_of
from assay.bridges.llvm.read.tokens import unescaped
from assay.oracle.validation.constants import corners, infinity, lanes_of
from assay.oracle.validation.screen.evaluation import Evaluation, Run, TooLong
from assay.oracle.validation.screen.memory import SPACING, Memory
from assay.oracle.validation.screen.operations import Undefined, Unscreened

_SAMPLES, _FEWEST_SAMPLES = 48, 16
_CHOICES = (0, -1, 1, -2, 0x55 * (1 << 128) // 255, 1 << 7 | 1 << 15 | 1 << 31 | 1 << 63)
_OBJECT_SIZE, _FIRST_CONSTANT = 64, 64
_OFFSETS = (0, 0, 16, 16, 16, 20, 24, 32, 48)
_BYTES = (0, 0, 1, 2, 77, 127, 128, 255, 255)
_TABLE = re.compile(
    r'^(@[\w.]+) = .*\bconstant \[\d+ x i(8|16|32|64)\] (?:c"(.*)"|\[(i[-\di, ]*)\])', re.MULTILINE
)


class Screened(Enum):
    AGREES = auto()
    SUSPECT = auto()  # they differ under the choices that were tried, but the source has others
    DIFFERS = auto()
    UNSCREENED = auto()


class Screening(NamedTuple):
    verdict: Screened
    arguments: Sequence[Any] = ()  # at which they seem to differ

    @property
    def is_suspect(self) -> bool:
        return self.verdict in (Screened.SUSPECT, Screened.DIFFERS)


class Tables(NamedTuple):
    """The constant arrays of defined integers in some modules: addresses by name, and bytes by object."""

    addresses: Mapping[str, int] = {}
    objects: Mapping[int, bytes] = {}


def tables_in(module: str) -> Tables:
    addresses, objects = {}, {}
    for number, (name, bits, text, listed) in enumerate(_TABLE.findall(module)[:900], _FIRST_CONSTANT):
        numbers = (int(each.split()[1]) % (1 << int(bits)) for each in listed.split(", ") if each)
        addresses[name] = number * SPACING
        objects[number] = unescaped(text) + b"".join(x.to_bytes(int(bits) // 8, "little") for x in numbers)
    return Tables(addresses, objects)


def _numbers(bodies: Sequence[Body]) -> list[int]:
    """The constants in them, and what a pair of those may combine to."""
    uses = {x[:2] for body in bodies for line in body.lines for x in line.operands if x.value[0] not in "%@"}
    found = sorted({x for use in uses for x in lanes_of(*use) if isinstance(x, int)})[-8:]
    sums = (x - y for x in found for y in found if x != y)
    return [*found, *found, *(y for x in found for y in (x + 1, x - 1, -x, ~x)), *list(sums)[:12]]


def _inputs(
    rng: random.Random, parameters: Sequence[Use], numbers: Sequence[int], count: int
) -> Iterator[tuple[Any, ...]]:
    columns: list[list[Any]] = []
    for at, parameter in enumerate(parameters):
        lanes, element, bits, _ = shape_of(parameter.type)
        pool: list[Any]
        if bits:
            pool = [*corners(element), *(x % (1 << bits) for x in numbers)]
            pool += [rng.getrandbits(bits) for _ in range(len(pool) // 2)] + [
                x % (1 << bits) for x in range(8)
            ]
        elif parameter.type == "ptr" or parameter.type.endswith("*"):
            owners = (at + 2, at + 2, *[1] * ("noalias" not in parameter.attributes))
            pool = [0, *(owner * SPACING + offset for owner in owners for offset in _OFFSETS)]
        else:
            raise Unscreened
        pool += [None] * (
            len(pool) // (8 if len(parameters) < 4 else 14) * ("noundef" not in parameter.attributes)
        )
        column: list[Any] = rng.choices(pool, k=count * (lanes or 1))
        column = list(zip(*[iter(column)] * lanes, strict=True)) if lanes else column
        for earlier in (
            x for x, other in zip(columns, parameters, strict=False) if bits and other.type == parameter.type
        ):
            start = rng.randrange(8)
            column[start::8] = earlier[start::8]
        columns.append(column)
    return zip(*columns, strict=True) if columns else iter([()])


class _Outcome(NamedTuple):
    run: Run
    is_undefined: bool
    result: Any = None


def _outcome(
    evaluation: Evaluation, arguments: Sequence[Any], objects: Mapping[int, bytes], choice: int
) -> _Outcome:
    run = evaluation.start(Memory(objects, _FIRST_CONSTANT), choice)
    try:
        return _Outcome(run, False, evaluation.finish(run, arguments))
    except Undefined:
        return _Outcome(run, True)


def _refines(ours: Any, theirs: Any, type: str, run: Run) -> bool:
    """After an open choice, the source is taken to be able to give any value but poison."""
    if ours is None or ours == theirs:
        return True
    if isinstance(ours, tuple):
        return all(
            _refines(x, y, type, run) for x, y in zip(ours, theirs or (None,) * len(ours), strict=True)
        )
    if theirs is None:
        return False
    _, _, bits, is_float = shape_of(type)
    both_nan = (
        run.has_nan and is_float and min(each % (1 << bits - 1) for each in (ours, theirs)) > infinity(bits)
    )
    return run.is_open or run.memory.is_open or both_nan


def _allows(source: _Outcome, target: _Outcome, type: str) -> bool:
    ours, theirs = source.run, target.run
    is_open = ours.is_open or ours.memory.is_open
    if len(ours.events) > len(theirs.events) or (
        not source.is_undefined and len(theirs.events) > len(ours.events)
    ):
        return is_open and not target.is_undefined
    for (callee, uses, values), (other, _, passed) in zip(ours.events, theirs.events, strict=False):
        if callee != other or not all(
            _refines(x, y, use.type, ours) for use, x, y in zip(uses, values, passed, strict=True)
        ):
            return is_open and callee != other
    if source.is_undefined or target.is_undefined:
        return source.is_undefined
    if not _refines(source.result, target.result, type, ours):
        return False
    written = (
        (*ours.memory.shared(), *theirs.memory.shared())
        if ours.memory.written or theirs.memory.written
        else ()
    )
    return all(_refines(ours.memory.byte(at), theirs.memory.byte(at), "i8", ours) for at in written)


def _compared(source: Body, target: Body, tables: Tables, effort: int) -> Screening:
    rng, parameters = random.Random(len(source.texts)), source.header.uses
    ours, theirs = Evaluation(source, tables.addresses), Evaluation(target, tables.addresses)
    lanes = max((shape_of(each.type).lanes for each in parameters), default=0) or 1
    inputs = _inputs(
        rng, parameters, _numbers((source, target)), effort * max(_SAMPLES // lanes, _FEWEST_SAMPLES)
    )
    objects, found, type = tables.objects, Screening(Screened.AGREES), source.header.result
    if not all(shape_of(each.type).bits for each in parameters):
        data = (bytes(rng.choices(_BYTES, k=_OBJECT_SIZE)) for _ in range(len(parameters) + 1))
        objects = {**objects, **dict(enumerate(data, 1))}
    for at, arguments in enumerate(inputs):
        with suppress(TooLong):
            before = _outcome(ours, arguments, objects, choice := _CHOICES[at % 3])
            if before.is_undefined and not before.run.events:
                continue
            if _allows(before, after := _outcome(theirs, arguments, objects, choice), type):
                continue
            if not (before.run.is_open or before.run.has_nan or before.run.memory.is_open):
                return Screening(Screened.DIFFERS, arguments)
            if not any(_allows(_outcome(ours, arguments, objects, each), after, type) for each in _CHOICES):
                found = Screening(Screened.SUSPECT, arguments)
    return found


def screen(source: Body, target: Body, tables: Tables, effort: int = 1) -> Screening:
    """With `effort`, so many times as many inputs are tried."""
    try:
        return _compared(source, target, tables, effort)
    except (Unscreened, ValueError, TypeError, LookupError):  # a line may be other than it seemed
        return Screening(Screened.UNSCREENED)
