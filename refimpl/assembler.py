"""keystone behind a checking wrapper.

keystone silently drops a malformed statement, truncates an immediate or a displacement that does
not fit, reads `10` as hexadecimal in some states, and exits the process on `mov ah, sil`. So every
statement must match a small grammar, every number is range-checked and written in hexadecimal, and
the count of assembled statements is compared.

keystone never sees a label. It assembles one statement at a time, which makes its answers worth
remembering. A number that varies without end, such as a home's offset or the distance to a label,
is a field at the end of a remembered statement, and is filled in here. So every offset is known as
soon as its statement is written, and time is linear.
"""

import re
import threading
from functools import cache, lru_cache
from typing import Any

from assay.spec.errors import ToolError


class AssemblyError(Exception):
    """A statement that keystone would get wrong, or refuses. It is a bug in a template."""


_REGISTER_BITS = {
    name: bits
    for bits, names in {
        8: "al bl cl dl sil dil r8b r9b",
        16: "ax bx cx dx si di r8w r9w",
        32: "eax ebx ecx edx esi edi r8d r9d",
        64: "rax rbx rcx rdx rsi rdi rbp rsp r8 r9 r10 r11",
        128: "xmm0 xmm1 xmm2",
    }.items()
    for name in names.split()
}
_SIZE_BITS = {"byte": 8, "word": 16, "dword": 32, "qword": 64}
_STATEMENT = re.compile(r"(?:rep )?[a-z][a-z0-9]*(?: (.+))?")
_NUMBER = re.compile(r"-?\b[0-9]+\b")
_MEMORY = re.compile(
    r"(?:(byte|word|dword|qword) ptr )?\[(r\w+)(?: \+ (r\w+)(?:\*[48])?)?(?: \+ (-?[0-9]+))?\]"
)
_COUNTED = frozenset(("shl", "shr", "sar", "rol", "ror", "bt", "btc", "btr", "bts", "roundss", "roundsd"))
_SIGNED_32 = range(-(1 << 31), 1 << 31)
_FIELD = 0x7654_3210  # far enough for a jump to need all 32 bits
_lock = threading.Lock()


@cache
def _keystone() -> Any:
    try:
        import keystone
    except ImportError as error:
        raise ToolError(
            f"the reference compiler needs keystone-engine, which cannot be imported here ({error}); "
            "it has wheels for x86 hosts only, and the other engines work without it"
        ) from None
    return keystone.Ks(keystone.KS_ARCH_X86, keystone.KS_MODE_64)


def _immediates(mnemonic: str, first: str, bits: int) -> range:
    """Those that survive in an instruction whose first operand has so many bits."""
    if mnemonic in _COUNTED:
        return range(min(bits, 64))
    if mnemonic == "movabs" and first in _REGISTER_BITS:
        return range(1 << 64)
    return _SIGNED_32 if bits == 64 else range(-(1 << bits) // 2, 1 << bits) if bits else range(0)


def _check(statement: str) -> None:
    parsed = _STATEMENT.fullmatch(statement)
    if not parsed:
        raise AssemblyError(f"`{statement}` is not one statement")
    mnemonic, operands = statement.split()[0], parsed[1].split(", ") if parsed[1] else []
    widths: list[int] = []
    for operand in operands:
        if operand in _REGISTER_BITS:
            widths.append(_REGISTER_BITS[operand])
        elif memory := _MEMORY.fullmatch(operand):
            size, base, index, displacement = memory.groups()
            if _REGISTER_BITS.get(base) != 64 or _REGISTER_BITS.get(index or base) != 64:
                raise AssemblyError(f"`{statement}` has an unknown register in its address")
            if int(displacement or 0) not in _SIGNED_32:
                raise AssemblyError(f"the displacement of `{statement}` does not fit")
            widths.append(_SIZE_BITS.get(size, 0))
        elif not _NUMBER.fullmatch(operand):
            raise AssemblyError(f"`{statement}` has an unknown operand")
        elif not widths or int(operand) not in _immediates(mnemonic, operands[0], widths[0]):
            raise AssemblyError(f"the immediate of `{statement}` does not fit")


def _assemble(text: str) -> bytes:
    assembler = _keystone()
    try:
        with _lock:
            code, count = assembler.asm(text, 0, as_bytes=True)
    except Exception as error:
        raise AssemblyError(f"keystone refuses `{text}`: {error}") from None
    if not code or count != 1 + text.startswith("rep "):  # a prefix counts as a statement
        raise AssemblyError(f"keystone dropped `{text}`")
    return bytes(code)


@lru_cache(maxsize=1 << 12)
def encode(statement: str) -> bytes:
    """One statement in Intel syntax, with decimal numbers and displacements written `+ N` or `+ -N`."""
    _check(statement)
    return _assemble(_NUMBER.sub(lambda number: hex(int(number[0])), statement).replace("+ -", "- "))


@cache
def _before_number(shape: str) -> tuple[bytes, int]:
    """The bytes of a statement up to the number that ends it, and that number's size."""
    size = 8 if shape.startswith("movabs ") else 4
    marker = _FIELD << 8 * (size - 4)
    code = encode(shape.format(marker))
    if int.from_bytes(code[-size:], "little") != marker:
        raise AssemblyError(f"`{shape}` does not end in its number")
    return code[:-size], size


@cache
def _before_distance(instruction: str) -> bytes:
    """The bytes of `jcc`, `jmp`, `call` or `lea REGISTER` up to the distance that ends it."""
    is_lea = instruction.startswith("lea ")
    code = _assemble(f"{instruction}, [rip + {_FIELD:#x}]" if is_lea else f"{instruction} {_FIELD:#x}")
    if int.from_bytes(code[-4:], "little") != _FIELD - (0 if is_lea else len(code)):
        raise AssemblyError(f"`{instruction}` does not end in a 32-bit distance")
    return code[:-4]


class Label:
    __slots__ = ("offset",)

    def __init__(self) -> None:
        self.offset: int | None = None


class Assembler:
    def __init__(self) -> None:
        _keystone()
        self._code = bytearray()
        self._references: list[tuple[int, Label]] = []  # where each field ends, and its target

    @property
    def offset(self) -> int:
        return len(self._code)

    def emit(self, *statements: str) -> None:
        for statement in statements:
            self._code += encode(statement)

    def emit_with(self, shape: str, number: int) -> None:
        """A statement with a signed number in place of `{}`: 64 bits for `movabs`, and otherwise 32."""
        code, size = _before_number(shape)
        try:
            self._code += code + number.to_bytes(size, "little", signed=True)
        except OverflowError:
            raise AssemblyError(f"the number of `{shape.format(number)}` does not fit") from None

    def refer(self, instruction: str, target: Label) -> None:
        """A jump, a call, or `lea REGISTER`, to a label."""
        self._code += _before_distance(instruction) + bytes(4)
        self._references.append((len(self._code), target))

    def place(self, label: Label) -> None:
        if label.offset is not None:
            raise AssemblyError("a label is placed twice")
        label.offset = len(self._code)

    def finish(self) -> bytes:
        for end, target in self._references:
            if target.offset is None:
                raise AssemblyError("a label was never placed")
            self._code[end - 4 : end] = (target.offset - end).to_bytes(4, "little", signed=True)
        return bytes(self._code)
