"""The engines and rules for a file to replay or reduce: its own, or those of the command line."""

import argparse
import shlex

from assay.cli.common import usage_error
from assay.cli.engine_flags import add_engine_flags, engine_specs
from assay.cli.rule_flags import add_rule_flags, load_user_rules
from assay.oracle.engine_spec import DEFAULT_CC, EngineSpec
from assay.oracle.triage.oracles import Subject
from assay.oracle.triage.reproducer import Reproducer
from assay.oracle.triage.trust import is_trusted
from assay.runtime.engine_names import COMPILERS
from assay.spec.errors import ToolError


def add_reproducer_flags(parser: argparse.ArgumentParser) -> None:
    add_engine_flags(
        parser, repeatable=True, on="the finding's, or unicorn", default="the finding's, or ref, jit"
    )
    parser.set_defaults(on=None)  # so that a finding's own can be the default
    add_rule_flags(parser)


def _specs(reproducer: Reproducer, options: argparse.Namespace) -> list[EngineSpec]:
    """With the finding's own engine, machine and limits wherever the command line gives none."""
    own = reproducer.finding.engine if reproducer.finding else EngineSpec("jit")
    defaults = {"on": own.on, "fuel": own.fuel, "timeout": own.seconds}
    chosen = argparse.Namespace(**vars(options) | {k: getattr(options, k) or v for k, v in defaults.items()})
    if reproducer.finding and not options.engines:
        chosen.engines = [own]
        if own.name != "cc" or options.cc == DEFAULT_CC:
            chosen.cc = own.command
    specs = engine_specs(chosen, COMPILERS)
    kept = set(own.programs).intersection(specs[0].programs) if not options.engines else set()
    if not all(
        map(is_trusted, kept - {options.cc, options.opt, options.llc, options.package, options.options})
    ):
        message = f"{reproducer.name} names a command that you have not run here; to allow it, add: "
        raise usage_error(message + shlex.join(own.flags))
    return specs


def subjects_for(reproducer: Reproducer, options: argparse.Namespace) -> list[Subject]:
    if not reproducer.module.runs:
        raise ToolError(f"{reproducer.name} has no `;! run` line, so there is nothing to compare")
    rules = load_user_rules(options)
    return reproducer.subjects(_specs(reproducer, options), rules)
