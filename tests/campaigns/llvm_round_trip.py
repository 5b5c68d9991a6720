"""Generated programs, exported to LLVM IR and read back, must do what they did before.

    python -m tests.campaigns.llvm_round_trip [--count 200] [--seed 1] [--prove SECONDS]

Each export checks its results, calls and memory against the original's runs. The reader has no `longjmp`,
so the first run that traps ends the program, with the kind of trap as its status.

With `--prove`, `equiv` compares each function with what was read back, in both directions. The programs then
have no memory and no calls, since the export lays those out in its own way.
"""

import argparse
import re
import sys
from collections import Counter

from assay.bridges.export.plan import Plan, status_of
from assay.bridges.export.standalone import self_checking
from assay.bridges.llvm.export import vectors
from assay.bridges.llvm.export.module import export_llvm
from assay.bridges.llvm.read.load import read_module
from assay.bridges.llvm.translate.program import translate_program
from assay.oracle.generate.program import generate
from assay.oracle.generate.settings import Settings
from assay.proofs.equiv.compare import compare
from assay.runtime.libc import Libc
from assay.spec.errors import AssayError, ProgramExit
from assay.spec.features import features_of
from assay.spec.interpreter.program import Interpreter
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Constant, Function
from assay.spec.ir.module import Module
from assay.spec.ir.types import I64, VOID
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.outcome import Ending
from assay.spec.run.record import recorded
from assay.spec.verify.module import verify

TRAPPED, UNROLL = 64, 4
JUMPS = f"""
declare void @exit(i32)
define i32 @_setjmp(ptr %buffer) {{
  ret i32 0
}}
define void @_longjmp(ptr %buffer, i32 %value) {{
  %kind = load i32, ptr @status
  %status = add i32 %kind, {TRAPPED}
  call void @exit(i32 %status)
  unreachable
}}
"""


def round_trip(seed, index):
    """What went wrong, or None."""
    case, runs = generate(seed, index, Settings(size=60)).case(), []
    for run, expected in zip(case.runs, case.expected, strict=True):
        runs.append(recorded(case.module, run, expected))
        if expected.outcome.ending is not Ending.VALUES:
            break
    harness, steps = self_checking(case.module, runs)
    wanted = next((TRAPPED + each.status for each in steps if each.status), 0)
    text = re.sub(r"^declare .*@_(set|long)jmp.*", "", export_llvm(harness, steps=steps), flags=re.MULTILINE)
    try:
        module = translate_program(read_module((text + JUMPS).encode(), "export.ll"), "main").module
        verify(module)
        outcome = Interpreter(module).instantiate(Libc({})).call("main", [])
    except ProgramExit as ended:
        return None if ended.status == wanted else f"status {ended.status}, not {wanted}"
    except AssayError as error:
        return str(error)
    return None if outcome.values == (wanted,) else f"{outcome}, not {wanted}"


def trapping(function):
    """Give the export's `@trap` a body that traps in the way that its argument names."""
    function.external, entry = False, function.add_block("entry")
    blocks = {kind: function.add_block() for kind in TrapKind if kind is not TrapKind.STACK}
    for kind, block in blocks.items():
        Cursor(block).emit("trap", attr=kind, type=VOID)
    cases = tuple(map(status_of, blocks))
    Cursor(entry).emit(
        "switch", function.params[0], blocks[TrapKind.USER], *blocks.values(), attr=cases, type=VOID
    )


def read_back(module, name):
    """A module in which this function calls its export, with the original's signature."""
    original, text = module.functions[name], export_llvm(module)
    exported = Plan(module, vectors.has_form).names
    (own,) = (spelt for function, spelt in exported.items() if function.name == name)
    text = re.sub(
        r"^define internal (void @trap\(.*\)).*\n(?s:.*?)^}", r"declare \1", text, flags=re.MULTILINE
    )
    found = Module()
    found.functions = translate_program(read_module(text.encode(), "export.ll"), own).module.functions
    if "trap" in found.functions:
        trapping(found.functions["trap"])
    wrapper = found.functions[name] = Function(name, original.signature)
    at = Cursor(wrapper.add_block("entry"))
    results = at.emit("call", found.functions[own], Constant(I64, 0), *wrapper.params).results
    typed = zip(results, original.signature.results, strict=True)
    at.emit(
        "ret", *(x if x.type is type else at.emit("bitcast", x, type=type) for x, type in typed), type=VOID
    )
    verify(found)
    return found


def is_kept_whole(module):
    """An export may define more of an `.unchecked` operation, and of a division of poison."""
    opcodes = {
        each.op.opcode.name for function in module.functions.values() for each in function.instructions()
    }
    return "unchecked" not in features_of(module) and opcodes.isdisjoint(("sdiv", "udiv", "srem", "urem"))


def refinements(seed, index, seconds):
    """Each direction's report."""
    module = (
        generate(seed, index, Settings(size=25, features=frozenset(("loops", "floats", "unchecked"))))
        .case()
        .module
    )
    for name in module.functions:
        back = read_back(module, name)
        yield "export refines original", compare(module, back, name, UNROLL, seconds)
        if is_kept_whole(module):
            yield "original refines export", compare(back, module, name, UNROLL, seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--prove", type=float, metavar="SECONDS")
    options, counts, problems = parser.parse_args(), Counter(), 0
    for index in range(options.first, options.first + options.count):
        if options.prove:
            reports = list(refinements(options.seed, index, options.prove))
            counts.update(f"{direction}: {report.verdict}" for direction, report in reports)
            problem = next(
                (f"{x}: {report.counterexample}" for x, report in reports if report.counterexample), None
            )
        else:
            problem = round_trip(options.seed, index)
            counts["failed" if problem else "same"] += 1
        if problem:
            problems += 1
            print(f"program {index}: {problem}", flush=True)
    print(dict(sorted(counts.items())))
    return int(problems > 0)


if __name__ == "__main__":
    sys.exit(main())
