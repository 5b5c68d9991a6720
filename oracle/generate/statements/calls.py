"""Functions, and calls of every kind. A function is finished before anything else calls it.

Its signature follows from its body: parameters are added as statements need them, and the results
are what nothing used.
"""

from collections.abc import Sequence
from functools import reduce

from assay.oracle.generate.inputs import EntryInput
from assay.oracle.generate.scope import BlockEnd, Callee, Scope
from assay.oracle.generate.statements.control import combined, join, sometimes
from assay.oracle.generate.statements.memory import round_trip
from assay.oracle.generate.statements.pointers import reach_of, some_pointer
from assay.oracle.generate.traits import ANYTHING, OPEN_NAN, PLAIN, Reach, Traits
from assay.spec.ir.graph import Constant, Direction, Function, Instruction, Value
from assay.spec.ir.module import PAGE
from assay.spec.ir.types import CODE, I1, I8, I64, READ, WRITE, Signature, Type
from assay.spec.ops import table
from assay.spec.run.assertions import Bytes, Growth

MOST_DEPTH = 2
_MOST_COST = 1500  # of the calls from one place, in instructions executed


def _results(s: Scope) -> list[Value]:
    rng, most = s.rng, s.style.most_results
    values = s.unused(s.visible)
    if rng.percent(25):  # leave some dead: they must still trap, and may be dropped otherwise
        values = [each for each in values if rng.percent(80)]
    values = combined(s, values, most)
    clean = [each for each in values if each.type.is_int and not s.traits(each).poison]
    if len(values) > most and len(clean) > 1:
        widest = max((each.type for each in clean), key=lambda type: type.bits)
        rest = [each for each in values if each not in clean]
        values = [*rest, *combined(s, [s.convert(each, widest) for each in clean], 1)]
    pointers = [each for each in s.visible if (reach := s.traits(each).reach) and not reach.local]
    return values + pointers[-1:] * (rng.percent(25) and not s.returns)


def finish(s: Scope, recursion: Sequence[Value] = ()) -> Callee:
    """Return what is unused. `recursion` is the function's depth and the arguments that vary."""
    return returning(s, _results(s), recursion)


def returning(s: Scope, values: Sequence[Value], recursion: Sequence[Value] = ()) -> Callee:
    """End the function, and file it."""
    function = s.function
    types = tuple(each.type for each in values)
    if recursion:
        values = _recurse(s, values, *recursion)
    traits = [list(map(s.traits, values))]
    s.emit("ret", *values)
    for edge in s.returns:
        with s.at(edge):
            others = [s.operand(type) for type in types]
            traits.append(list(map(s.traits, others)))
            edge.block.terminator.set_operands(others)
    function.signature = Signature(tuple(each.type for each in function.params), types)
    for call in function.callers:  # it may have gained parameters since it called itself
        for param in function.params[len(call.operands) - 1 :]:
            call.add_operand(param)
    s.state.module.functions[function.name] = function
    params = [s.entry_input_of.get(each) or s.traits(each) for each in function.params]
    results = [reduce(Traits.meet, column) for column in zip(*traits, strict=True)]
    return Callee(function, params, results, s.cost * (4 if recursion else 1))


def _recurse(s: Scope, values: Sequence[Value], depth: Value, *varying: Value) -> list[Value]:
    """End with a call of the function itself, unless the depth is used up."""
    rng, function = s.rng, s.function
    deeper, after = s.add_block(), s.add_block()
    base = s.leave(s.emit("icmp.eq", depth, Constant(depth.type, 0)), after, deeper)
    s.block = deeper
    changed = {each: s.like(each.type, s.traits(each)) for each in varying if not s.traits(each).reach}
    changed[depth] = s.emit("sub", depth, Constant(depth.type, 1))
    arguments = [changed.get(each) or each for each in function.params]
    call = s.block.append(
        Instruction(table.CALL.bare, [each.type for each in values], [function, *arguments])
    )
    tail, phis = rng.percent(40), []
    for own, result in zip(values, call.results, strict=True):
        # An early return, or a deeper call, may give any number.
        traits = s.traits(own)._replace(most=I64.mask, nan=own.type.lane.is_float)
        inner = s.emit("sub", result, own) if own.type.is_int and not tail else result
        phis.append(s.note(Instruction(table.PHI.bare, own.type, (own, base.block, inner, deeper)), traits))
    s.emit("br", after)
    s.block, s.visible = after, base.visible
    return [after.append(each) for each in phis if isinstance(each, Instruction)]


