"""Accesses that are their own bounds checks, and the handler that turns a fault into a trap."""

import ctypes
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import assay
from assay.fastimpl.config import Config
from assay.fastimpl.x86.listing import listing
from assay.proofs.certify.image import certify_image
from assay.proofs.report import Verdict
from assay.runtime.compiled import compile_image
from assay.spec.abi.image import NATIVE_FEATURES, Options
from assay.spec.text.parser import parse_module
from tests.fastimpl.backend.compiling import PLAIN
from tests.support import native_only, need_module

pytestmark = native_only

TEXT = """space @m size 4096 max 16384 paged
func @f(%from: i32, %to: i32, %by: i32) -> i32 {
entry:
  %a = zext i32 %from to i64
  %p = addr @m, %a
  %x = load i32 %p
  %q = udiv i32 100, %by
  %sum = add i32 %q, %x
  store i32 %sum, ptr<@m> 0
  %b = zext i32 %to to i64
  %r = addr @m, %b
  store i32 -1, %r
  ret %sum
}
func @grow(%n: i64, %at: i32) -> i64, i8 {
entry:
  %old = grow @m, %n
  %a = zext i32 %at to i64
  %p = addr @m, %a
  %x = load i8 %p
  ret %old, %x
}
"""


def trap_of(call, *args):
    with pytest.raises(assay.Trap) as caught:
        call(*args)
    return str(caught.value.kind), caught.value.line


@pytest.mark.parametrize("tracing", [False, True])
def test_a_trap_has_its_kind_its_line_and_the_memory_of_that_moment(tracing):
    instance = assay.jit(assay.parse(TEXT), tracing=tracing)
    assert trap_of(instance["f"], 4093, 0, 0) == ("bounds", 6)
    assert trap_of(instance["f"], 4092, 0, 0) == ("div_zero", 7)
    assert trap_of(instance["f"], 8, 4094, 10) == ("bounds", 12)
    assert instance.memory("m").read(0, 4096) == bytes([10]) + bytes(4095)


def test_the_guard_moves_as_the_space_grows():
    instance = assay.jit(assay.parse(TEXT))
    assert instance["grow"](4096, 8191) == (4096, 0)
    assert trap_of(instance["grow"], 0, 8192) == ("bounds", 20)
    assert [instance.memory("m").grow(each) for each in (100, 4096)] == [-1, 8192]
    assert instance["grow"](8192, 12287) == (-1, 0)
    assert trap_of(instance["grow"], 0, 12288) == ("bounds", 20)


def test_threads_trap_at_once():
    first = assay.jit(assay.parse(TEXT))

    def work(_):
        instance = first.fresh()
        return {trap_of(instance["f"], -4, 0, 1) for _ in range(200)}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [{("bounds", 6)}] * 4


SUMS = """space @m size 4096 paged
extern @meanwhile()
func @put(%base: i32, %index: i32, %x: i32) {
entry:
  %scaled = shl i32 %index, 2
  %sum = add i32 %base, %scaled
  call @meanwhile()
  %at = add i32 %sum, 8
  %a = zext i32 %at to i64
  %p = addr @m, %a
  store i32 %x, %p
  ret
}
"""


@pytest.mark.parametrize("direct", [False, True])
def test_a_sum_wraps_into_its_own_instance_whatever_an_import_has_run(direct):
    inner = assay.jit(assay.parse(SUMS), imports={"meanwhile": lambda: None})
    callback = ctypes.CFUNCTYPE(None)(lambda: inner["put"](0, 0, 2))
    bare = ctypes.CFUNCTYPE(None)(ctypes.cast(callback, ctypes.c_void_p).value)
    outer = assay.jit(assay.parse(SUMS), imports={"meanwhile": bare if direct else callback})
    outer["put"](-12, 1 << 30 | 1, 1)
    assert [each.memory("m").read(0, 12)[::4] for each in (outer, inner)] == [b"\1\0\0", b"\0\0\2"]
    assert trap_of(outer["put"], -12, 0, 1) == ("bounds", 11)


