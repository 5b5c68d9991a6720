"""Vectors cross each boundary: Python's, C's, and the text and JSON forms."""

import json
import struct
import subprocess

import pytest

import assay
from tests.support import command, native_only, need_tool

TEXT = """\
extern @host(<4 x f32>, i8) -> <2 x i64>

;! run @shift(<1, poison, 3, -4>, 5) => <6, poison, 8, 1>
func @shift(%v: <4 x i32>, %x: i32) -> <4 x i32> {
entry:
  %all = splat <4 x i32> %x
  %sum = add <4 x i32> %v, %all
  ret %sum
}

func @relay(%v: <4 x f32>) -> <2 x i64> {
entry:
  %half = fmul <4 x f32> %v, <0.5>
  %r = call @host(%half, 7)
  ret %r
}
"""
MODULE = assay.parse(TEXT)
CALLER = """
#include <stdio.h>
#include "v.h"
static int host(v_instance *self, struct v_f32x4 v, int8_t x, struct v_i64x2 *r) {
    (void)self;
    *r = (struct v_i64x2){{(int64_t)v.lane[0] + x, (int64_t)v.lane[3]}};
    return 0;
}
int main(void) {
    v_instance *v = v_new();
    struct v_i32x4 sum;
    struct v_i64x2 r;
    v->v_host = host;
    if (v_shift(v, (struct v_i32x4){{1, 2, 3, -4}}, 5, &sum)) return 1;
    if (v_relay(v, (struct v_f32x4){{2, 4, 6, -8}}, &r)) return 2;
    printf("%d %d %ld %ld", sum.lane[0], sum.lane[3], (long)r.lane[0], (long)r.lane[1]);
}
"""
ENGINES = pytest.mark.parametrize(
    "make", [assay.interpret, assay.jit, lambda *args: assay.jit(*args, on="unicorn", eager=True)]
)


@ENGINES
def test_python_gives_and_gets_lanes(make):
    instance = make(MODULE, {"host": lambda v, x: (int(v[0]) + x, int(v[3]))})
    assert instance["shift"]([1, 2, 3, 2**32 - 4], 5) == (6, 7, 8, 1)
    assert instance["shift"](struct.pack("<4i", 1, 2, 3, -4), -2) == (-1, 0, 1, -6)
    assert instance["shift"](memoryview(struct.pack("<4i", 1, 2, 3, -4)), 0) == (1, 2, 3, -4)
    assert instance["relay"]((2, 4, 6, -8)) == (8, -4)


@ENGINES
@pytest.mark.parametrize(
    ("value", "error"),
    [
        ((1, 2, 3), TypeError),
        (7, TypeError),
        ({1, 2, 3, 4}, TypeError),
        (b"1234", TypeError),
        ((1, 2, 3, 2**32), OverflowError),
    ],
)
def test_what_is_no_such_vector_is_refused(make, value, error):
    with pytest.raises(error, match="<4 x i32>"):
        make(MODULE, {})["shift"](value, 0)


def test_each_lane_has_its_own_poison():
    assert assay.interpret(MODULE)["shift"]((1, assay.POISON, 3, 4), 1) == (2, assay.POISON, 4, 5)


def test_poison_is_explained_once_with_the_whole_operands(tmp_path):
    body = "entry:\n  %r = add.unchecked.s <2 x i64> %a, %b\n  ret %r\n"
    (tmp_path / "v.air").write_text(f"func @f(%a: <2 x i64>, %b: <2 x i64>) -> <2 x i64> {{\n{body}}}\n")
    done = command("spec-run", tmp_path / "v.air", "@f", f"<{2**63 - 1}>", "<1, 2>")
    assert done.stderr.count("the poison arose") == 1
    assert f"with %a = <{2**63 - 1}>, %b = <1, 2>" in done.stderr


def test_the_json_form_keeps_lanes_and_their_poison(tmp_path):
    (tmp_path / "v.air").write_text(TEXT)
    assert command("assay", "export", tmp_path / "v.air", "-o", tmp_path / "v.json").returncode == 0
    (run,) = json.loads((tmp_path / "v.json").read_text())["runs"]
    assert run["args"][0] == {"type": "<4 x i32>", "value": ["0x1", "poison", "0x3", "0xfffffffc"]}
    assert assay.unparse(assay.load(tmp_path / "v.json")) == assay.unparse(MODULE)


@native_only
def test_c_gives_and_gets_lanes(tmp_path):
    cc = need_tool("cc", "apt-get install gcc")
    (tmp_path / "v.air").write_text(TEXT)
    (tmp_path / "main.c").write_text(CALLER)
    assert (
        command("assay", "compile", tmp_path / "v.air", "--emit", "obj", "-o", tmp_path / "v.o").returncode
        == 0
    )
    subprocess.run([cc, "-Wall", "-Werror", "main.c", "v.o"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "a.out"], text=True) == "6 1 8 -4"
