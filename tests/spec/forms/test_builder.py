"""`assay.Builder` makes what the text would, and refuses a mistake at the line that made it."""

import pytest

import assay
from assay.spec.text.printer import print_module

EXPECTED = """\
space @ram size 16 max 32
global @table size 8
data @table at 0 ptr<code> @main

record @Pair { tag: i8, value: f32 }

extern @log(i32)

func @main(in %p: ptr<@ram>, %n: i32) -> i32, f32 {
entry:
  %cell = slot 4
  br loop
loop:
  %i = phi i32 [0, entry], [%next, loop]
  %next = add.checked.u i32 %i, 1 !"main.c":3:7
  debug "i" i32 %next
  call @log(%next)
  %more = icmp.ult i32 %next, %n
  br %more, loop, done
done:
  %window = bound %p, 8
  %at = field %window, @Pair, value
  %x = load f32 %at
  %half = fmul f32 %x, 0.5
  %q, %q.1 = udivrem i32 %next, 2
  store i32 %q, %cell
  switch i32 %q.1, even [-1: bad]
even:
  ret %q, %half
bad:
  trap overflow
}
"""


def test_every_kind_of_call_builds_the_known_module():
    b = assay.Builder()
    b.space("ram", 16, max=32)
    table = b.global_("table", 8)
    pair = b.record("Pair", {"tag": "i8", "value": "f32"})
    log = b.extern("log", ["i32"])
    f = b.function("main", {"p": "in ptr<@ram>", "n": "i32"}, ["i32", "f32"])
    b.data(table, 0, [f], "ptr<code>")
    p, n = f.params
    loop, done, even, bad = map(f.block, ("loop", "done", "even", "bad"))
    f.br(loop)
    f.at(loop)
    i = f.phi("i32", (0, f.entry), name="i")
    f.locate("main.c", 3, 7)
    following = f.op("add.checked.u", i, 1, name="next")
    f.locate(None)
    f.incoming(i, following, loop)
    f.debug("i", following)
    f.call(log, following)
    f.br(f.op("icmp.ult", following, n, name="more"), loop, done)
    f.at(done)
    at = f.field(f.op("bound", p, 8, name="window"), pair, "value", name="at")
    half = f.op("fmul", f.op("load", at, type="f32", name="x"), 0.5, name="half")
    quotient, remainder = f.op("udivrem", following, 2, name="q")
    f.op("store", quotient, f.slot(4, "cell"))
    f.switch(remainder, even, {-1: bad})
    f.at(even)
    f.ret(quotient, half)
    f.at(bad)
    f.trap("overflow")
    assert print_module(b.finish()) == EXPECTED


def test_a_built_module_runs_and_its_trap_names_the_python_line():
    b = assay.Builder()
    ram = b.space("ram", 4)
    b.data(ram, 0, [100, -1], "i16")
    inner = b.function("inner", ["i16"], "i16")
    inner.ret(inner.op("sdiv", inner.op("load", inner.op("addr", ram, 0), type="i16"), *inner.params))
    f = b.function("f", ["i16"], "i64")
    f.ret(f.op("sext", f.call_indirect(inner, ["i16"], "i16", *f.params), to="i64"))
    call = assay.interpret(b.finish())["f"]
    assert call(-7) == -14
    with pytest.raises(assay.Trap, match=r"test_builder\.py"):
        call(0)


def test_slots_and_phis_go_to_the_top_in_order():
    b = assay.Builder()
    f = b.function("f")
    f.op("threadptr", name="t")
    after = f.block("after")
    f.br(after)
    f.at(after)
    f.op("threadptr", name="u")
    for name in "abc":
        f.slot(1, name)
        f.phi("i8", (0, f.entry), name=name.upper())
    f.ret()
    names = [each.name for each in b.finish().functions["f"].instructions() if each.name]
    assert "".join(names) == "abctABCu"


