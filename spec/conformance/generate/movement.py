"""Tables for the operations that move a value or look at an address: in each mode, at each plain type."""

from collections.abc import Iterator

from assay.spec.conformance.generate import integers
from assay.spec.conformance.generate.answers import failed
from assay.spec.conformance.generate.layout import function, name_of, spelled, split_by_features
from assay.spec.ir.types import CODE, I64, INTEGERS, NUMBERS, Type, pointer
from assay.spec.ops import table
from assay.spec.ops.opcode import Form, Op, Opcode

_RAM = pointer("ram")
_CONTENTS = bytes.fromhex(
    "81 02 f3 04 95 06 a7 08 19 8a 01 00 80 7f f0 ff"
)  # it ends in NaNs that are not quiet
_SIZE = len(_CONTENTS)
_SPACE = (f"space @ram size {_SIZE}", f"data @ram at 0 bytes {_CONTENTS.hex()}")
_STORED = 0xFFF0_0123_7FA1_B2C3  # as either float, a NaN that is not quiet


def _places(type: Type) -> tuple[list[int], list[int]]:
    """Offsets where an access fits, and where it does not."""
    last = _SIZE - type.size
    return sorted({0, 1, 7, min(10, last), last}), [last + 1, 1 << 32, 1 << 63, -type.size, -1]


def _access_rules(op: Op) -> str:
    flags = {"unchecked": "memory.unchecked", "volatile": "memory.volatile", "invariant": "promise.invariant"}
    return " ".join(("; rules: memory.layout space.bounds", *(flags[flag] for flag in sorted(op.flags))))


def _load(form: Form) -> list[str]:
    type, (inside, outside) = form.type, _places(form.type)
    lines = [_access_rules(form.op)]
    for at in inside:
        bits = sum(byte << 8 * index for index, byte in enumerate(_CONTENTS[at : at + type.size]))
        lines.append(f";! run {name_of(form)}({at}) => {spelled([bits], [type], True)}")
    lines += (
        f";! run {name_of(form)}({at}) => {failed(form, 'bounds', 'ub')}" for at in dict.fromkeys(outside)
    )
    return lines + function(form, f"(%p: {_RAM}) -> {type}", f"%v = {form} %p", "ret %v")


def _store(form: Form) -> list[str]:
    type, (inside, outside) = form.type, _places(form.type)
    value, written = spelled([_STORED & type.mask], [type]), _STORED.to_bytes(8, "little")[: type.size]
    lines = [_access_rules(form.op)]
    for at in inside:
        after = _CONTENTS[:at] + written + _CONTENTS[at + type.size :]
        lines += (
            f";! run {name_of(form)}({at}, {value}) => void",
            f";! bytes @ram at 0 => bytes {after.hex()}",
        )
    for at in dict.fromkeys(outside):
        lines.append(f";! run {name_of(form)}({at}, {value}) => {failed(form, 'bounds', 'ub')}")
    return lines + function(form, f"(%p: {_RAM}, %v: {type})", f"{form} %v, %p", "ret")


def _phi(form: Form) -> list[str]:
    type = form.type
    first, second = _STORED & type.mask, ~_STORED & type.mask
    arms = spelled((first, second), (type, type))
    return [
        "; rules: control.phi",
        f";! run {name_of(form)}(1, {arms}) => {spelled([first], [type], True)}",
        f";! run {name_of(form)}(0, {arms}) => {spelled([second], [type], True)}",
        *function(
            form,
            f"(%c: i1, %a: {type}, %b: {type}) -> {type}",
            *("br %c, join, other", "other:", "br join"),
            *("join:", f"%r = {form} [%a, entry], [%b, other]", "ret %r"),
        ),
    ]


def _switch(form: Form) -> list[str]:
    """A case gives its place in the list, from 1, and the default gives 0."""
    type = form.type
    values = [bits for (bits,) in integers.singles(form)]
    cases = values[::2]
    lines = ["; rules: control.switch"]
    for bits in values:
        place = cases.index(bits) + 1 if bits in cases else 0
        lines.append(f";! run {name_of(form)}({spelled([bits], [type])}) => {place}")
    listed = ", ".join(f"{spelled([bits], [type])}: case{place}" for place, bits in enumerate(cases, 1))
    blocks = (line for place in range(len(cases) + 1) for line in (f"case{place}:", f"ret {place}"))
    return lines + function(form, f"(%x: {type}) -> i32", f"{form} %x, case0 [{listed}]", *blocks)


def _compare(form: Form) -> list[str]:
    type = form.type
    lines = [f"; rules: {'call.index' if type is CODE else 'space.pointers'} int.compare"]
    for a, b in ((0, 0), (1, 2), (2, 1), (I64.mask, 1), (1, I64.mask), (1 << 32, 0)):
        holds = integers.compare(Form(form.op, I64), a, b)
        lines.append(f";! run {name_of(form)}({spelled((a, b), (type, type))}) => {holds}")
    return lines + function(form, f"(%a: {type}, %b: {type}) -> i1", f"%r = {form} %a, %b", "ret %r")


def _forms(opcode: Opcode, *types: Type) -> list[Form]:
    return [Form(op, type) for op in opcode.ops for type in types if opcode.accepts(type)]


def movement_cases() -> Iterator[dict[str, str]]:
    for stem, make, forms, definitions in (
        ("memory/load", _load, _forms(table.LOAD, *NUMBERS, _RAM, CODE), _SPACE),
        (
            "memory/store",
            _store,
            _forms(table.STORE, *NUMBERS, _RAM, CODE),
            _SPACE,
        ),
        ("control/phi", _phi, _forms(table.PHI, *NUMBERS), ()),
        ("control/switch", _switch, _forms(table.SWITCH, *INTEGERS), ()),
        ("spaces/icmp", _compare, _forms(table.ICMP, _RAM), _SPACE[:1]),
        ("calls/icmp", _compare, _forms(table.ICMP, CODE), ()),
    ):
        yield split_by_features(stem, ((form, make(form)) for form in forms), definitions)
