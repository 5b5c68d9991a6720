"""When baseline code is hot enough to optimise."""

from typing import NamedTuple


class Thresholds(NamedTuple):
    """A function's counter estimates the instructions that it has executed.

    Optimising an instruction takes about as long as executing it a hundred thousand times, so a function
    is hot once it has cost about as much to run as it would to optimise.
    """

    per_instruction: int = 60_000
    fixed: int = 2_000_000
    through_cache: bool = False  # the code is saved and loaded again between calls, to test that

    def entry(self, size: int) -> int:
        return self.fixed + self.per_instruction * size

    def loop(self, size: int, depth: int) -> int:
        """Higher, so that a function with short loops is replaced at its entry, and a nest at its top."""
        return self.entry(size) * (2 + depth) // 2


NORMAL = Thresholds()
# Every transition happens within the few rounds of a generated program.
STRESS = Thresholds(per_instruction=1, fixed=0, through_cache=True)
MODES = {"tiered": NORMAL, "stress": STRESS}
