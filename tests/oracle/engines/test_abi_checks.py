"""Code that breaks the ABI in one way each. The runtime must report it, and go on working."""

import subprocess
import sys

import pytest

from assay.bridges.loading import load_module
from assay.refimpl.assembler import encode
from assay.runtime import compiled, trampoline
from assay.runtime.compiled import compile_image, observe_image
from assay.runtime.engines import make_engine
from assay.spec.abi.image import Image, Symbol
from assay.spec.abi.layout import layout_of
from assay.spec.run.assertions import Run, ScriptedCall
from assay.spec.run.data import Buffer
from assay.spec.run.outcome import Ending, VolatileAccess
from assay.spec.run.script import observe
from assay.spec.text.parser import parse_module
from tests.support import EXAMPLES, native_only, need_module

MODULE = parse_module(
    """
    space @ram size 16 max 32
    space @rom size 8 readonly
    extern @e()
    func @f(%x: i8, %p: ptr) -> i8 {
    entry:
      ret %x
    }
    """,
    "test",
)
LAYOUT = layout_of(MODULE)
RAM, ROM = LAYOUT.regions["ram"].start, LAYOUT.regions["rom"].start
CLEAN = "and qword ptr [rsi], 255; mov eax, 0"
CALL = "mov rdx, rsp; mov esi, 1; call qword ptr [rdi + 16]"
RUN = Run("f", (7, Buffer(bytearray(4))), calls=(ScriptedCall("e", ()),))
MACHINES = ["unicorn", pytest.param("native", marks=native_only)]


@pytest.fixture(autouse=True)
def keystone():
    need_module("keystone", "pip install keystone-engine")


def assemble(listing):
    return b"".join(
        bytes.fromhex(each[1:]) if each[0] == "#" else encode(each) for each in listing.split("; ")
    )


def outcomes(listing, on, runs=(RUN,), body=None):
    code = assemble(f"{listing}; ret")
    symbols = (Symbol("f", 0, len(code)),) if body is None else (Symbol("f", body, 1, "f"),)
    return [
        each.outcome
        for each in observe_image(MODULE, Image(code, {"f": 0}, symbols, (), LAYOUT), runs, on, fuel=1)
    ]


@pytest.mark.parametrize("on", MACHINES)
@pytest.mark.parametrize("listing", [CLEAN, f"{CLEAN}; push rax; {CALL}; pop rax"])
def test_code_that_keeps_the_abi_is_accepted(listing, on):
    assert outcomes(listing, on)[0].values == (7,)


@pytest.mark.parametrize("on", MACHINES)
@pytest.mark.parametrize(
    ("listing", "reason"),
    [
        (f"{CLEAN}; mov ebx, 0", "did not keep rbx"),
        (f"{CLEAN}; #4d31ff", "did not keep r15"),
        (f"{CLEAN}; std", "direction flag"),
        ("mov eax, 0", "bits above an i8"),
        (f"{CLEAN}; mov eax, 9", "names no trap site"),
        (f"{CLEAN}; mov [rsi + 16], rax", "caller's stack"),
        (f"{CLEAN}; mov [rdi + 8], rax", "unwind word"),
        (f"{CLEAN}; {CALL}", "not aligned"),
        (f"{CLEAN}; mov byte ptr [rdi + {RAM + 16}], 1", "past the present size"),
        (f"{CLEAN}; mov byte ptr [rdi + {RAM + 32}], 1", "write|between regions"),
        (f"{CLEAN}; mov rax, [rax]", "stray read|Segmentation"),
        (f"{CLEAN}; mov rax, [r10]", "stray read|Segmentation"),
        (f"{CLEAN}; div rax", "exception"),
        ("ud2", "instruction"),
    ],
)
def test_a_broken_promise_is_a_crash(listing, reason, on):
    for outcome in outcomes(listing, on, [RUN] * 3):
        assert outcome.ending is Ending.CRASH
        assert any(each in outcome.reason for each in reason.split("|")), outcome.reason


@pytest.mark.parametrize(
    ("listing", "reason"),
    [
        (f"mov al, [rdi + {RAM - 1}]", "stray read"),
        (f"mov [rdi + {ROM}], al", "stray write"),
        ("mov rcx, [rsi + 8]; mov al, [rcx + 4]", "stray read"),
        ("mov rcx, [rsi + 8]; mov byte ptr [rcx + -1], 0", "before the start of a buffer"),
        ("mov ecx, edi; mov al, [rcx]", "stray read"),
    ],
)
def test_unicorn_sees_code_touch_what_is_not_its_own(listing, reason):
    assert reason in outcomes(f"{listing}; {CLEAN}", "unicorn")[0].reason


