"""Wrong pairs that take a defined callee for an unknown one, or lean on a promise made elsewhere."""

import json

import pytest

from tests.support import command_here, need_module

MODULE = """
@g = global i8 0
@c = global i8 0
@one = constant i8 1
@alike = unnamed_addr constant i8 1
@two = unnamed_addr constant i8 2
@long = unnamed_addr constant [3 x i8] c"ab\\00"
@end = unnamed_addr constant [2 x i8] c"b\\00"
@start = unnamed_addr constant [2 x i8] c"a\\00"
define void @nothing() unnamed_addr { ret void }
define void @twin() unnamed_addr { ret void }
declare i8 @apply(ptr)
declare ptr @find(ptr)
declare i8 @get(i8)
declare ptr @malloc(i64)
declare ptr @calloc(i64, i64)
declare ptr @realloc(ptr, i64)
declare void @free(ptr)
declare ptr @memmove(ptr, ptr, i64)
declare void @llvm.experimental.noalias.scope.decl(metadata)
!0 = !{!1}
!1 = distinct !{!1, !2}
!2 = distinct !{!2}
define internal void @move(ptr %a, ptr %b) {
  %v = load i8, ptr %a, !alias.scope !0 | store i8 %v, ptr %b, !noalias !0 | ret void }
declare float @real(float)
define i8 @undefined() { ret i8 undef }
define i8 @same(i8 %x) { ret i8 %x }
define void @spoil() { store i8 undef, ptr @g | ret void }
define i8 @pick() memory(none) nounwind willreturn { %r = freeze i8 poison | ret i8 %r }
define internal void @write(i1 %c) {
  br i1 %c, label %a, label %b | a: | store i8 1, ptr @g | br label %b | b: | ret void }
define internal void @obey() {
  %x = load i8, ptr @c | %c = icmp ne i8 %x, 0 | call void @write(i1 %c) | ret void }
"""
UNDEF = {
    "returned": "%v = call i8 @undefined()",
    "handed on": "%v = call i8 @same(i8 undef)",
    "handed on from an argument": "%v = call i8 @same(i8 %x)",
    "stored": "call void @spoil() | %v = load i8, ptr @g",
}
# Each has a promise, and a place where only the target repeats it.
PROMISES = {
    "other arguments": ("call void @write(i1 false) {} | call void @write(i1 true) {}", "memory(none)"),
    "other memory": (
        "store i8 0, ptr @c | call void @obey() {} | store i8 1, ptr @c | call void @obey() {}",
        "memory(read)",
    ),
    "a result": ("call {} ptr @find(ptr null) | call {} ptr @find(ptr null)", "noalias"),
    "an argument": ("call i8 @get(i8 {} 1) | call i8 @get(i8 {} 1)", "returned"),
    "a flag": ("call {} float @real(float 1.0) | call {} float @real(float 1.0)", "nsz"),
    "metadata": (
        "store i8 0, ptr @g {} | store i8 1, ptr @g | load i8, ptr @g {}",
        ", !invariant.group !{}",
    ),
    "an intrinsic": (
        "call void @llvm.memmove.p0.p0.i64(ptr {} @g, ptr @c, i64 1, i1 false)"
        " | call void @llvm.memmove.p0.p0.i64(ptr {} @g, ptr @g, i64 1, i1 false)",
        "noalias",
    ),
    "a wider load": ("load i8, ptr %p {} | load i16, ptr %p {}", ", !invariant.load !{}"),
}


@pytest.fixture
def verdict(capsys, tmp_path):
    need_module("llvmlite", "pip install llvmlite")

    def judge(source, target):
        sides = (
            f"define i8 @{x}(i8 %x, ptr noundef %p) {{ {y} }}\n"
            for x, y in (("src", source), ("tgt", target))
        )
        (tmp_path / "one.ll").write_text(("".join(sides) + MODULE).replace("|", "\n"))
        _, output, _ = command_here(capsys, "equiv", str(tmp_path / "one.ll"), "--json", "-j1")
        return json.loads(output)["results"][0]["verdict"]

    return judge


@pytest.mark.parametrize("name", UNDEF)
def test_a_defined_callee_may_give_undef(verdict, name):
    once, twice = (f"{UNDEF[name]} | %r = {x} | ret i8 %r" for x in ("shl i8 %v, 1", "add i8 %v, %v"))
    assert verdict(once, twice) == "refuted"
    assert verdict(once, once) == "proved"


def test_a_defined_callee_may_choose_anew(verdict):
    twice = "%v = call i8 @pick() | %w = call i8 @pick() | %r = sub i8 %v, %w | ret i8 %r"
    assert verdict("%v = call i8 @pick() | ret i8 0", twice) != "proved"


@pytest.mark.parametrize("name", PROMISES)
def test_a_promise_holds_only_where_it_is_made(verdict, name):
    body, promise = PROMISES[name]
    source, target = (body.format(promise, second) + " | ret i8 0" for second in ("", promise))
    assert verdict(source, target) != "proved"
    assert verdict(target, target) == "proved"


@pytest.mark.parametrize(
    ("operation", "flag", "type"),
    [
        ("fadd {} float %f, 1.0", "reassoc", "float"),
        ("fdiv float %f, 3.0 {}", ", !fpmath !{float 2.5}", "float"),
        ("call {} float @llvm.sin.f32(float %f)", "afn", "float"),
        ("getelementptr {} i8, ptr %q, i64 1", "inbounds", "ptr"),
    ],
)
def test_a_flag_on_an_unused_result_excuses_no_other(verdict, operation, flag, type):
    start = "%f = load float, ptr %p | %i = load i64, ptr %p | %q = inttoptr i64 %i to ptr"
    both = f"{start} | %flagged = {operation.format(flag)} | %plain = {operation.format('')}"
    plain, flagged = (f"{both} | store {type} %{x}, ptr %p | ret i8 0" for x in ("plain", "flagged"))
    assert verdict(plain, flagged) == "unknown"
    assert verdict(flagged, plain) == verdict(flagged, flagged) == "proved"


