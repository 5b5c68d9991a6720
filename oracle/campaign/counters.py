"""What a campaign counts. Its size does not grow with the number of programs."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, fields


def form_key(engine: str, form: str) -> str:
    """For the counters `covered` and `declined`."""
    return f"{form} on {engine}"


@dataclass
class Counters:
    # programs, mutants, instructions, looping, runs, discarded, passes_interpreted, allocations_checked,
    # ran_a_trace, took_a_side_exit, grew_a_side_trace, kept, and each verdict of certification
    totals: Counter[str] = field(default_factory=Counter)
    outcomes: Counter[str] = field(default_factory=Counter)  # of the runs that were compared
    discards: Counter[str] = field(default_factory=Counter)  # by reason
    compared: Counter[str] = field(default_factory=Counter)  # runs, by engine
    unsupported: Counter[str] = field(default_factory=Counter)  # programs, by engine
    covered: Counter[str] = field(default_factory=Counter)  # programs whose compared runs executed a form
    declined: Counter[str] = field(default_factory=Counter)  # programs with a form that is declined
    rules: Counter[str] = field(default_factory=Counter)  # firings

    def by_name(self) -> dict[str, Counter[str]]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def add(self, other: Counters) -> None:
        for mine, theirs in zip(self.by_name().values(), other.by_name().values(), strict=True):
            mine.update(theirs)

    def share(self, part: str, whole: str) -> float:
        return self.totals[part] / max(self.totals[whole], 1)

    @property
    def traps(self) -> int:
        return sum(count for outcome, count in self.outcomes.items() if outcome.startswith("trap"))
