"""`poll_oneoff`: waiting for clocks and descriptors. A subscription that is at fault is an event at once."""

from __future__ import annotations

import errno
import os
import select
import time
from struct import Struct
from typing import NamedTuple

from assay.runtime.wasi.abi import FileType, Right, failure, guest_error
from assay.runtime.wasi.descriptors import Descriptor, ObjectStream
from assay.runtime.wasi.process import U32, Process, system_call
from assay.runtime.wasi.process_calls import host_clock
from assay.spec.ir.types import I32

_SUBSCRIPTION = Struct("<QB7xI4xQ8xH6x")  # the guest's tag, kind, clock or descriptor, timeout, flags
_EVENT = Struct("<QHB5xQH6x")  # the guest's tag, error, kind, bytes, flags
_CLOCK, _READ, _WRITE = range(3)
_RIGHTS = {_READ: Right.FD_READ, _WRITE: Right.FD_WRITE}
_HOST_EVENTS = {_READ: select.POLLIN, _WRITE: select.POLLOUT}
_ABSOLUTE = _HUNG_UP = 1
_LONGEST_WAIT = 50_000_000  # nanoseconds between two looks at the time limit


class _Timer(NamedTuple):
    tag: int
    clock: int
    deadline: int

    def remaining(self) -> int:
        return self.deadline - time.clock_gettime_ns(self.clock)


class _Watch(NamedTuple):
    tag: int
    kind: int
    file: Descriptor

    def event(self, host_events: int = 0) -> bytes:
        count, host = 1, self.file.host  # of a stream, only that much is known
        if self.kind == _READ and self.file.type is FileType.REGULAR_FILE:
            count = max(0, os.fstat(host).st_size - os.lseek(host, 0, os.SEEK_CUR))
        hung_up = host_events & (select.POLLHUP | select.POLLERR)
        error = guest_error(errno.EBADF) if host_events & select.POLLNVAL else 0
        return _EVENT.pack(self.tag, error, self.kind, count, _HUNG_UP if hung_up else 0)


def _timer(tag: int, clock: int, timeout: int, flags: int) -> _Timer:
    host = host_clock(clock)
    if host not in (time.CLOCK_REALTIME, time.CLOCK_MONOTONIC):
        raise failure(errno.EINVAL)  # processor time does not pass while waiting
    if flags & _ABSOLUTE:
        return _Timer(tag, host, timeout)
    return _Timer(tag, time.CLOCK_MONOTONIC, time.clock_gettime_ns(time.CLOCK_MONOTONIC) + timeout)


def _ready(watches: list[_Watch], nanoseconds: int) -> list[bytes]:
    if not watches:
        time.sleep(nanoseconds / 1e9)  # finer than `poll`
        return []
    poller, wanted = select.poll(), dict.fromkeys((each.file.host for each in watches), 0)
    for _, kind, file in watches:
        wanted[file.host] |= _HOST_EVENTS[kind]
        poller.register(file.host, wanted[file.host])
    found = dict(poller.poll(nanoseconds / 1e6))
    always = select.POLLHUP | select.POLLERR | select.POLLNVAL
    return [
        each.event(events)
        for each in watches
        if (events := found.get(each.file.host, 0) & (_HOST_EVENTS[each.kind] | always))
    ]


@system_call(I32, I32, I32, I32)
def poll_oneoff(process: Process, subscriptions: int, address: int, count: int, result: int) -> None:
    table = process.span(subscriptions, count * _SUBSCRIPTION.size)
    room, reported = process.span(address, count * _EVENT.size), process.span(result, 4)
    if not count:
        raise failure(errno.EINVAL)
    timers, watches, events = [], [], []
    for tag, kind, source, timeout, flags in _SUBSCRIPTION.iter_unpack(table):
        if kind > _WRITE:
            raise failure(errno.EINVAL)
        try:
            if kind == _CLOCK:
                timers.append(_timer(tag, source, timeout, flags))
                continue
            process.descriptor(source, _RIGHTS[kind])
            watch = _Watch(tag, kind, process.descriptor(source, Right.POLL_FD_READWRITE))
            if isinstance(watch.file, ObjectStream):
                events.append(watch.event())
            else:
                watches.append(watch)
        except OSError as error:
            events.append(_EVENT.pack(tag, guest_error(error.errno), kind, 0, 0))
    while True:
        wait = 0 if events else min([_LONGEST_WAIT, *(each.remaining() for each in timers)])
        events += _ready(watches, max(wait, 0))
        events += [_EVENT.pack(each.tag, 0, _CLOCK, 0, 0) for each in timers if each.remaining() <= 0]
        if events:
            break
        if getattr(process.caller, "interrupted", False):
            raise failure(errno.EINTR)
    room[: len(events) * _EVENT.size] = b"".join(events)
    reported[:] = U32.pack(len(events))
