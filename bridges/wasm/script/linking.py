"""Resolving a script's imports against the instances that it has registered."""

from assay.bridges.wasm.binary.syntax import Binary, Import, Limits, Sort
from assay.bridges.wasm.refusal import Cause, Refusal
from assay.bridges.wasm.translate.items import Global, Item, Memory, Table
from assay.spec.diagnostics import shown
from assay.spec.ir.graph import Function
from assay.spec.ops.table import GROW

SPECTEST = """(module
  (func (export "print"))
  (func (export "print_i32") (param i32))
  (func (export "print_i64") (param i64))
  (func (export "print_f32") (param f32))
  (func (export "print_f64") (param f64))
  (func (export "print_i32_f32") (param i32 f32))
  (func (export "print_f64_f64") (param f64 f64))
  (global (export "global_i32") i32 (i32.const 666))
  (global (export "global_i64") i64 (i64.const 666))
  (global (export "global_f32") f32 (f32.const 666.6))
  (global (export "global_f64") f64 (f64.const 666.6))
  (table (export "table") 10 20 funcref)
  (memory (export "memory") 1 2))"""


def _fits(found: Limits, wanted: Limits, may_have_grown: bool) -> bool:
    if wanted.max is not None and (found.max is None or found.max > wanted.max):
        return False
    if found.min < wanted.min and may_have_grown and (found.max is None or wanted.min <= found.max):
        raise Refusal(Cause.UNSUPPORTED, wanted.at, "importing a memory by the size that it has grown to")
    return found.min >= wanted.min


def _matches(item: Item, binary: Binary, wanted: Import) -> bool:
    declared = binary.of_sort(wanted.sort)[wanted.number]
    match wanted.sort, item:
        case Sort.FUNCTION, Function():
            return item.signature == binary.signature(wanted.number)
        case Sort.GLOBAL, Global(type, _, cell):
            return type is declared.type and (cell is not None) == declared.mutable
        case Sort.TABLE, Table(_, limits):
            return _fits(limits, declared, False)
        case Sort.MEMORY, Memory(space, limits):
            return _fits(limits, declared, any(user.op.opcode is GROW for user in space.users))
    return False


def resolve(exports: dict[str, Item], binary: Binary, wanted: Import) -> Item:
    name = f"{shown(wanted.module)} {shown(wanted.name)}"
    if wanted.name not in exports:
        raise Refusal(Cause.UNLINKABLE, wanted.at, f"unknown import {name}")
    if not _matches(exports[wanted.name], binary, wanted):
        raise Refusal(Cause.UNLINKABLE, wanted.at, f"incompatible import type of {name}")
    return exports[wanted.name]
