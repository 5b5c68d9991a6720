"""Running a module under the tracing tier, and reading what it did."""

from collections import Counter
from pathlib import Path

from assay.fastimpl.config import Config, Stats
from assay.fastimpl.trace.tuning import EAGER
from assay.oracle.generate.expect import Generated
from assay.oracle.triage.oracles import compare
from assay.runtime.compiled import compile_image, load_image, options_for
from assay.spec.run.script import observe
from assay.spec.text.parser import parse_module

PROGRAMS = Path(__file__).parent / "programs"


def gave_up(report):
    """How often, by reason."""
    return Counter(failure.reason for failure in report.failures.elements())


def load(module, tuning=EAGER, on="unicorn", passes=None):
    """The program, and the report that it fills."""
    stats = Stats()
    config = Config(options_for(on), passes, stats=stats, tracing=tuning._replace(listed=True))
    return load_image(module, compile_image("trace", module, config), on), stats.tracing


def traced(text, tuning=EAGER, on="unicorn", passes=None, only=None):
    """Play a module's runs, hold all that they do to the interpreter, and give the report."""
    module = parse_module(text, "<test>")
    case = Generated(module, [run for run in module.runs if only in (None, run.function)]).case()
    assert case.runs and not case.discarded
    program, report = load(module, tuning, on, passes)
    assert compare(case, observe(program, case.runs, memory=True)) is None
    return report


def copies(listing):
    """The lines of a loop's first copy, and of its second."""
    split = listing.lines.index("b1: ; the loop")
    return listing.lines[1:split], listing.lines[split + 1 :]


def count(lines, word):
    return sum(word in line.split() for line in lines)
