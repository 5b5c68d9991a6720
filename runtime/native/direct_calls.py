"""Imports that are C functions, called from machine code with no Python in between.

A dispatcher stands in for the context's `host_call`. For one of these imports it moves the words into System
V's registers and calls the function on the thread's own stack, in the thread's own float mode. It passes any
other call on to the trampoline.
"""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from assay.fastimpl.x86 import encode as x
from assay.fastimpl.x86.allocate.moves import move
from assay.fastimpl.x86.encode import DIRECT, R8, R9, R12, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP, XMM0, at
from assay.runtime.native.loader import Executable, host_features
from assay.spec.abi.layout import HOST_DATA, Layout
from assay.spec.ir.types import I1, Signature, Type

_INTEGER_REGISTERS, _FLOAT_REGISTERS = (RDI, RSI, RDX, RCX, R8, R9), range(XMM0, XMM0 + 8)
_SAVED = (RBX, RBP, R12, x.R13)
_FLOAT_MODE, _LOAD_MODE = x.Form("0fae"), 2
_OUR_MODE, _THREADS_MODE = 0, 4  # where the trampoline keeps each, from the thread's stack pointer
_NEEDS_PYTHON = 0b11100  # ctypes's flags for a function of Python's own API, and for keeping `errno`


class CFunction(NamedTuple):
    address: int
    unsigned: tuple[bool, ...]  # by parameter


def _kind(type: Type) -> tuple[bool, int]:
    return type.is_float, max(type.size, 1)


def _of_ctypes(function: Any, signature: Signature) -> CFunction | None:
    """A declared type must fit. The result of a function with no `argtypes` counts as undeclared."""

    def fits(declared: Any, type: Type) -> bool:
        code = getattr(declared, "_type_", None)
        return code is not None and (code in ("f", "d"), ctypes.sizeof(declared)) == _kind(type)

    calls_python = any(type(each).__name__ == "CThunkObject" for each in (function._objects or {}).values())
    if calls_python or function.errcheck or function._flags_ & _NEEDS_PYTHON:
        return None
    address, declared = ctypes.cast(function, ctypes.c_void_p).value, function.argtypes
    if declared is None:
        return CFunction(address, (False,) * len(signature.params)) if address else None
    pairs = [
        *zip(declared, signature.params, strict=False),
        *((function.restype, each) for each in signature.results),
    ]
    if not address or len(declared) != len(signature.params) or not all(fits(*pair) for pair in pairs):
        return None
    return CFunction(address, tuple(each._type_ in ("B", "H") for each in declared))


def _of_cffi(function: Any, signature: Signature) -> CFunction | None:
    import _cffi_backend

    ffi = _cffi_backend.FFI()
    declared = ffi.typeof(function)

    def fits(each: Any, type: Type) -> bool:
        return each.kind in ("primitive", "enum", "pointer") and (
            each.cname in ("float", "double"),
            ffi.sizeof(each),
        ) == _kind(type)

    if (
        declared.kind != "function"
        or " calling " in repr(function)
        or len(declared.args) != len(signature.params)
    ):
        return None
    pairs = [
        *zip(declared.args, signature.params, strict=True),
        *((declared.result, each) for each in signature.results),
    ]
    if not function or not all(fits(*pair) for pair in pairs):
        return None
    return CFunction(
        int(ffi.cast("uintptr_t", function)), tuple(each.cname.startswith("u") for each in declared.args)
    )


def c_function(candidate: object, signature: Signature) -> CFunction | None:
    """None for any other callable, and for a function that C cannot have this signature of."""
    if len(signature.results) > 1 or any(each.size > 8 for types in signature for each in types):
        return None
    if isinstance(candidate, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        return _of_ctypes(candidate, signature)
    return _of_cffi(candidate, signature) if type(candidate).__module__ == "_cffi_backend" else None


def _fetch(register: int, index: int, type: Type, unsigned: bool) -> bytes:
    """C expects a narrow integer to be extended to 32 bits."""
    word = at(RBX, 8 * index)
    if type is I1:
        return x.LOAD[32].of(register, word) + x.with_immediate(x.AND, 32, DIRECT[register], 1)
    if type.bits < 32 and not unsigned:
        return x.SIGN_EXTEND[type.bits][32].of(register, word)
    return x.ZERO_EXTEND[type.bits].of(register, word)


def _call(function: CFunction, params: Sequence[Type], results: Sequence[Type], keeps_segment: bool) -> bytes:
    integers, floats = list(_INTEGER_REGISTERS), list(_FLOAT_REGISTERS)
    in_registers: list[bytes] = []
    pushes: list[bytes] = []
    for index, (type, unsigned) in enumerate(zip(params, function.unsigned, strict=True)):
        if type.is_float and floats:
            in_registers.append(x.LOAD_FLOAT[type.bits].of(floats.pop(0), at(RBX, 8 * index)))
        elif not type.is_float and integers:
            in_registers.append(_fetch(integers.pop(0), index, type, unsigned))
        else:
            pushes.append(_fetch(RAX, index, type, unsigned) + x.push(RAX))
    stores = [
        x.STORE_FLOAT[64].of(XMM0, at(RBX)) if each.is_float else x.STORE[64].of(RAX, at(RBX))
        for each in results
    ]
    return b"".join(
        (
            *map(x.push, _SAVED),
            move(RBX, RDX) + move(RBP, RSP),
            x.LOAD[64].of(R12, at(RDI, HOST_DATA)) + x.LOAD[64].of(R12, at(R12)) + move(RSP, R12),
            _FLOAT_MODE.of(_LOAD_MODE, at(R12, _THREADS_MODE)),
            x.with_immediate(x.AND, 64, DIRECT[RSP], -16) + x.push(RAX) * (len(pushes) % 2),
            *reversed(pushes),
            *in_registers,
            x.move_immediate(RAX, len(_FLOAT_REGISTERS) - len(floats)),  # for a variadic function
            x.GS_BASE.between(x.READ_BASE, x.R13) * keeps_segment,
            x.move_immediate(x.R11, function.address) + x.INDIRECT.between(x.CALL_TO, x.R11),
            x.GS_BASE.between(x.WRITE_BASE, x.R13) * keeps_segment,
            *stores,
            _FLOAT_MODE.of(_LOAD_MODE, at(R12, _OUR_MODE)) + move(RSP, RBP),
            *map(x.pop, reversed(_SAVED)),
            x.move_immediate(RAX, 0) + x.RET,
        )
    )


def dispatcher(
    functions: Mapping[int, tuple[CFunction, Signature]], otherwise: int, layout: Layout
) -> Executable:
    """`functions` are by their indices. `otherwise` is the address of the usual `host_call`."""
    code, keeps_segment = b"", layout.paged is not None and "gsbase" in host_features()
    for index, (function, signature) in functions.items():
        call = _call(function, *signature, keeps_segment)
        code += x.with_immediate(x.CMP, 32, DIRECT[RSI], index) + x.near_jump(x.NOT_EQUAL, len(call)) + call
    return Executable(code + x.move_immediate(RAX, otherwise) + x.INDIRECT.between(x.JUMP_TO, RAX))
