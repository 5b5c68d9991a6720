"""Running LLVM IR. Without a function it runs `main`, whose output and exit status are the command's."""

import argparse
import io
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from hashlib import sha256

from assay.bridges.llvm.explain import explain, reason, where_it_ended
from assay.bridges.llvm.read.load import read_module
from assay.bridges.llvm.translate.program import translate_program
from assay.bridges.loading import Source
from assay.cli.common import Exit, note, print_json, usage_error
from assay.cli.running import call
from assay.runtime.libc import Libc
from assay.runtime.undef_uses import first_undef_use
from assay.runtime.wasi.program import run_in_turn
from assay.spec.diagnostics import closest
from assay.spec.errors import ToolError
from assay.spec.interpreter.explain import Explanation, location_json
from assay.spec.interpreter.program import InterpretedInstance
from assay.spec.ir.module import Module
from assay.spec.ir.types import I32, I64
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.assertions import Run
from assay.spec.run.data import Marker
from assay.spec.run.engine import Program
from assay.spec.run.judge import describe
from assay.spec.run.outcome import Ending

_EXITS = {Ending.TRAP: Exit.TRAPPED, Ending.UNDEFINED: Exit.UNDEFINED, Ending.NO_FUEL: Exit.INCONCLUSIVE}
Loader = Callable[[Module], AbstractContextManager[Program]]


def run_llvm(source: Source, options: argparse.Namespace, load: Loader, *, checks: bool) -> int:
    """With `checks`, the engine is the interpreter, and notices undefined behaviour."""
    syntax, entry = read_module(source.data, source.name), (options.function or "main").removeprefix("@")
    defined = {name.strip('"'): name for name, function in syntax.functions.items() if function.blocks}
    if entry.strip('"') not in defined:
        raise usage_error(
            f"the module defines no function @{entry}", (near := closest(entry, defined)) and f"@{near}"
        )
    words = [os.fsencode(each) for each in (options.file, *getattr(options, "guest_args", ()))]
    translate = partial(translate_program, syntax, defined[entry.strip('"')], words, checks=checks)
    program = translate()
    module = program.module
    module.digest = sha256(repr((source.name, entry, words, checks)).encode() + source.data).hexdigest()
    if options.function is not None:
        run = call.requested_run(module, options)
    elif (params := module.functions[entry].signature.params) == (I32, I64)[: len(params)]:
        run = Run(entry, (len(words), program.arguments)[: len(params)])
    else:
        raise usage_error(
            "@main takes other parameters than `argc` and `argv`; name it, and give its arguments"
        )
    captured = {"stdout": io.BytesIO(), "stderr": io.BytesIO()}
    libc = Libc(captured if options.json else {"stdout": sys.stdout.buffer, "stderr": sys.stderr.buffer})
    with load(module) as loaded:
        instance = loaded.instantiate(libc)
        outcome, status = run_in_turn(instance, [run])
    if outcome.ending is Ending.CRASH:
        raise ToolError(outcome.reason)
    explanation = (
        Explanation(instance, outcome)
        if isinstance(instance, InterpretedInstance) and status is None
        else None
    )
    why = libc.fault or (reason(explanation) if explanation else outcome.reason)
    undefined = (
        outcome.ending is Ending.UNDEFINED
        or bool(libc.fault)
        or (checks and outcome.trap is TrapKind.SIGNATURE)
    )
    is_main, remarks = options.function is None, []
    ended = outcome.ending is not Ending.NO_FUEL
    if checks and ended and isinstance(instance, InterpretedInstance) and instance.observed_choice:
        use = first_undef_use(lambda bits: translate(undef_bits=bits).module, run, list(captured))
        if use and use.is_undefined:
            undefined, why, explanation, outcome = True, use.reason, use.explanation, use.explanation.outcome
        elif use:
            remarks = [f"note: {use.reason}; this run took zeros", *where_it_ended(syntax, use.explanation)]
    if is_main and Marker.POISON in outcome.values:
        undefined, why = True, "@main returns poison"
    elif is_main and status is None and outcome.ending is Ending.VALUES:
        status = next((each & 0xFF for each in outcome.values if isinstance(each, int)), 0)
    types = module.functions[run.function].signature.results
    summary = "ub" if undefined else describe(outcome, types) if status is None else f"exit {status}"
    lines = list(explain(syntax, explanation, why, undefined)) if explanation else []
    code = Exit.UNDEFINED if undefined else _EXITS.get(outcome.ending, Exit.OK) if status is None else status
    if options.json:
        ending = "ub" if undefined else outcome.ending.json_name if status is None else "exit"
        texts = {name: file.getvalue().decode(errors="backslashreplace") for name, file in captured.items()}
        details = {
            "reason": why or None,
            "location": location_json(outcome.location),
            "explanation": lines + remarks,
        }
        print_json({"outcome": summary, "ending": ending, "status": code, **details, **texts})
        return code
    sys.stdout.buffer.flush()
    if not is_main:
        print(summary, flush=True)
    if not lines and status is None and (is_main or outcome.location):
        lines = [f"{outcome.location or options.file}: {summary}" + f": {libc.fault}" * bool(libc.fault)]
    for line in lines + remarks:
        note(line)
    return code
