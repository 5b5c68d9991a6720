"""Only what runs is compiled, what is hot is optimised, and neither changes an outcome."""

import os
import re
import threading
import time
import tracemalloc
from pathlib import Path

import pytest

import assay
from assay.fastimpl.analysis.liveness import live_at_headers
from assay.fastimpl.analysis.loops import Loops
from assay.fastimpl.tiers.code import TieredCode
from assay.fastimpl.x86.link import Linker
from assay.fastimpl.x86.listing import instructions
from assay.runtime.engines import make_engine
from assay.runtime.tiering import _SharedCode
from assay.spec.ir.dominance import Dominators
from assay.spec.run.judge import Status, check_assertions
from tests.support import EXAMPLES, command, native_only, need_module

TEXT = """
space @ram size 8
func @square(%x: i64) -> i64 {
entry:
  %y = mul.checked.s i64 %x, %x
  ret %y
}
func @never() {
entry:
  trap user
}
func @sum(%rows: i64, %columns: i64) -> i64 {
entry:
  %cell = slot 16
  %at = and i64 %rows, 8
  %p = offset %cell, %at
  store i64 0, %p
  br row
row:
  %i = phi i64 [0, entry], [%i.next, after]
  br column
column:
  %j = phi i64 [0, row], [%j.next, column]
  %old = load i64 %p
  %more = call @square(%i)
  %new = add i64 %old, %more
  store i64 %new, %p
  %j.next = add i64 %j, 1
  %j.on = icmp.ult i64 %j.next, %columns
  br %j.on, column, after
after:
  %i.next = add i64 %i, 1
  %i.on = icmp.ult i64 %i.next, %rows
  br %i.on, row, done
done:
  %total = load i64 %p
  ret %total
}
"""
PROGRAMS = [*EXAMPLES.glob("*.air"), *(Path(__file__).parent.parent / "trace" / "programs").glob("*.air")]


def compiled(instance):
    return {each.name for each in instance._engine.program.image.symbols if each.function}


def squares(rows, columns):
    return columns * (rows - 1) * rows * (2 * rows - 1) // 6


def test_a_function_is_compiled_at_its_first_call():
    instance = assay.jit(assay.parse(TEXT))
    assert compiled(instance) == set()
    assert instance["sum"](3, 2) == 10
    assert compiled(instance) == {"baseline @sum", "baseline @square"}


@native_only
@pytest.mark.parametrize(
    ("rows", "columns", "loops"), [(20_000, 100, {1}), (3, 2_000_000, {1, 2})], ids=["outer", "inner"]
)
def test_a_hot_loop_is_left_for_optimised_code_in_the_middle_of_one_call(rows, columns, loops):
    instance = assay.jit(assay.parse(TEXT))
    assert instance["sum"](rows, columns) == squares(rows, columns)
    assert {each for each in compiled(instance) if "loop" in each} == {f"@sum from loop {n}" for n in loops}
    assert instance["sum"](3, 2) == 10 and "@sum" in compiled(instance)
    with pytest.raises(assay.Trap) as trapped:
        instance["square"](2**32)
    assert (trapped.value.kind, trapped.value.line) == ("overflow", 5)


@native_only
def test_short_lived_instances_heat_their_code_together():
    first = assay.jit(assay.parse(TEXT))
    for _ in range(40):
        assert first.fresh()["sum"](100, 200) == squares(100, 200)
    assert any(name.startswith("@sum") for name in compiled(first))


