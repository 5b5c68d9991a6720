"""The exporters, judged by the compilers that they export to."""

import json
import re
import shlex
import subprocess

import pytest

from assay.bridges.c.export import export_c
from assay.bridges.llvm.export.module import export_llvm
from assay.bridges.loading import load_module
from assay.bridges.wasm.export.module import export_wat
from assay.oracle.engine_spec import FOREIGN, EngineSpec
from assay.oracle.engines import engine_for
from assay.spec.errors import ToolError
from assay.spec.ir.types import quote
from assay.spec.run.judge import Status, check_assertions
from assay.spec.run.outcome import Ending, Outcome
from assay.spec.text.parser import parse_module
from tests.support import EXAMPLES, KNOWN_MISCOMPILES, command, need_module, need_tool

SCRIPTED = """
space @ram size 8 max 16
global @count size 4
extern @ask(i32, ptr) -> i32
;! run @f(41, bytes 00000000) => 16
;! given @ram at 0 = i8 5
;! calls @ask(41, ptr) => 9
;! writes %1 at 1 = i8 7
;! grows @ram by 4
;! bytes %1 at 0 => bytes 00070000
;! bytes @ram at 8 => i32 16
;! then @f(1, bytes 0000) => trap user
;! calls @ask(1, ptr) => trap user
;! bytes @count at 0 => i32 1
func @f(%x: i32, %buffer: ptr) -> i32 {
entry:
  store i32 %x, @count
  %y = call @ask(%x, %buffer)
  %second = offset %buffer, 1
  %byte = load i8 %second
  %wide = zext i8 %byte to i32
  %sum = add i32 %y, %wide
  %p = addr @ram, 8
  store i32 %sum, %p
  ret %sum
}
"""
AWKWARD_NAMES = [
    "main",
    "int",
    "trap",
    "assay_call",
    "assay.call",
    "*/ x /*",
    '"; (;',
    "a\nb\\",
    "é",
    "??/",
    "%0",
    "{{ x }}",
]


def engine(name, **settings):
    if name == "cc":
        need_tool("cc", "apt-get install gcc")
    else:
        package = {"llvm": "llvmlite"}.get(name, name)
        need_module(package, f"pip install {package}")
    return engine_for(EngineSpec(name, **settings))


def statuses(module, engine):
    return {verdict.status for verdict in check_assertions(module, engine)} - {Status.NOT_RUN}


@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize("name", FOREIGN)
def test_the_examples_and_the_known_miscompiles_pass(name, level):
    made = engine(name, level=level)
    for path in (*EXAMPLES.glob("*.air"), *KNOWN_MISCOMPILES.glob("*.air")):
        assert statuses(load_module(path), made) == {Status.PASSED}, path


def test_wasmtime_still_traps_in_a_worker_whose_parent_used_it_under_faulthandler():
    need_module("wasmtime", "pip install wasmtime")
    import wasmtime

    wasmtime.Engine()
    assert statuses(load_module(EXAMPLES / "control.air"), engine("wasmtime")) == {Status.PASSED}


@pytest.mark.parametrize("name", FOREIGN)
def test_external_calls_buffers_and_growth(name):
    assert statuses(parse_module(SCRIPTED), engine(name)) == {Status.PASSED}


@pytest.mark.parametrize("name", FOREIGN)
def test_any_legal_name_exports_safely(name):
    text = ""
    for index, each in enumerate(AWKWARD_NAMES):
        own, space = quote(each), quote(f"{each} space")
        text += (
            f"space @{space} size 8\n;! run @{own}({index}) => {index}\nfunc @{own}(%{own}: i8) -> i8 {{\n"
        )
        text += f"{own}:\n  %p = addr @{space}, 1\n  store i8 %{own}, %p\n  %x = load i8 %p\n  ret %x\n}}\n"
    assert statuses(parse_module(text), engine(name)) == {Status.PASSED}


@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize("name", FOREIGN)
def test_a_signalling_nan_keeps_its_bits_among_many_results(name, level):
    text = ""
    for type in ("f32", "f64"):
        for count in (3, 4, 5):
            types, same, nans = (", ".join([each] * count) for each in (type, "%x", "-nan:0x1"))
            names = ", ".join(f"%r{index}" for index in range(count))
            inner, outer = f"@inner_{type}_{count}", f"@outer_{type}_{count}"
            text += (
                f";! run {inner}(-nan:0x1) => {nans}\n;! run {outer}(-nan:0x1) => {nans}\n"
                f"func {inner}(%x: {type}) -> {types} {{\nentry:\n  ret {same}\n}}\n"
                f"func {outer}(%x: {type}) -> {types} {{\n"
                f"entry:\n  {names} = call {inner}(%x)\n  ret {names}\n}}\n"
            )
    assert statuses(parse_module(text), engine(name, level=level)) == {Status.PASSED}


