"""The file of expected failures: a case's name on each line, and comments from `#`."""

from collections.abc import Collection, Iterable

from assay.spec.conformance.suite import VERSION
from assay.spec.diagnostics import closest, shown
from assay.spec.errors import Diagnostic, InvalidInput
from assay.spec.ir.location import Location
from assay.spec.text.source import read_text, split_lines

_MOST_DIAGNOSTICS = 20


def read_expectations(path: str, names: Collection[str]) -> frozenset[str]:
    """`names` are those of every case in the suite."""
    expected, diagnostics = set[str](), list[Diagnostic]()
    for number, line in enumerate(split_lines(read_text(path)), 1):
        name = line.partition("#")[0].strip()
        if name in names:
            expected.add(name)
        elif name and len(diagnostics) < _MOST_DIAGNOSTICS:
            where = Location(path, number, line.index(name) + 1)
            message = f"version {VERSION} of the suite has no case {shown(name)}"
            diagnostics.append(Diagnostic("usage", message, where, line, closest(name, names)))
    if diagnostics:
        raise InvalidInput(diagnostics)
    return frozenset(expected)


def format_expectations(names: Iterable[str]) -> str:
    lines = (
        f"# Cases that are expected to fail, of version {VERSION} of Assay's conformance suite.",
        *sorted(names),
    )
    return "".join(f"{line}\n" for line in lines)
