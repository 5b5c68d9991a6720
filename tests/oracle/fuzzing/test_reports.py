import json
import os
import pty
import subprocess
import sys
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

from assay.oracle.campaign.finding_store import Entry, FindingStore
from assay.oracle.campaign.state import State
from assay.oracle.engine_spec import EngineSpec
from assay.oracle.report import campaign as reports
from assay.oracle.report.campaign_page import page
from assay.oracle.triage.finding import Finding
from assay.oracle.triage.oracles import Failure, Kind
from assay.spec.features import FEATURES
from tests.support import ROOT, need_tool

HOSTILE = "</pre><script>document.title='run'</script><img src=x> & ]]> \x00\x1b\udc80"
BODY = ";! run @f() => 1\nfunc @f() -> i8 {\nentry:\n  ret 1\n}\n"


@pytest.fixture
def state():
    identity = {
        "seed": 1,
        "generator": "0",
        "size": 100,
        "shard": "1/1",
        "engines": ["jit", "ref"],
        "features": list(FEATURES),
    }
    made = State(identity, FindingStore("", ()), seconds=3.0, timeline=[(1.0, 40), (2.0, 90), (3.0, 1200)])
    made.counters.totals.update(programs=1200, runs=4800, instructions=120_000)
    made.counters.outcomes.update({"values": 4000, "trap bounds": 800})
    made.counters.compared.update(jit=4800)
    made.counters.covered.update({"add i32 on jit": 77, "add i32 on ref": 80})
    made.counters.rules.update(add_zero=5)
    finding = Finding(EngineSpec("jit"), Failure(Kind.CRASH, HOSTILE), BODY, "combine", HOSTILE)
    made.store.entries.append(Entry(finding, "out/a.air", 2.0, disassembly="mov eax, 0x2"))
    return made


class Dom(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self._key = Counter(), {}, None
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags[tag] += 1
        self._key = dict(attrs).get("id") or dict(attrs).get("class") or tag

    def handle_data(self, data):
        self.texts.setdefault(self._key, []).append(data.strip())


def test_the_page_in_a_browser(state, tmp_path):
    chromium = need_tool("chromium", "apt-get install chromium")
    (tmp_path / "page.html").write_text(page(state, reports.summary(state, interrupted=False)))
    offline = [
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    flags = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path}/profile", *offline]
    command = [chromium, *flags, "--dump-dom", (tmp_path / "page.html").as_uri()]
    dom = Dom(subprocess.run(command, capture_output=True, text=True, timeout=240, check=True).stdout)
    assert (dom.texts["title"][0], dom.texts["programs"][0]) == ("Assay campaign: 1 finding", "1,200")
    assert dom.tags["script"] == dom.tags["img"] == 0 and dom.tags["polyline"] == dom.tags["circle"] == 1
    assert (dom.texts["ir"][0], dom.texts["disassembly"][0]) == (BODY.strip(), "mov eax, 0x2")
    assert dom.texts["good"][0] == "77" and dom.texts["bad"].count("0") > 800
    assert {"add_zero", "trap bounds"} <= set(dom.texts["code"])


def test_junit_is_well_formed_and_fails_what_failed(state):
    root = ElementTree.fromstring(reports.junit(state, reports.summary(state, interrupted=False)).encode())
    assert [root.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert "skipped" not in root.attrib and root.find("testsuite").get("skipped") == "0"
    assert BODY in root.find("testsuite[@name='jit']/testcase/failure").text


def test_a_campaign_writes_every_report(assay, plant):
    plant("ref-xor-is-or")
    code, out, err = assay(
        "fuzz", "--engine", "ref", "--seed", 1, "--count", 4, "--size", 30, "--jobs", 1,
        "--html", "new/page.html", "--junit", "new/junit.xml",
    )  # fmt: skip
    assert code == 1 and "\x1b" not in out + err and "finding: ref: wrong outcome" in err
    assert all(
        part in out for part in ("4 programs", "instructions on average", "execute a loop", "discarded")
    )
    assert "or rax," in Dom(Path("new/page.html").read_text()).texts["disassembly"][0]
    assert ElementTree.parse("new/junit.xml").getroot().get("failures") == str(err.count("finding: ref"))


def test_a_terminal_gets_a_live_bar_and_the_json_stays_clean():
    ours, theirs = pty.openpty()
    words = [
        Path(sys.executable).with_name("assay"),
        "fuzz",
        "--engine",
        "spec",
        "--count",
        "3",
        "--json",
        "--seed",
        "1",
    ]
    result = subprocess.run(
        words, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"}, timeout=240
    )
    os.write(theirs, b"\n")
    shown = os.read(ours, 1 << 16)
    os.close(ours), os.close(theirs)
    assert json.loads(result.stdout)["programs"] == 3 and b"\x1b[" in shown and b"0:00:0" in shown


def test_the_workflows_pass_actionlint():
    actionlint = need_tool("actionlint", "micromamba install -c conda-forge actionlint")
    workflows = sorted((ROOT / ".github" / "workflows").glob("*.yml"))
    result = subprocess.run([actionlint, *workflows], capture_output=True, text=True)
    assert len(workflows) >= 2 and (result.returncode, result.stdout) == (0, "")
