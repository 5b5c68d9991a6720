import json
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

from assay.bridges.wasm.load import translate_text
from assay.oracle.wasm_scripts import Script
from assay.runtime.compiled import best_machine
from assay.runtime.engines import make_engine
from assay.spec.errors import InvalidInput, Unsupported
from assay.spec.run.judge import Status
from assay.spec.verify.module import verify
from tests.support import command, shared
from tests.wasm.modules import need_wasmtime

LINKING = Path(__file__).with_name("linking.wast")
SUBJECT = """(module
  (func (export "same") (param f32) (result f32) (local.get 0))
  (func (export "divide") (param i32) (result i32) (i32.div_s (i32.const 0x8000_0000) (local.get 0)))
  (func $deep (export "deep") (call $deep))
  (func (export "spin") (loop (br 0))))
"""
# The interpreter takes seconds to fill its stack with this script's huge frames.
SLOW_ON_SPEC = "skip-stack-guard-page.wast"


@pytest.fixture(autouse=True)
def converter():
    need_wasmtime()


@cache
def suite():
    return {
        path.name: Script(path.read_text(), path.name) for path in sorted(shared("wasm-spec").glob("*.wast"))
    }


def statuses(text, engine=None):
    return [each.status for each in Script(text, "s.wast").check(engine or make_engine("spec", fuel=10**6))]


@pytest.mark.parametrize("name", ["spec", "ref", "jit"])
@pytest.mark.slow
def test_the_specification_s_scripts_pass(name):
    engine = make_engine(name, on=best_machine())
    scripts = [script for file, script in suite().items() if (name, file) != ("spec", SLOW_ON_SPEC)]
    verdicts = [verdict for script in scripts for verdict in script.check(engine)]
    assert [each for each in verdicts if each.status not in (Status.PASSED, Status.UNSUPPORTED)] == []
    causes = Counter(each.actual for each in verdicts if each.status is Status.UNSUPPORTED)
    assert causes == {}
    assert len(verdicts) > 8000


def test_the_specification_s_modules_verify_and_are_refused_for_the_stated_cause():
    for script in suite().values():
        for module in script.modules:
            verify(module)
        for verdict in script.refusals:
            if verdict.status is Status.PASSED:
                stated, _, cause = verdict.expected.partition(": ")
                assert verdict.actual.startswith(stated), verdict
                assert stated == "malformed" or cause in verdict.actual, verdict


@pytest.mark.parametrize("engine", ["spec", "ref", "jit", "wasmtime"])
def test_linked_instances_run_on_any_engine(engine):
    done = command("assay", "test", LINKING, "--engine", engine)
    assert (done.returncode, done.stdout) == (0, "17 passed, 0 failed\n"), done.stderr


@pytest.mark.parametrize(
    ("assertion", "status"),
    [
        ('(assert_return (invoke "same" (f32.const -0)) (f32.const -0x0p0))', "passed"),
        ('(assert_return (invoke "same" (f32.const -0)) (f32.const 0))', "failed"),
        ('(assert_return (invoke "same" (f32.const 0)) (i32.const 0))', "failed"),
        ('(assert_return (invoke "same" (f32.const 0)))', "failed"),
        ('(assert_return (invoke "same" (i32.const 0)) (f32.const 0))', "failed"),
        ('(assert_return (invoke "same" (f32.const -nan)) (f32.const nan:canonical))', "passed"),
        ('(assert_return (invoke "same" (f32.const nan:0x400001)) (f32.const nan:canonical))', "failed"),
        ('(assert_return (invoke "same" (f32.const nan:0x400001)) (f32.const nan:arithmetic))', "passed"),
        ('(assert_return (invoke "same" (f32.const nan:0x1)) (f32.const nan:arithmetic))', "failed"),
        ('(assert_return (invoke "absent"))', "failed"),
        ('(assert_return (invoke $absent "same"))', "failed"),
        ('(assert_return (get "spin"))', "failed"),
        ('(assert_return (invoke "spin"))', "inconclusive"),
        ('(assert_trap (invoke "divide" (i32.const -1)) "integer overflow")', "passed"),
        ('(assert_trap (invoke "divide" (i32.const -1)) "integer divide by zero")', "failed"),
        ('(assert_trap (invoke "divide" (i32.const 1)) "integer overflow")', "failed"),
        ('(assert_exhaustion (invoke "divide" (i32.const 0)) "call stack exhausted")', "failed"),
        ('(assert_trap (module) "unreachable")', "failed"),
        ('(invoke "divide" (i32.const 0))', "failed"),
        ("(module (func (result i32)))", "failed"),
        ('(assert_invalid (module (func)) "type mismatch")', "failed"),
        ('(assert_malformed (module binary "\\00asm\\01\\00\\00\\00") "unexpected end")', "failed"),
        ('(assert_unlinkable (module (func (result i32))) "unknown import")', "failed"),
        ('(assert_invalid (module (func (result anyref))) "type mismatch")', "unsupported"),
        ('(assert_invalid (module (func (result i32) (i32.konst 1))) "type mismatch")', "unsupported"),
        ('(assert_malformed (module quote "(func (i32.konst 1))") "unknown operator")', "passed"),
        ('(assert_return (invoke "same" (ref.null extern)))', "failed"),
        ('(assert_return (invoke "same" (ref.null any)))', "unsupported"),
        ('(assert_exception (invoke "spin"))', "unsupported"),
    ],
)
def test_each_kind_of_assertion_can_fail(assertion, status):
    assert statuses(SUBJECT + assertion) == [status]


