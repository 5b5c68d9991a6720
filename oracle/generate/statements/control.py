"""Branches and loops. Every loop counts down a bounded budget, so every program ends."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from assay.oracle.generate.boundaries import number
from assay.oracle.generate.scope import BlockEnd, Scope
from assay.oracle.generate.traits import OPEN_NAN, PLAIN, Traits
from assay.spec.ir.graph import Block, Constant, Instruction, Value
from assay.spec.ir.types import I1, I8, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import TrapKind

MOST_REPEATS = 20  # a block that may already run this often starts no further loop
_TRAPS = [kind for kind in TrapKind if kind is not TrapKind.STACK]
_OPPOSITES = {"ult": "uge", "slt": "sge", "ule": "ugt", "sle": "sgt", "ne": "eq"}
_NEGATED = _OPPOSITES | {second: first for first, second in _OPPOSITES.items()}


def combined(s: Scope, values: Sequence[Value], most: int) -> list[Value]:
    """Fold numbers together until about `most` remain, in ways that lose little of any.

    What may be poison is kept apart, since it would hide the rest.
    """
    groups: dict[tuple[Type, bool], list[Value]] = {}
    for value in values:
        groups.setdefault((value.type, s.traits(value).poison), []).append(value)
    excess, rng = len(values) - most, s.rng
    for (type, _), group in groups.items():
        while excess > 0 and len(group) > 1:
            name = rng.among("fadd", "fsub") if type.lane.is_float else rng.among("xor", "add", "sub")
            group.append(s.emit(name, group.pop(), group.pop()))
            excess -= 1
    return [value for group in groups.values() for value in group]


def add_phi(s: Scope, block: Block, type: Type, traits: Traits) -> Instruction:
    phi = block.append(Instruction(table.PHI.bare, type))
    s.note(phi, traits)
    return phi


def _merged(s: Scope, block: Block, edges: Sequence[BlockEnd], values: Sequence[Value]) -> Value:
    phi = add_phi(s, block, values[0].type, reduce(Traits.meet, map(s.traits, values)))
    for edge, value in zip(edges, values, strict=True):
        phi.add_incoming(value, edge.block)
    return phi


def join(s: Scope, block: Block, edges: Sequence[BlockEnd], mark: int) -> None:
    """Go on in `block`, with phis for what the edges computed beyond the first `mark` visible values."""
    common, phis = edges[0].visible[:mark], []
    pending = []
    for edge in edges:
        with s.at(edge):
            pending.append(combined(s, s.unused(edge.visible[mark:]), 2))
    while any(pending):
        type = next(each for each in pending if each)[-1].type
        values = []
        for edge, waiting in zip(edges, pending, strict=True):
            own = next((each for each in waiting if each.type is type), None)
            if own is not None:
                waiting.remove(own)
            with s.at(edge):
                values.append(own or (s.operand(type) if s.candidates(type, OPEN_NAN) else s.constant(type)))
        phis.append(_merged(s, block, edges, values))
    for pointer in [each for edge in edges for each in edge.visible[mark:] if s.traits(each).reach][:1]:
        found = [[each for each in edge.visible if each.type is pointer.type] for edge in edges]
        if all(found):
            phis.append(_merged(s, block, edges, [each[-1] for each in found]))
    s.block, s.visible = block, common
    s.offer(*phis)


def _arms(s: Scope, arms: Sequence[Block], after: Block, head: BlockEnd, slots: int) -> None:
    """An arm may run on into the next, as a case of C does."""
    mark, rng = len(head.visible), s.rng
    edges = [head] * (after in head.block.successors)
    falling: list[BlockEnd] = []
    for index, arm in enumerate(arms):
        s.block, s.visible = arm, list(head.visible)
        if falling:
            join(s, arm, [head, falling.pop()], mark)
        s.body(rng.between(0, slots))
        if index + 1 < len(arms) and rng.percent(12):
            falling.append(s.leave(arms[index + 1]))
        else:
            edges.append(s.leave(after))
    join(s, after, edges, mark)


def branch(s: Scope) -> None:
    """It may be followed by a branch on the same condition, or by the same comparison."""
    rng = s.rng
    test = s.condition() if rng.percent(96) else Constant(I1, rng.below(2))
    for _ in range(2 if rng.percent(12) else 1):
        arms, after = [s.add_block() for _ in range(rng.among(1, 2, 2))], s.add_block()
        _arms(s, arms, after, s.leave(test, *rng.shuffled([*arms, after][:2])), rng.among(1, 2, 4))
    if isinstance(test, Instruction) and test.op.opcode is table.ICMP and rng.percent(15):
        s.offer(s.emit(test.op, *test.operands))


def sometimes(s: Scope, emit: Callable[[], object], test: Value | None = None) -> None:
    """Emit something that runs only if a condition holds."""
    test = test or s.condition()
    inside, after, mark = s.add_block(), s.add_block(), len(s.visible)
    skipped = s.leave(test, inside, after)
    s.block = inside
    emit()
    join(s, after, [skipped, s.leave(after)], mark)


def switch(s: Scope) -> None:
    rng = s.rng
    type = rng.choice(s.style.integers) if rng.percent(85) else s.style.type(rng)
    type = type if type.is_int else I1
    count, stride = rng.among(1, 2, 3, 4, 6, 9, 17, 40), rng.among(1, 1, 1, 2, 0)
    first = rng.among(0, 0, 0, 1, -2, number(rng, type), (type.mask >> 1) - 2)
    drawn = [
        (first + stride * index if stride else number(rng, type), rng.percent(92)) for index in range(count)
    ]
    cases = list(dict.fromkeys(each & type.mask for each, kept in drawn if kept))
    if cases and rng.percent(50) and s.can_add_input():
        around = [
            min(cases) - 1,
            max(cases) + 1,
            cases[0] - 1,
            cases[-1] + 1,
            cases[0] ^ 1 << (type.bits - 1),
        ]
        value: Value = s.input_from(type, [*cases, *around, cases[0], cases[-1], cases[-1] + (1 << 32)])
    elif stride:
        value = s.at_most(type, count * stride + 1)
        value = s.emit("add", value, Constant(type, first)) if first else value
    else:
        value = s.variable(type)
        for case in cases:
            s.hint(value, case)
    arms, after = [s.add_block() for _ in range(min(rng.between(1, 4), len(cases) + 1))], s.add_block()
    targets = rng.shuffled([*arms, *(rng.choice([*arms, after]) for _ in range(len(cases) + 1 - len(arms)))])
    _arms(s, arms, after, s.leave(value, *targets, op="switch", attr=tuple(cases)), 2)


def _side_exit(s: Scope, test: Value, finish: Callable[[], object]) -> None:
    side, after = s.add_block(), s.add_block()
    s.emit("br", test, side, after)
    s.block, visible = side, list(s.visible)
    finish()
    s.block, s.visible = after, visible


def _rarely(s: Scope, fails: bool) -> Value:
    """A condition that seldom holds. If it `fails` the run, it is aimed like a check."""
    rng = s.rng
    type = rng.choice(s.style.integers)
    if fails:
        edge = min(number(rng, type), type.mask - 1)
        return s.emit(
            "icmp.ugt",
            s.input_from(type, (edge, edge, edge // 2), (edge + 1, type.mask)),
            Constant(type, edge),
        )
    return s.emit("icmp.eq", s.at_most(type, 7), Constant(type, rng.between(2, 5)))


def leave_early(s: Scope) -> None:
    """`break`, `continue`, a return, or a trap."""
    rng = s.rng
    if s.exits and rng.percent(75):
        target, edges = rng.choice(s.exits)
        test, after = s.condition() if rng.percent(50) else _rarely(s, False), s.add_block()
        edges.append(s.leave(test, target, after))
        s.block = after
    elif rng.percent(50) and s.can_add_input():
        _side_exit(s, _rarely(s, True), lambda: s.emit("trap", attr=rng.choice(_TRAPS)))
    elif len(s.returns) < 2:  # or few runs would reach the end of a long function
        _side_exit(s, _rarely(s, False), lambda: s.returns.append(s.leave(op="ret")))


def impossible(s: Scope) -> None:
    type = s.rng.choice(s.style.integers)
    most = s.rng.between(0, min(3, type.mask))
    value = s.at_most(type, most)
    if s.rng.percent(50):
        _side_exit(s, s.emit("icmp.ugt", value, Constant(type, most)), lambda: s.emit("unreachable"))
        return
    never, arm, after = s.add_block(), s.add_block(), s.add_block()
    never.append(Instruction(table.UNREACHABLE.bare, ()))
    targets = [arm, *(s.rng.among(arm, after) for _ in range(most))]
    _arms(s, [arm], after, s.leave(value, never, *targets, op="switch", attr=tuple(range(most + 1))), 2)


def _carried(s: Scope) -> list[tuple[Value, Traits]]:
    """The first values of a loop's variables, and what each must remain."""
    rng, found = s.rng, []
    type = s.style.value_type(rng)
    for _ in range(rng.among(1, 1, 2, 2, 3, 4, 8)):
        type = type if rng.percent(60) else s.style.value_type(rng)
        found.append((s.operand(type), OPEN_NAN if type.lane.is_float else PLAIN))
    pointers = [each for each in s.visible[-12:] if s.traits(each).reach]
    if rng.percent(40) and pointers:
        found.append((pointers[-1], s.traits(pointers[-1])))
    return found


