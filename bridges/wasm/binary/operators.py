"""The table of operators. The decoder, the validator and the translator all dispatch on its families."""

from __future__ import annotations

from enum import Enum, auto

from assay.bridges.wasm.refusal import Feature
from assay.spec.ir.types import F32, F64, I8, I16, I32, I64, NUMBER_NAMED, Type


class Family(Enum):
    """Operators of one family have the same immediates, and are checked and translated alike."""

    UNREACHABLE = auto()
    NOP = auto()
    BLOCK = auto()
    LOOP = auto()
    IF = auto()
    ELSE = auto()
    END = auto()
    BR = auto()
    BR_IF = auto()
    BR_TABLE = auto()
    BR_ON_NULL = auto()
    BR_ON_NON_NULL = auto()
    RETURN = auto()
    CALL = auto()
    CALL_INDIRECT = auto()
    CALL_REF = auto()
    RETURN_CALL = auto()
    RETURN_CALL_INDIRECT = auto()
    RETURN_CALL_REF = auto()
    DROP = auto()
    SELECT = auto()
    TYPED_SELECT = auto()
    LOCAL_GET = auto()
    LOCAL_SET = auto()
    LOCAL_TEE = auto()
    GLOBAL_GET = auto()
    GLOBAL_SET = auto()
    LOAD = auto()
    STORE = auto()
    MEMORY_SIZE = auto()
    MEMORY_GROW = auto()
    MEMORY_INIT = auto()
    MEMORY_COPY = auto()
    MEMORY_FILL = auto()
    DATA_DROP = auto()
    TABLE_GET = auto()
    TABLE_SET = auto()
    TABLE_GROW = auto()
    TABLE_FILL = auto()
    TABLE_INIT = auto()
    TABLE_COPY = auto()
    TABLE_SIZE = auto()
    ELEM_DROP = auto()
    CONST = auto()
    UNARY = auto()  # conversions too
    BINARY = auto()
    COMPARE = auto()
    EQZ = auto()
    EXTEND = auto()  # the sign of the low bits
    REF_NULL = auto()
    REF_FUNC = auto()
    REF_IS_NULL = auto()
    REF_AS_NON_NULL = auto()
    VECTOR = auto()  # any operator on vectors that has no immediate
    SHUFFLE = auto()
    EXTRACT_LANE = auto()
    REPLACE_LANE = auto()
    LOAD_PART = auto()  # of fewer than 16 bytes, into a vector
    LOAD_LANE = auto()
    STORE_LANE = auto()

    __hash__ = object.__hash__  # Enum's own is written in Python, and this is hashed per instruction


TAIL_CALLS = {
    Family.RETURN_CALL: Family.CALL,
    Family.RETURN_CALL_INDIRECT: Family.CALL_INDIRECT,
    Family.RETURN_CALL_REF: Family.CALL_REF,
}


class Operator:
    """`params` and `results` are its fixed operands. `ir` names the operation that does its work.

    The address of a load or store is no fixed operand, since its type is the memory's.
    `narrow` is the type in memory of a load or store, or the part whose sign is extended.
    """

    __slots__ = ("family", "ir", "name", "narrow", "params", "results")

    def __init__(
        self,
        name: str,
        family: Family,
        params: tuple[Type, ...] = (),
        results: tuple[Type, ...] = (),
        ir: str = "",
        narrow: Type = I32,
    ) -> None:
        self.name = name
        self.family = family
        self.params = params
        self.results = results
        self.ir = ir
        self.narrow = narrow

    def __repr__(self) -> str:
        return self.name


PREFIX, VECTOR_PREFIX = 0xFC, 0xFD
OPERATORS: dict[int, Operator] = {}  # by opcode; after a prefix, by `prefix << 32 | number`


def _add(first: int, *operators: Operator) -> None:
    OPERATORS.update(enumerate(operators, first))


def _plain(names: str) -> list[Operator]:
    return [Operator(name, Family[name.upper().replace(".", "_")]) for name in names.split()]


def _numeric(type: Type, family: Family, entries: str) -> list[Operator]:
    """Each entry is `NAME`, or `NAME=IR` where the IR has another name."""
    params = (type,) * (2 if family in (Family.BINARY, Family.COMPARE) else 1)
    result = I32 if family in (Family.COMPARE, Family.EQZ) else type
    pairs = (entry.partition("=") for entry in entries.split())
    return [Operator(f"{type}.{name}", family, params, (result,), ir or name) for name, _, ir in pairs]


def _conversions(entries: str) -> list[Operator]:
    """Each entry is `NAME=IR`. The name holds both types."""
    found = []
    for name, _, ir in (entry.partition("=") for entry in entries.split()):
        source = next(NUMBER_NAMED[word] for word in name.split("_") if word in NUMBER_NAMED)
        found.append(Operator(name, Family.UNARY, (source,), (NUMBER_NAMED[name[:3]],), ir))
    return found


def _loads(type: Type, *parts: Type) -> list[Operator]:
    return [
        Operator(f"{type}.load{part.bits}_{sign}", Family.LOAD, (), (type,), ir, part)
        for part in parts
        for sign, ir in (("s", "sext"), ("u", "zext"))
    ]


def _stores(type: Type, *parts: Type) -> list[Operator]:
    return [Operator(f"{type}.store{part.bits}", Family.STORE, (type,), (), "trunc", part) for part in parts]


def _extensions(type: Type, *parts: Type) -> list[Operator]:
    return [
        Operator(f"{type}.extend{part.bits}_s", Family.EXTEND, (type,), (type,), "", part) for part in parts
    ]


_TYPES = (I32, I64, F32, F64)
_INT_COMPARE = """eq=icmp.eq ne=icmp.ne lt_s=icmp.slt lt_u=icmp.ult gt_s=icmp.sgt gt_u=icmp.ugt
    le_s=icmp.sle le_u=icmp.ule ge_s=icmp.sge ge_u=icmp.uge"""
