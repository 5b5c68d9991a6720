"""Running LLVM IR on the interpreter and on the JIT."""

import json
import random

import pytest

from assay.bridges.llvm.read.load import parsed_by_llvm, read_module
from assay.bridges.llvm.translate.program import translate_program
from assay.spec.interpreter.program import Interpreter
from assay.spec.verify.module import verify
from tests.campaigns.llvm_round_trip import round_trip
from tests.support import command_here, need_module

PROGRAM = """
@format = private constant [20 x i8] c"%-4s|%03d|%x|%.2f|\\0A\\00"
@word = private constant [3 x i8] c"hi\\00"
@other = global i8 0
declare i32 @printf(ptr, ...)
declare ptr @strdup(ptr)
declare void @free(ptr)
define i32 @main() {
  %copy = call ptr @strdup(ptr @word)
  %old = add i32 6, zext (i1 icmp ne (ptr @word, ptr @other) to i32)
  call i32 (ptr, ...) @printf(ptr @format, ptr %copy, i32 %old, i32 -1, double 2.5)
  call void @free(ptr %copy)
  FAULT
  ret i32 3
}
"""
FAULTS = {
    "load i8, ptr %copy": "no live object",
    "store i8 0, ptr @word": "writes to a constant",
    "load i32, ptr @word, align 1": "outside its object",
    "call void @free(ptr %copy)": "it frees",
    "%p = add nuw i3 7, 1  %q = udiv i3 1, %p": "`nuw` does not hold",
    "%p = alloca i8  %v = load i8, ptr %p  switch i8 %v, label %on []  on:": "depends on `undef`",
    "%c = icmp sgt i32 undef, 3  br i1 %c, label %on, label %on  on:": "the condition depends on `undef`",
    "%p = getelementptr i8, ptr @word, i1 undef  load i8, ptr %p": "depends on `undef`",
    "%v = and i32 undef, 4  call i32 (ptr, ...) @printf(ptr @word, i32 noundef %v)": "depends on `undef`",
}
# What is done with `undef`, and whether the output then depends on it.
UNDEF_USES = {
    "%v = and i32 undef, 0  switch i32 %v, label %on []  on:": False,
    "%v = freeze i32 undef  switch i32 %v, label %on []  on:": False,
    "call i32 (ptr, ...) @printf(ptr @format, ptr @word, i32 undef, i32 0, double 0.0)": True,
}


def signed(x, bits):
    return x - (x >> bits - 1 << bits)


def truncated(x, y):
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


MEANINGS = {
    "add": lambda x, y, n: x + y,
    "sub": lambda x, y, n: x - y,
    "mul": lambda x, y, n: x * y,
    "udiv": lambda x, y, n: x // y,
    "sdiv": lambda x, y, n: truncated(signed(x, n), signed(y, n)),
    "shl": lambda x, y, n: x << y,
    "ashr": lambda x, y, n: signed(x, n) >> y,
}


@pytest.fixture(autouse=True)
def has_llvmlite():
    need_module("llvmlite", "pip install llvmlite")


def run(capsys, path, engine):
    code, output, _ = command_here(capsys, "run", path, "--engine", engine, "--json", "--no-cache")
    return code, json.loads(output)


@pytest.mark.parametrize("engine", ["spec", "jit"])
@pytest.mark.parametrize("suffix", [".ll", ".bc"])
def test_a_program_prints_and_exits(capsys, tmp_path, engine, suffix):
    text, path = PROGRAM.replace("FAULT", ""), tmp_path / f"program{suffix}"
    path.write_bytes(text.encode() if suffix == ".ll" else parsed_by_llvm(text).as_bitcode())
    code, report = run(capsys, path, engine)
    assert (code, report["stdout"]) == (3, "hi  |007|ffffffff|2.50|\n")


@pytest.mark.parametrize(
    ("call", "wanted"),
    [
        ("%r = call i64 @strspn(ptr @word, ptr @word)", 2),
        ("%r = call i64 @strcspn(ptr @format, ptr @word)", 19),
        ("%p = call ptr @strpbrk(ptr @word, ptr @format)  %r = ptrtoint ptr %p to i64", 0),
        ("%p = call ptr @strndup(ptr @format, i64 5)  %r = call i64 @strlen(ptr %p)", 5),
    ],
)
def test_string_functions(capsys, tmp_path, call, wanted):
    text = PROGRAM.replace("FAULT", f"{call}  %s = trunc i64 %r to i32").replace("ret i32 3", "ret i32 %s")
    (tmp_path / "program.ll").write_text(
        text + "declare i64 @strspn(ptr, ptr)\ndeclare i64 @strcspn(ptr, ptr)\ndeclare i64 @strlen(ptr)\n"
        "declare ptr @strpbrk(ptr, ptr)\ndeclare ptr @strndup(ptr, i64)\n"
    )
    assert run(capsys, tmp_path / "program.ll", "spec")[0] == wanted


@pytest.mark.parametrize("fault", FAULTS)
def test_undefined_behaviour_is_explained_at_its_line(capsys, tmp_path, fault):
    (tmp_path / "program.ll").write_text(PROGRAM.replace("FAULT", fault))
    code, report = run(capsys, tmp_path / "program.ll", "spec")
    explanation = "\n".join(report["explanation"])
    assert code == 6 and FAULTS[fault] in explanation and "program.ll:13" in explanation


@pytest.mark.parametrize("use", UNDEF_USES)
def test_undef_that_is_allowed_is_noted_if_it_decides_the_output(capsys, tmp_path, use):
    (tmp_path / "program.ll").write_text(PROGRAM.replace("FAULT", use))
    code, report = run(capsys, tmp_path / "program.ll", "spec")
    explanation = "\n".join(report["explanation"])
    assert code == 3
    assert ("the output depends on `undef`" in explanation and ":13" in explanation) == UNDEF_USES[use]


@pytest.mark.parametrize("bits", [5, 24, 72, 200])
@pytest.mark.parametrize("opcode", MEANINGS)
def test_integers_of_any_width(opcode, bits):
    text = f"define i{bits} @f(i{bits} %x, i{bits} %y) {{\n%r = {opcode} i{bits} %x, %y\nret i{bits} %r\n}}"
    module = translate_program(read_module(text.encode(), "f.ll")).module
    verify(module)
    instance, rng = Interpreter(module).instantiate(), random.Random(bits)
    count = len(module.functions["f"].signature.results)
    for _ in range(4):
        x = rng.getrandbits(bits) | 1
        y = rng.randrange(bits) if "sh" in opcode else rng.getrandbits(rng.randint(1, bits)) | 1
        words = [each >> 64 * at & (1 << 64) - 1 for each in (x, y) for at in range(count)]
        result = sum(each << 64 * at for at, each in enumerate(instance.call("f", words).values))
        assert result == MEANINGS[opcode](x, y, bits) % (1 << bits)


def test_what_has_no_model_is_refused_at_its_line(capsys, tmp_path):
    (tmp_path / "program.ll").write_text(PROGRAM.replace("FAULT", "%r = frem float 1.0, 2.0"))
    code, _, errors = command_here(capsys, "run", tmp_path / "program.ll")
    assert code == 3 and "program.ll:13: `frem`" in errors


def test_an_export_reads_back():
    assert round_trip(1, 0) is None
