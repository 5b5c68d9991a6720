"""What a program reached in an outside compiler, as far as a release build shows it.

That is each kind of instruction in its code, and each transformation that `opt` remarks on.
"""

import re
from pathlib import Path

from assay.runtime.processes import run_command

CODE, REMARKS = "module.so", "remarks.yaml"  # in the folder of a compilation
_SECONDS = 60
_INSTRUCTION = re.compile(r"^ *[0-9a-f]+:\t([a-z]\w*) *([^#<\n]*)", re.MULTILINE)
_OPERAND = re.compile(r"%([xyz]mm|k)|(\$)|(\()")
_REMARK = re.compile(r"^--- !Passed\nPass: +(\S+)\nName: +(\w+)$", re.MULTILINE)
_KINDS = {"$": "imm", "(": "mem"}


def reached_in(folder: Path, has_data: bool) -> set[str]:
    """Where the code `has_data` within it, that reads as all sorts of instructions, but seldom as SSE's."""
    words = ["objdump", "-d", "--no-show-raw-insn", str(folder / CODE)]
    found = set()
    for name, operands in set(_INSTRUCTION.findall(run_command(words, _SECONDS, most=1 << 26)[1])):
        kinds = {_KINDS.get(kind := "".join(each), kind) for each in _OPERAND.findall(operands)}
        if "xmm" in kinds or not has_data:
            found.add(".".join((name, *sorted(kinds))))
    remarks = (folder / REMARKS).read_text(errors="replace") if (folder / REMARKS).exists() else ""
    return found | {":".join(each) for each in _REMARK.findall(remarks)}
