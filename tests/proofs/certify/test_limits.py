"""Right code for large things is not refuted, and does not outlast the time limit."""

import pytest

from assay.proofs.certify.image import certify_image
from assay.proofs.core.solving import search
from assay.proofs.core.solving.solver import Solver, Status
from assay.proofs.core.terms import normal_form
from assay.proofs.core.terms.graph import Graph
from assay.proofs.core.terms.node import TRUE
from assay.proofs.core.terms.samples import Model, Samples
from assay.proofs.report import Verdict
from assay.runtime import compiled
from assay.spec.text.parser import parse_module
from tests.proofs.pairs import allocating_under


def report_on(before, *body, seconds=10):
    module = parse_module(
        f"{before}\nfunc @f(%i: i64) {{\nentry:\n" + "\n".join(body) + "\nret\n}\n", "module"
    )
    return certify_image(module, compiled.compile_image("jit", module), "f", seconds)


def test_a_fill_that_outlasts_the_emulator_is_no_hang(monkeypatch):
    monkeypatch.setattr(compiled, "_UNCOUNTED_SECONDS", 0.001)
    monkeypatch.setattr(compiled, "_budget", lambda fuel: fuel)  # the real one takes seconds to use up
    report = report_on("space @m size 8000000", "%p = addr @m, 0", "fill %p, 7, 8000000")
    assert report.verdict is Verdict.PROVED


def test_a_replay_does_not_fill_a_huge_space():
    body = ("%o = grow @m, 400000000", "%p = addr @m, 0", "fill %p, 7, 400000000")
    with allocating_under(1 << 26):
        assert report_on("space @m size 0 max 400000000", *body, seconds=60).verdict is Verdict.PROVED


def test_a_large_space_costs_no_time():
    report = report_on("space @m size 1000000000", "%p = addr @m, %i", "store i8 7, %p", seconds=1)
    assert report.verdict is Verdict.PROVED


@pytest.mark.parametrize("size", [4097, 1 << 24])
def test_a_large_slot_that_escapes_is_refused_at_once(size):
    report = report_on("extern @e(ptr)", f"%s = slot {size}", "call @e(%s)")
    assert (report.verdict, report.reason) == (
        Verdict.UNKNOWN,
        "an external call can see a slot of more than 4096 bytes",
    )


def test_the_time_limit_holds_within_one_instruction(monkeypatch):
    terms, make = [], normal_form.Node  # the clock counts them
    monkeypatch.setattr(normal_form, "Node", lambda *parts: terms.append(parts) or make(*parts))
    monkeypatch.setattr(Solver, "seconds_left", property(lambda _: 50_000 - len(terms)))
    slots = ("%s = slot 8000", "%t = slot 8000", "%k = and i64 %i, 1", "%p = offset %s, %k")
    report = report_on(
        "global @g size 8000",
        *slots,
        "copy %s, @g, 8000",
        "copy %t, %p, 6000",
        "copy @g, %t, 6000",
    )
    assert report.verdict is Verdict.UNKNOWN and 50_000 <= len(terms) < 51_000


def test_a_late_search_does_not_restate_its_claim(monkeypatch):
    g, stated, encode = Graph(), [], search.Integers.encode
    monkeypatch.setattr(search.Integers, "encode", lambda *parts: stated.append(encode(*parts)) or stated[-1])
    x, y = g.input("x", 64), g.input("y", 64)
    goal = g.equal(g.multiply(x, y), g.word(2**63 + 12345, 64))
    samples = Samples(lambda *_: 0, [Model({})])
    found = search.Search(g, samples, Solver(0), []).find(TRUE, [goal])
    assert found.status is Status.UNKNOWN and not stated