def _directed(s: Scope, inner: Scope, argument: Value) -> Value:
    """A pointer parameter, perhaps with a promise, which its traits then keep."""
    param, reach = inner.add_param(argument.type), reach_of(s, argument)._replace(local=False)
    if "promises" in s.features and s.rng.percent(60):
        param.direction = s.rng.choice(list(Direction))
        if param.direction is Direction.IN:
            reach = reach._replace(rights=reach.rights & READ, promised=True)
        elif param.direction is Direction.OUT and reach.rights & WRITE and reach.room >= 8:
            inner.emit("store", inner.operand(I64), param)
            reach = Reach(8, rights=reach.rights, promised=reach.promised)
        else:
            param.direction = Direction.INOUT
    return inner.note(param, Traits(reach=reach))


def _define(s: Scope) -> tuple[Callee, dict[Value, Value]]:
    """A new function, made of the next slots, and the arguments that it was made for."""
    rng = s.rng
    pure = s.pure or ("promises" in s.features and rng.percent(20))
    inner = Scope(s.state, s.state.name("f"), rng, pure=pure, depth=s.depth + 1)
    inner.end = s.end
    given: dict[Value, Value] = {}
    type = s.style.value_type(rng)
    for _ in range(rng.among(0, 1, 1, 2, 2, 3, 4, 7, 10, 18)):
        type = type if rng.percent(50) else s.style.value_type(rng)
        argument = s.operand(type, ANYTHING if rng.percent(5) else OPEN_NAN)
        given[inner.note(inner.add_param(type), s.traits(argument)._replace(most=I64.mask))] = argument
    for _ in range(0 if pure else rng.among(0, 0, 1, 1, 2)):
        if (pointer := some_pointer(s)) is not None:
            given[_directed(s, inner, pointer)] = pointer
    inner.offer(*given)
    recursion: list[Value] = []
    if rng.percent(20) and s.repeats < 8:
        type = next((each for each in s.style.integers if each is not I1), I8)
        recursion = [inner.note(inner.add_param(type), Traits(most=3)), *given]
    inner.repeats = s.repeats * (3 if recursion else 1)
    inner.body(rng.among(0, 1, 2, 3, 5, 8))
    inner.cost //= s.repeats * (3 if recursion else 1)
    callee = finish(inner, recursion)
    s.state.callees.append(callee)
    return callee, given


def arguments_for(s: Scope, callee: Callee, given: dict[Value, Value]) -> list[Value] | None:
    found: list[Value] = []
    for param, wanted in zip(callee.function.params, callee.params, strict=True):
        if isinstance(wanted, EntryInput):
            found.append(s.param_for(wanted))
        else:
            traits = wanted._replace(reach=wanted.reach._replace(local=True)) if wanted.reach else wanted
            argument = given.get(param) or s.like(param.type, traits)
            if argument is None:
                return None
            found.append(argument)
    return found


