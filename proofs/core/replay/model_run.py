"""A model of an `Environment`, as a run that the interpreter can play and an assertion can spell.

An assertion gives arguments, plain bytes and scripted calls. What else a model needs is done by a
*caller*: a function that grows spaces, stores poison and capabilities, derives pointers, and then calls.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from assay.proofs.core.refinement import capability_types
from assay.proofs.core.replay.memory_limit import TooLarge, limited_interpreter
from assay.proofs.core.state.environment import ALL_RIGHTS, ENDINGS, POISON, SMALL_BUFFER
from assay.proofs.core.state.values import word_types
from assay.proofs.core.terms.samples import Model
from assay.spec.diagnostics import counted
from assay.spec.ir.clone import copy_module
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Constant, Function, Parameter, PoisonConstant, Value
from assay.spec.ir.module import PAGE, Module
from assay.spec.ir.types import I1, I8, I64, PTR, READ, TAG, VOID, WRITE, Signature, Type, spell_name
from assay.spec.ops import table
from assay.spec.ops.opcode import Stage
from assay.spec.run.assertions import Bytes, Growth, Run, ScriptedCall
from assay.spec.run.data import Buffer, Datum, Marker, Reference, vector_of
from assay.spec.run.engine import Halt, Instance
from assay.spec.text.literals import format_datum, format_place

FUEL = 400_000
_MOST_CALLS = 1000
_MOST_SHOWN = 16  # bytes that the caller stores
MOST_GROWTH = 1 << 24  # bytes
_GRANTS = {READ: "r", WRITE: "w", READ | WRITE: "rw"}


class _HostPointer(NamedTuple):
    """A host pointer into a buffer, by its argument's index; into a global; or, for None, nowhere."""

    object: int | str | None
    words: tuple[int, ...]


def _runs_of(target: str | int, bytes_at: Mapping[int, int]) -> list[Bytes]:
    found: list[Bytes] = []
    for at, byte in sorted(bytes_at.items()):
        if found and found[-1].offset + len(found[-1].payload) == at:
            found[-1] = found[-1]._replace(payload=found[-1].payload + bytes((byte,)))
        else:
            found.append(Bytes(target, at, bytes((byte,))))
    return found


