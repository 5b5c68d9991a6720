import random
import re
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assay.bridges.wasm.load import translate_binary
from assay.bridges.wasm.text import to_binary
from assay.spec.errors import InvalidInput
from assay.spec.verify.module import verify
from tests.support import command
from tests.wasm.modules import HEADER, RandomFunction, from_text, leb, need_wasmtime, one_function, section
from tests.wasm.test_translation import EVERYTHING

HUGE = leb(0xFFFF_FFFF)


def refusal(data):
    """The diagnostic; or None, and then the translation must be sound IR."""
    try:
        module = translate_binary(data, "m.wasm").module
    except InvalidInput as error:
        (diagnostic,) = error.diagnostics
        offset = int(re.search(r"at byte offset (\d+)", diagnostic.message)[1])
        assert offset == diagnostic.location.column <= len(data)
        return diagnostic
    verify(module)
    return None


@pytest.mark.parametrize(
    ("data", "code", "offset", "cause"),
    [
        (b"", "malformed", 0, "unexpected end"),
        (b"\x7fELF\1\0\0\0", "malformed", 0, "magic"),
        (b"\0asm\2\0\0\0", "malformed", 4, "version 2"),
        (b"\0asm\x0d\0\1\0", "unsupported", 4, "component model"),
        (HEADER + b"\x0e\0", "malformed", 8, "section id 14"),
        (HEADER + b"\1\5\0", "malformed", 9, "length out of bounds"),
        (HEADER + section(0, b"\2a\xff"), "malformed", 12, "UTF-8"),
        (HEADER + section(1, b"\x80\x80\x80\x80\x80\0"), "malformed", 10, "too long"),
        (HEADER + section(1, b"\x80\x80\x80\x80\x10"), "malformed", 10, "too large"),
        (HEADER + section(5, b"\1\0" + leb(65537)), "invalid", 11, "memory size"),
        (one_function(b"\x01\xff\x0b"), "malformed", 31, "illegal opcode ff"),
        (one_function(b"\x05\x0b"), "malformed", 30, "`else` without `if`"),
        (one_function(b"\x41\0\x42\0\x6a\x0b"), "invalid", 34, "`i32.add` needs i32, not i64"),
        (one_function(b"\x0c\1\x0b"), "invalid", 30, "unknown label 1"),
        (one_function(b"\xfd\x80\x02\x0b"), "unsupported", 30, "relaxed SIMD"),
    ],
)
def test_a_fault_has_its_offset_and_cause(data, code, offset, cause):
    found = refusal(data)
    assert (found.code, found.location.column) == (f"wasm-{code}", offset)
    assert cause in found.message


@pytest.mark.parametrize(
    ("text", "feature"),
    [
        ("(func (drop (i32x4.relaxed_trunc_f32x4_s (unreachable))))", "relaxed SIMD"),
        ("(type (struct))", "garbage collection"),
        ("(func (param anyref))", "garbage collection"),
        ("(func (drop (ref.i31 (i32.const 0))))", "garbage collection"),
        ("(type $own (func (param (ref $own))))", "garbage collection"),
        ("(tag)", "exception handling"),
        ('(import "env" "error" (tag))', "exception handling"),
        ("(func (try_table))", "exception handling"),
        ("(func (param exnref))", "exception handling"),
        ("(memory 1 1 shared)", "threads"),
        ("(memory 1) (func (drop (i32.atomic.load (i32.const 0))))", "threads"),
        ("(memory 1 (pagesize 1))", "custom page sizes"),
        ("(component)", "component model"),
    ],
)
def test_a_feature_outside_the_scope_is_named(text, feature):
    with pytest.raises(InvalidInput, match=rf"wasm-unsupported.*{feature}"):
        from_text(text)