@pytest.mark.parametrize(
    ("mistake", "code"),
    [
        (lambda b, f, x: f.op("addd", x, 1), "unknown-opcode"),
        (lambda b, f, x: f.op("add.checked", x, 1), "illegal-flags"),
        (lambda b, f, x: f.op("add", x), "operand-count"),
        (lambda b, f, x: f.op("add", x, 256), "literal-range"),
        (lambda b, f, x: f.op("add", x, 10**5000), "literal-too-long"),
        (lambda b, f, x: f.op("add", x, 1.0), "bad-literal"),
        (lambda b, f, x: f.op("add", x, None), "wrong-kind"),
        (lambda b, f, x: f.op("add", x, f.const("i32", 1)), "type-mismatch"),
        (lambda b, f, x: f.op("add", 1, 2), "illegal-type"),
        (lambda b, f, x: f.op("add", x, 1, name=7), "bad-name"),
        (lambda b, f, x: b.space(None, 1), "bad-name"),
        (lambda b, f, x: b.space("t", 1, max=2.0), "literal-range"),
        (lambda b, f, x: b.global_("t", True), "literal-range"),
        (lambda b, f, x: b.extern(7), "bad-name"),
        (lambda b, f, x: b.record("t", {7: "i8"}), "bad-name"),
        (lambda b, f, x: b.record("t", [("a", "i8")]), "wrong-kind"),
        (lambda b, f, x: f.switch(x, f.entry, [1]), "wrong-kind"),
        (lambda b, f, x: f.locate("a.c", "3"), "literal-range"),
        (lambda b, f, x: f.op("zext", x), "illegal-type"),
        (lambda b, f, x: f.op("load", x, type="i8"), "type-mismatch"),
        (lambda b, f, x: f.op("offset", x, 1), "type-mismatch"),
        (lambda b, f, x: f.op("addr", x, 1), "type-mismatch"),
        (lambda b, f, x: f.op("check", 1), "wrong-stage"),
        (lambda b, f, x: f.op("ret", x), "wrong-kind"),
        (lambda b, f, x: f.op("add", b.__class__().function("g", ["i8"]).params[0], 1), "malformed-graph"),
        (lambda b, f, x: f.op("size", b.__class__().space("s", 1)), "malformed-graph"),
        (lambda b, f, x: f.br(b.__class__().function("g").entry), "malformed-graph"),
        (lambda b, f, x: f.ret(), "operand-count"),
        (lambda b, f, x: f.br(x, f.entry, f.entry), "type-mismatch"),
        (lambda b, f, x: f.br(), "operand-count"),
        (lambda b, f, x: f.call(x), "wrong-kind"),
        (lambda b, f, x: f.br("entry"), "wrong-kind"),
        (lambda b, f, x: f.op("add", x, "%x"), "wrong-kind"),
        (lambda b, f, x: f.trap("stack"), "bad-trap-kind"),
        (lambda b, f, x: f.slot(-1), "literal-range"),
        (lambda b, f, x: f.slot("4"), "literal-range"),
        (lambda b, f, x: f.switch(x, f.entry, {255: f.entry, -1: f.entry}), "duplicate-case"),
        (lambda b, f, x: f.debug("v", x, "i32"), "type-mismatch"),
        (lambda b, f, x: f.locate("a.c", -1), "literal-range"),
        (lambda b, f, x: b.function("f"), "duplicate-name"),
        (lambda b, f, x: b.function("g", ["ptr<@nowhere>"]), "undefined-symbol"),
        (lambda b, f, x: b.function("g", ["in i8"]), "bad-promise"),
        (lambda b, f, x: b.function("g", [int]), "illegal-type"),
        (lambda b, f, x: b.space("s", 1 << 63), "size-limit"),
        (lambda b, f, x: b.space("s", 2, max=1), "bad-space"),
        (lambda b, f, x: b.record("r", {"a": "i1"}), "illegal-type"),
        (lambda b, f, x: b.data(x, 0, b""), "wrong-kind"),
    ],
)
def test_a_mistake_is_refused_where_it_is_made_and_leaves_no_trace(mistake, code):
    b = assay.Builder()
    f = b.function("f", {"x": "i8"}, "i8")
    with pytest.raises(assay.InvalidInput) as caught:
        mistake(b, f, *f.params)
    (found,) = caught.value.diagnostics
    assert (found.code, found.location.file) == (code, __file__)
    assert found.location.line == mistake.__code__.co_firstlineno
    f.ret(*f.params)
    assert print_module(b.finish()) == "func @f(%x: i8) -> i8 {\nentry:\n  ret %x\n}\n"


def test_finish_verifies_and_can_be_tried_again():
    b = assay.Builder()
    f = b.function("f")
    with pytest.raises(assay.InvalidInput, match="missing-terminator"):
        b.finish()
    f.ret()
    with pytest.raises(assay.InvalidInput, match="after-terminator"):
        f.ret()
    b.finish()
    with pytest.raises(assay.InvalidInput, match="already finished"):
        f.block()


def test_one_type_may_stand_for_a_list_of_one():
    assert (
        str(assay.Builder().extern("e", "i32", "i8").signature) == "Signature(params=(i32,), results=(i8,))"
    )
