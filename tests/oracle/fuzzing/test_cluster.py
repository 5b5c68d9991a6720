"""A real scheduler and real workers, each a process that these tests start on loopback."""

import shlex
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from assay.oracle.campaign import cluster
from assay.oracle.campaign.work import Examine, Plan
from assay.oracle.engine_spec import EngineSpec
from assay.oracle.generate.settings import Settings
from assay.oracle.generate.source import Source
from assay.spec.errors import ToolError
from tests.support import need_module

FLAGS = ("--engine", "spec", "--count", 64, "--size", 20)
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


def until(condition):
    for _ in range(12_000):
        if found := condition():
            return found
        time.sleep(0.01)
    raise TimeoutError


def start(stack, program, *words):
    command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *LOOPBACK, *words]
    process = stack.enter_context(
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    )
    stack.callback(process.kill)
    return process


def a_hang_is_seen_when_the_campaign_ends(address, started):
    """The adapter never answers, and its worker would wait an hour. The second program has not begun."""
    command = shlex.join(["sh", "-c", 'touch "$0"; cat >/dev/null', str(started)])
    plan = Plan(Source(1, Settings(5)), (EngineSpec("adapter", command=command, seconds=3600.0),), 3600.0)
    with closing(cluster.ClusterPool(plan, address)) as pool:
        pool.submit(Examine(0))
        pool.submit(Examine(1))
        until(lambda: pool.collect(0.01) or started.exists())
        ((task, death),) = pool.last_answers(0.0)
    assert task == Examine(0) and death.hung


def test_a_worker_with_another_generator_is_refused():
    with pytest.raises(ToolError, match="another version"):
        cluster.run_batch("campaign", "another", None, [])


@pytest.mark.slow
def test_a_cluster_gives_the_local_result_though_a_worker_dies(fuzz, tmp_path, monkeypatch):
    need_module("distributed", "pip install 'assay-ir[cluster]'")
    from distributed import Client

    monkeypatch.setenv("DASK_TEMPORARY_DIRECTORY", str(tmp_path))
    monkeypatch.setattr(cluster, "_RECALL_SECONDS", 120)
    local, file = fuzz(*FLAGS)[1], str(tmp_path / "scheduler.json")
    with ExitStack() as stack:
        start(stack, "scheduler", "--port", "0", "--scheduler-file", file)
        workers = [
            start(stack, "worker", "--scheduler-file", file, "--no-nanny", "--nthreads", "1")
            for _ in range(2)
        ]
        client = stack.enter_context(Client(scheduler_file=file, timeout=120, set_as_default=False))
        client.wait_for_workers(2, timeout=120)

        def kill_a_busy_worker():
            until(
                lambda: (
                    sum(any("run_batch" in key for key in keys) for keys in client.processing().values()) == 2
                )
            )
            workers[0].kill()

        killing = stack.enter_context(ThreadPoolExecutor(1)).submit(kill_a_busy_worker)
        code, report = fuzz(*FLAGS, "--scheduler", client.scheduler.address)
        killing.result()
        assert len(client.nthreads()) == 1
        a_hang_is_seen_when_the_campaign_ends(client.scheduler.address, tmp_path / "started")
    assert code == 0
    for key in ("programs", "average_instructions", "outcomes", "coverage", "compared", "findings"):
        assert report[key] == local[key]


def test_an_address_where_no_scheduler_listens_is_an_error(assay, monkeypatch):
    need_module("distributed", "pip install 'assay-ir[cluster]'")
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        code, _, err = assay(
            "fuzz", "--engine", "spec", "--scheduler", f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        )
    assert code == 3 and "no Dask scheduler answers" in err
