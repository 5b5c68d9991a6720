"""The bytes of an instance, or of a WebAssembly memory that Python makes for instances to import."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, Literal

from assay.api.host import Hosted, Importable, require_idle
from assay.api.values import raw_bytes
from assay.spec.run.memory import Memory as EngineMemory

if TYPE_CHECKING:
    from assay.runtime.linking.shared import SharedSpace

_PAGE = 1 << 16


def _pages(size: int) -> int:
    if operator.index(size) % _PAGE:
        raise ValueError(
            f"a WebAssembly memory is counted in bytes, {_PAGE} to a page, so it cannot take {size}"
        )
    return operator.index(size) // _PAGE


class Memory(Importable):
    """A space or a global of an instance. A range outside it is an `IndexError`.

    Calling the class makes a memory for WebAssembly modules to import. Its `size`, its `max` and each growth
    are multiples of 65,536 bytes.
    """

    _instance: Hosted | None = None
    _made: SharedSpace | None = None
    _own: EngineMemory

    def __init__(self, size: int, max: int | None = None, *, address: Literal["i32", "i64"] = "i32") -> None:
        from assay.runtime.linking.shared import host_space

        self._made = host_space(_pages(size), None if max is None else _pages(max), address, None)

    @classmethod
    def _of(cls, instance: Hosted, name: str) -> Memory:
        memory = cls.__new__(cls)
        memory._instance, memory._own = instance, instance._engine.memory(name)
        return memory

    @property
    def _shared(self) -> SharedSpace | None:
        if self._instance is None:
            return self._made
        link = self._instance._link
        return None if link is None else link.spaces.get(self._own.region.name)

    @property
    def _current(self) -> EngineMemory:
        if (shared := self._shared) is None:
            return self._own
        shared.store.require_usable()
        return shared.current

    @property
    def size(self) -> int:
        return self._current.size

    def read(self, offset: int, size: int) -> bytes:
        return self._current.read(operator.index(offset), operator.index(size))

    def write(self, offset: int, data: Any) -> None:
        """As an ordinary store, it clears tags. A readonly space raises `PermissionError`."""
        self._current.write(operator.index(offset), bytes(raw_bytes(data)))

    def grow(self, amount: int) -> int:
        """Add zeroed bytes and give the old size, or give -1 past `max` or the memory limit."""
        if self._instance is None:
            assert self._made is not None
            with self._made.store as store:
                require_idle(store.running)
                return self._made.grow(_pages(amount) * _PAGE)
        host = self._instance._host
        with host.lock, host.lock:  # the second is another, if the instance was linked while this waited
            host.require_idle()
            return (self._shared or self._own).grow(operator.index(amount))

    def view(self) -> memoryview:
        """The present bytes, without a copy. Memory never moves, so the view survives growth.

        It is read-only for a readonly or tagged space.
        """
        return self._current.view()
