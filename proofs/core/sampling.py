"""Inputs that any replay can be given: drawing some, and reading them out of a sample.

Such inputs are *plain*. Each host pointer is `null` or the start of its own small buffer, nothing is
poison, and memory starts with no tags.
"""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from functools import cache

from assay.proofs.core.corner_values import draw
from assay.proofs.core.replay.model_run import MOST_GROWTH
from assay.proofs.core.state.environment import ALL_RIGHTS, SMALL_BUFFER, Environment
from assay.proofs.core.state.values import Value
from assay.proofs.core.terms.node import Kind, Node, Truth
from assay.proofs.core.terms.samples import Model, Samples
from assay.spec.ir.types import I8, NUMBER_NAMED, Type
from assay.spec.semantics import ieee

_BUFFER = 64
_POOL = 509
_ZERO = ("object!", "ending", "writes", "header!")
_UNSEEN = ("state!", "shadow!", "poison!", "withheld!")


def _is_unseen(name: str) -> bool:
    """Whether it is 0 in every replay: a tag, poison, a piece of a pointer, or withheld bytes."""
    is_result = name.startswith("result!")
    return name.endswith("!poison") if is_result else name.startswith(_UNSEEN)


@cache
def _pool(type: Type, small: bool) -> Sequence[int]:
    rng = random.Random(0)

    def one() -> int:
        if type.is_float and (small or rng.random() < 0.3):
            return ieee.encode(rng.randrange(-40, 400) / rng.choice((1, 2, 3, 10)), type.bits)
        return rng.randrange(rng.choice((2, 4, 8, 24))) & type.mask if small else draw(type, rng)

    return [one() for _ in range(_POOL)]


class Inputs:
    def __init__(self, environment: Environment, types: Sequence[Type]) -> None:
        self._environment = environment
        self._hosts = {index: type for index, type in enumerate(types) if type.is_host}
        self._fixed: dict[str, int] = {}
        self._types: dict[str, Type] = {}
        for index, type in enumerate(types):
            usual = (0, *(0, _BUFFER) * type.bounds, *(ALL_RIGHTS,) * type.cap)
            self._fixed |= {f"argument!{index}!{at}": x for at, x in enumerate(usual) if at or type.is_host}
            self._fixed[f"size!{index}"] = _BUFFER
            self._types |= {f"argument!{index}!{lane}": type.lane for lane in range(type.lanes)}
        for name, function in environment.module.functions.items():
            self._types |= {
                f"result!{name}!{at}!{lane}": type.lane
                for at, type in enumerate(function.signature.results)
                for lane in range(type.lanes)
            }
        self._numbers: dict[str, int] = {}

    def draw(self, index: int, node: Node, keys: tuple[int, ...]) -> int:
        """Small numbers pass the checks that guard the rest of a function, so samples mix them in."""
        name: str = node.data
        number = self._numbers.setdefault(name, len(self._numbers))
        if name in self._fixed or name.startswith(_ZERO) or _is_unseen(name):
            return self._fixed.get(name, 0)
        if name.startswith("address!"):
            return number + 1 << 44
        noise = hash((index, number, keys)) * 0x9E37_79B9_7F4A_7C15 >> 40
        small = noise % 4 >= index % 5
        if name.startswith("growth!"):
            return 0 if index % 3 else noise % 70
        if name.startswith(("probe!", "bytes!")):
            return _pool(I8, small)[noise % _POOL] if index % 7 or name.startswith("probe!") else 0
        type = self._types.get(name)
        if type is None or not type.is_float:
            type = NUMBER_NAMED.get(f"i{node.width}")
        if type is None or name.startswith(("havoc!", "choice!")):
            return noise
        return _pool(type, small)[noise % _POOL]

    def plain(self, nodes: Sequence[Node], arguments: Sequence[Value]) -> Truth:
        """The truth that the inputs among these terms are."""
        g = self._environment.algebra.graph

        def conditions() -> Iterator[Truth]:
            for node in nodes:
                if node.kind in (Kind.VARIABLE, Kind.ENTRY) and node.data.startswith("growth!"):
                    yield g.below(node, g.word(MOST_GROWTH, 64))
                elif node.kind in (Kind.VARIABLE, Kind.ENTRY) and _is_unseen(node.data):
                    yield g.is_zero(node)
            for (index, type), buffer in zip(self._hosts.items(), self._environment.buffers, strict=True):
                pointer = arguments[index]
                zero, own = g.word(0, 64), pointer.objects[buffer]
                whole = (zero, *(zero, buffer.size) * type.bounds, *(g.word(ALL_RIGHTS, 64),) * type.cap)
                yield g.either(own, pointer.objects[self._environment.null])
                yield g.below(buffer.size, g.word(SMALL_BUFFER + 1, 64))
                yield from (
                    g.equal(x, g.choose(own, y, zero)) for x, y in zip(pointer.words, whole, strict=True)
                )

        return self._environment.algebra.all_of(conditions())

    def plain_model(self, samples: Samples, index: int) -> Model:
        """As `replay/model_run.py` reads one. A sample that is not plain gives the nearest that is."""
        seen = (each for each in self._environment.algebra.reported if not _is_unseen(each.table))
        model = samples.model(index, seen)
        variables = dict(model.variables)
        for at in self._hosts:
            variables.pop(f"argument!{at}!0")
            variables[f"object!{at}"] = int(variables[f"object!{at}"] == 1)
            variables[f"size!{at}"] = min(variables[f"size!{at}"], SMALL_BUFFER)
        return model._replace(variables=variables)
