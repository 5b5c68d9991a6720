"""Input beyond a limit is refused with a location and little memory, and work grows linearly with input."""

import json
import sys
import tracemalloc

import pytest

from assay.spec import limits
from assay.spec.json_form.reader import parse_json
from assay.spec.json_form.writer import print_json_form
from assay.spec.text.formatter import format_source
from assay.spec.text.parser import parse_module
from tests.spec.forms.corpus import refusal
from tests.support import command

MEMORY_CAP = 400 << 20
MOST_FULL_SPACES = limits.TOTAL_BYTES // limits.SPACE_BYTES


def function(*lines):
    return "func @f(%x: i32) {\nentry:\n" + "\n".join(lines) + "\nret\n}\n"


def records(depth):
    return "record @r0 {}\n" + "".join(f"record @r{n} {{ a: @r{n - 1} }}\n" for n in range(1, depth))


def spaces(count, size):
    return "".join(f"space @s{n} size {size}\n" for n in range(count))


def expression(depth):
    return function('debug "v" i32 ' + "(clz i32 " * depth + "%x" + ")" * depth)


def slots(count):
    return function(*(f"%s{n} = slot {limits.SLOT_BYTES}" for n in range(count)))


AT_AND_BEYOND = {
    "literal": (lambda n: function(f"%r = add i32 %x, {'0' * n}"), limits.LITERAL_CHARS, "literal-too-long"),
    "name": (lambda n: f"space @{'s' * n} size 1", limits.NAME_CHARS, "name-too-long"),
    "records": (records, limits.NESTING, "nesting-too-deep"),
    "records, outermost first": (
        lambda n: "\n".join(records(n).split("\n")[::-1]), limits.NESTING, "nesting-too-deep",
    ),
    "expression": (expression, limits.NESTING, "nesting-too-deep"),
    "spaces": (lambda n: spaces(n, 1), limits.SPACES, "size-limit"),
    "space": (lambda n: spaces(1, n), limits.SPACE_BYTES, "size-limit"),
    "total": (lambda n: spaces(n, limits.SPACE_BYTES), MOST_FULL_SPACES, "size-limit"),
    "global": (lambda n: f"global @g size {n}", limits.GLOBAL_BYTES, "size-limit"),
    "slot": (lambda n: function(f"%s = slot {n}"), limits.SLOT_BYTES, "size-limit"),
    "frame": (slots, limits.FRAME_BYTES // limits.SLOT_BYTES, "size-limit"),
}  # fmt: skip


@pytest.mark.parametrize("name", AT_AND_BEYOND)
def test_each_limit_is_exact(name):
    make, limit, code = AT_AND_BEYOND[name]
    parse_json(print_json_form(parse_module(make(limit))))
    assert {each.code for each in refusal(make(limit + 1))} == {code}


def test_hostile_sizes_are_refused_under_a_cap_on_memory(tmp_path):
    resource = pytest.importorskip("resource")
    header = '{"format": "assay-ir", "version": 1, '
    doubling = "".join(f"record @r{n} {{ a: @r{n - 1}, b: @r{n - 1} }}\n" for n in range(1, 60))
    files = {
        "space.air": ("space @s size 0x7fffffffffffffff", "size-limit"),
        "digits.air": (function(f"%r = add i32 %x, {'9' * 100_000}"), "literal-too-long"),
        "size.air": (f"space @s size {'9' * 100_000}", "literal-too-long"),
        "exponent.air": (function("%r = fneg f64 1e999999999999999999"), "literal-range"),
        "hexadecimal.air": (function("%r = fneg f64 0x1p999999999999999999"), "literal-range"),
        "expression.air": (expression(100_000), "nesting-too-deep"),
        "records.air": (records(5_000), "nesting-too-deep"),
        "doubling.air": ("record @r0 { a: i64 }\n" + doubling, "size-limit"),
        "offset.air": ("space @s size 1\ndata @s at 0x7fffffffffffffff i8 1", "data-range"),
        "quotes.air": ('"\\' * 200_000, "syntax"),
        "brackets.json": ("[" * 1_000_000, "nesting-too-deep"),
        "digits.json": (
            f'{header}"spaces": [{{"name": "s", "size": {"9" * 100_000}}}]}}',
            "literal-too-long",
        ),
        "space.json": (f'{header}"spaces": [{{"name": "s", "size": {2**63 - 1}}}]}}', "size-limit"),
        "one-line.json": (f'{header}"spaces": [{"{}, " * 50}"{"x" * 5_000_000}"]}}', "json-shape"),
        "large.air": ("", "file-too-large"),
    }
    for name, (text, _) in files.items():
        (tmp_path / name).write_text(text)
    with open(tmp_path / "large.air", "wb") as sparse:
        sparse.truncate(1 << 32)

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))

    done = command("assay", "check", "--json", *files, cwd=tmp_path, preexec_fn=cap)
    assert done.returncode == 2, done.stderr[-500:]
    assert len(done.stdout) + len(done.stderr) < 500_000
    diagnostics = json.loads(done.stdout)["diagnostics"]
    assert {(each["file"], each["code"]) for each in diagnostics} == {(n, c) for n, (_, c) in files.items()}
    assert all(each["line"] >= 1 and each["column"] >= 1 for each in diagnostics)


def chain(n):
    return function("%v0 = add i32 %x, 1", *(f"%v{i + 1} = add i32 %v{i}, %x" for i in range(n)))


def nested_loops(n):
    inward = (f"br h{i}\nh{i}:" for i in range(n))
    return function(
        "%c = trunc i32 %x to i1", *inward, *(f"br %c, h{i}, e{i}\ne{i}:" for i in range(n)[::-1])
    )


def wide_switch(n):
    return function(
        f"switch i32 %x, join [{', '.join(f'{i}: c{i}' for i in range(n))}]",
        *(f"c{i}:\nbr join" for i in range(n)),
        "join:\n%r = phi i32 [0, entry]," + ",\n".join(f"[{i}, c{i}]" for i in range(n)),
    )


def many_functions(n):
    return "".join(
        f";! run @f{i}() => void\nfunc @f{i}() {{\nentry:\ncall @f{i // 2}()\nret\n}}\n" for i in range(n)
    )


def pointers_before_their_definitions(n):
    blocks = (f"b{i}:\n%p{i} = offset %p{i + 1}, 1\nbr b{i - 1}" for i in range(1, n))
    return function(f"%p{n} = slot 1\nbr b{n - 1}", *blocks, "b0:")


def cost(text):
    """Lines of Python executed, and the peak of memory. Neither depends on the machine's load."""
    lines = 0

    def count(frame, event, argument):
        nonlocal lines
        lines += 1
        return count

    earlier = sys.gettrace()
    sys.settrace(count)
    try:
        parse_json(print_json_form(parse_module(format_source(text))))
    finally:
        sys.settrace(earlier)
    tracemalloc.start()
    parse_module(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return lines, peak


@pytest.mark.parametrize(
    "shape", [chain, nested_loops, wide_switch, many_functions, pointers_before_their_definitions]
)
def test_work_is_linear(shape):
    parse_module(shape(2))
    (few_lines, little), (lines, memory) = cost(shape(60)), cost(shape(600))
    assert lines < 11 * few_lines
    assert memory < 13 * little
