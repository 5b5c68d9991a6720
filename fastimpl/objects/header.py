"""The C header of an object file: an instance, and a typed wrapper around each entry.

The header is the whole runtime. No text of the module reaches it except as an identifier.
"""

from collections.abc import Sequence
from importlib.resources import files
from typing import NamedTuple

from assay.fastimpl.objects.names import Names
from assay.fastimpl.objects.tables import SITE_BYTES, tables_of
from assay.spec.abi import image as abi
from assay.spec.abi import layout
from assay.spec.ir.graph import Function
from assay.spec.ir.module import Module
from assay.spec.ir.types import CODE, F32, F64, I1, I8, I16, I32, I64, Type, in_words

_SCALARS = {I1: "bool", F32: "float", F64: "double", CODE: "uint64_t"}
_SCALARS |= {type: f"int{type.bits}_t" for type in (I8, I16, I32, I64)}


class _Variable(NamedTuple):
    type: str
    name: str
    word: int  # the index of its first


class _Call(NamedTuple):
    name: str
    entry: str | None  # None for an extern
    number: int
    params: list[_Variable]
    results: list[_Variable]
    words: int


def _c_type(type: Type, prefix: str) -> str:
    if type.is_fat:
        return f"{prefix}_{'ptr' if type.is_host else 'offset'}" + "_bounds" * type.bounds + "_cap" * type.cap
    if type.is_vector:
        return f"struct {prefix}_{type.lane}x{type.lanes}"
    if type.is_host:
        return "void *"
    return "uint64_t" if type.is_pointer else _SCALARS[type]


def _variables(types: Sequence[Type], stem: str, prefix: str) -> list[_Variable]:
    found, word = [], 0
    for index, type in enumerate(types):
        found.append(_Variable(_c_type(type, prefix), f"{stem}{index}", word))
        word += len(in_words([type]))
    return found


def _call(function: Function, number: int, names: Names, prefix: str) -> _Call:
    params, results = function.signature
    return _Call(
        names.of[function.name],
        names.entries.get(function.name),
        number,
        _variables(params, "arg", prefix),
        _variables(results, "result", prefix),
        max(1, len(in_words(params)), len(in_words(results))),
    )


def _committed(module: Module, places: layout.Layout) -> list[range]:
    """All of the context but the bytes that spaces have yet to grow into."""
    withheld = sorted(
        (start + region.size, start + region.max)
        for name, region in module.regions.items()
        for start in (places.regions[name].start, places.regions[name].shadow)
        if start is not None and region.size < region.max
    )
    starts, ends = [0, *(end for _, end in withheld)], [*(start for start, _ in withheld), places.size]
    return list(map(range, starts, ends))


def c_header(module: Module, image: abi.Image, prefix: str) -> str:
    """Every name starts with `prefix`, which must be the object's."""
    import jinja2

    names = Names(module, prefix)
    calls = [_call(function, number, names, prefix) for function, number in module.function_indices().items()]
    types = [type for each in module.functions.values() for types in each.signature for type in types]
    source = files("assay.fastimpl.objects").joinpath("header.h.jinja").read_text(encoding="utf-8")
    template = jinja2.Template(
        source,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    header: str = template.render(
        p=prefix,
        abi=abi,
        layout=layout,
        image=image,
        committed=_committed(module, image.layout),
        growing=[place for place in image.layout.regions.values() if place.withheld_word is not None],
        site_bytes=SITE_BYTES,
        contents_at=tables_of(module, image).contents_at,
        fat={_c_type(type, prefix): type for type in types if type.is_fat},
        vectors={
            _c_type(type, prefix): (_SCALARS[type.lane], type.lanes) for type in types if type.is_vector
        },
        functions=[call for call in calls if call.entry],
        externs=[call for call in calls if not call.entry],
        regions=[(names.of[name], each, image.layout.regions[name]) for name, each in module.regions.items()],
    )
    return header
