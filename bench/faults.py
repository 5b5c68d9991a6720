"""How soon a campaign finds each fault of the bank in tests/faults.

    python -m bench.faults [NAME or AREA...] [--engine E] [--seconds S] [--seed N] [--shard I/N] [--list]

Each fault gets a process of its own, forked once the rules are loaded and a few programs have run. The
campaign is on the fault's engine alone, and knows nothing of its witness. Times are CPU seconds to the
first finding, before reduction. Exits 1 if fewer than nine in ten are found.
"""

import argparse
import gc
import sys
from collections.abc import Sequence
from functools import partial
from statistics import median

from assay.cli.fuzzing.flags import shard
from assay.runtime.processes import Death, isolated
from tests.faults.catalogue import ALL, Fault
from tests.faults.hunt import Hunt, examine, hunt, workshop_for
from tests.faults.planting import Stale, encoder_forms

REQUIRED_SHARE = 0.9
_WARMING_PROGRAMS = 10
_SLOWEST_CLOCK = 50  # seconds that a busy host may take over one of CPU time


def _warm(faults: Sequence[Fault], seed: int) -> None:
    for spec in {fault.spec for fault in faults}:
        runner = workshop_for(spec, seed + 1)
        for program in range(_WARMING_PROGRAMS):
            examine(runner, program)
    encoder_forms()
    gc.freeze()


def _describe(result: Hunt | Death) -> str:
    if isinstance(result, Death):
        return f"MISSED: the campaign {result.reason}"
    line = f"{result.seconds:6.2f} s {result.programs:5} programs  "
    if result.finding is None:
        line += "MISSED"
    else:
        site = result.finding.rule or result.finding.pass_name
        line += result.finding.failure.kind + f" in {site}" * bool(site)
    return line + f"; programs {result.unrelated} fail without the fault" * bool(result.unrelated)


def _summary(title: str, times: Sequence[float | None]) -> str:
    found = [each for each in times if each is not None]
    line = f"{title:12} {len(found):3} of {len(times):3} found"
    return line + f", median {median(found):.2f} s, slowest {max(found):.2f} s" if found else line


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.faults", description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help="of a fault or an area (default: all)")
    parser.add_argument("--engine", choices=sorted({each.spec.name for each in ALL}), help="only its faults")
    parser.add_argument("--seconds", type=float, default=60.0, help="of CPU time for each (default: 60)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--shard", type=shard, default=(1, 1), metavar="I/N", help="every Nth fault")
    parser.add_argument("--list", action="store_true", help="describe the faults, and run nothing")
    options = parser.parse_args(words)
    if unknown := set(options.names) - {name for each in ALL for name in (each.name, each.area)}:
        parser.error(f"no fault or area is named {min(unknown)}; try --list")
    faults = [
        each
        for each in ALL
        if {each.name, each.area}.intersection(options.names or [each.name])
        and options.engine in (None, each.spec.name)
    ][options.shard[0] - 1 :: options.shard[1]]
    if not faults:
        parser.error("that selects no fault")
    if options.list:
        print("\n".join(f"{each.area:12} {each.name:34} {each.about}" for each in faults))
        return 0

    _warm(faults, options.seed)
    times: dict[Fault, float | None] = {}
    for fault in faults:
        work = partial(hunt, fault, options.seed, options.seconds)
        try:
            result = isolated(work, _SLOWEST_CLOCK * (options.seconds + 1))
        except Stale as error:
            result = Death(f"could not start: {error}")
        times[fault] = result.seconds if isinstance(result, Hunt) and result.finding else None
        print(f"{fault.area:12} {fault.name:34} {_describe(result)}", flush=True)

    print()
    for area in dict.fromkeys(each.area for each in faults):
        print(_summary(area, [time for each, time in times.items() if each.area == area]))
    print(_summary("all", list(times.values())))
    missed = [each.name for each, time in times.items() if time is None]
    print("missed:", " ".join(missed) or "none")
    return int(len(faults) - len(missed) < REQUIRED_SHARE * len(faults))


if __name__ == "__main__":
    sys.exit(main())
