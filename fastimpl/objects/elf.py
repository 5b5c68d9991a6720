"""An image as a relocatable ELF file for x86-64.

The image refers to nothing outside itself and the context, so the file has no relocations and no
undefined symbols, and links into any kind of executable or library. Entries are global symbols.
Everything else in the code gets a local one, for debuggers and profilers.
"""

from struct import Struct
from typing import NamedTuple

from assay.fastimpl.objects.names import Names
from assay.fastimpl.objects.tables import tables_of
from assay.spec.abi.image import Image
from assay.spec.ir.module import PAGE, Module

_FILE_HEADER = Struct("<16sHHIQQQIHHHHHH")
_SECTION_HEADER = Struct("<IIQQQQIIQQ")
_SYMBOL = Struct("<IBBHQQ")

_IDENTITY = b"\x7fELF\x02\x01\x01"  # 64-bit, little-endian, version 1
_RELOCATABLE, _X86_64, _VERSION = 1, 62, 1
_PROGBITS, _SYMTAB, _STRTAB = 1, 2, 3
_ALLOCATED, _EXECUTABLE = 2, 4
_LOCAL, _GLOBAL = 0 << 4, 1 << 4
_OBJECT, _FUNCTION = 1, 2
_TEXT, _RODATA, _STRINGS = 1, 2, 5  # indices of sections


class _Section(NamedTuple):
    name: str
    type: int
    data: bytes | bytearray
    flags: int = 0
    alignment: int = 1
    link: int = 0
    info: int = 0
    entry_size: int = 0


class _Strings:
    def __init__(self) -> None:
        self.data = bytearray(1)

    def add(self, text: str) -> int:
        start = len(self.data)
        self.data += text.replace("\0", "\\0").encode(errors="backslashreplace") + b"\0"
        return start


def _symbols(names: Names, image: Image, tables_size: int, strings: _Strings) -> tuple[bytes, int]:
    """The symbol table, and the index of its first global symbol."""
    records = [bytes(_SYMBOL.size)]
    entry_sizes = dict.fromkeys(image.entries.values(), 0)
    for name, offset, size, function, is_data in image.symbols:
        if offset in entry_sizes:
            entry_sizes[offset] = size
        kind = _OBJECT if is_data else _FUNCTION
        spelled = strings.add((function or name).replace("@", ""))  # to a linker, `@` starts a version
        records.append(_SYMBOL.pack(spelled, _LOCAL | kind, 0, _TEXT, offset, size))
    first_global = len(records)
    for name, offset in image.entries.items():
        spelled = strings.add(names.entries[name])
        records.append(_SYMBOL.pack(spelled, _GLOBAL | _FUNCTION, 0, _TEXT, offset, entry_sizes[offset]))
    records.append(_SYMBOL.pack(strings.add(names.tables), _GLOBAL | _OBJECT, 0, _RODATA, 0, tables_size))
    return b"".join(records), first_global


def object_file(module: Module, image: Image, prefix: str) -> bytes:
    """Every global symbol starts with `prefix`, which must be the header's."""
    strings, tables = _Strings(), tables_of(module, image).data
    symbols, first_global = _symbols(Names(module, prefix), image, len(tables), strings)
    sections = [
        _Section(".text", _PROGBITS, image.code, _ALLOCATED | _EXECUTABLE, PAGE),
        _Section(".rodata", _PROGBITS, tables, _ALLOCATED, 8),
        _Section(".note.GNU-stack", _PROGBITS, b""),  # without it, the linker makes the stack executable
        _Section(".symtab", _SYMTAB, symbols, 0, 8, _STRINGS, first_global, _SYMBOL.size),
        _Section(".strtab", _STRTAB, strings.data),  # it names the sections too
    ]
    spelled = [strings.add(section.name) for section in sections]
    file, headers = bytearray(_FILE_HEADER.size), bytearray(_SECTION_HEADER.size)
    for name, (_, type, data, flags, alignment, link, info, entry) in zip(spelled, sections, strict=True):
        headers += _SECTION_HEADER.pack(
            name, type, flags, 0, len(file), len(data), link, info, alignment, entry
        )
        file += data + bytes(-len(data) % 8)
    sizes = (_FILE_HEADER.size, 0, 0, _SECTION_HEADER.size, len(sections) + 1, _STRINGS)
    _FILE_HEADER.pack_into(file, 0, _IDENTITY, _RELOCATABLE, _X86_64, _VERSION, 0, 0, len(file), 0, *sizes)
    return bytes(file + headers)
