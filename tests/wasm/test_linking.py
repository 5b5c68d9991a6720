import gc
import io
import os
import sys
import threading
import weakref
from pathlib import Path

import pytest

import assay
from tests.support import command
from tests.wasm.modules import from_c, need_wasmtime

PAGE = 1 << 16
MAKERS = {
    "spec": assay.interpret,
    "jit": assay.jit,
    "unicorn": lambda *args, **options: assay.jit(*args, on="unicorn", **options),
}
MEMORY = """
  (func (export "peek") (param i32) (result i32) (i32.load8_u (local.get 0)))
  (func (export "poke") (param i32 i32) (i32.store8 (local.get 0) (local.get 1)))
  (func (export "pages") (result i32) (memory.size))
  (func (export "grow") (param i32) (result i32) (memory.grow (local.get 0)))"""
OWNER = f'(memory (export "memory") 1 40) (data (i32.const 1) "\\07") {MEMORY}'
USER = f'(import "env" "memory" (memory 1)) {MEMORY}'
DISPATCHER = """(import "env" "table" (table 2 funcref))
  (func (export "call") (param i32 i32) (result i32)
    (call_indirect (param i32) (result i32) (local.get 1) (local.get 0)))"""
# Each of two instances of this counts down by one, and makes a tail call of the table's other entry.
PLAYER = """(import "env" "table" (table 2 funcref)) (import "env" "side" (global $side i32))
  (elem (global.get $side) $play)
  (func $play (export "play") (param i64) (result i32)
    (if (i64.eqz (local.get 0)) (then (return (global.get $side))))
    (return_call_indirect (param i64) (result i32)
      (i64.sub (local.get 0) (i64.const 1)) (i32.eqz (global.get $side))))"""
KEEPER = """(import "env" "see" (func $see (param externref) (result externref)))
  (table $t (export "objects") 2 externref) (global $g (export "last") (mut externref) (ref.null extern))
  (func (export "keep") (param i32 externref) (table.set $t (local.get 0) (local.get 1)))
  (func (export "show") (param i32) (result externref i32)
    (global.set $g (call $see (table.get $t (local.get 0)))) (global.get $g) (ref.is_null (global.get $g)))"""


class Thing:
    pass


@pytest.fixture(params=MAKERS)
def make(request):
    need_wasmtime()
    return lambda text, imports=None, **options: MAKERS[request.param](module(text), imports, **options)


def module(text):
    need_wasmtime()
    return assay.parse(f"(module {text})", "m.wat")


def trap_of(function, *args):
    with pytest.raises(assay.Trap) as caught:
        function(*args)
    return caught.value.kind


def test_python_and_two_instances_share_a_memory_and_its_growth(make):
    memory = assay.Memory(PAGE, 3 * PAGE)
    early = memory.view()
    early[5] = 9
    one, two = (make(USER, {"env.memory": memory}) for _ in range(2))
    assert (one["peek"](5), trap_of(two["peek"], PAGE)) == (9, "bounds")
    assert one["grow"](1) == 1
    two["poke"](PAGE, 3)
    two["poke"](6, 4)
    assert (one["peek"](PAGE), memory.read(PAGE, 1), memory.size, early[6]) == (3, b"\3", 2 * PAGE, 4)
    assert (two["grow"](2), memory.grow(PAGE), one["grow"](1), two["pages"]()) == (-1, 2 * PAGE, -1, 3)
    assert (one.memory("memory").size, trap_of(one["peek"], 3 * PAGE)) == (3 * PAGE, "bounds")


@pytest.mark.parametrize("whole", [False, True])
def test_a_running_instance_s_memory_can_be_imported_on_another_engine(make, whole):
    owner = make(OWNER)
    peek, memory = owner["peek"], owner.memory("memory")
    view = memory.view()
    assert (owner["grow"](1), owner["poke"](PAGE + 2, 8)) == (1, None)
    user = assay.jit(module(USER), {"env": owner} if whole else {"env.memory": memory})
    assert (user["peek"](1), user["peek"](PAGE + 2), user["grow"](30), user["grow"](9)) == (7, 8, 2, -1)
    assert trap_of(peek, 32 * PAGE) == trap_of(user["peek"], 32 * PAGE) == "bounds"
    user["poke"](31 * PAGE, 5)
    user["poke"](0, 6)
    assert (peek(31 * PAGE), memory.size, view[0]) == (5, 32 * PAGE, 6)