def _next_values(s: Scope, phis: Sequence[Value]) -> list[Value]:
    """What the variables become: something new, or one another, which makes cycles of moves."""
    rng, values = s.rng, []
    rotate = rng.percent(35)
    for phi in phis:
        traits = s.traits(phi)
        peers = [each for each in phis if each.type is phi.type and traits.admits(s.traits(each))]
        if rotate and len(peers) > 1:
            values.append(peers[peers.index(phi) - 1])
        elif traits.reach:
            values.append(s.like(phi.type, traits) or phi)
        else:
            value = s.variable(phi.type)
            if value is phi or value in values or rng.percent(40):
                names = ("fadd", "fmul") if phi.type.lane.is_float else ("add", "xor", "sub", "mul")
                value = s.emit(rng.choice(names), phi, s.constant(phi.type) if value is phi else value)
            values.append(value)
    return values


def counter_type(s: Scope) -> Type:
    type = s.rng.choice(s.style.integers)
    return I8 if type is I1 else type


def counted_loop(
    s: Scope, start: Value, limit: Value, step: int, predicate: str, most: int, first: Callable[[Value], None]
) -> None:
    """While `counter PREDICATE limit`. `first` emits the start of the body, given the counter."""
    rng, type = s.rng, start.type
    initial = _carried(s)
    header, after, mark = s.add_block(), s.add_block(), len(s.visible)

    def test(counter: Value, stay: Block) -> BlockEnd:
        if rng.percent(30):
            return s.leave(s.emit(f"icmp.{_NEGATED[predicate]}", counter, limit), after, stay)
        return s.leave(s.emit(f"icmp.{predicate}", counter, limit), stay, after)

    rotated = rng.percent(40)
    before = s.block
    leaving = [test(start, header)] if rotated else []
    if not rotated:
        s.emit("br", header)
    counter = add_phi(s, header, type, PLAIN)
    phis = [add_phi(s, header, value.type, traits) for value, traits in initial]
    for phi, value in zip((counter, *phis), (start, *(value for value, _ in initial)), strict=True):
        phi.add_incoming(value, before)
    s.block, outer = header, s.repeats
    s.repeats *= most
    s.offer(*phis)
    if not rotated:
        body = s.add_block()
        leaving.append(test(counter, body))
        s.block = body
    latch, continuing, inner = s.add_block(), list[BlockEnd](), len(s.visible)
    s.exits += [(after, leaving), (latch, continuing)]
    first(counter)
    s.body(rng.among(0, 1, 2, 3, 5, 8))
    del s.exits[-2:]
    if continuing:
        join(s, latch, [*continuing, s.leave(latch)], inner)
    else:
        s.function.blocks.remove(latch)
    for value in s.unused(s.visible[inner:]):
        if not s.traits(value).poison and all(phi.type is not value.type for phi in phis):
            s.offer(s.convert(value, phis[0].type))
    following = _absorbing(s, _next_values(s, phis), s.visible[inner:])
    name, amount = ("sub", -step) if rng.percent(50 if step < 0 else 10) else ("add", step)
    advanced = s.emit(name + ".checked.s" * (not s.pure and rng.percent(30)), counter, Constant(type, amount))
    for phi, value in zip((counter, *phis), (advanced, *following), strict=True):
        phi.add_incoming(value, s.block)
    if rotated:
        leaving.append(test(advanced, header))
    else:
        s.emit("br", header)
    s.repeats = outer
    if len(leaving) > 1:
        ends = [[_final(edge, before, s.block, rotated, phi) for edge in leaving] for phi in phis]
        finals = [_merged(s, after, leaving, values) for values in ends]
        join(s, after, leaving, mark)
    else:
        s.block, s.visible = after, leaving[0].visible[:mark]
        finals = [used_after(s, phi) for phi in phis]
    s.offer(*finals)
    if rng.percent(30) and not rotated:
        s.offer(used_after(s, counter))


