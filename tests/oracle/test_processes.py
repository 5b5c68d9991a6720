"""However a command ends, every process that it started ends too."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support import OWN_ADAPTER, command

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux kills a dead parent's children")

# It completes the handshake, starts a process of its own, and never answers again.
STUCK = """
import subprocess, sys, time
own = subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
print(own.communicate(sys.stdin.readline())[0], end="", flush=True)
if sys.stdin.readline():
    subprocess.Popen(["sleep", "100"])
    open(sys.argv[1], "w").close()
    time.sleep(100)
"""


def stuck_adapter(folder):
    return shlex.join([sys.executable, "-c", STUCK, str(folder / "stuck"), *shlex.split(OWN_ADAPTER)])


def marked_processes(mark):
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        try:
            found += [int(path.parent.name)] * (mark.encode() in path.read_bytes())
        except OSError:
            continue
    return found


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


@pytest.mark.parametrize("words", [("conform",), ("fuzz", "--seed", "1")], ids=["conform", "fuzz"])
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
def test_no_worker_or_stuck_adapter_outlives_its_command(tmp_path, words, ending):
    mark = f"started-in-{tmp_path}-only"
    arguments = [sys.executable, "-m", "assay", *words, "--adapter", stuck_adapter(tmp_path), "--jobs", "1"]
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(arguments, cwd=tmp_path, env={**os.environ, "MARK": mark}, **silent) as parent:
        try:
            assert eventually((tmp_path / "stuck").exists)
            assert len(marked_processes(mark)) >= 4
            parent.send_signal(ending)
            assert eventually(lambda: parent.poll() is not None and not marked_processes(mark))
        finally:
            for left in marked_processes(mark):
                os.kill(left, signal.SIGKILL)


@pytest.mark.slow
def test_an_adapters_timeout_is_a_hang(tmp_path):
    words = ["--adapter", stuck_adapter(tmp_path), "--timeout", "3", "--count", "1", "--time", "5s"]
    done = command("assay", "fuzz", *words, "--seed", "1", "--json", cwd=tmp_path)
    assert [each["kind"] for each in json.loads(done.stdout)["findings"]] == ["hang"]
