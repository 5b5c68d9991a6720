"""The flags that choose engines, alike on every command that runs programs."""

import argparse
import re
from collections.abc import Sequence

from assay.cli.arguments import add_timeout_flag, unknown_name
from assay.cli.common import positive, usage_error
from assay.oracle.engine_spec import (
    ADAPTER,
    DEFAULT_CC,
    DEFAULT_LEVEL,
    DEFAULT_SECONDS,
    FOREIGN,
    MODES,
    EngineSpec,
)
from assay.runtime.engine_names import BUILT_IN

_NAMES = (*BUILT_IN, *FOREIGN)


def _engine(text: str) -> EngineSpec:
    name, colon, level = text.partition(":")
    if name not in _NAMES:
        if "," in name:
            raise argparse.ArgumentTypeError("name one engine; where several may run, repeat the flag")
        raise unknown_name(name, "engine", _NAMES)
    if colon and name in MODES:
        if level not in MODES[name]:
            raise argparse.ArgumentTypeError(f"the modes of {name} are {', '.join(MODES[name])}")
        return EngineSpec(name, mode=level)
    if colon and not (name in FOREIGN and re.fullmatch("O[0-3]", level)):
        raise argparse.ArgumentTypeError(f"only {', '.join(FOREIGN)} take a level, from :O0 to :O3")
    return EngineSpec(name, level=int(level[1]) if colon else DEFAULT_LEVEL)


def _command(text: str) -> str:
    import shlex

    try:
        if shlex.split(text):
            return text
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text!r}: {str(error).lower()}") from None
    raise argparse.ArgumentTypeError("the command is empty")


def _adapter(text: str) -> EngineSpec:
    return EngineSpec(ADAPTER, command=_command(text))


def add_engine_flags(
    parser: argparse.ArgumentParser, *, repeatable: bool, on: str = "unicorn", default: str = ""
) -> None:
    """`default` names the engines that the command uses unless told."""
    group = parser.add_argument_group("engines")
    add = group.add_argument
    again = "; repeatable" * repeatable
    add(
        "--engine",
        dest="engines",
        action="append",
        type=_engine,
        metavar="E",
        help=f"{', '.join(_NAMES)}; the last three take a level, as in llvm:O3, "
        f"and jit and trace a mode, as in trace:stress{again}" + f" (default: {default})" * bool(default),
    )
    add(
        "--adapter",
        dest="engines",
        action="append",
        type=_adapter,
        metavar="CMD",
        help=f"a command that speaks the adapter protocol{again}",
    )
    add(
        "--on",
        choices=("native", "unicorn"),
        default=on,
        help=f"where machine code runs (default: {on})",
    )
    add(
        "--cc",
        type=_command,
        default=DEFAULT_CC,
        metavar="CMD",
        help="the cc engine's compiler and flags (default: %(default)s)",
    )
    add("--fuel", type=positive, metavar="N", help="about the most IR instructions that one run may take")
    add_timeout_flag(group, "the time for one run of an adapter or an outside engine", DEFAULT_SECONDS)
    parser.set_defaults(timeout=None)  # so that a command can tell whether it was given


def engine_specs(options: argparse.Namespace, default: Sequence[str]) -> list[EngineSpec]:
    """Those that were asked for, each once, or else the default."""
    shared = {"on": options.on, "fuel": options.fuel, "seconds": options.timeout or DEFAULT_SECONDS}
    specs = [
        spec._replace(**shared, command=options.cc if spec.name == "cc" else spec.command)
        for spec in dict.fromkeys(options.engines or map(EngineSpec, default))
    ]
    if options.cc != DEFAULT_CC and all(spec.command != options.cc for spec in specs):
        raise usage_error("--cc needs --engine cc")
    return specs
