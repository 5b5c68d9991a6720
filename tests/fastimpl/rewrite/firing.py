"""Programs made from a rule's pattern, and the comparison of what the JIT makes of them."""

from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config, Stats
from assay.fastimpl.rewrite.model import POINTER
from assay.fastimpl.rewrite.sample import instantiate, interesting
from assay.runtime.engines import make_engine
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Constant, Function
from assay.spec.ir.module import Data, Module, Space
from assay.spec.ir.types import I64, Signature
from assay.spec.run.assertions import Run
from assay.spec.run.refine import comparable, difference
from assay.spec.text.printer import print_module

SPACE_SIZE = 64
PASSES = ("lower", "combine")


def module_of(sample, rng):
    """A function @f that returns the pattern's roots. A pointer comes and goes as its offset."""

    def outside(type):
        return I64 if type is POINTER else type

    inputs = sample.inputs
    results = [outside(type) for root in sample.instance.roots for type in root.result_types]
    function = Function("f", Signature(tuple(outside(each.type) for each in inputs), tuple(results)))
    module = Module()
    module.functions["f"] = function
    space = module.spaces[POINTER.space] = Space(POINTER.space, SPACE_SIZE)
    space.data.append(Data(0, rng.randbytes(SPACE_SIZE)))
    cursor = Cursor(function.add_block("entry"))

    def supply(variable):
        value = function.params[inputs.index(variable)]
        if variable.type is not POINTER:
            return value
        # With the wider mask, some accesses are out of bounds.
        return cursor.emit("addr", space, cursor.emit("and", value, Constant(I64, rng.choice((31, 63)))))

    roots = sample.build(cursor, supply)
    cursor.emit("ret", *(cursor.emit("ptrtoint", each) if each.type is POINTER else each for each in roots))
    return module


def runs_of(module, sample, rng, count):
    runs = []
    for _ in range(count):
        others = list(sample.constants.values())
        args = []
        for type in module.functions["f"].signature.params:
            args.append(rng.getrandbits(type.bits) if rng.random() < 0.2 else interesting(type, rng, others))
            others.append(args[-1])
        runs.append(Run("f", tuple(args)))
    return runs


def fires(rule, module, config):
    stats = Stats()
    optimised = optimise(module, Config(**{**config, "stats": stats}))
    return optimised if stats.rules[rule.name] else None


def firing_program(rule, rng, attempts=200):
    """One in which the rule fires although every other shipped rule could come first."""
    for _ in range(attempts):
        sample = instantiate(rule, rng)
        if sample is not None:
            module = module_of(sample, rng)
            if fires(rule, module, {"passes": PASSES}):
                return module, sample
    raise AssertionError(f"{rule.name} never fired")


def compare(module, runs, observations):
    """Gives the number of runs that bind a compiler."""
    expected = make_engine("spec").observe(module, runs)
    compared = 0
    for run, wanted, got in zip(runs, expected, observations, strict=True):
        if comparable(wanted):
            compared += 1
            assert difference(module, run, wanted, got) is None, (print_module(module), run.args, wanted, got)
    return compared
