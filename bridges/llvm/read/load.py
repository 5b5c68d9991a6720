"""From the bytes of a `.ll` or `.bc` file to its syntax, through llvmlite."""

import re
from functools import cache
from typing import Any

from assay.bridges.llvm.read.old_constants import without_constant_expressions
from assay.bridges.llvm.read.parser import parse
from assay.bridges.llvm.read.syntax import Module
from assay.bridges.llvm.read.types import Unmodelled
from assay.spec.diagnostics import printable
from assay.spec.errors import Diagnostic, InvalidInput, ToolError, Unsupported
from assay.spec.ir.location import Location
from assay.spec.text.source import decode_source, split_lines

BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")


@cache
def llvmlite() -> Any:
    try:
        from llvmlite import binding
    except ImportError:
        raise ToolError("reading LLVM IR needs llvmlite: pip install 'assay-ir[llvm]'") from None
    binding.set_option(
        "", "-disable-auto-upgrade-debug-info"
    )  # which aborts the process on an invalid module
    return binding


def _refusal(error: RuntimeError, file: str, lines: list[str]) -> InvalidInput:
    if found := re.search(r"<string>:(\d+):(\d+): error: (.*)", str(error)):
        line, message = int(found[1]), found[3]
        where = Location(file, line, int(found[2]))
    else:  # the verifier quotes the instruction
        message, *quoted = map(str.strip, str(error).strip().split("\n"))
        starts = tuple(each.split(",")[0] for each in quoted[-1:])
        line = next((at for at, each in enumerate(lines, 1) if each.strip().startswith(starts)), 0)
        where, message = Location(file, max(line, 1), 1), ": ".join((message, *quoted[:1]))
    source_line = lines[line - 1] if 0 < line <= len(lines) else None
    return InvalidInput([Diagnostic("syntax", printable(message), where, source_line)])


def parsed_by_llvm(text: str) -> Any:
    """Raises `RuntimeError`."""
    binding = llvmlite()
    try:
        return binding.parse_assembly(text, binding.create_context())
    except RuntimeError as error:
        if "no longer supported" not in str(error):
            raise
    return binding.parse_assembly(without_constant_expressions(text), binding.create_context())


def read_module(data: bytes, file: str) -> Module:
    binding, is_bitcode = llvmlite(), data.startswith(BITCODE)
    lines = [] if is_bitcode else split_lines(decode_source(data, file))
    try:
        if is_bitcode:
            module = binding.parse_bitcode(data, binding.create_context())
        else:  # a NUL would end the text there
            module = parsed_by_llvm("\n".join(lines).replace("\0", "\\00"))
        module.verify()
    except RuntimeError as error:
        raise _refusal(error, file, lines) from None
    canonical = str(module)
    try:
        return parse(canonical, file, lines or canonical.split("\n"))
    except (Unmodelled, RecursionError) as error:
        what = error if isinstance(error, Unmodelled) else "nesting of this depth"
        raise Unsupported(f"{file}: {what} is not modelled") from None
