"""`assay ops`: the opcode table."""

import argparse

from assay.cli.common import Exit, add_json_flag, print_json
from assay.spec.ops import describe
from assay.spec.ops.table import OPCODES


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_flag(parser)


def run(options: argparse.Namespace) -> int:
    if options.json:
        print_json({"opcodes": describe.table_data()})
        return Exit.OK
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    headings = (Column(heading, overflow="fold") for heading in ("flags", "types", "may", "meaning"))
    table = Table(
        Column("opcode", style="bold", no_wrap=True), *headings, box=box.SIMPLE_HEAD, pad_edge=False
    )
    for opcode in OPCODES.values():
        flags = " ".join(describe.flags(opcode))
        table.add_row(opcode.name, flags, describe.shape(opcode), describe.effects(opcode), opcode.prose)
    console = Console(markup=False, highlight=False)
    console.width = console.width if console.is_terminal else 160
    console.print(table)
    return Exit.OK
