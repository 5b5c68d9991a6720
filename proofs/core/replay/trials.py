"""Inputs for a few trial runs. They refute most wrong targets before anything is executed symbolically."""

from __future__ import annotations

import random
from collections.abc import Iterator

from assay.proofs.core.corner_values import draw
from assay.proofs.core.terms.samples import Model
from assay.spec.ir.graph import Function
from assay.spec.ir.module import Module
from assay.spec.ir.types import Type

_BUFFER, _SHORT_BUFFER = 64, 8
_MOST_BYTES = 256  # of an object, that are drawn
_MOST_CALLS = 16  # whose results are drawn
_SMALL = (8, 40, 0, 300, 0, 3)  # by turns, the limit of most integers; 0 is none


def trial_inputs(module: Module, function: Function, count: int) -> Iterator[Model]:
    """The last is all zeros. Small numbers pass the checks that guard the rest of a function."""
    rng, params = random.Random(0), function.signature.params
    buffers = {at: each for at, each in enumerate(params) if each.is_host}
    fixed = {f"{name}!{at}": x for at in buffers for name, x in (("object", 0), ("size", _BUFFER))}
    sizes = {f"buffer!{at}": _BUFFER for at in buffers}
    for kind, regions in (("space", module.spaces), ("global", module.globals)):
        sizes |= {f"{kind}!{name}": x.size for name, x in regions.items() if not (x.readonly or x.data)}
    externs = [each for each in module.functions.values() if each.external and each.signature.results]

    def number(type: Type, limit: int) -> int:
        is_small = limit and not type.is_float and rng.random() < 0.85
        return rng.randrange(limit) & type.mask if is_small else draw(type, rng)

    for turn in range(count - 1 if params or sizes or externs else 0):
        limit = _SMALL[turn % len(_SMALL)]
        variables = {
            f"argument!{at}!{lane}": number(x.lane, limit)
            for at, x in enumerate(params)
            if not x.is_host
            for lane in range(x.lanes)
        }
        tables: dict[str, dict[tuple[int, ...], int]] = {
            f"bytes!{label}": {(0, at): byte for at, byte in enumerate(rng.randbytes(min(size, _MOST_BYTES)))}
            for label, size in sizes.items()
            if turn % 3
        }
        for extern in externs:
            for at, type in enumerate(extern.signature.results):
                for lane in range(type.lanes):
                    tables[f"result!{extern.name}!{at}!{lane}"] = {
                        (epoch,): number(type.lane, limit) for epoch in range(1, _MOST_CALLS + 1)
                    }
        yield Model(variables | fixed, tables)
    yield from [Model(fixed)] * (count > 0)


def simpler_inputs(model: Model) -> Iterator[Model]:
    """The simplest first: with short buffers, and with zeros in memory and from calls."""
    short = {name: _SHORT_BUFFER if name.startswith("size!") else x for name, x in model.variables.items()}
    variants = (Model(short), Model(model.variables), Model(short, model.tables))
    return (each for at, each in enumerate(variants) if each not in (model, *variants[:at]))
