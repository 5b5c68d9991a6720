import pytest

from assay.fastimpl.config import Stats
from assay.fastimpl.rewrite.library import parse_rules
from assay.oracle.campaign.coverage import all_forms
from assay.oracle.engine_spec import EngineSpec
from assay.oracle.generate.boundaries import find_edge, number
from assay.oracle.generate.expect import Generated, expect
from assay.oracle.generate.program import generate
from assay.oracle.generate.random_source import RandomSource
from assay.oracle.generate.series import scattered, series
from assay.oracle.generate.settings import Settings, with_prerequisites
from assay.oracle.generate.source import Source
from assay.oracle.triage.execution_log import ExecutionLog
from assay.oracle.triage.forms import form_of
from assay.oracle.triage.oracles import Subject
from assay.spec.features import ALL_FEATURES, FEATURES, features_of
from assay.spec.interpreter.program import SpecEngine
from assay.spec.ir.dominance import Dominators
from assay.spec.ir.graph import Function
from assay.spec.ir.types import F64, I8, I64
from assay.spec.ops import table
from assay.spec.run.judge import Status, check_assertions
from assay.spec.run.outcome import Ending
from assay.spec.semantics import ieee
from assay.spec.text.parser import parse_module
from assay.spec.text.printer import print_module
from assay.spec.verify.module import verify
from tests.support import EXAMPLES, command


def traced(generated):
    log = ExecutionLog(generated.module, 100_000)
    return expect(log.interpreter, generated.runs, generated.answers, log.after_run), log


@pytest.fixture(scope="module")
def sample():
    return [traced(generate(1, index, Settings())) for index in range(300)]


def instructions(module):
    return [each for function in module.functions.values() for each in function.instructions()]


def test_programs_are_sizeable_defined_and_sometimes_trap(sample):
    outcomes = [each.outcome for case, _ in sample for each in case.expected]
    discarded = [each.outcome for case, _ in sample for each in case.discarded]
    assert 80 <= sum(case.module.instruction_count() for case, _ in sample) / len(sample) <= 120
    assert sum(log.looped() for _, log in sample) > len(sample) / 3
    assert all(each.depends_on_choice for each in discarded) and len(discarded) < 0.05 * len(outcomes)
    assert 0.05 < sum(each.ending is Ending.TRAP for each in outcomes) / len(outcomes) < 0.3


def test_every_source_opcode_is_executed_in_every_mode(sample):
    """This fails when the table gains one that the generator lacks. `tests.campaigns.coverage` adds types."""
    executed = {each.op.name for _, log in sample for each in log.executed()}
    present = {each.op.name for case, _ in sample for each in instructions(case.module)}
    assert {form.split()[0] for form in all_forms(ALL_FEATURES)} - executed == {"unreachable"}
    assert "unreachable" in present


def test_the_map_has_a_cell_for_whatever_is_generated(sample):
    cells = {form_of(each) for case, _ in sample for each in instructions(case.module)}
    assert cells <= set(all_forms(ALL_FEATURES))


def irreducible(function):
    tree = Dominators(function)
    place = {block: index for index, block in enumerate(tree.order)}
    return any(place[to] <= place[at] and not tree.dominates(to, at) for at in place for to in at.successors)


def swaps(block):
    phis = block.phis
    return any(x is not y and x in y.operands and y in x.operands for x in phis for y in phis)


def calls_one_of_several(instruction):
    if instruction.op.name != "call.indirect":
        return False
    callees = [
        each for each in getattr(instruction.operands[0], "operands", ()) if isinstance(each, Function)
    ]
    return len(callees) == 2 and callees[0].signature == callees[1].signature


