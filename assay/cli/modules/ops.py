"""`assay ops`: the opcode table."""

import argparse

from assay.cli.common import Exit, add_json_flag, print_json, usage_error
from assay.spec.diagnostics import closest
from assay.spec.ops import describe
from assay.spec.ops.table import OPCODES


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", metavar="OPCODE", nargs="*", help="show just these (default: all)")
    add_json_flag(parser)


def run(options: argparse.Namespace) -> int:
    names = [name.partition(".")[0] for name in options.names] or OPCODES
    for name in names:
        if name not in OPCODES:
            raise usage_error(f"there is no opcode `{name}`", closest(name, OPCODES))
    if options.json:
        print_json({"opcodes": [each for each in describe.table_data() if each["name"] in names]})
        return Exit.OK
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    headings = (Column(heading, overflow="fold") for heading in ("flags", "types", "properties", "meaning"))
    table = Table(
        Column("opcode", style="bold", no_wrap=True), *headings, box=box.SIMPLE_HEAD, pad_edge=False
    )
    for opcode in (OPCODES[name] for name in dict.fromkeys(names)):
        flags = " ".join(describe.flags(opcode))
        table.add_row(opcode.name, flags, describe.shape(opcode), describe.effects(opcode), opcode.prose)
    console = Console(markup=False, highlight=False)
    console.width = console.width if console.is_terminal else 160
    console.print(table)
    return Exit.OK