class ModelRun:
    """`run` calls the function, or its caller. `prepared` gives a module that has that caller."""

    def __init__(self, model: Model, module: Module, function: Function, fuel: int = FUEL) -> None:
        self._model = model
        self._fuel = fuel
        self._function = function
        self._pointers: dict[int, _HostPointer] = {}
        self._sizes = {name: region.size for name, region in module.regions.items()}
        self._growths: dict[str, int] = {}
        self._late: list[tuple[str, int, int | None]] = []  # bytes that the caller stores; None is poison
        self._capabilities: list[tuple[str, int, Type, tuple[int, ...]]] = []
        args = [self._argument(index, type, module) for index, type in enumerate(function.signature.params)]
        self._arguments = tuple(args)
        given = [write for name in module.regions for write in self._initial(module, name)]
        self.has_caller = bool(self._pointers or self._growths or self._late or self._capabilities)
        name = function.name
        if self.has_caller:
            args = [
                self._buffer(index) if type.is_host else args[index]
                for index, type in enumerate(function.signature.params)
            ]
            args += [words for *_, words in self._capabilities]
            while name in module.functions or name in module.regions or name in module.records:
                name += ".caller"
        specials = ((code.name, model.variables.get(f"special!{code.name}", 0)) for code in table.SPECIALS)
        self.run = Run(
            name, tuple(args), given=tuple(given), specials=tuple(each for each in specials if each[1])
        )
        self.run = self.run._replace(calls=self._script(self.prepared(module) if self.has_caller else module))

    def _entries(self, name: str, epoch: int) -> dict[int, int]:
        return {keys[1]: bits for keys, bits in self._model.tables.get(name, {}).items() if keys[0] == epoch}

    # For a reader.

    def _buffer_names(self) -> dict[int, str]:
        """Of those that pointers are derived from, by the caller's argument."""
        buffers = sorted({x.object for x in self._pointers.values() if isinstance(x.object, int)})
        return {index: f"buffer{at if buffers[1:] else ''}" for at, index in enumerate(buffers, 1)}

    def with_buffer_names(self, text: str) -> str:
        """A place in memory, as `inputs` names it."""
        for index, name in self._buffer_names().items():
            text = text.replace(f" %{index} at ", f" {name} at ")
        return text

    def inputs(self) -> dict[str, str]:
        """The arguments, and what the caller does to memory. A derived pointer is its object and offset."""
        function, types = self._function, self._function.signature.params
        named = len(function.params) == len(types) and all(param.name for param in function.params)
        buffers = self._buffer_names()
        objects: dict[int | str | None, str] = {None: "null"}
        objects.update(buffers.items())
        found = {}
        for at, (datum, type) in enumerate(zip(self._arguments, types, strict=True)):
            name = f"%{spell_name(function.params[at].name) if named else at}"
            if pointer := self._pointers.get(at):
                object = objects.get(pointer.object) or f"@{spell_name(str(pointer.object))}"
                found[name] = _spelt_pointer(object, pointer.words, type)
            else:
                found[name] = format_datum(datum, type, exact=True)
        for index in buffers:
            data = bytes(self._buffer(index).data)
            parts = (
                f"{run[0].hex()} at {run.start()}" for run in re.finditer(rb"[^\0](\0{0,3}[^\0])*", data)
            )
            others = " and ".join(parts)
            found[objects[index]] = f"{counted(len(data), 'byte')} of zero" + f" but for {others}" * bool(
                others
            )
        found |= {f"the size of @{spell_name(name)}": str(self._sizes[name]) for name in self._growths}
        found |= {format_place(name, at): f"a valid {type.name}" for name, at, type, _ in self._capabilities}
        for name, at, byte in self._late[:_MOST_SHOWN]:
            found.setdefault(format_place(name, at), "poison" if byte is None else f"{byte:#04x}")
        return found

    # Arguments.

    def _buffer(self, index: int) -> Buffer:
        size = self._model.variables.get(f"size!{index}", 0)
        if size > SMALL_BUFFER:
            raise TooLarge
        known = self._entries(f"bytes!buffer!{index}", 0)
        return Buffer(bytearray(known.get(at, 0) for at in range(size)))

    def _argument(self, index: int, type: Type, module: Module) -> Datum:
        variables = self._model.variables
        words = [variables.get(f"argument!{index}!{at}", 0) for at in range(len(word_types(type)))]
        poison = [variables.get(f"poison!{index}!{lane}", 0) for lane in range(type.lanes)]
        if any(poison) or not type.is_host:
            return _datum(words, poison, type)
        earlier = [at for at, each in enumerate(self._function.signature.params[:index]) if each.is_host]
        objects: list[int | str | None] = [index, None, *earlier, *module.globals]
        object = objects[variables[f"object!{index}"]]
        if f"argument!{index}!0" not in variables:
            return 0 if object is None else self._buffer(index)
        if type.bounds:
            words[2] = (words[1] + words[2]) & I64.mask
        if type.cap:
            words[-1] = words[-1] & ALL_RIGHTS | (0 if object is None else TAG)
        self._pointers[index] = _HostPointer(object, tuple(words))
        return 0

    # Initial memory.

    def _initial(self, module: Module, name: str) -> list[Bytes]:
        region = module.regions[name]
        label = f"{'space' if name in module.spaces else 'global'}!{name}"
        growth = self._model.variables.get(f"growth!{name}", 0)
        if growth and region.size + growth <= region.max and not (region.paged and growth % PAGE):
            if growth > MOST_GROWTH:
                raise TooLarge
            self._growths[name] = growth
            self._sizes[name] += growth
        size = self._sizes[name]
        known = {at: byte for at, byte in self._entries(f"bytes!{label}", 0).items() if at < size}
        self._late += [(name, at, byte) for at, byte in known.items() if at >= region.size and byte]
        for type in capability_types(module) if region.tagged else ():
            for at, valid in self._entries(f"tag!{label}!{type}", 0).items():
                if valid and at + type.size <= size:
                    payload = bytes(known.get(at + index, 0) for index in range(type.size))
                    words = [
                        int.from_bytes(payload[low : low + 8], "little") for low in range(0, type.size, 8)
                    ]
                    self._capabilities.append((name, at, type, (*words[:-1], words[-1] & ALL_RIGHTS | TAG)))
        states = self._entries(f"state!{label}", 0)
        self._late += [(name, at, None) for at, state in states.items() if state == POISON and at < size]
        return _runs_of(
            name, {at: byte for at, byte in known.items() if at < region.size and (byte or region.data)}
        )

    # The caller.

    def prepared(self, module: Module) -> Module:
        """A copy, without assertions."""
        module = copy_module(module)
        module.runs = []
        if not self.has_caller:
            return module
        params, results = self._function.signature
        types = (
            *(PTR if type.is_host else type for type in params),
            *(each[2] for each in self._capabilities),
        )
        lowered = module.stage is Stage.LOWERED
        caller = module.functions[self.run.function] = Function(self.run.function, Signature(types, results))
        if lowered:
            caller.params = [Parameter(caller, word, "") for type in types for word in type.words]
        rest = iter(caller.params)
        groups: list[list[Value]] = [
            [next(rest) for _ in (type.words if lowered else (type,))] for type in types
        ]
        at = Cursor(caller.add_block("entry"), module.stage)

        def place(name: str, offset: int) -> Value:
            if name in module.spaces:
                return at.emit("addr", module.spaces[name], Constant(I64, offset))
            return at.emit("offset", module.globals[name], Constant(I64, offset))

        for name, amount in self._growths.items():
            at.emit("grow", module.spaces[name], Constant(I64, amount))
        for (name, offset, type, words), group in zip(self._capabilities, groups[len(params) :], strict=True):
            if lowered:
                for index, word in enumerate((*words[:-1], words[-1] & ~TAG)):
                    at.emit("store", Constant(I64, word), place(name, offset + 8 * index))
                at.emit("settag", place(name, offset), Constant(I1, 1), attr=type)
            else:
                at.emit("store", group[0], place(name, offset))
        for name, offset, byte in self._late:
            if byte is None or not any(
                each[0] == name and 0 <= offset - each[1] < each[2].size for each in self._capabilities
            ):
                at.emit(
                    "store", PoisonConstant(I8) if byte is None else Constant(I8, byte), place(name, offset)
                )
        arguments: list[Value] = []
        for index, type in enumerate(params):
            if index in self._pointers:
                object, words = self._pointers[index]
                base = (
                    Constant(PTR, 0)
                    if object is None
                    else module.globals[object]
                    if isinstance(object, str)
                    else groups[object][0]
                )
                arguments += _derive_pointer(at, base, words, type, object is None)
            elif type.is_host:  # only poison is not derived
                arguments += map(PoisonConstant, type.words if lowered else (type,))
            else:
                arguments += groups[index]
        at.emit("ret", *at.emit("call", module.functions[self._function.name], *arguments).results, type=VOID)
        return module

    # External calls.

    def _effects(self, epoch: int, instance: Instance, args: Sequence[Datum]) -> Iterator[Bytes | Growth]:
        """It makes each too, and leaves out a write that does not fit."""
        tables = self._model.tables
        for name in instance.module.spaces:
            amount = tables.get(f"growth!{name}!later", {}).get((epoch,), 0)
            if (
                amount > MOST_GROWTH
                and instance.memory(name).size + amount <= instance.module.spaces[name].max
            ):
                raise TooLarge
            if amount and instance.memory(name).grow(amount) >= 0:
                yield Growth(name, amount)
        for name, region in instance.module.regions.items():
            known = self._entries(
                f"bytes!{'space' if name in instance.module.spaces else 'global'}!{name}", epoch
            )
            for write in _runs_of(
                name, {at: byte for at, byte in known.items() if at < instance.memory(name).size}
            ):
                if not region.readonly:
                    instance.memory(name).write(write.offset, write.payload)
                    yield write
        for name, entries in tables.items():
            passed = entries.items() if name.startswith(("passed!slot", "passed!buffer")) else ()
            for (when, index, taken), start in passed:
                if (
                    when == epoch
                    and taken
                    and index < len(args)
                    and isinstance(pointer := args[index], Reference)
                ):
                    for at, byte in sorted(self._entries(name.replace("passed", "bytes", 1), epoch).items()):
                        with suppress(IndexError):
                            if at >= start:
                                pointer.write(at - start, bytes((byte,)))
                                yield Bytes(index, at - start, bytes((byte,)))

    def _script(self, module: Module) -> tuple[ScriptedCall, ...]:
        """What the model has each call do, in the order that the source makes them."""
        calls: list[ScriptedCall] = []
        tables = self._model.tables

        def answer(instance: Instance, function: Function, args: Sequence[Datum]) -> Sequence[Datum]:
            epoch = len(calls) + 1
            if epoch > _MOST_CALLS:
                raise TooLarge
            if 1 <= (ending := tables.get("ending", {}).get((epoch,), 0)) <= len(ENDINGS):
                calls.append(ScriptedCall(function.name, (), (), ENDINGS[ending - 1]))
                raise Halt(ENDINGS[ending - 1])
            results: list[Datum] = []
            for index, type in enumerate(function.signature.results):
                names = [f"result!{function.name}!{index}!{at}" for at in range(len(word_types(type)))]
                words, poison = (
                    [tables.get(name + suffix, {}).get((epoch,), 0) for name in names]
                    for suffix in ("", "!poison")
                )
                results.append(0 if type.is_host else _datum(words, poison, type))
            calls.append(ScriptedCall(function.name, (), tuple(results)))
            calls[-1] = calls[-1]._replace(effects=tuple(self._effects(epoch, instance, args)))
            return results

        if any(function.external for function in module.functions.values()):
            instance = limited_interpreter(module, self._fuel).instantiate(answer)
            instance.specials.update(self.run.specials)
            for write in self.run.given:
                instance.memory(str(write.target)).write(write.offset, write.payload)
            instance.call(
                self.run.function,
                [Buffer(bytearray(x.data)) if isinstance(x, Buffer) else x for x in self.run.args],
            )
        return tuple(calls)


