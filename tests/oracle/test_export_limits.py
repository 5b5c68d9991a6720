"""What the C and LLVM exports must get right themselves, so that no compiler is blamed for it."""

import ctypes
import re
import subprocess

import pytest

from assay.bridges.export.plan import Step, status_of
from assay.bridges.export.standalone import self_checking
from assay.bridges.llvm.export.module import export_llvm
from assay.bridges.targets import TARGETS
from assay.oracle.engine_spec import FOREIGN
from assay.spec.conformance import suite
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.judge import Status
from assay.spec.text.parser import parse_module
from tests.oracle.test_foreign import engine, statuses
from tests.support import native_only, need_tool

COMPILERS = [("c", "gcc"), ("c", "clang"), ("llvm", "clang")]


def recursion(depth, expected, leaf):
    """@f recurses, and calls the leaf only at the bottom, where a compiler likes to inline it."""
    return f"""
global @g size 8
;! run @f({depth}, 0) => {expected}
func @f(%n: i64, %k: i64) -> i64 {{
entry:
  %done = icmp.eq i64 %n, 0
  br %done, base, more
base:
  %b = call @leaf(%k)
  ret %b
more:
  %m = sub i64 %n, 1
  %zero = load.volatile i64 @g
  %one = add i64 %zero, 1
  %self = funcaddr %one
  %r = call.indirect %self(i64 %m, i64 %k) -> i64
  %q = add i64 %r, 1
  store.volatile i64 0, @g
  ret %q
}}
func @leaf(%i: i64) -> i64 {{
entry:
{leaf}
}}"""


def using_slot(size):
    return (
        f"%s = slot {size}\n%p = offset %s, %i\nstore.volatile i64 0, %p\n%v = load.volatile i64 %p\nret %v"
    )


def exit_status(tmp_path, target, compiler, module, steps):
    """Of the export as a program, on a stack of 8 MiB."""
    words = [need_tool(compiler, f"apt-get install {compiler}"), "-O2", "-w"]
    if target == "llvm" and subprocess.check_output([compiler, "-dumpversion"]).startswith(b"14."):
        words += ["-mllvm", "-opaque-pointers"]
    source, program = tmp_path / f"export{TARGETS[target].suffix}", tmp_path / "program"
    source.write_text(TARGETS[target].export(module, steps=steps))
    subprocess.run([*words, source, "-o", program, "-lm"], check=True)
    return subprocess.run(["sh", "-c", 'ulimit -s 8192 && exec "$0"', program], timeout=60).returncode


@pytest.mark.parametrize("name", FOREIGN)
def test_a_large_slot_stays_out_of_its_recursive_caller(name):
    module = parse_module(recursion(10_000, 10_000, using_slot(60_000)))
    assert statuses(module, engine(name)) == {Status.PASSED}


@pytest.mark.parametrize(("target", "compiler"), COMPILERS)
@pytest.mark.parametrize(
    "text",
    [
        recursion(-1, "trap stack", using_slot(1000)),
        f";! run @f(5) => trap stack\nfunc @f(%i: i64) -> i64 {{\nentry:\n{using_slot(16_000_000)}\n}}",
    ],
    ids=["inlined slot", "large slot"],
)
def test_the_stack_traps_before_it_is_overrun(tmp_path, target, compiler, text):
    module = parse_module(text)
    assert exit_status(tmp_path, target, compiler, *self_checking(module, module.runs)) == 0


@pytest.mark.parametrize("target", TARGETS)
def test_no_name_of_an_exports_own_looks_like_a_modules(target):
    module = parse_module("space @ram size 8 max 16 tagged\nfunc @own() {\nentry:\n  ret\n}")
    text = TARGETS[target].export(module, steps=[Step(1, status_of(TrapKind.USER))])
    assert set(re.findall(r"\b[fm]\d+_[a-z]*", text)) == {"f1_own", "m0_ram"}


def test_functions_may_have_the_names_of_the_helpers_for_floats():
    names = {32: "bits", 64: "quiet"}
    functions = (f"func @{names.get(at, at)}() -> f32 {{\nentry:\n  ret 1.5\n}}\n" for at in range(1, 65))
    module = parse_module(";! run @bits() => 1.5\n" + "".join(functions))
    assert statuses(module, engine("cc", level=0)) == {Status.PASSED}


@pytest.mark.parametrize(("target", "compiler"), COMPILERS[1:])
def test_an_indirect_call_cannot_reach_a_stand_alone_files_own_functions(tmp_path, target, compiler):
    module = parse_module(
        ";! run @f(3) => trap signature\nfunc @f(%i: i64) -> i32 {\nentry:\n  %c = funcaddr %i\n"
        "  %r = call.indirect %c() -> i32\n  ret %r\n}"
    )
    assert exit_status(tmp_path, target, compiler, *self_checking(module, module.runs)) == 0


def test_clang_compiles_the_llvm_of_fmin_and_fmax(tmp_path):
    cases = [case for case in suite.cases("floats") if "= fmin " in case.text or "= fmax " in case.text]
    assert cases
    for case in cases:
        module = parse_module(case.text)
        assert exit_status(tmp_path, "llvm", "clang", *self_checking(module, module.runs)) == 0, case.name


def test_bytes_that_are_invariant_in_one_run_may_change_in_the_next():
    module = parse_module(
        "global @g size 8\nfunc @f() -> i64 {\nentry:\n  %x = load.invariant i64 @g\n  ret %x\n}"
    )
    assert "invariant" not in export_llvm(module)


@native_only
@pytest.mark.parametrize("name", FOREIGN)
def test_the_hosts_rounding_mode_does_not_reach_an_engine(name):
    module = parse_module(
        ";! run @f(1e-30) => 1.0\nfunc @f(%x: f64) -> f64 {\nentry:\n  %y = fadd f64 %x, 1.0\n  ret %y\n}"
    )
    made, libc, upward, nearest = engine(name), ctypes.CDLL(None), 0x800, 0
    libc.fesetround(upward)
    try:
        assert statuses(module, made) == {Status.PASSED}
    finally:
        libc.fesetround(nearest)
