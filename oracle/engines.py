"""The engine that a user's choice stands for. Each kind is imported only when it is wanted."""

from __future__ import annotations

from typing import TYPE_CHECKING

from assay.oracle.engine_spec import ADAPTER, FOREIGN, EngineSpec
from assay.spec.run.engine import Engine

if TYPE_CHECKING:
    from assay.fastimpl.config import Config


def engine_for(spec: EngineSpec, config: Config | None = None) -> Engine:
    """`config` concerns only `jit` and `trace`. A missing tool is a `ToolError`."""
    if spec.name == ADAPTER:
        from assay.oracle.adapter.engine import AdapterEngine

        return AdapterEngine(spec.command, spec.seconds)
    if spec.name in FOREIGN:
        from assay.oracle.foreign.engine import ForeignEngine, check_set_up

        if (spec.opt or spec.package or spec.cpu or spec.options) and not spec.varied:
            check_set_up(spec)
        return ForeignEngine(spec)
    from assay.runtime.engines import make_engine

    return make_engine(
        spec.name,
        on=spec.on,
        config=config,
        fuel=spec.fuel,
        mode=spec.mode,
        memory_limit=spec.memory_limit,
    )
