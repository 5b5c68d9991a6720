"""Where a diagnostic points, what it suggests, and that every code can be had."""

import codecs
import json
import re

import pytest

from assay.bridges.loading import load_module
from assay.spec.conformance import suite
from assay.spec.diagnostics import CODES, MOST_REPORTED
from assay.spec.errors import InvalidInput
from assay.spec.json_form.reader import parse_json
from assay.spec.json_form.writer import print_json_form, to_json
from assay.spec.text.parser import parse_module
from tests.spec.forms.corpus import corpus, refusal
from tests.support import ROOT

# Those that no valid-UTF-8 `.air` case can show. This file, `test_limits` and `test_verifier` show them.
BEYOND_THE_SUITE = {
    "unreadable", "encoding", "file-too-large", "json-syntax", "json-version", "json-shape",
    "malformed-graph",
}  # fmt: skip


def body(*lines):
    return "space @heap size 8\nfunc @main(%count: i32) {\nentry:\n" + "\n".join(lines) + "\n}\n"


def test_every_code_has_a_case_and_a_line_in_the_manual():
    assert {code for case in suite.cases() for code in case.rejections} == set(CODES) - BEYOND_THE_SUITE
    page = (ROOT / "docs" / "reference" / "diagnostics.md").read_text()
    assert dict(re.findall(r"^\| `([a-z-]+)` \| (.*) \|$", page, re.MULTILINE)) == CODES


@pytest.mark.parametrize(
    ("line", "code", "token", "suggestion"),
    [
        ("%r = add i32 %cuont, 1", "undefined-value", "%cuont", "%count"),
        ("%r = add i32 count, 1", "bad-literal", "count", "%count"),
        ("%r = addd i32 %count, 1", "unknown-opcode", "addd", "add"),
        ("%r = add.chekced.s i32 %count, 1", "illegal-flags", "add.chekced.s", "add.checked.s"),
        ("%r = icmp slt i32 %count, 1", "illegal-flags", "icmp", "icmp.slt"),
        ("%r = add nsw i32 %count, 1", "unknown-type", "nsw", None),
        ("%r = add double 1, 1", "unknown-type", "double", "f64"),
        ("%r = addr @haep, 0", "undefined-symbol", "@haep", "@heap"),
        ("call @mian(1)", "undefined-symbol", "@mian", "@main"),
        ("br entyr\nnext:", "undefined-label", "entyr", "entry"),
        ("trap overlfow\nnext:", "bad-trap-kind", "overlfow", "overflow"),
        ("\t%r = add i8 1, 300", "literal-range", "300", None),
        ("%r = add i64 1, %count", "type-mismatch", "%count", None),
        ("%r = add i32 1 2", "syntax", "2", None),
        (";! rnu @main(1) => void", "syntax", "rnu", "run"),
        (";! reject sintax", "bad-assertion", "sintax", "syntax"),
    ],
)
def test_a_diagnostic_points_at_its_token(line, code, token, suggestion):
    (found,) = refusal(body(line, "ret"))
    first = line.split("\n")[0]
    assert (found.code, found.suggestion, found.source_line) == (code, suggestion, first)
    assert found.location[:3] == ("input", 4, first.rindex(token) + 1)


def test_one_run_reports_several_in_order_and_no_echoes():
    text = (
        ";! run @nowhere() => 1\n"
        + body("%a = frobnicate i32 1", "%b = add i32 %a, %a", "%c = add i32 %b, 1.5", "ret")
        + "func @broken(%x: i33) {\nentry:\nret\n}\n"
        + "func @caller() {\nentry:\ncall @broken(1)\nret\n}\n"
        + "func @late() {\nentry:\n%u = add i8 %v, 1\n%v = add i8 1, 1\nret\n}\n"
    )
    assert [(each.location.line, each.code) for each in refusal(text)] == [
        (1, "undefined-symbol"), (5, "unknown-opcode"), (7, "bad-literal"), (10, "unknown-type"),
        (21, "dominance"),
    ]  # fmt: skip


