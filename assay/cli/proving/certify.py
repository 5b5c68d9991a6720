"""`assay certify`: does the machine code of each function refine its IR?"""

from __future__ import annotations

import argparse

from assay.bridges.loading import load_module
from assay.cli.common import usage_error
from assay.cli.proving import functions
from assay.cli.rule_flags import add_rule_flags, load_user_rules
from assay.fastimpl.config import Config
from assay.fastimpl.tiers.code import TieredCode
from assay.fastimpl.tiers.thresholds import NORMAL
from assay.proofs.certify.image import Certifier
from assay.proofs.core.solving.solver import Query
from assay.proofs.report import Kind, Report
from assay.runtime.compiled import MACHINES, best_machine, compile_image, options_for
from assay.runtime.engine_names import COMPILERS
from assay.spec.abi.image import Options


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a module, or - for standard input")
    add("--engine", choices=COMPILERS, default="jit", help="the compiler (default: %(default)s)")
    add(
        "--baseline",
        action="store_true",
        help="compile without the optional instructions, as for an object file",
    )
    add("--on", choices=MACHINES, help="compile as for this machine (default: native, if this one can)")
    add("--interruptible", action="store_true", help="compile as for a run with a time limit")
    add("--tiered", action="store_true", help="certify the baseline code, and all that takes over from it")
    add_rule_flags(parser)
    functions.add_flags(parser, "certify")


def run(options: argparse.Namespace) -> int:
    if (options.rules or options.tiered) and options.engine != "jit":
        raise usage_error(f"{'--rules' if options.rules else '--tiered'} concerns only the jit engine")
    module = load_module(options.file)
    names, target = (
        functions.chosen(module, options),
        options_for(options.on or best_machine(), interruptible=options.interruptible),
    )
    target = Options(frozenset(), options.interruptible) if options.baseline else target
    assumed, guarded = functions.assumptions(module, names, options)
    config = Config(target, rules=load_user_rules(options))
    if options.tiered:
        image = TieredCode(module, config, NORMAL).whole_image()
    else:
        image = compile_image(options.engine, module, config)

    certifier = Certifier(module, image, target.features, config)

    def judge(name: str, queries: list[Query] | None) -> Report:
        return certifier.certify(
            name,
            options.timeout,
            unroll=options.unroll,
            queries=queries,
            assumed=assumed,
            guarded=guarded(name),
        )

    return functions.judge_each(names, judge, Kind.CODE, "certify", options)
