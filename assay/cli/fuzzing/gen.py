"""`assay gen`: programs for other tools, with their expected outcomes as assertions."""

import argparse
import os

from assay.cli.common import Exit, add_json_flag, note, print_json, progress, usage_error
from assay.cli.fuzzing.flags import add_program_flags, read_corpus, seed_of, settings_of
from assay.fastimpl.rewrite.library import load_rules
from assay.oracle.campaign.fingerprint import generator_fingerprint, origin_of
from assay.oracle.generate.source import Source
from assay.spec.diagnostics import counted, printable
from assay.spec.files import write_atomically
from assay.spec.text.printer import print_module


def configure(parser: argparse.ArgumentParser) -> None:
    add_program_flags(parser, "programs, in all shards together (default: 1)")
    parser.add_argument(
        "--rules", action="append", default=[], metavar="FILE", help="plant these rules' patterns too"
    )
    parser.add_argument(
        "--out", metavar="DIR", help="write a file for each (default: one, to standard output)"
    )
    add_json_flag(parser)


def _text(source: Source, number: int) -> str:
    body = print_module(source.program(number).case().asserted())
    return f"; {printable(origin_of(source, number))}\n\n{body}"


def run(options: argparse.Namespace) -> int:
    index, shards = options.shard
    numbers = range(index - 1, options.count or 1, shards)
    if options.out is None and (numbers[1:] or options.json):
        raise usage_error("give --out DIR: standard output can take one program, and no report")
    rules = tuple(rule for path in options.rules for rule in load_rules(path))
    settings = settings_of(options, options.features, rules)
    source = Source(seed_of(options), settings, read_corpus(options.corpus, options.features))
    if options.out is None:
        print("".join(_text(source, number) for number in numbers), end="")
        return Exit.OK
    os.makedirs(options.out, exist_ok=True)
    paths = []
    with progress("generating", len(numbers)) as advance:
        for number in numbers:
            paths.append(os.path.join(options.out, f"seed{source.seed}-{number:06}.air"))
            write_atomically(paths[-1], _text(source, number))
            advance()
    if options.json:
        print_json(
            {
                "seed": source.seed,
                "generator": generator_fingerprint(),
                "programs": len(paths),
                "paths": paths,
            }
        )
    else:
        note(f"wrote {counted(len(paths), 'program')} of seed {source.seed} to {options.out}")
    return Exit.OK
