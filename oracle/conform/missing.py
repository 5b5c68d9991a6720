"""Which operations an adapter lacks, and how many cases each one costs.

A case holds many operations, and an adapter's reason is free text. So each operation on numbers in a
declined case is sent alone. Any other is blamed only if the adapter has never run it, and either
the reason names it or the declined case has no other such opcode.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from assay.oracle.adapter.engine import DECLINED
from assay.oracle.conform.grading import CaseResult
from assay.oracle.engine_spec import EngineSpec
from assay.oracle.engines import engine_for
from assay.oracle.triage.experiments import on_sample_inputs
from assay.spec.conformance.suite import Case
from assay.spec.errors import Unsupported
from assay.spec.ir.graph import Instruction, Value
from assay.spec.ops.opcode import Form
from assay.spec.run.engine import Engine
from assay.spec.run.judge import Status
from assay.spec.text.parser import parse_module


class Missing(NamedTuple):
    operation: str
    cases: list[str]


@cache
def _forms(text: str) -> frozenset[Form]:
    functions = parse_module(text).functions.values()
    return frozenset(each.form for function in functions for each in function.instructions())


def _is_on_numbers(form: Form) -> bool:
    return form.op.opcode.meaning is not None and form.type.is_number


def _declines(engine: Engine, form: Form) -> bool:
    case = on_sample_inputs(Instruction(form.op, form.result_types, list(map(Value, form.operand_types))))
    assert case is not None
    try:
        engine.observe(case.module, case.runs[:1])
    except Unsupported:
        return True
    return False


def _name(form: Form, working: Iterable[Form]) -> str:
    """As general as the evidence allows: `clz`, or else `mul.checked.s`, or else `mul.checked.s i64`."""
    relatives = {each.op for each in working if each.op.opcode is form.op.opcode}
    return str(form) if form.op in relatives else form.op.name if relatives else form.op.opcode.name


def missing_operations(
    spec: EngineSpec, results: Sequence[CaseResult], cases: Sequence[Case]
) -> list[Missing]:
    """The costliest first. A case counts for each missing operation that it has."""
    texts = {case.name: case.text for case in cases if not case.rejections}
    valid = [each for each in results if each.name in texts]
    declined = {each.name: _forms(texts[each.name]) for each in valid if each.why_not.startswith(DECLINED)}
    if not declined:
        return []
    engine = engine_for(spec)
    probed = {form for forms in declined.values() for form in forms if _is_on_numbers(form)}
    lacking = {form for form in probed if _declines(engine, form)}
    passed = (_forms(texts[each.name]) for each in valid if each.status is Status.PASSED)
    working = probed.union(*passed) - lacking
    opcodes = {form.op.opcode for form in working}
    for result in [
        each for each in valid if each.name in declined and lacking.isdisjoint(declined[each.name])
    ]:
        never_run = {form.op.opcode for form in declined[result.name]} - opcodes
        named = {each for each in never_run if each.name in re.findall(r"\w+", result.why_not)}
        if len(blamed := named or never_run) == 1:
            lacking.update(form for each in declined.values() for form in each if form.op.opcode in blamed)
    names = {form: _name(form, working) for form in lacking}
    costs: dict[str, list[str]] = {}
    for case, forms in declined.items():
        for name in {names[form] for form in forms & lacking}:
            costs.setdefault(name, []).append(case)
    return sorted(map(Missing._make, costs.items()), key=lambda each: (-len(each.cases), each.operation))
