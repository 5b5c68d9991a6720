"""The whole harvest: gather expressions, search the heaviest, and give the rules that were proved."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from assay.oracle.harvest.expressions import Expression, Found
from assay.oracle.harvest.generalise import best_rule
from assay.runtime.processes import run_jobs

_EACH_SHAPE = 3  # choices of constants, so that one common shape does not crowd out the rest


class Harvested(NamedTuple):
    name: str
    rule: str
    weight: int  # of the expressions that led to it


def heaviest(weights: Counter[Found], most: int) -> list[Found]:
    chosen, shapes = [], Counter[Expression]()
    for found, _ in weights.most_common():
        shapes[found.expression] += 1
        if shapes[found.expression] <= _EACH_SHAPE:
            chosen.append(found)
    return chosen[:most]


def harvest(
    weights: Counter[Found], chosen: Sequence[Found], seconds: float, jobs: int, advance: Callable[[], None]
) -> list[Harvested]:
    """The heaviest rule first."""
    rules = Counter[str]()
    for index, rule in run_jobs([partial(best_rule, each, seconds) for each in chosen], jobs):
        if rule is not None:
            rules[rule] += weights[chosen[index]]
        advance()
    ranked = sorted(rules.items(), key=lambda each: (-each[1], each[0]))
    return [Harvested(f"harvested_{place}", *each) for place, each in enumerate(ranked, 1)]
