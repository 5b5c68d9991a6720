"""From a path to text, and the `;! reject` lines, which must be found even in a file that is invalid."""

import codecs
import os
import re
import sys

from assay.spec import limits
from assay.spec.errors import Diagnostic, InvalidInput
from assay.spec.ir.location import Location

_CHUNK = 1 << 20
_REJECT = re.compile(r"(\s*);!\s*reject\s+([^\s;]+)")


def _refusal(code: str, message: str, filename: str) -> InvalidInput:
    return InvalidInput([Diagnostic(code, message, Location(filename, 1, 1))])


def check_size(size: int, filename: str) -> None:
    if size > limits.FILE_BYTES:
        raise _refusal("file-too-large", f"the input is larger than {limits.FILE_BYTES >> 20} MiB", filename)


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """`-` is standard input. An endless stream is refused as soon as it passes the limit."""
    name = os.fspath(path)
    shown = "<stdin>" if name == "-" else name
    data = bytearray()
    try:
        stream = sys.stdin.buffer if name == "-" else open(name, "rb")  # noqa: SIM115
        try:
            while chunk := stream.read(_CHUNK):
                check_size(len(data) + len(chunk), shown)
                data += chunk
        finally:
            if name != "-":
                stream.close()
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else None
        raise _refusal("unreadable", f"cannot read the file: {reason or error}", shown) from None
    return bytes(data)


def split_lines(text: str) -> list[str]:
    """Only LF, CRLF and CR end a line: a comment may hold any other separator."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n")


def decode_source(data: bytes, filename: str) -> str:
    encoding = "UTF-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "UTF-8"
    if b"\0" in (data[:4] if encoding == "UTF-8" else b"") or data.startswith(codecs.BOM_UTF32_LE):
        message = "the file is binary, UTF-32, or UTF-16 without a byte-order mark; save it as UTF-8"
        raise _refusal("encoding", message, filename)
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        before = split_lines(data[: error.start].decode(encoding, "replace"))
        line = split_lines(data[: error.start + 400].decode(encoding, "replace"))[len(before) - 1]
        where = Location(filename, len(before), len(before[-1]) + 1)
        message = f"the byte {data[error.start]:#04x} is not valid {encoding} here; save the file as UTF-8"
        raise InvalidInput([Diagnostic("encoding", message, where, line)]) from None


def expected_rejections(text: str, filename: str = "<text>") -> list[tuple[str, Location]]:
    if "reject" not in text:
        return []
    matches = enumerate(map(_REJECT.match, split_lines(text)), 1)
    return [(match[2], Location(filename, line, len(match[1]) + 1)) for line, match in matches if match]
