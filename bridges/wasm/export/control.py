"""Nests a control-flow graph into WebAssembly's blocks and loops.

Each block's code is wrapped in one `block` per child in the dominator tree, the latest outermost,
and each child's code follows the end of its `block`. Every forward edge is then a `br` to an
enclosing `block`, and every back edge a `br` to a `loop` around its target. A graph that is
irreducible instead sits in one loop, whose head dispatches on a label.
"""

from collections.abc import Iterator

from assay.spec.ir.dominance import Dominators
from assay.spec.ir.graph import Block, Function


class Nesting:
    def __init__(self, function: Function) -> None:
        self._tree = Dominators(function)
        self._place = {block: place for place, block in enumerate(self._tree.order)}
        back = [
            (block, to)
            for block in self._place
            for to in block.successors
            if self._place[to] <= self._place[block]
        ]
        self._headers = {to for _, to in back}
        self._reducible = all(self._tree.dominates(to, block) for block, to in back)

    def jump(self, source: Block, target: Block) -> str:
        place = self._place[target]
        if place > self._place[source]:
            return f"(br $to{place})"
        return (
            f"(br $again{place})"
            if self._reducible
            else f"(local.set $label (i32.const {place})) (br $again)"
        )

    def layout(self) -> Iterator[str | Block]:
        """Structure as text, with each block where its code belongs."""
        order = self._tree.order
        if not self._reducible:
            yield "loop $again"
            yield from (f"block $to{place}" for place in reversed(range(len(order))))
            yield f"(br_table {' '.join(f'$to{place}' for place in range(len(order)))} (local.get $label))"
            for block in order:
                yield from ("end", block)
            yield "end"
            return
        pending: list[str | Block] = [order[0]]
        while pending:
            item = pending.pop()
            if isinstance(item, Block):
                if item in self._headers:
                    yield f"loop $again{self._place[item]}"
                    pending.append("end")
                for child in reversed(self._tree.children[item]):
                    yield f"block $to{self._place[child]}"
                    pending += (child, "end")
            yield item
