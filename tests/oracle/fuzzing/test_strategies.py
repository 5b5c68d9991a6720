import pytest
from hypothesis import Phase, find, given, settings
from hypothesis.errors import InvalidArgument

import assay
from assay.runtime.engines import make_engine
from assay.spec.features import features_of
from assay.spec.run.refine import difference
from assay.strategies import modules


def instructions(module):
    return [each for function in module.functions.values() for each in function.instructions()]


@settings(max_examples=40)
@given(modules())
def test_spec_ref_and_jit_agree_in_unicorn(module):
    expected = make_engine("spec").observe(module, module.runs, memory=True)
    for name in ("ref", "jit"):
        observed = make_engine(name, on="unicorn").observe(module, module.runs, memory=True)
        for run, wanted, got in zip(module.runs, expected, observed, strict=True):
            assert difference(module, run, wanted, got) is None, name


@settings(max_examples=30)
@given(modules(types=["i16"], features=["loops", "calls"], size=30, runs=2))
def test_the_options_confine_the_programs(module):
    assert features_of(module) <= {"loops", "calls"} and 1 <= len(module.runs) <= 2
    assert {result.type.name for each in instructions(module) for result in each.results} <= {"i1", "i16"}


def test_a_failing_example_shrinks_to_a_few_instructions():
    def divides(module):
        return any(each.op.opcode.name == "sdiv" for each in instructions(module))

    smallest = find(
        modules(size=40),
        divides,
        settings=settings(max_examples=500, phases=[Phase.generate, Phase.shrink]),
    )
    assert smallest.instruction_count() <= 8 and len(smallest.runs) == 1
    assert assay.unparse(eval(repr(smallest))) == assay.unparse(smallest)


@pytest.mark.parametrize(
    "options",
    [
        {"types": ["u8"]},
        {"types": []},
        {"features": "loops"},
        {"size": 0},
        {"types": ["f32"], "features": []},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InvalidArgument):
        modules(**options)