@native_only
def test_threads_share_what_each_compiles():
    first, results = assay.jit(assay.parse(TEXT)), []
    threads = [
        threading.Thread(target=lambda: results.append(first.fresh()["sum"](4000, 1000))) for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [squares(4000, 1000)] * 4
    names = [each.name for each in first._engine.program.image.symbols if each.function]
    assert len(names) == len(set(names))


def test_an_exception_during_compilation_leaves_the_program_usable(monkeypatch):
    instance = assay.jit(assay.parse(TEXT))

    def interrupted(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TieredCode, "_assemble", interrupted)
        instance["sum"](3, 2)
    assert instance["sum"](3, 2) == 10


def test_compiling_does_not_count_against_a_time_limit(monkeypatch):
    grow = _SharedCode.grow
    monkeypatch.setattr(_SharedCode, "grow", lambda *args: (time.sleep(0.25), grow(*args)))
    instance = assay.jit(assay.parse(TEXT), time_limit=0.4)
    assert instance["square"](3) == 9
    monkeypatch.undo()
    with pytest.raises(assay.TimeLimitExceeded):
        instance["sum"](1, 2**62)


def test_code_that_is_copied_during_a_compilation_gets_the_finished_code_later(monkeypatch):
    """As when a signal's handler calls another instance."""
    first, finish = assay.jit(assay.parse(TEXT)), Linker.finish
    assert first["square"](2) == 4
    with monkeypatch.context() as patch:
        patch.setattr(Linker, "finish", lambda *args: (first.fresh()["square"](2), finish(*args)))
        assert first["sum"](3, 2) == 10
    for _ in range(2):
        first._program.idle.pop()
        assert first["sum"](3, 2) == 10


def loops_in_a_loop(count):
    """The first inner loop makes `%n` rounds and the others two. The result is the number of rounds."""
    inner = "".join(
        f"""
l{at}:
  %i{at} = phi i64 [0, l{at - 1}], [%j{at}, l{at}]
  %s{at} = phi i64 [%t{at - 1}, l{at - 1}], [%t{at}, l{at}]
  %j{at} = add i64 %i{at}, 1
  %t{at} = add i64 %s{at}, 1
  %more{at} = icmp.ult i64 %j{at}, {"%n" if at == 1 else 2}
  br %more{at}, l{at}, l{at + 1}"""
        for at in range(1, count + 1)
    )
    return assay.parse(f"""
func @f(%n: i64) -> i64 {{
entry:
  br l0
l0:
  %t0 = phi i64 [0, entry], [%t{count}, l{count + 1}]
  br l1 {inner}
l{count + 1}:
  %again = icmp.ult i64 %t{count}, %n
  br %again, l0, done
done:
  ret %t{count}
}}""")


@native_only
def test_one_hot_loop_does_not_compile_the_function_again_for_each_loop_after_it():
    instance = assay.jit(loops_in_a_loop(20))
    assert instance["f"](20_000_000) == 20_000_038
    assert compiled(instance) == {"baseline @f", "@f from loop 2"}


@pytest.mark.slow
def test_the_live_values_of_a_long_function_take_linear_memory():
    def peak(count):
        loops = Loops(Dominators(loops_in_a_loop(count).functions["f"]))
        tracemalloc.start()
        assert {len(values) for _, values in live_at_headers(loops)} == {2, 3}
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(4000) < 10 * peak(500)


def test_a_cycle_with_two_entries_is_optimised_at_once():
    text = "func @f(%c: i1) {\nentry:\n br %c, a, b\na:\n br %c, done, b\nb:\n br a\ndone:\n ret\n}"
    instance = assay.jit(assay.parse(text))
    instance["f"](1)
    assert compiled(instance) == {"@f"}


@pytest.mark.parametrize("path", sorted(PROGRAMS), ids=lambda path: path.name)
def test_every_transition_keeps_the_assertions(path):
    verdicts = check_assertions(assay.load(path), make_engine("jit", mode="stress"))
    assert {each.status for each in verdicts} - {Status.NOT_RUN} == {Status.PASSED}


def test_a_webassembly_body_is_validated_at_once_and_translated_when_called():
    need_module("wasmtime", "pip install wasmtime")
    text = '(module (func (export "a") (result i32) i32.const 1) (func (export "b") (result i32) {}))'
    with pytest.raises(assay.InvalidInput, match="type mismatch"):
        assay.parse(text.format("i64.const 2"))
    module = assay.parse(text.format("i32.const 2"))
    assert assay.jit(module)["a"]() == assay.interpret(module)["a"]() == 1
    assert module.functions["b"].deferred
    assert "ret 2" in assay.unparse(module)


def first_run(text=TEXT, **settings):
    assert assay.jit(assay.parse(text), **settings)["sum"](3, 2) == 10


def test_the_second_run_compiles_nothing(code_cache, monkeypatch):
    first_run()
    (entry,) = code_cache.iterdir()
    assert (code_cache.stat().st_mode & 0o777, entry.stat().st_mode & 0o777) == (0o700, 0o600)
    monkeypatch.setattr(TieredCode, "_assemble", None)
    first_run()


def flip_a_bit(entry):
    data = bytearray(entry.read_bytes())
    data[len(data) // 2] ^= 1
    entry.write_bytes(data)


def take_another_modules(entry):
    assay.jit(assay.parse(TEXT.replace("mul.checked.s", "add")))["sum"](3, 2)
    next(each for each in entry.parent.iterdir() if each != entry).rename(entry)


DAMAGE = {
    "a flipped bit": flip_a_bit,
    "cut short": lambda entry: entry.write_bytes(entry.read_bytes()[:40]),
    "another module's": take_another_modules,
    "a pipe": lambda entry: (entry.unlink(), os.mkfifo(entry)),
    "writable by others": lambda entry: entry.chmod(0o666),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_or_foreign_entry_is_never_run_and_is_replaced(damage, code_cache):
    first_run()
    DAMAGE[damage](next(code_cache.iterdir()))
    assert compiled(assay.jit(assay.parse(TEXT))) == set()
    first_run()
    assert compiled(assay.jit(assay.parse(TEXT))) != set()


def test_an_entry_serves_only_its_own_build_file_and_settings(code_cache, monkeypatch):
    first_run(cache=False)
    assert not code_cache.exists()
    first_run()
    assert compiled(assay.jit(assay.parse(TEXT), time_limit=9)) == set()
    assert compiled(assay.jit(assay.parse(TEXT, "other.air"))) == set()
    monkeypatch.setattr("assay.spec.cache.build_digest", lambda: "another build")
    assert compiled(assay.jit(assay.parse(TEXT))) == set()


def test_a_full_cache_drops_what_was_used_longest_ago(code_cache, monkeypatch):
    monkeypatch.setattr("assay.spec.cache.MOST_ENTRIES", 2)
    texts = [f"{TEXT}; {number}" for number in range(3)]
    code_cache.mkdir(parents=True)
    (code_cache / "notes.txt").touch()
    for text in (texts[0], texts[1], texts[0], texts[2]):
        first_run(text)
    assert [bool(compiled(assay.jit(assay.parse(text)))) for text in texts] == [True, False, True]
    assert (code_cache / "notes.txt").exists()


def test_run_needs_no_cache_folder(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert command("assay", "run", EXAMPLES / "control.air", "@factorial", 5).stdout == "120\n"


BRANCHY = """
space @m size 8
func @f(%n: i64, %often: i64) {
entry:
  br loop
loop:
  %i = phi i64 [0, entry], [%next, join]
  %c = icmp.ult i64 %i, %often
  br %c, first, second
first:
  store.volatile i32 0x1111, ptr<@m> 0
  br join
second:
  store.volatile i32 0x2222, ptr<@m> 4
  br join
join:
  %next = add i64 %i, 1
  %more = icmp.ult i64 %next, %n
  br %more, loop, done
done:
  ret
}
"""


@native_only
@pytest.mark.parametrize(
    ("often", "order"), [(1 << 40, ["1111", "ret", "2222"]), (0, ["2222", "ret", "1111"])]
)
def test_a_block_that_has_not_run_goes_out_of_line(often, order):
    instance = assay.jit(assay.parse(BRANCHY))
    instance["f"](5_000_000, often)
    image = instance._engine.program.image
    (optimised,) = (each for each in image.symbols if each.name == "@f from loop 1")
    text = " ".join(map(str, instructions(image, optimised)))
    assert re.findall("1111|2222|ret", text) == order


@native_only
def test_cached_code_fits_its_context_after_a_deferred_body_is_built(tmp_path, monkeypatch):
    need_module("wasmtime", "pip install wasmtime")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    padding = "(func " + "i32.const 1 drop " * 9000 + ")"
    module = assay.parse(
        f'(module (memory 1) (data (i32.const 8) "*") {padding}'
        '(func (export "f") (param i32) (result i32) (i32.load (local.get 0))))'
    )
    instances = []
    for make in (assay.jit, assay.interpret, assay.jit):
        instances.append(make(module))
        assert instances[-1]["f"](8) == 42
        assay.unparse(module)
    assert instances[0]._engine.program.image.layout == instances[2]._engine.program.image.layout