def _spelt_pointer(object: str, words: Sequence[int], type: Type) -> str:
    at, *rest = (f"{object}{I64.signed(word):+}" for word in words[: 1 + 2 * type.bounds])
    rights = f" with the rights {_GRANTS.get(words[-1] & ~TAG, 'none')}" * type.cap
    return at + (f" within [{rest[0]}, {rest[1]})" if rest else "") + rights


def _datum(words: Sequence[int], poison: Sequence[int], type: Type) -> Datum:
    """`poison` has a flag for each lane."""
    if poison[0] or not type.is_fat:
        lanes = [
            Marker.POISON if flag else word for word, flag in zip(words, poison[: type.lanes], strict=False)
        ]
        datum: Datum = vector_of(lanes, type)
        return datum
    return (*words[:-1], words[-1] & ALL_RIGHTS) if type.cap else tuple(words)


def _derive_pointer(at: Cursor, base: Value, words: Sequence[int], type: Type, null: bool) -> list[Value]:
    def moved(pointer: Value, distance: int) -> Value:
        return at.emit("offset", pointer, Constant(I64, distance)) if distance else pointer

    if at.stage is Stage.LOWERED:
        return [
            moved(base, word) if each.is_host else Constant(I64, word)
            for word, each in zip(words, type.words, strict=True)
        ]
    if null and type.cap and not words[-1] & TAG:
        return [moved(Constant(type, 0), words[0])]
    pointer = moved(base, words[1] if type.bounds else words[0])
    if type.bounds:
        pointer = moved(at.emit("bound", pointer, Constant(I64, words[2] - words[1])), words[0] - words[1])
    if type.cap:
        for suffix in [_GRANTS[rights]] if (rights := words[-1] & ~TAG) else ["r", "w"]:
            pointer = at.emit(f"grant.{suffix}", pointer)
    return [pointer]
