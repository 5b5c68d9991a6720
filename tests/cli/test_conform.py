"""`assay conform`, with the interpreter behind a filter as the implementation."""

import json
import re
import shlex
import sys
from xml.etree import ElementTree

import pytest

from assay.spec.conformance import suite
from tests.support import OWN_ADAPTER, command, command_here

HOSTILE_NAME = '<script>alert("&")</script>\x01\x1b\x85\u202e'
# It declares no features, and calls every division by zero an overflow.
CONFUSED = f"""
import json, sys
from assay.oracle.adapter.server import serve
for line in serve(sys.stdin.buffer, "json"):
    reply = json.loads(line.replace("div_zero", "overflow"))
    if reply["type"] == "ready":
        reply.update(features=[], name={HOSTILE_NAME!r})
    print(json.dumps(reply), flush=True)
"""
ADAPTER = shlex.join([sys.executable, "-c", CONFUSED])
# It declines each module that matches its argument, always for the same reason.
LACKING = """
import json, re, sys
from assay.oracle.adapter.server import serve
def requests():
    global request
    for line in sys.stdin.buffer:
        request = json.loads(line)
        yield line
for line in serve(requests(), "text"):
    if re.search(sys.argv[1], request.get("module", "")):
        line = json.dumps({"id": request["id"], "type": "unsupported", "reason": "cannot grow"})
    print(line.strip(), flush=True)
"""


def first(topic, wanted):
    return min((case for case in suite.cases(topic) if wanted(case)), key=lambda case: len(case.text)).name


DIVIDES = first("division", lambda case: not case.features and "=> trap div_zero" in case.text)
PLAIN = first("bits", lambda case: not case.features)
FLOATS = first("floats", lambda case: case.features)
INVALID = first(None, lambda case: case.rejections)


def conform(*args, cases=()):
    return command("assay", "conform", "--jobs", 1, *args, *(f"--only={name}" for name in cases))


def test_a_failure_shows_the_case_both_outcomes_and_the_rule(tmp_path):
    files = {flag: tmp_path / flag for flag in ("--junit", "--html", "--save-failures")}
    flags = (word for pair in files.items() for word in pair)
    done = conform("--adapter", ADAPTER, "--engine", "spec", *flags, cases=(DIVIDES, PLAIN, FLOATS, INVALID))
    assert done.returncode == 1 and f"conformance suite {suite.VERSION}\n" in done.stdout
    for part in (f"{DIVIDES}.air:", "expected trap div_zero", "got      trap overflow", "  rule "):
        assert part in done.stderr

    confused, spec = ElementTree.parse(files["--junit"]).getroot()
    kinds = {test.get("name"): [child.tag for child in test] for test in confused}
    assert kinds == {DIVIDES: ["failure"], PLAIN: [], FLOATS: ["skipped"], INVALID: ["skipped"]}
    assert (spec.get("tests"), spec.get("failures"), spec.get("skipped")) == ("4", "0", "0")

    page = files["--html"].read_text()
    assert "&lt;script&gt;" in page and "<script>" not in page and f'id="1-{DIVIDES}"' in page
    assert r"\x01\x1b\x85\u202e" in page and page.replace("\n", "").isprintable()
    assert files["--save-failures"].read_text().splitlines()[1:] == [DIVIDES]


@pytest.mark.slow
def test_expected_failures_pass_and_an_unexpected_pass_fails(tmp_path):
    listed = tmp_path / "expected.txt"
    listed.write_bytes(f"\ufeff# known\r\n\t{DIVIDES}  # confused\r\n".encode())
    done = conform("--adapter", ADAPTER, "--expected-failures", listed, "--json", cases=(DIVIDES,))
    assert done.returncode == 0 and json.loads(done.stdout)["expected_failures"] > 0
    done = conform("--engine", "spec", "--expected-failures", listed, cases=(DIVIDES,))
    assert done.returncode == 1 and f"unexpected pass on spec: {DIVIDES}" in done.stderr

    listed.write_text(f"\n{DIVIDES}x\n")
    done = conform("--engine", "spec", "--expected-failures", listed)
    assert done.returncode == 2 and "expected.txt:2:1: error" in done.stderr and "did you mean" in done.stderr


def test_what_is_not_declared_is_never_passed():
    done = conform("--adapter", ADAPTER, "--json", cases=(FLOATS,))
    report = json.loads(done.stdout)
    assert (done.returncode, report["passed"]) == (3, 0) and report["unsupported"] > 0


def test_an_adapter_that_validates_is_graded_on_it():
    count = sum(len(case.rejections) for case in suite.cases())
    done = conform("--adapter", OWN_ADAPTER, "--feature", "validation")
    assert done.returncode == 0 and f": {count} passed, 0 failed\n" in done.stdout


def test_filters_choose_by_topic_and_feature():
    listed = conform("--list", "--topic", "division", "--without", "unchecked").stdout.split()
    unchecked = first("division", lambda case: "unchecked" in case.features)
    assert DIVIDES in listed and unchecked not in listed and PLAIN not in listed
    floats = conform("--list", "--feature", "floats").stdout.split()
    assert FLOATS in floats and PLAIN not in floats


@pytest.mark.parametrize("args", [["--engine", "spec", "--topic", "divison"], ["--engine", "spek"], []])
def test_bad_usage_exits_2(args):
    assert conform(*args).returncode == 2


def test_the_export_passes_as_plain_files(tmp_path):
    assert conform("--export", tmp_path, cases=(DIVIDES, INVALID)).returncode == 0
    index = json.loads((tmp_path / "suite.json").read_text())
    files = [tmp_path / case[form] for case in index["cases"] for form in ("text", "json") if case[form]]
    assert index["suite_version"] == suite.VERSION and len(files) == 3
    assert command("assay", "test", *files, "--engine", "spec").returncode == 0


@pytest.mark.parametrize(
    ("topic", "lacks"),
    [("bits", ["clz", "bswap", "popcnt i16"]), ("spaces", ["grow"])],
    ids=["numbers", "memory"],
)
@pytest.mark.slow
def test_the_report_leads_with_the_missing_operations_that_cost_most(topic, lacks):
    adapter = shlex.join([sys.executable, "-c", LACKING, "|".join(f"= {each} " for each in lacks)])
    costs = {each: sum(f"= {each} " in case.text for case in suite.cases(topic)) for each in lacks}
    shown = re.findall(r", in (\d+) cases?: (.*)", conform("--adapter", adapter, "--topic", topic).stderr)
    assert [(name, int(count)) for count, name in shown] == sorted(costs.items(), key=lambda x: (-x[1], x[0]))


@pytest.mark.parametrize("flag", ["--junit", "--html", "--save-failures"])
def test_a_report_that_cannot_be_written_is_found_before_the_run(tmp_path, capsys, flag):
    for path in (tmp_path / "absent" / "report", tmp_path):
        code, out, err = command_here(capsys, "conform", "--engine", "spec", "--only", PLAIN, flag, path)
        assert (code, out) == (3, "") and str(path) in err
    assert not list(tmp_path.iterdir())


def test_no_report_loses_what_a_file_held(tmp_path, capsys):
    listed = tmp_path / "expected.txt"
    listed.write_text(f"{DIVIDES}\n{PLAIN}\n")
    words = ("conform", "--engine", "spec", "--jobs", 1, "--only", PLAIN, "--expected-failures", listed)
    assert command_here(capsys, *words, "--html", listed)[0] == 2
    command("assay", *words, "--save-failures", listed)
    assert listed.read_text().splitlines()[1:] == [DIVIDES]
