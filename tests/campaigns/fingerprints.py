"""Print what this build of Assay makes of programs, to compare with another build's.

A line has digests of a generated program with its outcomes and of each compiler's machine code. Then
comes `?` for each run that the interpreter marks as depending on an open choice.
Run it as `python -m tests.campaigns.fingerprints [PROGRAMS]`.
"""

import sys
from hashlib import sha256

from assay.oracle.generate.program import generate
from assay.oracle.generate.settings import Settings
from assay.runtime.compiled import compile_image
from assay.spec.interpreter.program import SpecEngine
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import PoisonConstant
from assay.spec.ir.types import Kind
from assay.spec.text.printer import print_module


def digest(data):
    return sha256(data if isinstance(data, bytes) else data.encode()).hexdigest()[:12]


def marks(generated):
    """Which runs the interpreter marks, once the entry's last parameter is an open choice."""
    entry = generated.module.functions[generated.runs[0].function]
    for param in [each for each in entry.params if each.type.kind is Kind.INT][-1:]:
        param.replace_all_uses_with(Cursor(entry.entry.first).emit("freeze", PoisonConstant(param.type)))
    seen = SpecEngine(100_000).observe(generated.module, generated.runs)
    return "".join("?" if each.outcome.depends_on_choice else "." for each in seen)


def main(programs=200):
    all_marks = set()
    for index in range(programs):
        case = generate(1, index, Settings()).case()
        code = [compile_image(name, case.module).code for name in ("ref", "jit")]
        marked = marks(generate(1, index, Settings()))
        all_marks.update(marked)
        print(index, *map(digest, (print_module(case.asserted()), *code)), marked)
    if all_marks != {"?", "."}:
        sys.exit("the runs were all marked alike, so the marks were not compared")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
