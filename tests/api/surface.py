"""The public surface, as lines. `python -m tests.api.surface` records it in `surface.txt`."""

import contextlib
import inspect
import io
import json
import tempfile
from pathlib import Path

import assay
from assay.cli.common import Exit
from assay.cli.main import COMMANDS, command_parser, main
from assay.cli.spec_run import build_parser

RECORD = Path(__file__).with_suffix(".txt")
HANDLES = {"Block": [], "Module": [], "Value": ["type"]}  # their other attributes are the compiler's
MADE_BY_USERS = {"Builder", "Global", "Memory", "Table", "Trap", "UndefinedBehaviour", "Wasi"}
MODULE = ";! run @f(2) => 3\nfunc @f(%x: i8) -> i8 {\nentry:\n  %y = add.checked.s i8 %x, 1\n  ret %y\n}\n"
FILES = {
    "f.air": MODULE,
    "g.air": MODULE.replace("%x, 1", "%x, 2"),
    "bad.air": "func",
    "my.rules": "rule wrong: add(x: i8, 1) => x\n",
}
REPORTS = (
    "run f.air @f 127 --engine spec",
    "run bad.air @f",
    "test f.air --engine spec",
    "check f.air bad.air",
    "fmt f.air",
    "ops add",
    "compile f.air --stats --remarks --print-after flow --validate --emit opt",
    "export f.air --to json",
    "prove my.rules --no-cache -j 1",
    "equiv f.air g.air -j 1",
    "certify f.air -j 1",
    "gen --seed 1 --size 5 --out made",
    "replay f.air --engine spec",
    "reduce g.air --test true",
    "conform --engine spec --only control/switch -j 1",
    "fuzz --engine spec --count 1 --size 5 --seed 1 -j 1",
    "run f.air @f 1 --engine trace --on unicorn --stats --dump traces",
)
# The keys of these are data.
BY_NAME = {
    "compared", "discards", "engines", "events", "inputs", "operands", "outcomes", "rules", "seconds",
    "topics", "unsupported",
}  # fmt: skip


def _signature(function):
    bare = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return str(inspect.Signature(bare))


def _examples():
    """Some attributes are on instances alone."""
    builder = assay.Builder()
    instance = assay.interpret(assay.parse(MODULE))
    made = (
        builder,
        builder.function("f"),
        instance,
        instance["f"],
        assay.InvalidInput([]),
        assay.ProgramExit(0),
    )
    return {type(each): each for each in (*made, assay.Trap("user"), assay.UndefinedBehaviour(""))}


def names():
    examples = _examples()
    for name in assay.__all__:
        exported = getattr(assay, name)
        is_called = inspect.isfunction(exported) or name in MADE_BY_USERS
        yield f"assay.{name}{_signature(exported) if is_called else ''}"
        if not inspect.isclass(exported):
            continue
        if issubclass(exported, Exception):
            yield from (
                f"assay.{name} is a {base.__name__}"
                for base in exported.__mro__[1 : exported.__mro__.index(Exception)]
                if not base.__name__.startswith("_")
            )
        found = (each for each in dir(examples.get(exported, exported)) if not each.startswith("_"))
        own = (each for each in found if not (issubclass(exported, Exception) and hasattr(OSError, each)))
        for member in HANDLES.get(name, own):
            method = getattr(exported, member, None)
            yield f"assay.{name}.{member}{_signature(method) if inspect.isfunction(method) else ''}"
    for name in assay.strategies.__all__:
        yield f"assay.strategies.{name}{_signature(getattr(assay.strategies, name))}"


def flags():
    for parser in (build_parser(), *map(command_parser, COMMANDS)):
        arguments = [each for each in parser._actions if not each.option_strings]
        yield " ".join((parser.prog, *(f"{each.metavar}{each.nargs or ''}" for each in arguments)))
        for action in parser._actions:
            values = action.choices or ["VALUE" if action.nargs != 0 else ""]
            for flag in sorted(set(action.option_strings) - {"-h", "--help"}):
                yield from (f"{parser.prog} {flag} {value}".rstrip() for value in values)
    yield from (f"exit {code.value} {code.name}" for code in Exit)


def _members(path, value):
    if isinstance(value, list):
        for each in value:
            yield from _members(f"{path}[]", each)
    elif isinstance(value, dict):
        for key, each in value.items():
            yield f"{path}.{key}"
            if key not in BY_NAME:
                yield from _members(f"{path}.{key}", each)


def reports():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, text in FILES.items():
            Path(name).write_text(text)
        for line in REPORTS:
            with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()):
                main([*line.split(), "--json"])
            yield from _members(f"assay {line.split()[0]} --json ", json.loads(out.getvalue()))


def surface():
    return list(dict.fromkeys((*names(), *flags(), *reports())))


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in surface()))
