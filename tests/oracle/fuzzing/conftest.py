"""Commands run in this process, so that the workers which they fork inherit a planted fault."""

import json
from contextlib import ExitStack
from functools import partial

import pytest

from assay.oracle.generate.expect import Generated
from assay.oracle.generate.source import Source
from assay.spec.text.parser import parse_module
from tests.faults.catalogue import FAULTS
from tests.faults.planting import replacing
from tests.support import command_here


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def assay(capsys):
    return partial(command_here, capsys)


@pytest.fixture
def fuzz(assay):
    """Gives the exit code and the report. Later flags override the small defaults."""

    def run(*words):
        jobs = () if "--scheduler" in words else ("--jobs", 1)
        code, out, _ = assay("fuzz", "--seed", 1, "--size", 30, *jobs, "--json", *words)
        return code, json.loads(out)

    return run


@pytest.fixture
def plant():
    """Switches on a fault of the bank, given its name, or else a replacement, until the test ends."""
    with ExitStack() as stack:
        yield lambda what, *texts: stack.enter_context(
            replacing(what, *texts) if texts else FAULTS[what].on()
        )


@pytest.fixture
def fuzz_one(fuzz, monkeypatch):
    """A campaign of one program, given as text."""

    def run(text, *words):
        module = parse_module(text, "program")
        monkeypatch.setattr(Source, "program", lambda *_: Generated(module, module.runs))
        return fuzz("--count", 1, *words)

    return run
