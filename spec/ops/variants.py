"""The sets of legal flags that several opcodes share."""

from assay.spec.ops.opcode import Mode, TrapKind, Variant
from assay.spec.semantics.floats import FCMP_ACCEPTS

_SIGNS = (".s", ".u", ".su")
ACCESS_TRAPS = (TrapKind.TAG, TrapKind.PERMISSION, TrapKind.BOUNDS)


def _overflowing(*signs: str) -> tuple[Variant, ...]:
    return (
        *(Variant(f"checked{sign}", Mode.CHECKED, (TrapKind.OVERFLOW,)) for sign in signs),
        *(Variant(f"unchecked{sign}", Mode.UNCHECKED, poison=True) for sign in signs),
    )


def division(*traps: TrapKind) -> tuple[Variant, ...]:
    return (
        Variant("", Mode.CHECKED, traps, aliases=("checked",)),
        Variant("unchecked", Mode.UNCHECKED, undefined=True),
    )


def access(*flags: str, poison: bool = False) -> tuple[Variant, ...]:
    """Checked and unchecked, each alone or with one flag. Even a checked access can leave a host object."""
    variants = []
    for flag in ("", *flags):
        dotted = f".{flag}" if flag else ""
        variants += [
            Variant(flag, Mode.CHECKED, ACCESS_TRAPS, poison, undefined=True, aliases=(f"checked{dotted}",)),
            Variant(f"unchecked{dotted}", Mode.UNCHECKED, (), poison, undefined=True),
        ]
    return tuple(variants)


ARITHMETIC = (Variant("", Mode.WRAP, aliases=("wrap",)), *_overflowing(*_SIGNS))
RIGHT_SHIFT = (Variant("", Mode.WRAP), *_overflowing(""))
LEFT_SHIFT = (Variant("", Mode.WRAP), *_overflowing("", *_SIGNS))
TO_INTEGER = (
    Variant("", Mode.CHECKED, (TrapKind.INVALID_CONVERSION, TrapKind.OVERFLOW), aliases=("checked",)),
    Variant("unchecked", Mode.UNCHECKED, poison=True),
    Variant("sat", Mode.SAT),
)
ICMP_PREDICATES = tuple(
    Variant(predicate, commutative=predicate in ("eq", "ne"))
    for predicate in ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
)
FCMP_PREDICATES = tuple(
    Variant(predicate, commutative=("<" in accepts) == (">" in accepts))
    for predicate, accepts in FCMP_ACCEPTS.items()
)
BLOCK_ACCESS = (Variant("", Mode.CHECKED, ACCESS_TRAPS, undefined=True),)
CALLS = (
    Variant("", traps=tuple(TrapKind), poison=True, undefined=True),
    Variant("indirect", traps=tuple(TrapKind), poison=True, undefined=True),
)
