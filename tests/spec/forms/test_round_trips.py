"""The text and JSON forms hold the same modules, and literals keep their bits."""

import json
import re
import struct
from importlib.resources import files

import pytest
from hypothesis import given
from hypothesis import strategies as st

from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config
from assay.oracle.generate.program import generate
from assay.oracle.generate.settings import Settings
from assay.spec.conformance import suite
from assay.spec.interpreter.program import SpecEngine
from assay.spec.ir.types import F32, F64, I1, I8, I64, quote
from assay.spec.json_form.reader import parse_json
from assay.spec.json_form.writer import print_json_form, to_json
from assay.spec.ops.table import OPCODES
from assay.spec.run.judge import Status, check_assertions
from assay.spec.text.numbers import format_number, parse_number
from assay.spec.text.parser import parse_module
from assay.spec.text.printer import print_module
from tests.spec.forms.corpus import LOWERED, check_formatting, check_round_trips, corpus
from tests.support import need_module


@pytest.mark.parametrize("name", corpus())
def test_round_trip(name):
    module = parse_module(corpus()[name])
    check_round_trips(module)
    check_formatting(corpus()[name], module)


def test_tables_survive_without_their_rows():
    seen = set()
    for text in (*(case.text for case in suite.cases() if case.generated), *corpus().values()):
        module = parse_module("\n".join(line for line in text.split("\n") if not line.startswith(";!")))
        assert print_module(parse_json(print_json_form(module))) == print_module(module)
        seen |= {each.op for function in module.functions.values() for each in function.instructions()}
    assert {op.opcode for op in seen} == set(OPCODES.values())


def test_assertions_still_hold_after_json():
    for name, text in corpus().items():
        if name != "traps/stack":
            verdicts = check_assertions(parse_json(print_json_form(parse_module(text))), SpecEngine())
            judged = re.findall(r"^;! (?:run|then|calls|bytes) ", text, re.MULTILINE)
            assert [each.status for each in verdicts] == [Status.PASSED] * len(judged), name


def test_generated_programs_survive_in_both_stages():
    for index in range(12):
        module = generate(7, index, Settings(size=60)).case().asserted()
        check_round_trips(module)
        check_round_trips(optimise(module, Config()))


def test_standard_text_prints_as_it_was_written():
    assert print_module(parse_module(LOWERED)) == LOWERED


def test_the_json_form_of_a_small_module():
    module = parse_module(
        ";! run @f(-1) => 0\nfunc @f(%x: i8) -> i8 {\ne:\n%r = add.wrap i8 %x, 1\nret %r\n}"
    )
    x, r = ({"kind": "value", "type": "i8", "name": name} for name in "xr")
    document = to_json(module)
    assert document["functions"][0]["blocks"] == [
        {
            "label": "e",
            "instructions": [
                {
                    "op": "add",
                    "type": "i8",
                    "results": [{"name": "r", "type": "i8"}],
                    "operands": [x, {"kind": "constant", "type": "i8", "bits": "0x1"}],
                },
                {"op": "ret", "results": [], "operands": [r]},
            ],
        }
    ]
    assert document["runs"][0]["args"] == [{"type": "i8", "value": "0xff"}]
    assert document["runs"][0]["outcome"] == {"ending": "values", "values": [{"type": "i8", "value": "0x0"}]}


def test_the_schema_admits_what_is_written_and_not_more():
    need_module("jsonschema", "pip install jsonschema")
    import jsonschema

    schema = json.loads(files("assay.spec.json_form").joinpath("module.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    chosen = (
        "lowered text/debug text/layout records/layout control/specials calls/external-growth host/buffers"
    )
    for name in (
        *chosen.split(),
        "host/globals",
        "calls/indirect-spaces",
        "capabilities/external",
        "poison/calls",
    ):
        document = to_json(parse_module(corpus()[name]))
        validator.validate(document)
    document["functions"][0]["blocks"][0]["instructions"][0]["extra"] = 1
    assert not validator.is_valid(document)


@given(st.text(st.characters(exclude_categories=["Cs"]), min_size=1, max_size=8))
def test_any_name_survives(name):
    q = quote(name)
    module = parse_module(
        f"record @r.r.r.r.r {{ {q}: i8 }}\n;! run @{q}(1) => 1\n"
        f"func @{q}(%{q}: i8) -> i8 {{\n{q}:\n debug {q} i8 %{q}\n ret %{q} !{q}:1:2\n}}"
    )
    assert list(module.functions) == [name]
    check_round_trips(module)


@pytest.mark.parametrize(
    "name", ["func", "debug", "i32", "ptr", "null", "poison", "nan", "to", "0x1", "1e", "data", "..", "bytes"]
)
def test_a_name_may_be_a_keyword(name):
    text = (
        f"space @{name} size 1\nrecord @R {{ {name}: i8 }}\nfunc @f(%{name}: ptr<@{name}>, %c: i1) {{\n"
        f'entry:\nbr "{name}"\n"{name}":\n'
        f'%x = phi i8 [0, entry], [1, "{name}"], [2, b]\n%p = field %{name}, @R, {name}\n'
        f'br %c, "{name}", b\nb:\nswitch i1 %c, "{name}" [0: "{name}"]\n}}'
    )
    check_round_trips(parse_module(text))


@pytest.mark.parametrize(
    ("type", "bits", "text"),
    [
        (I1, 1, "1"), (I8, 0x80, "-128"), (I64, 2**64 - 1, "-1"), (F32, 0x3DCCCCCD, "0.1"), (F32, 1, "1e-45"),
        (F32, 0x7F7FFFFF, "3.4028235e+38"), (F64, 1 << 63, "-0.0"), (F32, 0xFFC00000, "-nan"),
        (F32, 0x7F800001, "nan:0x1"), (F64, 0xFFF << 52, "-inf"),
    ],
)  # fmt: skip
def test_literals_print_as_known(type, bits, text):
    assert format_number(bits, type) == text
    assert parse_number(text, type) == bits


@given(st.integers(0, 2**32 - 1), st.integers(0, 2**64 - 1))
def test_floats_keep_their_bits(single, double):
    assert parse_number(format_number(single, F32), F32) == single
    assert parse_number(format_number(double, F64), F64) == double


@given(st.integers(0, 10**25), st.integers(-350, 280))
def test_decimal_doubles_agree_with_python(digits, exponent):
    text = f"{digits}e{exponent}"
    assert parse_number(text, F64) == struct.unpack("<Q", struct.pack("<d", float(text)))[0]
