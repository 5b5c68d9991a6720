"""The text of the generated cases: a function for each form of an operation, under its rows.

A family's forms go into separate files by the features that they need, so that an implementation is graded
on everything that it supports.
"""

from collections.abc import Iterable, Iterator, Sequence

from assay.spec.conformance.generate import floats, integers
from assay.spec.conformance.generate.answers import Answer, Family
from assay.spec.conformance.suite import GENERATED_MARK
from assay.spec.features import features_of_op, features_of_type
from assay.spec.ir.types import NUMBERS, Type
from assay.spec.ops.opcode import Form
from assay.spec.ops.table import OPCODES
from assay.spec.run.data import Datum
from assay.spec.text.literals import format_datum

_NAMES = ("%a", "%b", "%c")


def _spelled(values: Iterable[Datum], types: Iterable[Type], exact: bool = False) -> str:
    return ", ".join(format_datum(*pair, exact=exact) for pair in zip(values, types, strict=True))


def _outcome(form: Form, answer: Answer) -> str:
    if isinstance(answer, str):
        return answer
    types = form.result_types
    results = answer if isinstance(answer, tuple) else (answer,)
    return _spelled((bits & types[0].mask for bits in results), types, True)


def _name(form: Form) -> str:
    return "@" + ".".join(str(form).replace(" to ", " ").split())


def _function(form: Form) -> list[str]:
    params = ", ".join(f"{name}: {type}" for name, type in zip(_NAMES, form.operand_types, strict=False))
    operands = ", ".join(_NAMES[: len(form.operand_types)])
    results = ", ".join(("%r", "%s")[: len(form.result_types)])
    return [
        f"func {_name(form)}({params}) -> {', '.join(map(str, form.result_types))} {{",
        "entry:",
        f"  {results} = {form.op} {form.type} {operands}" + (f" to {form.target}" if form.target else ""),
        f"  ret {results}",
        "}",
    ]


def _table(family: Family, form: Form) -> list[str]:
    flagged = "sat" in form.op.flags if family.topic == "conversions" else bool(form.op.flags)
    lines = [f"; rules: {family.rules} {family.failure_rule * flagged}".rstrip()]
    for row in family.rows(form):
        outcome = _outcome(form, family.answer(form, *row))
        lines.append(f";! run {_name(form)}({_spelled(row, form.operand_types)}) => {outcome}")
    return lines + _function(form)


def _poison_table(form: Form) -> list[str]:
    """Poison as each operand in turn. The others are 1, and then 0, which might seem to settle the result."""
    divides = "div" in form.op.name[1:4] and form.type.is_int or "rem" in form.op.name
    converts = form.op.name in ("fptosi", "fptoui")
    undefined = divides or converts or "checked" in form.op.flags
    count = len(form.operand_types)
    rows = dict.fromkeys(
        ", ".join("poison" if index == place else other for index in range(count))
        for place in range(count)
        for other in "10"
    )
    rule, outcome = ("poison.undefined", "ub") if undefined else ("poison.flows", "poison")
    return [
        f"; rules: {rule}",
        *(f";! run {_name(form)}({row}) => {outcome}" for row in rows),
        *_function(form),
    ]


def _features(form: Form) -> frozenset[str]:
    return features_of_op(form.op).union(*map(features_of_type, (form.type, form.target or form.type)))


def _forms(family: Family) -> list[Form]:
    return [form for name in family.opcodes.split() for op in OPCODES[name].ops for form in op.forms()]


def _file(features: Iterable[str], tables: Sequence[list[str]]) -> str:
    header = [GENERATED_MARK, f"; features: {' '.join(sorted(features))}".rstrip()]
    return "\n\n".join("\n".join(lines) for lines in (header, *tables)) + "\n"


def _poison_cases(families: Sequence[Family]) -> Iterator[tuple[str, str]]:
    """Poison does the same at every type, so each operation has one form here, and they take turns."""
    groups: dict[bool, list[list[str]]] = {False: [], True: []}
    names = (
        name for family in families for name in family.opcodes.split() if name not in ("select", "freeze")
    )
    for turn, op in enumerate(op for name in names for op in OPCODES[name].ops):
        forms = list(op.forms())
        form = forms[turn % len(NUMBERS) % len(forms)]
        groups["floats" in _features(form)].append(_poison_table(form))
    yield "poison/operands", _file(("unchecked",), groups[False])
    yield "poison/operands-floats", _file(("floats", "unchecked"), groups[True])


def generated_cases() -> dict[str, str]:
    """The text of each, by name."""
    families = (*integers.FAMILIES, *floats.FAMILIES)
    found = dict(_poison_cases(families))
    for family in families:
        groups: dict[frozenset[str], list[list[str]]] = {}
        for form in _forms(family):
            groups.setdefault(_features(form), []).append(_table(family, form))
        shared = frozenset.intersection(*groups)
        for features, tables in groups.items():
            name = "-".join((family.name, *sorted(features - shared)))
            found[f"{family.topic}/{name}"] = _file(features, tables)
    return found
