"""The example implementation passes its profile, and a fault planted in it is found."""

import json
import shlex
import shutil

import pytest

from assay.bridges.loading import load_module
from tests.support import EXAMPLES, command, need_tool


def adapter(folder):
    return shlex.join([need_tool("node", "apt-get install nodejs"), str(folder / "adapter.js")])


@pytest.fixture
def faulty(tmp_path):
    """Its `ashr` fills with zeros."""
    folder = shutil.copytree(EXAMPLES / "javascript", tmp_path / "faulty")
    source = (folder / "integers.js").read_text()
    assert source.count("signed(a, n) >> count") == 1
    (folder / "integers.js").write_text(source.replace("signed(a, n) >> count", "a >> count"))
    return adapter(folder)


def test_it_passes_what_it_declares():
    flags = ("--topic", "control,calls,division", "--jobs", 1, "--json")  # CI grades it on every topic
    done = command("assay", "conform", "--adapter", adapter(EXAMPLES / "javascript"), *flags)
    report = json.loads(done.stdout)
    assert (done.returncode, report["failed"]) == (0, 0)
    assert report["passed"] > 500 and report["unsupported"] > 500


def test_the_fuzzer_keeps_to_its_profile_and_finds_nothing(tmp_path):
    flags = ("--count", 60, "--seed", 1, "--jobs", 1, "--out", tmp_path, "--json")
    done = command("assay", "fuzz", "--adapter", adapter(EXAMPLES / "javascript"), *flags)
    report = json.loads(done.stdout)
    assert (done.returncode, report["programs"], report["findings"]) == (0, 60, [])


def test_a_planted_fault_fails_the_suite(faulty):
    done = command("assay", "conform", "--adapter", faulty, "--topic", "shifts", "--jobs", 1)
    assert done.returncode == 1 and "@ashr" in done.stderr and "rule int.shift:" in done.stderr


def test_a_planted_fault_is_found_and_reduced(faulty, tmp_path):
    flags = ("--count", 15, "--seed", 1, "--jobs", 1, "--out", tmp_path / "found", "--json")
    done = command("assay", "fuzz", "--adapter", faulty, *flags)
    paths = [finding["path"] for finding in json.loads(done.stdout)["findings"]]
    assert done.returncode == 1 and paths
    for module in map(load_module, paths):
        opcodes = {
            each.op.opcode.name for function in module.functions.values() for each in function.instructions()
        }
        assert "ashr" in opcodes and module.instruction_count() <= 10
