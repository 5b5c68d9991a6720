"""The JIT's account of an image: the IR of each piece of code, before and after the passes.

The compiler is run again to get it. It is only a hint, since every link that rests on it is proved.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config
from assay.fastimpl.linear.memory import busiest_space
from assay.fastimpl.x86.backend import assemble_module
from assay.fastimpl.x86.block_offsets import BlockOffsets
from assay.proofs.certify.machine.executor import Code
from assay.spec.ir.graph import Block, Function
from assay.spec.ir.module import Module, Space
from assay.spec.ops import table


class Callee(NamedTuple):
    """A call of this offset runs that piece."""

    at: int
    piece: str


class Pieces(NamedTuple):
    """A piece is a function of both modules. `callees` has the ways to call each, the entry's first.

    `baselines` has the function that each piece of baseline code stands for.
    """

    source: Module
    lowered: Module
    callees: Mapping[str, Sequence[Callee]]
    offsets: Callable[[], Mapping[Block, int]]
    guarded: Space | None
    baselines: Mapping[str, str]


def drop_promises(functions: Collection[Function]) -> None:
    """The passes make use of them, and the back end makes none."""
    for function in (each for each in functions if not each.external):
        function.pure = False
        for param in function.params:
            param.direction = None
        for each in (each for each in function.instructions() if each.op.invariant):
            each.op = table.OPS[each.op.name.replace(".invariant", "")]


def whole_functions(source: Module, code: Code, config: Config) -> Pieces:
    """Of a module that was compiled all at once."""
    lowered = optimise(source, config)
    drop_promises(lowered.functions.values())

    @cache
    def offsets() -> Mapping[Block, int]:
        assemble_module(lowered, config, stages=(notes := BlockOffsets()))
        return notes.offsets()

    callees = {x.function: [Callee(x.offset, x.function)] for x in code.image.symbols if x.function}
    return Pieces(source, lowered, callees, offsets, busiest_space(lowered), {})
