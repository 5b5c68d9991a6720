"""The public API, as an embedder uses it. Most of it must behave alike on all three engines."""

import array
import functools
import gc
import math
import pickle
import re
import struct
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import pytest

import assay
from assay.runtime.native.loader import runs_natively
from tests.support import EXAMPLES, native_only, need_module

TEXT = """space @ram size 8 max 4294967296
space @rom size 4 readonly
space @keys size 16 tagged
global @counter size 8
data @rom at 0 i32 77
extern @ask(i32) -> i32
extern @pair() -> i8, f32
extern @peek(ptr<bounds>)
func @divide(%x: i32, %y: i32) -> i32, i32 {
entry:
  %q, %r = sdivrem i32 %x, %y
  ret %q, %r
}
func @same(%a: i1, %b: i8, %c: i64, %d: f32, %e: f64) -> i1, i8, i64, f32, f64 {
entry:
  ret %a, %b, %c, %d, %e
}
func @count() -> i64 {
entry:
  %old = load i64 @counter
  %new = add i64 %old, 1
  store i64 %new, @counter
  ret %new
}
func @relay(%x: i32) -> i32 {
entry:
  %y = call @ask(%x)
  %z = add i32 %y, %x
  ret %z
}
func @both() -> i8, f32 {
entry:
  %a, %b = call @pair()
  ret %a, %b
}
func @bump(%p: ptr<bounds>, %at: i64) -> i64 {
entry:
  %q = offset %p, %at
  %old = load i8 %q
  %new = add i8 %old, 1
  store i8 %new, %q
  %n = length %p
  ret %n
}
func @first(in %p: ptr<bounds>) -> i8 {
entry:
  %v = load i8 %p
  ret %v
}
func @alias(%p: ptr, %q: ptr) -> i8 {
entry:
  store i8 9, %p
  %v = load i8 %q
  ret %v
}
func @show() -> i16 {
entry:
  %s = slot 2
  store i16 0x0201, %s
  %p = bound %s, 2
  call @peek(%p)
  %v = load i16 %s
  ret %v
}
func @get(%p: ptr<@ram>) -> i8 {
entry:
  %v = load i8 %p
  ret %v
}
func @window(%p: ptr<@ram, bounds>) -> ptr<@ram, bounds> {
entry:
  %q = offset %p, 1
  ret %q
}
func @more(%n: i64) -> i64 {
entry:
  %old = grow @ram, %n
  ret %old
}
func @deep() {
entry:
  call @deep()
  ret
}
func @spin() {
entry:
  br again
again:
  br again
}
func @nag() {
entry:
  br again
again:
  %x = call @ask(0)
  br again
}
func @thread() -> i64 {
entry:
  %t = threadptr
  ret %t
}
"""
MODULE = assay.parse(TEXT, "embedded.air")
ENGINES = {
    "spec": assay.interpret,
    "unicorn": functools.partial(assay.jit, on="unicorn"),
    "native": functools.partial(assay.jit, on="native"),
}


@pytest.fixture(params=["spec", "unicorn", pytest.param("native", marks=native_only)])
def make(request):
    return functools.partial(ENGINES[request.param], MODULE)


def test_the_exports_are_lazy_and_complete():
    script = "import sys, assay; print([name for name in sys.modules if name.startswith('assay.')])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
    assert sorted(assay.__all__) == sorted(name for names in assay._HOMES.values() for name in names)
    assert all(getattr(assay, name) is not None for name in assay.__all__)
    assert not hasattr(assay, "compile_module")


@pytest.mark.parametrize("engine", [assay.interpret, assay.jit])
def test_a_trap_has_its_kind_and_source_line(engine):
    path = EXAMPLES / "control.air"
    factorial = engine(assay.load(path))["factorial"]
    with pytest.raises(assay.Trap) as caught:
        factorial(21)
    trap = pickle.loads(pickle.dumps(caught.value))
    assert (trap.kind, trap.file) == ("overflow", str(path))
    assert "mul.checked" in path.read_text().splitlines()[trap.line - 1]
    assert str(trap) == f"trap overflow at {path}:{trap.line}:{trap.column}"
    assert factorial(20) == math.factorial(20)


