"""What the tracing tier compiles a module to."""

from assay.fastimpl.config import Config
from assay.fastimpl.trace.baseline import Baseline, compile_baseline
from assay.fastimpl.trace.report import Report
from assay.spec.abi.image import Image
from assay.spec.ir.module import Module


class TracingImage(Image):
    """The baseline's image, with what the tier needs in order to grow it, and where it reports."""

    baseline: Baseline
    report: Report


def tracing_image(module: Module, config: Config) -> TracingImage:
    """The report is that of `config.stats`, if there are any."""
    baseline = compile_baseline(module, config)
    image = TracingImage(*baseline.image)
    image.baseline, image.report = baseline, config.stats.tracing if config.stats else Report()
    return image
