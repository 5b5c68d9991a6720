"""`assay run`: one call on one engine, or a file's assertions."""

import argparse
import os
from dataclasses import replace
from functools import partial

from assay.bridges.loading import Format, module_from, read_source, translation_from
from assay.cli.arguments import add_sanitize_flag, byte_count
from assay.cli.common import add_json_flag, usage_error
from assay.cli.engine_flags import add_engine_flags, engine_specs
from assay.cli.rule_flags import add_rule_flags, jit_config
from assay.cli.running import call
from assay.cli.running.verdict_report import VerdictReport
from assay.cli.tracing import add_tracing_flags, run_traced
from assay.fastimpl.config import Config
from assay.fastimpl.tiers import thresholds
from assay.oracle.assertions import check_source
from assay.oracle.engine_spec import EngineSpec
from assay.oracle.engines import engine_for
from assay.oracle.running import loaded_in_process, observe_call
from assay.runtime.compiled import best_machine
from assay.runtime.engine_names import BUILT_IN
from assay.spec.diagnostics import shown
from assay.spec.interpreter.program import DEFAULT_FUEL
from assay.spec.ir.module import Module
from assay.spec.sanitize import sanitize


def _granted_directory(word: str) -> tuple[str, str]:
    host, separator, guest = word.partition("::")
    if separator and not guest:
        raise argparse.ArgumentTypeError(f"{shown(word)} has no name after `::`")
    if not os.path.isdir(host):
        raise argparse.ArgumentTypeError(f"{shown(host)} is not a directory")
    return guest or host, host


def _variable(word: str) -> tuple[str, str]:
    name, separator, value = word.partition("=")
    if not name or not separator:
        raise argparse.ArgumentTypeError(f"{shown(word)} is not NAME=VALUE")
    return name, value


def configure(parser: argparse.ArgumentParser) -> None:
    call.add_call_arguments(parser)
    add_engine_flags(parser, repeatable=False, on=best_machine(), default="jit")
    parser.add_argument(
        "--memory-limit",
        type=byte_count,
        metavar="SIZE",
        help="the most memory for the module's spaces and globals, as in 256M; growth past it gives -1",
    )
    parser.add_argument(
        "--eager", action="store_true", help="optimise every function before the program starts"
    )
    parser.add_argument("--no-cache", action="store_true", help="neither read nor write the code cache")
    parser.add_argument(
        "--dir",
        type=_granted_directory,
        action="append",
        default=[],
        metavar="HOST[::GUEST]",
        help="let a WASI program read and write under this directory, which it sees as GUEST; repeatable",
    )
    parser.add_argument(
        "--env",
        type=_variable,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="give a WASI program this environment variable; repeatable",
    )
    add_rule_flags(parser)
    add_sanitize_flag(parser)
    add_tracing_flags(parser)
    add_json_flag(parser)
    parser.set_defaults(guest_args=[])
    parser.epilog = "A program of WebAssembly or LLVM IR gets whatever follows -- as its arguments."


def _call(module: Module, spec: EngineSpec, config: Config, options: argparse.Namespace) -> int:
    if spec.name == "spec":
        return call.interpret_call(module, options, spec.fuel or DEFAULT_FUEL, memory_limit=spec.memory_limit)
    run, answers = call.requested_run(module, options), call.Answers(module, options)
    seen = observe_call(module, run, spec, config, answers, options.show_memory)
    return call.report_call(module, run, seen, options, None)


def run(options: argparse.Namespace) -> int:
    spec, *others = engine_specs(options, ["jit"])
    if others:
        raise usage_error("`assay run` takes one engine; `assay test` takes several")
    if options.timeout is not None and spec.name in BUILT_IN:
        raise usage_error(f"--timeout does not limit the {spec.name} engine; --fuel does")
    if options.memory_limit is not None and spec.name not in BUILT_IN:
        raise usage_error(f"--memory-limit limits only the engines {', '.join(BUILT_IN)}")
    spec = spec._replace(memory_limit=options.memory_limit)
    config = jit_config(options, [spec])
    if spec.name == "jit" and (spec.mode or not (options.eager or config.rules)):
        config = replace(config, tiers=thresholds.MODES[spec.mode or "tiered"], cache=not options.no_cache)
    return run_traced(partial(_run, options), spec, config, options)


def _run(options: argparse.Namespace, spec: EngineSpec, config: Config) -> int:
    source = read_source(options.file)
    prepare = sanitize if options.sanitize else None
    is_wasm = source.format in (Format.WASM, Format.WAT)
    if options.guest_args and (options.function is not None or not (is_wasm or source.is_llvm)):
        # Then -- only ends the options.
        first = [] if options.function is None else [options.function]
        words = [*first, *options.args, *options.guest_args]
        options.function, options.args, options.guest_args = words[0], words[1:], []
    if is_wasm:
        from assay.cli.running.wasi_run import is_program, run_program

        translation = translation_from(source)
        if is_program(translation, options):
            return run_program(translation, spec, config, options)
    if options.dir or options.env:
        raise usage_error("--dir and --env are for a WebAssembly module that runs with WASI")
    if source.is_llvm and not call.has_call_flags(options):
        from assay.cli.running.llvm_run import run_llvm

        load = partial(loaded_in_process, spec=spec, config=config)
        checks = spec.name == "spec" or prepare is not None
        return run_llvm(
            source, options, lambda module: load(prepare(module) if prepare else module), checks=checks
        )
    if is_wasm:
        return _call(translation.module, spec, config, options)
    if options.function is not None:
        module = module_from(source)
        return _call(prepare(module) if prepare else module, spec, config, options)
    call.refuse_call_flags(options)
    report = VerdictReport(options.json)
    for engine, verdicts in check_source(source, [engine_for(spec, config)], prepare):
        report.add(engine, verdicts)
    return report.finish()
