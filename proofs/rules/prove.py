"""Proving one rule: every instance, the narrowest first, since those refute most quickly."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial

from assay.fastimpl.rewrite.helpers import helper_evaluator
from assay.fastimpl.rewrite.model import Apply, Call, Instance, Literal, Node, Rule
from assay.proofs.core.replay.fixed_choices import choices_made
from assay.proofs.core.replay.interpreted import decide, replay
from assay.proofs.core.solving.portfolio import Portfolio, Result
from assay.proofs.core.solving.solver import Query, Solver, Status
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.samples import Model
from assay.proofs.report import Counterexample, Kind, Report, Verdict
from assay.proofs.rules.encoding import FUNCTION, Encoder, as_function, obligations
from assay.spec.semantics.concrete import evaluator
from assay.spec.text.literals import format_bits, format_datum, format_place
from assay.spec.text.printer import format_function

_VACUITY_WORK = 3_000_000
_UNCONFIRMED = "the interpreter did not confirm the solver's model"


def _constants(encoder: Encoder, model: Model) -> dict[Node, int] | None:
    """As the matcher would work them out. None if the rule would not fire."""
    instance = encoder.obligation.instance
    found: dict[Node, int] = {node: model.variables[name] for node, name in encoder.unknowns.items()}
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


def _confirm(encoder: Encoder, model: Model) -> Counterexample | None:
    obligation, instance = encoder.obligation, encoder.obligation.instance
    if (constants := _constants(encoder, model)) is None:
        return None
    (source, left), (target, right) = (as_function(obligation, side, constants) for side in (True, False))
    chose = choices_made(model, encoder.instructions.values())
    shared = [node for node in instance.inner if node not in instance.private]
    chosen = {
        made[node]: chose[template]
        for made, nodes in ((left, shared), (right, (*shared, *instance.created)))
        for node in nodes
        if node in made and (template := encoder.instructions[node]) in chose
    }
    if (seen := replay(model, source, target, FUNCTION, chosen)) is None:
        return None
    variables = zip(instance.variables, seen.run.args, obligation.params, strict=False)
    inputs = {variable.name: format_datum(datum, type, exact=True) for variable, datum, type in variables}
    inputs |= {_brief(node): format_bits(constants[node], node.type) for node in encoder.unknowns}
    inputs |= {
        format_place(write.target, write.offset): f"bytes {write.payload.hex()}" for write in seen.run.given
    }
    caller = seen.target.functions[seen.run.function]
    program = "" if caller.name == FUNCTION else "\n".join(format_function(caller)) + "\n"
    return Counterexample(
        {**inputs, **seen.fixed}, seen.source_did, seen.target_did, obligation.typing, program
    )


def _decide(portfolio: Portfolio, encoder: Encoder) -> Result[Counterexample]:
    return decide(portfolio, lambda domain: partial(encoder.claim, domain=domain), partial(_confirm, encoder))


def _brief(node: Node) -> str:
    return re.sub(r": (i\d+|f\d+|ptr)", "", str(node))


def _size(instance: Instance) -> tuple[bool, int]:
    """`i1` comes last, since its counterexamples are the least telling."""
    widths = [node.type.bits for node in instance.pattern]
    return max(widths) == 1 or any(type.bits == 1 for type in instance.typing.values()), sum(widths)


def _reachable(solver: Solver, encoders: Sequence[Encoder], *, defined: bool) -> bool:
    """Whether the rule may fire, and then perhaps on a left side with no undefined behaviour."""
    for encoder in encoders:
        a = Terms()
        fires, left, _ = encoder.sides(a)
        goal = a.all_of(
            (
                left.state.environment.premise,
                fires,
                a.negate(left.state.undefined) if defined else a.truth(True),
            )
        )
        if solver.check(goal, _VACUITY_WORK).status is not Status.UNSAT:
            return True
    return False


def prove_rule(rule: Rule, seconds: float, queries: list[Query] | None = None) -> Report:
    """`seconds` of CPU time serve all its typings."""
    solver = Solver(seconds, queries)
    portfolio = Portfolio(solver)
    report = Report(rule.name, Kind.RULE, Verdict.PROVED, typings=len(rule.instances))
    encoders = [
        Encoder(each) for instance in sorted(rule.instances, key=_size) for each in obligations(instance)
    ]
    steps: set[str] = set()
    for encoder in encoders:
        result = _decide(portfolio, encoder)
        steps |= result.steps
        if result.verdict is Verdict.REFUTED:
            report, steps = (
                report._replace(verdict=Verdict.REFUTED, reason="", counterexample=result.witness),
                set(result.steps),
            )
            break
        if result.verdict is Verdict.UNKNOWN and report.verdict is Verdict.PROVED:
            cause = _UNCONFIRMED if result.unconfirmed and not solver.is_late else solver.gave_up
            report = report._replace(
                verdict=Verdict.UNKNOWN, reason=f"{cause} at {encoder.obligation.typing}"
            )
        if report.verdict is Verdict.UNKNOWN and solver.is_late:
            break
    aside = Solver(seconds)
    if report.verdict is Verdict.PROVED and not _reachable(aside, encoders, defined=True):
        if _reachable(aside, encoders, defined=False):
            report = report._replace(warnings=("its left side always has undefined behaviour",))
        else:
            cause = "its guard can never hold" if rule.instances[0].guards else "something in it always fails"
            report = report._replace(
                verdict=Verdict.UNKNOWN, reason=f"it can never fire: {cause}", vacuous=True
            )
    return report._replace(steps=tuple(sorted(steps)), seconds=solver.seconds_spent)
