"""An image as assembly text. It works from the bytes and the symbols alone, so it serves any compiler's."""

from collections.abc import Iterator
from itertools import pairwise

import iced_x86 as iced

from assay.spec.abi.image import FIRST_SITE, Image, Symbol

_DATA_ROW = 16


def instructions(image: Image, symbol: Symbol) -> list[iced.Instruction]:
    """Each one's `ip` is its offset in the image."""
    return list(iced.Decoder(64, image.code[symbol.offset : symbol.offset + symbol.size], ip=symbol.offset))


def _formatter() -> iced.Formatter:
    formatter = iced.Formatter(iced.FormatterSyntax.INTEL)
    formatter.hex_prefix, formatter.hex_suffix, formatter.uppercase_hex = "0x", "", False
    formatter.space_after_operand_separator = formatter.signed_immediate_operands = True
    formatter.branch_leading_zeros = formatter.show_branch_size = False
    return formatter


def _traps(image: Image, code: list[iced.Instruction]) -> Iterator[tuple[int, str]]:
    """The stubs among these instructions."""
    for first, second in pairwise(code):
        sets_status = first.code == iced.Code.MOV_R32_IMM32 and first.op0_register == iced.Register.EAX
        if sets_status and second.is_jmp_near and 0 <= first.immediate32 - FIRST_SITE < len(image.trap_sites):
            kind, location = image.trap_sites[first.immediate32 - FIRST_SITE]
            yield first.ip, f"trap {kind}" + (f" at {location}" if location else "")


def listing(image: Image) -> str:
    """One line for each instruction: its offset, its text, and what a jump or a call leads to."""
    decoded = {symbol: instructions(image, symbol) for symbol in image.symbols if not symbol.is_data}
    names = {symbol.offset: symbol.name for symbol in image.symbols}
    for symbol, code in decoded.items():
        if symbol.name == "cold":
            names.update(_traps(image, code))
    formatter = _formatter()
    lines = []
    for symbol in image.symbols:
        lines.append(f"{symbol.name}:")
        end = symbol.offset + symbol.size
        for at in range(symbol.offset, end, _DATA_ROW) if symbol.is_data else ():
            lines.append(f"  {at:05x}  {image.code[at : min(at + _DATA_ROW, end)].hex(' ')}")
        for each in decoded.get(symbol, ()):
            jumps = each.op0_kind == iced.OpKind.NEAR_BRANCH64 and each.near_branch_target in names
            text = formatter.format(each)
            remark = " ".join(names[each.near_branch_target].split()) if jumps else ""
            lines.append(f"  {each.ip:05x}  {text:<24} ; {remark}" if remark else f"  {each.ip:05x}  {text}")
        lines.append("")
    return "\n".join(lines)
