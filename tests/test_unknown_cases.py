"""A type or an opcode that a part has not been taught is an error there, and never taken for another."""

import pytest

from assay.bridges.c import numbers as c
from assay.bridges.export.plan import conversion_limits
from assay.bridges.llvm.export import numbers as llvm
from assay.bridges.wasm.export import numbers as wasm
from assay.fastimpl.linear.ops import TYPE_CODES
from assay.fastimpl.objects.header import _c_type
from assay.spec.ir.effects import accesses
from assay.spec.ir.graph import Instruction
from assay.spec.ir.types import I64, Kind, Type
from assay.spec.ops.opcode import Opcode

I128, F16 = Type("i128", Kind.INT, 128), Type("f16", Kind.FLOAT, 16)


@pytest.mark.parametrize(
    ("translate", "type"),
    [
        (c.type_name, I128),
        (c.type_name, F16),
        (llvm.type_name, F16),
        (wasm.type_name, I128),
        (TYPE_CODES.__getitem__, I128),
        (lambda type: _c_type(type, "module"), F16),
        (lambda type: conversion_limits(type, 32, True), F16),
    ],
)
def test_an_unknown_type(translate, type):
    with pytest.raises(KeyError):
        translate(type)


def test_an_unknown_opcode_that_writes_memory():
    with pytest.raises(ValueError, match="exchange"):
        accesses(Instruction(Opcode("exchange", [], [], "", writes=True).bare, I64))
