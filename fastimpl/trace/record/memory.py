"""A trace's loads and stores. A load is forwarded across every store that cannot touch it.

Two accesses are apart if their regions differ, if one is in the stack and the other in the context,
or if they have the same variable and their bytes do not overlap.
"""

from __future__ import annotations

from typing import NamedTuple

from assay.fastimpl.linear import ops
from assay.fastimpl.linear.buffer import BIAS, NONE
from assay.fastimpl.linear.memory import _DEPTH, Address, Memory, Region, Spaces
from assay.fastimpl.linear.numbers import Numbers
from assay.fastimpl.linear.ops import AT_POINTER, BITS
from assay.fastimpl.trace.record.facts import Facts
from assay.spec.abi.image import TrapSite


class Access(NamedTuple):
    region: Region
    base: int  # an `AT_` opcode
    variable: int
    displacement: int
    type: int

    def may_overlap(self, other: Access) -> bool:
        if self.region != other.region:
            return False
        if self.base != other.base:
            return AT_POINTER in (self.base, other.base)
        distance = other.displacement - self.displacement
        return self.variable != other.variable or -BITS[other.type] < 8 * distance < BITS[self.type]


class TraceMemory(Memory):
    def __init__(self, numbers: Numbers, spaces: Spaces, facts: Facts) -> None:
        super().__init__(numbers, spaces)
        self._facts = facts
        self.contents: dict[Access, int] = {}  # what memory is known to hold now
        self.accesses: dict[int, Access] = {}  # of each load and store

    def _greatest(self, ref: int, depth: int = _DEPTH) -> int:
        bound = super()._greatest(ref, depth)
        return bound if ref < BIAS else min(bound, self._facts.unsigned(ref)[1])

    def access(self, region: Region, address: Address, type: int) -> Access:
        """In its simplest form, now that more may be known of the variable."""
        base, variable, displacement = address
        if base == AT_POINTER:
            return Access(region, *self._host_address(self._plus(variable, displacement)), type)
        variable, offset = self._split(variable) if variable else (NONE, 0)
        return Access(region, *self._near(base, variable, displacement + offset), type)

    def check_guarded(self, variable: int, offset: int, size: int) -> None:
        assert self._guarded is not None
        self._check(self._guarded, self._plus(variable, offset), size)

    def _address_of(self, access: Access, site: TrapSite | None) -> int:
        ref = self._at(access[1:4])
        if site is not None:
            self._buffer.sites[ref] = site
        return ref

    def get(self, access: Access, opcode: int = ops.LOAD, site: TrapSite | None = None) -> int:
        """With a site, the access is its own check."""
        if opcode == ops.LOAD and access in self.contents:
            return self.contents[access]
        ref = self._buffer.append(opcode, access.type, self._address_of(access, site))
        self.accesses[ref] = access
        if opcode == ops.LOAD:
            self.contents[access] = ref
        return ref

    def put(self, access: Access, value: int, opcode: int = ops.STORE, site: TrapSite | None = None) -> None:
        """`value` has the access's type."""
        buffer = self._buffer
        if opcode == ops.STORE and self.contents.get(access) == value:
            return
        source = buffer.first[value] if buffer.opcodes[value] == ops.TRUNC else value
        self.accesses[buffer.append(opcode, access.type << 4, self._address_of(access, site), source)] = (
            access
        )
        self.contents = {each: ref for each, ref in self.contents.items() if not each.may_overlap(access)}
        if opcode == ops.STORE:
            self.contents[access] = value
