"""Generated programs, exported to LLVM IR and read back, must do on the interpreter what they did before.

    python -m tests.campaigns.llvm_round_trip [--count 200] [--seed 1]

Each export checks its results, calls and memory against the original's runs. The reader has no `longjmp`,
so the first run that traps ends the program, with the kind of trap as its status.
"""

import argparse
import re
import sys
from collections import Counter

from assay.bridges.export.standalone import self_checking
from assay.bridges.llvm.export.module import export_llvm
from assay.bridges.llvm.read.load import read_module
from assay.bridges.llvm.translate.program import translate_program
from assay.oracle.generate.program import generate
from assay.oracle.generate.settings import Settings
from assay.runtime.libc import Libc
from assay.spec.errors import AssayError, ProgramExit
from assay.spec.interpreter.program import Interpreter
from assay.spec.run.outcome import Ending
from assay.spec.run.record import recorded
from assay.spec.verify.module import verify

TRAPPED = 64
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


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options, counts = parser.parse_args(), Counter()
    for index in range(options.count):
        if problem := round_trip(options.seed, index):
            print(f"program {index}: {problem}", flush=True)
        counts["failed" if problem else "same"] += 1
    print(dict(counts))
    return int(counts["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
