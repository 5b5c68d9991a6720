"""Running a module on whichever engine a user chose, with external calls that follow no script."""

from collections.abc import Iterator
from contextlib import contextmanager

from assay.fastimpl.config import Config
from assay.oracle.engine_spec import FOREIGN, EngineSpec
from assay.oracle.engines import engine_for
from assay.runtime.compiled import CompiledEngine
from assay.runtime.engine_names import BUILT_IN, COMPILED
from assay.runtime.engines import UNLIMITED, load_program
from assay.spec.errors import Unsupported
from assay.spec.interpreter.program import DEFAULT_FUEL, Interpreter
from assay.spec.ir.module import Module
from assay.spec.run.assertions import Run
from assay.spec.run.engine import Program
from assay.spec.run.outcome import Observation
from assay.spec.run.record import recorded
from assay.spec.run.script import ScriptRunner, UnscriptedAnswers


def observe_call(
    module: Module,
    run: Run,
    spec: EngineSpec,
    config: Config,
    answers: UnscriptedAnswers,
    memory: bool,
) -> Observation:
    if spec.name in COMPILED:
        engine = engine_for(spec._replace(fuel=spec.fuel or UNLIMITED), config)
        assert isinstance(engine, CompiledEngine)
        return engine.observe(module, [run], memory=memory, answer_unscripted=answers)[0]
    outside = engine_for(spec)
    if any(function.external for function in module.functions.values()):
        # It takes external calls only as a script, so the interpreter writes one.
        runner = ScriptRunner(Interpreter(module, spec.fuel or DEFAULT_FUEL), answers)
        interpreted = runner.play(run)
        run = recorded(module, run._replace(calls=tuple(runner.answered)), interpreted)
    return outside.observe(module, [run], memory=memory)[0]


@contextmanager
def loaded_in_process(module: Module, spec: EngineSpec, config: Config) -> Iterator[Program]:
    """For a module that cannot crash this process, and whose external calls must reach its streams."""
    if spec.name in BUILT_IN:
        yield load_program(spec.name, module, config, spec.on, spec.fuel, spec.memory_limit)
    elif spec.name in FOREIGN:
        from assay.oracle.foreign.engine import ForeignEngine

        engine = engine_for(spec)
        assert isinstance(engine, ForeignEngine)
        with engine.loaded(module) as program:
            yield program
    else:
        raise Unsupported("an adapter takes external calls only as a script, so it cannot run a WASI program")