def _final(edge: BlockEnd, before: Block, latch: Block, rotated: bool, phi: Instruction) -> Value:
    """A variable as an exit sees it. At the latch that may be its old value, which outlives the new."""
    if edge.block is before or (rotated and edge.block is latch and len(phi.uses) % 2):
        return phi.value_from(edge.block)
    return phi


def used_after(s: Scope, value: Value) -> Value:
    """A new use of a loop's variable after the loop, so that its last value counts as unused."""
    type = value.type
    if s.traits(value).reach:
        return value
    return (
        s.emit("fneg", value)
        if type.lane.is_float
        else s.emit(s.rng.among("xor", "add"), value, s.operand(type))
    )


def _absorbing(s: Scope, values: list[Value], computed: Sequence[Value]) -> list[Value]:
    """The variables' next values, with whatever else the body computed folded in."""
    for value in s.unused(computed):
        places = [index for index, each in enumerate(values) if each.type is value.type]
        if places and value not in values and not s.traits(value).poison:
            name = "fadd" if value.type.lane.is_float else s.rng.among("xor", "add")
            values[places[-1]] = s.emit(name, values[places[-1]], value)
    return values


def loop(s: Scope) -> None:
    if s.repeats > MOST_REPEATS:
        return
    rng, type = s.rng, counter_type(s)
    trips, step = rng.among(2, 3, 3, 4, 7), rng.among(1, 1, 1, 1, 2, 3, -1, -1)
    count: Value = Constant(type, trips) if rng.percent(45) else s.at_most(type, trips)
    if not isinstance(count, Constant) and rng.percent(60):
        count = s.emit("or", count, Constant(type, 2))
        trips = (1 << trips.bit_length()) - 1
    zero: Value = Constant(type, 0)
    most = trips
    if step < 0:
        start, limit, predicate = count, zero, rng.among("ugt", "sgt", "ne")
    elif rng.percent(80):
        start, limit, predicate = (
            zero,
            count,
            rng.among("ult", "slt", "ule", "sle", "ne" if step == 1 else "ult"),
        )
    else:  # near the end of the signed or the unsigned range, or across it
        base, predicate = rng.among((type.mask - 10, "ult"), ((type.mask >> 1) - 10, "slt"), (-3, "slt"))
        start, most = Constant(type, base), type.mask
        limit = s.emit("add", count, Constant(type, base))

    def first(counter: Value) -> None:
        s.offer(s.note(counter, Traits(most=most)))  # true in the body, the only place where it is offered

    counted_loop(s, start, limit, step, predicate, trips, first)