@pytest.mark.parametrize(
    ("memory", "status"), [('(import "a" "m" (memory 1))', "unsupported"), ("(memory 1)", "failed")]
)
def test_what_an_unsupported_module_would_have_written_is_no_failure(memory, status):
    holds = '(assert_return (invoke $a "load") (i32.const {}))'.format
    script = f"""
        (module $a (memory (export "m") 1) (func (export "load") (result i32) (i32.load (i32.const 0))))
        (register "a")
        {holds(5)}
        (module {memory} (func (param anyref)) (data (i32.const 0) "\\05"))
        {holds(5)}
    """
    assert statuses(script) == ["failed", status]


REFERENCES = """(module (func $f (export "f") (result funcref) (ref.func $f))
  (func (export "same") (param externref) (result externref) (local.get 0))
  (func (export "sure") (param (ref extern))))"""


@pytest.mark.parametrize(
    ("assertion", "status"),
    [
        ('(assert_return (invoke "same" (ref.extern 0)) (ref.extern 0))', "passed"),
        ('(assert_return (invoke "same" (ref.extern 0)) (ref.extern 1))', "failed"),
        ('(assert_return (invoke "same" (ref.extern 0)) (ref.null))', "failed"),
        ('(assert_return (invoke "same" (ref.extern 0)) (ref.func))', "failed"),
        ('(assert_return (invoke "same" (ref.extern 0)) (i64.const 1))', "failed"),
        ('(assert_return (invoke "same" (ref.null extern)) (ref.extern))', "failed"),
        ('(assert_return (invoke "same" (ref.null extern)) (ref.null func))', "failed"),
        ('(assert_return (invoke "sure" (ref.null extern)))', "failed"),
        ('(assert_return (invoke "f") (ref.func))', "passed"),
        ('((@a ; ")" (;);) (@)) assert_return (invoke (@b) "f") (ref.func))', "passed"),
        ('(assert_unlinkable (module (import "spectest" "memory" (memory 1))) "unknown import")', "failed"),
        ('(assert_trap (module (import "spectest" "memory" (memory 2))) "unreachable")', "failed"),
        ('(module (import "spectest" "absent" (func)))', "failed"),
    ],
)
def test_assertions_on_references_and_imports_can_fail(assertion, status):
    assert statuses(REFERENCES + assertion) == [status]


def test_what_an_engine_cannot_run_is_unsupported():
    class Refusing:
        def observe(self, module, runs):
            raise Unsupported("no floats")

    assert statuses(SUBJECT + '(assert_exhaustion (invoke "deep") "call stack exhausted")', Refusing()) == [
        "unsupported"
    ]
    assert Counter(statuses(LINKING.read_text(), Refusing())) == {Status.UNSUPPORTED: 17}


