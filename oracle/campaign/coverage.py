"""The forms that coverage counts: every source opcode, in every mode, at every type.

They are read off the opcode table, so a new opcode counts as missing until the generator executes it.
"""

from collections.abc import Iterator

from assay.oracle.triage.forms import SPACE, form_name
from assay.spec.features import features_of_op, features_of_type
from assay.spec.ir.types import CODE, VECTORS, Type, pointer
from assay.spec.ops import table
from assay.spec.ops.opcode import Op, Role, Stage

_POINTERS = [
    pointer(space, bounds, cap)
    for space in (SPACE, None)
    for cap in (False, True)
    for bounds in (False, True)
]


def _typings(op: Op) -> Iterator[tuple[Type | None, Type | None]]:
    opcode = op.opcode
    if opcode.domain is not None:
        yield from ((form.type, form.target) for form in op.forms())
        yield from ((form.type, form.target) for form in op.forms(VECTORS) if not op.volatile)
        for type in (*_POINTERS, CODE):
            unstorable = (op.volatile and type.is_fat) or (type.is_host and type.cap)
            if opcode.accepts(type) and not (unstorable and (op.reads or op.writes)):
                yield type, None
    elif Role.POINTER in opcode.operands:
        yield from ((type, None) for type in _POINTERS if type.bounds or opcode is not table.LENGTH)
    else:
        yield None, None


def all_forms(features: frozenset[str]) -> list[str]:
    """Those that programs with these features can have, in the table's order."""
    return [
        form_name(op, *typing)
        for opcode in table.OPCODES.values()
        if Stage.SOURCE in opcode.stages
        for op in opcode.ops
        for typing in _typings(op)
        if features_of_op(op).union(*(features_of_type(each) for each in typing if each)) <= features
    ]