def test_a_shared_memory_keeps_its_bounds_in_each_instance():
    owner = assay.jit(module(OWNER))
    user = assay.jit(module(USER), {"env": owner})
    for size, grower in enumerate((user, owner, user), 1):
        for each in (owner, user):
            assert (each["peek"](size * PAGE - 1), trap_of(each["poke"], size * PAGE, 1)) == (0, "bounds")
        assert grower["grow"](1) == size


def test_vectors_pass_between_instances(make):
    shared, table = assay.Global("v128", (1, 2, 3, 4), mutable=True), assay.Table("funcref", 1)
    table[0] = make("""(func (export "f") (param v128 f32) (result v128)
      (f32x4.div (local.get 0) (f32x4.splat (local.get 1))))""")["f"]
    text = """(import "env" "v" (global (mut v128))) (import "env" "table" (table 1 funcref))
      (func $f (result v128) (return_call_indirect (param v128 f32) (result v128)
        (f32x4.convert_i32x4_s (global.get 0)) (f32.const 0.5) (i32.const 0)))
      (func (export "f") (global.set 0 (i32x4.trunc_sat_f32x4_s (call $f))))"""
    make(text, {"env.v": shared, "env.table": table})["f"]()
    assert shared.value == (2, 4, 6, 8)


def test_an_import_may_link_a_new_instance_to_its_caller(make):
    def load():
        user = make(USER, {"env": owner})
        user["grow"](1)
        user["poke"](PAGE, 42)

    text = """(import "env" "load" (func $load)) (memory (export "memory") 1)
      (func (export "main") (result i32) (call $load) (i32.load (i32.const 65536)))"""
    owner = make(text, {"env.load": load})
    assert owner["main"]() == 42
    other = threading.Thread(target=owner["main"])  # the first call has let go of every lock
    other.start()
    other.join()
    assert owner.memory("memory").size == 3 * PAGE


def test_one_item_given_twice_is_one_item(make):
    text = """(import "env" "a" (memory 1)) (import "env" "b" (memory 1))
      (import "env" "x" (global (mut i32))) (import "env" "y" (global (mut i32)))
      (func (export "f") (result i32 i32 i32)
        (i32.store 0 (i32.const 0) (i32.const 1)) (i32.store 1 (i32.const 0) (i32.const 2))
        (global.set 0 (i32.const 3)) (global.set 1 (i32.const 4)) (drop (memory.grow 1 (i32.const 1)))
        (i32.load 0 (i32.const 0)) (global.get 0) (memory.size 0))"""
    memories = [assay.Memory(PAGE) for _ in range(3)]
    variables = [assay.Global("i32", 0, mutable=True) for _ in range(3)]

    def imports(first, second):
        given = memories[first], memories[second], variables[first], variables[second]
        return dict(zip(("env.a", "env.b", "env.x", "env.y"), given, strict=True))

    apart = make(text, imports(0, 1))
    assert (apart["f"](), apart.fresh(imports(2, 2))["f"]()) == ((1, 3, 1), (2, 4, 2))


def test_globals_are_shared_across_calls_in_both_directions(make):
    owner = make("""(global (export "count") (mut i64) (i64.const 1))
      (global (export "fixed") f32 (f32.const 2.5))
      (func (export "double") (global.set 0 (i64.shl (global.get 0) (i64.const 1))))""")
    text = """(import "env" "count" (global (mut i64))) (import "env" "double" (func $double))
      (import "env" "step" (global i64)) (import "env" "spy" (func $spy))
      (func (export "f") (result i64)
        (global.set 0 (i64.add (global.get 0) (global.get 1))) (call $double) (call $spy) (global.get 0))"""
    count = owner.global_("count")

    def spy():
        count.value -= 100

    assert make(text, {"env": owner, "env.step": 10, "env.spy": spy})["f"]() == -78
    assert (count.value, owner["count"](), owner.global_("fixed").value) == (-78, -78, 2.5)
    with pytest.raises(AttributeError, match="immutable"):
        owner.global_("fixed").value = 1


