"""The flags that choose engines, alike on every command that runs programs."""

import argparse
import os
import re
import shlex
from collections.abc import Sequence
from typing import Any

from assay.cli.arguments import add_timeout_flag, command_line, unknown_name
from assay.cli.common import positive, usage_error
from assay.oracle.engine_spec import (
    ADAPTER,
    CPU,
    DEFAULT_CC,
    DEFAULT_LEVEL,
    DEFAULT_SECONDS,
    FOREIGN,
    MODES,
    SET_UP,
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
    if level in MODES.get(name, ()):
        return EngineSpec(name, mode=level)
    if colon and name in MODES and not (name in FOREIGN and level.startswith("O")):
        raise argparse.ArgumentTypeError(f"the modes of {name} are {', '.join(MODES[name])}")
    if colon and not (name in FOREIGN and re.fullmatch("O[0-3]", level)):
        raise argparse.ArgumentTypeError(f"only {', '.join(FOREIGN)} take a level, from :O0 to :O3")
    return EngineSpec(name, level=int(level[1]) if colon else DEFAULT_LEVEL)


def _cpu(text: str) -> str:
    if not re.fullmatch(CPU, text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a name and features, as in x86-64,+avx2,-bmi")
    return text


def _adapter(text: str) -> EngineSpec:
    return EngineSpec(ADAPTER, command=command_line(text))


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
        f"and some a mode, as in trace:stress or wasmtime:winch{again}"
        + f" (default: {default})"
        * bool(default),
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
        type=command_line,
        default=DEFAULT_CC,
        metavar="CMD",
        help="the cc engine's compiler and flags (default: %(default)s)",
    )
    add("--opt", type=command_line, metavar="CMD", help="an `opt` for the llvm engine, in place of llvmlite")
    add(
        "--llc",
        type=command_line,
        metavar="CMD",
        help="its `llc` (default: the one named like --opt)",
    )
    add("--passes", action="append", metavar="LIST", help="the pipeline for --opt, as in 'sroa,gvn' or Oz")
    add(
        "--wasmtime",
        dest="package",
        type=os.path.abspath,
        metavar="DIR",
        help="another release for the wasmtime engine, from `pip install --target DIR`",
    )
    add("--cpu", type=_cpu, help="the processor that the last three engines compile for, as in x86-64,+avx2")
    add("--options", metavar="TEXT", help="more for their compilers, as in --options=-slp-threshold=-100")
    add("--fuel", type=positive, metavar="N", help="about the most IR instructions that one run may take")
    add_timeout_flag(group, "the time for one run of an adapter or an outside engine", DEFAULT_SECONDS)
    parser.set_defaults(timeout=None)  # so that a command can tell whether it was given


def _sibling(command: str, name: str, other: str) -> str:
    """As `llc-14` is to `opt-14`."""
    folder, file = os.path.split(program := shlex.split(command)[0])
    if name not in file:
        raise usage_error(f"no `{other}` is named like {program}; give one with --{other}")
    return shlex.quote(os.path.join(folder, file.replace(name, other, 1)))


def _set_up(options: argparse.Namespace, specs: list[EngineSpec]) -> list[EngineSpec]:
    passes, *more = options.passes or [""]
    given: dict[str, Any] = {field: getattr(options, field) or "" for field in SET_UP} | {"passes": passes}
    for field, (flag, engines) in SET_UP.items():
        if given[field] and all(spec.name not in engines for spec in specs):
            raise usage_error(f"{flag} needs --engine {' or '.join(engines)}")
    if more:
        raise usage_error("the llvm engine takes one --passes")
    if options.opt or options.llc:
        given["opt"] = options.opt or _sibling(options.llc, "llc", "opt")
        given["llc"] = options.llc or _sibling(options.opt, "opt", "llc")
    specs = [
        spec._replace(**{key: value for key, value in given.items() if value and spec.name in SET_UP[key][1]})
        for spec in specs
    ]
    if any(spec.passes and not spec.opt for spec in specs):
        raise usage_error("--passes needs --opt")
    if any(spec.name == "llvm" and spec.options and not spec.opt for spec in specs):
        raise usage_error("with --engine llvm, --options needs --opt")
    return specs


def engine_specs(options: argparse.Namespace, default: Sequence[str]) -> list[EngineSpec]:
    """Those that were asked for, each once, or else the default."""
    shared = {"on": options.on, "fuel": options.fuel, "seconds": options.timeout or DEFAULT_SECONDS}
    specs = [
        spec._replace(**shared, command=options.cc if spec.name == "cc" else spec.command)
        for spec in dict.fromkeys(options.engines or map(EngineSpec, default))
    ]
    if options.cc != DEFAULT_CC and all(spec.command != options.cc for spec in specs):
        raise usage_error("--cc needs --engine cc")
    return _set_up(options, specs)
