"""Proving one rule: every instance, the narrowest first, since those refute most quickly."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from functools import partial

from assay.fastimpl.rewrite.helpers import helper_evaluator
from assay.fastimpl.rewrite.model import Apply, Call, Instance, Literal, Node, Rule
from assay.proofs.algebra.bitvectors import BitVectors
from assay.proofs.execution.pinning import pins
from assay.proofs.execution.replay import decide, replay
from assay.proofs.ladder import Finding, Ladder, Model
from assay.proofs.report import Counterexample, Kind, Report, Verdict
from assay.proofs.rules.claim import FUNCTION, Stating, as_function, obligations
from assay.proofs.solver import Query, Solver, Status
from assay.spec.run.judge import format_place
from assay.spec.semantics.concrete import evaluator
from assay.spec.text.literals import format_bits, format_datum
from assay.spec.text.printer import format_function

_VACUITY_WORK = 3_000_000


def _constants(stating: Stating, model: Model) -> dict[Node, int] | None:
    """As the matcher would work them out. None if the rule would not fire."""
    instance = stating.obligation.instance
    found: dict[Node, int] = {node: model.variables[name] for node, name in stating.unknowns.items()}
    for index, variable in enumerate(instance.variables):
        found[variable] = model.variables.get(f"argument!{index}!0", 0)
    for node in instance.computed:
        operands = [found[each] for each in node.operands]
        if isinstance(node, Literal):
            found[node] = node.bits
        elif isinstance(node, Apply):
            if type(bits := evaluator(node.form)(*operands)) is not int:
                return None
            found[node] = bits
        elif isinstance(node, Call) and node not in found:
            found[node] = helper_evaluator(node.helper.name, node.operands[0].type.bits)(*operands)
    return found if all(found[guard] for guard in instance.guards) else None


def _confirm(stating: Stating, model: Model) -> Counterexample | None:
    obligation, instance = stating.obligation, stating.obligation.instance
    if (constants := _constants(stating, model)) is None:
        return None
    (source, left), (target, right) = (as_function(obligation, side, constants) for side in (True, False))
    chose = pins(model, stating.instructions.values())
    shared = [node for node in instance.inner if node not in instance.private]
    chosen = {
        made[node]: chose[template]
        for made, nodes in ((left, shared), (right, (*shared, *instance.created)))
        for node in nodes
        if node in made and (template := stating.instructions[node]) in chose
    }
    if (seen := replay(model, source, target, FUNCTION, chosen)) is None:
        return None
    variables = zip(instance.variables, seen.run.args, obligation.params, strict=False)
    inputs = {variable.name: format_datum(datum, type, exact=True) for variable, datum, type in variables}
    inputs |= {_brief(node): format_bits(constants[node], node.type) for node in stating.unknowns}
    inputs |= {
        format_place(write.target, write.offset): f"bytes {write.payload.hex()}" for write in seen.run.given
    }
    caller = seen.target.functions[seen.run.function]
    program = "" if caller.name == FUNCTION else "\n".join(format_function(caller)) + "\n"
    return Counterexample(
        {**inputs, **seen.pinned}, seen.source_did, seen.target_did, obligation.typing, program
    )


def _decide(ladder: Ladder, stating: Stating) -> Finding[Counterexample]:
    return decide(ladder, lambda reach: partial(stating.claim, reach=reach), partial(_confirm, stating))


def _brief(node: Node) -> str:
    return re.sub(r": (i\d+|f\d+|ptr)", "", str(node))


def _size(instance: Instance) -> tuple[bool, int]:
    """`i1` comes last, since its counterexamples are the least telling."""
    widths = [node.type.bits for node in instance.pattern]
    return max(widths) == 1 or any(type.bits == 1 for type in instance.typing.values()), sum(widths)


def _reachable(ladder: Ladder, statings: Sequence[Stating], *, defined: bool) -> bool:
    """Whether the rule may fire, and then perhaps on a left side with no undefined behaviour."""
    for stating in statings:
        a = BitVectors()
        fires, left, _ = stating.sides(a)
        goal = a.all_of(
            (left.state.world.premise, fires, a.negate(left.state.undefined) if defined else a.truth(True))
        )
        if ladder.ask(goal, _VACUITY_WORK, a)[0] is not Status.UNSAT:
            return True
    return False


def prove_rule(rule: Rule, seconds: float, queries: list[Query] | None = None) -> Report:
    """`seconds` of CPU time serve all its typings."""
    started, ladder = time.process_time(), Ladder(Solver(seconds), queries)
    report = Report(rule.name, Kind.RULE, Verdict.PROVED, typings=len(rule.instances))
    statings = [
        Stating(each) for instance in sorted(rule.instances, key=_size) for each in obligations(instance)
    ]
    steps: set[str] = set()
    for stating in statings:
        finding = _decide(ladder, stating)
        steps |= finding.steps
        if finding.verdict is Verdict.REFUTED:
            report, steps = (
                report._replace(verdict=Verdict.REFUTED, reason="", counterexample=finding.witness),
                set(finding.steps),
            )
            break
        if finding.verdict is Verdict.UNKNOWN and report.verdict is Verdict.PROVED:
            cause = (
                "the interpreter did not confirm the solver's model"
                if finding.unconfirmed
                else "the solver gave up"
            )
            cause = (
                f"the time limit of {seconds:g} s was reached" if ladder.solver.seconds_left <= 0 else cause
            )
            report = report._replace(
                verdict=Verdict.UNKNOWN, reason=f"{cause} at {stating.obligation.typing}"
            )
        if report.verdict is Verdict.UNKNOWN and ladder.solver.seconds_left <= 0:
            break
    aside = Ladder(Solver(seconds))
    if report.verdict is Verdict.PROVED and not _reachable(aside, statings, defined=True):
        if _reachable(aside, statings, defined=False):
            report = report._replace(warnings=("its left side always has undefined behaviour",))
        else:
            cause = "its guard can never hold" if rule.instances[0].guards else "something in it always fails"
            report = report._replace(
                verdict=Verdict.UNKNOWN, reason=f"it can never fire: {cause}", vacuous=True
            )
    return report._replace(steps=tuple(sorted(steps)), seconds=time.process_time() - started)
