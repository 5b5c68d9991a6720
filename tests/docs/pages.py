"""The generated parts of the manual. `python -m tests.docs.pages` writes them."""

import re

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


PARTS = {part.__name__: part for part in (opcodes, features)}


def pages():
    return [
        page
        for page in sorted((ROOT / "docs").rglob("*.md"))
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
