"""Queries as standard SMT-LIB, for a second opinion from another solver."""

from collections.abc import Sequence
from pathlib import Path

import z3

from assay.proofs.core.encoding.expressions import Expr, Theory
from assay.proofs.core.solving.solver import Query
from assay.proofs.report import file_stem
from assay.spec.files import write_atomically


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
    logic = {Theory.BITS: "QF_BV", Theory.TABLES: "QF_UFBV"}.get(query.theory, "ALL")
    comment = " ".join(title.split())
    text: str = z3.Z3_benchmark_to_smtlib_string(
        formula.ctx_ref(), comment, logic, query.status.value, "", 0, (z3.Ast * 0)(), formula.ast
    )
    return text


def write_queries(directory: Path, name: str, queries: Sequence[Query]) -> None:
    """As `NAME.1.smt2` and so on. Each states the answer that z3 gave."""
    stem = file_stem(name)
    for number, query in enumerate(queries, 1):
        write_atomically(directory / f"{stem}.{number}.smt2", script(query, f"{name}, query {number}"))
