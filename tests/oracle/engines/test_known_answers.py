"""Answers that none of the engines produced: the example files, and WebAssembly's numeric vectors."""

import csv
from functools import cache

import pytest

from assay.bridges.loading import load_module
from assay.runtime.engines import make_engine
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.assertions import Run
from assay.spec.run.data import AnyNaN
from assay.spec.run.judge import Status, check_assertions, same_ending
from assay.spec.run.outcome import Ending, Outcome
from assay.spec.text.parser import parse_module
from tests.support import EXAMPLES, KNOWN_MISCOMPILES, native_only, need_module, shared

FILES = sorted([*EXAMPLES.glob("*.air"), *KNOWN_MISCOMPILES.glob("*.air")])


@pytest.fixture(
    params=[
        "spec-unicorn",
        "ref-unicorn",
        "jit-unicorn",
        pytest.param("ref-native", marks=native_only),
        pytest.param("jit-native", marks=native_only),
    ]
)
def engine(request):
    name, on = request.param.split("-")
    if name == "ref":
        need_module("keystone", "pip install keystone-engine")
    return make_engine(name, on=on)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_the_assertions_of_a_file_hold(engine, path):
    verdicts = check_assertions(load_module(path), engine)
    assert any(verdict.status is Status.PASSED for verdict in verdicts)
    assert [each for each in verdicts if each.status not in (Status.PASSED, Status.NOT_RUN)] == []


RENAMED = {
    "div_s": "sdiv", "div_u": "udiv", "rem_s": "srem", "rem_u": "urem", "shr_s": "ashr", "shr_u": "lshr",
}  # fmt: skip
FLOAT_TESTS = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge"}
CASTS = {
    "wrap": "trunc", "extend_s": "sext", "extend_u": "zext", "reinterpret": "bitcast",
    "trunc_s": "fptosi", "trunc_u": "fptoui", "trunc_sat_s": "fptosi.sat", "trunc_sat_u": "fptoui.sat",
    "convert_s": "sitofp", "convert_u": "uitofp", "demote": "fptrunc", "promote": "fpext",
}  # fmt: skip
TRAPS = {
    "integer_divide_by_zero": TrapKind.DIV_ZERO,
    "integer_overflow": TrapKind.OVERFLOW,
    "invalid_conversion_to_integer": TrapKind.INVALID_CONVERSION,
}


def function_for(operator, types):
    result, name = operator.split(".")
    type, operands = types[0], ", ".join(f"%a{index}" for index in range(len(types)))
    test = None
    if f"_{type}" in name:
        body = f"%r = {CASTS[name.replace(f'_{type}', '')]} {type} %a0 to {result}"
    elif name.startswith("extend"):
        narrow = f"i{name[6:-2]}"
        body = f"%t = trunc {type} %a0 to {narrow}\n%r = sext {narrow} %t to {type}"
    elif name == "eqz":
        test = f"icmp.eq {type} %a0, 0"
    elif name[:2] in FLOAT_TESTS and name[2:] in ("", "_s", "_u"):
        predicate = f"fcmp.{FLOAT_TESTS[name]}" if type[0] == "f" else f"icmp.{name[3:]}{name[:2]}"
        test = f"{predicate} {type} {operands}"
    else:
        opcode = f"f{name}" if type[0] == "f" else RENAMED.get(name, name)
        body = f"%r = {opcode} {type} {operands}"
    if test:
        result, body = "i32", f"%t = {test}\n%r = zext i1 %t to i32"
    params = ", ".join(f"%a{index}: {each}" for index, each in enumerate(types))
    return f"func @{operator}({params}) -> {result} {{\nentry:\n{body}\nret %r\n}}\n"


@cache
def numeric_vectors(folder):
    functions, runs = {}, []
    for path in sorted(folder.glob("*.tsv")):
        for row in csv.DictReader(path.read_text().splitlines(), delimiter="\t"):
            types, args = zip(*(each.split(":") for each in row["arguments"].split()), strict=True)
            if row["op"] not in functions:
                functions[row["op"]] = function_for(row["op"], types)
            kind, value = row["result"].split(":")
            if kind == "trap":
                expected = Outcome(Ending.TRAP, trap=TRAPS[value])
            else:
                expected = Outcome(Ending.VALUES, (AnyNaN(0) if value == "nan" else int(value, 16),))
            runs.append(Run(row["op"], tuple(int(each, 16) for each in args), expected, fresh=False))
    return parse_module("".join(functions.values()), "numerics"), runs


def test_every_numeric_vector_of_webassembly_holds(engine):
    module, runs = numeric_vectors(shared("wasm-numerics"))
    assert len(runs) == 12_341
    wrong = [
        (run, seen.outcome)
        for run, seen in zip(runs, engine.observe(module, runs), strict=True)
        if not same_ending(run.expected, seen.outcome, module.functions[run.function].signature.results, True)
    ]
    assert wrong[:5] == []
