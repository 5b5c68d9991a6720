"""One statement of LLVM's canonical text, and the types, attributes and constants in it."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Mapping
from typing import TypeVar

from assay.bridges.llvm.read import types
from assay.bridges.llvm.read.metadata import Metadata
from assay.bridges.llvm.read.syntax import Instruction, Local, Operand, Special, Symbol
from assay.bridges.llvm.read.types import (
    Array,
    DataLayout,
    Float,
    Int,
    Other,
    Struct,
    Type,
    Unmodelled,
    Vector,
)
from assay.spec.semantics import ieee

T = TypeVar("T")

TOKEN = re.compile(r';.*|[c%@!$]?"[^"]*"|[%@!#$]?[-\w.$+]+|\S')
CASTS = frozenset((
    "trunc", "zext", "sext", "fptrunc", "fpext", "fptoui", "fptosi", "uitofp", "sitofp", "ptrtoint",
    "ptrtoaddr", "inttoptr", "bitcast", "addrspacecast",
))  # fmt: skip
_EXPRESSIONS = CASTS | {
    "getelementptr",
    "add",
    "sub",
    "xor",
    "extractelement",
    "insertelement",
    "shufflevector",
}
_LITERALS: dict[str, int | Special] = {"true": 1, "false": 0, "null": Special.ZERO}
_LITERALS |= {each.value: each for each in Special}
_VALUES = {
    *_EXPRESSIONS,
    *_LITERALS,
    "splat",
    "asm",
    "none",
    "blockaddress",
    "dso_local_equivalent",
    "no_cfi",
}
_TYPE = re.compile(
    r"i\d+|ptr|void|half|b?float|double|(x86|ppc)_(fp\d+|amx)|fp128|label|metadata|token|target"
)
_FLAG = re.compile(
    r"nuw|nsw|nusw|exact|disjoint|nneg|samesign|inbounds|volatile|atomic|weak|inalloca|swifterror|fast|nnan|ninf"
    r"|nsz|arcp|contract|afn|reassoc|eq|ne|[su][lg][te]|[ou](eq|ne|[lg][te])|ord|uno"
)
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}


def unescaped(text: str) -> bytes:
    """The bytes of a string, given without its quotes."""
    return re.sub(
        rb"\\(\\|[0-9A-Fa-f]{2})",
        lambda match: b"\\" if match[1] == b"\\" else bytes.fromhex(match[1].decode()),
        text.encode(),
    )


def _float_bits(text: str, type: Float) -> int:
    if text[:3] in ("0xH", "0xR"):
        return int(text[3:], 16)
    bits = int(text, 16) if text.startswith("0x") else int.from_bytes(struct.pack(">d", float(text)))
    if type.bits == 64:
        return bits
    if ieee.is_nan(bits, 64):
        return bits >> 63 << 31 | type.infinity | bits >> 29 & 0x7F_FFFF
    return ieee.convert(bits, 64, 32)


class Definitions:
    """What a statement can refer to: the text of each named type, group of attributes and metadata node."""

    def __init__(self, layout: DataLayout, texts: Mapping[str, str]) -> None:
        self.layout = layout
        self.texts = texts
        self.metadata = Metadata(texts)
        self.types: dict[str, Type] = {}


class Tokens:
    """The text is valid, so whatever is unexpected is a construct that has no model."""

    def __init__(self, text: str, definitions: Definitions) -> None:
        self._tokens = [each for each in TOKEN.findall(text) if each[0] != ";"]
        self._at = 0
        self.definitions = definitions

    def peek(self, ahead: int = 0) -> str:
        return self._tokens[self._at + ahead] if self._at + ahead < len(self._tokens) else ""

    def take(self) -> str:
        if not (token := self.peek()):
            raise Unmodelled("this syntax")
        self._at += 1
        return token

    def accept(self, token: str) -> bool:
        found = self.peek() == token
        self._at += found
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise Unmodelled(f"`{self.peek()}`")

    def listed(self, item: Callable[[], T]) -> list[T]:
        """Between any brackets."""
        closer, items = _CLOSERS[self.take()], list[T]()
        while not self.accept(closer):
            items.append(item())
            self.accept(",")
        return items

    def parenthesised(self) -> str:
        start, depth = self._at, 0
        while depth := depth + {"(": 1, ")": -1}.get(self.take(), 0):
            pass
        return " ".join(self._tokens[start + 1 : self._at - 1])

    def flags(self) -> frozenset[str]:
        found = set()
        while _FLAG.fullmatch(self.peek()):
            found.add(self.take())
        return frozenset(found)

    def type(self) -> Type:
        if self.peek() == "{":
            return Struct(tuple(self.listed(self.type)))
        token = self.take()
        if token == "<" and self.peek() == "{":
            packed = Struct(tuple(self.listed(self.type)), True)
            self.expect(">")
            return packed
        if token in ("<", "["):
            scalable = self.accept("vscale") and self.accept("x")
            count, _, element, _ = int(self.take()), self.take(), self.type(), self.take()
            return (
                Other("<vscale x ...>") if scalable else (Vector if token == "<" else Array)(count, element)
            )
        if token[0] == "%":
            known = self.definitions.types
            if token not in known:
                known[token] = Tokens(self.definitions.texts[token], self.definitions).type()
            return known[token]
        if token == "target" or (token == "ptr" and self.accept("addrspace")):
            return Other(f"{'ptr addrspace' if token == 'ptr' else token}({self.parenthesised()})")
        if token[0] == "i":
            return Int(int(token[1:]))
        simple: dict[str, Type] = {"ptr": types.PTR, "void": types.VOID, **types.FLOATS}
        return simple.get(token) or Other(token)

    def attributes(self) -> dict[str, str]:
        found: dict[str, str] = {}
        while token := self.peek():
            if token[0] == "#":
                found |= Tokens(self.definitions.texts[self.take()], self.definitions).attributes()
            elif token[0] == '"':
                found[self.take()] = ""
                found[token] = self.take() if self.accept("=") else ""
            elif (
                not token[0].isalpha()
                or token[-1] == '"'
                or token in _VALUES
                or _TYPE.fullmatch(token)
                or token in ("to", "personality", "global", "constant", "alias", "ifunc")
            ):
                break
            elif self.accept("byval") or self.accept("sret"):
                (type,) = self.listed(self.type)
                found[token] = (
                    f"{self.definitions.layout.size(type)} {self.definitions.layout.alignment(type)}"
                )
            elif self.take() in ("align", "cc", "section", "gc", "partition") or self.accept("="):
                found[token] = self.take()
            else:
                found[token] = self.parenthesised() if self.peek() == "(" else ""
        return found

    def operand(self) -> Operand:
        return self.value(self.type())

    def argument(self) -> Operand:
        if (type := self.type()) == types.METADATA:
            words = []
            while self.peek() not in (",", ")"):
                words.append(self.parenthesised() if self.peek() == "(" else self.take())
            return Operand(type, " ".join(words))
        attributes = self.attributes()
        return Operand(type, self.value(type).value, attributes)

    def value(self, type: Type) -> Operand:
        if isinstance(type, Struct) and type.packed and self.accept("<"):
            fields = tuple(self.listed(self.operand))
            self.expect(">")
            return Operand(type, fields)
        if self.peek() in _CLOSERS:
            return Operand(type, tuple(self.listed(self.operand)))
        token = self.take()
        if token[0] in "%@":
            return Operand(type, (Local if token[0] == "%" else Symbol)(token[1:]))
        if token in _LITERALS:
            return Operand(type, _LITERALS[token])
        if token.startswith('c"'):
            return Operand(type, unescaped(token[2:-1]))
        if token == "splat" and isinstance(type, Vector):
            return Operand(type, tuple(self.listed(self.operand)) * type.count)
        if token in _EXPRESSIONS:
            return Operand(type, self._expression(token))
        if token[0].isalpha():
            raise Unmodelled(f"`{token}`")
        scalar = types.element_of(type)
        bits = _float_bits(token, scalar) if isinstance(scalar, Float) else int(token)
        return Operand(type, bits % (1 << self.definitions.layout.bits(type)))

    def _expression(self, opcode: str) -> Instruction:
        expression = Instruction(opcode, flags=self.flags())
        self.expect("(")
        if opcode == "getelementptr":
            expression.subject = self.type()
        while not self.accept(")"):
            if self.accept("to"):
                expression.subject = self.type()
            elif not self.accept(","):
                expression.operands.append(self.operand())
        return expression
