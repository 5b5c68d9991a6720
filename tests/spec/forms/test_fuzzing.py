"""Any bytes give a module or located diagnostics. A module that comes out can be printed and run."""

import copy
import json
import random
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from assay.bridges.loading import module_from, source_of
from assay.spec.diagnostics import CODES
from assay.spec.errors import InvalidInput
from assay.spec.interpreter.program import SpecEngine
from assay.spec.json_form.writer import to_json
from assay.spec.ops.table import OPS
from assay.spec.run.judge import check_assertions
from assay.spec.text.parser import parse_module
from assay.spec.text.tokens import TOKEN, assertion_start
from assay.spec.verify.module import verify
from tests.spec.forms.corpus import check_formatting, check_round_trips, corpus

ODD_TOKENS = [
    *'{}()[]<>,:=!"%@;\n\\\0-é',
    "->",
    "=>",
    ";!",
    "-1",
    "1e999",
    "0x",
    "9" * 30,
    '%""',
    "flow",
    "stage",
]
ODD_JSON = [None, True, 0, -1, 2**70, 1.5, "", "0x", "flow", "\ud800", [], {}, [[]], [None], {"space": None}]


def is_accepted(name, data):
    try:
        module = module_from(source_of(name, data))
    except InvalidInput as error:
        assert error.diagnostics
        for diagnostic in error.diagnostics:
            assert diagnostic.code in CODES
            assert diagnostic.location.file == name
            assert diagnostic.location.line >= 1 and diagnostic.location.column >= 1
        return False
    verify(module)
    check_round_trips(module)
    if name.endswith(".air"):
        check_formatting(source_of(name, data).text, module)
    if all(region.max < 1 << 20 for region in module.regions.values()):
        check_assertions(module, SpecEngine(fuel=200))
    return True


@cache
def seeds():
    """Small valid modules: a file's definitions of memory, with one or two of its paragraphs."""
    found = []
    for text in corpus().values():
        parts = text.split("\n\n")
        shared = [part for part in parts if "func " not in part]
        for index in range(len(parts)):
            for count in (1, 2):
                piece = "\n\n".join(dict.fromkeys((*shared, *parts[index : index + count])))
                try:
                    found.append((piece, to_json(parse_module(piece))))
                    break
                except InvalidInput:
                    continue
    return [(text, document) for text, document in found if document["functions"]]


def tokens_of(text):
    found = []
    for line in text.split("\n"):
        start = assertion_start(line)
        found += [
            *[";!"] * bool(start),
            *(each for each in TOKEN.findall(line, start) if each[0] != ";"),
            "\n",
        ]
    return found


def mutated_text(rng):
    tokens, others = (tokens_of(rng.choice(seeds())[0]) for _ in range(2))
    for _ in range(rng.choice((1, 1, 2, 4))):
        at = rng.randrange(len(tokens))
        alike = [each for each in tokens + others if each[0] == tokens[at][0]]
        new = rng.choice(
            list(OPS) if tokens[at] in OPS else rng.choice((alike, alike, tokens, others, ODD_TOKENS))
        )
        start = rng.randrange(len(others))
        tokens[at : at + 1] = rng.choice(
            ([new], [new], [new], [], [new, tokens[at]], others[start : start + 8])
        )
    lines = " ".join(tokens).split("\n")
    if rng.random() < 0.2:
        lines.insert(rng.randrange(len(lines)), lines.pop(rng.randrange(len(lines))))
    return ("stage lowered\n" * (rng.random() < 0.05) + "\n".join(lines)).encode()


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def mutated_json(rng):
    document = copy.deepcopy(rng.choice(seeds())[1])
    for _ in range(rng.choice((1, 1, 2, 3))):
        own = list(places(document))
        holder, key = rng.choice(own)
        donors = own + list(places(rng.choice(seeds())[1]))
        alike = [each[other] for each, other in donors if other == key]
        donor, donated = rng.choice(donors)
        match rng.randrange(8):
            case 0:
                del holder[key]
            case 1:
                holder[key] = copy.deepcopy(rng.choice(ODD_JSON))
            case 2 if isinstance(holder, dict) and isinstance(donated, str):
                holder[donated] = copy.deepcopy(donor[donated])
            case 3:
                holder[key] = rng.choice(list(OPS)) if key == "op" else copy.deepcopy(donor[donated])
            case _:
                holder[key] = copy.deepcopy(rng.choice(alike))
    return json.dumps(document, indent=rng.choice((None, 1))).encode()


@pytest.mark.parametrize(("name", "mutated"), [("input.air", mutated_text), ("input.json", mutated_json)])
@pytest.mark.slow
def test_damaged_modules(name, mutated):
    accepted = [is_accepted(name, mutated(random.Random(seed))) for seed in range(700)]
    assert 30 < sum(accepted) < 600  # both sides are reached


@pytest.mark.parametrize("name", ["input.air", "input.json"])
@given(data=st.binary(max_size=40) | st.lists(st.sampled_from(ODD_TOKENS)).map("".join).map(str.encode))
def test_any_bytes(name, data):
    is_accepted(name, data)


def test_a_file_cut_anywhere():
    text, document = next(seed for seed in seeds() if "switch" in seed[0] and "[" in seed[0])
    for name, data in (("input.air", text.encode()), ("input.json", json.dumps(document).encode())):
        assert not all([is_accepted(name, data[:end]) for end in range(0, len(data), 7)])  # noqa: C419
