"""Running a translated module that imports nothing but WASI, on any engine that can make instances."""

from __future__ import annotations

from collections.abc import Sequence

from assay.bridges.wasm.binary.syntax import Sort
from assay.bridges.wasm.load import Translation
from assay.bridges.wasm.refusal import Cause, Refusal
from assay.runtime.wasi.abi import MODULE
from assay.runtime.wasi.linking import System, handler_for, incompatible
from assay.runtime.wasi.settings import Wasi
from assay.spec.diagnostics import shown
from assay.spec.errors import ProgramExit
from assay.spec.ir.types import Signature
from assay.spec.run.assertions import Run
from assay.spec.run.engine import Instance
from assay.spec.run.outcome import Ending, Outcome

START, _INITIALIZE = "_start", "_initialize"


def has_entry(translation: Translation, name: str) -> bool:
    return name in translation.entries and translation.module.functions[name].signature == Signature((), ())


def imports_only_wasi(translation: Translation) -> bool:
    return {each.module for each in translation.imports.values()} == {MODULE}


def with_initialization(translation: Translation, run: Run) -> list[Run]:
    """A library's `_initialize` comes before any other call."""
    prepares = has_entry(translation, _INITIALIZE) and run.function != _INITIALIZE
    return [Run(_INITIALIZE), run] if prepares else [run]


def link(translation: Translation, wasi: Wasi) -> System:
    """An import that WASI cannot supply is refused at its place in the file."""
    with translation.origin.reporting():
        for name, wanted in translation.imports.items():
            if wanted.module != MODULE:
                unknown = f"unknown import {shown(wanted.module)} {shown(wanted.name)}"
                raise Refusal(
                    Cause.UNLINKABLE, wanted.at, f"{unknown}: a program may import only from {MODULE}"
                )
            signature = translation.module.functions[name].signature
            if wanted.sort is not Sort.FUNCTION or handler_for(wanted.name, signature) is None:
                raise Refusal(Cause.UNLINKABLE, wanted.at, incompatible(wanted.name))
    return System(translation.module, wasi)


def run_in_turn(instance: Instance, runs: Sequence[Run]) -> tuple[Outcome, int | None]:
    """The outcome of the last call that was made, and the status if the program called `proc_exit`."""
    outcome = Outcome(Ending.VALUES)
    try:
        for run in runs:
            if outcome.ending is Ending.VALUES:
                outcome = instance.call(run.function, run.args)
    except ProgramExit as ended:
        return outcome, ended.status
    return outcome, None
