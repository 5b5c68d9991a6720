"""A group of linked instances and items. Linking joins their stores, and nothing parts them again.

A reference is a number that means the same in every store, so joining changes none. That of a function is its
instance's base plus its index. That of an object of the host's is `FIRST_OBJECT` or more.
"""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import Iterable
from typing import Any, Protocol
from weakref import WeakSet, WeakValueDictionary

from assay.spec.errors import ToolError

FIRST_OBJECT = 1 << 63
_WORDS_PER_OBJECT = 256  # that a sweep may read for each object that is new since the last

_numbers = itertools.count(FIRST_OBJECT)


class Holder(Protocol):
    def held(self) -> Iterable[bytes]:
        """Words among which are all the references that it holds between calls."""


class Store:
    """Entering it takes a re-entrant lock. Only the attributes of its `root` mean anything."""

    def __init__(self) -> None:
        self._joined: Store | None = None
        self._lock = threading.RLock()
        self._depth = 0  # how many times the lock is held
        self._unusable = ""
        self._number_of: dict[int, int] = {}  # by an object's identity
        self._new_objects = self._swept_words = 0
        self.objects: dict[int, object] = {}
        self.instances: WeakValueDictionary[int, Any] = WeakValueDictionary()  # by their bases
        self.kept: set[object] = set()  # the instances to whose functions others may have references
        self.holders: WeakSet[Holder] = WeakSet()
        self.maps_pages = False
        self.running = False  # the code of one of its instances, and not the host's
        _stores.add(self)

    @property
    def root(self) -> Store:
        store = self
        while store._joined is not None:
            store = store._joined
        return store

    def require_usable(self) -> None:
        if reason := self.root._unusable:
            raise ToolError(f"{reason}; make new instances, with new imports, in the child")

    def __enter__(self) -> Store:
        while True:
            root = self.root
            root.require_usable()
            root._lock.acquire()
            if root._joined is None:
                root._depth += 1
                return root
            root._lock.release()

    def __exit__(self, *_: object) -> None:
        root = self.root
        try:
            if root._depth == 1 and root.objects:
                root._sweep()
        finally:
            root._depth -= 1
            root._lock.release()

    def join(self, other: Store) -> None:
        """The smaller goes into the larger, with the holds that this thread has on its lock."""
        with self as one, other as two:
            if one is two:
                return
            root, gone = (one, two) if len(one.holders) > len(two.holders) else (two, one)
            root.objects |= gone.objects
            root.instances |= gone.instances
            root.kept |= gone.kept
            root.holders |= gone.holders
            root._number_of |= gone._number_of
            root._new_objects += gone._new_objects
            root.maps_pages |= gone.maps_pages
            root.running |= gone.running
            gone.objects, gone.kept, gone._joined = {}, set(), root
            for _ in range(gone._depth):
                root._lock.acquire()
                root._depth += 1
                gone._lock.release()

    def refer(self, target: object) -> int:
        """The lock must be held until the reference is in a table or a global, or is no longer needed."""
        root = self.root
        if id(target) not in root._number_of:
            number = root._number_of[id(target)] = next(_numbers)
            root.objects[number] = target
            root._new_objects += 1
        return root._number_of[id(target)]

    def _sweep(self) -> None:
        """No call is in progress, so an object that no table or global holds can be let go."""
        if (1 + self._new_objects) * _WORDS_PER_OBJECT < self._swept_words:
            return
        parts = [memoryview(part).cast("Q") for holder in self.holders for part in holder.held()]
        self._new_objects, self._swept_words = 0, sum(map(len, parts))
        live = {word: self.objects[word] for part in parts for word in self.objects.keys() & part}
        self._number_of = {id(target): number for number, target in live.items()}
        self.objects = live

    def _forked(self) -> None:
        if not self._lock.acquire(blocking=False):
            self._unusable = "another thread was using these linked instances when the process forked"
            return
        self._lock.release()
        if self.maps_pages:
            self._unusable = (
                "the memory that these instances share belongs to the process that this one forked from"
            )


_stores: WeakSet[Store] = WeakSet()


def _after_fork() -> None:
    for store in _stores:
        store._forked()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