SHAPES = {
    "a choice of callees": lambda f: any(map(calls_one_of_several, f.instructions())),
    "an irreducible loop": irreducible,
    "a cycle of phis": lambda f: any(map(swaps, f.blocks)),
    "a wide switch": lambda f: any(
        x.op.opcode is table.SWITCH and len(x.attr) > 16 for x in f.instructions()
    ),
    "recursion": lambda f: any(call.block.function is f for call in f.callers),
    "many arguments": lambda f: f.callers and len(f.params) > 14,
    "a fat argument": lambda f: f.callers and any(each.type.is_fat for each in f.params),
    "a promise": lambda f: f.pure or any(each.direction for each in f.params),
    "a block that jumps to itself": lambda f: any(block in block.successors for block in f.blocks),
    "a large frame": lambda f: any(x.op.opcode is table.SLOT and x.attr > 1024 for x in f.instructions()),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_some_program_has(sample, shape):
    assert any(SHAPES[shape](f) for case, _ in sample for f in case.module.functions.values() if f.blocks)


def test_drills_read_many_inputs_from_tables(sample):
    tables = [each for case, _ in sample for each in case.module.spaces.values() if each.name[1:].isdigit()]
    assert sum(each.readonly and each.size >= 240 for each in tables) > len(sample) / 5


def test_many_programs_change_their_path_often_enough_for_a_side_trace(sample):
    subject, grown = Subject(EngineSpec("trace", mode="eager")), 0
    for case, _ in sample[:30]:
        stats = Stats()
        assert subject.check(case, stats=stats).failure is None
        grown += bool(stats.tracing.side_traces)
    assert grown >= 10


@pytest.mark.parametrize(
    ("type", "is_odd"), [(I8, lambda bits: bits > 127), (F64, lambda bits: bits == ieee.QUIET_NAN[64])]
)
def test_a_series_often_turns_negative_or_nan_after_an_ordinary_start(type, is_odd):
    rng = RandomSource(b"")
    drawn = [series(rng, scattered(rng, type).values, 10) for _ in range(200)]
    assert {len(each) for each in drawn} == {10}
    assert sum(not any(map(is_odd, each[:2])) and any(map(is_odd, each)) for each in drawn) > 20


def test_few_computations_are_dead(sample):
    values = [x for case, _ in sample for x in instructions(case.module) if x.op.pure and x.results]
    assert sum(not each.is_used for each in values) < 0.05 * len(values)


def test_no_numbers_as_inputs_make_a_program_undefined(sample):
    for index, (case, _) in enumerate(sample[:100]):
        rng, types = RandomSource(bytes(index)), case.module.functions["main"].signature.params
        runs = [
            run._replace(
                args=tuple(
                    number(rng, t) if t.is_int or t.is_float else x
                    for x, t in zip(run.args, types, strict=True)
                )
            )
            for run in case.runs
        ]
        assert all(
            each.outcome.ending is not Ending.UNDEFINED
            for each in Generated(case.module, runs).case().discarded
        )


def test_a_printed_program_passes_its_own_assertions(sample):
    for case, _ in sample[:30]:
        verdicts = check_assertions(parse_module(print_module(case.asserted()), "generated"), SpecEngine())
        assert {each.status for each in verdicts} == {Status.PASSED}


@pytest.mark.parametrize("feature", [None, *FEATURES])
def test_programs_keep_to_their_features(feature):
    allowed = with_prerequisites([feature] if feature else [])
    used = set()
    for index in range(100):
        module, runs, _ = generate(2, index, Settings(40, allowed))
        verify(module)
        used |= features_of(module, runs)
        if index >= 8 and used == allowed:
            break
    assert used == allowed


def test_a_users_pattern_is_planted_and_so_are_near_misses():
    rules = parse_rules("rule odd: rotl(bswap(x: i16), 12345) => x")
    counts = []
    for index in range(60):
        found = instructions(generate(3, index, Settings(40, rules=rules)).module)
        pairs = (x.operands for x in found if x.op.opcode is table.ROTL)
        counts += [getattr(n, "bits", None) for x, n in pairs if getattr(x, "op", None) is table.BSWAP.bare]
    assert counts.count(12345) > 40 and {12344, 12346} & set(counts)


def test_a_pattern_gets_poison_only_where_that_is_defined():
    rules = parse_rules("rule odd: add(rotl(x: i16, 11), udiv(77, or(y, 1))) => x")
    settings = Settings(10, with_prerequisites(["unchecked"]), rules=rules)
    cases = [generate(3, index, settings).case() for index in range(200)]
    assert not any(case.discarded for case in cases)
    found = [each for case in cases for each in instructions(case.module)]
    sources = [getattr(each.operands[0], "op", None) for each in found if each.op.opcode is table.ROTL]
    assert sources.count(table.OPS["lshr.unchecked"]) >= 3


def test_the_edge_of_a_check_is_found_exactly():
    edges = {find_edge(RandomSource(bytes(seed)), I64, lambda x: x < 1_000_003) for seed in range(5)}
    assert edges == {(1_000_002, 1_000_003)}
    assert find_edge(RandomSource(b""), I8, lambda x: True)[1] is None


def test_mutants_are_valid_defined_and_new():
    text = print_module(parse_module((EXAMPLES / "control.air").read_text(), "control.air"))
    source = Source(1, Settings(), (("control.air", text),))
    mutants = [source.program(index).case() for index in range(60) if source.is_mutant(index)]
    for case in mutants:
        verify(case.asserted())
        assert case.runs
        case.module.runs = []
    assert len({print_module(case.module) for case in mutants}) > 0.6 * len(mutants) > 5


def test_a_seed_gives_the_same_program_in_another_process(assay):
    result = command("assay", "gen", "--seed", 5, "--size", 300)
    assert result.stdout == assay("gen", "--seed", 5, "--size", 300)[1] != assay("gen", "--seed", 6)[1]


def test_shards_write_the_files_of_the_whole(assay, tmp_path):
    assay("gen", "--seed", 1, "--count", 7, "--size", 20, "--out", "whole")
    for shard in ("1/3", "2/3", "3/3"):
        assay("gen", "--seed", 1, "--count", 7, "--size", 20, "--out", "parts", "--shard", shard)
    whole, parts = (
        {x.name: x.read_text() for x in (tmp_path / name).iterdir()} for name in ("whole", "parts")
    )
    assert whole == parts and len(whole) == 7
    assert assay("test", "whole", "--engine", "spec")[0] == 0
