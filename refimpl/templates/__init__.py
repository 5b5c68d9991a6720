"""A template for each opcode of the source stage.

They are written from the manual and import nothing of `spec/semantics`: agreeing with the
interpreter means something only because neither was derived from the other.
"""

from collections.abc import Callable

from assay.refimpl.emitter import Emitter
from assay.refimpl.templates import control, floats, integers, memory, pointers, vectors
from assay.spec.ir.graph import Instruction

TEMPLATES: dict[str, Callable[[Emitter, Instruction], None]] = {
    **integers.TEMPLATES,
    **floats.TEMPLATES,
    **pointers.TEMPLATES,
    **memory.TEMPLATES,
    **control.TEMPLATES,
    **vectors.TEMPLATES,
}


def write(e: Emitter, i: Instruction) -> None:
    if i.op.lanewise and i.type.is_vector:
        vectors.lanewise(e, i, TEMPLATES)
    else:
        TEMPLATES[i.op.opcode.name](e, i)
