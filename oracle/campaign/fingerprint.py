"""Telling generators apart, since a seed gives the same programs only under the same one."""

from assay.oracle.generate.source import Source
from assay.spec.build import build_digest


def generator_fingerprint() -> str:
    return build_digest()[:8]


def origin_of(source: Source, number: int) -> str:
    return f"{source.origin(number)}, generator {generator_fingerprint()}"
