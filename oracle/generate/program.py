"""From a tape, or a seed and an index, to a program and its runs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from assay.oracle.generate import expression_loops as loops
from assay.oracle.generate.boundaries import number
from assay.oracle.generate.expect import Generated
from assay.oracle.generate.inputs import arguments
from assay.oracle.generate.random_source import EMPTY, RandomSource, Tape
from assay.oracle.generate.scope import ProgramState, Scope
from assay.oracle.generate.settings import Settings, Style
from assay.oracle.generate.statements import (
    affine_loops,
    arithmetic,
    array_kernels,
    calls,
    checks,
    control,
    hazards,
    memory,
    patterns,
    pointers,
    table_loops,
    varying_branches,
    vectors,
)
from assay.spec.ir.graph import Function
from assay.spec.ir.types import I64
from assay.spec.ops import table
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.assertions import Bytes, Run, ScriptedCall
from assay.spec.run.script import UnscriptedAnswers

ENTRY = "main"
_INSTRUCTIONS_PER_SLOT = 4.6
_WITH_PAGES = 20  # percent of the programs that have spaces
_WITH_KERNELS = 10  # percent of those that may have them
_WITH_EXTREMA = 10  # percent of programs
_WITH_TABLE_LOOPS = 33  # percent of programs, unless a user's rules want the room

Statement = Callable[[Scope], None]


def _pressure(s: Scope) -> None:
    kinds = [calls.call] * ("calls" in s.features) + [calls.external_call] * ("externs" in s.features)
    control.pressure(s, s.rng.choice([arithmetic.operation, *kinds, *kinds]))


# Each statement, its weight, and the features that it needs. `memory` is any kind of it.
_STATEMENTS: tuple[tuple[Statement, int, str], ...] = (
    (arithmetic.repetition, 6, ""),
    (patterns.plant_shipped, 12, ""),
    (arithmetic.unselected_poison, 2, "unchecked"),
    (checks.nearly_redundant_check, 13, ""),
    (arithmetic.special, 1, "specials"),
    (arithmetic.debug_record, 6, "debug"),
    (control.branch, 9, ""),
    (control.switch, 3, ""),
    (control.leave_early, 4, ""),
    (control.impossible, 1, "unchecked"),
    (control.loop, 6, "loops"),
    (control.irreducible_loop, 2, "loops"),
    (varying_branches.varying_loop, 26, "loops"),
    (_pressure, 2, ""),
    (calls.call, 9, "calls"),
    (calls.external_call, 3, "externs"),
    (pointers.derive, 4, "memory"),
    (pointers.inspect, 4, "memory"),
    (pointers.pointer_input, 1, "spaces"),
    (memory.access, 10, "memory"),
    (memory.overlap, 6, "memory"),
    (memory.risky_access, 5, "memory"),
    (memory.forbidden_access, 1, "memory"),
    (hazards.clobber, 4, "memory"),
    (hazards.update, 2, "memory"),
    (hazards.adjacent_accesses, 4, "memory"),
    (hazards.shift_bytes, 2, "block_memory"),
    (affine_loops.array_loop, 6, "memory loops"),
    (affine_loops.overflow_loop, 2, "loops"),
    (memory.block_operation, 3, "block_memory"),
    (memory.growth, 2, "growth"),
    (memory.cell, 5, "slots"),
    (memory.stored_pointer, 3, "memory"),
    (memory.constant_entry, 3, "spaces"),
    (memory.null_pointer, 1, "globals promises"),
)
_COMMON = (table.ADD, table.SUB, table.MUL, table.SHL, table.ICMP, table.SELECT, table.AND, table.ZEXT)


def _menu(rng: RandomSource, style: Style, settings: Settings) -> list[Statement]:
    """The statements of one program, each as often as its weight there."""
    have = style.features | ({"memory"} if style.features & {"spaces", "slots"} else set())
    opcodes = [*arithmetic.NUMBER_OPCODES, *_COMMON * 2]
    few = [rng.choice(opcodes) for _ in range(rng.between(3, 10))]
    menu: list[Statement] = [partial(arithmetic.operation, opcodes=opcodes)] * 40
    menu += [partial(arithmetic.operation, opcodes=few)] * rng.among(0, 20, 50)
    for statement, weight, needs in _STATEMENTS:
        scale = rng.among(1, 1, 1, 1, 1, 0, 3)
        if have.issuperset(needs.split()):
            menu += [statement] * weight * scale
    if settings.features >= {"loops", "spaces"} and not settings.rules and rng.percent(_WITH_TABLE_LOOPS):
        menu += [table_loops.table_loop] * (len(menu) // 2)
    if style.paged:
        menu += [memory.near_the_end] * (len(menu) // 5)
    if style.vectors:
        kinds: list[Statement] = [
            *[vectors.operation] * 6,
            *[vectors.idiom] * 2,
            vectors.at_corners,
            vectors.rule_pattern,
        ]
        menu += kinds * (len(menu) // rng.among(5, 10, 20))
    return menu + [patterns.plant_users] * (len(menu) // 3 if settings.rules else 0)


def _answers(state: ProgramState, seed: bytes, run: Run) -> UnscriptedAnswers:
    rng = RandomSource(seed + repr(run.args).encode())

    def answer(function: Function) -> ScriptedCall:
        effects = tuple(
            each._replace(payload=rng.data(len(each.payload))) if isinstance(each, Bytes) else each
            for each in state.effects[function]
            if rng.percent(60)
        )
        if rng.percent(1):
            return ScriptedCall(function.name, (), (), TrapKind.USER, effects)
        results = tuple(number(rng, type) for type in function.signature.results)
        return ScriptedCall(function.name, (), results, None, effects)

    return answer


def slots_for(settings: Settings) -> int:
    """The length of a tape: one slot for the style, one for each run, and then the statements."""
    return 1 + settings.runs + max(1, round(settings.size / _INSTRUCTIONS_PER_SLOT))


def decode(tape: Tape, settings: Settings) -> Generated:
    header, seeds, statements = tape[0], tape[1 : 1 + settings.runs], tape[1 + settings.runs :]
    rng = RandomSource(header)
    style = Style(rng, settings, RandomSource(header + b"vectors").percent(settings.vector_percent))
    style.paged = "spaces" in style.features and RandomSource(header + b"paged").percent(_WITH_PAGES)
    menu = _menu(rng, style, settings)
    if style.features >= {"loops", "spaces"} and RandomSource(header + b"kernels").percent(_WITH_KERNELS):
        menu += [array_kernels.array_kernel] * (len(menu) // 4)
    if RandomSource(header + b"extrema").percent(_WITH_EXTREMA):
        menu += [arithmetic.extremum] * (len(menu) // 6)
    state = ProgramState(statements, settings, style, lambda s: s.rng.choice(menu)(s))
    scope = Scope(state, ENTRY, rng)
    scope.body(len(statements))
    calls.finish(scope)
    functions = state.module.functions
    for name in rng.shuffled(list(functions)):  # so that any of them may have the first index, or the last
        functions[name] = functions.pop(name)
    entry_inputs = [scope.entry_input_of[param] for param in scope.function.params]
    runs: list[Run] = []
    for seed in [each for each in seeds if each != EMPTY] or [EMPTY]:
        own = RandomSource(seed + header)
        specials = tuple(
            (each.name, number(own, I64)) for each in table.SPECIALS if "specials" in style.features
        )
        fresh = not (runs and state.module.regions and own.percent(20))
        runs.append(
            Run(ENTRY, arguments(state.input_groups, entry_inputs, seed), fresh=fresh, specials=specials)
        )
    return Generated(state.module, runs, partial(_answers, state, header))


def rng_for(seed: int, index: int, purpose: str = "") -> RandomSource:
    return RandomSource(f"{seed}/{index}/{purpose}".encode())


def generate(seed: int, index: int, settings: Settings) -> Generated:
    """Program number `index` of a campaign. It depends on nothing but the arguments."""
    rng = rng_for(seed, index)
    possible = settings.features >= loops.FEATURES and loops.TYPES.issubset(settings.types)
    if possible and rng_for(seed, index, "expressions").percent(settings.expression_percent):
        return loops.expression_loops(rng, settings, ENTRY)
    slots = slots_for(settings)
    spread = (slots - 1 - settings.runs) // 2
    return decode(rng.tape(slots + rng.between(-spread, spread)), settings)
