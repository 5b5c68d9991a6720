"""Letting Python handle signals while the main thread runs machine code that has no checks for them.

A timer on the main thread's processor time sends it a signal of our own. If that finds the thread in an
image, its handler crosses the trampoline back to Python, as an external call does; the kernel has saved every
register on the code's stack. Python then runs whatever handlers are due. If one raises, the stack is
abandoned. Otherwise the next crossing returns from our handler, and the code goes on.

A tick that finds no crossing in progress stops the timer, and the next crossing starts it. So the rest of
the process sees at most one stray signal, and never while it waits in a system call.
"""

import ctypes
import os
import signal
import threading
from struct import pack

from assay.runtime.native.loader import Executable
from assay.spec.zeroed import address_of

# The words of a crossing's record. The last lies where the trampoline looks for a context's `HOST_DATA`.
CODE_ADDRESS, CODE_SIZE, PREEMPTED, LINK = range(4)
RECORD_BYTES = 32

_PERIOD_NANOSECONDS = 125_000_000
# The words of the state: the record of the main thread's crossing or 0, whether the timer runs, and the
# timer. A zero `itimerspec` follows.
CROSSING, TICKING, _TIMER = range(3)
_TIMER_CREATE, _TIMER_SETTIME = 222, 223  # system calls
_CLOCK_THREAD_CPUTIME, _SIGEV_THREAD_ID = 3, 4
_SA_SIGINFO, _SA_RESTART, _SA_NODEFER = 4, 0x1000_0000, 0x4000_0000
_ACTION_BYTES = 152

# void handler(int signal, siginfo_t *info, ucontext_t *interrupted)
_HANDLER = (
    "837e08fe 7556"  # cmp dword [rsi+8], SI_TIMER; jne done
    "48bf{state} 488b07"  # mov rdi, state; mov rax, [rdi]
    "4885c0 7518"  # test rax, rax; jnz crossing
    "48894708 488d5718"  # mov [rdi+8], rax; lea rdx, [rdi+24]
    "8b7f10 31f6 4531d2"  # mov edi, [rdi+16]; xor esi, esi; xor r10d, r10d
    "b8df000000 0f05 c3"  # mov eax, timer_settime; syscall; ret
    "488b8aa8000000 482b08"  # crossing: mov rcx, [the interrupted rip]; sub rcx, [rax]
    "483b4808 731c"  # cmp rcx, [rax+8]; jae done
    "488b8ae0000000 d929"  # mov rcx, [the saved float state]; fldcw [rcx], which the kernel has reset
    "c6401001 4889c7"  # mov byte [rax+16], 1; mov rdi, rax
    "48b8{host_call} ffe0"  # mov rax, host_call; jmp rax
    "c3"  # done: ret
)


class Preemption:
    """There is one, and it is never freed: a tick may come while the process exits."""

    def __init__(self, host_call: int) -> None:
        self._libc = ctypes.CDLL(None)
        self.state = memoryview(bytearray(56)).cast("Q")
        addresses = {"state": address_of(self.state), "host_call": host_call}
        digits = {name: address.to_bytes(8, "little").hex() for name, address in addresses.items()}
        self._handler = Executable(bytes.fromhex(_HANDLER.format(**digits)))
        self._signal = self._take_signal()
        self._forget_timer()
        os.register_at_fork(after_in_child=self._forget_timer)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def _take_signal(self) -> int:
        """One that nobody handles. Debuggers pass on SIGURG without stopping."""
        action = pack("<Q128xI12x", self._handler.address, _SA_SIGINFO | _SA_RESTART | _SA_NODEFER)
        present = ctypes.create_string_buffer(_ACTION_BYTES)
        for number in (signal.SIGURG, *range(signal.SIGRTMAX, signal.SIGRTMIN, -1)):
            unused = not self._libc.sigaction(number, None, present) and not any(present.raw[:8])
            if unused and not self._libc.sigaction(number, action, None):
                return number
        return 0

    def _forget_timer(self) -> None:
        self.state[CROSSING] = self.state[TICKING] = 0
        self._has_timer = False
        self.thread = threading.main_thread().ident

    def start_timer(self) -> None:
        state, call = self.state, self._libc.syscall
        state[TICKING] = 1
        if not self._has_timer:
            event = pack("<8x3i44x", self._signal, _SIGEV_THREAD_ID, threading.get_native_id())
            timer = ctypes.c_void_p(address_of(state) + 8 * _TIMER)
            self._has_timer = not call(_TIMER_CREATE, _CLOCK_THREAD_CPUTIME, event, timer)
        if self._has_timer:
            call(_TIMER_SETTIME, state[_TIMER], 0, pack("<4q", *(0, _PERIOD_NANOSECONDS) * 2), None)
