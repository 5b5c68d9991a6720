"""Where an instruction came from. Locations never change what a program means or compiles to."""

from collections.abc import Iterable
from typing import NamedTuple

MOST_MERGED = 8  # keeps a long chain of rewrites linear


class Location(NamedTuple):
    """A position in the input, or, if `declared`, one that a front end wrote as `!"file":line:column`."""

    file: str
    line: int
    column: int
    declared: bool = False

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


Locations = tuple[Location, ...]


def merge_locations(groups: Iterable[Locations]) -> Locations:
    """The locations of an instruction that replaces several. Give the root's first: traps report it."""
    return tuple(dict.fromkeys(location for group in groups for location in group))[:MOST_MERGED]


def best_location(locations: Locations) -> Location | None:
    """The one to show a user: the front end's if there is one, else the position in the input."""
    for location in locations:
        if location.declared:
            return location
    return locations[0] if locations else None
