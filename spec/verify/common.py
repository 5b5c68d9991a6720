"""Checks that several parts of the verifier make."""

from assay.spec.diagnostics import Fault, shown
from assay.spec.ir.location import Location, Locations
from assay.spec.ir.module import Module
from assay.spec.ir.types import Kind, Signature, Type, spell_symbol
from assay.spec.text.literals import spells_payloads
from assay.spec.text.tokens import check_name

LAST_LINE = (1 << 32) - 1


def position(locations: Locations) -> Location | None:
    """A fault in the IR is shown at its place in the input, rather than in a front end's source."""
    return min(locations, key=lambda each: each.declared, default=None)


def check_locations(locations: Locations) -> None:
    for location in locations:
        if location.declared:
            check_name(location.file)
            if not all(type(each) is int and 0 <= each <= LAST_LINE for each in location[1:3]):
                raise Fault("literal-range", f"a line or column is from 0 to {LAST_LINE}", "!")


def check_value_type(module: Module, type: object) -> None:
    if not isinstance(type, Type) or type.kind is Kind.OTHER or type.kind is Kind.FLOW:
        raise Fault("illegal-type", f"no value that is kept or passed has the type {type}")
    if type.kind is Kind.SPACE and type.space not in module.spaces:
        spelled = spell_symbol(type.space)
        raise Fault("undefined-symbol", f"there is no space {shown(spelled)}", spelled)


def check_signature(module: Module, signature: Signature) -> None:
    if not (isinstance(signature, Signature) and all(isinstance(each, tuple) for each in signature)):
        raise Fault("malformed-graph", "a signature is a tuple of parameter types and one of result types")
    for type in (*signature.params, *signature.results):
        check_value_type(module, type)


def check_payload(module: Module, payload: bytes, type: Type | None) -> None:
    if type is not None:
        check_value_type(module, type)
        if not spells_payloads(type) or len(payload) % type.size:
            raise Fault("illegal-type", f"{len(payload)} bytes cannot be given as {type}")


def check_size(size: object, most: int, what: str) -> None:
    if type(size) is not int or size < 0:
        raise Fault("literal-range", f"the size of {what} is a whole number that is not negative")
    if size > most:
        raise Fault("size-limit", f"{what} may have at most {most} bytes")
