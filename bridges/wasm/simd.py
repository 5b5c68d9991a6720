"""The instructions of WebAssembly's SIMD that are one operation of this IR, for reading and for writing."""

from collections.abc import Iterator

from assay.spec.ir.types import F32X4, F64X2, I8X16, I16X8, I32X4, I64X2, VECTORS, Type
from assay.spec.ops.opcode import Form
from assay.spec.ops.table import OPS

SHAPES = {f"{type.lane}x{type.lanes}": type for type in VECTORS}
SHAPE_OF = {type: shape for shape, type in SHAPES.items()}

_SIGNED_ORDERS = {f"{each}_s": f"icmp.s{each}" for each in ("lt", "le", "gt", "ge")}
_OF_INTEGERS = {
    "add": "add",
    "sub": "sub",
    "eq": "icmp.eq",
    "ne": "icmp.ne",
    "bitmask": "bitmask",
    **_SIGNED_ORDERS,
}
_UP_TO_32_BITS = {
    **{f"{each}_u": f"icmp.u{each}" for each in ("lt", "le", "gt", "ge")},
    **{f"{each}_{sign}": sign + each for each in ("min", "max") for sign in "su"},
}
_UP_TO_16_BITS = {
    "avgr_u": "average",
    **{f"{each}_sat_{sign}": f"{each}sat.{sign}" for each in ("add", "sub") for sign in "su"},
}
_OF_FLOATS = {
    **{each: f"f{each}" for each in ("add", "sub", "mul", "div", "sqrt", "neg", "abs", "min", "max")},
    **{each: f"f{each}" for each in ("ceil", "floor", "trunc", "nearest")},
    **{each: f"fcmp.o{each}" for each in ("eq", "lt", "le", "gt", "ge")},
    "ne": "fcmp.une",
}


def _rows() -> Iterator[tuple[str, str, Type, Type | None]]:
    """Without the result's shape, which starts the name."""
    for types, names in (
        ((I8X16, I16X8, I32X4, I64X2), _OF_INTEGERS),
        ((I8X16, I16X8, I32X4), _UP_TO_32_BITS),
        ((I8X16, I16X8), _UP_TO_16_BITS),
        ((I16X8, I32X4, I64X2), {"mul": "mul"}),
        ((I8X16,), {"popcnt": "popcnt"}),
        ((I16X8,), {"q15mulr_sat_s": "mulq"}),
        ((F32X4, F64X2), _OF_FLOATS),
        (VECTORS, {"splat": "splat"}),
    ):
        yield from ((name, op, type, None) for type in types for name, op in names.items())
    for sign, extension in (("s", "sext"), ("u", "zext")):
        for narrow, wide in ((I8X16, I16X8), (I16X8, I32X4), (I32X4, I64X2)):
            yield f"extend_low_{SHAPE_OF[narrow]}_{sign}", extension, narrow, wide
            if wide is not I64X2:
                yield f"narrow_{SHAPE_OF[wide]}_{sign}", f"narrow.{sign}", wide, narrow
        yield f"convert_i32x4_{sign}", f"{sign}itofp", I32X4, F32X4
        yield f"convert_low_i32x4_{sign}", f"{sign}itofp", I32X4, F64X2
        yield f"trunc_sat_f32x4_{sign}", f"fpto{sign}i.sat", F32X4, I32X4
        yield f"trunc_sat_f64x2_{sign}_zero", f"fpto{sign}i.sat", F64X2, I32X4
    yield "promote_low_f32x4", "fpext", F32X4, F64X2
    yield "demote_f64x2_zero", "fptrunc", F64X2, F32X4
    yield "dot_i16x8_s", "dot", I16X8, I32X4


FORMS = {
    f"{SHAPE_OF[target or type]}.{name}": Form(OPS[op], type, target) for name, op, type, target in _rows()
}
SHIFTS = {"shl": "shl", "shr_s": "ashr", "shr_u": "lshr"}  # these take one count for all lanes