def test_unicorn_sees_a_misaligned_call():
    assert "not aligned" in outcomes(f"#e801000000; ret; {CLEAN}", "unicorn", body=6)[0].reason


@pytest.mark.parametrize("on", MACHINES)
def test_an_endless_loop_runs_out_of_fuel(on, monkeypatch):
    monkeypatch.setattr(compiled, "_FEWEST_SECONDS", 0.05)
    assert [each.ending for each in outcomes("#ebfe", on, [RUN, RUN._replace(fresh=False)])] == [
        Ending.NO_FUEL
    ] * 2


@pytest.mark.parametrize("on", MACHINES)
def test_a_crash_costs_only_its_own_run(on):
    listing = f"movzx ecx, byte ptr [rsi]; mov eax, 0; mov edx, 0; div ecx; {CLEAN}"
    runs = [Run("f", (x, 0)) for x in (1, 0, 2)]
    assert [each.values or each.ending for each in outcomes(listing, on, runs)] == [(1,), Ending.CRASH, (2,)]


def test_the_bridge_is_what_its_listing_says():
    import keystone

    assembler = keystone.Ks(keystone.KS_ARCH_X86, keystone.KS_MODE_64)
    for digits, text in trampoline.LISTING:
        assert bytes(assembler.asm(text)[0]).hex() == digits, text


@pytest.mark.parametrize("name", ["ref", "jit"])
def test_unicorn_reports_volatile_accesses(name):
    text = """space @s size 8
        func @f() {
        entry:
          %p = addr @s, 2
          %v = load.volatile i16 %p
          store.volatile i32 1, %p
          ret
        }"""
    (seen,) = make_engine(name).observe(parse_module(text, "test"), [Run("f")])
    assert seen.events == (VolatileAccess(False, 2, "s", 2), VolatileAccess(True, 4, "s", 2))


def test_an_exception_in_a_compiler_is_a_crash(monkeypatch):
    from assay.refimpl.templates import TEMPLATES

    monkeypatch.setitem(TEMPLATES, "ret", lambda *_: 1 // 0)
    (seen,) = make_engine("ref").observe(MODULE, [RUN])
    assert seen.outcome.ending is Ending.CRASH
    assert "ZeroDivisionError" in seen.outcome.reason


def test_code_that_is_resumed_after_every_few_instructions_gives_the_same_answers(monkeypatch):
    from assay.runtime.emulator import machine as emulator

    monkeypatch.setattr(emulator, "FIRST_SLICE", 1)
    monkeypatch.setattr(emulator, "LONGEST_SLICE", 3)
    module = load_module(EXAMPLES / "control.air")
    runs = [run for run in module.runs if not run.expected.inconclusive]
    seen = observe(compiled.load_image(module, compile_image("ref", module), "unicorn"), runs)
    assert [each.outcome[:3] for each in seen] == [run.expected[:3] for run in runs]


@pytest.mark.parametrize("on", MACHINES)
@pytest.mark.parametrize("name", ["ref", "jit"])
def test_memory_is_reached_across_chunks_and_beyond_a_32_bit_offset(name, on):
    text = """space @a size 0x100000000
        space @b size 0x100000000
        func @f(%at: i64, %x: i64) -> i64 {
        entry:
          %p = addr @b, %at
          %old = load i64 %p
          store i64 %x, %p
          ret %old
        }"""
    module = parse_module(text, "test")
    edge = -layout_of(module).regions["b"].start % (
        3 << 22
    )  # a context of this size is mapped in such chunks
    places = [edge - 3, edge + (3 << 22) - 1, (1 << 32) - 8]
    runs = [Run("f", (at, 0x0102030405060708), fresh=False) for at in places * 2]
    seen = make_engine(name, on=on).observe(module, [*runs, Run("f", (places[0], 0))])
    assert [each.outcome.values for each in seen] == [(0,)] * 3 + [(0x0102030405060708,)] * 3 + [(0,)]


@native_only
def test_a_spinning_child_dies_with_its_parent():
    script = """if True:
        import os, signal
        from assay.runtime.engines import UNLIMITED, make_engine
        from assay.spec.run.assertions import Run, ScriptedCall
        from assay.spec.text.parser import parse_module
        module = parse_module("extern @e()\\nfunc @f() {\\nentry:\\ncall @e()\\nbr l\\nl:\\nbr l\\n}", "test")
        def announce(function):
            signal.alarm(100)  # should the test fail
            print("spinning", flush=True)
            return ScriptedCall("e", ())
        engine = make_engine("ref", on="native", fuel=UNLIMITED)
        engine.observe(module, [Run("f")], answer_unscripted=announce)
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as parent:
        assert parent.stdout.readline() == "spinning\n"
        parent.kill()
        parent.communicate(timeout=60)  # the pipe stays open for as long as the child lives
