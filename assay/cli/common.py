"""What every command shares: exit codes, JSON output, progress, and turning errors into messages."""

import argparse
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum

from assay.spec.diagnostics import printable
from assay.spec.errors import AssayError, Diagnostic, InvalidInput
from assay.spec.ir.location import Location


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    INVALID = 2
    CANNOT = 3
    INCONCLUSIVE = 4
    TRAPPED = 5
    UNDEFINED = 6


INTERRUPTED = 130


def usage_error(message: str, suggestion: str | None = None) -> InvalidInput:
    return InvalidInput([Diagnostic("usage", message, suggestion=suggestion)])


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="report as JSON on standard output")


def positive(text: str) -> int:
    """An argument type."""
    if not (text.isascii() and text.isdigit() and len(text) < 20 and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def print_json(report: object) -> None:
    import json

    print(json.dumps(report, indent=2))


def note(message: str) -> None:
    """Detail goes to standard error."""
    print(message, file=sys.stderr)


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[[], None]]:
    """A bar on standard error if that is a terminal. Call what this yields after each item."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total)
        yield lambda: bar.advance(task)


_EXCERPT = 120
_LONGEST_LINE = 1000  # in JSON: a whole file may be one line, and have many diagnostics


def show_diagnostic(diagnostic: Diagnostic) -> None:
    note(str(diagnostic))
    if diagnostic.source_line is None or diagnostic.location is None:
        return
    column = max(diagnostic.location.column - 1, 0)
    start = max(0, column - _EXCERPT // 2) if len(diagnostic.source_line) > _EXCERPT else 0
    excerpt = diagnostic.source_line[start : start + _EXCERPT]
    note("  " + printable(excerpt))
    note("  " + " " * (column - start) + "^")


def location_members(where: Location | None) -> dict[str, object]:
    return {key: getattr(where, key, None) for key in ("file", "line", "column")}


def diagnostic_json(diagnostic: Diagnostic) -> dict[str, object]:
    return {
        "code": diagnostic.code,
        "message": diagnostic.message,
        **location_members(diagnostic.location),
        "source_line": diagnostic.source_line and diagnostic.source_line[:_LONGEST_LINE],
        "suggestion": diagnostic.suggestion,
    }


def refuse(error: InvalidInput, as_json: bool) -> None:
    for diagnostic in error.diagnostics:
        show_diagnostic(diagnostic)
    if as_json:
        print_json({"error": "invalid input", "diagnostics": list(map(diagnostic_json, error.diagnostics))})


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return "out of memory" if isinstance(error, MemoryError) else str(error)


def guarded(run: Callable[[argparse.Namespace], int], options: argparse.Namespace) -> int:
    """Run a command, and turn each expected error into its message and exit code."""
    wants_json = getattr(options, "json", False)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        code = run(options)
        sys.stdout.flush()
        return code
    except InvalidInput as error:
        refuse(error, wants_json)
        return Exit.INVALID
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails too
        return Exit.CANNOT
    except (AssayError, OSError, MemoryError) as error:
        message = _explained(error)
        note(f"error: {message}")
        if wants_json:
            print_json({"error": message})
        return Exit.CANNOT
    except KeyboardInterrupt:
        return INTERRUPTED
