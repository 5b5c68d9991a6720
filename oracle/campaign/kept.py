"""The programs that reached something new in an outside compiler. Each file's first line says what."""

from pathlib import Path
from typing import NamedTuple

from assay.oracle.generate.random_source import RandomSource
from assay.spec.files import write_atomically
from assay.spec.text.source import read_text

_OPENING = "; first to reach: "


class Reached(NamedTuple):
    items: frozenset[str]
    program: str


class Kept:
    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        self._paths: list[str] = []
        self.reached: set[str] = set()
        for path in map(str, sorted(self._folder.glob("*.air"))):
            if (line := read_text(path).partition("\n")[0]).startswith(_OPENING):
                self._paths.append(path)
                self.reached.update(line.removeprefix(_OPENING).split())

    def offer(self, name: str, reached: Reached) -> bool:
        """Whether it was kept."""
        if new := reached.items - self.reached:
            self._folder.mkdir(parents=True, exist_ok=True)
            path = str(self._folder / f"{name}.air")
            write_atomically(path, f"{_OPENING}{' '.join(sorted(new))}\n\n{reached.program}")
            self._paths.append(path)
            self.reached |= new
        return bool(new)

    def parent(self, rng: RandomSource) -> str:
        """A path, if there is any. Later programs reached rarer things, and are chosen more often."""
        count = len(self._paths)
        return self._paths[max(rng.below(count), rng.below(count))] if count else ""
