"""The object's read-only data. It holds offsets and no addresses, so it needs no relocation.

for each trap site    four 32-bit numbers: where its kind and its file are spelled, line, column
strings               each ends in a zero byte
initial contents      a 64-bit offset in the context, a 64-bit length, the bytes; length 0 ends them
"""

from struct import pack
from typing import NamedTuple

from assay.spec.abi.image import Image
from assay.spec.ir.module import Module

SITE_BYTES = 16


class Tables(NamedTuple):
    data: bytes
    contents_at: int


def tables_of(module: Module, image: Image) -> Tables:
    strings, places = bytearray(), dict[str, int]()

    def place(text: str) -> int:
        if text not in places:
            places[text] = SITE_BYTES * len(image.trap_sites) + len(strings)
            strings.extend(text.encode(errors="backslashreplace") + b"\0")
        return places[text]

    data = bytearray()
    for kind, location in image.trap_sites:
        file, line, column = location[:3] if location else ("", 0, 0)
        data += pack("<4I", place(kind), place(file), min(line, 0xFFFF_FFFF), min(column, 0xFFFF_FFFF))
    data += strings
    contents_at = len(data)
    for name, region in module.regions.items():
        at = image.layout.regions[name]
        data += pack("<3Q", at.size_word, 8, region.size)
        if at.withheld_word is not None:
            data += pack("<3Q", at.withheld_word, 8, region.max - region.size)
        for each in region.data:
            if each.payload:
                data += pack("<2Q", at.start + each.offset, len(each.payload)) + each.payload
    return Tables(bytes(data + bytes(16)), contents_at)