def test_modes_become_what_a_front_end_would_write():
    module = load_module(EXAMPLES / "modes.air")
    assert "add nsw i8" in export_llvm(module) and "@llvm.sadd.with.overflow.i8" in export_llvm(module)
    spaces = load_module(EXAMPLES / "spaces.air")
    assert (
        export_wat(spaces).count("\n  (memory $m")
        == export_c(spaces).count("_Alignas(16) unsigned char m")
        == 2
    )


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_defined_runs_of_the_c_are_clean_under_the_sanitiser_and_undefined_ones_are_not(compiler):
    need_tool(compiler, f"apt-get install {compiler}")
    # Unoptimised, because clang 14 itself still has one of these miscompiles.
    checked = engine("cc", command=f"{compiler} -O0 -fsanitize=undefined")
    assert statuses(load_module(KNOWN_MISCOMPILES / "folds.air"), checked) == {Status.PASSED}
    module = parse_module(
        ";! run @f(0) => ub\nfunc @f(%x: i32) -> i32 {\nentry:\n  %q = udiv.unchecked i32 1, %x\n  ret %q\n}"
    )
    assert checked.observe(module, module.runs)[0].outcome.ending is Ending.CRASH


def test_a_report_of_the_sanitiser_fails_a_run_that_would_go_on():
    module = parse_module(
        "space @s size 8\n;! run @f(10) => ub\nfunc @f(%at: i64) -> i8 {\nentry:\n  %p = addr @s, %at\n"
        "  %x = load.unchecked i8 %p\n  ret %x\n}"
    )
    endings = [
        engine("cc", command=command).observe(module, module.runs)[0].outcome.ending
        for command in ("cc", "cc -fsanitize=undefined")
    ]
    assert endings == [Ending.VALUES, Ending.CRASH]


def test_a_library_that_cannot_be_loaded_is_an_error_and_no_finding():
    with pytest.raises(ToolError, match="that loads here"):
        engine("cc", command="cc -c")


def test_a_volatile_access_in_c_is_one_access(tmp_path):
    clang = need_tool("clang", "apt-get install clang")
    module = parse_module(
        "func @f(%p: ptr) {\nentry:\n  %x = load.volatile i32 %p\n  %y = sitofp i32 %x to f64\n"
        "  store.volatile f64 %y, %p\n  ret\n}"
    )
    words = [clang, "-O2", "-S", "-emit-llvm", "-o", "-", "-x", "c", "-"]
    code = subprocess.run(words, input=export_c(module), capture_output=True, text=True, check=True).stdout
    entry = code.partition("define internal void @entry1")[2].partition("\n}")[0]
    assert re.findall(r"(load|store) volatile (\w+)", entry) == [("load", "i32"), ("store", "i64")]


def test_a_compiler_that_fails_is_an_outcome_and_a_missing_one_an_error():
    script = 'if grep -q assay_call "$8"; then echo internal error >&2; exit 4; fi; exec cc "$@"'
    module = load_module(EXAMPLES / "modes.air")
    (seen,) = engine("cc", command=shlex.join(["sh", "-c", script, "sh"])).observe(module, module.runs[:1])
    assert seen.outcome == Outcome(Ending.CRASH, reason="the compiler failed: internal error")
    broken = engine("cc", command=shlex.join(["sh", "-c", script, "sh"]))
    assert check_assertions(parse_module(SCRIPTED), broken)[2].actual == "nothing: the run had no outcome"
    with pytest.raises(ToolError, match="apt-get install gcc"):
        engine_for(EngineSpec("cc", command="no-such-compiler"))


def run_standalone(name, path):
    """Whether the file, run with no help from Assay, finds all as expected."""
    if name == "wasmtime":
        import wasmtime

        store = wasmtime.Store()
        exports = wasmtime.Instance(store, wasmtime.Module.from_file(store.engine, path), []).exports(store)
        return exports["run1"](store) == exports["check1"](store) == 1
    if name == "llvm":
        import ctypes

        from assay.oracle.foreign.llvm import compile_llvm

        symbol = compile_llvm(path.read_text(), 2)
        return ctypes.CFUNCTYPE(ctypes.c_int)(symbol("main"))() == 0
    subprocess.run(["cc", "-O2", "-o", path.with_suffix(""), path, "-lm"], check=True)
    return subprocess.run([path.with_suffix("")]).returncode == 0


@pytest.mark.parametrize("name", FOREIGN)
@pytest.mark.parametrize(
    ("old", "new"),
    [("", ""), ("00000000) => 16", "00000000) => 17"), ("i32 16", "i32 15")],
    ids=["right", "result", "memory"],
)
def test_a_stand_alone_file_checks_itself(name, old, new, tmp_path):
    module = parse_module(SCRIPTED.replace(old, new))
    suffix, text = engine(name).standalone(module, module.runs)
    path = tmp_path / f"finding{suffix}"
    path.write_text(text)
    assert run_standalone(name, path) == (old == new)


def test_the_command_writes_each_target(tmp_path):
    need_module("wasmtime", "pip install wasmtime")
    for target, mark in (("llvm", "define internal"), ("c", "#include"), ("wasm", "(module")):
        assert mark in command("assay", "export", "examples/control.air", "--to", target).stdout
    assert (
        json.loads(command("assay", "export", "examples/control.air", "--to", "json").stdout)["version"] == 1
    )
    command("assay", "export", "examples/control.air", "--to", "wasm", "-o", tmp_path / "out.wasm")
    assert (tmp_path / "out.wasm").read_bytes().startswith(b"\0asm")


def test_the_command_never_writes_over_its_input(tmp_path):
    source, link = tmp_path / "a.air", tmp_path / "link.c"
    source.write_text(SCRIPTED)
    link.symlink_to(source)
    for output in (source, link):
        done = command("assay", "export", source, "--to", "c", "-o", output)
        assert (done.returncode, source.read_text()) == (2, SCRIPTED) and "is the input" in done.stderr
