"""Constant expressions that older releases write and the present one no longer reads.

Each becomes an instruction at the start of its function, as LLVM itself does when it reads old bitcode.
The text keeps its lines.
"""

import re

from assay.bridges.llvm.read.parser import BINARY, NAME
from assay.bridges.llvm.read.tokens import CASTS

_WORDS = "|".join(sorted((BINARY | CASTS | {"getelementptr", "select"}) - {"udiv", "sdiv", "urem", "srem"}))
_OPENING = re.compile(rf'"[^"]*"|;.*|(?<![-\w.$%@])({_WORDS})((?: [a-z]+)*) \(')
_BODY = re.compile(rf"^(define\b.*\{{.*\n(?:{NAME}:)?)((?s:.*?)^\}})", re.MULTILINE)


def _operands(text: str, start: int) -> tuple[list[str], int]:
    """Those in the parenthesis that has just opened, and where it ends."""
    found, depth = [], 0
    for mark in re.compile(r'"[^"]*"|[][(){}<>,]').finditer(text, start):
        depth += (mark[0] in "([{<") - (mark[0] in ")]}>")
        if depth < 0 or (mark[0] == "," and not depth):
            found.append(text[start : mark.start()])
            start = mark.end()
        if depth < 0:
            break
    return found, start


def _hoisted(text: str, instructions: dict[str, str]) -> str:
    pieces, at = [], 0
    for opening in _OPENING.finditer(text):
        if opening[1] and opening.start() >= at:
            operands, end = _operands(text, opening.end())
            operands = [_hoisted(each, instructions) for each in operands]
            if opening[1] in BINARY and operands:  # an instruction names the type once
                operands[-1] = operands[-1].rpartition(" ")[2]
            instruction = f"{opening[1]}{opening[2]} {', '.join(operands)}"
            name = instructions.setdefault(instruction, f'%"constant {len(instructions)}"'.replace(" ", "#"))
            pieces += [text[at : opening.start()], name]
            at = end
    return "".join((*pieces, text[at:]))


def without_constant_expressions(text: str) -> str:
    def rewritten(function: re.Match[str]) -> str:
        instructions: dict[str, str] = {}
        body = _hoisted(function[2], instructions)
        return function[1] + "".join(f" {name} = {each} " for each, name in instructions.items()) + body

    return _BODY.sub(rewritten, text)
