"""From a path to text, and the `;! reject` lines, which must be found even in a file that is invalid."""

import json
import os
import re
import sys
from contextlib import nullcontext

from assay.spec import limits
from assay.spec.errors import Diagnostic, InvalidInput
from assay.spec.ir.location import Location

_REJECT = re.compile(r"(\s*);!\s*reject\s+([^\s;]+)")


def _refusal(code: str, message: str, filename: str) -> InvalidInput:
    return InvalidInput([Diagnostic(code, message, Location(filename, 1, 1))])


def check_size(size: int, filename: str) -> None:
    if size > limits.FILE_BYTES:
        raise _refusal("file-too-large", f"the input is larger than {limits.FILE_BYTES >> 20} MiB", filename)


def shown_path(path: str | os.PathLike[str]) -> str:
    return "<stdin>" if os.fspath(path) == "-" else os.fspath(path)


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """`-` is standard input. An endless stream is refused as soon as it passes the limit."""
    try:
        with nullcontext(sys.stdin.buffer) if os.fspath(path) == "-" else open(path, "rb") as stream:
            data = stream.read(limits.FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else None
        raise _refusal("unreadable", f"cannot read the file: {reason or error}", shown_path(path)) from None
    check_size(len(data), shown_path(path))
    return data


def split_lines(text: str) -> list[str]:
    """Only LF, CRLF and CR end a line: a comment may hold any other separator."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n")


def decode_source(data: bytes, filename: str) -> str:
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        before = split_lines(error.object[: error.start].decode(encoding, "replace"))
        line = split_lines(error.object[: error.start + 400].decode(encoding, "replace"))[len(before) - 1]
        where = Location(filename, len(before), len(before[-1]) + 1)
        message = f"the byte {error.object[error.start]:#04x} is not valid here; save the file as UTF-8"
        raise InvalidInput([Diagnostic("encoding", message, where, line)]) from None


def read_text(path: str | os.PathLike[str]) -> str:
    return decode_source(read_bytes(path), shown_path(path))


def expected_rejections(text: str, filename: str = "<text>") -> list[tuple[str, Location]]:
    if "reject" not in text:
        return []
    matches = enumerate(map(_REJECT.match, split_lines(text)), 1)
    return [(match[2], Location(filename, line, len(match[1]) + 1)) for line, match in matches if match]