def test_certify_proves_a_sum_in_the_segment_and_refutes_one_outside_it():
    module = parse_module(SUMS, "m")
    image = compile_image("jit", module, Config(Options(NATIVE_FEATURES, guard_pages=True)))
    store = image.code.index(b"\x65\x67")
    changed = image.code[: store + 5] + b"\4" + image.code[store + 6 :]
    assert image.code[store + 5] == 8
    images = image, image._replace(code=changed)
    found = [certify_image(module, each, "put", 60, features=NATIVE_FEATURES).verdict for each in images]
    assert found == [Verdict.PROVED, Verdict.REFUTED]
    assert certify_image(module, image, "put", 60).verdict is not Verdict.PROVED


def verdict(image, name="f"):
    return certify_image(parse_module(TEXT, "m"), image, name, 60, features=NATIVE_FEATURES).verdict


def test_certify_proves_the_code_and_checks_its_table_of_sites():
    image = compile_image("jit", parse_module(TEXT, "m"), PLAIN)
    assert len(image.fault_sites) == 3 and verdict(image) is verdict(image, "grow") is Verdict.PROVED
    division = next(at for at, site in enumerate(image.trap_sites, 2) if site.kind == "div_zero")
    wrong = [(end, division) for end, _ in image.fault_sites]
    assert verdict(image._replace(fault_sites=wrong)) is Verdict.REFUTED


PROGRAM = f"""
import ctypes, faulthandler, os, signal, assay
instance = assay.jit(assay.parse({TEXT!r}))
def ours():
    try:
        instance["f"](5000, 0, 1)
    except assay.Trap:
        print("ours", flush=True)
def theirs():
    import wasmtime
    store = wasmtime.Store()
    text = '(module (memory 1) (func (export "f") (drop (i32.load (i32.const 65536)))))'
    try:
        wasmtime.Instance(store, wasmtime.Module(store.engine, text), []).exports(store)["f"](store)
    except wasmtime.Trap:
        print("theirs", flush=True)
enable, disable, crash = faulthandler.enable, faulthandler.disable, lambda: ctypes.string_at(8)
kill = lambda: os.kill(os.getpid(), signal.SIGSEGV)
"""


@pytest.mark.parametrize(
    ("steps", "is_reported"),
    [
        ("ours kill", False),
        ("enable ours crash", True),
        ("enable ours disable ours enable ours disable ours crash", False),
        ("enable theirs ours theirs crash", True),
        ("ours theirs ours theirs crash", False),
    ],
)
def test_any_other_fault_reaches_the_earlier_handler(steps, is_reported):
    if "theirs" in steps:
        need_module("wasmtime", "pip install wasmtime")
    program = PROGRAM + "".join(f"{step}()\n" for step in steps.split())
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert done.stdout.split() == [step for step in steps.split() if step in ("ours", "theirs")]
    assert (done.returncode, "Segmentation fault" in done.stderr) == (-signal.SIGSEGV, is_reported)


def test_a_process_with_few_addresses_gets_explicit_checks():
    limit = "import resource; resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))\n"
    done = subprocess.run([sys.executable, "-c", limit + PROGRAM + "ours()"], capture_output=True, text=True)
    assert done.stdout == "ours\n", done.stderr


def test_a_paged_space_has_whole_pages():
    with pytest.raises(assay.InvalidInput, match="multiple of 4096, not 100"):
        assay.parse("space @m size 100 paged\n")
    with pytest.raises(assay.UndefinedBehaviour, match="no multiple of 4096"):
        assay.interpret(assay.parse(TEXT))["grow"](100, 0)


SUMMING = """space @m size 4096 paged
func @sum(%at: i32, %n: i32) -> i32 {
entry:
  br loop
loop:
  %i = phi i32 [0, entry], [%next, loop]
  %sum = phi i32 [0, entry], [%total, loop]
  %scaled = shl i32 %i, 2
  %place = add i32 %at, %scaled
  %a = zext i32 %place to i64
  %p = addr @m, %a
  %x = load i32 %p
  %total = add i32 %sum, %x
  %next = add i32 %i, 1
  %more = icmp.ne i32 %next, %n
  br %more, loop, done
done:
  ret %total
}
"""


@pytest.mark.slow
def test_certify_proves_a_loop_on_256_bits_under_guard_pages():
    module = parse_module(SUMMING, "m")
    image = compile_image("jit", module, Config(Options(NATIVE_FEATURES, guard_pages=True)))
    assert "ymm" in listing(image)
    assert certify_image(module, image, "sum", 60, features=NATIVE_FEATURES).verdict is Verdict.PROVED
