"""Hunt for bugs in the compilers that are installed, a turn at a time. It resumes where it was stopped.

    python -m tests.campaigns.hunt --out hunt --hours 6 --wheels wheels

The targets are each `opt-N`, `clang-N` and `gcc-N` on the path, each `--cc`, the installed wasmtime with
both of its compilers, and each folder in `--wheels`, as `pip install --target` makes it. Each `opt-N` is
a second target too, `equiv-N`, whose passes are validated.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path

SHAPE = ("--vary", "--expressions", "60", "--vectors", "50", "--size", "400")


def on_path(tool):
    names = {path.name for folder in os.get_exec_path() for path in Path(folder).glob(f"{tool}-*")}
    return sorted(name for name in names if re.fullmatch(rf"{tool}-\d+", name))


def targets(options):
    """The flags of each, by the name of its folder."""
    found = {name: ["--engine", "llvm", "--opt", name] for name in on_path("opt")}
    for command in (*on_path("clang"), *on_path("gcc"), *options.cc):
        found[re.sub(r"[^\w.]+", "-", Path(command).name)] = ["--engine", "cc", "--cc", command]
    found |= {"wasmtime": ["--engine", "wasmtime"], "winch": ["--engine", "wasmtime:winch"]}
    for wheel in sorted(Path(options.wheels).iterdir()) if options.wheels else ():
        found[f"wasmtime-{wheel.name}"] = ["--engine", "wasmtime", "--wasmtime", str(wheel)]
    found = {name: [*flags, *SHAPE] for name, flags in found.items()}
    found |= {name.replace("opt", "equiv"): ["--equiv", "--opt", name] for name in on_path("opt")}
    return {name: flags for name, flags in found.items() if re.fullmatch(options.only, name)}


def progress(folder):
    """Seconds, programs and findings."""
    path = folder / "campaign.json"
    if not path.exists():
        return 0, 0, 0
    state = json.loads(path.read_text())
    return state["seconds"], state["tally"]["totals"].get("programs", 0), len(state["findings"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("hunt"), help="it gets a folder for each target")
    parser.add_argument("--hours", type=float, default=6, help="for all targets, with earlier turns")
    parser.add_argument("--turn", default="5m", help="how long a target runs before the next")
    parser.add_argument("--turns", type=int, default=sys.maxsize, help="stop after so many")
    parser.add_argument("--only", default=".*", help="a regular expression for the names of targets")
    parser.add_argument("--wheels", help="a folder of folders, each with a release of wasmtime")
    parser.add_argument("--cc", action="append", default=[], help="one more C compiler")
    parser.add_argument("--jobs", default="1")
    options = parser.parse_args()
    chosen = targets(options)
    waiting = set(chosen)
    for _ in range(options.turns):
        seconds = {name: progress(options.out / name)[0] for name in chosen}
        if not waiting or sum(seconds.values()) >= 3600 * options.hours:
            break
        name = min(sorted(waiting), key=seconds.get)
        words = [*chosen[name], "--time", options.turn, "--jobs", options.jobs, "--resume"]
        done = subprocess.run([sys.executable, "-m", "assay", "fuzz", *words, "--out", options.out / name])
        if done.returncode not in (0, 1):
            waiting.remove(name)
    print("| target | minutes | programs | findings |\n|---|---|---|---|")
    for name in chosen:
        seconds, programs, findings = progress(options.out / name)
        print(f"| {name} | {seconds / 60:.1f} | {programs:,} | {findings} |")


if __name__ == "__main__":
    main()
