"""The text of a generated file, and of the values in it."""

from collections.abc import Iterable

from assay.spec.conformance.suite import GENERATED_MARK
from assay.spec.features import features_of_op, features_of_type
from assay.spec.ir.types import Type
from assay.spec.ops.opcode import Form
from assay.spec.text.literals import format_datum


def spelled(values: Iterable[int], types: Iterable[Type], exact: bool = False) -> str:
    return ", ".join(format_datum(*pair, exact=exact) for pair in zip(values, types, strict=True))


def name_of(form: Form) -> str:
    def word(type: Type) -> str:
        if type.is_vector:
            return f"{type.lane}x{type.lanes}"
        return type.space or type.name.removeprefix("ptr").strip("<>")

    return f"@{form.op}.{word(form.type)}" + (f".{word(form.target)}" if form.target else "")


def features_of_form(form: Form) -> frozenset[str]:
    return features_of_op(form.op).union(*map(features_of_type, (form.type, form.target or form.type)))


def function(form: Form, signature: str, *body: str) -> list[str]:
    lines = (line if line.endswith(":") else "  " + line for line in body)
    return [f"func {name_of(form)}{signature} {{", "entry:", *lines, "}"]


def file_text(features: Iterable[str], paragraphs: Iterable[list[str]]) -> str:
    header = [GENERATED_MARK, f"; features: {' '.join(sorted(features))}".rstrip()]
    return "\n\n".join("\n".join(lines) for lines in (header, *paragraphs) if lines) + "\n"


def split_by_features(
    stem: str, tables: Iterable[tuple[Form, list[str]]], definitions: Iterable[str] = ()
) -> dict[str, str]:
    """A file for each set of features, so that an implementation is graded on all that it supports.

    `definitions` are of spaces, and open each file.
    """
    opening = list(definitions)
    groups: dict[frozenset[str], list[list[str]]] = {}
    for form, table in tables:
        groups.setdefault(features_of_form(form).union(["spaces"] * bool(opening)), []).append(table)
    shared = frozenset.intersection(*groups)
    return {
        "-".join((stem, *sorted(features - shared))).replace("_", "-"): file_text(features, (opening, *group))
        for features, group in groups.items()
    }