def irreducible_loop(s: Scope) -> None:
    """Blocks that jump to one another at random, entered at two places: mostly an irreducible loop."""
    if s.repeats > MOST_REPEATS:
        return
    rng, type = s.rng, counter_type(s)
    budget = rng.between(3, 7)
    initial = [(Constant(type, budget), PLAIN), *_carried(s)[:3]]
    nodes, after, mark = [s.add_block() for _ in range(rng.among(1, 2, 2, 3))], s.add_block(), len(s.visible)
    phis = {node: [add_phi(s, node, value.type, traits) for value, traits in initial] for node in nodes}
    leaving: list[tuple[BlockEnd, Sequence[Value]]] = []

    def jump(test: Value, targets: Sequence[Block], values: Sequence[Value]) -> None:
        edge = s.leave(test, *targets)
        for target in dict.fromkeys(targets):
            if target is after:
                leaving.append((edge, values[1:]))
            for phi, value in zip(phis.get(target, ()), values, strict=False):
                phi.add_incoming(value, s.block)

    jump(s.condition(), [*nodes, after][:2], [value for value, _ in initial])
    common, outer, exits = list(s.visible), s.repeats, s.exits
    s.repeats, s.exits = outer * budget, []
    for index, node in enumerate(nodes):
        s.block, s.visible = node, list(common)
        fuel, *variables = phis[node]
        s.offer(*variables)
        s.body(rng.between(0, 2))
        values = _absorbing(s, _next_values(s, variables), s.visible[mark + len(variables) :])
        values.insert(0, s.emit("sub", fuel, Constant(type, 1)))
        onward, more = nodes[(index + 1) % len(nodes)], s.emit("icmp.sgt", fuel, Constant(type, 0))
        if rng.percent(50):
            jump(more, (onward, after), values)
        else:
            choice = s.add_block()
            jump(more, (choice, after), values)
            s.block = choice
            jump(s.condition(), (onward, rng.choice(nodes)), values)
    s.block, s.visible, s.repeats, s.exits = after, common, outer, exits
    edges = [edge for edge, _ in leaving]
    s.offer(
        *(_merged(s, after, edges, each) for each in zip(*(values for _, values in leaving), strict=True))
    )


def pressure(s: Scope, between: Callable[[Scope], None]) -> None:
    """More values than there are registers, all live across a call and some statements."""
    rng = s.rng
    type = s.style.value_type(rng)
    names = ("fadd", "fmul", "fsub") if type.lane.is_float else ("add", "xor", "mul", "rotl", "sub")
    held = [s.variable(type)]
    for _ in range(rng.among(4, 7, 11, 16)):
        held.append(s.emit(rng.choice(names), rng.choice(held), s.operand(type)))
    between(s)
    s.body(rng.between(0, 3))
    s.offer(*combined(s, rng.shuffled(held), 1))
