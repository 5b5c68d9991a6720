"""The ways in which a call can end without results. The instance stays usable after each."""

from typing import NamedTuple

from assay.spec.errors import AssayError


class Frame(NamedTuple):
    """A call in progress, and the place that it had reached."""

    function: str
    file: str | None = None
    line: int | None = None
    column: int | None = None


class _Located(AssayError):
    """`file`, `line` and `column` are those of the instruction at fault, or None where it has none.

    Under `interpret`, `stack` has the calls that were in progress, innermost first.
    """

    stack: tuple[Frame, ...] = ()

    def __init__(self, what: str, file: str | None, line: int | None, column: int | None) -> None:
        super().__init__(what, file, line, column)
        self.file = file
        self.line = line
        self.column = column

    @property
    def _where(self) -> str:
        return "" if self.file is None else f" at {self.file}:{self.line}:{self.column}"


class Trap(_Located):
    """The program trapped. `kind` is spelled as in the text form, such as `"overflow"`."""

    def __init__(
        self, kind: str, file: str | None = None, line: int | None = None, column: int | None = None
    ) -> None:
        super().__init__(str(kind), file, line, column)
        self.kind = str(kind)

    def __str__(self) -> str:
        return f"trap {self.kind}{self._where}"


class UndefinedBehaviour(_Located):
    """The interpreter met undefined behaviour. Compiled code does not detect it."""

    def __init__(
        self, reason: str, file: str | None = None, line: int | None = None, column: int | None = None
    ) -> None:
        super().__init__(reason, file, line, column)
        self.reason = reason

    def __str__(self) -> str:
        return f"undefined behaviour{self._where}: {self.reason}"


class TimeLimitExceeded(AssayError, TimeoutError):
    """The call ran past its instance's `time_limit`. Memory holds the stores made until then."""


class FallbackWarning(UserWarning):
    """This host should run machine code natively but forbids it, so `jit` uses the far slower emulator."""
