"""The faults, read from `bank/AREA.toml`. `with FAULTS[name].on():` switches one on.

A table's name is the fault's. Its keys:

    about            the mistake, in a line
    file, old, new   the replacement, as `planting.replacing` takes it
    engine           the one that it spoils; `jit` by default
    known            the function of `known-miscompiles/back-end.air` whose mistake it is, if any
    witness          a module with assertions, which that engine then gets wrong; by default that function
    machine          `native` for a fault in what unicorn lacks: guard pages and AVX
    variant          how the engine is set up for the witness; `standard` by default

Each rule of `known-miscompiles/wrong.rules` is a fault too, whose witness is its namesake in `folds.air`.
"""

import re
import tomllib
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from assay.fastimpl.rewrite.library import load_rules
from assay.oracle.engine_spec import EngineSpec
from assay.oracle.generate.expect import Generated
from assay.oracle.triage.oracles import Subject, Variant
from assay.spec.text.parser import parse_module
from tests.faults.planting import adding_rule, replacing

_HERE = Path(__file__).parent
_KNOWN = _HERE.parent / "known-miscompiles"

# These add only poison or undefined behaviour, which machine code need not show.
ONLY_UNDEFINED = frozenset(("llvm_21242", "llvm_23757", "llvm_112666", "llvm_60906"))
# Its input is poison, so `folds.air` has no function for it.
_POISON_CONDITION = """
;! run @f(0) => poison
func @f(%x: i8) -> i8 {
entry:
  %a = srem i8 %x, 42
  %b = srem i8 %x, 3
  %r = select i8 poison, %a, %b
  ret %r
}
"""


@dataclass(frozen=True)
class Fault:
    name: str
    area: str
    about: str
    on: Callable[[], AbstractContextManager]
    witness: str
    engine: str = "jit"
    variant: str = "standard"
    known: str = ""
    machine: str = "unicorn"

    @property
    def spec(self):
        name, _, mode = self.engine.partition(":")
        return EngineSpec(name, on=self.machine, mode=mode)

    def subject(self):
        """The engine, set up for the witness. Its `config` is the compiler's."""
        return Subject(self.spec, variant=Variant(self.variant))

    def case(self):
        """The witness, with the interpreter's outcomes."""
        module = parse_module(self.witness, self.name)
        return Generated(module, module.runs).case()


def _excerpt(file, function):
    """A function of a known file, with its assertions, and the spaces and callees that it names."""
    parts = (_KNOWN / file).read_text(encoding="utf-8").split("\n\n")
    named = {found[1]: part for part in parts if (found := re.search(r"^(?:func|space) (@\w+)", part, re.M))}
    mentioned = set(re.findall(r"@\w+", named[f"@{function}"]))
    return "\n\n".join(part for name, part in named.items() if name in mentioned) + "\n"


def _replacement(name, area, about, file, old, new, witness=None, **rest):
    witness = witness or _excerpt("back-end.air", rest["known"])
    return Fault(name, area, about, partial(replacing, file, old, new), witness, **rest)


def _faults():
    for rule in load_rules(_KNOWN / "wrong.rules"):
        witness = _POISON_CONDITION if rule.name == "llvm_60906" else _excerpt("folds.air", rule.name)
        about = "A rewrite that a real compiler got wrong."
        yield Fault(rule.name, "known-rules", about, partial(adding_rule, rule), witness)
    for path in sorted((_HERE / "bank").glob("*.toml")):
        for name, fields in tomllib.loads(path.read_text(encoding="utf-8")).items():
            yield _replacement(name, path.stem, **fields)


ALL = tuple(_faults())
FAULTS = {fault.name: fault for fault in ALL}
