"""Queries as standard SMT-LIB, for a second opinion from another solver."""

from collections.abc import Callable
from pathlib import Path

import z3

from assay.proofs.core.encoding.expressions import Expr, Theory
from assay.proofs.core.solving.solver import Query
from assay.proofs.report import Report, file_stem
from assay.spec.files import write_atomically

_LOGICS = {
    **dict.fromkeys((Theory.FLOATS, Theory.INTEGERS, Theory.LINEAR, Theory.REALS, Theory.QUANTIFIED), "ALL"),
    Theory.BITS: "QF_BV",
    Theory.TABLES: "QF_UFBV",
}


def _conversions(formula: Expr) -> list[Expr]:
    """The terms that turn a float into its bits."""
    found, seen, pending = [], set(), [formula]
    while pending:
        term = pending.pop()
        if term.get_id() not in seen and z3.is_app(term):
            seen.add(term.get_id())
            pending += term.children()
            if term.decl().kind() == z3.Z3_OP_FPA_TO_IEEE_BV:
                found.append(term)
    return found


def _standard(formula: Expr) -> Expr:
    """Only z3 has `fp.to_ieee_bv`. The standard way is a variable that reads back as the float."""
    names = [(term, z3.BitVec(f"bits!{at}", term.size())) for at, term in enumerate(_conversions(formula))]
    definitions = [
        z3.fpBVToFP(name, term.arg(0).sort()) == z3.substitute(term.arg(0), *names) for term, name in names
    ]
    return z3.And(z3.substitute(formula, *names), *definitions) if names else formula


def script(query: Query, title: str) -> str:
    formula = _standard(query.formula) if query.theory is Theory.FLOATS else query.formula
    logic = _LOGICS[query.theory]
    comment = " ".join(title.split())
    text: str = z3.Z3_benchmark_to_smtlib_string(
        formula.ctx_ref(), comment, logic, query.status.value, "", 0, (z3.Ast * 0)(), formula.ast
    )
    return text


def with_queries_written(prove: Callable[[list[Query] | None], Report], directory: Path | None) -> Report:
    """`prove` collects them in a list. They become `NAME.1.smt2` and so on, each with z3's answer."""
    if directory is None:
        return prove(None)
    report = prove(queries := list[Query]())
    for number, query in enumerate(queries, 1):
        text = script(query, f"{report.name}, query {number}")
        write_atomically(directory / f"{file_stem(report.name)}.{number}.smt2", text)
    return report
