"""Running CrossHair on one contract. Only "confirmed over all paths" is a proof."""

import importlib.util
import time

from assay.proofs.contracts import arithmetic
from assay.proofs.report import Kind, Report, Verdict


def available() -> bool:
    return importlib.util.find_spec("crosshair") is not None


def confirm(name: str, seconds: float) -> Report:
    """CrossHair patches the standard library while it works, so call this in a worker process."""
    from crosshair.core_and_libs import AnalysisKind, MessageType, analyze_function, run_checkables
    from crosshair.options import AnalysisOptionSet

    started = time.process_time()
    arithmetic.compile_meanings()
    options = AnalysisOptionSet(
        analysis_kind=[AnalysisKind.PEP316],
        per_condition_timeout=seconds,
        per_path_timeout=seconds,
        max_uninteresting_iterations=1 << 30,
        report_all=True,
    )
    messages = run_checkables(analyze_function(arithmetic.CONTRACTS[name], options))
    report = Report(name, Kind.CONTRACT, Verdict.UNKNOWN, seconds=time.process_time() - started)
    for message in messages:
        if message.state in (MessageType.POST_FAIL, MessageType.EXEC_ERR, MessageType.POST_ERR):
            return report._replace(verdict=Verdict.REFUTED, reason=message.message)
    if messages and all(message.state is MessageType.CONFIRMED for message in messages):
        return report._replace(verdict=Verdict.PROVED, steps=("CrossHair",))
    return report._replace(reason="CrossHair did not confirm it over all paths")
