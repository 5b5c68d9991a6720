"""What LLVM's attributes and metadata forbid, and which of them mean nothing for a run."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from enum import IntFlag

from assay.bridges.llvm.read.syntax import Attributes


class Effect(IntFlag):
    """What a call may do. *Other* memory is any that it does not reach through its arguments."""

    READS_OTHER = 1
    WRITES_OTHER = 2
    READS_INACCESSIBLE = 4
    WRITES_INACCESSIBLE = 8
    READS_ARGUMENTS = 16
    WRITES_ARGUMENTS = 32
    FREES = 64
    SYNCHRONISES = 128
    RECURSES = 256
    UNWINDS = 512
    HALTS = 1024  # it neither returns nor unwinds
    TOUCHES_FRAME = 2048  # the caller's `alloca`s


class Use(IntFlag):
    """What may be done with a pointer. Among a pointer's limits, the last two only say where it came from."""

    READ = 1
    WRITE = 2
    CAPTURE = 4
    RETURN = 8
    ADDRESS = 16
    NULLNESS = 32  # a comparison with `null`
    FROM_ARGUMENT = 64
    NOALIAS = 0xFF00  # the number of the parameter, from 1; all ones for any that has escaped


WRITES = Effect.WRITES_OTHER | Effect.WRITES_INACCESSIBLE | Effect.WRITES_ARGUMENTS
READS = Effect.READS_OTHER | Effect.READS_INACCESSIBLE | Effect.READS_ARGUMENTS
CHECKED_BY_POINTER = Effect.TOUCHES_FRAME | Effect.READS_ARGUMENTS | Effect.WRITES_ARGUMENTS
ACCESSES = Use.READ | Use.WRITE
ANY_USE = ACCESSES | Use.CAPTURE | Use.RETURN | Use.ADDRESS
_FORBIDS = {
    "nofree": Effect.FREES,
    "nosync": Effect.SYNCHRONISES,
    "norecurse": Effect.RECURSES,
    "nocallback": Effect.RECURSES,
    "nounwind": Effect.UNWINDS,
    "willreturn": Effect.HALTS,
}
_LIMITS = {"readonly": Use.WRITE, "writeonly": Use.READ, "readnone": Use.READ | Use.WRITE}
ON_VALUES = frozenset(
    ("noundef", "nonnull", "align", "range", "nofpclass", "dereferenceable", "dereferenceable_or_null")
)
ABI = re.compile(r"zeroext|signext|noext|inreg|sret|byval|nest|swiftself|swiftasync|cc|\w+cc")
_MODELLED = {*_FORBIDS, *_LIMITS, *ON_VALUES, "memory", "captures", "noreturn", "mustprogress"}
_MODELLED.remove("nofree")  # it has no model on a parameter
_HARMLESS = re.compile(
    r"alignstack|alwaysinline|builtin|cold|convergent|disable_sanitizer_instrumentation|fn_ret_thunk_extern|hot"
    r"|inlinehint|jumptable|minsize|nobuiltin|nocf_check|noduplicate|noimplicitfloat|noinline|nomerge|nonlazybind"
    r"|noprofile|skipprofile|noredzone|nosanitize_\w+|optdebug|optforfuzzing|optnone|optsize|safestack|sanitize_\w+"
    r"|shadowcallstack|speculative_load_hardening|ssp\w*|strictfp|uwtable|vscale_range|immarg|elementtype"
    r"|private|internal|available_externally|linkonce\w*|weak\w*|dso_\w+|hidden|protected|dll\w+|comdat|section"
    r"|partition|(local_)?unnamed_addr"
)
_CHANGES_FLOATS = re.compile(
    r'"(denormal-fp-math.*|(no-nans|no-infs|no-signed-zeros|unsafe|approx-func)-fp-math)"'
)
HARMLESS_METADATA = frozenset((
    "dbg", "prof", "llvm.loop", "srcloc", "annotation", "nosanitize", "unpredictable", "nontemporal",
    "DIAssignID", "heapallocsite", "pcsections", "make.implicit", "irr_loop",
))  # fmt: skip


def _forbidden_accesses(memory: str) -> Effect:
    modes = {place.strip(): mode for place, _, mode in (part.rpartition(":") for part in memory.split(","))}
    forbidden = Effect(0)
    for places, reads, writes in (
        (("", "errnomem"), Effect.READS_OTHER, Effect.WRITES_OTHER),
        (("inaccessiblemem",), Effect.READS_INACCESSIBLE, Effect.WRITES_INACCESSIBLE),
        (("argmem",), Effect.READS_ARGUMENTS, Effect.WRITES_ARGUMENTS),
    ):
        allowed = "".join(modes.get(place, modes.get("", "none")) for place in places)
        forbidden |= reads * ("read" not in allowed) | writes * ("write" not in allowed)
    return forbidden


def forbidden_effects(*groups: Attributes) -> Effect:
    """By all of these attributes of functions or calls, with what follows from them."""
    forbidden = Effect(0)
    for attributes in groups:
        forbidden |= _forbidden_accesses(attributes.get("memory", "readwrite"))
        for name in attributes.keys() & _FORBIDS:
            forbidden |= _FORBIDS[name]
    if WRITES in forbidden:
        forbidden |= Effect.FREES | Effect.SYNCHRONISES * (READS in forbidden)
        forbidden |= Effect.HALTS * any("mustprogress" in each for each in groups)
    return forbidden


def forbidden_uses(groups: Sequence[Attributes], effects: Effect) -> Use:
    """Of a pointer with these attributes, in a function that may not have these effects."""
    forbidden = Use(
        Use.READ * (Effect.READS_ARGUMENTS in effects) | Use.WRITE * (Effect.WRITES_ARGUMENTS in effects)
    )
    for attributes in groups:
        for name in attributes.keys() & _LIMITS:
            forbidden |= _LIMITS[name]
        otherwise, _, by_return = attributes.get("captures", "address, provenance").partition("ret")
        forbidden |= Use.CAPTURE * ("provenance" not in otherwise)
        forbidden |= Use.RETURN * ("provenance" not in (by_return or otherwise))
        forbidden |= Use.ADDRESS * (not re.search(r"address\b", otherwise + by_return))
        forbidden |= Use.NULLNESS * ("address" not in otherwise + by_return)
    return forbidden


def unmodelled(attributes: Attributes, *handled: str) -> Iterator[str]:
    """Each that may change what a run means and has no model, as it is spelt."""
    for name, argument in attributes.items():
        if name[0] == '"':
            floats = _CHANGES_FLOATS.fullmatch(name) and argument not in ('"false"', '"ieee"', '"ieee,ieee"')
            if floats or (name == '"alloc-family"' and argument != '"malloc"'):
                yield f"{name}={argument}"
        elif (
            "read_provenance" in argument
            or "errnomem" in argument
            or not (name in _MODELLED or name in handled or _HARMLESS.fullmatch(name) or ABI.fullmatch(name))
        ):
            yield f"{name}({argument})" if argument else name


def abi(*groups: Attributes) -> frozenset[tuple[str, str]]:
    """Those that say how values are passed. A type's name is no part of that."""
    named = ((name, argument) for each in groups for name, argument in each.items() if ABI.fullmatch(name))
    return frozenset((name, "" if name == "sret" else argument) for name, argument in named)


def numbers(argument: str) -> list[int]:
    """Those in the argument of an attribute or of metadata."""
    words = argument.replace("true", "1").replace("false", "0")
    return [int(each) for each in re.findall(r"(?<![\w-])-?\d+", words)]
