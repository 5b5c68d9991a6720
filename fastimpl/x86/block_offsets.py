"""Where the code of each block starts. The certifier takes that as a hint."""

from __future__ import annotations

from assay.fastimpl.config import Config
from assay.fastimpl.linear.emit import Emitter, Unit
from assay.fastimpl.linear.place import Placed
from assay.fastimpl.x86.assembler import Assembler
from assay.fastimpl.x86.backend import Stages, assemble_module
from assay.fastimpl.x86.linkage import Linkage
from assay.spec.abi.image import Image
from assay.spec.ir.graph import Block, Function
from assay.spec.ir.module import Module


class _Notes(Stages):
    def __init__(self) -> None:
        self.orders: list[list[Block]] = []
        self.assemblers: list[Assembler] = []

    def emitter(self, unit: Unit, function: Function) -> Emitter:
        emitter = Emitter(unit, function)
        self.orders.append(emitter.loops.order)
        return emitter

    def assembler(self, placed: Placed, linkage: Linkage, slot_bytes: int) -> Assembler:
        self.assemblers.append(Assembler(placed, linkage, slot_bytes))
        return self.assemblers[-1]


def assemble_with_offsets(module: Module, config: Config) -> tuple[Image, dict[Block, int]]:
    """A block that only jumps has no code, and so no offset."""
    notes, offsets = _Notes(), dict[Block, int]()
    image = assemble_module(module, config, stages=notes)
    for order, assembler in zip(notes.orders, notes.assemblers, strict=True):
        for block in assembler.placed.blocks:
            fragment = assembler.edges.fragments[block]
            if fragment.code or fragment.taken is not None:
                offsets[order[block.number]] = fragment.offset
    return image, offsets