@pytest.mark.parametrize(
    ("data", "code"),
    [
        *(
            (HEADER + section(number, HUGE), "malformed")
            for number in (0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12)
        ),
        (one_function(b"\x41\0\x0e" + HUGE + b"\0\x0b"), "malformed"),
        (one_function(b"\x0b", b"\1" + HUGE + b"\x7f"), "limit"),
        (HEADER + section(4, b"\1\x70\0" + HUGE), "limit"),
        (HEADER + section(5, leb(101) + b"\0\0" * 101), "limit"),
        (HEADER + section(5, leb(17) + (b"\0" + leb(65536)) * 17), "limit"),
        (HEADER + section(1, b"\1\x60" + leb(1001) + b"\x7f" * 1001 + b"\0"), "limit"),
        (HEADER + section(6, b"\1\x7f\0" + b"\1" * 200 + b"\x0b"), "limit"),
        (HEADER + section(7, b"\1" + leb(5000) + b"x" * 5000 + b"\0\0"), "limit"),
    ],
    ids=lambda each: each[8:20].hex() if isinstance(each, bytes) else each,
)
def test_a_count_drives_no_allocation(data, code):
    tracemalloc.start()
    try:
        found = refusal(data)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert found.code == f"wasm-{code}"
    assert peak < 1 << 20


def test_a_few_bytes_cannot_ask_for_endless_values():
    wide = section(1, b"\1\x60" + leb(1000) + b"\x7f" * 1000 + b"\0")
    imports = section(2, leb(20_000) + b"\0\0\0\0" * 20_000)
    assert "values passed" in refusal(HEADER + wide + imports).message


def test_a_broken_name_section_is_ignored():
    assert refusal(one_function(b"\x0b") + section(0, b"\4name\1\x7f\xff")) is None


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 13), st.binary(max_size=12)), max_size=4))
def test_any_sections_are_translated_or_refused(sections):
    refusal(HEADER + b"".join(section(*each) for each in sections))


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 1, 2, 4))):
        at, other = rng.randrange(8, len(data)), rng.randrange(8, len(data))
        data[at] = rng.choice((rng.randrange(256), rng.randrange(8), data[other], data[at] ^ 1))
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.02 else data)


@pytest.mark.slow
def test_mutants_are_refused_exactly_when_wasmtime_refuses_them():
    need_wasmtime()
    import wasmtime

    engine, rng, codes = wasmtime.Engine(), random.Random(1), []
    texts = [EVERYTHING] * 12 + [RandomFunction(random.Random(seed)).module() for seed in range(30)]
    seeds = [data for data in map(to_binary, texts) if len(data) < 800]
    for _ in range(2000):
        data = mutated(rng.choice(seeds), rng)
        found = refusal(data)
        codes.append(found and found.code)
        try:
            wasmtime.Module.validate(engine, data)
        except wasmtime.WasmtimeError:
            assert found is not None, data.hex()
        else:
            assert codes[-1] in (None, "wasm-unsupported", "wasm-limit"), (data.hex(), found)
    assert min(map(codes.count, (None, "wasm-malformed", "wasm-invalid"))) > 150


def test_a_bad_binary_exits_2_with_its_offset(tmp_path):
    path = tmp_path / "bad.wasm"
    path.write_bytes(one_function(b"\x6a\x0b"))
    done = command("assay", "check", path)
    assert done.returncode == 2
    assert "error[wasm-invalid]: type mismatch" in done.stderr and "at byte offset 30 (0x1e)" in done.stderr


@pytest.mark.parametrize(
    ("text", "code", "line", "column"),
    [
        ("(module\r\n  (func (i32.frob)))", "wasm-syntax", 2, 10),
        ('(module\n (func (export "f)))', "wasm-syntax", 2, 16),
        ("(module (; (; ;)", "wasm-syntax", 1, 9),
        ("", "wasm-syntax", 1, 1),
        ('(module (func (import "a" "b"))\n (func)\n (func (result i32)))', "wasm-invalid", 3, 2),
    ],
)
def test_a_fault_in_text_has_its_line(text, code, line, column):
    with pytest.raises(InvalidInput) as caught:
        from_text(text)
    (found,) = caught.value.diagnostics
    assert (found.code, found.location.line, found.location.column) == (code, line, column)
