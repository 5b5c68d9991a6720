"""What a program is given: arguments, an environment, directories and the standard streams."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Mapping
from typing import IO, TypeAlias

Text: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
StandardStream: TypeAlias = int | IO[bytes] | io.IOBase | None


def _encoded(text: Text, what: str) -> bytes:
    if not isinstance(text, str | bytes | os.PathLike):
        raise TypeError(f"{what} is a string, bytes or a path, not {text!r}")
    data = os.fsencode(text)
    if b"\0" in data:
        raise ValueError(f"{what} cannot hold a NUL, as {text!r} does")
    return data


def _variable(name: Text, value: Text) -> bytes:
    key = _encoded(name, "the name of a variable")
    if not key or b"=" in key:
        raise ValueError(f"{name!r} cannot be the name of a variable")
    return key + b"=" + _encoded(value, "the value of a variable")


def _pairs(mapping: Mapping[str, Text] | None, expected: str) -> Iterable[tuple[str, Text]]:
    if not isinstance(mapping, Mapping | None):
        raise TypeError(f"{expected}, not {mapping!r}")
    return (mapping or {}).items()


def _stream(stream: StandardStream, name: str, method: str) -> StandardStream:
    is_descriptor = type(stream) is int and stream >= 0
    is_binary_file = hasattr(stream, method) and not isinstance(stream, io.TextIOBase)
    if not (stream is None or is_descriptor or is_binary_file):
        raise TypeError(f"`{name}` is a binary file object, a descriptor or None, not {stream!r}")
    return stream


class Wasi:
    """What a WASI program is given. Each instance that is made with it has descriptors of its own.

    `args` begins with the program's name. `dirs` maps the names that the program sees to directories of
    the host. A stream is a binary file object, a descriptor of the host, or None for a closed one, and
    `stdin` may also be bytes.
    """

    def __init__(
        self,
        args: Iterable[Text] = ("program",),
        *,
        env: Mapping[str, Text] | None = None,
        dirs: Mapping[str, Text] | None = None,
        stdin: StandardStream | bytes = 0,
        stdout: StandardStream = 1,
        stderr: StandardStream = 2,
    ) -> None:
        if isinstance(args, str | bytes):
            raise TypeError(f"`args` is a list of strings, not {args!r}")
        self._args = [_encoded(each, "an argument") for each in args]
        self._environment = [_variable(*each) for each in _pairs(env, "`env` maps names to values")]
        self._directories = [
            (_encoded(guest, "the name of a directory"), os.fsdecode(_encoded(host, "a directory")))
            for guest, host in _pairs(dirs, "`dirs` maps the program's names to the host's directories")
        ]
        self._streams = (
            stdin if isinstance(stdin, bytes) else _stream(stdin, "stdin", "read"),
            _stream(stdout, "stdout", "write"),
            _stream(stderr, "stderr", "write"),
        )
