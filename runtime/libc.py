"""The functions of the C library that a program of LLVM IR needs a host for: output, and ending.

Arguments beyond the fixed ones come as the address of their 8-byte words.
"""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import IO

from assay.bridges.llvm.translate.linked_machine import HEADER
from assay.bridges.llvm.translate.program import MEMORY, STREAMS
from assay.spec.errors import ProgramExit, Unsupported
from assay.spec.ir.graph import Function
from assay.spec.ir.types import I32
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.data import Datum
from assay.spec.run.engine import Halt, Instance

_CONVERSION = re.compile(rb"%([-+ #0]*)(\*|\d*)(?:\.(\*|\d*))?(hh|h|ll|[ljztL]?)(.?)", re.DOTALL)
_BITS = {b"hh": 8, b"h": 16, b"": 32}
_OFFSET = (1 << 32) - 1


def _integer(flags: str, precision: int, kind: str, value: int) -> tuple[str, str]:
    """Its prefix and its digits."""
    digits = (
        "" if value == precision == 0 else format(abs(value), "d" if kind in "diu" else kind).zfill(precision)
    )
    if kind in "di":
        return "-" if value < 0 else "+" if "+" in flags else " " * (" " in flags), digits
    if kind == "o":
        return "0" * ("#" in flags and not digits.startswith("0")), digits
    return f"0{kind}" * ("#" in flags and kind != "u" and value != 0), digits


def _real(flags: str, precision: int, kind: str, value: float) -> tuple[str, str]:
    sign = "-" if math.copysign(1, value) < 0 else "+" if "+" in flags else " " * (" " in flags)
    return sign, f"%{'#' * ('#' in flags)}.{6 if precision < 0 else precision}{kind}" % abs(value)


class Libc:
    """It answers external calls. After it has ended a run, `fault` says what was undefined, if anything."""

    def __init__(self, streams: Mapping[str, IO[bytes]]) -> None:
        self._streams = {STREAMS[name]: stream for name, stream in streams.items()}
        self.fault = ""

    def _undefined(self, reason: str) -> Halt:
        self.fault = reason
        return Halt(TrapKind.BOUNDS)

    def _rest(self, address: int) -> memoryview:
        """The bytes from here to the end of the object, where the address says which that is."""
        memory, start, at = self._memory.view(), address >> 32, address & _OFFSET
        if not start:
            return memory[at:] if at >= 4 * HEADER else memory[:0]
        size, status = (
            struct.unpack_from("<IB", memory, start - HEADER) if HEADER <= start <= len(memory) else (0, 0)
        )
        return memory[at : start + size] if status & 1 and at >= start else memory[:0]

    def _read(self, address: int, size: int) -> bytes:
        if len(data := self._rest(address)[:size]) < size:
            raise self._undefined("the access is outside a live object")
        self._memory.read(address & _OFFSET, size)
        if self._memory.snapshot(address & _OFFSET, size).unknown:
            raise self._undefined("it is given poison")
        return bytes(data)

    def _string(self, address: int, most: int = -1) -> bytes:
        rest = self._rest(address)
        found = re.compile(rb"[^\0]*").match(rest if most < 0 else rest[:most])
        length = found.end() if found else 0
        return self._read(address, length + (length != most))[:length]

    def _converted(self, match: re.Match[bytes], places: Iterator[int]) -> bytes:
        def integer(bits: int, signed: bool) -> int:
            return int.from_bytes(self._read(next(places), bits // 8), "little", signed=signed)

        flags, kind = match[1].decode(), match[5].decode("latin-1")
        width = integer(32, True) if match[2] == b"*" else int(match[2] or 0)
        precision = -1 if match[3] is None else integer(32, True) if match[3] == b"*" else int(match[3] or 0)
        pads = "0" in flags and "-" not in flags and width > 0
        if not kind or kind not in "%diuoxXpcsfFeEgG" or match[4] == b"L" or (match[4] and kind in "cs"):
            raise Unsupported(
                f"the conversion {match[0].decode('ascii', 'replace')!r} of printf is not modelled"
            )
        if kind in "%cs":
            text = (
                b"%"
                if kind == "%"
                else bytes([integer(8, False)])
                if kind == "c"
                else self._string(integer(64, False), precision)
            )
        else:
            if kind in "fFeEgG":
                (value,) = struct.unpack("<d", self._read(next(places), 8))
                (prefix, digits), pads = _real(flags, precision, kind, value), pads and math.isfinite(value)
            elif kind == "p":
                prefix, digits = "", hex(address) if (address := integer(64, False)) else "(nil)"
            else:
                prefix, digits = _integer(
                    flags, precision, kind, integer(_BITS.get(match[4], 64), kind in "di")
                )
                pads = pads and precision < 0
            text = (prefix + digits.rjust(pads * (width - len(prefix)), "0")).encode()
        return text.ljust(abs(width)) if "-" in flags or width < 0 else text.rjust(width)

    def _formatted(self, template: int, arguments: int) -> bytes:
        places = count(arguments, 8)
        return _CONVERSION.sub(lambda match: self._converted(match, places), self._string(template))

    def _write(self, data: bytes, stream: int = STREAMS["stdout"]) -> int:
        if stream not in self._streams:
            raise self._undefined("the stream is neither stdout nor stderr")
        self._streams[stream].write(data)
        return len(data)

    def _print_into(self, address: int, size: int, text: bytes) -> int:
        data = text[: size - 1] + b"\0" if size else b""
        if len(self._rest(address)) < len(data):
            raise self._undefined("the access is outside a live object")
        self._memory.write(address & _OFFSET, data)
        return len(text)

    def _result(self, name: str, arguments: Sequence[int]) -> int:
        match name, *arguments:
            case (("exit" | "_exit" | "_Exit"), int(status)):
                raise ProgramExit(status & 0xFF)
            case (("abort" | "__assert_fail"), *_):
                raise Halt(TrapKind.USER)
            case "printf", int(template), int(rest):
                return self._write(self._formatted(template, rest))
            case "fprintf", int(stream), int(template), int(rest):
                return self._write(self._formatted(template, rest), stream)
            case "sprintf", int(buffer), int(template), int(rest):
                return self._print_into(buffer, _OFFSET, self._formatted(template, rest))
            case "snprintf", int(buffer), int(size), int(template), int(rest):
                return self._print_into(buffer, size, self._formatted(template, rest))
            case "puts", int(text):
                return self._write(self._string(text) + b"\n")
            case "fputs", int(text), int(stream):
                return min(self._write(self._string(text), stream), 1)
            case (("putchar" | "putc" | "fputc"), int(character), *_):
                self._write(bytes([character & 0xFF]), *arguments[1:2])
                return character & 0xFF
            case "fwrite", int(data), int(size), int(items), int(stream):
                return self._write(self._read(data, size * items), stream) // max(size, 1)
            case "fflush", _:
                for each in self._streams.values():
                    each.flush()
                return 0
            case "atoi", int(text):
                return (
                    int(found[0]) & I32.mask
                    if (found := re.match(rb"\s*[-+]?\d{1,20}", self._string(text)))
                    else 0
                )
        raise Unsupported(f"the program calls @{name}, which has no body and is not in Assay's C library")

    def __call__(self, instance: Instance, function: Function, args: Sequence[Datum]) -> Sequence[Datum]:
        self._memory = instance.memory(MEMORY)
        result = self._result(function.name, [each for each in args if isinstance(each, int)])
        return [result & type.mask for type in function.signature.results]
