"""Turning an access to a guard page into the trap that `abi/image.py` describes.

The handler of SIGSEGV walks a list with a record for each call in progress. A fault is ours only if both the
instruction and the address lie where one record says. Any other goes to the handler that was there before.

Another library may put its own handler in front of ours, or take ours away, and `faulthandler` does both. So
every crossing looks, and installs another copy of ours if need be. Each copy knows its own predecessor, so a
fault that nobody wants cannot go round in a circle.
"""

import ctypes
import os
import threading
import weakref
from functools import cache
from signal import SIGSEGV
from struct import pack

from assay.runtime.native.loader import Executable
from assay.spec.abi.layout import GUARDED_BEFORE, GUARDED_BYTES
from assay.spec.zeroed import address_of

_NEXT, _CODE, _CODE_SIZE, _SPACE, _SPACE_SIZE, _EXIT = range(6)  # the words of a record
_SA_SIGINFO, _SA_ONSTACK, _SA_NODEFER = 4, 0x0800_0000, 0x4000_0000
_Action = ctypes.c_uint64 * 19  # a `struct sigaction`, which starts with its handler

# void handler(int signal, siginfo_t *info, ucontext_t *interrupted)
_HANDLER = (
    "837e0800 7e48"  # cmp dword [rsi+8], 0; jle other, since a process has sent it
    "48b8{records}"  # mov rax, the head of the list
    "488b00 4885c0 7436"  # again: mov rax, [rax]; test rax, rax; jz other
    "488b8aa8000000 482b4808 483b4810 73e7"  # mov rcx, [the interrupted rip]; unless in the code, again
    "4c8b4610 4c2b4018 4c3b4020 73d9"  # mov r8, [the address]; unless in the space, again
    "0fbae91f 48898a90000000"  # bts ecx, 31; mov [the interrupted rax], rcx
    "488b4828 48898aa8000000 c3"  # mov rcx, [the exit]; mov [the interrupted rip], rcx; ret
    "48b8{earlier} 4883f801 7602 ffe0"  # other: mov rax, earlier; unless SIG_DFL or SIG_IGN, jmp rax
    "448b4608 6a00 6a00 6a00 50"  # mov r8d, [rsi+8]; push an action of just that
    "4889e6 31d2 41ba08000000 b80d000000 0f05 4883c420"  # rt_sigaction(signal, rsp, 0, 8); add rsp, 32
    "4585c0 7f12"  # test r8d, r8d; jg done, since a real fault will happen again
    "b827000000 0f05 89fe 89c7 b83e000000 0f05"  # kill(getpid(), signal)
    "c3"  # done: ret
)


class _Handlers:
    """There is one, and it frees nothing: the handler may be walking the list on any thread."""

    def __init__(self) -> None:
        self.sigaction = ctypes.PyDLL(None).sigaction
        self.copies: dict[int, Executable] = {}  # by address
        self.unused: list[memoryview] = []
        self._before: dict[int, Executable] = {}  # by the earlier handler
        self._records = [memoryview(bytearray(8)).cast("Q")]  # the first is the head
        self._unlock()
        os.register_at_fork(after_in_child=self._unlock)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def _unlock(self) -> None:
        self._lock = threading.RLock()

    def new_record(self) -> memoryview:
        record = memoryview(bytearray(8 * (_EXIT + 1))).cast("Q")
        with self._lock:
            head = self._records[0]
            self._records.append(record)
            record[_NEXT] = head[_NEXT]
            head[_NEXT] = address_of(record)
        return record

    def install(self) -> None:
        with self._lock:
            present = _Action()
            self.sigaction(SIGSEGV, None, present)
            if (earlier := present[0]) in self.copies:
                return
            if earlier not in self._before:
                words = {"records": address_of(self._records[0]), "earlier": earlier}
                digits = {name: word.to_bytes(8, "little").hex() for name, word in words.items()}
                copy = self._before[earlier] = Executable(bytes.fromhex(_HANDLER.format(**digits)))
                self.copies[copy.address] = copy
            flags = _SA_SIGINFO | _SA_ONSTACK | _SA_NODEFER
            self.sigaction(SIGSEGV, pack("<Q128xI12x", self._before[earlier].address, flags), None)


_handlers = cache(_Handlers)


class FaultCatcher:
    """For one call at a time."""

    def __init__(self) -> None:
        self._handlers = handlers = _handlers()
        self._present = _Action()
        try:
            self._record = handlers.unused.pop()
        except IndexError:
            self._record = handlers.new_record()
        self._record[_CODE_SIZE], self._record[_SPACE_SIZE] = 0, GUARDED_BEFORE + GUARDED_BYTES
        weakref.finalize(self, handlers.unused.append, self._record).atexit = False

    def watch(self, code: Executable, space: int, exit: int) -> None:
        """`space` is an address, and `exit` an offset in the code."""
        record = self._record
        record[_CODE], record[_SPACE], record[_EXIT] = (
            code.address,
            space - GUARDED_BEFORE,
            code.address + exit,
        )
        record[_CODE_SIZE] = code.size

    def come_first(self) -> None:
        handlers = self._handlers
        handlers.sigaction(SIGSEGV, None, self._present)
        if self._present[0] not in handlers.copies:
            handlers.install()

    def stop(self) -> None:
        self._record[_CODE_SIZE] = 0
