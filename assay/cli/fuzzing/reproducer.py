"""A file to replay or reduce, with the engines and rules that it or the command line names."""

import argparse
import shlex
from typing import NamedTuple

from assay.bridges.loading import Format, module_from, read_source
from assay.cli.common import usage_error
from assay.cli.engine_flags import add_engine_flags, engine_specs
from assay.cli.rule_flags import add_rule_flags, load_user_rules
from assay.fastimpl.rewrite.library import parse_rules
from assay.oracle.engine_spec import DEFAULT_CC, EngineSpec
from assay.oracle.generate.expect import Case, expect
from assay.oracle.triage.finding import Finding, read_finding, runs_command
from assay.oracle.triage.oracles import Subject, Variant
from assay.oracle.triage.trust import is_trusted
from assay.runtime.engine_names import COMPILERS
from assay.spec.errors import ToolError
from assay.spec.interpreter.program import DEFAULT_FUEL, Interpreter
from assay.spec.ir.module import Module

HANG_TIMEOUT = 60.0  # seconds after which a worker that says nothing has hung


def hang_timeout_of(options: argparse.Namespace, instructions: int) -> float:
    """Longer than any engine's own limits, which say more precisely what hung."""
    return 6 * float(options.timeout or HANG_TIMEOUT / 6) * max(1.0, instructions / 1000)


def add_reproducer_flags(parser: argparse.ArgumentParser) -> None:
    add_engine_flags(
        parser, repeatable=True, on="the finding's, or unicorn", default="the finding's, or ref, jit"
    )
    parser.set_defaults(on=None)  # so that a finding's own can be the default
    add_rule_flags(parser)


class Reproducer(NamedTuple):
    name: str
    module: Module
    finding: Finding | None

    def _completed(self, options: argparse.Namespace) -> argparse.Namespace:
        """With the finding's own machine and limits wherever the command line gives none."""
        own = self.finding.engine if self.finding else EngineSpec("jit")
        defaults = {"on": own.on, "fuel": own.fuel, "timeout": own.seconds}
        return argparse.Namespace(
            **vars(options) | {k: getattr(options, k) or v for k, v in defaults.items()}
        )

    def hang_timeout(self, options: argparse.Namespace) -> float:
        return hang_timeout_of(self._completed(options), self.module.instruction_count())

    def case(self, options: argparse.Namespace) -> Case:
        return expect(Interpreter(self.module, options.fuel or DEFAULT_FUEL), self.module.runs)

    def _specs(self, options: argparse.Namespace) -> list[EngineSpec]:
        chosen = self._completed(options)
        if self.finding and not options.engines:
            own = self.finding.engine
            chosen.engines = [own]
            if own.name == "cc" and options.cc != DEFAULT_CC:
                return engine_specs(chosen, ())
            chosen.cc = own.command
            if runs_command(own) and not is_trusted(own.command):
                message = f"{self.name} names a command that you have not run here; to allow it, add: "
                raise usage_error(message + shlex.join(own.flags))
        return engine_specs(chosen, COMPILERS)

    def subjects(self, options: argparse.Namespace) -> list[Subject]:
        """A finding's own rules are not proved again: it is there to show what they do."""
        if not self.module.runs:
            raise ToolError(f"{self.name} has no `;! run` line, so there is nothing to compare")
        rules = load_user_rules(options)
        if self.finding and not rules:
            rules = tuple(
                rule for source in self.finding.user_rules for rule in parse_rules(source, self.name)
            )
        variant = self.finding.variant if self.finding else Variant.STANDARD
        return [Subject(spec, rules, variant) for spec in self._specs(options)]


def read_reproducer(path: str) -> Reproducer:
    source = read_source(path)
    finding = read_finding(source.text, source.name) if source.format is Format.AIR else None
    return Reproducer(source.name, module_from(source), finding)
