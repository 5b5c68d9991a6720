"""The calls for arguments, the environment, clocks, random bytes and exit."""

from __future__ import annotations

import errno
import os
import time
from itertools import accumulate

from assay.runtime.wasi.abi import failure
from assay.runtime.wasi.process import U32, U64, Process, system_call
from assay.spec.errors import ProgramExit
from assay.spec.ir.types import I32, I64

_CLOCKS = (
    time.CLOCK_REALTIME,
    time.CLOCK_MONOTONIC,
    time.CLOCK_PROCESS_CPUTIME_ID,
    time.CLOCK_THREAD_CPUTIME_ID,
)
_CHUNK = 1 << 20


def _put_sizes(process: Process, strings: list[bytes], count_at: int, size_at: int) -> None:
    count, size = process.span(count_at, 4), process.span(size_at, 4)
    count[:] = U32.pack(len(strings))
    size[:] = U32.pack(sum(len(each) + 1 for each in strings))


def _put_strings(process: Process, strings: list[bytes], pointers_at: int, text_at: int) -> None:
    *starts, end = accumulate((len(each) + 1 for each in strings), initial=text_at)
    pointers, text = process.span(pointers_at, 4 * len(strings)), process.span(text_at, end - text_at)
    pointers[:] = b"".join(map(U32.pack, starts))
    text[:] = b"".join(each + b"\0" for each in strings)


@system_call(I32, I32)
def args_sizes_get(process: Process, count: int, size: int) -> None:
    _put_sizes(process, process.args, count, size)


@system_call(I32, I32)
def args_get(process: Process, pointers: int, text: int) -> None:
    _put_strings(process, process.args, pointers, text)


@system_call(I32, I32)
def environ_sizes_get(process: Process, count: int, size: int) -> None:
    _put_sizes(process, process.environment, count, size)


@system_call(I32, I32)
def environ_get(process: Process, pointers: int, text: int) -> None:
    _put_strings(process, process.environment, pointers, text)


def host_clock(clock: int) -> int:
    if clock >= len(_CLOCKS):
        raise failure(errno.EINVAL)
    return _CLOCKS[clock]


@system_call(I32, I32)
def clock_res_get(process: Process, clock: int, result: int) -> None:
    process.put(result, U64.pack(max(1, round(time.clock_getres(host_clock(clock)) * 1e9))))


@system_call(I32, I64, I32)
def clock_time_get(process: Process, clock: int, _precision: int, result: int) -> None:
    process.put(result, U64.pack(time.clock_gettime_ns(host_clock(clock))))


@system_call(I32, I32)
def random_get(process: Process, address: int, size: int) -> None:
    span = process.span(address, size)
    for start in range(0, size, _CHUNK):
        span[start : start + _CHUNK] = os.urandom(min(_CHUNK, size - start))


@system_call()
def sched_yield(_process: Process) -> None:
    os.sched_yield()


@system_call(I32, results=())
def proc_exit(_process: Process, status: int) -> None:
    raise ProgramExit(status)
