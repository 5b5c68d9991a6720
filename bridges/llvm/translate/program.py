"""A module of LLVM IR as a module that runs. Any function without a body becomes an `extern`."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from assay.bridges.llvm.read import syntax
from assay.bridges.llvm.read.load import read_module
from assay.bridges.llvm.read.types import PTR, Array, Int, Unmodelled, lane_types
from assay.bridges.llvm.translate import floats, values
from assay.bridges.llvm.translate.body import Body, parameter_lanes
from assay.bridges.llvm.translate.emitter import bits_of
from assay.bridges.llvm.translate.linked_machine import (
    FIRST_GLOBAL,
    FRAME_ALIGNMENT,
    HEADER,
    STACK_POINTER,
    Image,
    LinkedMachine,
    usual_alignment,
)
from assay.bridges.llvm.translate.machine import Status
from assay.spec.errors import Unsupported
from assay.spec.ir.graph import Function
from assay.spec.ir.location import Location
from assay.spec.ir.module import Data, Module, Space
from assay.spec.ir.types import I64, Signature

MEMORY = "memory of the program"
STREAMS = {"stdout": 1, "stderr": 2}  # what these globals hold
_STACK_BYTES, _MOST_BYTES = 8 << 20, 1 << 31
_ARGUMENTS = "arguments of main"


class Program(NamedTuple):
    """`arguments` is the address of `argv`."""

    module: Module
    source: syntax.Module
    arguments: int


@cache
def _library() -> syntax.Module:
    """Its code has no file, so that what happens in it is reported at the call."""
    return read_module(files(__package__).joinpath("libc.ll").read_bytes(), "")


def _with_environment(module: syntax.Module, words: Sequence[bytes]) -> dict[str, syntax.Global]:
    def variable(name: str, value: syntax.Operand) -> syntax.Global:
        return syntax.Global(name, 1, frozenset(("global",)), value.type, value)

    added = [
        variable(f"argument {at}", syntax.Operand(Array(len(x) + 1, Int(8)), x + b"\0"))
        for at, x in enumerate(words)
    ]
    pointers = (
        *(syntax.Operand(PTR, syntax.Symbol(x.name)) for x in added),
        syntax.Operand(PTR, syntax.Special.ZERO),
    )
    added.append(variable(_ARGUMENTS, syntax.Operand(Array(len(pointers), PTR), pointers)))
    external = (name for name in STREAMS if name in module.globals and not module.globals[name].initialiser)
    added += [variable(name, syntax.Operand(Int(64), STREAMS[name])) for name in external]
    return {each.name: each for each in added}


def _place(image: Image, module: syntax.Module, variables: Sequence[syntax.Global]) -> int:
    """The result is the end of the globals."""
    end = FIRST_GLOBAL
    for each in variables:
        size, alignment = module.layout.size(each.type), each.alignment or module.layout.alignment(each.type)
        alignment = usual_alignment(size, alignment)
        start = image.offsets[each.name] = end + HEADER + -(end + HEADER) % alignment
        image.objects[start], end = (
            (size, int(Status.ALIVE | Status.WRITABLE * ("constant" not in each.words))),
            start + size,
        )
    if end > _MOST_BYTES // 2:
        raise Unsupported(f"{module.file}: the globals take more than {_MOST_BYTES >> 21} MiB")
    return end + -end % FRAME_ALIGNMENT


def _initialise(m: LinkedMachine, image: Image, variable: syntax.Global) -> None:
    assert variable.initialiser is not None
    start, data = image.offsets[variable.name], image.space.data
    data.append(Data(start - HEADER, struct.pack("<II", *image.objects[start])))
    for offset, piece in values.initial_pieces(m.layout, variable.initialiser):
        if isinstance(piece, syntax.Operand):
            if isinstance(piece.value, syntax.Special):
                continue
            words = [floats.as_bits(m, each) for each in m.packed(values.constant(m, piece))]
            bits = m.layout.bits(piece.type) // len(words)
            whole = sum((bits_of(each) or 0) << at * bits for at, each in enumerate(words))
            piece = whole.to_bytes(m.layout.store_size(piece.type), "little")
        if data[-1].offset + len(data[-1].payload) == start + offset and len(data[-1].payload) < 256:
            data[-1] = data[-1]._replace(payload=data[-1].payload + piece)
        else:
            data.append(Data(start + offset, piece))


def _declare(m: LinkedMachine, image: Image, function: syntax.Function, file: str) -> None:
    params = m.value_types(m.packed_types(parameter_lanes(function))) + (I64,) * function.variadic
    signature = Signature(params, m.value_types(m.packed_types(lane_types(function.result))))
    made = Function(function.name.strip('"'), signature, external=not function.blocks)
    made.locations = (Location(file, function.line, 1),) if file else ()
    image.module.functions[made.name], image.declarations[function.name] = made, function
    image.indices[function.name] = len(image.module.functions)


def translate_program(
    source: syntax.Module,
    entry: str | None = None,
    words: Sequence[bytes] = (),
    *,
    checks: bool = True,
    undef_bits: int = 0,
) -> Program:
    """With an entry, only what that reaches. `words` are the arguments of `main`. Raises `Unsupported`."""
    if source.layout.big_endian or source.layout.pointer_bits != 64:
        raise Unsupported(f"{source.file}: only a module for a little-endian 64-bit target can run")
    names = source.reachable([entry]) if entry else [*source.globals, *source.functions]
    owners = {name: source for name in names if name in source.functions and not name.startswith("llvm.")}
    wanted = [x for x in owners if not source.functions[x].blocks and x in _library().functions]
    for name in _library().reachable(wanted) if wanted else ():
        if not name.startswith("llvm.") and not (name in source.functions and source.functions[name].blocks):
            owners[name] = _library()
    variables = {
        name: source.globals[name]
        for name in names
        if name in source.globals and not name.startswith("llvm.")
    }
    defined = [
        x for x in (variables | _with_environment(source, words)).values() if x.initialiser and not x.problem
    ]
    image = Image(Module(), Space(MEMORY, 0, max=_MOST_BYTES), checks, undef_bits)
    m, line = LinkedMachine(Function("", Signature((), ())), source, image), 1
    try:
        if constructors := source.globals.get("llvm.global_ctors") or source.globals.get("llvm.global_dtors"):
            line = constructors.line
            raise Unmodelled(f"`@{constructors.name}`")
        stack = _place(image, source, defined)
        for name, owner in owners.items():
            line = owner.functions[name].line
            _declare(m, image, owner.functions[name], owner.file)
        for variable in defined:
            line = variable.line
            _initialise(m, image, variable)
    except Unmodelled as error:
        raise Unsupported(f"{source.file}:{line}: {error} is not modelled") from None
    image.space.size, image.module.spaces[MEMORY] = stack + _STACK_BYTES, image.space
    image.space.data.append(Data(STACK_POINTER, struct.pack("<QQ", stack, image.space.size)))
    for name, owner in owners.items():
        if (function := owner.functions[name]).blocks:
            machine = LinkedMachine(image.module.functions[name.strip('"')], owner, image)
            machine.at(syntax.Instruction("define", line=function.line))
            machine.enter(function)
            Body(machine, function).translate()
    return Program(image.module, source, bits_of(m.address(m.symbol(_ARGUMENTS))) or 0)