def test_a_table_holds_functions_of_python_and_of_any_instance(make):
    table = assay.Table("funcref", 2, 5)
    call = make(DISPATCHER, {"env.table": table})["call"]
    plain = make("""(func (export "negate") (param i32) (result i32) (i32.sub (i32.const 0) (local.get 0)))
      (func (export "wide") (param i64) (result i32) (unreachable))
      (func (export "fail") (param i32) (result i32) (i32.div_u (local.get 0) (i32.const 0)))""")
    table[0] = abs
    assert (table.grow(2, plain["negate"]), table.grow(1, plain["wide"]), table.grow(1)) == (2, 4, -1)
    table[3] = plain["fail"]
    del plain
    gc.collect()
    assert (call(0, -4), call(2, 4), table[2](6), table[0], table[1], len(table)) == (4, -4, -6, abs, None, 5)
    assert [trap_of(call, index, 0) for index in (1, 3, 4, 5)] == [
        "signature",
        "div_zero",
        "signature",
        "bounds",
    ]
    with pytest.raises(TypeError, match="not callable"):
        table[1] = 3
    with pytest.raises(IndexError):
        table[5] = None


def test_functions_outlive_an_instance_whose_start_traps(make):
    table = assay.Table("funcref", 2)
    text = """(import "env" "table" (table 2 funcref)) (elem (i32.const 1) $f) (start $start)
      (func $f (param i32) (result i32) (i32.const 11)) (func $start (unreachable))"""
    assert trap_of(make, text, {"env.table": table}) == "user"
    gc.collect()
    assert make(DISPATCHER, {"env.table": table})["call"](1, 0) == 11


def test_references_that_look_alike_in_the_ir_keep_their_types(make):
    instance = make("""(table (export "table") funcref (elem $number $object))
      (func $number (param i64)) (func $object (param externref))
      (func (export "call") (param i32) (call_indirect (param externref) (ref.null extern) (local.get 0)))
      (func (export "get") (param i32) (result funcref) (table.get (local.get 0)))""")
    assert (trap_of(instance["call"], 0), instance["call"](1)) == ("signature", None)
    assert (instance["get"](1).params, instance["get"].results) == (("externref",), ("funcref",))


def test_any_object_is_an_externref_and_lives_while_the_module_holds_it(make):
    instance = make(KEEPER, {"env.see": lambda seen: [seen] if seen is not None else None})
    for value in (0, "text", assay.POISON, instance["keep"], thing := Thing()):
        instance["keep"](1, value)
        assert instance.table("objects")[1] is value
    ((shown,), is_null), alive = instance["show"](1), weakref.ref(thing)
    assert shown is thing and not is_null
    del value, thing, shown
    instance["keep"](1, None)
    assert instance.global_("last").value == [alive()] != [None]
    assert instance["show"](0) == (None, 1)
    assert alive() is None


def test_tail_calls_take_no_stack_within_an_instance(monkeypatch):
    text = """(type $t (func (param i64 f64) (result f64))) (table funcref (elem $direct))
      (elem declare func $indirect)
      (func $direct (export "f") (type $t)
        (if (i64.eqz (local.get 0)) (then (return (local.get 1))))
        (return_call $wide (i64.sub (local.get 0) (i64.const 1)) (f64.const 1) (local.get 1) (i32.const 0)))
      (func $wide (param i64 f64 f64 i32) (result f64)
        (return_call_ref $t (local.get 0) (f64.add (local.get 1) (local.get 2)) (ref.func $indirect)))
      (func $indirect (type $t) (return_call_indirect (type $t) (local.get 0) (local.get 1) (i32.const 0)))"""
    for options in ({}, {"eager": True}, {"tracing": True}):
        assert assay.jit(module(text), **options)["f"](5_000_000, 0.5) == 5_000_000.5
    monkeypatch.setattr("assay.spec.limits.CALL_DEPTH", 10)
    assert assay.interpret(module(text))["f"](1000, 0.5) == 1000.5


