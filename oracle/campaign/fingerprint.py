"""Telling generators apart, since a seed gives the same programs only under the same one."""

from functools import cache
from hashlib import sha256
from pathlib import Path

from assay import fastimpl, spec
from assay.oracle import generate
from assay.oracle.generate.source import Source

# The generator plants the shipped rules' patterns, and chooses from the table of opcodes.
_SOURCES = ((generate, "**/*.py"), (fastimpl, "rules/*.rules"), (spec, "ops/*.py"))


@cache
def generator_fingerprint() -> str:
    digest = sha256()
    for package, pattern in _SOURCES:
        for path in sorted(Path(package.__path__[0]).glob(pattern)):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:8]


def origin_of(source: Source, number: int) -> str:
    return f"{source.origin(number)}, generator {generator_fingerprint()}"
