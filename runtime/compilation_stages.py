"""The stages of a compilation as text, for people to read."""

from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import compress

from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config
from assay.fastimpl.passes.manager import BrokenPass
from assay.fastimpl.x86.backend import dump_module
from assay.runtime.compiled import compile_image
from assay.spec.abi.image import Image, Options
from assay.spec.errors import ToolError
from assay.spec.ir.module import Module
from assay.spec.run.judge import defined_runs
from assay.spec.text.printer import print_module

EVERY_PASS = "all"


def _printed(module: Module) -> str:
    """Optimising may define what was poison or undefined, so those assertions are left out."""
    return print_module(module, list(compress(module.runs, defined_runs(module.runs, without_poison=True))))


def printing_after(passes: Collection[str], config: Config, show: Callable[[str, str], None]) -> Config:
    """`show` gets a pass's name and the IR after it. `EVERY_PASS` stands for each that changes the IR."""

    def after_pass(name: str, module: Module) -> None:
        if name in passes or EVERY_PASS in passes:
            show(name, _printed(module))

    return replace(config, after_pass=after_pass, after_unchanged=set(passes) != {EVERY_PASS})


def compile_to_stage(module: Module, engine: str, stage: str | None, config: Config) -> Image | str:
    """The text of the stage `opt` or `linear`, or else the image."""
    try:
        if stage == "opt":
            return _printed(optimise(module, config))
        if stage == "linear":
            return dump_module(optimise(module, config), config)
        if stage == "obj":  # it may run on another machine
            config = replace(config, options=Options(features=frozenset()))
        return compile_image(engine, module, config)
    except BrokenPass as error:
        raise ToolError(str(error)) from error
