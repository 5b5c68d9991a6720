"""Checking the assertions of one file on several engines."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from assay.bridges.loading import Format, Source, module_from
from assay.spec.errors import InvalidInput
from assay.spec.ir.module import Module
from assay.spec.run.engine import Engine
from assay.spec.run.judge import Verdict, check_assertions, judge_rejections
from assay.spec.text.source import expected_rejections


def rejection_codes(read: Callable[[], Module]) -> list[str]:
    """Those of the diagnostics that reading gives; none for a valid module."""
    try:
        read()
    except InvalidInput as error:
        return [diagnostic.code for diagnostic in error.diagnostics]
    return []


def check_source(
    source: Source, engines: Sequence[Engine], prepare: Callable[[Module], Module] | None = None
) -> Iterator[tuple[str, Iterable[Verdict]]]:
    """Each engine's name with its verdicts. A file that must be rejected concerns only the verifier."""
    if source.format is Format.AIR and (rejections := expected_rejections(source.text)):
        codes = rejection_codes(lambda: module_from(source))
        yield "verifier", judge_rejections(rejections, codes, source.name)
    elif source.format is Format.WAST:
        from assay.oracle.wasm_scripts import Script

        script = Script(source.text, source.name)
        yield from ((engine.name, script.check(engine)) for engine in engines)
    else:
        module = prepare(module_from(source)) if prepare else module_from(source)
        yield from ((engine.name, check_assertions(module, engine)) for engine in engines)