def test_modules_come_from_text_or_bytes_and_go_back():
    text = assay.unparse(MODULE)
    assert assay.unparse(assay.parse(text.encode())) == text
    with pytest.raises(assay.InvalidInput, match=r"bad\.air:1:1"):
        assay.parse("fnuc @f", "bad.air")
    with pytest.raises(TypeError, match="expected a module"):
        assay.jit(TEXT)


def test_values_cross_exactly(make):
    instance = make()
    assert instance["divide"](-7, 2) == (-3, -1)
    assert instance["same"](True, 255, 2**63, 0.5, 3) == (1, -1, -(2**63), 0.5, 3.0)
    assert instance["same"](0, 0, 0, 2**60 + 2**36 + 1, 0)[3] == 2**60 + 2**37  # not rounded twice
    assert math.copysign(1, instance["same"](0, 0, 0, 0, -math.nan)[4]) == -1
    assert instance["window"]((2, 0, 4)) == (3, 0, 4)
    instance.thread_pointer = 99
    assert instance["thread"]() == instance.thread_pointer == 99


@pytest.mark.parametrize(
    ("index", "value", "error"),
    [
        (0, 2, OverflowError),
        (1, 256, OverflowError),
        (1, -129, OverflowError),
        (2, 2**64, OverflowError),
        pytest.param(2, 10**5000, OverflowError, id="huge"),
        (2, 1.0, TypeError),
        (2, "1", TypeError),
        (3, 1e39, OverflowError),
        pytest.param(4, 10**400, OverflowError, id="huge float"),
        (4, "1.0", TypeError),
        (4, None, TypeError),
    ],
)
def test_an_argument_that_does_not_fit_is_refused(index, value, error):
    args = [value if at == index else 0 for at in range(5)]
    with pytest.raises(error, match=f"argument {index + 1} of @same must be"):
        assay.interpret(MODULE)["same"](*args)


def test_mistakes_in_names_and_counts_are_explained():
    instance = assay.interpret(MODULE, {"asks": abs})
    assert "divide" in instance and "ask" not in instance and next(iter(instance)) == "divide"
    with pytest.raises(KeyError, match="did you mean 'divide'"):
        instance["divde"]
    with pytest.raises(KeyError, match="did you mean 'ram'"):
        instance.memory("rams")
    with pytest.raises(TypeError, match="takes 2 arguments, not 1"):
        instance["divide"](1)
    with pytest.raises(assay.AssayError, match="no import is named 'ask'"):
        instance["relay"](1)
    with pytest.raises(TypeError, match="not callable"):
        assay.interpret(MODULE, {"ask": 1})


def test_the_interpreter_reports_poison_and_undefined_behaviour():
    instance = assay.interpret(MODULE)
    assert instance["same"](0, assay.POISON, 0, 0, 0)[1] is assay.POISON
    with pytest.raises(assay.UndefinedBehaviour, match=r"embedded\.air:\d+"):
        instance["alias"](None, None)


def test_a_long_call_does_not_keep_the_pointers_that_its_imports_drop(make):
    seen = []

    def ask(x):
        instance["show"]()
        return seen[0]() is None

    instance = make({"ask": ask, "peek": lambda pointer: seen.append(weakref.ref(pointer))})
    assert instance["relay"](0) == 1


def test_imports_are_checked_and_may_call_back(make):
    instance = make({"ask": lambda x: instance["relay"](x - 1) if x else 100, "pair": lambda: (200, 1.5)})
    assert instance["relay"](4) == 110
    assert instance["both"]() == (-56, 1.5)
    with pytest.raises(OverflowError, match="a result of the import 'ask'"):
        instance.fresh({"ask": lambda x: 2**32})["relay"](0)
    with pytest.raises(TypeError, match="a tuple of 2"):
        instance.fresh({"pair": lambda: 1})["both"]()
    with pytest.raises(assay.Trap, match="trap stack"):
        instance["relay"](-1)
    assert instance["relay"](1) == 101


