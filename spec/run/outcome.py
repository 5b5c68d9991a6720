"""How a run ends, and all that can be observed of it."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from assay.spec.ir.location import Location
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.data import Datum


class Ending(StrEnum):
    VALUES = "values"
    TRAP = "trap"
    UNDEFINED = "ub"
    NO_FUEL = "no fuel"  # also an instruction budget or a time limit on compiled code
    CRASH = "crash"  # an engine's own fault: a signal, a stray access, a broken ABI, a faulty adapter

    @property
    def json_name(self) -> str:
        return self.replace(" ", "_")


class Outcome(NamedTuple):
    ending: Ending
    values: tuple[Datum, ...] = ()
    trap: TrapKind | None = None
    location: Location | None = None  # of the instruction that ended the run
    reason: str = ""
    depends_on_choice: bool = False  # then a differential comparison discards the run
    hung: bool = False  # a `CRASH` in which the engine gave no answer in time
    stack: tuple[tuple[str, Location | None], ...] = ()  # functions, innermost first; only if `embedded`

    @property
    def inconclusive(self) -> bool:
        return self.ending is Ending.NO_FUEL or self.trap is TrapKind.STACK


class Snapshot(NamedTuple):
    """Bytes of memory. Those at `unknown` offsets are poison or part of a host pointer."""

    data: bytes
    unknown: frozenset[int] = frozenset()


class ExternalCall(NamedTuple):
    """A call as it was made. A host pointer among the arguments is 0 or `Marker.POINTER`."""

    function: str
    args: tuple[Datum, ...]


class VolatileAccess(NamedTuple):
    """`region` is a space or a global; None for a slot or a buffer, and then `offset` is 0."""

    write: bool
    size: int
    region: str | None
    offset: int


Event = ExternalCall | VolatileAccess


class Observation(NamedTuple):
    """One run, as an engine saw it."""

    outcome: Outcome
    events: tuple[Event, ...] = ()
    checked: tuple[Snapshot | None, ...] = ()  # for each of `Run.checks`; None if it is out of range
    memory: Mapping[str | int, Snapshot] | None = None  # regions by name, buffers by argument index
    saw_volatile: bool = False  # whether `events` would include volatile accesses
