"""Vectors in `equiv` and `certify`. Each lane has its own poison and its own open choices."""

import pytest

from assay.proofs.certify.image import certify_image
from assay.proofs.report import Verdict
from assay.runtime.compiled import compile_image
from assay.spec.run.judge import Status
from tests.proofs.pairs import module, report_of, statuses

V, F, B = "<4 x i32>", "<4 x f32>", "<16 x i8>"
MORE = f"extern @take({V}) -> {V}"
LOOP = (
    "br loop; loop:; %i = phi i32 [0, entry], [%next, loop]; %sum = phi {V} [%x, entry], [%more, loop]; "
    "%more = {step}; %next = add i32 %i, 1; %again = icmp.ult i32 %next, %n; "
    "br %again, loop, done; done:; ret %more"
)

# The signature, the source, a target that refines it, and one that does not.
CASES = {
    "lanewise": (
        f"(%x: {V}) -> {V}",
        f"%r = mul {V} %x, <2, 4, 8, 16>; ret %r",
        f"%r = shl {V} %x, <1, 2, 3, 4>; ret %r",
        f"%r = shl {V} %x, <1, 2, 4, 3>; ret %r",
    ),
    "poison stays in its lane": (
        f"(%x: {V}) -> {V}",
        f"%r = insert {V} %x, poison, 1; ret %r",
        f"%r = insert {V} %x, 7, 1; ret %r",
        f"%r = insert {V} %x, 7, 2; ret %r",
    ),
    "the target makes a lane poison": (
        f"(%x: {V}) -> {V}",
        f"%r = add {V} %x, <0, 0, 1, 0>; ret %r",
        f"%r = sub {V} %x, <0, 0, -1, 0>; ret %r",
        f"%r = add.unchecked.s {V} %x, <0, 0, 1, 0>; ret %r",
    ),
    "an argument's lane is poison": (
        f"(%x: {V}) -> i32",
        f"%r = extract {V} %x, 0; ret %r",
        f"%y = shuffle {V} %x, %x, <3, 2, 1, 4>; %r = extract {V} %y, 3; ret %r",
        f"%y = bitcast {V} %x to <2 x i64>; %w = extract <2 x i64> %y, 0; %r = trunc i64 %w to i32; ret %r",
    ),
    "memory keeps each lane's poison": (
        f"(%x: {V}) -> i32",
        f"store {V} %x, @g; %p = offset @g, 4; %r = load i32 %p; ret %r",
        f"store {V} %x, @g; %r = extract {V} %x, 1; ret %r",
        f"%y = insert {V} %x, poison, 3; store {V} %y, @g; %r = extract {V} %x, 1; ret %r",
    ),
    "a lane of poison is a poison argument": (
        f"(%x: {V}) -> {V}",
        f"%y = freeze {V} %x; %r = call @take(%y); ret %r",
        f"%y = freeze {V} %x; %z = xor {V} %y, <0>; %r = call @take(%z); ret %r",
        "%r = call @take(%x); ret %r",
    ),
    "each lane chooses its NaN": (
        f"(%x: {F}) -> {F}",
        f"%r = fadd {F} %x, <1.0>; ret %r",
        f"%r = fadd {F} <1.0>, %x; ret %r",
        f"%r = fadd {F} %x, <1.0, 1.0, 1.0, 2.0>; ret %r",
    ),
    "saturation": (
        f"(%x: {B}, %y: {B}) -> {B}",
        f"%r = subsat.u {B} %x, %y; ret %r",
        f"%m = umax {B} %x, %y; %r = sub {B} %m, %y; ret %r",
        f"%m = smax {B} %x, %y; %r = sub {B} %m, %y; ret %r",
    ),
    "through a loop": (
        f"(%x: {V}, %n: i32) -> {V}",
        LOOP.format(V=V, step=f"add {V} %sum, %sum"),
        LOOP.format(V=V, step=f"shl {V} %sum, <1>"),
        LOOP.format(V=V, step=f"shl.unchecked.u {V} %sum, <1>"),
    ),
}
EACH = pytest.mark.parametrize(("signature", "source", "right", "wrong"), CASES.values(), ids=CASES)


@EACH
def test_equiv(signature, source, right, wrong):
    assert report_of(signature, source, right, MORE).verdict is Verdict.PROVED
    report = report_of(signature, source, wrong, MORE)
    assert report.verdict is Verdict.REFUTED
    assert Status.FAILED in statuses(report)


@EACH
@pytest.mark.parametrize("engine", ["jit", "ref"])
def test_certify(signature, source, right, wrong, engine):
    made = module(signature, source, MORE)
    image = compile_image(engine, module(signature, right, MORE))
    assert certify_image(made, image, "f", 60).verdict is Verdict.PROVED


@pytest.mark.parametrize("name", ["lanewise", "poison stays in its lane", "saturation"])
def test_code_that_is_wrong_in_some_lane_is_refuted(name):
    signature, source, _, wrong = CASES[name]
    image = compile_image("jit", module(signature, wrong))
    assert certify_image(module(signature, source), image, "f", 60).verdict is Verdict.REFUTED
