"""Commands run in this process, so that the workers which they fork inherit a planted fault."""

import json

import pytest

from assay.cli.main import main
from assay.refimpl.emitter import Emitter


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def assay(capsys):
    """Gives the exit code, standard output and standard error."""

    def run(*words):
        try:
            code = main(list(map(str, words)))
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run


@pytest.fixture
def fuzz(assay):
    """Gives the exit code and the report. Later flags override the small defaults."""

    def run(*words):
        jobs = () if "--scheduler" in words else ("--jobs", 1)
        code, out, _ = assay("fuzz", "--seed", 1, "--size", 30, *jobs, "--json", *words)
        return code, json.loads(out)

    return run


@pytest.fixture
def miswrite(monkeypatch):
    """Makes the reference compiler write one instruction in place of another."""

    def plant(right, wrong):
        emit = Emitter.emit
        monkeypatch.setattr(
            Emitter, "emit", lambda e, *lines: emit(e, *(x.replace(right, wrong) for x in lines))
        )

    return plant
