"""No campaign's state or report is lost."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from assay.oracle.campaign.run import Campaign

SPEC = ("--engine", "spec", "--size", 10, "--jobs", 1)
VERSION_1 = Path(__file__).parent / "version1"
ITS_FLAGS = ("--engine", "ref", "--size", 20, "--features", "none", "--jobs", 1)


@pytest.fixture
def campaign(assay):
    return lambda *words: json.loads(assay("fuzz", "--json", *words)[1])


@pytest.fixture
def interrupted(campaign, monkeypatch):
    """A campaign that is stopped after so many programs."""

    def run(programs, *words):
        examined = Campaign._examined

        def stopping(self, program, answer):
            examined(self, program, answer)
            if program + 1 >= programs:
                self.stop()

        with monkeypatch.context() as patch:
            patch.setattr(Campaign, "_examined", stopping)
            return campaign(*words)

    return run


def test_a_new_campaign_leaves_the_old_one_resumable(campaign, interrupted):
    reports = [interrupted(5, *SPEC, "--seed", seed) for seed in (1, 2)]
    for old in reports * 2:
        new = campaign(*SPEC, "--resume", "--seed", old["seed"], "--count", 1)
        assert (new["programs"], new["runs"]) == (old["programs"], old["runs"])


@pytest.mark.parametrize("seed", [1, 2])
def test_resuming_prefers_the_unfinished_campaign(campaign, interrupted, seed):
    old = interrupted(5, *SPEC, "--seed", 1)
    campaign(*SPEC, "--seed", seed, "--count", 2)
    new = campaign(*SPEC, "--resume", "--count", 1)
    assert (new["seed"], new["programs"]) == (1, old["programs"])


def test_a_campaign_killed_at_its_start_resumes_with_its_seed(campaign):
    words = [Path(sys.executable).with_name("assay"), "fuzz", *map(str, SPEC), "--time", "5m"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            seed = int(process.stderr.readline().split()[-1])
        finally:
            process.kill()
    assert campaign(*SPEC, "--resume", "--count", 1)["seed"] == seed


def test_a_folder_that_becomes_unwritable_costs_no_report(assay, plant, monkeypatch):
    plant("ref-xor-is-or")
    run = Campaign.run

    def without_the_folder(*args):
        shutil.rmtree("out", ignore_errors=True)
        Path("out").touch()
        run(*args)

    monkeypatch.setattr(Campaign, "run", without_the_folder)
    reports = "--junit", "junit.xml", "--html", "out/page.html", "--json"
    code, out, err = assay("fuzz", *ITS_FLAGS, "--seed", 7, "--count", 6, "--out", "out", *reports)
    assert code == 3 and "= xor" in err and len(json.loads(out)["findings"]) == 1
    root = ElementTree.parse("junit.xml").getroot()
    assert root.get("errors") == "1" and "= xor" in root.find("testsuite/testcase/failure").text


def test_state_of_version_1_resumes(campaign, plant):
    plant("ref-xor-is-or")
    shutil.copytree(VERSION_1, "findings")
    stored = json.loads((VERSION_1 / "campaign.json").read_text())
    campaign(*SPEC, "--count", 1)
    report = campaign(*ITS_FLAGS, "--resume", "--count", 6)
    assert (report["seed"], report["programs"]) == (7, 6)
    assert report["coverage"]["executed"] == len(stored["tally"]["cells"])
    (found,) = campaign(*ITS_FLAGS, "--resume", "--count", 20)["findings"]
    assert found["path"] == "findings/ref-wrong-outcome-1.air"
    assert found["count"] > stored["findings"][0]["count"]


def test_a_finding_with_no_forms_in_its_header_is_known_until_it_is_fixed(campaign, plant):
    flags = (*ITS_FLAGS, "--seed", 1, "--count", 10, "--known", VERSION_1)
    assert campaign(*flags)["fixed"] == [str(VERSION_1 / "ref-wrong-outcome-1.air")]
    plant("ref-xor-is-or")
    report = campaign(*flags)
    assert (report["findings"], len(report["known"]), report["fixed"]) == ([], 1, [])
