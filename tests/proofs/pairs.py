"""Pairs of small functions, each on one line, with `;` between instructions."""

import tracemalloc
from contextlib import contextmanager

from assay.proofs.equiv.compare import compare
from assay.spec.interpreter.program import SpecEngine
from assay.spec.run.judge import check_assertions
from assay.spec.text.parser import parse_module

PRELUDE = """
space @m size 32 max 64
space @n size 32
space @t size 64 tagged
global @g size 16
extern @ext(i32) -> i32
extern @peek(ptr)
"""


def function(header, body):
    lines = "\n".join(part.strip() for part in body.split(";"))
    return f"func {header} {{\nentry:\n{lines}\n}}\n"


def module(signature, body, more=""):
    return parse_module(f"{PRELUDE}{more}\n{function(f'@f{signature}', body)}", "test.air")


def report_of(signature, source, target, more="", seconds=60):
    return compare(module(signature, source, more), module(signature, target, more), "f", 8, seconds)


def statuses(report):
    saved = parse_module(report.counterexample.program, "saved.air")
    return {each.status for each in check_assertions(saved, SpecEngine())}


@contextmanager
def allocating_under(size):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < size
    finally:
        tracemalloc.stop()
