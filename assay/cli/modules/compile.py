"""`assay compile`: compile a module, and write one stage of it or report on the compilation.

What is emitted goes to standard output or to a file. Reports go to standard error, unless they are all
that was asked for.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable

from assay.bridges.loading import load_module
from assay.cli.arguments import add_output_flag, add_sanitize_flag, unknown_name
from assay.cli.common import Exit, add_json_flag, note, print_json, usage_error
from assay.cli.modules.compile_report import remark_json, remark_line, stats_json, stats_lines
from assay.cli.modules.output import deliver, refuse_overwriting
from assay.cli.proving.validation import add_validation_flags, validate
from assay.cli.rule_flags import add_rule_flags, load_user_rules
from assay.fastimpl.config import Config, Stats
from assay.fastimpl.objects.files import header_path, is_foreign_header, write_object
from assay.fastimpl.passes.pipeline import PASSES, schedule
from assay.runtime.compilation_stages import EVERY_PASS, compile_to_stage, printing_after
from assay.runtime.compiled import MACHINES, options_for
from assay.spec.ir.module import Module
from assay.spec.sanitize import sanitize

_JIT_ONLY = ("passes", "print_after", "remarks", "rules", "check_passes", "validate")


def _pass_names(text: str, *others: str) -> tuple[str, ...]:
    names = tuple(filter(None, (name.strip() for name in text.split(","))))
    for name in names:
        if name not in PASSES and name not in others:
            raise unknown_name(name, "pass", (*PASSES, *others))
    return names


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a module, or - for standard input")
    add("--engine", choices=("ref", "jit"), default="jit", help="the compiler (default: %(default)s)")
    add(
        "--emit",
        choices=("opt", "linear", "asm", "obj"),
        help="the optimised IR, the linear buffer, assembly, or an ELF object with a C header beside it"
        " (default: obj if OUT ends in .o, and otherwise asm)",
    )
    add(
        "--on", choices=MACHINES, default="unicorn", help="compile as for this machine (default: %(default)s)"
    )
    add_output_flag(parser)
    add_sanitize_flag(parser)
    add(
        "--passes",
        type=_pass_names,
        metavar="LIST",
        help=f"run only these, in this order, separated by commas: {', '.join(PASSES)}",
    )
    add(
        "--print-after",
        type=lambda text: _pass_names(text, EVERY_PASS),
        action="extend",
        metavar="PASS",
        help=f"show the IR after this pass, or with `{EVERY_PASS}` after each that changes it; repeatable",
    )
    add("--check-passes", action="store_true", help="verify the IR and the cached analyses after each pass")
    add("--stats", action="store_true", help="report sizes, times, and how often each rule fired")
    add("--remarks", action="store_true", help="say, by source line, what became of each check and why")
    add_rule_flags(parser)
    add_json_flag(parser)
    add_validation_flags(parser)


def _stage_to_emit(options: argparse.Namespace) -> str | None:
    """None if only reports are wanted."""
    if options.emit:
        stage: str = options.emit
        return stage
    if options.output is not None:
        return "obj" if options.output.endswith(".o") else "asm"
    return None if options.stats or options.remarks or options.print_after or options.validate else "asm"


def _check_usage(options: argparse.Namespace, stage: str | None) -> None:
    if options.engine == "ref":
        for name in _JIT_ONLY:
            if getattr(options, name) not in (None, False):
                raise usage_error(f"--{name.replace('_', '-')} needs --engine jit")
        if stage in ("opt", "linear"):
            raise usage_error(f"the reference compiler has no `{stage}` stage; it emits asm or obj")
    written = [] if options.output in (None, "-") else [options.output]
    if stage == "obj":
        if options.on == "native":
            raise usage_error("an object file is for any x86-64 host, so it takes no --on native")
        if not written:
            raise usage_error("--emit obj writes two files, so it needs -o OUT")
        if options.output.endswith(".h"):
            raise usage_error("OUT cannot end in .h, which is the header's name")
        written.append(header_path(options.output))
    for path in written:
        refuse_overwriting(options.file, path)
    if stage == "obj" and is_foreign_header(written[-1]):  # the user never named this file
        raise usage_error(f"the header would overwrite {written[-1]}, which Assay did not write")


def _config(options: argparse.Namespace, module: Module, show: Callable[[str, str], None]) -> Config:
    config = Config(
        options_for(options.on),
        passes=options.passes,
        rules=load_user_rules(options),
        checking=options.check_passes,
        stats=Stats() if options.stats else None,
        remarks=[] if options.remarks else None,
    )
    wanted = set(options.print_after or ())
    if not wanted:
        return config
    for name in sorted(wanted - {EVERY_PASS} - {each.name for each in schedule(config, module.stage)}):
        raise usage_error(f"the pass `{name}` does not run, so there is nothing to print after it")
    return printing_after(wanted, config, show)


def run(options: argparse.Namespace) -> int:
    stage = _stage_to_emit(options)
    _check_usage(options, stage)
    module = load_module(options.file)
    if options.sanitize:
        module = sanitize(module)
    tell = print if stage is None else note
    report: dict[str, object] = {"engine": options.engine, "emit": stage, "paths": []}
    dumps: list[dict[str, str]] = []

    def show(name: str, text: str) -> None:
        if options.json:
            dumps.append({"pass": name, "text": text})
        else:
            tell(f"; after {name}\n{text}")

    config = _config(options, module, show)
    code = Exit.OK
    if options.validate:
        code, validation = validate(module, config, options, tell)
        report |= validation
    if code is Exit.FAILED:  # what is known to be wrong is not written
        if options.json:
            print_json(report)
        return code
    result = compile_to_stage(module, options.engine, stage, config)
    image = None if isinstance(result, str) else result
    if stage == "obj":
        assert image is not None
        report["paths"] = write_object(module, image, options.output)
    elif stage is not None:
        from assay.fastimpl.x86.listing import listing

        report |= deliver(result if isinstance(result, str) else listing(result), options)
    if options.json:
        if options.print_after:
            report["after"] = dumps
        if config.remarks is not None:
            report["remarks"] = list(map(remark_json, config.remarks))
        if config.stats is not None:
            report["stats"] = stats_json(config.stats, module, image)
        print_json(report)
        return code
    for remark in config.remarks or ():
        tell(remark_line(remark))
    for line in () if config.stats is None else stats_lines(config.stats, module, image):
        tell(line)
    return code
