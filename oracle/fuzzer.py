"""A campaign from start to end: resume or begin it, run it on a pool of workers, and sum it up."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from assay.fastimpl.rewrite.library import shipped_rule_makers
from assay.oracle.campaign.finding_store import FindingStore
from assay.oracle.campaign.fingerprint import generator_fingerprint
from assay.oracle.campaign.pool import LocalPool, Pool
from assay.oracle.campaign.run import SAVE_EVERY, Campaign, Limits
from assay.oracle.campaign.state import State, find_stored, identity_of
from assay.oracle.campaign.work import Plan
from assay.oracle.engine_spec import EngineSpec
from assay.oracle.generate.settings import usable
from assay.oracle.report.campaign import Json, summary
from assay.oracle.report.progress import Display
from assay.oracle.triage.finding import Finding
from assay.oracle.triage.oracles import Subject
from assay.oracle.triage.trust import trust
from assay.runtime.processes import cores
from assay.spec.features import supported_by


@dataclass(frozen=True)
class Storage:
    """Where a campaign keeps its findings and its state."""

    folder: str
    known: Sequence[tuple[str, Finding]]  # each with its path
    keep: bool  # the state, even of a short campaign that finds nothing
    resume: bool
    any_seed: bool  # a campaign to resume may have another seed than the plan


def common_features(engines: Sequence[EngineSpec], wanted: frozenset[str]) -> frozenset[str]:
    return usable(wanted & supported_by(Subject(spec).engine for spec in engines))


def _starting_point(plan: Plan, limits: Limits, storage: Storage) -> tuple[Plan, State, bool]:
    """The plan with the seed to use, the state, and whether that began under another generator."""
    shard = limits.index + 1, limits.shards
    tag = "-shard{}of{}".format(*shard) if limits.shards > 1 else ""
    store, identity = FindingStore(storage.folder, storage.known, tag), identity_of(plan, shard)
    wanted = {key: value for key, value in identity.items() if key != "seed" or not storage.any_seed}
    stored = find_stored(storage.folder, tag, wanted) if storage.resume else None
    if stored is None:
        return plan, State(identity, store), False
    path, contents = stored
    plan = replace(plan, source=replace(plan.source, seed=contents["identity"]["seed"]))
    state = State(identity_of(plan, shard), store)
    state.restore(path, contents)
    return plan, state, contents["identity"].get("generator") != generator_fingerprint()


def _pool(plan: Plan, jobs: int | None, scheduler: str | None) -> Pool:
    if scheduler:
        from assay.oracle.campaign.cluster import ClusterPool

        return ClusterPool(plan, scheduler)
    shipped_rule_makers()  # parse them once, and not in each worker
    return LocalPool(plan, jobs or cores())


@contextmanager
def _stopping_on_signals(campaign: Campaign) -> Iterator[None]:
    """An interrupt ends the campaign between two steps, so that its state and reports are whole."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, lambda *_: campaign.stop()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def fuzz(
    plan: Plan, limits: Limits, storage: Storage, started: float, jobs: int | None, scheduler: str | None
) -> tuple[State, Json]:
    """The final state, and the summary. `started` is the `time.monotonic()` from which the time counts."""
    for program in (each for spec in plan.engines for each in spec.programs):
        trust(program)
    plan, state, other_generator = _starting_point(plan, limits, storage)
    pool, display = _pool(plan, jobs, scheduler), Display(state, limits)
    campaign = Campaign(plan, limits, state, started, display.finding)
    try:
        with _stopping_on_signals(campaign):
            state.save()
            display.say(f"fuzzing {', '.join(state.identity['engines'])} with seed {plan.source.seed}")
            if other_generator:
                display.say("the campaign began under another generator, and goes on with this one")
            campaign.run(pool, display.tick)
    finally:
        display.close()
    state.save()
    if state.finished and not (storage.keep or state.store.entries or state.seconds > SAVE_EVERY):
        state.discard()
    return state, summary(state, interrupted=campaign.interrupted, unfinished=len(campaign.unfinished))
