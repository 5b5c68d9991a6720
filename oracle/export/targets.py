"""The exporters by the name of their target."""

from collections.abc import Callable
from typing import NamedTuple

from assay.oracle.export.c import export_c
from assay.oracle.export.llvm import export_llvm
from assay.oracle.export.wasm import export_wat


class Target(NamedTuple):
    suffix: str
    export: Callable[..., str]  # from a module and, for a stand-alone test, its `steps`


TARGETS = {
    "llvm": Target(".ll", export_llvm),
    "c": Target(".c", export_c),
    "wasm": Target(".wat", export_wat),
}
