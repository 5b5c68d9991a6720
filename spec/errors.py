"""The errors that every part reports. The commands map each to its exit code."""

from collections.abc import Sequence
from typing import NamedTuple

from assay.spec.ir.location import Location


class Diagnostic(NamedTuple):
    """One fault in an input. `code` is stable; `;! reject CODE` and the manual name it."""

    code: str
    message: str
    location: Location | None = None
    source_line: str | None = None
    suggestion: str | None = None

    def __str__(self) -> str:
        where = f"{self.location}: " if self.location else ""
        hint = f" (did you mean {self.suggestion}?)" if self.suggestion else ""
        return f"{where}error[{self.code}]: {self.message}{hint}"


class AssayError(Exception):
    """The base of every error that Assay raises on purpose."""


class InvalidInput(AssayError):
    """A module, rule file or argument that must be refused (exit 2)."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        super().__init__(tuple(diagnostics))
        self.diagnostics = tuple(diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class Unsupported(AssayError):
    """An engine or exporter cannot express something that a valid module uses (exit 3)."""


class ToolError(AssayError):
    """The work could not be done: a missing tool, a broken adapter, a full disk (exit 3)."""


class ProgramExit(AssayError):
    """A WASI program called `proc_exit`."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status

    def __str__(self) -> str:
        return f"the program exited with the status {self.status}"
