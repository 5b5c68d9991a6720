"""An exported module as a `Program`, whichever compiler made its code.

An export has one memory for each loaded copy, so only the newest instance of a program may be used.
"""

from __future__ import annotations

import ctypes
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cached_property, partial
from typing import Protocol, TypeVar

from assay.bridges.export.plan import KINDS
from assay.runtime.marshalling import data_of
from assay.spec.abi.image import ABORTED, FIRST_SITE, RETURNED
from assay.spec.errors import ToolError
from assay.spec.ir.graph import Function
from assay.spec.ir.module import Module, Region
from assay.spec.ir.types import READ, TAG, WRITE, Type, in_words, spell_name
from assay.spec.run.data import Buffer, Datum, Reference, vector_words
from assay.spec.run.engine import Externals, Halt
from assay.spec.run.memory import Memory
from assay.spec.run.outcome import Ending, Outcome, VolatileAccess

STACK_BUDGET = 1 << 26  # what exported code may use, of a thread's stack that is four times as large
_THREAD_NAME = "assay-foreign"
T = TypeVar("T")
Host = Callable[[int, memoryview], int]  # serves an external call on its words; nonzero ends the run


class Loaded(Protocol):
    """Compiled code with its memory. A view lasts only until memory next grows."""

    def reset(self, host: Host) -> None: ...

    def call(self, function: int, words: list[int], specials: dict[str, int]) -> tuple[int, Sequence[int]]:
        """The status, and as many words as were passed."""

    def allocate(self, size: int) -> int:
        """The address of new host bytes, which last until the next reset."""

    def host_bytes(self, address: int, size: int) -> memoryview: ...

    def region_bytes(self, region: Region, *, tags: bool = False) -> memoryview:
        """Of its present size."""

    def grow(self, region: Region, amount: int) -> None: ...


class _Memory(Memory):
    def __init__(self, loaded: Loaded, region: Region) -> None:
        super().__init__(region)
        self._loaded = loaded

    def _present(self) -> memoryview:
        return self._loaded.region_bytes(self.region)

    def _store(self, span: slice, data: bytes) -> None:
        self._present()[span] = data
        if self.region.tagged:
            self._loaded.region_bytes(self.region, tags=True)[span] = bytes(len(data))

    def _extend(self, amount: int) -> bool:
        self._loaded.grow(self.region, amount)
        return True


class _Pointer(Reference):
    """It is unchecked, which is why exported code runs only in a worker process."""

    def __init__(self, loaded: Loaded, address: int) -> None:
        self._loaded = loaded
        self._address = address

    def read(self, offset: int, size: int) -> bytes:
        return bytes(self._loaded.host_bytes(self._address + offset, size))

    def write(self, offset: int, data: bytes) -> None:
        self._loaded.host_bytes(self._address + offset, len(data))[:] = data


def _default_float_mode() -> None:
    """C, LLVM and wasmtime all assume it, and a new thread has its creator's."""
    if sys.platform == "linux":
        ctypes.CDLL(None).fesetenv(ctypes.c_void_p(-1))  # FE_DFL_ENV


class ForeignProgram:
    """`load` compiles. It is put off until the first call, so that it too happens in the worker."""

    def __init__(self, module: Module, load: Callable[[], Loaded]) -> None:
        self.module = module
        self.indices = module.function_indices()
        self.functions = list(self.indices)
        self._load = load

    @cached_property
    def _thread(self) -> ThreadPoolExecutor:
        threading.stack_size(4 * STACK_BUDGET)
        return ThreadPoolExecutor(1, _THREAD_NAME, _default_float_mode)

    def on_thread(self, work: Callable[[], T]) -> T:
        """A call from within an external call stays on its thread, which may be this program's own."""
        if threading.current_thread().name.startswith(_THREAD_NAME):
            return work()
        running = self._thread.submit(work)
        while not wait([running], timeout=0.1).done:
            pass  # an endless wait would miss a Ctrl-C that came just before it
        return running.result()

    @cached_property
    def loaded(self) -> Loaded:
        return self.on_thread(self._load)

    def instantiate(self, externals: Externals | None = None) -> ForeignInstance:
        return ForeignInstance(self, externals)


class ForeignInstance:
    sees_volatile = False
    embedded = False

    def __init__(self, program: ForeignProgram, externals: Externals | None) -> None:
        self.module = program.module
        self.specials: dict[str, int] = {}
        self.on_volatile: Callable[[VolatileAccess], None] | None = None
        self._program = program
        self._externals = externals
        self._buffers: dict[Buffer, int] = {}  # the address of each one's copy
        self._error: BaseException | None = None
        self._loaded = program.loaded
        self._loaded.reset(self._host)

    def memory(self, name: str) -> _Memory:
        return _Memory(self._loaded, self.module.regions[name])

    def _buffer_words(self, buffer: Buffer, type: Type) -> list[int]:
        size = len(buffer.data)
        if buffer not in self._buffers:
            self._buffers[buffer] = self._loaded.allocate(size)
            self._loaded.host_bytes(self._buffers[buffer], size)[:] = buffer.data
        start = self._buffers[buffer]
        return [start, *[start, start + size] * type.bounds, *[TAG | READ | WRITE] * type.cap]

    def _words(self, data: Sequence[Datum], types: Sequence[Type]) -> list[int]:
        words: list[int] = []
        for datum, type in zip(data, types, strict=True):
            if isinstance(datum, Buffer):
                words += self._buffer_words(datum, type)
            elif type.is_vector:
                words += vector_words(datum, type)
            elif isinstance(datum, tuple):
                words += datum
            else:
                words += [datum if isinstance(datum, int) else 0] * len(type.words)
        return words

    def _pointer(self, words: Sequence[int], type: Type) -> _Pointer:
        return _Pointer(self._loaded, words[0])

    def _external(self, function: Function, words: Sequence[int]) -> list[int]:
        if self._externals is None:
            raise ToolError(f"nothing supplies the external function @{spell_name(function.name)}")
        params, results = function.signature
        return self._words(self._externals(self, function, data_of(words, params, self._pointer)), results)

    def _host(self, index: int, words: memoryview) -> int:
        try:
            for place, word in enumerate(self._external(self._program.functions[index - 1], words)):
                words[place] = word
        except BaseException as error:  # it cannot cross foreign code, so `call` raises it again
            self._error = error
            return 1
        return 0

    def call(self, function: str, args: Sequence[Datum]) -> Outcome:
        callee, loaded = self.module.functions[function], self._loaded
        params, results = callee.signature
        words = self._words(args, params) + [0] * len(in_words(results))
        status, returned = self._program.on_thread(
            partial(loaded.call, self._program.indices[callee], words, self.specials)
        )
        for buffer, address in self._buffers.items():
            buffer.data[:] = loaded.host_bytes(address, len(buffer.data))
        error, self._error, self._buffers = self._error, None, {}
        if status == ABORTED and isinstance(error, Halt):
            return Outcome(Ending.TRAP, trap=error.kind, reason="an external call ended the run")
        if error is not None:
            raise error
        if status == RETURNED:
            return Outcome(Ending.VALUES, data_of(returned, results))
        if 0 <= status - FIRST_SITE < len(KINDS):
            return Outcome(Ending.TRAP, trap=KINDS[status - FIRST_SITE])
        return Outcome(Ending.CRASH, reason=f"the code ended with the status {status}, which names no trap")
