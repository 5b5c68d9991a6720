"""The quick ways across the boundary give what the general way gives."""

import ctypes
import ctypes.util
import math
from decimal import Decimal

import cffi
import pytest

import assay
from tests.support import native_only

pytestmark = native_only

MODULE = assay.parse("""
extern @host(i64) -> i64
func @mix(%a: i8, %b: i16, %c: i32, %d: i64, %e: f64) -> f64, i64, i32, i16, i8 {
entry:
  ret %e, %d, %c, %b, %a
}
func @twice(%x: i64) -> i64 {
entry:
  %y = call @host(%x)
  %z = add.checked.s i64 %y, %y
  ret %z
}
""")


@pytest.mark.parametrize("settings", [{}, {"eager": True}, {"tracing": True}], ids=str)
def test_numbers_are_converted_alike_whichever_way_a_call_goes(settings):
    instance = assay.jit(
        MODULE, {"host": lambda x: x + (instance["twice"](x - 1) if 0 < x < 3 else 0)}, **settings
    )
    mix, twice = instance["mix"], instance["twice"]
    assert mix(-128, -2, -3, -(2**63), 1.5) == (1.5, -(2**63), -3, -2, -128)
    assert mix(255, 65535, 2**32 - 1, 2**64 - 1, 2**53 + 1) == (2.0**53, -1, -1, -1, -1)
    for error, args in (
        (OverflowError, (256, 0, 0, 0, 0.0)),
        (TypeError, (1.0, 0, 0, 0, 0.0)),
        (TypeError, (0,)),
    ):
        with pytest.raises(error):
            mix(*args)
    with pytest.raises(TypeError, match="real number"):
        mix(0, 0, 0, 0, Decimal(1))
    assert twice(2) == 2 * (2 + 2 * 1)
    with pytest.raises(assay.Trap, match="overflow"):
        twice(2**62)


C_CALLS = assay.parse("""
extern @ldexp(f64, i32) -> f64
extern @snprintf(ptr, i64, ptr, i8, i16, i32, i64, f64, i8) -> i32
func @scale(%x: f64, %n: i32) -> f64 {
entry:
  %y = call @ldexp(%x, %n)
  ret %y
}
func @print(%out: ptr, %format: ptr) -> i32 {
entry:
  %n = call @snprintf(%out, 64, %format, -1, -2, -3, -4, 0.5, 9)
  ret %n
}
""")


def ldexp_by_cffi():
    ffi = cffi.FFI()
    ffi.cdef("double ldexp(double, int);")
    return ffi.dlopen(ctypes.util.find_library("m")).ldexp


def ldexp_by_ctypes():
    prototype = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double, ctypes.c_int)
    return prototype(("ldexp", ctypes.CDLL(ctypes.util.find_library("m"))))


@pytest.mark.parametrize("ldexp", [ldexp_by_cffi, ldexp_by_ctypes])
def test_a_c_function_is_called_with_no_python_in_between(ldexp, monkeypatch):
    instance = assay.jit(C_CALLS, {"ldexp": ldexp(), "snprintf": ctypes.CDLL(None).snprintf})
    other = instance.fresh({"ldexp": lambda x, n: x + n})
    assert other["scale"](1.5, 3) == 4.5
    monkeypatch.setattr("assay.api.host.Host.__call__", None)
    assert instance["scale"](1.5, -3) == 0.1875
    out = bytearray(64)
    assert out[: instance["print"](out, bytearray(b"%d %d %d %ld %g %d\0"))] == b"-1 -2 -3 -4 0.5 9"


def test_a_callback_or_a_function_of_other_types_goes_through_python():
    narrow = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(("abs", ctypes.CDLL(None)))
    assert assay.jit(MODULE, {"host": narrow})["twice"](-4) == 8
    callback = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(
        lambda x: instance["mix"](0, 0, 0, x, math.pi)[1]
    )
    instance = assay.jit(MODULE, {"host": callback})
    assert instance["twice"](21) == 42
