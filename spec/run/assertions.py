"""The `;!` assertions, as data. A `Run` is a `run` or `then` line with the lines that belong to it."""

from typing import NamedTuple

from assay.spec.ir.location import Location
from assay.spec.ir.types import Type
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.data import Datum
from assay.spec.run.outcome import Outcome


class Bytes(NamedTuple):
    """`TARGET at OFFSET`, and a payload. The target is a region's name, or an argument's index (`%0`).

    `type` says how the text form spells the payload; None is `bytes`.
    """

    target: str | int
    offset: int
    payload: bytes
    type: Type | None = None
    location: Location | None = None


class Growth(NamedTuple):
    space: str
    amount: int
    location: Location | None = None


class ScriptedCall(NamedTuple):
    """`;! calls`: checks the arguments, has its effects in order, then returns or traps."""

    function: str
    args: tuple[Datum, ...]
    results: tuple[Datum, ...] = ()
    trap: TrapKind | None = None
    effects: tuple[Bytes | Growth, ...] = ()  # `;! writes` and `;! grows`
    location: Location | None = None


class Run(NamedTuple):
    """A `Buffer` among `args` is a template: each execution works on a copy."""

    function: str
    args: tuple[Datum, ...] = ()
    expected: Outcome | None = None  # None where the run is only to be observed
    fresh: bool = True  # `run`, not `then`
    given: tuple[Bytes, ...] = ()  # written before the call
    specials: tuple[tuple[str, int], ...] = ()  # by opcode name; each is 0 unless given for this run
    calls: tuple[ScriptedCall, ...] = ()
    checks: tuple[Bytes, ...] = ()
    location: Location | None = None
