"""The flags that say which programs to generate, alike on `gen` and `fuzz`."""

import argparse
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from assay.bridges.loading import load_module
from assay.cli.arguments import files_under, positive_up_to, unknown_name
from assay.cli.common import note, positive, usage_error
from assay.oracle.generate.mutate import can_mutate
from assay.oracle.generate.settings import MOST_SIZE, Settings, usable, with_prerequisites
from assay.oracle.triage.finding import is_function_finding
from assay.spec.diagnostics import counted
from assay.spec.features import ALL_FEATURES, FEATURES
from assay.spec.text.printer import print_module
from assay.spec.text.source import read_text

_SIZE = positive_up_to(MOST_SIZE)


def _percent(text: str) -> int:
    return 0 if text == "0" else positive_up_to(100)(text)


def shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 1 to N")
    return int(match[1]), int(match[2])


def _seed(text: str) -> int:
    if not re.fullmatch("-?[0-9]{1,40}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _features(text: str) -> frozenset[str]:
    words = [word.strip().replace("-", "_") for word in text.split(",")]
    dropped = {word.removeprefix("no_") for word in words if word.startswith("no_")}
    named = {word for word in words if not word.startswith("no_")}
    for word in sorted((named - {"all", "none"} | dropped) - ALL_FEATURES):
        raise unknown_name(word, "feature", ("all", "none", *FEATURES))
    chosen = ALL_FEATURES if "all" in named or not named else with_prerequisites(named - {"none"})
    return usable(chosen - dropped)


def add_program_flags(parser: argparse.ArgumentParser, count: str) -> None:
    add = parser.add_argument_group("programs").add_argument
    add("--count", type=positive, metavar="N", help=count)
    add(
        "--seed",
        type=_seed,
        metavar="N",
        help="the same seed gives the same programs (default: a random one)",
    )
    add(
        "--size",
        type=_SIZE,
        default=Settings().size,
        metavar="N",
        help="typical instructions in a program (default: %(default)s)",
    )
    add(
        "--features",
        type=_features,
        default=ALL_FEATURES,
        metavar="LIST",
        help=f"those to use, or as no-NAME to leave out; all, none, {', '.join(FEATURES)}",
    )
    add(
        "--vectors",
        type=_percent,
        default=Settings().vector_percent,
        metavar="N",
        help="the percentage of programs that have vectors (default: %(default)s)",
    )
    add(
        "--expressions",
        type=_percent,
        default=Settings().expression_percent,
        metavar="N",
        help="the percentage of programs that only store deep expressions of a table (default: %(default)s)",
    )
    add(
        "--shard",
        type=shard,
        default=(1, 1),
        metavar="I/N",
        help="only every Nth program, starting at the Ith",
    )
    add(
        "--corpus",
        metavar="DIR",
        help="also mutate the .air files in this folder, or with --equiv the .ll files",
    )


def settings_of(options: argparse.Namespace, features: frozenset[str], rules: tuple[Any, ...]) -> Settings:
    shares = {"vector_percent": options.vectors, "expression_percent": options.expressions}
    return Settings(options.size, features, rules=rules, **shares)


def seed_of(options: argparse.Namespace) -> int:
    if options.seed is not None:
        return int(options.seed)
    return int.from_bytes(os.urandom(4), "little")


def existing_folder(folder: str, flag: str) -> str:
    if not os.path.isdir(folder):
        raise usage_error(f"{flag}: {folder} is not a folder")
    return folder


def finding_files(paths: Sequence[str], *suffixes: str) -> Iterator[str]:
    """A folder's `.ll` files count if they are findings of `--equiv`. Others are what findings come with."""
    for path in files_under(paths, ".air", ".ll", *suffixes):
        if path in paths or not path.lower().endswith(".ll") or is_function_finding(read_text(path)):
            yield path


def read_corpus(folder: str | None, features: frozenset[str]) -> tuple[tuple[str, str], ...]:
    """The name and text of each module that has code and keeps to the features."""
    if folder is None:
        return ()
    corpus, skipped = [], 0
    for path in files_under([existing_folder(folder, "--corpus")], ".air"):
        module = load_module(path)
        if can_mutate(module, features):
            corpus.append((os.path.relpath(path, folder), print_module(module)))
        else:
            skipped += 1
    if skipped or not corpus:
        note(f"corpus: {counted(len(corpus), 'module')} to mutate, {skipped} with no code or other features")
    return tuple(corpus)
