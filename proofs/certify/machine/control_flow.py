"""The order in which to run a routine's instructions, so that paths merge where they meet.

It is worked out from the bytes. Any order would give the same behaviour, so none is trusted.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from iced_x86 import FlowControl, Mnemonic, OpKind, Register

from assay.proofs.certify.x86.decode import Decoded
from assay.proofs.loops.control_flow import loop_of

_GOING_ON = (FlowControl.NEXT, FlowControl.CALL, FlowControl.INDIRECT_CALL, FlowControl.CONDITIONAL_BRANCH)
_DIRECT = (FlowControl.UNCONDITIONAL_BRANCH, FlowControl.CONDITIONAL_BRANCH)


class Routine:
    """`rank` is a reverse postorder, and `loop_ends` has the last rank that jumps back to each header."""

    def __init__(self, start: int, decoded: Callable[[int], Decoded]) -> None:
        self._start = start
        self._decoded = decoded
        self._edges: dict[int, list[int]] = {}
        self._order()

    def _successors(self, at: int) -> list[int]:
        if at not in self._edges:
            instruction, handler = self._decoded(at)
            flow = instruction.flow_control if handler else None
            targets = [instruction.near_branch_target] * (flow in _DIRECT)
            self._edges[at] = targets + [instruction.next_ip] * (flow in _GOING_ON)
        return self._edges[at]

    def _order(self) -> None:
        postorder, entries = [], Counter([self._start])
        walk = [(self._start, iter(self._successors(self._start)))]
        while walk:
            if (target := next(walk[-1][1], None)) is None:
                postorder.append(walk.pop()[0])
                continue
            entries[target] += 1
            if entries[target] == 1:
                walk.append((target, iter(self._successors(target))))
        self.rank = {at: rank for rank, at in enumerate(reversed(postorder))}
        self.joins = {at for at, count in entries.items() if count > 1 and not self._unwinds(at)}
        self.loop_ends: dict[int, int] = {}
        self._loops: dict[int, set[int]] = {}
        for at, rank in self.rank.items():
            self.loop_ends |= {target: rank for target in self._edges[at] if self.rank[target] <= rank}

    def loop(self, header: int) -> set[int]:
        """The instructions in its loop."""
        if header not in self._loops:
            sources = defaultdict[int, list[int]](list)
            for at, targets in self._edges.items():
                for target in targets:
                    sources[target].append(at)
            self._loops[header] = loop_of(header, self.rank, sources.__getitem__)
        return self._loops[header]

    def _unwinds(self, at: int) -> bool:
        """Code that loads the stack pointer is about to leave, and merging would only blur the claim."""
        instruction = self._decoded(at).instruction
        loads = instruction.mnemonic == Mnemonic.MOV and instruction.op1_kind == OpKind.MEMORY
        return bool(loads and instruction.op0_register == Register.RSP)

    def connect(self, at: int, targets: Iterable[int]) -> None:
        """Note where an instruction was found to go."""
        if new := [target for target in targets if target not in self._successors(at)]:
            self._edges[at] += new
            self._order()
