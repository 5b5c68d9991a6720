"""One instance among linked ones: what it imports and exports, and its calls of the others.

Such a call leaves the engine as an external call, and enters the other instance as any call of the host's
does. A tail call of another instance first returns to the host, so a chain of them takes no stack.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from assay.bridges.wasm.binary.syntax import Sort
from assay.bridges.wasm.binary.types import FunctionType, Reference, in_ir, is_function_reference
from assay.bridges.wasm.translate.instance import Translated
from assay.bridges.wasm.translate.items import ENTRY_BITS, INSTANCE_SPAN, Cell
from assay.runtime.linking.shared import SharedGlobal, SharedSpace, Slot
from assay.runtime.linking.store import FIRST_OBJECT, Store
from assay.spec.ir.graph import Function
from assay.spec.ir.types import I64, Type
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.data import Datum, bits_of
from assay.spec.run.engine import Ended, Instance
from assay.spec.run.memory import Memory
from assay.spec.run.outcome import Ending, Outcome

_bases = itertools.count(INSTANCE_SPAN, INSTANCE_SPAN)
_MISMATCH = Outcome(Ending.TRAP, trap=TrapKind.SIGNATURE)


class WasmFunction(NamedTuple):
    instance: LinkedInstance
    number: int

    @property
    def store(self) -> Store:
        return self.instance.store

    @property
    def type(self) -> FunctionType:
        return self.instance.scope.binary.type_of(self.number)

    @property
    def function(self) -> Function:
        return self.instance.scope.functions[self.number]

    def reference(self) -> int:
        """From now on the store keeps the instance."""
        self.store.root.kept.add(self.instance)
        return self.instance.base + self.instance.scope.indices[self.function]


class Tag(NamedTuple):
    store: Store
    type: FunctionType


Item = WasmFunction | SharedSpace | SharedGlobal | Tag


def _carries_functions(item: Item) -> bool:
    """Whether references to functions may go through it, from one instance to another."""
    if isinstance(item, SharedSpace):
        return item.element is not None and is_function_reference(item.element)
    return is_function_reference(item.type) if isinstance(item, SharedGlobal) else True


def function_of(store: Store, reference: int) -> WasmFunction | None:
    """None if no instance has it: the host can write any number into a table's space."""
    index = reference % INSTANCE_SPAN
    instance: LinkedInstance | None = store.root.instances.get(reference - index)
    return None if instance is None else instance.function_at(index)


