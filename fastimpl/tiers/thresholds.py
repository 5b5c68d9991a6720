"""When baseline code is hot enough to optimise."""

from typing import Final, NamedTuple

_MOST_WEIGHT: Final = 40  # of one round: a long body is mostly branches not taken


class Thresholds(NamedTuple):
    """A function's counter estimates the instructions that it has executed.

    Optimising an instruction takes about as long as executing it a hundred thousand times, so a function
    is hot once it has cost about as much to run as it would to optimise.

    Under `stress` a counter counts rounds instead, and the limits are a few, varying with the function's
    size. The code is also saved and loaded again between calls. Short tests then meet every transition.
    """

    per_instruction: int = 60_000
    fixed: int = 2_000_000
    stress: bool = False

    def weight(self, instructions: int) -> int:
        """Of one call or one round, with so many instructions outside inner loops."""
        return 1 if self.stress else min(instructions, _MOST_WEIGHT)

    def limit(self, size: int, depth: int) -> int:
        """For the entry, at depth 0, or a loop's header.

        It rises with depth, so a function with short loops is replaced at its entry, and a nest at its top.
        """
        if self.stress:
            return 1 + size * (1 + depth) % 5
        return (self.fixed + self.per_instruction * size) * (2 + depth) // 2


NORMAL = Thresholds()
MODES = {"tiered": NORMAL, "stress": Thresholds(stress=True)}
