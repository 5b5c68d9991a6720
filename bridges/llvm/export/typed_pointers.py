"""Our own export, rewritten for LLVM 14 and older, where a pointer has the type of what it points to.

Every pointer becomes an `i8*`, and is cast where it is used. This reads only what the exporter writes.
"""

import re
from collections.abc import Iterator
from itertools import count

_POINTER = re.compile(r"(?<![\w.%@])ptr\b")
_TYPE = r"(?:\[[^\]]*\]|\{[^}]*\}|<[^>]*>|\w+\*?)"
_VARIABLE = re.compile(rf"^(@[\w.]+) = (?:\w+ )?(?:global|constant) ({_TYPE})", re.MULTILINE)
_FUNCTION = re.compile(rf"^define (?:internal )?({_TYPE}) (@[\w.]+)\((.*)\)", re.MULTILINE)
_ADDRESS = re.compile(r"(?:(?<=i8\* )|(?<=\[)|(?<=, ))@[\w.]+(?![\w.(])")
_ACCESS = re.compile(
    rf"(  (?:\S+ = load|store) (?:volatile )?({_TYPE}).*, )i8\* ([%@][\w.]+|null|poison)(.*)"
)
_ALLOCA = re.compile(rf"  (\S+) = (alloca ({_TYPE}).*)")
_INDIRECT = re.compile(rf"(  (?:\S+ = )?call ({_TYPE}) )(%[\w.]+)(\((.*)\).*)")
_NESTED = re.compile(r"(?<=> )<[^>]*>|\([^()]*\)")  # constants, which hold commas


def _types(arguments: str) -> str:
    return ", ".join(re.findall(rf"(?:^|, )({_TYPE})", _NESTED.sub("", arguments)))


def _cast_at_use(line: str, names: Iterator[str]) -> str:
    if found := _ACCESS.fullmatch(line):
        start, type, pointer, rest = found.groups()
        name = next(names)
        return f"  {name} = bitcast i8* {pointer} to {type}*\n{start}{type}* {name}{rest}"
    if found := _ALLOCA.fullmatch(line):
        name = next(names)
        return f"  {name} = {found[2]}\n  {found[1]} = bitcast {found[3]}* {name} to i8*"
    if found := _INDIRECT.fullmatch(line):
        start, result, pointer, rest, arguments = found.groups()
        name = next(names)
        return f"  {name} = bitcast i8* {pointer} to {result} ({_types(arguments)})*\n{start}{name}{rest}"
    return line


def with_typed_pointers(text: str) -> str:
    text = re.sub(r"@llvm\.[\w.]+", lambda name: name[0].replace(".p0", ".p0i8"), _POINTER.sub("i8*", text))
    types = dict(_VARIABLE.findall(text))
    types |= {name: f"{result} ({_types(params)})" for result, name, params in _FUNCTION.findall(text)}
    names = (f"%cast{number}" for number in count())
    text = "\n".join(_cast_at_use(line, names) for line in text.split("\n"))
    return _ADDRESS.sub(lambda name: f"bitcast ({types[name[0]]}* {name[0]} to i8*)", text)
