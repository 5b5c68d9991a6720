"""An image as Intel-syntax assembly, with symbols, labels for the targets of jumps, and data as bytes."""

from collections.abc import Iterator

from iced_x86 import Decoder, Formatter, FormatterSyntax, Instruction, MemorySizeOptions, OpKind

from assay.spec.abi.image import Image, Symbol
from assay.spec.ir.types import spell_name

_ROW = 16


def _formatter() -> Formatter:
    formatter = Formatter(FormatterSyntax.INTEL)
    formatter.hex_prefix, formatter.hex_suffix = "0x", ""
    formatter.uppercase_hex = formatter.branch_leading_zeros = False
    formatter.space_after_operand_separator = True
    formatter.memory_size_options = MemorySizeOptions.DEFAULT
    return formatter


def _target(instruction: Instruction) -> int | None:
    return instruction.near_branch_target if instruction.op0_kind == OpKind.NEAR_BRANCH64 else None


def _data(image: Image, symbol: Symbol) -> Iterator[str]:
    end = symbol.offset + symbol.size
    for at in range(symbol.offset, end, _ROW):
        yield f"  {at:6x}  db " + ", ".join(f"{byte:#04x}" for byte in image.code[at : min(at + _ROW, end)])


def disassemble(image: Image) -> str:
    decoded = {
        symbol: list(Decoder(64, image.code[symbol.offset : symbol.offset + symbol.size], ip=symbol.offset))
        for symbol in image.symbols
        if not symbol.is_data
    }
    targets = {_target(each) for instructions in decoded.values() for each in instructions}
    labels = {at: f".L{at:x}" for at in targets if at is not None}
    labels.update((symbol.offset, spell_name(symbol.name)) for symbol in image.symbols)
    formatter = _formatter()
    lines = []
    for symbol in image.symbols:
        lines.append(f"{spell_name(symbol.name)}:")
        if symbol.is_data:
            lines += _data(image, symbol)
        for instruction in decoded.get(symbol, ()):
            at, target = instruction.ip, _target(instruction)
            if at in labels and at != symbol.offset:
                lines.append(f"{labels[at]}:")
            if target is None:
                lines.append(f"  {at:6x}  {formatter.format(instruction)}")
            else:
                lines.append(f"  {at:6x}  {formatter.format_mnemonic(instruction)} {labels[target]}")
        lines.append("")
    return "\n".join(lines)
