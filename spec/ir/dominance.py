"""Block order and dominators, without recursion. Unreachable blocks appear in neither."""

from assay.spec.ir.graph import Block, Function


def reverse_postorder(function: Function) -> list[Block]:
    """Of a branch's targets, the first tends to come first."""
    order = []
    seen = {function.entry}
    stack = [(function.entry, function.entry.successors)]
    while stack:
        block, pending = stack[-1]
        if not pending:
            order.append(block)
            stack.pop()
        elif (successor := pending.pop()) not in seen:
            seen.add(successor)
            stack.append((successor, successor.successors))
    order.reverse()
    return order


def _immediate_dominators(function: Function) -> dict[Block, Block]:
    """Lengauer and Tarjan's algorithm with path compression: near linear on any graph."""
    number: dict[Block, int] = {}
    parent: list[int] = []
    sources: list[list[int]] = []
    pending = [(function.entry, -1)]
    while pending:
        block, source = pending.pop()
        if block in number:
            sources[number[block]].append(source)
            continue
        number[block] = here = len(parent)
        parent.append(source)
        sources.append([source])
        pending += [(successor, here) for successor in block.successors]

    count = len(parent)
    semi, best, ancestor, idom = list(range(count)), list(range(count)), [-1] * count, [0] * count
    waiting: list[list[int]] = [[] for _ in range(count)]

    def least_on_path(node: int) -> int:
        path = []
        at = node
        while ancestor[at] >= 0 and ancestor[ancestor[at]] >= 0:
            path.append(at)
            at = ancestor[at]
        for at in reversed(path):
            above = ancestor[at]
            if semi[best[above]] < semi[best[at]]:
                best[at] = best[above]
            ancestor[at] = ancestor[above]
        return best[node]

    for node in range(count - 1, 0, -1):
        for source in sources[node]:
            semi[node] = min(semi[node], semi[least_on_path(source)])
        waiting[semi[node]].append(node)
        above = ancestor[node] = parent[node]
        while waiting[above]:
            other = waiting[above].pop()
            least = least_on_path(other)
            idom[other] = least if semi[least] < semi[other] else above
    for node in range(1, count):
        if idom[node] != semi[node]:
            idom[node] = idom[idom[node]]
    blocks = list(number)
    return {blocks[node]: blocks[idom[node]] for node in range(1, count)}


class Dominators:
    """`order` is a reverse postorder, and `children` follow it. The entry has no `idom`."""

    def __init__(self, function: Function) -> None:
        self.order = reverse_postorder(function)
        self.idom = _immediate_dominators(function) if len(self.order) > 1 else {}
        self.children: dict[Block, list[Block]] = {block: [] for block in self.order}
        self._size = dict.fromkeys(self.order, 1)
        for block in self.order[:0:-1]:
            self._size[self.idom[block]] += self._size[block]
        self._start = {function.entry: 0}
        free = {function.entry: 1}
        for block in self.order[1:]:
            above = self.idom[block]
            self.children[above].append(block)
            self._start[block] = free[above]
            free[block] = free[above] + 1
            free[above] += self._size[block]

    def reaches(self, block: Block) -> bool:
        return block in self._start

    def dominates(self, above: Block, below: Block) -> bool:
        """A block dominates itself. Both must be reachable."""
        return 0 <= self._start[below] - self._start[above] < self._size[above]
