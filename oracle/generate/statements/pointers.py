"""Regions and slots, and pointers into them. Every pointer on offer carries its `Reach`."""

from __future__ import annotations

from assay.oracle.generate.boundaries import number
from assay.oracle.generate.random_source import RandomSource
from assay.oracle.generate.scope import Scope
from assay.oracle.generate.traits import Reach, Traits
from assay.spec.ir.graph import Constant, Instruction, Value
from assay.spec.ir.module import PAGE, Data, Global, Record, Region, Space
from assay.spec.ir.types import I1, I8, I64, PTR, READ, WRITE, Type, pointer
from assay.spec.ops import table
from assay.spec.run.data import Buffer
from assay.spec.semantics.pointers import GRANTED

_SIZES = (16, 24, 32, 37, 64, 64, 160)
_GRANTS = ("rw", "rw", "rw", "r", "r", "w")


def reach_of(s: Scope, value: Value) -> Reach:
    reach = s.traits(value).reach
    assert reach is not None
    return reach


def reaching(s: Scope, value: Value, reach: Reach) -> Value:
    return s.note(value, Traits(reach=reach))


def contents(rng: RandomSource, size: int) -> bytes:
    if rng.percent(60):
        return rng.data(size)
    return b"".join(number(rng, I64).to_bytes(8, "little") for _ in range(size // 8 + 1))[:size]


def _filled(s: Scope, region: Region) -> None:
    if region.readonly or s.rng.percent(85):
        region.data.append(Data(0, contents(s.rng, region.size)))


def paged_space(s: Scope) -> Space:
    spaces = s.state.module.spaces
    if "paged" not in spaces:
        most = PAGE * (s.rng.among(1, 2, 2, 4) if "growth" in s.features else 1)
        spaces["paged"] = Space("paged", PAGE, max=most, paged=True)
        spaces["paged"].data += [Data(at, contents(s.rng, 64)) for at in (0, PAGE - 64)]
    return spaces["paged"]


def some_space(s: Scope, *, tagged: bool = False, growing: bool = False) -> Space:
    rng, spaces = s.rng, s.state.module.spaces
    found = [each for each in spaces.values() if each.tagged >= tagged and (each.max > each.size) >= growing]
    found = [each for each in found if each not in s.state.tables]
    if rng.percent(75 if len(spaces) < 3 else 100) and found:
        return rng.choice(found)
    if s.style.paged and not tagged and "paged" not in spaces:
        return paged_space(s)
    size = 64 if tagged else rng.choice(_SIZES)
    growing |= "growth" in s.features and rng.percent(25)
    tagged |= "capabilities" in s.features and rng.percent(15)
    readonly = not (tagged or growing) and rng.percent(15)
    most = size + growing * rng.among(1, 8, 40, 4096)
    space = Space(s.state.name("s"), size, max=most, readonly=readonly, tagged=tagged)
    spaces[space.name] = space
    _filled(s, space)
    return space


def constant_space(s: Scope) -> Space:
    spaces = s.state.module.spaces
    if "table" not in spaces:
        spaces["table"] = Space("table", 48, readonly=True)
        _filled(s, spaces["table"])
    return spaces["table"]


def address(s: Scope, space: Space, room: int = 8) -> Value:
    rng = s.rng
    most = max(space.size - room, 0)
    at = Constant(I64, rng.among(0, 0, most, rng.between(0, most))) if rng.percent(70) else s.index(most // 2)
    reach = Reach(space.size, 0, True, READ if space.readonly else READ | WRITE, invariant=space.readonly)
    least = at.bits if isinstance(at, Constant) else 0
    return reaching(s, s.emit("addr", space, at), reach.moved(least, s.traits(at).most))


def new_slot(s: Scope, size: int) -> Value:
    return s.function.entry.prepend(Instruction(table.SLOT.bare, PTR, (), size))


def _array(s: Scope) -> Value:
    rng = s.rng
    if "block_memory" in s.features and rng.percent(60):
        size = rng.among(8, 13, 16, 32, 40, 200)
        slot = new_slot(s, size)
        s.emit("fill", slot, s.operand(I8), Constant(I64, size))
    else:
        size = rng.among(8, 8, 16)
        slot = new_slot(s, size)
        for at in range(0, size, 8):
            s.emit("store", s.operand(I64), s.emit("offset", slot, Constant(I64, at)) if at else slot)
    return reaching(s, slot, Reach(size, local=True))


def _global(s: Scope) -> Value:
    rng, known = s.rng, s.state.module.globals
    found = [each for each in known.values() if s.traits(each).reach]
    if rng.percent(70) and found:
        return rng.choice(found)
    made = Global(s.state.name("g"), rng.choice(_SIZES))
    known[made.name] = made
    _filled(s, made)
    constant = "promises" in s.features and rng.percent(25)
    rights = READ if constant else READ | WRITE
    return reaching(s, made, Reach(made.size, rights=rights, promised=constant, invariant=constant))


def _buffer(s: Scope) -> Value:
    rng = s.rng
    size = rng.choice(_SIZES)
    type = pointer(
        None, "bounds" in s.features and rng.percent(40), "capabilities" in s.features and rng.percent(30)
    )
    (param,) = s.add_inputs([type], lambda rng, fail: [Buffer(bytearray(contents(rng, size)))], False)
    s.inputs.append(param)
    return reaching(s, param, Reach(size, fenced=type.bounds))


def _space_input(s: Scope) -> Value:
    """A pointer that comes in as an argument. It may be anything, so nothing is known of its reach."""
    rng, space = s.rng, some_space(s)
    type = pointer(
        space.name,
        "bounds" in s.features and rng.percent(60),
        "capabilities" in s.features and rng.percent(50),
    )

    def setter(rng: RandomSource, fail: bool) -> list[int | tuple[int, ...]]:
        at = rng.between(0, space.size - 8)
        words = [at, *(rng.between(0, at), at + 8) * type.bounds, *(7,) * type.cap]
        if fail:
            spoilt = rng.below(len(words))
            edges = (space.max - 7, at + 1, at + 7)
            words[spoilt] = rng.among(3, 4, 6) if type.cap and spoilt == len(words) - 1 else edges[spoilt]
        return [tuple(words) if type.is_fat else at]

    return s.add_inputs([type], setter)[0]


def pointer_input(s: Scope) -> None:
    if s.can_add_input():
        s.offer(s.emit("load", _space_input(s), type=I64))


def _root(s: Scope) -> Value | None:
    features = s.features
    kinds = ["array"] * ("slots" in features)
    if not s.pure:
        kinds += ["space"] * 3 * ("spaces" in features) + ["global"] * ("globals" in features)
        kinds += ["buffer"] * ("buffers" in features and s.can_add_input())
    match s.rng.choice(kinds) if kinds else None:
        case "array":
            return _array(s)
        case "space":
            return address(s, some_space(s))
        case "global":
            return _global(s)
        case "buffer":
            return _buffer(s)
    return None


def some_pointer(s: Scope, room: int = 1, rights: int = 0) -> Value | None:
    found = [
        each
        for each in (*s.inputs, *s.visible[-40:])
        if each.type.is_pointer
        and (reach := reach_of(s, each)).room >= room
        and reach.rights & rights == rights
    ]
    if s.rng.percent(85) and found:
        return s.rng.choice(found[-4:])
    made = _root(s)
    if made is None:
        return None
    made = fattened(s, made)
    s.offer(made)
    reach = reach_of(s, made)
    return made if reach.room >= room and reach.rights & rights == rights else None


def bounded(s: Scope, base: Value) -> Value:
    rng, reach = s.rng, reach_of(s, base)
    least = rng.among(reach.room, reach.room, min(8, reach.room), rng.between(min(8, reach.room), reach.room))
    length: Value = Constant(I64, least)
    if reach.fenced and rng.percent(15):
        length = Constant(I64, rng.among(least + 1, 1 << 32, 1 << 63, -1))
    elif least < reach.room and rng.percent(50):
        length = s.emit("add", s.index(reach.room - least), length)
    return reaching(s, s.emit("bound", base, length), reach._replace(room=least, back=0, fenced=True))


def granted(s: Scope, base: Value) -> Value:
    reach, letters = reach_of(s, base), s.rng.choice(_GRANTS)
    return reaching(
        s, s.emit(f"grant.{letters}", base), reach._replace(rights=reach.rights & GRANTED[letters])
    )


def fattened(s: Scope, base: Value, chance: int = 35) -> Value:
    for feature, derive in s.rng.shuffled((("bounds", bounded), ("capabilities", granted))):
        if s.rng.percent(chance) and feature in s.features:
            base = derive(s, base)
    return base


def _field(s: Scope, base: Value, room: int) -> Value:
    rng, records, reach = s.rng, s.state.module.records, reach_of(s, base)
    if not records or (len(records) < 3 and rng.percent(30)):
        types: list[Type | Record] = [
            *(each for each in s.style.types if each is not I1),
            I8,
            *records.values(),
        ]
        record = Record(
            s.state.name("R"), [(f"m{index}", rng.choice(types)) for index in range(rng.between(1, 4))]
        )
        records[record.name] = record
    fields = rng.choice(list(records.values())).fields.values()
    field = rng.choice([each for each in fields if each.offset + room <= reach.room])
    return reaching(s, s.emit("field", base, attr=field), reach.moved(field.offset, field.offset))


def _wrapping_index(s: Scope, most: int, shift: int) -> Value:
    """At most `most`, but only because the narrow arithmetic that scales it, or adds to it, wraps."""
    type = s.rng.choice([each for each in s.style.types if each.is_int and each is not I1] or [I64])
    small = s.at_most(type, min(most, type.mask >> 1) >> shift)
    if shift:
        lost = s.emit("shl", s.variable(type), Constant(type, type.bits - shift))
        narrow = s.emit("shl", s.emit("or", small, lost), Constant(type, shift))
    else:
        step = 1 << s.traits(small).most.bit_length()
        narrow = s.emit("add", s.emit("or", small, Constant(type, -step)), Constant(type, step))
    return narrow if type is I64 else s.emit("zext", narrow, type=I64)


def displaced(s: Scope, base: Value, room: int) -> Value:
    """A pointer near `base` that still has so much room: by a field, a constant, or a scaled index."""
    rng, reach = s.rng, reach_of(s, base)
    spare, kind = reach.room - room, rng.below(10)
    if kind < 3:
        return base
    if kind == 3 and "records" in s.features:
        return _field(s, base, room)
    if kind < 7 or spare == 0:
        by = rng.among(spare, min(spare, rng.below(9)), min(spare, room), rng.between(-reach.back, spare))
        return reaching(s, s.emit("offset", base, Constant(I64, by)), reach.moved(by, by))
    shift = min(rng.below(4), spare.bit_length() - 1)
    if kind == 8 and rng.percent(40):
        return reaching(s, s.emit("offset", base, _wrapping_index(s, spare, shift)), reach.moved(0, spare))
    index = s.index(spare >> shift)
    most = s.traits(index).most << shift
    if shift:
        name, amount = rng.among(("shl", shift), ("mul", 1 << shift))
        index = s.emit(name, index, Constant(I64, amount))
    if kind == 9:  # far away and back, which does not fit a displacement
        far = rng.among(1 << 31, -1 << 31, 1 << 32, 128, -129, 1 << 63)
        base = s.emit("offset", base, Constant(I64, far))
        index = s.emit("sub", index, Constant(I64, far))
    return reaching(s, s.emit("offset", base, index), reach.moved(0, most))


def derive(s: Scope) -> None:
    rng = s.rng
    base = some_pointer(s)
    if base is None:
        return
    reach = reach_of(s, base)
    others = [each for each in s.candidates(base.type) if each is not base]
    if rng.percent(40) and others:
        other = rng.choice(others)
        s.offer(s.note(s.emit("select", s.condition(), base, other), s.traits(base).meet(s.traits(other))))
    elif (made := fattened(s, displaced(s, base, min(8, reach.room)))) is not base:
        s.offer(made)


def inspect(s: Scope) -> None:
    """What may be learnt about a pointer: its length, its order, its offset in a space."""
    rng = s.rng
    base = some_pointer(s)
    if base is None:
        return
    base, kind = fattened(s, base, 50), rng.below(6)
    if kind in (0, 5) and base.type.bounds:
        moved = s.emit("offset", base, s.operand(I64)) if rng.percent(30) else displaced(s, base, 0)
        if rng.percent(40):  # new bounds, perhaps from before the old
            moved = s.emit("offset", moved, Constant(I64, rng.between(-9, 2)))
            moved = s.emit("bound", moved, Constant(I64, rng.among(0, 8, 16, -1)))
        s.offer(s.emit("length", moved))
    elif kind == 1 and not base.type.is_host:
        s.offer(s.emit("ptrtoint", displaced(s, base, 0)))
    elif not base.type.is_host or rng.percent(70):
        others = [displaced(s, base, 1), *(() if base.type.is_host else s.candidates(base.type))]
        s.offer(s.emit(rng.choice(table.ICMP.ops), *rng.shuffled((base, rng.choice(others)))))
    else:  # across objects, only equality is defined, and only inside them
        others = [Constant(base.type, 0), *(x for x in s.candidates(base.type) if reach_of(s, x).room > 0)]
        s.offer(s.emit(rng.among("icmp.eq", "icmp.ne"), base, rng.choice(others)))