def _code_pointer(s: Scope, function: Function) -> Value:
    """The function, by way of what can happen to a `ptr<code>`. Some runs may get a bad index."""
    rng, kind = s.rng, s.rng.below(6)
    if kind == 0 and s.can_add_input():
        # This index is none, or past the last, or the right one plus a multiple of 2**32.
        index = s.emit("ptrtoint", function)
        return s.emit("funcaddr", s.emit("mul", index, s.input_from(I64, (1,), (0, 1000, -1, (1 << 32) + 1))))
    if kind == 1 and s.can_add_input():
        others = [each for each in s.state.module.functions.values() if each.signature != function.signature]
        return s.emit(
            "select", s.input_from(I1, (1,), (0,)), function, rng.choice([Constant(CODE, 0), *others])
        )
    if kind == 2:
        return round_trip(s, function) or function
    if kind == 3:
        other = s.emit("funcaddr", s.index(3))
        s.offer(s.emit(rng.choice(table.ICMP.ops), function, other))
    if kind == 4:
        side, after, mark = s.add_block(), s.add_block(), len(s.visible)
        direct = s.leave(s.condition(), side, after)
        s.block = side
        again = s.emit("funcaddr", s.emit("ptrtoint", function))
        edges: list[BlockEnd] = [direct, s.leave(after)]
        phi = after.append(Instruction(table.PHI.bare, CODE, (function, direct.block, again, side)))
        join(s, after, edges, mark)
        return phi
    return function


def _miscall(s: Scope, function: Function, arguments: Sequence[Value]) -> None:
    """In a few runs, call a known function as though it had one more result."""
    wrong = Signature(function.signature.params, (*function.signature.results, I1))
    sometimes(
        s, lambda: s.emit("call.indirect", function, *arguments, attr=wrong), s.input_from(I1, (0,), (1,))
    )


def invoke(s: Scope, callee: Callee, given: dict[Value, Value]) -> None:
    arguments = arguments_for(s, callee, given)
    if arguments is None:
        return
    function = callee.function
    if "indirect_calls" in s.features and s.rng.percent(30):
        call = s.emit("call.indirect", _code_pointer(s, function), *arguments, attr=function.signature)
    else:
        call = s.emit("call", function, *arguments)
    if "indirect_calls" in s.features and s.can_add_input() and s.rng.percent(10):
        _miscall(s, function, arguments)
    s.cost += callee.cost * s.repeats
    for result, traits in zip(call.results, callee.results, strict=True):
        reach = traits.reach and traits.reach._replace(local=result.type.is_host)
        s.offer(s.note(result, traits._replace(reach=reach)))


def call(s: Scope) -> None:
    found = [
        each
        for each in s.state.callees
        if each.function.pure >= s.pure and each.cost * s.repeats < _MOST_COST and not each.function.external
    ]
    if s.rng.percent(40 if s.depth < MOST_DEPTH else 100) and found:
        invoke(s, s.rng.choice(found), {})
    elif s.depth < MOST_DEPTH:
        invoke(s, *_define(s))


def _declare(s: Scope) -> tuple[Callee, dict[Value, Value]]:
    rng, module = s.rng, s.state.module
    types: list[Type] = [s.style.value_type(rng) for _ in range(rng.among(0, 1, 1, 2, 3, 8, 12))]
    params: list[Traits] = [PLAIN] * len(types)
    effects: list[Bytes | Growth] = []
    pointer = some_pointer(s, 8, READ | WRITE) if rng.percent(50) else None
    if pointer is not None:
        if pointer.type.is_host:
            effects.append(Bytes(len(types), rng.below(5), bytes(4)))
        types.append(pointer.type)
        params.append(Traits(reach=Reach(8, promised=True)))
    for region in module.regions.values():
        reach = s.traits(region).reach
        if reach.rights & WRITE if reach else region.name in module.spaces and not region.readonly:
            effects.append(Bytes(region.name, 0, bytes(min(region.size, 32))))
        if region.max > region.size:
            effects.append(Growth(region.name, rng.among(1, PAGE if region.paged else 8)))
    results = tuple(s.style.value_type(rng) for _ in range(rng.among(0, 1, 1, 1, 2, 4)))
    function = Function(s.state.name("e"), Signature(tuple(types), results), external=True)
    module.functions[function.name], s.state.effects[function] = function, effects
    callee = Callee(function, params, [PLAIN] * len(results), 40)
    s.state.callees.append(callee)
    return callee, {function.params[-1]: pointer} if pointer else {}


def external_call(s: Scope) -> None:
    if s.pure or s.repeats > 8:
        return
    found = [each for each in s.state.callees if each.function.external]
    if s.rng.percent(50) and found:
        invoke(s, s.rng.choice(found), {})
    else:
        invoke(s, *_declare(s))
