"""The embedding process may have any float mode, signal handlers, threads and limits."""

import subprocess
import sys
import textwrap

import pytest

import assay
from tests.support import command, native_only, need_module

pytestmark = native_only

MAKERS = [
    "assay.interpret",
    "assay.jit",
    "partial(assay.jit, tracing=True)",
    "partial(assay.jit, on='unicorn')",
]
SPIN = '''
module = assay.parse("""
space @flag size 8
extern @tick()
func @spin() {
entry:
  br again
again:
  br again
}
func @wait(%x: f64) -> f64 {
entry:
  call @tick()
  br again
again:
  %p = addr @flag, 0
  %set = load.volatile i8 %p
  %done = icmp.ne i8 %set, 0
  br %done, out, again
out:
  %y = fadd f64 %x, 1.5
  ret %y
}
""")
'''
FLOAT_MODE = """
libm, state = ctypes.CDLL("libm.so.6"), ctypes.create_string_buffer(32)

def float_mode(new=None):
    libm.fegetenv(state)
    if new is not None:
        struct.pack_into("<H26xI", state, 0, 0x37F | new >> 3 & 0xC00, new)
        libm.fesetenv(state)
    x87, sse = struct.unpack_from("<H26xI", state)
    return x87, sse & ~0x3F
"""
GROWING = """(module (memory 16)
  (func (export "size") (result i32) (memory.size))
  (func (export "grow") (param i32) (result i32) (memory.grow (local.get 0)))
  (func (export "poke") (param i32) (result i32) (i32.store8 (local.get 0) (i32.const 7)) (i32.load8_u (local.get 0))))
"""  # noqa: E501

in_each_float_mode = pytest.mark.parametrize(
    "mxcsr", [0x9FC0, 0x3F80, 0x5F80, 0x7F80], ids=["flush", "down", "up", "to zero"]
)


def output_of(*parts):
    """In a process of its own, since each script changes something that is the process's."""
    imports = "import ctypes, os, resource, signal, struct, threading, assay\nfrom functools import partial\n"
    script = imports + "".join(map(textwrap.dedent, parts))
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@in_each_float_mode
def test_no_result_depends_on_the_hosts_float_mode(mxcsr):
    cases = {  # the operation on a literal, which the JIT folds, and on an argument
        "fmul f64 {}, 2.0": (16, 32),
        "fadd f64 {}, 0x1p-53": (0x3FF0_0000_0000_0001, 0x3FF0_0000_0000_0002),
        "fdiv f64 {}, 3.0": (0x3FF0_0000_0000_0000, 0x3FD5_5555_5555_5555),
        "fsqrt f64 {}": (0x4000_0000_0000_0000, 0x3FF6_A09E_667F_3BCD),
        "fceil f64 {}": (1, 0x3FF0_0000_0000_0000),
        "fmax f64 0.0, {}": (1, 1),
    }
    text = "func @same(%x: f32) -> i32, f32 {\nentry:\n %b = bitcast f32 %x to i32\n ret %b, %x\n}\n"
    for index, (operation, (bits, _)) in enumerate(cases.items()):
        for name, operand in ((f"folded{index}", bits), (f"run{index}", "%a")):
            text += f"func @{name}(%a: i64) -> i64 {{\nentry:\n %x = bitcast i64 {operand} to f64\n"
            text += f" %y = {operation.format('%x')}\n %r = bitcast f64 %y to i64\n ret %r\n}}\n"
    literals = (
        "space @s size 64\ndata @s at 0 f32 1e-40, 0.1, 16777216.0\ndata @s at 16 f64 5e-324, 1.2e-310, 0.1\n"
    )
    script = f"""
        import numpy
        tiny, narrow, tenth = 1e-40, numpy.float32(1e-40), 0.1
        before = float_mode({mxcsr})
        module = assay.parse({text + literals!r})
        assert "f32 1e-40, 0.1, 16777216.0" in (printed := assay.unparse(module)), printed
        assert "f64 5e-324, 1.2e-310, 0.1" in printed, printed
        for instance in (assay.interpret(module), assay.jit(module)):
            for index, (bits, expected) in enumerate({list(cases.values())}):
                assert instance[f"folded{{index}}"](0) == instance[f"run{{index}}"](bits) == expected, index
            bits, back = instance["same"](tiny)
            print(bits, struct.pack(">d", back).hex(), *(instance["same"](x)[0] for x in (narrow, tenth)))
        assert float_mode() == before
    """
    assert output_of(FLOAT_MODE, script) == ["71362", "37a16c2000000000", "71362", str(0x3DCC_CCCD)] * 2


@in_each_float_mode
def test_no_literal_depends_on_the_hosts_float_mode(mxcsr, tmp_path):
    need_module("wasmtime", "pip install wasmtime")
    (source := tmp_path / "source.wat").write_text(
        '(module (func (export "f") (result f64 f64 f64) f64.const 0.1 f64.const 0.3 f64.const -5e-324))'
    )
    script = f"""
        from assay.cli.main import main
        tiny = -5e-324
        before = float_mode({mxcsr})
        builder = assay.Builder()
        builder.function("f", {{}}, "f64").ret(tiny)
        assert "ret -5e-324" in assay.unparse(builder.finish())
        main(["run", "{source}", "@f", "--engine", "wasmtime"])
        assert float_mode() == before
    """
    assert output_of(FLOAT_MODE, script) == ["0.1,", "0.3,", "-5e-324"]


