"""A campaign's rate on one core and on two, and its memory from start to end. Linux only.

python -m bench.fuzzing [--count N] [--seed N]
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path


def _megabytes(pid: int) -> float:
    """Resident, in a process and its children."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * resource.getpagesize() / 2**20 + sum(_megabytes(int(child)) for child in children)


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def campaign(jobs: int, count: int, seed: int) -> float:
    """Prints a line, and gives the programs a second."""
    memory, before = [], _cpu_seconds()
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        flags = ["--jobs", str(jobs), "--count", str(count), "--seed", str(seed), "--out", folder, "--json"]
        process = subprocess.Popen(
            [str(Path(sys.executable).with_name("assay")), "fuzz", *flags], stdout=output
        )
        while process.poll() is None:
            with suppress(OSError):
                memory.append(_megabytes(process.pid))
            time.sleep(0.5)
        output.seek(0)
        report = json.load(output)
    rate, cpu = float(report["programs_per_second"]), 1000 * (_cpu_seconds() - before) / count
    tenths = ", ".join(f"{memory[len(memory) * tenth // 10]:.0f}" for tenth in (1, 3, 5, 7, 9))
    print(
        f"--jobs {jobs}: {rate:.1f} programs a second, {cpu:.1f} ms of CPU each, "
        f"{len(report['findings'])} findings; MB at 10% to 90% of the run: {tenths}"
    )
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    one, two = (campaign(jobs, options.count, options.seed) for jobs in (1, 2))
    print(f"two jobs give {two / one:.2f} times the rate of one")


if __name__ == "__main__":
    main()
