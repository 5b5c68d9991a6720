"""`assay run` of a WebAssembly program. Standard output is the guest's, and so is the exit status."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from assay.bridges.wasm.load import Translation
from assay.cli.common import INTERRUPTED, Exit, note, print_json, usage_error
from assay.cli.running import call
from assay.oracle.engine_spec import FOREIGN, EngineSpec
from assay.runtime.engine_names import BUILT_IN
from assay.runtime.engines import load_program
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
from assay.spec.errors import ToolError, Unsupported
from assay.spec.ir.module import Module
from assay.spec.run.assertions import Run
from assay.spec.run.engine import Program
from assay.spec.run.judge import describe
from assay.spec.run.outcome import Ending, Observation

if TYPE_CHECKING:
    from assay.fastimpl.config import Config

_EXITS = {Ending.VALUES: Exit.OK, Ending.TRAP: Exit.TRAPPED, Ending.NO_FUEL: Exit.INCONCLUSIVE}
_MOST_LISTED = 8


@contextmanager
def _loaded(module: Module, spec: EngineSpec, config: Config | None) -> Iterator[Program]:
    """In this process, where its external calls can reach the streams. The safe subset cannot crash it."""
    if spec.name in BUILT_IN:
        yield load_program(spec.name, module, config, spec.on, spec.fuel, spec.memory_limit)
    elif spec.name in FOREIGN:
        from assay.oracle.foreign.engine import ForeignEngine

        try:
            engine = spec.make()
            assert isinstance(engine, ForeignEngine)
            with engine.loaded(module) as program:
                yield program
        except KeyboardInterrupt:
            os._exit(INTERRUPTED)  # without waiting for the code, which runs on a thread of its own
    else:
        raise Unsupported("an adapter takes external calls only as a script, so it cannot run a WASI program")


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
    translation: Translation, spec: EngineSpec, config: Config | None, options: argparse.Namespace
) -> int:
    module, runs = translation.module, _runs(translation, options)
    captured = {"stdout": io.BytesIO(), "stderr": io.BytesIO()}
    system = link(translation, _settings(options, **captured))
    with _loaded(module, spec, config) as program:
        outcome, status = run_in_turn(program.instantiate(system), runs)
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
