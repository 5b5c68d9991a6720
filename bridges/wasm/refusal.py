"""Why a module is refused, and the stated limits.

A count in a file is checked against its limit, and against the bytes that remain, before anything
is allocated for it. Most limits are those that browsers agree on.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum

from assay.spec import limits

TYPES = FUNCTIONS = GLOBALS = TAGS = 1_000_000
IMPORTS = EXPORTS = SEGMENTS = 100_000
TABLES = MEMORIES = 100
PARAMS = RESULTS = 1000
LOCALS = 50_000
TABLE_ENTRIES = 10_000_000
MEMORY_BYTES = limits.SPACE_BYTES
BRANCH_TARGETS = 1_000_000
CODE_BYTES = 16 << 20
INITIALISER_BYTES = 4 << 20  # of the global section, and of the element section
CONSTANT_STEPS = 100  # instructions in one constant expression
NAME_BYTES = limits.NAME_CHARS // 2 - 48  # two names and a suffix make one name of the IR
# A few bytes can ask for a thousand values: parameters, results, or locals merged at a label.
CARRIED_VALUES = 10_000_000
LOCALS_BY_BLOCKS = 1 << 30  # of one function: the size of its liveness sets, in bits


class Cause(StrEnum):
    """The values are diagnostic codes."""

    MALFORMED = "wasm-malformed"
    INVALID = "wasm-invalid"
    UNSUPPORTED = "wasm-unsupported"
    LIMIT = "wasm-limit"
    UNLINKABLE = "wasm-unlinkable"


class Feature(StrEnum):
    """What is outside the scope."""

    RELAXED_SIMD = "relaxed SIMD"
    GC = "garbage collection"
    EXCEPTIONS = "exception handling"
    THREADS = "threads"
    PAGE_SIZES = "custom page sizes"
    WIDE_ARITHMETIC = "wide arithmetic"
    COMPONENTS = "the component model"


class Refusal(Exception):
    """`function` counts among the functions that have a body, if the fault is in one."""

    def __init__(self, cause: Cause, offset: int, message: str) -> None:
        super().__init__(message)
        self.cause = cause
        self.offset = offset
        self.function: int | None = None


@contextmanager
def in_function(place: int) -> Iterator[None]:
    try:
        yield
    except Refusal as fault:
        fault.function = place
        raise


def malformed(offset: int, message: str) -> Refusal:
    return Refusal(Cause.MALFORMED, offset, message)


def invalid(offset: int, message: str) -> Refusal:
    return Refusal(Cause.INVALID, offset, message)


def unsupported(offset: int, feature: Feature) -> Refusal:
    return Refusal(Cause.UNSUPPORTED, offset, feature)


def check_limit(offset: int, count: int, limit: int, what: str) -> int:
    if count > limit:
        raise Refusal(Cause.LIMIT, offset, f"{count} {what}, where the limit is {limit}")
    return count


class Budget:
    """Counts a module's `CARRIED_VALUES`, so that the work stays in proportion to the file."""

    def __init__(self) -> None:
        self._spent = 0

    def spend(self, offset: int, values: int) -> None:
        self._spent += values
        check_limit(offset, self._spent, CARRIED_VALUES, "values passed to functions and labels")