def test_there_is_an_end_to_the_diagnostics():
    assert len(refusal("nonsense\n" * 10_000)) == MOST_REPORTED


def test_a_message_holds_no_control_characters():
    (found,) = refusal(body('%r = add i32 %"\x1b[2J", 1', "ret"))
    assert found.message.isprintable()


SAVED = {
    "mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "trailing blanks": lambda text: text.replace("\n", " \t\n").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "utf-16-le": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("suffix", [".air", ".json", ""])
def test_how_a_file_was_saved_changes_nothing(tmp_path, way, suffix):
    module = parse_module(corpus()["fat-pointers.air"])
    comment = "; 注释 تعليق 🙂 \u2028 \x85 \x0c not code\n"
    text = comment + corpus()["fat-pointers.air"] if suffix == ".air" else print_json_form(module)
    path = tmp_path / f"module{suffix}"
    path.write_bytes(SAVED[way](text))
    assert to_json(load_module(path)) == to_json(module)


@pytest.mark.parametrize(
    ("data", "place"),
    [
        ("\n; café\n".encode("latin-1"), (2, 6)),
        (codecs.BOM_UTF8 + "\n; café\n".encode("latin-1"), (2, 6)),
        ("space @s size 1".encode("utf-16")[:-1], (1, 15)),
    ],
)
def test_other_encodings_are_refused(tmp_path, data, place):
    (tmp_path / "m.air").write_bytes(data)
    with pytest.raises(InvalidInput) as caught:
        load_module(tmp_path / "m.air")
    assert [(each.code, each.location[1:3]) for each in caught.value.diagnostics] == [("encoding", place)]


@pytest.mark.parametrize("name", ["absent.air", ".", "nul\0.air"])
def test_what_cannot_be_read(tmp_path, name):
    with pytest.raises(InvalidInput, match=r"error\[unreadable\]"):
        load_module(f"{tmp_path}/{name}")


@pytest.mark.parametrize(
    ("old", "new", "code", "suggestion"),
    [
        ('"op": "ret"', "'op': 'ret'", "json-syntax", None),
        ('"op": "ret"', '"op": "ret", "op": "ret"', "json-shape", None),
        ('"op": "ret"', '"op": "ret", "operand": []', "json-shape", "operands"),
        ('"op": "ret"', '"op": 7', "json-shape", None),
        ('"op": "add"', '"op": "addd"', "unknown-opcode", "add"),
        ('"bits": "0x1"', '"bits": "1"', "bad-literal", None),
        ('"bits": "0x1"', '"bits": "0x100000000"', "literal-range", None),
        ('"name": "r", "type": "i32"', '"name": "r", "type": "i8"', "type-mismatch", None),
        ('"size": 8', '"size": true', "json-shape", None),
    ],
)
def test_a_fault_in_json_is_on_its_line(old, new, code, suggestion):
    text = print_json_form(parse_module(body("%r = add i32 %count, 1", "ret"))).replace(old, new)
    (found,) = refusal(text, parse_json)
    assert (found.code, found.suggestion) == (code, suggestion)
    assert new in found.source_line


@pytest.mark.parametrize("document", [[], {"name": "package"}, {"format": "assay-ir", "version": 2}])
def test_json_that_is_not_a_known_module(document):
    assert [each.code for each in refusal(json.dumps(document), parse_json)] == ["json-version"]


def test_a_whole_number_in_json_may_have_a_point():
    text = '{"format": "assay-ir", "version": 1.0, "spaces": [{"name": "s", "size": 1.6e1}]}'
    assert parse_json(text).spaces["s"].size == 16
    assert [each.code for each in refusal(text.replace("1.6e1", "1.5"), parse_json)] == ["json-shape"]


def test_json_cannot_state_a_wrong_layout():
    text = print_json_form(parse_module("record @R { a: i8, b: i32 }")).replace('"offset": 4', '"offset": 1')
    assert [each.message for each in refusal(text, parse_json)] == ["the offset of `b` is 4, not 1"]
