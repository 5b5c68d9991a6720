"""Sample inputs under which most runs are defined: large objects far apart, small numbers, and no poison."""

from __future__ import annotations

from functools import partial

from assay.bridges.llvm.read.types import PTR
from assay.bridges.llvm.translate.machine import Status
from assay.bridges.llvm.translate.pair import Pair
from assay.bridges.llvm.translate.primitives import FROM_NUMBER
from assay.proofs.core.terms.node import Node
from assay.proofs.core.terms.samples import Draw

_SIZE, _OBJECTS = 1 << 12, 16
_ZERO = ("effects!", "uses!", "limits", "freed", "poison!", "local in", "derived", "probe!name")


def _of_object(pair: Pair, name: str, number: int) -> int:
    declared = pair.objects[number - 1] if 0 < number <= len(pair.objects) else None
    if name == "base":
        return number << max(pair.layout.pointer_bits - 13, 0)
    if not number and not pair.null_is_valid:
        return 0
    if name == "size":
        return _SIZE if declared is None or declared.size is None else declared.size
    return Status.ALIVE | Status.WRITABLE * (declared is None or declared.writable)


def _draw(pair: Pair, pointers: set[str], index: int, node: Node, keys: tuple[int, ...]) -> int:
    name: str = node.data
    noise = hash((index, sum(name.encode()), keys)) * 0x9E37_79B9_7F4A_7C15 >> 40
    if name in ("base", "size", "status"):
        return _of_object(pair, name, keys[0])
    if name.startswith(_ZERO) or name.endswith(("!poison", "!undef")) or name in pointers:
        return 0
    if name.endswith("!object"):
        return FROM_NUMBER - 1 - noise % _OBJECTS
    if name == "byte":
        return noise % 4 * (not keys[-1] % 4)
    if name == "pointer":
        return noise % 4 * 16
    return noise % (4, 8, 24, 300)[index % 4] if index % 8 < 7 else noise


def sample_draw(pair: Pair) -> Draw:
    parameters = enumerate(pair.source.source.parameters)
    return partial(_draw, pair, {f"argument!{at}!0" for at, each in parameters if each.type == PTR})