def test_an_adapter_runs_what_no_other_instance_can_influence():
    class Unlinking:
        observe = make_engine("spec").observe

    script = """
        (module $a (import "spectest" "print_i32" (func $print (param i32)))
          (global $g (mut i32) (i32.const 1))
          (func (export "set") (global.set $g (i32.const 2)))
          (func (export "get") (result i32) (call $print (i32.const 0)) (global.get $g)))
        (register "a")
        (assert_return (invoke "get") (i32.const 1))
        (assert_return (invoke "get") (i32.const 2))
        (assert_unlinkable (module (import "spectest" "print_i32" (func))) "incompatible import type")
        (module (import "a" "set" (func $set)) (start $set))
        (assert_return (invoke $a "get") (i32.const 2))
    """
    assert statuses(script, Unlinking()) == ["passed", "failed", "unsupported", "unsupported"]


@pytest.mark.parametrize("text", ["", " ", ";; a comment", "(;;) (@a \\09)"])
def test_a_quoted_module_may_have_no_fields(text):
    script = f"""(module quote "{text}") (assert_malformed (module quote "{text}\\0a(@a") "unclosed")"""
    assert statuses(script) == ["passed"]


@pytest.mark.parametrize("name", ["spec", "jit"])
@pytest.mark.slow
def test_the_specification_s_scripts_on_linking_and_references_pass(name):
    files = ("elem", "global", "imports", "linking", "memory64", "ref_func", "table_fill", "table_grow")
    engine, folder = make_engine(name, on=best_machine()), shared("wasm-features")
    found = Counter(
        status for file in files for status in statuses((folder / f"{file}.wast").read_text(), engine)
    )
    assert list(found) == [Status.PASSED] and found[Status.PASSED] > 600


def test_unsupported_assertions_are_counted_by_cause_and_are_no_pass(tmp_path):
    path = tmp_path / "gc.wast"
    path.write_text('(module (func (export "f") (local anyref)))\n' + '(assert_return (invoke "f"))\n' * 2)
    done = command("assay", "test", path, "--engine", "spec", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["passed"], report["failed"], report["unsupported"]) == (3, 0, 0, 2)
    assert "2 unsupported on spec: garbage collection" in done.stderr


@pytest.mark.parametrize(
    "text",
    ["(module", ")", "word", "()", "(assert_return)", "(assert_trap (invoke))", '(invoke "\\q")',
     "(register x)",
     '(invoke "f" (i32.const 1e99))', '(invoke "f" (i32.const))', '(assert_invalid 1 "x")', "(" * 100_000],
    ids=lambda text: text[:30],
)  # fmt: skip
def test_a_broken_script_is_refused_with_its_line(text):
    with pytest.raises(InvalidInput, match=r"s\.wast:2:\d+: error\[wasm-syntax\]"):
        Script("\n" + text, "s.wast")


def test_a_name_or_a_comment_may_hold_any_character():
    # All of the first plane but what a string must escape, and the edges of the others.
    points = [*range(0x20, 0xD800), *range(0xE000, 0x10010), 0xE0001, 0x10FFFF]
    raw = "".join(chr(each) for each in points if chr(each) not in '"\\\x7f')
    names = {raw[at : at + 400]: raw[at : at + 400] for at in range(0, len(raw), 400)}
    names |= {f"\\{each:02x}": chr(each) for each in (*range(0x20), 0x7F)} | {
        "": "",
        "\\\\\u202e": "\\\u202e",
    }
    functions = (f'(func (export "{name}") (result i32) (i32.const {at}))' for at, name in enumerate(names))
    text = "(module (; \\\u2066 ;) ;; \u202e\n" + "\n".join(functions) + ")"
    for at, name in enumerate(names.values()):
        escaped = "".join(f"\\u{{{ord(each):x}}}" for each in name)
        text += f'\n(assert_return (invoke "{escaped}") (i32.const {at}))'
    assert Counter(statuses(text)) == {Status.PASSED: len(names)}


@pytest.mark.parametrize(
    ("text", "column"),
    [('(func (export "\u202e\u202e") nope)', 21), ('(func (export "\\\u202e"))', 17), ("(func \u202e)", 7)],
)
def test_direction_marks_neither_hide_nor_move_an_error(text, column):
    with pytest.raises(InvalidInput) as caught:
        translate_text(text, "marks.wat")
    assert caught.value.diagnostics[0].location.column == column