@pytest.mark.parametrize("error", [ValueError("mine"), KeyboardInterrupt(), assay.Trap("user")])
def test_an_exception_from_an_import_arrives_intact(make, error):
    def ask(x):
        if x:
            raise error
        return 5

    relay = make({"ask": ask})["relay"]
    with pytest.raises(type(error)) as caught:
        relay(1)
    assert caught.value is error
    assert relay(0) == 5


def test_a_pointer_given_to_an_import_lasts_for_the_call(make):
    kept = []

    def peek(pointer):
        kept.append(pointer)
        pointer.write(0, pointer.read(0, 2)[::-1])
        with pytest.raises(IndexError):
            pointer.read(1, 2)
        assert instance["bump"](pointer, 1) == 2

    instance = make({"peek": peek})
    assert instance["show"]() == 0x0202
    with pytest.raises(ValueError, match="call that is over"):
        kept[0].read(0, 1)
    with pytest.raises(ValueError, match="call that is over"):
        instance["bump"](kept[0], 0)


def test_a_buffer_is_a_bounded_pointer(make):
    instance, data = make(), bytearray(b"abc")
    assert instance["bump"](data, 2) == 3 and data == b"abd"
    for buffer, at in ((data, 3), (data, -1), (bytearray(), 0), (None, 0)):
        with pytest.raises(assay.Trap, match="bounds") as caught:
            instance["bump"](buffer, at)
        data.append(0), data.pop()  # the traceback does not pin it
    assert caught.value.kind == "bounds"
    assert instance["bump"](array.array("i", [1, 2]), 0) == 8
    assert instance["first"](b"x") == ord("x")
    assert instance["alias"](memoryview(data)[1:], memoryview(data)[1:2]) == 9
    with pytest.raises(TypeError, match="read-only"):
        instance["bump"](b"x", 0)
    with pytest.raises(ValueError, match="contiguous"):
        instance["bump"](memoryview(data)[::2], 0)


def test_a_numpy_array_is_a_bounded_pointer(make):
    need_module("numpy", "pip install numpy")
    import numpy

    instance, grid = make(), numpy.zeros((2, 3), numpy.int32)
    assert instance["bump"](grid, numpy.int64(16)) == 24 and grid[1, 1] == 1
    assert instance["bump"](numpy.zeros(2, [("Odd", "i4"), ("b", "f4")]), 0) == 16
    assert instance["same"](0, numpy.uint8(3), 0, numpy.float32(0.25), 0)[1::2] == (3, 0.25)
    with pytest.raises(ValueError, match="contiguous"):
        instance["bump"](grid.T, 0)
    with pytest.raises(TypeError, match="Python objects"):
        instance["bump"](numpy.array([None]), 0)


def test_a_view_of_a_space_survives_growth_and_its_instance(make):
    instance = make()
    ram = instance.memory("ram")
    view = ram.view()
    assert instance["more"](1 << 20) == 8 and ram.grow(8) == 8 + (1 << 20) and ram.grow(1 << 32) == -1
    view[3] = 42
    ram.write(1 << 20, array.array("h", [7]))
    assert (instance["get"](3), instance["get"](1 << 20), ram.size) == (42, 7, 16 + (1 << 20))
    with pytest.raises(IndexError):
        ram.read(ram.size, 1)
    with pytest.raises(PermissionError):
        instance.memory("rom").write(0, b"x")
    assert instance.memory("rom").view().readonly and instance.memory("keys").view().readonly
    assert struct.unpack("<i", instance.memory("rom").read(0, 4)) == (77,)
    del instance, ram
    gc.collect()
    assert view[3] == 42


def test_instances_share_code_and_no_memory(make):
    one = make()
    assert [one["count"](), one["count"](), one.fresh()["count"]()] == [1, 2, 1]


