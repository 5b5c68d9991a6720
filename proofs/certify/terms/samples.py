"""Running terms on sample inputs. Samples find counterexamples and suggest lemmas; no proof rests on one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import repeat
from typing import Any

from assay.proofs.algebra.symbolic import TRUE
from assay.proofs.certify.terms.node import Kind, Node, cone, meaning
from assay.proofs.ladder import Model

Draw = Callable[[int, Node, tuple[int, ...]], int]  # from a sample's number, an input and its keys


class Samples:
    """Each sample is a model, with `draw` for whatever that leaves open. A column has a value for each."""

    def __init__(self, draw: Draw, models: Sequence[Model]) -> None:
        self._draw = draw
        self.models = list(models)
        self._columns: dict[Node, list[int]] = {}

    def __len__(self) -> int:
        return len(self.models)

    def of(self, model: Model) -> Samples:
        """Just one."""
        return Samples(self._draw, [model])

    def add(self, model: Model) -> None:
        self.models.append(model)
        self._columns = {}

    def _input(self, node: Node) -> list[int]:
        keys = zip(*(self._columns[each] for each in node.args), strict=True) if node.args else repeat(())
        column = []
        for index, (model, key) in enumerate(zip(self.models, keys, strict=False)):
            given = model.tables.get(node.data, {}).get(key) if key else model.variables.get(node.data)
            column.append((self._draw(index, node, key) if given is None else given) & node.most)
        return column

    def column(self, root: Any) -> list[int]:
        if type(root) is not Node:
            return [root is TRUE] * len(self.models)
        columns = self._columns
        for node in () if root in columns else cone((root,), columns):
            if node in columns:
                continue
            if node.kind is Kind.CONSTANT:
                columns[node] = [node.data] * len(self.models)
            elif node.kind is Kind.VARIABLE or node.kind is Kind.ENTRY:
                columns[node] = self._input(node)
            else:
                columns[node] = list(map(operation(node), *(columns[each] for each in node.args)))
        return columns[root]

    def where(self, truth: Any) -> list[int]:
        """The samples in which it holds."""
        return [index for index, holds in enumerate(self.column(truth)) if holds]

    def supposing(self, columns: Mapping[Node, list[int]]) -> Samples:
        """The same samples, were these terms to have these values."""
        other, first = Samples(self._draw, self.models), min(node.id for node in columns)
        other._columns = {node: each for node, each in self._columns.items() if node.id < first} | {**columns}
        return other


def operation(node: Node) -> Callable[..., int]:
    return meaning(node.kind, node.width, tuple(each.width for each in node.args), node.data)