def test_tail_calls_take_no_stack_between_instances(make):
    table = assay.Table("funcref", 2)
    first, _ = (make(PLAYER, {"env.table": table, "env.side": side}) for side in range(2))
    assert (first["play"](1000), first["play"](3)) == (0, 1)


def test_a_time_limit_ends_a_chain_of_tail_calls_between_instances():
    table = assay.Table("funcref", 2)
    assay.jit(module(PLAYER), {"env.table": table, "env.side": 1})
    with pytest.raises(assay.TimeLimitExceeded):
        assay.jit(module(PLAYER), {"env.table": table, "env.side": 0}, time_limit=0.05)["play"](-1)


def test_runaway_recursion_between_instances_traps(make):
    table, text = assay.Table("funcref", 2), PLAYER.replace("return_call_indirect", "call_indirect")
    first, _ = (make(text, {"env.table": table, "env.side": side}) for side in range(2))

    def nested(frames):
        """Python's stack must be able to run out at any place in a crossing."""
        return nested(frames - 1) if frames else trap_of(first["play"], -1)

    assert {nested(sys.getrecursionlimit() - 200 - more) for more in range(16)} == {"stack"}
    assert first["play"](21) == 1


def test_a_64_bit_address_never_wraps(make):
    instance = make(
        """(import "env" "memory" (memory i64 1)) (table i64 2 funcref)
        (func (export "load") (param i64) (result i32) (i32.load offset=8 (local.get 0)))
        (func (export "fill") (param i64 i64) (memory.fill (local.get 0) (i32.const 1) (local.get 1)))
        (func (export "get") (param i64) (result i32) (ref.is_null (table.get (local.get 0))))
        (func (export "grow") (param i64) (result i64 i64)
          (memory.grow (local.get 0)) (table.grow (ref.null func) (local.get 0)))""",
        {"env.memory": assay.Memory(PAGE, address="i64")},
    )
    for far in (-8, -1, 1 << 32, 1 << 48, 1 << 61, 1 << 63):
        calls = [("load", far), ("get", far), ("fill", far, 0), ("fill", 8, far)]
        assert {trap_of(instance[name], *args) for name, *args in calls} == {"bounds"}
        assert instance["grow"](far) == (-1, -1)
    assert (instance["grow"](1), instance["load"](2 * PAGE - 12), instance["get"](2)) == ((1, 2), 0, 1)


@pytest.mark.parametrize(
    ("wanted", "given", "message"),
    [
        ("(memory 1)", None, r"unknown import `env` `x`: nothing supplies this \(memory 1\)"),
        ("(memory 2)", lambda: assay.Memory(PAGE), r"needs \(memory 2\), not \(memory 1\)"),
        ("(memory 1 2)", lambda: assay.Memory(PAGE), r"needs \(memory 1 2\), not \(memory 1\)"),
        ("(memory i64 0)", lambda: assay.Memory(0, 0), r"needs \(memory i64 0\), not \(memory 0 0\)"),
        ("(memory 1)", lambda: bytearray(PAGE), "not 'bytearray'; give an `assay.Memory`"),
        ("(memory 1)", lambda: assay.interpret(module("(memory 1)")).memory("memory"), "no WebAssembly"),
        ("(table 1 funcref)", lambda: assay.Table("externref", 1), r"not \(table 1 externref\)"),
        ("(global (mut i32))", lambda: 1, "give an `assay.Global`"),
        ("(global i32)", lambda: assay.Global("i32", 1, mutable=True), r"not \(global \(mut i32\)\)"),
        ("(func (param externref))", lambda: assay.interpret(module(OWNER))["pages"], r"not \(func \(result"),
    ],
)  # fmt: skip
def test_a_wrong_import_is_refused_at_its_place(wanted, given, message):
    with pytest.raises(assay.InvalidInput, match=rf"m\.wat:1:1: error\[wasm-unlinkable\].*{message}"):
        assay.interpret(module(f'(import "env" "x" {wanted})'), {"env.x": given()} if given else {})


