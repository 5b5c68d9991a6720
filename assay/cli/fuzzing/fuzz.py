"""`assay fuzz`: a campaign."""

import argparse
import os
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from assay.cli.arguments import add_jobs_flag, duration
from assay.cli.common import INTERRUPTED, Exit, add_json_flag, note, print_json, usage_error
from assay.cli.engine_flags import add_engine_flags, engine_specs
from assay.cli.fuzzing.equiv_flags import equiv_plan
from assay.cli.fuzzing.flags import (
    add_program_flags,
    existing_folder,
    finding_files,
    read_corpus,
    seed_of,
    settings_of,
)
from assay.cli.rule_flags import add_rule_flags, load_user_rules
from assay.oracle.campaign.run import Limits
from assay.oracle.campaign.state import State
from assay.oracle.campaign.variation import varying
from assay.oracle.campaign.work import Plan
from assay.oracle.engine_spec import FOREIGN
from assay.oracle.fuzzer import Storage, common_features, fuzz
from assay.oracle.generate.source import Source
from assay.oracle.report import campaign as reports
from assay.oracle.triage.finding import Finding, read_finding
from assay.oracle.triage.localisation import hang_timeout_of
from assay.runtime.engine_names import COMPILERS
from assay.spec.diagnostics import printable
from assay.spec.errors import ToolError
from assay.spec.files import write_atomically
from assay.spec.text.source import read_text

_DEFAULT_OUT, _DEFAULT_COUNT, _DEFAULT_EQUIV_COUNT = "findings", 1000, 20


def configure(parser: argparse.ArgumentParser) -> None:
    add_program_flags(parser, f"programs, in all shards together (default without --time: {_DEFAULT_COUNT})")
    group = parser.add_argument_group("campaign")
    add = group.add_argument
    add(
        "--time",
        type=duration,
        metavar="TIME",
        help="stop after so long, such as 30s or 10m, reduction included",
    )
    add_jobs_flag(group, None)
    add("--scheduler", metavar="ADDRESS", help="run on the Dask cluster whose scheduler is there")
    add("--thorough", action="store_true", help="check every pass and allocation of the JIT, not a sample")
    add("--certify", action="store_true", help="also certify each program's machine code, for all inputs")
    add("--vary", action="store_true", help="give an outside compiler other flags for each program")
    add(
        "--equiv",
        action="store_true",
        help="run nothing, but send small functions through LLVM's passes and check them as `equiv` does; "
        f"it takes --opt and any number of --passes (default count: {_DEFAULT_EQUIV_COUNT})",
    )
    add(
        "--keep",
        metavar="DIR",
        help="keep and mutate programs that reach something new in an outside compiler",
    )
    add("--out", metavar="DIR", help=f"for findings and the campaign's state (default: {_DEFAULT_OUT})")
    add("--known", metavar="DIR", help="findings whose causes do not fail the run")
    add("--resume", action="store_true", help="go on with the campaign in --out, if there is one")
    add("--junit", metavar="FILE", help="write a JUnit XML report")
    add("--html", metavar="FILE", help="write a self-contained page")
    add_engine_flags(parser, repeatable=True, default=", ".join(COMPILERS))
    add_rule_flags(parser)
    add_json_flag(parser)


def _known(folder: str | None) -> Iterator[tuple[str, Finding]]:
    for path in finding_files([existing_folder(folder, "--known")]) if folder else ():
        finding = read_finding(read_text(path), path)
        if finding is None:
            raise usage_error(f"--known: {path} lacks the header of a finding")
        yield path, finding


def _plan(options: argparse.Namespace) -> Plan:
    specs, rules = engine_specs(options, COMPILERS), load_user_rules(options)
    if rules and all(spec.name != "jit" for spec in specs):
        raise usage_error("--rules concerns only the jit engine")
    if options.certify and all(spec.name not in COMPILERS for spec in specs):
        raise usage_error(f"--certify concerns only the engines {' and '.join(COMPILERS)}")
    if options.vary and all(spec.name not in FOREIGN for spec in specs):
        raise usage_error(f"--vary concerns only the engines {', '.join(FOREIGN)}")
    if options.keep and not any(spec.opt or spec.name in ("cc", "wasmtime") for spec in specs):
        raise usage_error("--keep concerns only the engines cc and wasmtime, and llvm with --opt")
    if options.keep and not shutil.which("objdump"):
        raise ToolError("--keep needs objdump; install it with: apt-get install binutils")
    features = common_features(specs, options.features)
    specs = list(dict.fromkeys(map(varying, specs))) if options.vary else specs
    settings = settings_of(options, features, rules)
    source = Source(seed_of(options), settings, read_corpus(options.corpus, features))
    hang_timeout = hang_timeout_of(specs[0].seconds, options.size)
    return Plan(source, tuple(specs), hang_timeout, options.thorough, options.certify, options.keep or "")


def _check_usage(options: argparse.Namespace, out: str) -> None:
    """Before the work, so that none is wasted."""
    if options.scheduler and options.jobs:
        raise usage_error("with --scheduler, the cluster decides the number of jobs")
    if options.keep and (options.scheduler or options.corpus or options.equiv):
        raise usage_error("--keep does not go with --scheduler, --corpus or --equiv")
    folders = [("--out", Path(out)), *[("--keep", Path(options.keep or ""))] * bool(options.keep)]
    for flag, file in (("--junit", options.junit), ("--html", options.html)):
        if file and os.path.isdir(file):
            raise usage_error(f"{flag}: {file} is a folder")
        folders += [(flag, Path(file).parent)] if file and not os.path.exists(file) else []
    for flag, folder in folders:
        nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise usage_error(f"{flag}: {nearest} is not a folder that can be written")


def _page(state: State, report: reports.Json) -> str:
    from assay.oracle.report.campaign_page import page

    return page(state, report)


def _publish(state: State, report: reports.Json, options: argparse.Namespace) -> None:
    """A report that cannot be written does not cost the others."""
    for entry in state.store.entries:
        if not entry.written:
            text = entry.finding.text(entry.path)
            print(f"{printable(entry.path)} could not be written:\n{text}", file=sys.stderr)
    for path, make in ((options.junit, reports.junit), (options.html, _page)):
        try:
            if path:
                Path(path).parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, make(state, report))
        except OSError as error:
            state.store.error = state.store.error or error
    if options.json:
        print_json(report)
    else:
        print("\n".join(map(printable, reports.plain_lines(report))))


def run(options: argparse.Namespace) -> int:
    started, out = time.monotonic(), options.out or _DEFAULT_OUT
    _check_usage(options, out)
    plan = equiv_plan(options) if options.equiv else _plan(options)
    count = options.count or (
        None if options.time else _DEFAULT_EQUIV_COUNT if options.equiv else _DEFAULT_COUNT
    )
    limits = Limits(count, options.time, options.shard[0] - 1, options.shard[1])
    keep = bool(options.out or options.resume or os.path.isdir(out))
    storage = Storage(out, list(_known(options.known)), keep, options.resume, any_seed=options.seed is None)
    state, report = fuzz(plan, limits, storage, started, options.jobs, options.scheduler)
    _publish(state, report, options)
    if state.store.error:
        note(printable(f"error: {state.store.error}"))
        return Exit.CANNOT
    if report["interrupted"]:
        return INTERRUPTED
    return Exit.FAILED if report["findings"] else Exit.CANNOT if reports.idle_engines(report) else Exit.OK
