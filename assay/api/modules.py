"""Modules from files and text, and back to text."""

from __future__ import annotations

import os

from assay.bridges.loading import load_module, module_from, source_of
from assay.spec.ir.module import Module
from assay.spec.text.source import check_size


def check_module(module: object) -> None:
    if not isinstance(module, Module):
        found = type(module).__name__
        raise TypeError(f"expected a module from `load`, `parse` or `Builder.finish`, not {found!r}")


def load(path: str | os.PathLike[str]) -> Module:
    """The verified module in an `.air`, `.json`, `.wasm` or `.wat` file. Raises `InvalidInput`."""
    return load_module(path)


def parse(source: str | bytes, name: str = "<text>") -> Module:
    """As `load`, from the contents of such a file. Diagnostics and traps give `name` as their file."""
    if not isinstance(source, str | bytes | bytearray | memoryview):
        raise TypeError(f"expected text or bytes, not {type(source).__name__!r}")
    if not isinstance(name, str):
        raise TypeError(f"`name` is a string, not {name!r}")
    data = source.encode(errors="surrogatepass") if isinstance(source, str) else bytes(source)
    check_size(len(data), name)
    return module_from(source_of(name, data))


def unparse(module: Module) -> str:
    """The module in the text form."""
    from assay.spec.text.printer import print_module

    check_module(module)
    return print_module(module)
