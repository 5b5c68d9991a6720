"""Regions and slots, and pointers into them. Every pointer on offer carries its `Reach`."""

from __future__ import annotations

from assay.oracle.generate.boundaries import number
from assay.oracle.generate.dice import Dice
from assay.oracle.generate.scope import Scope
from assay.oracle.generate.traits import Reach, Traits
from assay.spec.ir.graph import Constant, Instruction, Value
from assay.spec.ir.module import Data, Global, Record, Region, Space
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


def contents(dice: Dice, size: int) -> bytes:
    if dice.percent(60):
        return dice.data(size)
    return b"".join(number(dice, I64).to_bytes(8, "little") for _ in range(size // 8 + 1))[:size]


def _filled(s: Scope, region: Region) -> None:
    if region.readonly or s.dice.percent(85):
        region.data.append(Data(0, contents(s.dice, region.size)))


def some_space(s: Scope, *, tagged: bool = False, growing: bool = False) -> Space:
    dice, spaces = s.dice, s.draft.module.spaces
    found = [each for each in spaces.values() if each.tagged >= tagged and (each.max > each.size) >= growing]
    found = [each for each in found if each not in s.draft.tables]
    if dice.percent(75 if len(spaces) < 3 else 100) and found:
        return dice.choice(found)
    size = 64 if tagged else dice.choice(_SIZES)
    growing |= "growth" in s.features and dice.percent(25)
    tagged |= "capabilities" in s.features and dice.percent(15)
    readonly = not (tagged or growing) and dice.percent(15)
    most = size + growing * dice.among(1, 8, 40, 4096)
    space = Space(s.draft.name("s"), size, max=most, readonly=readonly, tagged=tagged)
    spaces[space.name] = space
    _filled(s, space)
    return space


def constant_space(s: Scope) -> Space:
    spaces = s.draft.module.spaces
    if "table" not in spaces:
        spaces["table"] = Space("table", 48, readonly=True)
        _filled(s, spaces["table"])
    return spaces["table"]


def address(s: Scope, space: Space, room: int = 8) -> Value:
    dice = s.dice
    most = max(space.size - room, 0)
    at = (
        Constant(I64, dice.among(0, 0, most, dice.between(0, most)))
        if dice.percent(70)
        else s.index(most // 2)
    )
    reach = Reach(space.size, 0, True, READ if space.readonly else READ | WRITE, invariant=space.readonly)
    least = at.bits if isinstance(at, Constant) else 0
    return reaching(s, s.emit("addr", space, at), reach.moved(least, s.traits(at).most))


def new_slot(s: Scope, size: int) -> Value:
    return s.function.entry.prepend(Instruction(table.SLOT.bare, PTR, (), size))


def _array(s: Scope) -> Value:
    dice = s.dice
    if "block_memory" in s.features and dice.percent(60):
        size = dice.among(8, 13, 16, 32, 40, 200)
        slot = new_slot(s, size)
        s.emit("fill", slot, s.operand(I8), Constant(I64, size))
    else:
        size = dice.among(8, 8, 16)
        slot = new_slot(s, size)
        for at in range(0, size, 8):
            s.emit("store", s.operand(I64), s.emit("offset", slot, Constant(I64, at)) if at else slot)
    return reaching(s, slot, Reach(size, local=True))


def _global(s: Scope) -> Value:
    dice, known = s.dice, s.draft.module.globals
    found = [each for each in known.values() if s.traits(each).reach]
    if dice.percent(70) and found:
        return dice.choice(found)
    made = Global(s.draft.name("g"), dice.choice(_SIZES))
    known[made.name] = made
    _filled(s, made)
    constant = "promises" in s.features and dice.percent(25)
    rights = READ if constant else READ | WRITE
    return reaching(s, made, Reach(made.size, rights=rights, promised=constant, invariant=constant))


def _buffer(s: Scope) -> Value:
    dice = s.dice
    size = dice.choice(_SIZES)
    type = pointer(
        None, "bounds" in s.features and dice.percent(40), "capabilities" in s.features and dice.percent(30)
    )
    (param,) = s.aim([type], lambda dice, fail: [Buffer(bytearray(contents(dice, size)))], False)
    s.inputs.append(param)
    return reaching(s, param, Reach(size, fenced=type.bounds))


def _space_input(s: Scope) -> Value:
    """A pointer that comes in as an argument. It may be anything, so nothing is known of its reach."""
    dice, space = s.dice, some_space(s)
    type = pointer(
        space.name,
        "bounds" in s.features and dice.percent(60),
        "capabilities" in s.features and dice.percent(50),
    )

    def setter(dice: Dice, fail: bool) -> list[int | tuple[int, ...]]:
        at = dice.between(0, space.size - 8)
        words = [at, *(dice.between(0, at), at + 8) * type.bounds, *(7,) * type.cap]
        if fail:
            spoilt = dice.below(len(words))
            edges = (space.max - 7, at + 1, at + 7)
            words[spoilt] = dice.among(3, 4, 6) if type.cap and spoilt == len(words) - 1 else edges[spoilt]
        return [tuple(words) if type.is_fat else at]

    return s.aim([type], setter)[0]


def pointer_input(s: Scope) -> None:
    if s.can_aim():
        s.offer(s.emit("load", _space_input(s), type=I64))


def _root(s: Scope) -> Value | None:
    features = s.features
    kinds = ["array"] * ("slots" in features)
    if not s.pure:
        kinds += ["space"] * 3 * ("spaces" in features) + ["global"] * ("globals" in features)
        kinds += ["buffer"] * ("buffers" in features and s.can_aim())
    match s.dice.choice(kinds) if kinds else None:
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
    if s.dice.percent(85) and found:
        return s.dice.choice(found[-4:])
    made = _root(s)
    if made is None:
        return None
    made = fattened(s, made)
    s.offer(made)
    reach = reach_of(s, made)
    return made if reach.room >= room and reach.rights & rights == rights else None


def bounded(s: Scope, base: Value) -> Value:
    dice, reach = s.dice, reach_of(s, base)
    least = dice.among(
        reach.room, reach.room, min(8, reach.room), dice.between(min(8, reach.room), reach.room)
    )
    length: Value = Constant(I64, least)
    if reach.fenced and dice.percent(15):
        length = Constant(I64, dice.among(least + 1, 1 << 32, 1 << 63, -1))
    elif least < reach.room and dice.percent(50):
        length = s.emit("add", s.index(reach.room - least), length)
    return reaching(s, s.emit("bound", base, length), reach._replace(room=least, back=0, fenced=True))


def granted(s: Scope, base: Value) -> Value:
    reach, letters = reach_of(s, base), s.dice.choice(_GRANTS)
    return reaching(
        s, s.emit(f"grant.{letters}", base), reach._replace(rights=reach.rights & GRANTED[letters])
    )


def fattened(s: Scope, base: Value, chance: int = 35) -> Value:
    for feature, derive in s.dice.shuffled((("bounds", bounded), ("capabilities", granted))):
        if s.dice.percent(chance) and feature in s.features:
            base = derive(s, base)
    return base


def _field(s: Scope, base: Value, room: int) -> Value:
    dice, records, reach = s.dice, s.draft.module.records, reach_of(s, base)
    if not records or (len(records) < 3 and dice.percent(30)):
        types: list[Type | Record] = [
            *(each for each in s.style.types if each is not I1),
            I8,
            *records.values(),
        ]
        record = Record(
            s.draft.name("R"), [(f"m{index}", dice.choice(types)) for index in range(dice.between(1, 4))]
        )
        records[record.name] = record
    fields = dice.choice(list(records.values())).fields.values()
    field = dice.choice([each for each in fields if each.offset + room <= reach.room])
    return reaching(s, s.emit("field", base, attr=field), reach.moved(field.offset, field.offset))


def _wrapping_index(s: Scope, most: int, shift: int) -> Value:
    """At most `most`, but only because the narrow arithmetic that scales it, or adds to it, wraps."""
    type = s.dice.choice([each for each in s.style.types if each.is_int and each is not I1] or [I64])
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
    dice, reach = s.dice, reach_of(s, base)
    spare, kind = reach.room - room, dice.below(10)
    if kind < 3:
        return base
    if kind == 3 and "records" in s.features:
        return _field(s, base, room)
    if kind < 7 or spare == 0:
        by = dice.among(spare, min(spare, dice.below(9)), min(spare, room), dice.between(-reach.back, spare))
        return reaching(s, s.emit("offset", base, Constant(I64, by)), reach.moved(by, by))
    shift = min(dice.below(4), spare.bit_length() - 1)
    if kind == 8 and dice.percent(40):
        return reaching(s, s.emit("offset", base, _wrapping_index(s, spare, shift)), reach.moved(0, spare))
    index = s.index(spare >> shift)
    most = s.traits(index).most << shift
    if shift:
        name, amount = dice.among(("shl", shift), ("mul", 1 << shift))
        index = s.emit(name, index, Constant(I64, amount))
    if kind == 9:  # far away and back, which does not fit a displacement
        far = dice.among(1 << 31, -1 << 31, 1 << 32, 128, -129, 1 << 63)
        base = s.emit("offset", base, Constant(I64, far))
        index = s.emit("sub", index, Constant(I64, far))
    return reaching(s, s.emit("offset", base, index), reach.moved(0, most))


def derive(s: Scope) -> None:
    dice = s.dice
    base = some_pointer(s)
    if base is None:
        return
    reach = reach_of(s, base)
    others = [each for each in s.candidates(base.type) if each is not base]
    if dice.percent(40) and others:
        other = dice.choice(others)
        s.offer(s.note(s.emit("select", s.condition(), base, other), s.traits(base).meet(s.traits(other))))
    elif (made := fattened(s, displaced(s, base, min(8, reach.room)))) is not base:
        s.offer(made)


def inspect(s: Scope) -> None:
    """What may be learnt about a pointer: its length, its order, its offset in a space."""
    dice = s.dice
    base = some_pointer(s)
    if base is None:
        return
    base, kind = fattened(s, base, 50), dice.below(6)
    if kind in (0, 5) and base.type.bounds:
        moved = s.emit("offset", base, s.operand(I64)) if dice.percent(30) else displaced(s, base, 0)
        if dice.percent(40):  # new bounds, perhaps from before the old
            moved = s.emit("offset", moved, Constant(I64, dice.between(-9, 2)))
            moved = s.emit("bound", moved, Constant(I64, dice.among(0, 8, 16, -1)))
        s.offer(s.emit("length", moved))
    elif kind == 1 and not base.type.is_host:
        s.offer(s.emit("ptrtoint", displaced(s, base, 0)))
    elif not base.type.is_host or dice.percent(70):
        others = [displaced(s, base, 1), *(() if base.type.is_host else s.candidates(base.type))]
        s.offer(s.emit(dice.choice(table.ICMP.ops), *dice.shuffled((base, dice.choice(others)))))
    else:  # across objects, only equality is defined, and only inside them
        others = [Constant(base.type, 0), *(x for x in s.candidates(base.type) if reach_of(s, x).room > 0)]
        s.offer(s.emit(dice.among("icmp.eq", "icmp.ne"), base, dice.choice(others)))
