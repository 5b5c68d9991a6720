import random

import pytest

import assay
from assay.bridges.wasm.load import translate_binary
from assay.spec.interpreter.program import Interpreter
from assay.spec.ops.opcode import Mode
from assay.spec.text.parser import parse_module
from assay.spec.verify.module import verify
from tests.wasm.modules import RandomFunction, from_text, leb, need_wasmtime, one_function


def opcodes(module, name="f"):
    return [each.op.name for each in module.functions[name].instructions()]


@pytest.mark.slow
def test_random_control_flow_computes_what_wasmtime_does():
    need_wasmtime()
    import wasmtime

    engine, phis = wasmtime.Engine(), 0
    for seed in range(200):
        rng = random.Random(seed)
        text = RandomFunction(rng).module()
        module = from_text(text)
        verify(module)
        phis += opcodes(module).count("phi")
        store, ours = wasmtime.Store(engine), Interpreter(module).instantiate()
        theirs = wasmtime.Instance(store, wasmtime.Module(engine, text), []).exports(store)["f"]
        for _ in range(6):
            args = [rng.randrange(64), rng.randrange(64)]
            assert ours.call("f", args).values == (theirs(store, *args) & 0xFFFF_FFFF,), (seed, args)
    assert phis > 500


def test_only_locals_that_differ_and_are_read_get_a_phi():
    module = from_text("""(func (export "f") (param i32) (result i32) (local $unread i32) (local $same i32)
        (loop
          (local.set $same (i32.const 4))
          (local.set $unread (local.get 0))
          (if (local.get 0) (then (local.set $same (i32.const 4)) (local.set $unread (i32.const 1))))
          (br_if 0 (local.tee 0 (i32.shr_u (local.get 0) (i32.const 1)))))
        (local.get $same))""")
    assert opcodes(module).count("phi") == 1


def test_a_comparison_feeds_its_branch_and_accesses_share_their_address():
    module = from_text("""(memory 1) (func (export "f") (param i32) (result i32)
        (select (i32.load (local.get 0)) (i32.load offset=4 (local.get 0)) (i32.eqz (local.get 0))))""")
    assert opcodes(module) == ["zext", "addr", "load", "offset", "load", "icmp.eq", "select", "ret"]


def test_the_size_of_the_ir_is_linear_in_deep_nesting_with_many_locals():
    """Each of the nested blocks sets a local of its own, which nothing outside it reads."""

    def size(count):
        code = b"".join(b"\x02\x40\x41\1\x22" + leb(index) + b"\x0d\0" for index in range(count))
        data = one_function(code + b"\x0b" * (count + 1), b"\1" + leb(count) + b"\x7f")
        return translate_binary(data, "deep.wasm").module.instruction_count()

    assert size(10_000) <= 10 * size(1000)


EVERYTHING = """(module
  (import "env" "log" (func $log (param i32)))
  (import "env" "log" (func (param i32)))
  (import "env" "log" (func (param f64)))
  (memory (export "a memory") 1) (memory $second 1 2) (table 3 funcref)
  (global $count (export "count") (mut i64) (i64.add (i64.const -1) (i64.const 8)))
  (elem (i32.const 0) $pair) (elem $later func $pair $start) (data $text "hello")
  (func $pair (export "pair") (export "") (export "wasm.start") (param i32) (result i32 f64)
    (local.get 0) (f64.const 0.5))
  (func $start (call $log (i32.const 1)) (global.set $count (i64.mul (global.get $count) (i64.const 6))))
  (func (export "memory") (result i32)
    (memory.init $second $text (i32.const 9) (i32.const 1) (i32.const 4))
    (memory.copy 0 $second (i32.const 0) (i32.const 8) (i32.const 8))
    (data.drop $text)
    (i32.load (i32.const 1)))
  (func (export "install") (param i32)
    (table.init $later (local.get 0) (i32.const 0) (i32.const 2)) (elem.drop $later))
  (func (export "shift") (table.copy (i32.const 1) (i32.const 0) (i32.sub (table.size) (i32.const 1))))
  (func (export "indirect") (param i32) (result i32)
    (call_indirect (param i32) (result i32 f64) (i32.const 7) (local.get 0)) drop)
  (export "log" (func $log))
  (start $start))"""


def started(module):
    logged = []
    instance = Interpreter(module).instantiate(lambda _, function, args: logged.append(args[0]) or ())
    return instance, logged


def test_a_translation_is_in_the_safe_subset_and_survives_printing():
    module = parse_module(assay.unparse(from_text(EVERYTHING)), "m.air")
    instructions = [each for function in module.functions.values() for each in function.instructions()]
    assert not module.globals
    assert not any(each.type.is_host or each.op.mode is Mode.UNCHECKED for each in instructions)
    assert "unreachable" not in {each.op.name for each in instructions}
    assert [name for name, each in module.functions.items() if each.external] == ["env.log", "env.log.1"]
    assert module.spaces["a memory"].max == 1 << 32


def test_exports_keep_their_names_and_the_start_function_runs_once_before_any():
    instance, logged = started(from_text(EVERYTHING))
    assert instance.call("count", []).values == (42,)
    assert instance.call("pair", [3]).values == instance.call("wasm.start", [3]).values == (3, 0x3FE << 52)
    assert instance.call("memory", []).values == (int.from_bytes(b"ello", "little"),)
    assert instance.call("memory", []).trap == "bounds"
    instance.call("log", [5])
    assert (instance.call("count", []).values, logged) == ((42,), [1, 5])


def test_tables_can_be_initialised_and_copied():
    instance, _ = started(from_text(EVERYTHING))

    def entries():
        return [instance.call("indirect", [index]).trap for index in range(4)]

    assert entries() == [None, "signature", "signature", "bounds"]
    assert instance.call("install", [2]).trap == "bounds"
    assert instance.call("install", [1]).trap is None
    assert entries() == [None, None, "signature", "bounds"]
    assert instance.call("install", [1]).trap == "bounds"
    instance.call("shift", [])
    assert entries() == [None, None, None, "bounds"]


@pytest.mark.parametrize(
    ("field", "trap"),
    [
        ('(data (i32.const 65535) "ab")', "bounds"),
        ('(data (i32.const -1) "")', "bounds"),
        ("(table 1 funcref) (elem (i32.const 1) 0)", "bounds"),
        ("(func $s (drop (i32.div_u (i32.const 1) (i32.const 0)))) (start $s)", "div_zero"),
    ],
)
def test_no_export_runs_in_a_module_whose_instantiation_trapped(field, trap):
    module = from_text(f'(memory 1) (func (export "f")) {field}')
    verify(module)
    instance, _ = started(module)
    assert [instance.call("f", []).trap for _ in range(2)] == [trap, "user"]


def test_many_memories_share_the_room_for_growth():
    module = from_text("".join(f'(memory (export "m{index}") 1)' for index in range(40)))
    verify(module)
    assert all(space.max > 1 << 30 for space in module.spaces.values())


def test_the_api_loads_a_module_and_takes_imports_by_their_dotted_names(tmp_path):
    need_wasmtime()
    path = tmp_path / "m.wat"
    path.write_text("""(module (import "env" "twice" (func $twice (param i32) (result i32)))
        (memory (export "memory") 1)
        (func $start (i32.store8 (i32.const 0) (i32.const 9))) (start $start)
        (func (export "f") (result i32) (call $twice (i32.load8_u (i32.const 0)))))""")
    assert assay.interpret(assay.load(path), imports={"env.twice": lambda x: 2 * x})["f"]() == 18
