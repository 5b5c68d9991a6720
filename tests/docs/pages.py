"""The generated parts of the manual. `python -m tests.docs.pages` writes them."""

import re

from assay.cli.main import COMMANDS, command_parser
from assay.cli.spec_run import build_parser
from assay.oracle.adapter.messages import DECLARABLE
from assay.spec.ops import describe
from assay.spec.ops.table import OPCODES
from tests.support import ROOT

PART = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def table(headings, rows):
    lines = (headings, ["---"] * len(headings), *rows)
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def code(text):
    return f"`{text}`" if text else ""


def opcodes():
    rows = (
        (
            code(each.name),
            " ".join(map(code, describe.flags(each))),
            code(describe.shape(each)),
            describe.effects(each),
            each.prose,
        )
        for each in OPCODES.values()
    )
    return table(("opcode", "flags", "types", "properties", "meaning"), rows)


def features():
    return table(("feature", "covers"), ((code(name), text) for name, text in DECLARABLE.items()))


def _spelling(action):
    value = action.metavar or ("|".join(action.choices) if action.choices else action.dest.upper())
    if not action.option_strings:
        return {"?": f"[{value}]", "*": f"[{value}...]", "+": f"{value}..."}.get(action.nargs, value)
    return ", ".join(action.option_strings) + f" {value}" * (action.nargs != 0)


def commands():
    parsers = [build_parser(), *map(command_parser, COMMANDS)]
    text = ""
    for parser in parsers:
        actions = [each for each in parser._actions if each.dest != "help"]
        usage = " ".join((parser.prog, *(_spelling(each) for each in actions if not each.option_strings)))
        summary = parser.description[0].upper() + parser.description[1:].removesuffix(".")
        text += f"\n### {parser.prog}\n\n`{usage}`: {summary}.\n\n"
        rows = ((code(_spelling(each)), (each.help or "") % vars(each)) for each in actions)
        text += table(("argument", "meaning"), rows)
    return text + "\n"


PARTS = {part.__name__: part for part in (opcodes, features, commands)}


def pages():
    return [
        page
        for page in sorted((ROOT / "docs").glob("*.md"))
        if any(name in PARTS for _, name, _ in PART.findall(page.read_text()))
    ]


def refreshed(page):
    return PART.sub(
        lambda match: match[1] + PARTS[match[2]]() + match[3] if match[2] in PARTS else match[0],
        page.read_text(),
    )


if __name__ == "__main__":
    for page in pages():
        page.write_text(refreshed(page))