class LinkedInstance:
    """Its engine's external calls go to `serve`, if it `serves` them. Its store must be held meanwhile."""

    def __init__(self, translated: Translated, engine: Instance) -> None:
        self.translated = translated
        self.scope = scope = translated.scope
        self.engine = engine
        self.store = Store()
        self.base = next(_bases)
        self.spaces: dict[str, SharedSpace] = {}  # by their names in the IR
        self._memories: dict[str, Memory] = {}
        self._items: dict[tuple[Sort, int], Item] = {}
        self._callees: dict[Function, WasmFunction] = {}
        self._takes: list[Callable[[], None]] = []
        self.store.holders.add(self)
        self.store.instances[self.base] = self
        if scope.opening is not None:
            self._slot(scope.opening.base).store(self.base, I64)
            for cell, count in scope.relocations:
                self._relocate(self._slot(cell), count)

    def _memory(self, name: str) -> Memory:
        if name not in self._memories:
            self._memories[name] = self.engine.memory(name)
        return self._memories[name]

    def _slot(self, cell: Cell) -> Slot:
        return Slot(self._memory(cell.space.name), cell.offset)

    def _relocate(self, slot: Slot, count: int) -> None:
        words = memoryview(bytearray(slot.memory.read(slot.offset, count << ENTRY_BITS))).cast("Q")
        for place, word in enumerate(words):
            words[place] = word and word + self.base
        slot.memory.write(slot.offset, bytes(words))

    # Imports and exports.

    def link(self, items: Sequence[Item | None]) -> None:
        """There is an item for each import, or None for a function that the host serves."""
        for wanted, item in zip(self.scope.binary.imports, items, strict=True):
            if item is not None:
                self.store.join(item.store)
                with self.store as store:
                    self._import(wanted.sort, wanted.number, item)
                    if _carries_functions(item):
                        store.kept.update(each for each in store.instances.values() if each.scope.opening)

    def _import(self, sort: Sort, index: int, item: Item) -> None:
        self._items[sort, index] = item
        if isinstance(item, WasmFunction):
            self._callees[self.scope.functions[index]] = item
        elif isinstance(item, SharedSpace):
            space, _, most = self.scope.of_sort(sort)[index]
            if space.name not in self.spaces:
                item.attach(self._memory(space.name))
                self._slot(most).store(item.owner.region.max, I64)
                self._share(space.name, item)
        elif isinstance(item, SharedGlobal):
            cell = self.scope.globals[index].cell
            assert cell is not None
            slot = self._slot(cell)
            slot.store(item.bits, in_ir(item.type))
            if item.mutable:
                self._takes.append(partial(item.take, slot))

    def _share(self, name: str, item: SharedSpace) -> SharedSpace:
        self.spaces[name] = item
        self._takes.append(partial(item.take, self._memory(name)))
        return item

    def item(self, sort: Sort, index: int) -> Item:
        """One that it imports or exports, or any function."""
        item = self._items.get((sort, index)) or self._own_item(sort, index)
        if sort is not Sort.FUNCTION:  # which would refer back to this instance
            self._items[sort, index] = item
        return item

    def _own_item(self, sort: Sort, index: int) -> Item:
        binary = self.scope.binary
        match sort:
            case Sort.FUNCTION:
                return WasmFunction(self, index)
            case Sort.MEMORY | Sort.TABLE:
                name = self.scope.of_sort(sort)[index].space.name
                limits, element = (
                    (binary.memories[index], None) if sort is Sort.MEMORY else binary.tables[index][:2]
                )
                return self._share(
                    name, SharedSpace(self.store, self._memory(name), limits.address, limits.max, element)
                )
            case Sort.GLOBAL:
                type, bits, cell = self.scope.globals[index]
                item = SharedGlobal(
                    self.store, type, binary.globals[index].mutable, cell and self._slot(cell)
                )
                if cell is None:
                    item.bits = bits + self.base if bits and is_function_reference(type) else bits
                elif item.mutable:
                    self._takes.append(partial(item.take, item.current))
                return item
            case Sort.TAG:
                return Tag(self.store, binary.types[binary.tags[index].value])

    @cached_property
    def _numbers(self) -> dict[int, int]:
        return {self.scope.indices[each]: number for number, each in enumerate(self.scope.functions)}

    def function_at(self, index: int) -> WasmFunction | None:
        """By its index in the IR. For an import, it is the function that was given."""
        if (number := self._numbers.get(index)) is None:
            return None
        return self._callees.get(self.scope.functions[number]) or WasmFunction(self, number)

    def held(self) -> Iterator[bytes]:
        scope = self.scope
        for space, _, _ in scope.tables:
            if space.name not in self.spaces:
                memory = self._memory(space.name)
                yield memory.read(0, memory.size & -(1 << ENTRY_BITS))
        spans = [(each.cell, 8) for each in scope.globals if each.cell and isinstance(each.type, Reference)]
        spans += [(each.contents, self._slot(each.length).load(I64)) for each in scope.elements if each]
        for cell, size in spans:
            yield self._memory(cell.space.name).read(cell.offset, size)

    # Calls.

    def take_shared(self) -> None:
        for take in self._takes:
            take()

    def run(self, function: Function, args: Sequence[Datum]) -> Outcome:
        """It may raise `Ended` as well."""
        self.take_shared()
        return self.engine.call(function.name, args)

    def call_object(self, target: object, type: FunctionType, args: Sequence[Datum]) -> Sequence[Datum]:
        """Call an object of the host's, which is in a table or was passed as a function."""
        raise Ended(_MISMATCH)

    def check_time(self) -> None:
        """Between two tail calls of a chain that this instance began. It raises to end the chain."""

    def serves(self, function: Function) -> bool:
        opening = self.scope.opening
        return function in self._callees or (opening is not None and function is opening.call)

    def serve(self, function: Function, args: Sequence[Datum]) -> Sequence[Datum]:
        results: Sequence[Datum] = ()
        if callee := self._callees.get(function):
            results = _values(callee.instance.run(callee.function, args))
        else:
            type = self._wanted_type()
            found = self._follow(bits_of(args[0], I64), type, self._received(type.signature.params))
            self._pass(found, type.signature.results)
        self.take_shared()
        return results

    def _wanted_type(self) -> FunctionType:
        assert self.scope.transfer is not None
        return self.scope.binary.types[self._slot(self.scope.transfer.type).load(I64)]

    def _received(self, types: Sequence[Type]) -> list[int]:
        assert self.scope.transfer is not None
        return [self._slot(self.scope.transfer.slot(index)).load(type) for index, type in enumerate(types)]

    def _pass(self, values: Sequence[Datum], types: Sequence[Type]) -> None:
        assert self.scope.transfer is not None
        for index, (value, type) in enumerate(zip(values, types, strict=True)):
            self._slot(self.scope.transfer.slot(index)).store(bits_of(value, type), type)

    def _follow(self, reference: int, type: FunctionType, args: Sequence[Datum]) -> Sequence[Datum]:
        """Call a reference, and then whatever it calls in tail position."""
        while reference < FIRST_OBJECT:
            callee = function_of(self.store, reference)
            if callee is None or callee.type.name != type.name:
                raise Ended(_MISMATCH)
            instance, scope = callee.instance, callee.instance.scope
            if instance is not self:  # the arguments may refer to this one's functions
                self.store.root.kept.add(self)
            if callee.number not in scope.steps:
                return _values(instance.run(callee.function, args))
            assert scope.run_steps is not None
            instance._pass(args, type.signature.params)
            (rest,) = _values(instance.run(scope.run_steps, [scope.indices[scope.steps[callee.number]]]))
            if not (reference := bits_of(rest, I64)):
                return instance._received(type.signature.results)
            type = instance._wanted_type()
            args = instance._received(type.signature.params)
            self.check_time()
        return self.call_object(self.store.root.objects.get(reference), type, args)


def _values(outcome: Outcome) -> Sequence[Datum]:
    if outcome.ending is not Ending.VALUES:
        raise Ended(outcome)
    return outcome.values
