"""Running terms on sample inputs. Samples find counterexamples and suggest lemmas; no proof rests on one."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from assay.proofs.core.terms.node import TRUE, Entry, Kind, Node, cone, meaning

Draw = Callable[[int, Node, tuple[int, ...]], int]  # from a sample's number, an input and its keys


class Model(NamedTuple):
    """The bits of some variables, and of some entries of tables."""

    variables: Mapping[str, int]
    tables: Mapping[str, Mapping[tuple[int, ...], int]] = {}


def operation(node: Node) -> Callable[..., int]:
    if node.operation is None:
        node.operation = meaning(node.kind, node.width, tuple(each.width for each in node.args), node.data)
    return node.operation


class Samples:
    """Each sample is a model, with `draw` for whatever that leaves open. A column has a value for each."""

    def __init__(self, draw: Draw, models: Sequence[Model], given: Mapping[Node, list[int]] = {}) -> None:
        self.draw = draw
        self.models = list(models)
        self._columns = dict(given)
        self._definitions: Mapping[Node, Node] = {}

    def add(self, model: Model) -> int:
        self.models.append(model)
        self._columns = {}
        return len(self.models) - 1

    def assign(self, variable: Node, column: list[int]) -> None:
        """No term above it may have been run yet."""
        self._columns[variable] = column

    def defining(self, definitions: Mapping[Node, Node], dependent: Container[Node]) -> Samples:
        """The same samples, with some variables equal to terms. `dependent` has all that contain those."""
        other = Samples(
            self.draw, self.models, {x: xs for x, xs in self._columns.items() if x not in dependent}
        )
        other._definitions = definitions
        return other

    def _input(self, node: Node) -> list[int]:
        if node in self._definitions:
            return self.column(self._definitions[node])
        keys = zip(*(self._columns[each] for each in node.args), strict=True) if node.args else repeat(())
        column = []
        for index, (model, key) in enumerate(zip(self.models, keys, strict=False)):
            given = model.tables.get(node.data, {}).get(key) if key else model.variables.get(node.data)
            if given is None:  # a solver's model is completed alike wherever it stands
                given = self.draw(0 if model.variables else index, node, key)
            column.append(given & node.most)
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
                columns[node] = list(map(operation(node), *[columns[each] for each in node.args]))
        return columns[root]

    def where(self, truth: Any) -> list[int]:
        """The samples in which it holds."""
        return [index for index, holds in enumerate(self.column(truth)) if holds]

    def model(self, index: int, entries: Iterable[Entry]) -> Model:
        """The values that these have in one sample."""
        return model_of(
            (table, tuple(self.column(key)[index] for key in keys), self.column(word)[index])
            for table, keys, word, _ in entries
        )


def model_of(values: Iterable[tuple[str, tuple[int, ...], int]]) -> Model:
    """From the table, the keys and the bits of each entry."""
    variables, tables = dict[str, int](), dict[str, dict[tuple[int, ...], int]]()
    for table, keys, bits in values:
        if keys:
            tables.setdefault(table, {})[keys] = bits
        else:
            variables[table] = bits
    return Model(variables, tables)
