"""The generated cases: a function for each form of an operation, under its rows."""

from collections.abc import Iterator, Sequence

from assay.spec.conformance.generate import floats, integers, vectors
from assay.spec.conformance.generate.answers import Answer, Family
from assay.spec.conformance.generate.layout import (
    features_of_form,
    file_text,
    function,
    name_of,
    spelled,
    split_by_features,
)
from assay.spec.conformance.generate.movement import movement_cases
from assay.spec.ir.types import NUMBERS, VECTORS
from assay.spec.ops.opcode import Form
from assay.spec.ops.table import OPCODES

_NAMES = ("%a", "%b", "%c")
_CHECKED_WHEN_BARE = ("fptosi", "fptoui")


def _outcome(form: Form, answer: Answer) -> str:
    if isinstance(answer, str):
        return answer
    types = form.result_types
    results = answer if isinstance(answer, tuple) else (answer,)
    return spelled((bits & types[0].mask for bits in results), types, True)


def _function(form: Form) -> list[str]:
    params = ", ".join(f"{name}: {type}" for name, type in zip(_NAMES, form.operand_types, strict=False))
    operands = ", ".join(_NAMES[: len(form.operand_types)])
    results = ", ".join(("%r", "%s")[: len(form.result_types)])
    return function(
        form,
        f"({params}) -> {', '.join(map(str, form.result_types))}",
        f"{results} = {form.op} {form.type} {operands}" + (f" to {form.target}" if form.target else ""),
        f"ret {results}",
    )


def _table(family: Family, form: Form) -> list[str]:
    flagged = "sat" in form.op.flags if family.topic == "conversions" else bool(form.op.flags)
    lines = [f"; rules: {family.rules} {family.failure_rule * flagged}".rstrip()]
    for row in family.rows(form):
        outcome = _outcome(form, family.answer(form, *row))
        lines.append(f";! run {name_of(form)}({spelled(row, form.operand_types)}) => {outcome}")
    return lines + _function(form)


def _poison_table(family: Family, form: Form) -> list[str]:
    """Poison as each operand in turn. The others are 1, and then 0, which might seem to settle the result."""
    undefined = family.topic == "division" or form.op.name in _CHECKED_WHEN_BARE or "checked" in form.op.flags
    count = len(form.operand_types)
    rows = dict.fromkeys(
        ", ".join("poison" if index == place else other for index in range(count))
        for place in range(count)
        for other in "10"
    )
    rule, outcome = ("poison.undefined", "ub") if undefined else ("poison.flows", "poison")
    runs = (f";! run {name_of(form)}({row}) => {outcome}" for row in rows)
    return [f"; rules: {rule}", *runs, *_function(form)]


def _poison_cases(families: Sequence[Family]) -> Iterator[tuple[str, str]]:
    """Poison does the same at every type, so each operation has one form here, and the types take turns."""
    groups: dict[bool, list[list[str]]] = {False: [], True: []}
    flowing = (family for family in families if family.name not in ("select", "freeze"))
    ops = ((family, op) for family in flowing for name in family.opcodes.split() for op in OPCODES[name].ops)
    for turn, (family, op) in enumerate(ops):
        forms = list(op.forms())
        form = forms[turn % len(forms)]
        groups["floats" in features_of_form(form)].append(_poison_table(family, form))
    yield "poison/operands", file_text(("unchecked",), groups[False])
    yield "poison/operands-floats", file_text(("floats", "unchecked"), groups[True])


def generated_cases() -> dict[str, str]:
    """The text of each, by name."""
    families = (*integers.FAMILIES, *floats.FAMILIES)
    found = dict(_poison_cases(families))
    for family in (*families, *vectors.FAMILIES):
        ops = (op for name in family.opcodes.split() for op in OPCODES[name].ops)
        forms = (form for op in ops for form in op.forms(VECTORS if family.topic == "vectors" else NUMBERS))
        tables = ((form, _table(family, form)) for form in forms)
        found |= split_by_features(f"{family.topic}/{family.name}", tables)
    for cases in movement_cases():
        found |= cases
    return found