@pytest.mark.parametrize("call", ["%v = call i8 %p()", "call void %p() | %v = load i8, ptr @g"])
def test_an_indirect_call_may_give_undef(verdict, call):
    once, twice = (f"{call} | %r = {x} | ret i8 %r" for x in ("shl i8 %v, 1", "add i8 %v, %v"))
    assert verdict(once, twice) == "unknown"


def test_an_indirect_call_may_choose_anew(verdict):
    call = "call noundef i8 %p() memory(none) nounwind willreturn"
    twice = f"%v = {call} | %w = {call} | %r = sub i8 %v, %w | ret i8 %r"
    assert verdict(f"%v = {call} | ret i8 0", twice) == "unknown"


@pytest.mark.parametrize("call", ["call noundef i8 %p(i8 1)", "call i8 %p(i32 1)"])
def test_an_indirect_call_that_gives_no_undef_is_an_unknown_function(verdict, call):
    once, twice = (f"%v = {call} | %r = {x} | ret i8 %r" for x in ("shl i8 %v, 1", "add i8 %v, %v"))
    assert verdict(once, twice) == "proved"


DECLARE = "call void @llvm.experimental.noalias.scope.decl(metadata !0)"
THERE = "%v = load i8, ptr @g, !alias.scope !0 | store i8 %v, ptr @c, !noalias !0"
BACK = "%w = load i8, ptr @c, !alias.scope !0 | store i8 %w, ptr @g, !noalias !0"
SCOPES = {
    "dropped": (f"{DECLARE} | {THERE} | {DECLARE} | {BACK}", f"{DECLARE} | {THERE} | {BACK}"),
    "moved": (f"{THERE} | {DECLARE} | {BACK}", f"{THERE} | {BACK} | {DECLARE}"),
    "inlined": ("call void @move(ptr @g, ptr @c) | call void @move(ptr @c, ptr @g)", f"{THERE} | {BACK}"),
}


@pytest.mark.parametrize("name", SCOPES)
def test_two_instances_of_a_scope_are_not_one(verdict, name):
    assert verdict(*(f"{each} | ret i8 0" for each in SCOPES[name])) == "unknown"


def test_a_scope_that_begins_once_is_shared(verdict):
    assert verdict(f"{DECLARE} | {THERE} | ret i8 0", f"{DECLARE} | {THERE} | ret i8 0") == "proved"


@pytest.mark.parametrize(
    ("call", "right", "wrong"),
    [
        ("call ptr @calloc(i64 2, i64 4) {}", "allocsize(0, 1)", "allocsize(0)"),
        (
            "call ptr @calloc(i64 2, i64 4) {}",
            'allockind("alloc,zeroed")',
            'allockind("alloc,uninitialized")',
        ),
        ("call ptr @malloc(i64 2) {}", 'allocsize(0) allockind("alloc,uninitialized")', 'allockind("free")'),
        ("call ptr @malloc(i64 2) {}", '"alloc-family"="malloc"', '"alloc-family"="_Znwm"'),
        ("call ptr @malloc(i64 {} 4096)", "noundef", "allocalign"),
        (
            "call ptr @realloc(ptr allocptr null, i64 2) {}",
            'allocsize(1) allockind("realloc")',
            'allockind("free")',
        ),
        ("call void @free(ptr allocptr null) {}", 'allockind("free")', 'allockind("realloc")'),
        ("call ptr @memmove(ptr {} @g, ptr @g, i64 1)", "returned", "noalias"),
        ("call ptr @memmove(ptr @g, ptr {} @c, i64 1)", "noundef", "returned"),
    ],
)
def test_a_library_function_has_only_its_own_attributes(verdict, call, right, wrong):
    plain, good, bad = (f"{call.format(each)} | ret i8 0" for each in ("", right, wrong))
    assert verdict(plain, bad) == "unknown"
    assert verdict(plain, good) == "proved"


@pytest.mark.parametrize(("other", "expected"), [("@alike", "unknown"), ("@two", "proved")])
def test_equal_constants_may_share_an_address(verdict, other, expected):
    compares = f"%e = icmp eq ptr @one, {other} | %r = zext i1 %e to i8 | ret i8 %r"
    assert verdict("ret i8 0", compares) == expected


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("getelementptr (i8, ptr @long, i64 1)", "@end", "unknown"),
        ("@long", "@start", "proved"),
        ("@nothing", "@twin", "unknown"),
        ("@nothing", "@g", "proved"),
    ],
)
def test_functions_and_the_ends_of_strings_may_share_an_address(verdict, one, other, expected):
    assert (
        verdict("ret i8 0", f"%e = icmp eq ptr {one}, {other} | %r = zext i1 %e to i8 | ret i8 %r")
        == expected
    )


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("%v = call i8 @apply(ptr @undefined)", "unknown"),
        ("call i8 @apply(ptr @spoil) | %v = load i8, ptr @g", "unknown"),
        ("%v = call i8 @apply(ptr @same)", "proved"),
    ],
)
def test_a_declared_function_may_hand_on_the_undef_of_a_callback(verdict, call, expected):
    once, twice = (f"{call} | %r = {x} | ret i8 %r" for x in ("shl i8 %v, 1", "add i8 %v, %v"))
    assert verdict(once, twice) == expected
