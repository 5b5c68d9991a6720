"""`assay run` of a WebAssembly program. Standard output is the guest's, and so is the exit status."""

import argparse
import io
import os
import sys

from assay.bridges.wasm.load import Translation
from assay.cli.common import INTERRUPTED, Exit, note, print_json, usage_error
from assay.cli.running import call
from assay.fastimpl.config import Config
from assay.oracle.engine_spec import FOREIGN, EngineSpec
from assay.oracle.running import loaded_in_process
from assay.runtime.wasi.program import (
    START,
    has_entry,
    imports_only_wasi,
    link,
    run_in_turn,
    with_initialization,
)
from assay.runtime.wasi.settings import StandardStream, Wasi
from assay.spec.diagnostics import shown
from assay.spec.errors import ToolError
from assay.spec.run.assertions import Run
from assay.spec.run.judge import describe
from assay.spec.run.outcome import Ending, Observation

_EXITS = {Ending.VALUES: Exit.OK, Ending.TRAP: Exit.TRAPPED, Ending.NO_FUEL: Exit.INCONCLUSIVE}
_MOST_LISTED = 8


def is_program(translation: Translation, options: argparse.Namespace) -> bool:
    """A named function gets WASI too, unless the user takes charge of its setting."""
    if options.function is None:
        return True
    named = options.function.startswith("@") or options.function in translation.module.functions
    if not named and has_entry(translation, START):
        raise usage_error(
            f"the module has no function {shown(options.function)}; a program's arguments follow --"
        )
    return imports_only_wasi(translation) and not call.has_call_flags(options)


def _runs(translation: Translation, options: argparse.Namespace) -> list[Run]:
    if options.function is not None:
        return with_initialization(translation, call.requested_run(translation.module, options))
    call.refuse_call_flags(options)
    if not has_entry(translation, START):
        names = ", ".join(map(shown, sorted(translation.entries)[:_MOST_LISTED]))
        advice = f"name a function to call, such as {names}" if names else "nor anything else to call"
        raise usage_error(f"{options.file} exports no `{START}` without parameters or results; {advice}")
    return [Run(START)]


def _settings(options: argparse.Namespace, stdout: io.BytesIO, stderr: io.BytesIO) -> Wasi:
    """With `--json`, the report has standard output to itself."""
    streams: list[StandardStream] = [
        each.fileno() if each else None for each in (sys.stdin, sys.stdout, sys.stderr)
    ]
    if options.json:
        streams[1:] = (stdout, stderr) if options.function is None else (streams[2], streams[2])
    return Wasi(
        [options.file, *options.guest_args],
        env=dict(options.env),
        dirs=dict(options.dir),
        stdin=streams[0],
        stdout=streams[1],
        stderr=streams[2],
    )


def run_program(
    translation: Translation, spec: EngineSpec, config: Config, options: argparse.Namespace
) -> int:
    module, runs = translation.module, _runs(translation, options)
    captured = {"stdout": io.BytesIO(), "stderr": io.BytesIO()}
    system = link(translation, _settings(options, **captured))
    try:
        with loaded_in_process(module, spec, config) as program:
            outcome, status = run_in_turn(program.instantiate(system), runs)
    except KeyboardInterrupt:
        if spec.name in FOREIGN:
            os._exit(INTERRUPTED)  # without waiting for the code, which runs on a thread of its own
        raise
    if outcome.ending not in _EXITS:
        raise ToolError(outcome.reason)
    if options.function is not None and status is None:
        return call.report_call(module, runs[-1], Observation(outcome), options, None)

    status = _EXITS[outcome.ending] if status is None else status & 0xFF
    exited = outcome.ending is Ending.VALUES
    summary = f"exit {status}" if exited else describe(outcome, ())
    if options.json:
        ending = "exit" if exited else outcome.ending.json_name
        texts = {name: file.getvalue().decode(errors="backslashreplace") for name, file in captured.items()}
        print_json({"outcome": summary, "ending": ending, "trap": outcome.trap, "status": status, **texts})
    elif not exited:
        note(f"{outcome.location or options.file}: {summary}")
    return status
