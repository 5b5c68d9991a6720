"""The operators of SIMD. An operator's `narrow` is the shape that it reads its vectors in."""

from __future__ import annotations

from assay.bridges.wasm.binary.operators import VECTOR_PREFIX, Family, Operator
from assay.bridges.wasm.binary.types import V128
from assay.bridges.wasm.simd import FORMS, SHAPES, SHIFTS
from assay.spec.ir.types import I32, I64, NUMBER_NAMED, VECTOR_OF, Type

_ORDERS = "eq ne lt_s lt_u gt_s gt_u le_s le_u ge_s ge_u"
_FLOAT_ARITHMETIC = "abs neg - sqrt add sub mul div min max pmin pmax"


def _halves(stem: str, source: str) -> str:
    return " ".join(f"{stem}_{half}_{source}_{sign}" for sign in "su" for half in ("low", "high"))


# In the order of their numbers. A name without a shape has that of the one before it, and `-` is a gap.
_NAMES = f"""v128.load load8x8_s load8x8_u load16x4_s load16x4_u load32x2_s load32x2_u
    load8_splat load16_splat load32_splat load64_splat store const i8x16.shuffle swizzle
    splat i16x8.splat i32x4.splat i64x2.splat f32x4.splat f64x2.splat
    i8x16.extract_lane_s extract_lane_u replace_lane i16x8.extract_lane_s extract_lane_u replace_lane
    i32x4.extract_lane replace_lane i64x2.extract_lane replace_lane
    f32x4.extract_lane replace_lane f64x2.extract_lane replace_lane
    i8x16.{_ORDERS} i16x8.{_ORDERS} i32x4.{_ORDERS} f32x4.eq ne lt gt le ge f64x2.eq ne lt gt le ge
    v128.not and andnot or xor bitselect any_true load8_lane load16_lane load32_lane load64_lane
    store8_lane store16_lane store32_lane store64_lane load32_zero load64_zero
    f32x4.demote_f64x2_zero f64x2.promote_low_f32x4
    i8x16.abs neg popcnt all_true bitmask narrow_i16x8_s narrow_i16x8_u f32x4.ceil floor trunc nearest
    i8x16.shl shr_s shr_u add add_sat_s add_sat_u sub sub_sat_s sub_sat_u f64x2.ceil floor
    i8x16.min_s min_u max_s max_u f64x2.trunc i8x16.avgr_u
    i16x8.extadd_pairwise_i8x16_s extadd_pairwise_i8x16_u
    i32x4.extadd_pairwise_i16x8_s extadd_pairwise_i16x8_u
    i16x8.abs neg q15mulr_sat_s all_true bitmask narrow_i32x4_s narrow_i32x4_u {_halves("extend", "i8x16")}
    shl shr_s shr_u add add_sat_s add_sat_u sub sub_sat_s sub_sat_u f64x2.nearest
    i16x8.mul min_s min_u max_s max_u - avgr_u {_halves("extmul", "i8x16")}
    i32x4.abs neg - all_true bitmask - - {_halves("extend", "i16x8")} shl shr_s shr_u add - - sub - - -
    mul min_s min_u max_s max_u dot_i16x8_s - {_halves("extmul", "i16x8")}
    i64x2.abs neg - all_true bitmask - - {_halves("extend", "i32x4")} shl shr_s shr_u add - - sub - - -
    mul eq ne lt_s gt_s le_s ge_s {_halves("extmul", "i32x4")}
    f32x4.{_FLOAT_ARITHMETIC} f64x2.{_FLOAT_ARITHMETIC}
    i32x4.trunc_sat_f32x4_s trunc_sat_f32x4_u f32x4.convert_i32x4_s convert_i32x4_u
    i32x4.trunc_sat_f64x2_s_zero trunc_sat_f64x2_u_zero f64x2.convert_low_i32x4_s convert_low_i32x4_u"""
_VECTOR_OPERANDS = {"not": 1, "abs": 1, "neg": 1, "extend": 1, "extadd": 1, "bitselect": 3}  # the rest take 2


def _on_stack(type: Type) -> Type:
    return V128 if type.is_vector else I32 if type.bits < I32.bits else type


def _access(name: str, action: str) -> Operator:
    """Its `narrow` is the type in memory."""
    size, _, way = action.removeprefix("load").removeprefix("store").partition("_")
    loads = action.startswith("load")
    if not size:
        return Operator(
            name, Family.LOAD if loads else Family.STORE, (V128,) * (not loads), (V128,) * loads, "", V128
        )
    if way == "lane":
        family = Family.LOAD_LANE if loads else Family.STORE_LANE
        return Operator(name, family, (V128,), (V128,) * loads, "", NUMBER_NAMED[f"i{size}"])
    return Operator(name, Family.LOAD_PART, (), (V128,), action, NUMBER_NAMED.get(f"i{size}", I64))


def _operator(shape: str, action: str) -> Operator:
    name, type, stem = f"{shape}.{action}", SHAPES.get(shape, V128), action.partition("_")[0]
    if name in FORMS:
        form = FORMS[name]
        params, results = tuple(map(_on_stack, form.operand_types)), tuple(map(_on_stack, form.result_types))
        return Operator(name, Family.VECTOR, params, results, "direct", form.type)
    if action in SHIFTS:
        return Operator(name, Family.VECTOR, (V128, I32), (V128,), "shift", type)
    if stem.startswith(("load", "store")):
        return _access(name, action)
    match stem:
        case "const":
            return Operator(name, Family.CONST, (), (V128,))
        case "shuffle":
            return Operator(name, Family.SHUFFLE, (V128, V128), (V128,), "", type)
        case "extract":
            return Operator(name, Family.EXTRACT_LANE, (V128,), (_on_stack(type.lane),), "", type)
        case "replace":
            return Operator(name, Family.REPLACE_LANE, (V128, _on_stack(type.lane)), (V128,), "", type)
        case "all" | "any":
            return Operator(name, Family.VECTOR, (V128,), (I32,), stem, type)
        case "extend" | "extadd" | "extmul":
            type = VECTOR_OF[NUMBER_NAMED[f"i{type.lane.bits // 2}"]]
    return Operator(name, Family.VECTOR, (V128,) * _VECTOR_OPERANDS.get(stem, 2), (V128,), stem, type)


def vector_operators() -> dict[int, Operator]:
    found, shape = {}, ""
    for number, word in enumerate(_NAMES.split(), VECTOR_PREFIX << 32):
        given, _, action = word.rpartition(".")
        shape = given or shape
        if action != "-":
            found[number] = _operator(shape, action)
    return found
