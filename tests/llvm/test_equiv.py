"""`assay equiv` on LLVM IR. Each pair's verdict follows from the Language Reference."""

import json
import shlex
import sys

import pytest

from assay.bridges.llvm import optimiser
from assay.proofs.llvm.memory import Memory
from assay.proofs.llvm.pipeline import Pipeline
from tests.campaigns import llvm_pairs
from tests.support import command_here, need_module, shared

DECLARATIONS = """
declare void @use(ptr)
declare i8 @peek(ptr) memory(argmem: read) nounwind willreturn
declare ptr @find(ptr)
declare float @real(float)
declare ptr @malloc(i64)
declare void @free(ptr)
@linked = external global i8
!0 = !{!"root"}
!1 = !{!"char", !0, i64 0}
!2 = !{!"int", !1, i64 0}
!3 = !{!"float", !1, i64 0}
!4 = !{!"s !7, with a trap for a reader", !2, i64 0, !2, i64 4}
!10 = !{!2, !2, i64 0}
!11 = !{!3, !3, i64 0}
!12 = !{!1, !1, i64 0}
!13 = !{!4, !2, i64 0}
!14 = !{!4, !2, i64 4}
"""
LIVE = "%p = alloca i8 | call void @llvm.lifetime.start.p0(ptr %p) | store i8 1, ptr %p"
PEEK, END = "%r = call i8 @peek(ptr %p)", "call void @llvm.lifetime.end.p0(ptr %p)"
TAGS = {"int": "!10", "float": "!11", "char": "!12", "s.a": "!13", "s.b": "!14"}
# The result, the parameters, the source, the target, and the verdict. A bar separates instructions.
PAIRS = {
    "drops a flag": (
        "i7",
        "i7 %x",
        "%r = add nsw i7 %x, 1 | ret i7 %r",
        "%r = add i7 %x, 1 | ret i7 %r",
        "proved",
    ),
    "adds a flag": (
        "i7",
        "i7 %x",
        "%r = add i7 %x, 1 | ret i7 %r",
        "%r = add nuw i7 %x, 1 | ret i7 %r",
        "refuted",
    ),
    "uses undef twice": (
        "i8",
        "i8 %x",
        "%r = mul i8 %x, 2 | ret i8 %r",
        "%r = add i8 %x, %x | ret i8 %r",
        "refuted",
    ),
    "uses noundef twice": (
        "i8",
        "i8 noundef %x",
        "%r = mul i8 %x, 2 | ret i8 %r",
        "%r = add i8 %x, %x | ret i8 %r",
        "proved",
    ),
    "drops a freeze": ("i8", "", "%r = freeze i8 undef | ret i8 %r", "ret i8 undef", "refuted"),
    "wide shift": (
        "i128",
        "i128 %x",
        "%r = udiv i128 %x, 8 | ret i128 %r",
        "%r = lshr i128 %x, 3 | ret i128 %r",
        "proved",
    ),
    "keeps a NaN": (
        "float",
        "float noundef %x",
        "%r = fmul float %x, 1.0 | %n = fcmp uno float %x, %x"
        " | %s = select i1 %n, float %r, float %x | ret float %s",
        "ret float %x",
        "proved",
    ),
    "ignores an alias": (
        "i8",
        "ptr %p, ptr %q",
        "store i8 1, ptr %p | store i8 2, ptr %q | %r = load i8, ptr %p | ret i8 %r",
        "store i8 1, ptr %p | store i8 2, ptr %q | ret i8 1",
        "refuted",
    ),
    "uses noalias": (
        "i8",
        "ptr noalias %p, ptr %q",
        "store i8 1, ptr %p | store i8 2, ptr %q | %r = load i8, ptr %p | ret i8 %r",
        "store i8 1, ptr %p | store i8 2, ptr %q | ret i8 1",
        "proved",
    ),
    "raises an alignment": (
        "i8",
        "ptr %p",
        "%r = load i8, ptr %p | ret i8 %r",
        "%r = load i8, ptr %p, align 2 | ret i8 %r",
        "refuted",
    ),
    "drops a store that a callee reads": (
        "void",
        "",
        "%p = alloca i8 | store i8 1, ptr %p | call void @use(ptr %p) | ret void",
        "%p = alloca i8 | call void @use(ptr %p) | ret void",
        "refuted",
    ),
    "reads after a store": (
        "i8",
        "ptr %p",
        "%r = call i8 @peek(ptr %p) | store i8 1, ptr %p | ret i8 %r",
        "store i8 1, ptr %p | %r = call i8 @peek(ptr %p) | ret i8 %r",
        "refuted",
    ),
    "drops a query": ("void", "ptr %p", "call i8 @peek(ptr %p) | ret void", "ret void", "proved"),
    "promises more of a callee": (
        "void",
        "ptr %p",
        "call void @use(ptr %p) | ret void",
        "call void @use(ptr readonly %p) | ret void",
        "refuted",
    ),
    "drops an allocation": (
        "void",
        "",
        "%p = call ptr @malloc(i64 4) | call void @free(ptr %p) | ret void",
        "ret void",
        "proved",
    ),
    "reads through a number": (
        "i8",
        "",
        "%p = alloca i8 | store i8 5, ptr %p | %a = ptrtoint ptr %p to i64"
        " | %q = inttoptr i64 %a to ptr | %r = load i8, ptr %q | ret i8 %r",
        "ret i8 5",
        "proved",
    ),
    "adds metadata without a model": (
        "i8",
        "ptr %p",
        "%r = load i8, ptr %p | ret i8 %r",
        "%r = load i8, ptr %p, !invariant.load !{} | ret i8 %r",
        "unknown",
    ),
    "overwrites part of a word": (
        "i32",
        "ptr %p, ptr %q",
        "store i32 1, ptr %p | store i8 2, ptr %q | %r = load i32, ptr %p | ret i32 %r",
        "store i32 1, ptr %p | store i8 2, ptr %q | ret i32 1",
        "refuted",
    ),
    "overlaps without alignment": (
        "i16",
        "ptr %p, ptr %q",
        "store i16 1, ptr %p | store i16 1, ptr %q, align 1 | %r = load i16, ptr %p | ret i16 %r",
        "store i16 1, ptr %p | store i16 1, ptr %q, align 1 | ret i16 1",
        "refuted",
    ),
    "stores what it loaded": (
        "void",
        "ptr noundef %p",
        "%r = load i32, ptr %p | store i32 %r, ptr %p | ret void",
        "ret void",
        "proved",
    ),
    "forgets a store on one path": (
        "i8",
        "i1 %c",
        "%p = alloca i8 | store i8 1, ptr %p | br i1 %c, label %t, label %e | t: | store i8 2, ptr %p"
        " | br label %e | e: | %r = load i8, ptr %p | ret i8 %r",
        "ret i8 1",
        "refuted",
    ),
    "reads initialised bytes through another pointer": (
        "i8",
        "ptr initializes((0, 1)) %p, ptr %q",
        "%r = load i8, ptr %q | store i8 1, ptr %p | ret i8 %r",
        "store i8 1, ptr %p | %r = load i8, ptr %q | ret i8 %r",
        "refuted",
    ),
    "uses noalias after the pointer has escaped": (
        "i8",
        "ptr noalias noundef %p",
        "%q = call ptr @find(ptr %p) | store i8 1, ptr %p | store i8 2, ptr %q"
        " | %r = load i8, ptr %p | ret i8 %r",
        "%q = call ptr @find(ptr %p) | store i8 1, ptr %p | store i8 2, ptr %q | ret i8 1",
        "unknown",
    ),
    "promises that an argument is no NaN": (
        "float",
        "float noundef %x",
        "%r = call nofpclass(nan) float @real(float %x) | ret float %r",
        "%r = call nnan float @real(float %x) | ret float %r",
        "refuted",
    ),
    "reads what it wrote through writeonly": (
        "i8",
        "ptr writeonly %p",
        "store i8 1, ptr %p | %r = load i8, ptr %p | ret i8 %r",
        "store i8 1, ptr %p | ret i8 2",
        "unknown",
    ),
    "writes a readonly copy": (
        "i8",
        "ptr readonly byval(i8) %p",
        "store i8 1, ptr %p | ret i8 0",
        "unreachable",
        "proved",
    ),
    "reads its sret": ("void", "ptr sret(i32) %p", "ret void", "load i32, ptr %p | ret void", "proved"),
    "promises that a callee frees nothing": (
        "void",
        "ptr %p",
        "call void @use(ptr %p) | ret void",
        "call void @use(ptr nofree %p) | ret void",
        "unknown",
    ),
    "captures": (
        "void",
        "ptr captures(none) %p, ptr %q",
        "store ptr poison, ptr %q | ret void",
        "store ptr %p, ptr %q | ret void",
        "refuted",
    ),
    "overwrites what would capture": (
        "i8",
        "ptr captures(none) %p, ptr %q",
        "store ptr %p, ptr %q | store ptr null, ptr %q | ret i8 0",
        "store ptr null, ptr %q | ret i8 1",
        "unknown",
    ),
    "returns an address": ("ptr", "ptr captures(address) %p", "ret ptr %p", "ret ptr null", "unknown"),
    "takes the greater zero": (
        "float",
        "",
        "%r = call float @llvm.minnum.f32(float 0.0, float -0.0) | ret float %r",
        "ret float 0.0",
        "unknown",
    ),
    **{
        f"forwards {ours} past {theirs}": (
            "i32",
            "ptr %p, ptr %q",
            f"store i32 1, ptr %p, !tbaa {TAGS[ours]} | store i32 2, ptr %q, !tbaa {TAGS[theirs]}"
            f" | %r = load i32, ptr %p, !tbaa {TAGS[ours]} | ret i32 %r",
            "store i32 2, ptr %q | store i32 1, ptr %p | ret i32 1",
            verdict,
        )
        for ours, theirs, verdict in (
            ("int", "float", "proved"),
            ("s.a", "s.b", "proved"),
            ("s.b", "int", "refuted"),
            ("int", "char", "refuted"),
        )
    },
    **{
        f"retags {ours} as {theirs}": (
            "i32",
            "ptr %p",
            *(f"%r = load i32, ptr %p, !tbaa {TAGS[x]} | ret i32 %r" for x in (ours, theirs)),
            verdict,
        )
        for ours, theirs, verdict in (("s.b", "int", "proved"), ("int", "s.b", "unknown"))
    },
    "tags a load to move it": (
        "i32",
        "ptr %p, ptr %q",
        "store i32 2, ptr %q, !tbaa !11 | %r = load i32, ptr %p | ret i32 %r",
        "%r = load i32, ptr %p, !tbaa !10 | store i32 2, ptr %q, !tbaa !11 | ret i32 %r",
        "refuted",
    ),
    "promises that a callee returns its argument": (
        "void",
        "ptr %p",
        "call ptr @find(ptr %p) | ret void",
        "call ptr @find(ptr returned %p) | ret void",
        "unknown",
    ),
    "follows pointers in a loop that calls": (
        "i8",
        "ptr noundef %p",
        *[
            "e: | br label %l | l: | %q = phi ptr [%p, %e], [%n, %l] | %n = load ptr, ptr %q"
            " | call void @use(ptr %q) | %v = load i8, ptr %q | %c = icmp eq i8 %v, 0"
            " | br i1 %c, label %x, label %l | x: | ret i8 %v"
        ]
        * 2,
        "proved",
    ),
    "solves for undef": ("i32", "", "%r = mul i32 undef, 3 | ret i32 %r", "ret i32 undef", "proved"),
    "returns twice": ("void", "", *["call void @use(ptr null) returns_twice | ret void"] * 2, "unknown"),
    "is atomic": ("void", "", "fence seq_cst | ret void", "ret void", "unknown"),
}
MISCOMPILER = """
import sys
limit = next((int(each.partition("=")[2]) for each in sys.argv if "bisect" in each), 2)
for number, name in enumerate(["Harmless", "AddsFlags"][:limit], 1):
    print(f"BISECT: running pass ({number}) {name} on f", file=sys.stderr)
print(sys.stdin.read().replace("= sub", "= sub nsw" if limit > 1 else "= sub"))
"""
FUNCTIONS = """
define internal i8 @other(i8 %x) {
  %r = add i8 %x, 0
  ret i8 %r
}
define i8 @f(i8 %0, ptr %1) {
  store i8 77, ptr %1
  %3 = xor i8 %0, 99
  %4 = sub i8 %3, 1
  ret i8 %4
}
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    need_module("llvmlite", "pip install llvmlite")
    monkeypatch.chdir(tmp_path)


def results(capsys, tmp_path, text, *flags):
    (tmp_path / "one.ll").write_text(text)
    _, output, _ = command_here(capsys, "equiv", "one.ll", "--json", "-j1", *flags)
    return json.loads(output)["results"]


def pair(name):
    result, parameters, *bodies, _ = PAIRS[name]
    sides = zip(("src", "tgt"), (each.replace("|", "\n") for each in bodies), strict=True)
    return (
        "".join(f"define {result} @{side}({parameters}) {{\n{body}\n}}\n" for side, body in sides)
        + DECLARATIONS
    )


@pytest.mark.parametrize("name", PAIRS)
def test_verdict(capsys, tmp_path, name):
    (found,) = results(capsys, tmp_path, pair(name))
    assert found["verdict"] == PAIRS[name][-1], found
    assert found["verdict"] != "unknown" or "one.ll:" in found["reason"]


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (f"{LIVE} | {PEEK} | {END} | ret i8 %r", f"{LIVE} | {END} | {PEEK} | ret i8 %r"),
        ("%r = load i16, ptr @linked, align 1 | ret i8 0", "unreachable"),
    ],
    ids=["asks about a dead object", "reads beyond a declaration"],
)
def test_a_wrong_pair_is_not_proved(capsys, tmp_path, monkeypatch, source, target):
    monkeypatch.setitem(PAIRS, "", ("i8", "", source, target, ""))
    assert results(capsys, tmp_path, pair(""), "--timeout", "0.4")[0]["verdict"] != "proved"


@pytest.mark.parametrize("promise", ["(ptr readonly %p)", "(ptr %p) memory(argmem: write)"])
def test_a_promise_covers_pointers_made_from_numbers(capsys, tmp_path, promise):
    body = "{\n%i = ptrtoint ptr %p to i64\n%q = inttoptr i64 %i to ptr\nstore i8 0, ptr %q\nret void\n}\n"
    text = f"define void @src(ptr %p) {body}define void @tgt{promise} {body}"
    assert results(capsys, tmp_path, text)[0]["verdict"] == "unknown"


def test_undef_inputs_can_be_ruled_out(capsys, tmp_path):
    assert results(capsys, tmp_path, pair("uses undef twice"))[0]["counterexample"]["inputs"] == {
        "%x": "undef"
    }
    assert results(capsys, tmp_path, pair("uses undef twice"), "--no-undef-inputs")[0]["verdict"] == "proved"


def test_passes_of_llvmlite_are_proved(capsys, tmp_path):
    found = results(capsys, tmp_path, FUNCTIONS, "--passes", "O2")
    assert [(each["name"], each["verdict"]) for each in found] == [("other", "proved"), ("f", "proved")]


def test_a_wrong_pass_is_named_and_its_input_reduced(capsys, tmp_path):
    (tmp_path / "opt.py").write_text(MISCOMPILER)
    _, found = results(
        capsys, tmp_path, FUNCTIONS, "--passes", "O2", "--opt", shlex.join([sys.executable, "opt.py"])
    )
    assert found["reason"] == "the first pass at fault is AddsFlags"
    reduced = (tmp_path / found["path"]).read_text()
    assert found["path"].endswith(".ll") and "= sub" in reduced
    assert not any(word in reduced for word in ("store", "xor", "@other"))


def test_what_the_passes_know_of_the_c_library_is_no_fault(capsys, tmp_path):
    text = "declare void @rewind(ptr)\ndefine void @f(ptr %p) {\ncall void @rewind(ptr %p)\nret void\n}"
    assert results(capsys, tmp_path, text, "--passes", "O1")[0]["verdict"] == "proved"


@pytest.mark.parametrize(
    "body",
    [
        "store {i8, i32} %x, ptr @variable",
        "call void @g(ptr @constant)",
        "store ptr %p, ptr %q",
        "store i8 1, ptr @0",
    ],
    ids=[
        "a global's preferred alignment",
        "nofree",
        "storing a pointer that is not to be read",
        "an unnamed global",
    ],
)
def test_what_the_passes_infer_is_proved(capsys, tmp_path, body):
    text = f"""
    @variable = global {{i8, i32}} zeroinitializer
    @constant = constant i8 0
    declare void @g(ptr) memory(argmem: readwrite) nosync
    @0 = global i8 0
    define void @f({{i8, i32}} noundef %x, ptr noundef %p, ptr noundef %q) {{
      {body}
      ret void
    }}"""
    assert results(capsys, tmp_path, text, "--passes", "O2")[0]["verdict"] == "proved"


def test_a_replay_checks_what_the_model_says_is_read(capsys, tmp_path, monkeypatch):
    """With a symbolic memory that loses every store, a right pair must not be refuted."""
    monkeypatch.setattr(Memory, "write", lambda *_: None)
    monkeypatch.setitem(
        PAIRS,
        "",
        (
            "i8",
            "ptr %p",
            "store i8 1, ptr %p | ret i8 1",
            "store i8 1, ptr %p | %r = load i8, ptr %p | ret i8 %r",
            "",
        ),
    )
    assert results(capsys, tmp_path, pair(""))[0]["verdict"] == "unknown"


def test_llvmlite_runs_gvn_alone():
    if not optimiser.has_pass("gvn"):
        pytest.skip("it needs llvmlite with LLVM 22")
    text = (
        "define i8 @f(ptr %p) {\n%x = load i8, ptr %p\n%y = load i8, ptr %p\n%r = add i8 %x, %y\nret i8 %r\n}"
    )
    assert b"add i8 %x, %x" in Pipeline("gvn").run(text)[0]  # instcombine would make that a shift


def test_an_invalid_file_is_refused_at_its_line(capsys, tmp_path):
    (tmp_path / "bad.ll").write_text("define i8 @src() {\n  ret i8 %nothing\n}\n")
    code, _, errors = command_here(capsys, "equiv", "bad.ll")
    assert code == 2 and "bad.ll:2:" in errors


def test_an_invalid_file_with_debug_information_is_refused_too(capsys, tmp_path):
    flags = '!llvm.module.flags = !{!0}\n!0 = !{i32 2, !"Debug Info Version", i32 3}\n'
    (tmp_path / "bad.ll").write_text("define i8 @src() {\n  %x = add i8 %x, 1\n  ret i8 %x\n}\n" + flags)
    code, _, errors = command_here(capsys, "equiv", "bad.ll")
    assert code == 2 and "bad.ll:2:" in errors


def test_a_part_of_the_outside_pairs():
    folder = shared("llvm-pairs")
    grades = [llvm_pairs.judge(folder, row, 5)[0] for row in llvm_pairs.rows(folder)[1::60]]
    assert "WRONG" not in grades and grades.count("agrees") >= 0.75 * len(grades)