@pytest.mark.parametrize(
    ("wrong", "error"),
    [
        (lambda: assay.Memory(1), ValueError),
        (lambda: assay.Memory(PAGE).grow(1), ValueError),
        (lambda: assay.Memory(2 * PAGE, PAGE), ValueError),
        (lambda: assay.Memory(1 << 40, address="i64"), ValueError),
        (lambda: assay.Memory(-PAGE), ValueError),
        (lambda: assay.Table("i32", 1), ValueError),
        (lambda: assay.Table("funcref", 1.0), TypeError),
        (lambda: assay.Global("i32", 1 << 32), OverflowError),
        (lambda: assay.Global("f32", assay.POISON), TypeError),
        (lambda: assay.interpret(module(OWNER)).table("memory"), KeyError),
    ],
)
def test_a_wrong_item_cannot_be_made(wrong, error):
    with pytest.raises(error):
        wrong()


def test_threads_take_turns_on_linked_instances():
    text = """(import "env" "n" (global (mut i32))) (import "env" "pause" (func $pause))
      (func (export "bump") (global.get 0) (call $pause) (i32.add (i32.const 1)) (global.set 0))"""
    imports = {
        "env.n": assay.Global("i32", 0, mutable=True),
        "env.pause": lambda: threading.Event().wait(1e-4),
    }
    first = assay.jit(module(text), imports)

    def work():
        bump = first.fresh()["bump"]
        for _ in range(50):
            bump()

    threads = [threading.Thread(target=work) for _ in range(4)]
    for act in (threading.Thread.start, threading.Thread.join):
        list(map(act, threads))
    assert imports["env.n"].value == 200


def test_a_memory_does_not_keep_the_instances_that_import_it():
    memory = assay.Memory(PAGE)
    instance = assay.jit(module(f'{USER} (table (export "table") 1 funcref)'), {"env.memory": memory})
    instance["poke"](0, 1)
    engine = weakref.ref(instance._engine)
    del instance
    assert (engine(), memory.read(0, 1)) == (None, b"\1")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_cannot_write_to_its_parent_s_memory():
    memory = assay.Memory(PAGE)
    poke = assay.jit(module(USER), {"env.memory": memory})["poke"]
    if not (child := os.fork()):
        refused = 0
        try:
            for write in (lambda: poke(0, 1), lambda: memory.write(0, b"\1")):
                with pytest.raises(assay.AssayError, match="forked"):
                    write()
                refused += 1
        finally:
            os._exit(refused)
    assert (os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), memory.read(0, 1)) == (2, b"\0")


def test_a_c_program_may_import_its_memory_and_its_table(tmp_path):
    source, flags = Path(__file__).with_name("sorting.c"), "-Wl,--import-memory,--import-table"
    program, words, output = from_c(source, tmp_path / "sorting.wasm", flags), ["30", "-1", "4"], io.BytesIO()
    memory, table = assay.Memory(4 * PAGE), assay.Table("funcref", 99)
    imports = {"env.memory": memory, "env.__indirect_function_table": table}
    wasi = assay.Wasi(["sort", *words], stdout=output, stderr=None)
    assert assay.jit(assay.load(program), imports, wasi=wasi).run() == 3
    assert memory.size > 1 << 20 and callable(table[1])
    done = command("assay", "run", program, "--", *words)
    assert output.getvalue().decode() == done.stdout == "-1 4 30 mean 11.000\n"


def test_random_groups_of_instances_do_what_they_do_in_wasmtime():
    need_wasmtime()
    from tests.campaigns.wasm_linking import outcomes

    for seed in range(6):
        ours, theirs = outcomes(seed)
        assert ours == theirs, seed
