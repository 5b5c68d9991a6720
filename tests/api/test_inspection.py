"""What a front end can find out about its functions, pointers, traps and unfinished modules."""

import inspect
import pickle

import pytest

import assay

POINTERS = """
global @text size 6
data @text at 0 i8 1, 2, 3, 4, 5, 6
extern @see(ptr<bounds>)
func @inside() -> ptr {
entry:
  %p = offset @text, 2
  ret %p
}
func @first(%p: ptr) -> i8 {
entry:
  %x = load i8 %p
  ret %x
}
func @same(%p: ptr) -> ptr {
entry:
  ret %p
}
func @show(%p: ptr<bounds>, %skip: i64) {
entry:
  %q = offset %p, %skip
  call @see(%q)
  ret
}
"""
CALLS = """func @inner(%x: i32, %class: f64) -> i32, i1 {
entry:
  %y = sdiv.checked i32 1, %x
  ret %y, 0
}
func @outer(%divisor: i32) {
entry:
  %y, %z = call @inner(%divisor, 0.0)
  ret
}
"""
engines = pytest.mark.parametrize("make", [assay.interpret, assay.jit])


def test_a_function_shows_its_signature():
    instance = assay.interpret(assay.parse(CALLS))
    assert (instance["inner"].params, instance["inner"].results) == (("i32", "f64"), ("i32", "i1"))
    assert str(inspect.signature(instance["outer"])) == "(divisor: 'i32', /) -> None"
    assert str(inspect.signature(instance["inner"])) == "(arg0: 'i32', arg1: 'f64', /) -> ('i32', 'i1')"


def test_a_trap_has_its_stack():
    with pytest.raises(assay.Trap) as caught:
        assay.interpret(assay.parse(CALLS, "calls.air"))["outer"](0)
    stack = pickle.loads(pickle.dumps(caught.value)).stack
    assert [(each.function, each.file, each.line) for each in stack] == [
        ("inner", "calls.air", 3),
        ("outer", "calls.air", 8),
    ]


@engines
def test_a_bounded_pointer_has_a_length(make):
    seen = []
    show = make(assay.parse(POINTERS), {"see": lambda p: seen.append((len(p), bool(p)))})["show"]
    for skip in (0, 3, 5):
        show(bytearray(5), skip)
    assert seen == [(5, True), (2, True), (0, True)]


@engines
def test_a_returned_pointer_lasts_only_if_it_is_into_a_global(make):
    module = assay.parse(POINTERS)
    instance = make(module)
    pointer = instance["inside"]()
    assert pointer.read(0, 4) == b"\3\4\5\6"
    pointer.write(0, b"\x09")
    assert instance["first"](pointer) == 9 and instance.memory("text").read(1, 2) == b"\2\x09"
    with pytest.raises(IndexError):
        pointer.read(0, 5)
    with pytest.raises(TypeError, match="bounds"):
        len(pointer)
    for other in (instance.fresh(), assay.interpret(module), assay.jit(module)):
        with pytest.raises(ValueError, match="another instance"):
            other["first"](pointer)
    with pytest.raises(ValueError, match="call that is over"):
        instance["same"](bytearray(1)).read(0, 1)
    del instance
    assert pointer.read(-2, 3) == b"\1\2\x09"


def test_data_takes_a_string():
    builder = assay.Builder()
    builder.data(builder.global_("text", 4), 0, "né")
    assert assay.interpret(builder.finish()).memory("text").read(0, 4) == b"n\xc3\xa9\0"


def test_a_builder_that_cannot_finish_can_be_printed():
    builder = assay.Builder()
    f = builder.function("f", {"x": "i32"}, "i32")
    empty, joined = f.block("empty"), f.block("joined")
    f.br(f.op("icmp.eq", f.params[0], 0), empty, joined)
    f.at(joined)
    f.phi("i32")
    with pytest.raises(assay.InvalidInput):
        builder.finish()
    assert "icmp.eq i32 %x, 0" in str(builder) and "empty:\njoined:\n" in str(builder)
