"""The C names of a module's parts. The object and its header must agree on them.

A name in the IR may be any text. Here it keeps its ASCII letters and digits, gets the prefix, and
is numbered if that is taken.
"""

import os
import re

from assay.spec.ir.module import Module

# What the header and the object define for every module, after the prefix.
_OWN = (
    "instance", "new", "free", "trap", "trap_of", "enter", "host_call", "tables",
    "OK", "ABORTED", "H",
    "ptr_bounds", "ptr_cap", "ptr_bounds_cap", "offset_bounds", "offset_cap", "offset_bounds_cap",
    "t",  # as in `size_t`
)  # fmt: skip


def identifier(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", name)


def prefix_for(path: str | os.PathLike[str]) -> str:
    """The prefix for an object that is written to this file: its stem, as an identifier."""
    stem = identifier(os.path.splitext(os.path.basename(path))[0]).strip("_")
    return stem if stem[:1].isalpha() else f"module{stem}"


class Names:
    """`of` has each function, extern, space and global; `entries` the symbol of each function's entry."""

    def __init__(self, module: Module, prefix: str) -> None:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", prefix):
            raise ValueError(f"{prefix!r} is not a C identifier")
        self._prefix = prefix
        self._taken = dict.fromkeys(_OWN, 1)
        # A name that is already an identifier has the first claim to itself.
        names = sorted([*module.functions, *module.regions], key=lambda name: identifier(name) != name)
        self.of = {name: self._fresh(identifier(name)) for name in names}
        self.entries = {
            name: self._fresh(f"{identifier(name)}_entry")
            for name, function in module.functions.items()
            if not function.external
        }
        self.tables = f"{prefix}_tables"

    def _fresh(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._taken[wanted] += 1
            name = f"{wanted}_{self._taken[wanted]}"
        self._taken[name] = 1
        return f"{self._prefix}_{name}"
