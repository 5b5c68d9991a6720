"""Reading a module from a file of any of the supported kinds."""

from __future__ import annotations

import os
import re
from enum import Enum
from hashlib import sha256
from typing import TYPE_CHECKING, NamedTuple

from assay.spec.errors import Diagnostic, InvalidInput
from assay.spec.ir.location import Location
from assay.spec.ir.module import Module
from assay.spec.text.parser import parse_module
from assay.spec.text.source import decode_source, read_bytes, shown_path

if TYPE_CHECKING:
    from assay.bridges.wasm.load import Translation


class Format(Enum):
    AIR = ".air"
    JSON = ".json"
    WASM = ".wasm"
    WAT = ".wat"
    WAST = ".wast"
    LL = ".ll"
    BC = ".bc"


class Source(NamedTuple):
    name: str
    format: Format
    data: bytes

    @property
    def is_llvm(self) -> bool:
        return self.format in (Format.LL, Format.BC)

    @property
    def text(self) -> str:
        return decode_source(self.data, self.name)


def read_source(path: str | os.PathLike[str]) -> Source:
    return source_of(shown_path(path), read_bytes(path))


def source_of(name: str, data: bytes) -> Source:
    """The suffix gives the format. Without a known one, as for standard input, the first bytes do."""
    for format in Format:
        if name.lower().endswith(format.value):
            return Source(name, format, data)
    if data.startswith(b"\0asm"):
        return Source(name, Format.WASM, data)
    if data.startswith(b"BC\xc0\xde"):
        return Source(name, Format.BC, data)
    if re.search(rb"^(define|declare) [^@\n]*@|^target (triple|datalayout) =", data, re.MULTILINE):
        return Source(name, Format.LL, data)
    opening = re.search(r"^[^\S\n]*([^\s;])", decode_source(data, name), re.MULTILINE)
    return Source(
        name, {"{": Format.JSON, "(": Format.WAT}.get(opening[1] if opening else "", Format.AIR), data
    )


def translation_from(source: Source) -> Translation:
    """Of a WebAssembly module. Toolchains do not always give a binary the suffix that it should have."""
    from assay.bridges.wasm.load import translate_binary, translate_text

    if source.format is Format.WASM or source.data.startswith(b"\0asm"):
        translation = translate_binary(source.data, source.name)
    else:
        translation = translate_text(source.text, source.name)
    translation.linkable.digest = _signed(translation.module, source).digest
    return translation


def _signed(module: Module, source: Source) -> Module:
    """Locations hold the file's name, so it counts."""
    module.digest = sha256(f"{source.format} {source.name!r} ".encode() + source.data).hexdigest()
    return module


def module_from(source: Source) -> Module:
    match source.format:
        case Format.AIR if source.name.endswith(".rules"):
            message = "a rule file is not a module; give it to `assay prove` or to --rules"
        case Format.AIR:
            return _signed(parse_module(source.text, source.name), source)
        case Format.JSON:
            from assay.spec.json_form.reader import parse_json

            return _signed(parse_json(source.text, source.name), source)
        case Format.WASM | Format.WAT:
            return translation_from(source).module
        case Format.LL | Format.BC:
            from assay.bridges.llvm.read.load import read_module
            from assay.bridges.llvm.translate.program import translate_program

            return _signed(translate_program(read_module(source.data, source.name)).module, source)
        case Format.WAST:
            message = "a .wast script is not a module; run it with `assay test`"
    raise InvalidInput([Diagnostic("usage", message, Location(source.name, 1, 1))])


def load_module(path: str | os.PathLike[str]) -> Module:
    return module_from(read_source(path))
