"""The programs of a campaign. Each depends on nothing but the seed, its number and the settings."""

from dataclasses import dataclass

from assay.oracle.generate.expect import Generated
from assay.oracle.generate.mutate import mutant
from assay.oracle.generate.program import generate, rng_for
from assay.oracle.generate.settings import Settings

_MUTANTS = 30  # percent of programs, where there is a corpus


@dataclass(frozen=True)
class Source:
    """`corpus` has the name and text of each module to mutate."""

    seed: int
    settings: Settings
    corpus: tuple[tuple[str, str], ...] = ()

    def parent(self, number: int) -> tuple[str, str] | None:
        rng = rng_for(self.seed, number, "parent")
        return rng.choice(self.corpus) if self.corpus and rng.percent(_MUTANTS) else None

    def is_mutant(self, number: int) -> bool:
        return self.parent(number) is not None

    def program(self, number: int) -> Generated:
        if parent := self.parent(number):
            return mutant(rng_for(self.seed, number), *parent, self.settings)
        return generate(self.seed, number, self.settings)

    def origin(self, number: int) -> str:
        parent = self.parent(number)
        mutated = f", a mutant of {parent[0]}" if parent else ""
        return f"program {number} of seed {self.seed} at size {self.settings.size}{mutated}"