_FLOAT_COMPARE = "eq=fcmp.oeq ne=fcmp.une lt=fcmp.olt gt=fcmp.ogt le=fcmp.ole ge=fcmp.oge"
_INT_BINARY = (
    "add sub mul div_s=sdiv div_u=udiv rem_s=srem rem_u=urem and or xor shl shr_s=ashr shr_u=lshr rotl rotr"
)
_FLOAT_UNARY = "abs=fabs neg=fneg ceil=fceil floor=ffloor trunc=ftrunc nearest=fnearest sqrt=fsqrt"
_FLOAT_BINARY = "add=fadd sub=fsub mul=fmul div=fdiv min=fmin max=fmax copysign=fcopysign"
_CONVERSIONS = """i32.wrap_i64=trunc
    i32.trunc_f32_s=fptosi i32.trunc_f32_u=fptoui i32.trunc_f64_s=fptosi i32.trunc_f64_u=fptoui
    i64.extend_i32_s=sext i64.extend_i32_u=zext
    i64.trunc_f32_s=fptosi i64.trunc_f32_u=fptoui i64.trunc_f64_s=fptosi i64.trunc_f64_u=fptoui
    f32.convert_i32_s=sitofp f32.convert_i32_u=uitofp f32.convert_i64_s=sitofp f32.convert_i64_u=uitofp
    f32.demote_f64=fptrunc
    f64.convert_i32_s=sitofp f64.convert_i32_u=uitofp f64.convert_i64_s=sitofp f64.convert_i64_u=uitofp
    f64.promote_f32=fpext
    i32.reinterpret_f32=bitcast i64.reinterpret_f64=bitcast
    f32.reinterpret_i32=bitcast f64.reinterpret_i64=bitcast"""
_SATURATING = """i32.trunc_sat_f32_s=fptosi.sat i32.trunc_sat_f32_u=fptoui.sat
    i32.trunc_sat_f64_s=fptosi.sat i32.trunc_sat_f64_u=fptoui.sat
    i64.trunc_sat_f32_s=fptosi.sat i64.trunc_sat_f32_u=fptoui.sat
    i64.trunc_sat_f64_s=fptosi.sat i64.trunc_sat_f64_u=fptoui.sat"""

_add(0x00, *_plain("unreachable nop block loop if else"))
_add(0x0B, *_plain("end br br_if br_table return call call_indirect"))
_add(0x12, *_plain("return_call return_call_indirect call_ref return_call_ref"))
_add(0x1A, *_plain("drop select"), Operator("select", Family.TYPED_SELECT))
_add(0x20, *_plain("local.get local.set local.tee global.get global.set table.get table.set"))
_add(0x28, *(Operator(f"{type}.load", Family.LOAD, (), (type,), "", type) for type in _TYPES))
_add(0x2C, *_loads(I32, I8, I16), *_loads(I64, I8, I16, I32))
_add(0x36, *(Operator(f"{type}.store", Family.STORE, (type,), (), "", type) for type in _TYPES))
_add(0x3A, *_stores(I32, I8, I16), *_stores(I64, I8, I16, I32))
_add(0x3F, *_plain("memory.size memory.grow"))
_add(0x41, *(Operator(f"{type}.const", Family.CONST, (), (type,)) for type in _TYPES))
_add(0x45, *_numeric(I32, Family.EQZ, "eqz"), *_numeric(I32, Family.COMPARE, _INT_COMPARE))
_add(0x50, *_numeric(I64, Family.EQZ, "eqz"), *_numeric(I64, Family.COMPARE, _INT_COMPARE))
_add(0x5B, *_numeric(F32, Family.COMPARE, _FLOAT_COMPARE), *_numeric(F64, Family.COMPARE, _FLOAT_COMPARE))
_add(0x67, *_numeric(I32, Family.UNARY, "clz ctz popcnt"), *_numeric(I32, Family.BINARY, _INT_BINARY))
_add(0x79, *_numeric(I64, Family.UNARY, "clz ctz popcnt"), *_numeric(I64, Family.BINARY, _INT_BINARY))
_add(0x8B, *_numeric(F32, Family.UNARY, _FLOAT_UNARY), *_numeric(F32, Family.BINARY, _FLOAT_BINARY))
_add(0x99, *_numeric(F64, Family.UNARY, _FLOAT_UNARY), *_numeric(F64, Family.BINARY, _FLOAT_BINARY))
_add(0xA7, *_conversions(_CONVERSIONS))
_add(0xC0, *_extensions(I32, I8, I16), *_extensions(I64, I8, I16, I32))
_add(0xD0, *_plain("ref.null ref.is_null ref.func"))
_add(0xD4, *_plain("ref.as_non_null br_on_null br_on_non_null"))
_add(PREFIX << 32, *_conversions(_SATURATING), *_plain("memory.init data.drop memory.copy memory.fill"))
_add(PREFIX << 32 | 12, *_plain("table.init elem.drop table.copy table.grow table.size table.fill"))

OUT_OF_SCOPE = {
    **dict.fromkeys((0x06, 0x07, 0x08, 0x09, 0x0A, 0x18, 0x19, 0x1F), Feature.EXCEPTIONS),
    **dict.fromkeys(range(PREFIX << 32 | 19, PREFIX << 32 | 23), Feature.WIDE_ARITHMETIC),
    **dict.fromkeys((0xD3, 0xFB), Feature.GC),
    **dict.fromkeys(range(VECTOR_PREFIX << 32 | 0x100, VECTOR_PREFIX << 32 | 0x114), Feature.RELAXED_SIMD),
    0xFE: Feature.THREADS,
}