def test_runaway_recursion_traps_on_a_thread_with_a_small_stack(make):
    instance, before = make(), threading.stack_size(256 << 10)
    try:
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(instance["deep"]).exception().kind == "stack"
    finally:
        threading.stack_size(before)
    assert instance["count"]() == 1


def test_threads_take_turns_on_one_instance_and_run_apart_on_several(make):
    shared = make({"ask": lambda x: x})

    def work(seed):
        own = shared.fresh()
        return [(shared["count"](), own["relay"](seed + step)) for step in range(100)]

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, range(4)))
    assert sorted(count for each in results for count, _ in each) == list(range(1, 401))
    assert [each[-1][1] for each in results] == [198, 200, 202, 204]


@pytest.mark.parametrize("name", ["spin", "nag"])
def test_a_time_limit_ends_an_endless_call_and_no_later_one(make, name):
    instance = make({"ask": lambda x: threading.Event().wait(0.01)}, time_limit=0.1)
    for _ in range(2):
        with pytest.raises(assay.TimeLimitExceeded, match=r"0\.1 seconds"):
            instance[name]()
    instance._host.time_limit = 600  # a busy host may take longer than 0.1 seconds over anything
    assert instance["count"]() == 1


def test_a_host_that_cannot_run_the_code_gets_unicorn(monkeypatch):
    monkeypatch.setattr("assay.runtime.compiled.runs_natively", lambda: False)
    with pytest.warns(assay.FallbackWarning, match="emulator") if runs_natively() else nullcontext():
        instance = assay.jit(MODULE)
    assert type(instance._engine.program.code).__name__ == "EmulatedCode"
    assert instance["divide"](7, 2) == (3, 1)


def protections():
    return [line.split()[:2] for line in Path("/proc/self/maps").read_text().splitlines()]


def protection_at(address):
    spans = (([int(edge, 16) for edge in span.split("-")], flags) for span, flags in protections())
    return next((flags[:3] for (start, end), flags in spans if start <= address < end), None)


@native_only
def test_code_is_never_writable_and_goes_with_its_last_reference():
    function = assay.jit(MODULE)["divide"]
    executable = weakref.ref(function._instance._engine.program.code._executable)
    address = executable().address
    gc.disable()
    try:
        with pytest.raises(assay.Trap):
            function(1, 0)
        assert function(7, 2) == (3, 1) and protection_at(address) == "r-x"
        del function
        assert executable() is None and protection_at(address) != "r-x"
    finally:
        gc.enable()


def resident_bytes():
    gc.collect()
    return 1024 * int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1])


@native_only
@pytest.mark.slow
def test_ten_thousand_instances_leave_memory_flat():
    """Each touches a page of its own, so keeping them would take 40 MB."""
    tiny = assay.parse("func @f() {\nentry:\n  ret\n}")
    first = assay.jit(MODULE)

    def churn(count):
        for index in range(count):
            assert first.fresh()["count"]() == 1
            if index % 20 == 0:
                assay.jit(tiny)["f"]()
        return resident_bytes(), len(protections())

    (before, mappings), (after, later) = churn(500), churn(10_000)
    assert after - before < 4 << 20 and later - mappings < 20


@native_only
def test_a_hundred_thousand_traps_leave_the_process_sound():
    divide, trapped, before = assay.jit(MODULE)["divide"], 0, resident_bytes()
    for _ in range(100_000):
        try:
            divide(1, 0)
        except assay.Trap:
            trapped += 1
    assert (trapped, divide(-7, 2)) == (100_000, (-3, -1))
    assert resident_bytes() - before < 4 << 20


def test_a_wrong_setting_says_what_is_wanted():
    module = assay.parse("")
    with pytest.raises(TypeError, match="number of seconds"):
        assay.interpret(module, time_limit="1")
    with pytest.raises(ValueError, match="'native', 'unicorn' or None"):
        assay.jit(module, on="emulator")
