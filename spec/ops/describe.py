"""The opcode table as plain data, for other tools and for the manual."""

from typing import Any

from assay.spec.ops.opcode import Op, Opcode
from assay.spec.ops.table import OPCODES


def _variant(op: Op) -> dict[str, Any]:
    return {
        "name": op.name,
        "aliases": list(op.aliases),
        "flags": op.suffix.split(".") if op.suffix else [],
        "mode": op.mode.value,
        "traps": [kind.value for kind in op.traps],
        "may_poison": op.may_poison,
        "may_be_undefined": op.may_be_undefined,
        "on_poison": op.on_poison.value,
        "commutative": op.commutative,
        "lanewise": op.lanewise,
        "pure": op.pure,
        "removable": op.removable,
        "speculatable": op.speculatable,
    }


def _record(opcode: Opcode) -> dict[str, Any]:
    return {
        "name": opcode.name,
        "summary": opcode.prose,
        "operands": [role.value for role in opcode.operands],
        "results": [role.value for role in opcode.results],
        "T": opcode.domain and opcode.domain.value,
        "U": opcode.target and opcode.target.value,
        "relation": opcode.relation.value if opcode.target else None,
        "stages": [stage.value for stage in opcode.stages],
        "deterministic": opcode.deterministic,
        "reads": opcode.reads,
        "writes": opcode.writes,
        "terminator": opcode.terminator,
        "variants": [_variant(op) for op in opcode.ops],
    }


def table_data() -> list[dict[str, Any]]:
    return [_record(opcode) for opcode in OPCODES.values()]


def shape(opcode: Opcode) -> str:
    """Such as `T -> U; T: int, U: wider int`."""
    text = ", ".join(opcode.operands) or "()"
    if opcode.results:
        text += " -> " + ", ".join(opcode.results)
    if opcode.domain:
        text += f"; T: {opcode.domain}"
    if opcode.target:
        text += f"; U: {opcode.target}" + ("" if opcode.relation.name == "FREE" else f", {opcode.relation}")
    return text


def effects(opcode: Opcode) -> str:
    """What some variant may do."""
    traps = dict.fromkeys(kind for op in opcode.ops for kind in op.traps)
    facts = {
        "commutative": opcode.commutative,
        "lane-wise": any(op.lanewise for op in opcode.ops),
        "reads": opcode.reads,
        "writes": opcode.writes,
        "traps" + ("" if len(traps) > 3 else " " + "/".join(traps)): bool(traps),
        "poison": any(op.may_poison for op in opcode.ops),
        "ub": any(op.may_be_undefined for op in opcode.ops),
        "open choice": not opcode.deterministic,
        f"{opcode.stages[0]} stage only": len(opcode.stages) == 1,
    }
    return ", ".join(fact for fact, holds in facts.items() if holds)


def flags(opcode: Opcode) -> list[str]:
    return [f".{op.suffix}" for op in opcode.ops if op.suffix]