@pytest.mark.parametrize("maker", MAKERS)
def test_a_signals_handler_ends_a_call_or_lets_it_go_on(maker):
    script = f"""
        instance = {maker}(module, {{"tick": lambda: signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)}})
        before = float_mode(0x5F80)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for _ in range(2):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.1)
                instance["spin"]()
            except KeyboardInterrupt:
                print("interrupted")
        assert float_mode() == before
        heard = []

        def count(*_):
            heard.append(1)
            if len(heard) == 3:
                signal.setitimer(signal.ITIMER_REAL, 0)
                instance.memory("flag").write(0, b"1")

        signal.signal(signal.SIGALRM, count)
        print(instance["wait"](2.0))
    """
    assert output_of(FLOAT_MODE, SPIN, script) == ["interrupted", "interrupted", "3.5"]


def test_a_handler_cannot_enter_the_instance_that_it_interrupted():
    script = """
        instance = assay.jit(module)
        signal.signal(signal.SIGALRM, lambda *_: instance["wait"](0.0))
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try:
            instance["spin"]()
        except RuntimeError as error:
            print("handler" in str(error))
    """
    assert output_of(SPIN, script) == ["True"]


def test_a_child_forked_during_another_threads_call_gets_an_error_and_signals():
    script = """
        inside = threading.Event()
        instance = assay.jit(module, {"tick": inside.set})
        warm = instance.fresh({"tick": lambda: None})
        warm.memory("flag").write(0, b"1")
        warm["wait"](0.0)
        thread = threading.Thread(target=instance["wait"], args=(0.0,))
        thread.start()
        inside.wait()
        if os.fork() == 0:
            signal.alarm(20)
            try:
                instance["wait"](0.0)
            except assay.AssayError as error:
                print("forked" in str(error), warm["wait"](1.0))
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            try:
                instance.fresh()["spin"]()
            except KeyboardInterrupt:
                print("interrupted", flush=True)
            os._exit(0)
        os.wait()
        instance.memory("flag").write(0, b"1")
    """
    assert output_of(SPIN, script) == ["True", "2.5", "interrupted"]


@pytest.mark.parametrize("maker", MAKERS)
def test_memory_is_committed_as_it_grows(maker):
    need_module("wasmtime", "pip install wasmtime")
    script = f"""
        module = assay.parse({GROWING!r})
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        instance = {maker}(module)
        size, grow, poke = (instance[name] for name in ("size", "grow", "poke"))
        print(size(), grow(60000), size(), grow(1000), poke(1016 * 65536 - 1), size())
    """
    assert output_of(script) == ["16", "-1", "16", "16", "7", "1016"]


TWO_SPACES = """
space @a size 16 max 4000000
space @b size 16 max 4000000 tagged
global @g size 8
func @grow(%x: i64, %y: i64) -> i64, i64 {
entry:
  %old_a = grow @a, %x
  %old_b = grow @b, %y
  ret %old_a, %old_b
}
"""


@pytest.mark.parametrize("make", [assay.interpret, assay.jit])
def test_the_memory_limit_counts_every_space_and_global_exactly(make):
    module = assay.parse(TWO_SPACES)
    instance = make(module, memory_limit=100_040)
    grow = instance["grow"]
    assert grow(1, 99_990) == (16, 16)
    assert grow(10, 4) == (-1, 100_006)
    assert instance.memory("a").grow(6) == -1
    assert grow(5, 1) == (17, -1)
    assert instance.fresh()["grow"](100_001, 100_000) == (-1, 16)
    with pytest.raises(assay.AssayError, match="starts with 40 bytes"):
        make(module, memory_limit=39)
    with pytest.raises(TypeError, match="bytes"):
        make(module, memory_limit="1G")


@pytest.mark.parametrize("engine", ["spec", "ref", "jit", "trace"])
@pytest.mark.slow
def test_run_takes_a_memory_limit(engine):
    words = ("run", "-", "@grow", 3_000_000, 1000, "--engine", engine)
    assert command("assay", *words, input=TWO_SPACES).stdout == "16, 16\n"
    assert command("assay", *words, "--memory-limit", "2M", input=TWO_SPACES).stdout == "-1, 16\n"


@pytest.mark.slow
def test_slots_may_fill_the_documented_limit():
    slots = "".join(f"  %s{index} = slot 16777216\n" for index in range(16))
    module = assay.parse(
        f"func @f() -> i8 {{\nentry:\n{slots}  store i8 7, %s15\n  %v = load i8 %s15\n  ret %v\n}}"
    )
    assert assay.interpret(module)["f"]() == assay.jit(module)["f"]() == 7


def test_traces_count_beside_a_space_that_is_only_reserved():
    loop = "again:\n %i = phi i64 [0, entry], [%j, again]\n %j = add i64 %i, 1\n %more = icmp.ult i64 %j, %n"
    text = (
        f"func @count(%n: i64) -> i64 {{\nentry:\n br again\n{loop}\n br %more, again, out\nout:\n ret %j\n}}"
    )
    script = f"print(assay.jit(assay.parse({TWO_SPACES + text!r}), tracing=True)['count'](100000))"
    assert output_of(script) == ["100000"]
