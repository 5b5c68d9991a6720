"""Stages and flags as the table declares them, dominance against its definition, and damaged graphs."""

import random

import pytest

from assay.spec.errors import InvalidInput
from assay.spec.ir.graph import Constant
from assay.spec.ir.types import I8, NUMBERS
from assay.spec.ops.opcode import Stage
from assay.spec.ops.table import OPCODES, OPS
from assay.spec.text.parser import parse_module
from assay.spec.verify.module import verify
from tests.spec.forms.corpus import refusal

STAGED = {
    "field": ("%r = field %p, @R, x", "source"),
    "bound": ("%r = bound %p, 1", "source"),
    "grant": ("%r = grant.r %p", "source"),
    "length": ("%r = length ptr<@s, bounds> 0", "source"),
    "check": ("check user 1", "lowered"),
    "zload": ("%r = zload i8 %p to i32", "lowered"),
    "sload": ("%r = sload i8 %p to i32", "lowered"),
    "ptrdiff": ("%r = ptrdiff %p, %p", "lowered"),
    "gettag": ("%r = gettag ptr<@s, cap> %p", "lowered"),
    "settag": ("settag ptr<@s, cap> %p, 1", "lowered"),
    "flow": ("%r = icmp.eq i8 0, 0 to flow", "lowered"),
    "fat value": ("%r = load ptr<@s, bounds> %p", "source"),
}


def module_text(line, stage="source"):
    definitions = "space @s size 64 tagged\nrecord @R { x: i8 }"
    return f"stage {stage}\n{definitions}\nfunc @f(%p: ptr<@s>) {{\nentry:\n{line}\nret\n}}"


def codes(text):
    try:
        parse_module(text)
    except InvalidInput as error:
        return {each.code for each in error.diagnostics}
    return set()


def test_each_staged_opcode_is_tried():
    assert {name for name, opcode in OPCODES.items() if len(opcode.stages) == 1} <= set(STAGED)


@pytest.mark.parametrize("stage", Stage)
@pytest.mark.parametrize("name", STAGED)
def test_stages(name, stage):
    line, home = STAGED[name]
    assert codes(module_text(line, stage)) == (set() if stage == home else {"wrong-stage"})


@pytest.mark.parametrize(
    "use",
    ["%r = zext i1 %c to i8", "%r = xor i1 %c, 1", "%r = select i1 1, %c, 0", "settag ptr<@s, cap> %p, %c"],
)
def test_flow_only_steers(use):
    found = codes(module_text(f"%c = icmp.eq i8 0, 0 to flow\n{use}", "lowered"))
    assert found == {"type-mismatch"}


@pytest.mark.parametrize("stage", Stage)
def test_no_opcode_takes_the_flags_of_another(stage):
    suffixes = sorted({spelling.partition(".")[2] for spelling in OPS})
    rng = random.Random(stage)
    for name in OPCODES:
        foreign = [each for each in (f"{name}.{s}".rstrip(".") for s in suffixes) if each not in OPS]
        lines = [f"%r{index} = {spelling} i32 0, 0" for index, spelling in enumerate(rng.sample(foreign, 5))]
        assert [each.code for each in refusal(module_text("\n".join(lines), stage))] == ["illegal-flags"] * 5


@pytest.mark.parametrize(
    ("op", "legal"),
    [
        ("zext", "i1:i8 i1:i16 i1:i32 i1:i64 i8:i16 i8:i32 i8:i64 i16:i32 i16:i64 i32:i64"),
        ("trunc", "i8:i1 i16:i1 i32:i1 i64:i1 i16:i8 i32:i8 i64:i8 i32:i16 i64:i16 i64:i32"),
        ("bitcast", "i32:f32 f32:i32 i64:f64 f64:i64"),
        ("fpext", "f32:f64"),
        ("fptrunc", "f64:f32"),
    ],
)
def test_the_legal_casts(op, legal):
    pairs = ((a, b) for a in NUMBERS for b in NUMBERS)
    accepted = {f"{a}:{b}" for a, b in pairs if not codes(module_text(f"%r = {op} {a} 0 to {b}"))}
    assert accepted == set(legal.split())


def reaches(edges, goal, avoided):
    seen, pending = {avoided}, [0]
    while pending:
        if (block := pending.pop()) not in seen:
            if block == goal:
                return True
            seen.add(block)
            pending += edges[block]
    return False


def test_a_use_is_refused_exactly_when_a_path_avoids_the_definition():
    rng, verdicts = random.Random(1), []
    for _ in range(400):
        count = rng.randint(3, 9)
        edges = [rng.choices(range(1, count), k=2) for _ in range(count)]
        definition, use = rng.sample(range(count), 2)
        lines = {definition: "%d = add i8 1, 1\n", use: "%u = add i8 %d, 1\n"}
        blocks = (f"b{n}:\n{lines.get(n, '')}br %c, b{a}, b{b}\n" for n, (a, b) in enumerate(edges))
        verdicts.append(reaches(edges, use, definition))
        assert codes(f"func @f(%c: i1) {{\n{''.join(blocks)}}}") == ({"dominance"} if verdicts[-1] else set())
    assert 50 < sum(verdicts) < 350


TWO = """
func @f(%x: i32) -> i32 {
entry:
  %a = add i32 %x, 1
  %b = call @g(%a)
  br done
done:
  ret %b
}
func @g(%y: i32) -> i32 {
entry:
  ret %y
}
"""


@pytest.mark.parametrize(
    ("damage", "code"),
    [
        (lambda m, f, g, a: a.set_operands((g.params[0], a.operands[1])), "malformed-graph"),
        (lambda m, f, g, a: a.set_operands((f.params[0], Constant(I8, 1))), "type-mismatch"),
        (lambda m, f, g, a: a.set_operands(()), "operand-count"),
        (lambda m, f, g, a: a.set_operands((a.next, a.next)), "dominance"),
        (lambda m, f, g, a: setattr(a, "op", OPS["fadd"]), "illegal-type"),
        (lambda m, f, g, a: f.entry.last.set_operands((g.entry,)), "malformed-graph"),
        (lambda m, f, g, a: f.blocks.pop(), "malformed-graph"),
        (lambda m, f, g, a: m.functions.pop("g"), "malformed-graph"),
        (lambda m, f, g, a: f.add_block("empty"), "missing-terminator"),
    ],
)
def test_what_a_faulty_pass_could_leave(damage, code):
    module = parse_module(TWO)
    f, g = module.functions.values()
    damage(module, f, g, f.entry.first)
    with pytest.raises(InvalidInput) as caught:
        verify(module)
    assert code in {each.code for each in caught.value.diagnostics}
