"""Every SIMD operator, and whole C programs, against wasmtime."""

import random
from functools import cache

import pytest

import assay
from assay.bridges.wasm.binary.operators import Family
from assay.bridges.wasm.binary.types import V128, spelt
from assay.bridges.wasm.binary.vector_operators import vector_operators
from assay.bridges.wasm.simd import SHAPES
from assay.proofs.core.corner_values import draw
from assay.runtime.compiled import best_machine
from assay.runtime.engines import load_program
from assay.spec.ir.types import I8X16
from assay.spec.semantics import ieee
from assay.spec.verify.module import verify
from tests.support import ROOT, command
from tests.wasm.modules import from_c, from_text, need_wasmtime

OPERATORS = list(vector_operators().values())
ROUNDS = 12
RESULT = 48  # its place in memory, after three operands
MOVES_BITS = ("splat", "lane", "abs", "neg", "pmin", "pmax")  # so a NaN must come through as it is


def function(operator, rng):
    family, lanes = operator.family, V128.size // operator.narrow.lane.size
    accesses = "load" in operator.name or "store" in operator.name
    immediates = {
        Family.CONST: "i64x2 -2 3",
        Family.SHUFFLE: " ".join(str(rng.randrange(32)) for _ in range(16)),
    }.get(family, "offset=1" * accesses + f" {rng.randrange(lanes)}" * ("LANE" in family.name))
    address = f"(i32.const {3 if operator.results else RESULT - 1})" * accesses
    operands = "".join(f"({spelt(x)}.load (i32.const {16 * at}))" for at, x in enumerate(operator.params))
    body = f"({operator.name} {immediates} {address} {operands})"
    for type in operator.results:
        body = f"({spelt(type)}.store (i32.const {RESULT}) {body})"
    return f'(func (export "{operator.name}") {body})'


@cache
def text():
    rng = random.Random(0)
    return f'(module (memory (export "m") 1) {" ".join(function(each, rng) for each in OPERATORS)})'


def inputs(operator, rng):
    shape = operator.narrow if operator.narrow.is_vector else I8X16
    vectors = [shape.join(draw(shape.lane, rng) for _ in range(shape.lanes)) for _ in range(3)]
    return b"".join(each.to_bytes(16, "little") for each in vectors) + bytes(16)


def lanes(operator, data):
    shape, bits = SHAPES.get(operator.name.partition(".")[0], I8X16), int.from_bytes(data, "little")
    open_nans = shape.lane.is_float and not operator.name.endswith(MOVES_BITS)
    return ["nan" if open_nans and ieee.is_quiet_nan(x, shape.lane.bits) else x for x in shape.split(bits)]


@pytest.mark.parametrize("engine", ["spec", "jit"])
def test_every_operator_gives_what_wasmtime_does(engine):
    module, rng = from_text(text()), random.Random(1)
    import wasmtime

    verify(module)
    store = wasmtime.Store()
    theirs = wasmtime.Instance(store, wasmtime.Module(store.engine, text()), []).exports(store)
    ours = load_program(engine, module, None, best_machine(), None, None).instantiate()
    assert len(OPERATORS) == 236
    for operator in OPERATORS * ROUNDS:
        data = inputs(operator, rng)
        theirs["m"].write(store, data)
        ours.memory("m").write(0, data)
        theirs[operator.name](store)
        assert ours.call(operator.name, []).trap is None
        wanted, found = theirs["m"].read(store, RESULT, RESULT + 16), ours.memory("m").read(RESULT, 16)
        assert lanes(operator, found) == lanes(operator, wanted), (operator, data.hex())


def test_a_vector_is_a_parameter_a_local_a_global_and_a_result():
    need_wasmtime()
    module = from_text("""(global $g (mut v128) (v128.const i32x4 1 2 3 4))
        (func (export "f") (param v128 i32) (result v128) (local v128)
          (if (local.get 1) (then (local.set 2 (f32x4.neg (local.get 0)))))
          (global.set $g (i16x8.add (global.get $g) (local.get 2)))
          (select (global.get $g) (local.get 0) (local.get 1)))""")
    instance = load_program("jit", module, None, best_machine(), None, None).instantiate()
    assert instance.call("f", [5, 0]).values == (5,)
    assert instance.call("f", [5, 1]).values == (V128.join(1 << 31 | each for each in (6, 2, 3, 4)),)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("(drop (i8x16.extract_lane_u 16 (local.get 0)))", "invalid lane index 16"),
        ("(v128.store64_lane 2 (i32.const 0) (local.get 0))", "invalid lane index 2"),
        (f"(drop (i8x16.shuffle {'32 ' * 16} (local.get 0) (local.get 0)))", "invalid lane index 32"),
        ("(drop (v128.load8x8_s align=16 (i32.const 0)))", "alignment"),
        ("(drop (i32x4.add (local.get 0) (i32.const 0)))", "needs v128, not i32"),
    ],
)
def test_a_bad_operator_is_refused(body, cause):
    with pytest.raises(assay.InvalidInput, match=cause):
        from_text(f"(memory 1) (func (param v128) {body})")


def test_a_c_program_with_simd_gives_wasmtime_s_result(tmp_path):
    flags = ("-msimd128", "-nostartfiles", "-Wl,--no-entry,--export=run")
    path = from_c(ROOT / "bench/programs/simd/pixels.c", tmp_path / "pixels.wasm", *flags)
    need_wasmtime()
    import wasmtime

    store = wasmtime.Store()
    theirs = wasmtime.Instance(store, wasmtime.Module.from_file(store.engine, path), []).exports(store)
    assert assay.jit(assay.load(path))["run"](2) == theirs["run"](store, 2)
    assert " x i16>" in command("assay", "fmt", path).stdout
