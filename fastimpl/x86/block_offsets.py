"""Where the code of each block starts. The certifier takes that as a hint."""

from __future__ import annotations

from assay.fastimpl.linear.emit import Emitter
from assay.fastimpl.linear.place import Placed
from assay.fastimpl.x86.assembler import Assembler
from assay.fastimpl.x86.backend import Stages
from assay.fastimpl.x86.linkage import Linkage
from assay.spec.ir.graph import Block


class BlockOffsets(Stages):
    def __init__(self) -> None:
        self.orders: list[list[Block]] = []
        self.assemblers: list[Assembler] = []

    def assembler(self, placed: Placed, linkage: Linkage, emitter: Emitter) -> Assembler:
        self.orders.append(emitter.loops.order)
        self.assemblers.append(Assembler(placed, linkage, emitter.slot_bytes))
        return self.assemblers[-1]

    def offsets(self) -> dict[Block, int]:
        """Once all is linked. A block that only jumps has no code, and so no offset."""
        offsets: dict[Block, int] = {}
        for order, assembler in zip(self.orders, self.assemblers, strict=True):
            for block in assembler.placed.blocks:
                fragment = assembler.edges.fragments[block]
                if fragment.code or fragment.taken is not None:
                    offsets[order[block.number]] = fragment.offset
        return offsets
