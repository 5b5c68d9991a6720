"""`assay equiv` on LLVM IR: two files, one with `@src` and `@tgt`, or one under LLVM's passes."""

from __future__ import annotations

import argparse
import shlex
import shutil
from collections.abc import Sequence

from assay.bridges.llvm.read.load import read_module
from assay.bridges.loading import Source
from assay.cli.common import note, usage_error
from assay.cli.proving import functions
from assay.proofs.llvm.compare import Settings, compare, paired
from assay.proofs.llvm.passes import Validation
from assay.proofs.llvm.pipeline import Pipeline
from assay.proofs.report import Kind


def _pipeline(options: argparse.Namespace) -> Pipeline:
    pipeline = Pipeline(options.passes, shlex.split(options.opt or ""))
    if pipeline.program or not (lacking := pipeline.beyond_llvmlite()):
        return pipeline
    if (program := shutil.which("opt")) is None:
        raise usage_error(f"llvmlite has no pass `{lacking[0]}` and the path no `opt`; name one with --opt")
    note(f"note: llvmlite has no pass `{lacking[0]}`, so {program} runs the passes")
    return pipeline._replace(program=[program])


def run(sources: Sequence[Source], options: argparse.Namespace) -> int:
    settings, first = Settings(options.timeout, options.unroll, not options.no_undef_inputs), sources[0]
    judge: functions.Judge
    if options.passes is not None:
        if sources[1:]:
            raise usage_error("--passes takes one file, and makes the target from it")
        validation = Validation(first.data, first.name, _pipeline(options), settings)
        spelt = {name.strip('"'): name for name, each in validation.source.functions.items() if each.blocks}
        names, judge = list(spelt), lambda name, queries: validation.judge(spelt[name], queries)
    else:
        source, *target = (read_module(each.data, each.name) for each in sources)
        pairs = paired(source, target[0] if target else None)
        if not pairs and not target:
            raise usage_error(f"{first.name} has no @src and @tgt; give a second file, or --passes")
        names, judge = list(pairs), lambda name, queries: compare(*pairs[name], settings, queries)
    return functions.judge_each(functions.among(names, options), judge, Kind.FUNCTION, "compare", options)
