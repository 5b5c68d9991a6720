"""Certifying the JIT's code in two links: the optimised IR refines the source, and the code refines that.

The second link is nearly one to one, and the first has no machine in it. Both are proved of each *piece* of
the image, which is a function's body or, in tiered code, its baseline or a continuation. A baseline has a
third link, to its function.

A callee that loops, recurs or is large is not followed. Each link treats a call of it as the same unknown
call on both sides, and the callee is proved by itself. A function is proved once every piece that it rests
on is. That may include itself: the call that a proof assumes is a shorter part of the same run.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from assay.fastimpl.analysis.loops import Loops
from assay.fastimpl.config import Config
from assay.proofs.certify.induction import MachineProduct, Pairing, inlined
from assay.proofs.certify.machine.convention import Contract, Contracts
from assay.proofs.certify.machine.environment import private_regions
from assay.proofs.certify.machine.executor import Code
from assay.proofs.certify.machine.segments import MachineSide
from assay.proofs.certify.pieces import whole_functions
from assay.proofs.certify.tiers import proves_transfers, tiered_pieces
from assay.proofs.core.solving.solver import Query, TimeIsUp
from assay.proofs.core.state.environment import NOTHING
from assay.proofs.core.state.values import OutsideModel
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.equiv.interface import redeclared
from assay.proofs.loops.attempts import Attempts
from assay.proofs.loops.calls import CallGraph, working_copy
from assay.proofs.loops.control_flow import headers, name_apart
from assay.proofs.loops.guarded.removal import guarded_loops
from assay.proofs.loops.induction import Induction
from assay.proofs.loops.joins import plain_joins
from assay.proofs.loops.segments import FunctionSide
from assay.proofs.loops.simulation import Pacing
from assay.spec.errors import InvalidInput
from assay.spec.ir.clone import copy_module
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.dominance import Dominators
from assay.spec.ir.graph import Block, Function
from assay.spec.ir.module import Module
from assay.spec.ir.types import spell_name
from assay.spec.verify.module import verify

_SMALL = 100  # instructions, up to which one link is enough
_IN_STEP = Pacing(target_leads=True, rounds=2, in_step=True)


class _Claim(NamedTuple):
    """`prove` gives the claims that its proof assumed, or None."""

    prove: Callable[[str, Attempts], list[_Claim] | None]
    piece: str


class _Link(NamedTuple):
    """Unless there is a `failure`, it holds if its `premises` do."""

    failure: str
    premises: tuple[_Claim, ...] = ()
    steps: frozenset[str] = frozenset()
    warnings: tuple[str, ...] = ()


def _require_well_formed(source: Module, lowered: Module) -> None:
    """Every link takes that for granted."""
    if (other := redeclared(source, lowered)) is not None:
        raise OutsideModel(f"a pass has changed the declaration of @{spell_name(other)}")
    try:
        verify(source)
        verify(lowered)
    except InvalidInput as error:
        raise OutsideModel(f"the JIT has made invalid IR: {error.diagnostics[0].message}") from None


class Chain:
    """For one module and its image. It proves each link of each piece at most once. Raises `OutsideModel`.

    In tiered code a call may run either of two pieces, so there it means the source's function in every link.
    """

    def __init__(self, module: Module, code: Code, config: Config) -> None:
        source, config = copy_module(module), replace(config, stats=None, remarks=None)
        source.front_end = module.front_end
        name_apart(source.functions.values())
        is_tiered = bool(private_regions(code.image, module))
        self._pieces = tiered_pieces(source, config) if is_tiered else whole_functions(source, code, config)
        self._source, self._lowered, self._code = source, self._pieces.lowered, code
        _require_well_formed(source, self._lowered)
        self._graph = CallGraph(self._lowered)
        self._meanings = CallGraph(source) if is_tiered else self._graph
        self._meant = source if is_tiered else self._lowered
        self._contracts = Contracts(self._lowered, code.image, self._pieces.guarded, code.landing)
        self._called_at = {piece: at for each in self._pieces.callees.values() for at, piece in each}
        self._ways_to_call = cache(self._find_ways)
        self._opaque = set(filter(self._is_summarised, self._pieces.callees)) if is_tiered else set()
        self._induction = Induction(source, self._lowered, source.functions, self._opaque)
        self._links: dict[_Claim, _Link] = {}

    def is_needed(self, name: str) -> bool:
        """Whether a proof in one link is unlikely."""
        function = self._lowered.functions[name]
        tree = [function, *self._graph.below(function)]
        return (
            bool(self._pieces.baselines)
            or self._graph.size(function) > _SMALL
            or any(map(self._graph.recurs, tree))
            or any(any(guarded_loops(self._source.functions[each.name], each)) for each in tree)
        )

    # Calls.

    def _contract(self, piece: str) -> Contract | None:
        """That which its body is proved to keep."""
        return self._contracts.of(piece, self._called_at[piece]) if piece in self._called_at else None

    def _find_ways(self, name: str) -> dict[Contract, str]:
        """What a caller may assume of each offset at which it can call this, and the piece that is there."""
        return {
            contract._replace(name=name, start=at): piece
            for at, piece in self._pieces.callees.get(name, ())
            if (contract := self._contracts.of(piece, at)) and contract == self._contract(piece)
        }

    def _is_summarised(self, name: str) -> bool:
        sides = (self._graph, self._lowered), (self._meanings, self._meant)
        return any(x.is_heavy(y.functions[name]) for x, y in sides) and bool(self._ways_to_call(name))

    def _summarised(self, piece: str) -> dict[Contract, str]:
        below = (each.name for each in self._graph.below(self._lowered.functions[piece]))
        return {
            x: y for each in below if self._is_summarised(each) for x, y in self._ways_to_call(each).items()
        }

    def _pieces_below(self, piece: str) -> list[str]:
        found = [piece]
        for each in found:
            found += [x for x in dict.fromkeys(self._summarised(each).values()) if x not in found]
        return found[1:]

    # The links.

    def _claims(self, piece: str) -> list[_Claim]:
        """Those that make its code refine its source."""
        transfers = [self._prove_transfers] * (piece in self._pieces.baselines)
        return [_Claim(each, piece) for each in (self._prove_code, self._prove_passes, *transfers)]

    def _prove_transfers(self, piece: str, attempts: Attempts) -> list[_Claim] | None:
        return [] if proves_transfers(self._pieces, piece, attempts) else None

    def _prove_passes(self, piece: str, attempts: Attempts) -> list[_Claim] | None:
        self._induction.relied_on.clear()
        if not self._induction.proves(piece, NOTHING, attempts):
            return None
        return [_Claim(self._prove_passes, each) for each in sorted(self._induction.relied_on - self._opaque)]

    def _product(
        self, source: FunctionSide, target: MachineSide, pairing: Pairing, attempts: Attempts
    ) -> Callable[[Terms], MachineProduct]:
        return partial(MachineProduct, source, target, pairing, NOTHING, attempts.clock)

    def _joins(self, piece: str, function: Function, offsets: Mapping[Block, int]) -> list[list[Block]]:
        """The cuts to try, besides the loops' headers. The code may start an irreducible loop elsewhere."""
        loops, needed = headers(function), list[Block]()
        if Loops(Dominators(function)).irreducible:
            starts = self._code.routine(self._code.landing(self._called_at[piece])).loop_ends
            needed = [each for each, at in offsets.items() if at in starts and each not in loops]
        # A volatile access is compared with the ordinary ones of its segment.
        is_volatile = any(x.op.volatile for x in self._graph.instructions(self._lowered.functions[piece]))
        more = [] if is_volatile else plain_joins(function, [*loops, *needed], offsets.__contains__)
        return [[*needed, *more], needed] if more else [needed]

    def _prove_code(self, piece: str, attempts: Attempts) -> list[_Claim] | None:
        """Of its body if that has a contract, and otherwise of its function's entry."""
        called, found, code = self._summarised(piece), self._pieces.offsets(), self._code
        footprints = {x.name: self._meanings.footprint(self._meant.functions[x.name]) for x in called}
        module, originals = inlined(self._lowered, piece, footprints)
        function, loops = module.functions[piece], headers(module.functions[piece])
        offsets = {each: found[originals[each]] for each in function.blocks if originals.get(each) in found}
        entered = next((x for x, ways in self._pieces.callees.items() if ways[0].piece == piece), None)
        if entered is not None and entered in code.image.entries:
            code = code.with_entry(piece, code.image.entries[entered])
        for joins in self._joins(piece, function, offsets):
            source = FunctionSide(module, piece, [*loops, *joins], footprints, is_target=False, joins=joins)
            cuts = {offsets[each] for each in source.cuts if each in offsets}
            target = MachineSide(code, cuts, called, self._contract(piece))
            product = self._product(source, target, lambda block, at: offsets.get(block) == at, attempts)
            if attempts.succeeds(product, _IN_STEP, is_lemma=True):
                assumed = (called[each] for each in called if each in target.assumed)
                return [claim for each in assumed for claim in self._claims(each)]
        return None

    def _proves_entry(self, contract: Contract, attempts: Attempts) -> bool:
        """That it calls the body as its contract asks, and passes on what comes of that."""
        module = working_copy(self._graph, self._lowered, contract.name)
        function = module.functions[contract.name]
        function.discard_body()
        cursor = Cursor(function.add_block("entry"), module.stage)
        cursor.emit("ret", *cursor.emit("call", function, *function.params).results)
        source = FunctionSide(module, contract.name, [], {contract.name: None}, is_target=False)
        product = self._product(source, MachineSide(self._code, (), [contract]), lambda *_: False, attempts)
        return attempts.succeeds(product, _IN_STEP, is_lemma=True)

    def _link(self, claim: _Claim, attempts: Attempts) -> _Link:
        if claim not in self._links:
            attempts.proof, earlier, attempts.reason = None, attempts.reason, ""
            try:
                premises = claim.prove(claim.piece, attempts)
            except (OutsideModel, TimeIsUp, RecursionError) as error:
                attempts.give_up(error)
                premises = None
            self._links[claim] = (
                _Link(attempts.reason or "it has no plan")
                if premises is None
                else _Link("", tuple(premises), frozenset(attempts.steps), attempts.warnings())
            )
            attempts.reason = earlier
        return self._links[claim]

    # Functions.

    def _first_piece(self, name: str) -> str:
        return self._pieces.callees[name][0].piece

    def prove_callees(self, name: str, seconds: float, queries: list[Query] | None) -> None:
        """Each piece has so much time of its own. It stops at one that is not proved."""
        for piece in reversed(self._pieces_below(self._first_piece(name))):
            attempts = Attempts(seconds, queries)
            if any(self._link(each, attempts).failure for each in self._claims(piece)):
                return

    def _needed(self, piece: str, attempts: Attempts) -> Iterator[tuple[str, _Link]]:
        """Those of callees that are known to fail come first."""
        below = self._pieces_below(piece)
        yield from ((x.piece, link) for x, link in self._links.items() if x.piece in below and link.failure)
        claims = self._claims(piece)
        for claim in claims:
            yield claim.piece, (link := self._link(claim, attempts))
            claims += [each for each in dict.fromkeys(link.premises) if each not in claims]

    def proves(self, name: str, attempts: Attempts) -> bool:
        """Its entry, for all inputs."""
        piece = self._first_piece(name)
        for each, link in self._needed(piece, attempts):
            if link.failure:
                kind = "piece" if self._source.functions[each].private else "callee"
                blame = f"its {kind} @{spell_name(each)} is not proved: " * (each != name)
                attempts.reason = attempts.reason or blame + link.failure
                return False
            attempts.steps |= link.steps
        ways = (contract for contract, each in self._ways_to_call(name).items() if each == piece)
        if self._contract(piece) and not any(self._proves_entry(each, attempts) for each in ways):
            return False
        passes = self._links.get(_Claim(self._prove_passes, self._pieces.callees[name][-1].piece))
        attempts.proof, attempts.warned = None, passes.warnings if passes else ()
        return True
