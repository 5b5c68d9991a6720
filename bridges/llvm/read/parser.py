"""Reading the text that LLVM prints. What has no model is noted, and refused only when it is needed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from assay.bridges.llvm.read.metadata import Metadata
from assay.bridges.llvm.read.syntax import Function, Global, Instruction, Module, Operand, Parameter
from assay.bridges.llvm.read.tokens import CASTS, TOKEN, Definitions, Tokens
from assay.bridges.llvm.read.types import PTR, DataLayout, Unmodelled

BINARY = frozenset((
    "add", "sub", "mul", "udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr", "and", "or", "xor", "icmp",
    "fadd", "fsub", "fmul", "fdiv", "frem", "fcmp",
))  # fmt: skip
_TYPE_FIRST = ("alloca", "load", "getelementptr")
_OPERANDS_ONLY = (
    "store", "select", "freeze", "fneg", "extractelement", "insertelement", "shufflevector", "extractvalue",
    "insertvalue", "br", "ret", "unreachable", "cmpxchg", "atomicrmw", "fence",
)  # fmt: skip
_ORDERINGS = ("unordered", "monotonic", "acquire", "release", "acq_rel", "seq_cst")
_MARKERS = ("tail", "musttail", "notail")
NAME = r'(?:"[^"]*"|[-\w.$]+)'
_DEFINITION = re.compile(rf"^(?:(%{NAME}) = type|attributes (#\d+) = {{|(!\d+) =) (.*)", re.MULTILINE)
_FIRST_WORD = re.compile(rf"\s*(?:{NAME}:\s*)?(?:(?:tail|musttail|notail)\s+)?(%{NAME}(?=\s*=)|\w+)")
_SYMBOL_LINE = re.compile(rf"\s*(?:(?:define|declare)\b[^@]*)?@({NAME})\s*[=(]")
_WEAK = re.compile(r"weak|linkonce|common|available_externally")
_SEARCHED_LINES = 300


def _attach(instruction: Instruction, kind: str, node: str, metadata: Metadata) -> None:
    is_plain = instruction.opcode in ("load", "store") and not instruction.flags
    if kind == "tbaa" and is_plain and (tag := metadata.access_tag(node)):
        instruction.tag = tag
    elif kind == "llvm.loop":
        instruction.metadata[kind] = metadata.operands(node)
    elif kind != "dbg":
        instruction.metadata[kind] = metadata.text(node)


def _label(tokens: Tokens) -> str:
    tokens.accept("label")
    return tokens.take()[1:]


def _call(tokens: Tokens, call: Instruction) -> None:
    call.result_attributes = tokens.attributes()
    call.subject = tokens.type()
    if tokens.peek() == "(":
        parameters = tokens.listed(lambda: tokens.accept("...") or tokens.type())
        call.fixed_arguments = len(parameters) - 1 if True in parameters else None
    if tokens.accept("asm"):
        words = []
        while tokens.peek() != "(":
            words.append(tokens.take())
        callee = Operand(PTR, " ".join(("asm", *words)))
    else:
        callee = tokens.value(PTR)
    call.operands = [callee, *tokens.listed(tokens.argument)]
    call.attributes = tokens.attributes()
    if tokens.peek() == "[":
        call.bundles = tokens.listed(lambda: (tokens.take().strip('"'), tokens.listed(tokens.operand)))
    while tokens.accept("to") or tokens.accept("unwind"):
        call.labels.append(_label(tokens))


def _start(tokens: Tokens, instruction: Instruction) -> None:
    """What comes before the part that all instructions spell alike."""
    opcode, operands = instruction.opcode, instruction.operands
    if opcode in ("call", "invoke"):
        _call(tokens, instruction)
    elif opcode in BINARY:
        if opcode == "fcmp" and tokens.peek() in ("true", "false"):
            instruction.flags |= {tokens.take()}
        operands.append(tokens.operand())
        tokens.expect(",")
        operands.append(tokens.value(operands[0].type))
    elif opcode == "phi":
        instruction.subject = tokens.type()
        while tokens.accept("["):
            operands.append(tokens.value(instruction.subject))
            tokens.expect(",")
            instruction.labels.append(_label(tokens))
            tokens.expect("]")
            tokens.accept(",")
    elif opcode in _TYPE_FIRST or (opcode == "ret" and tokens.peek() == "void"):
        instruction.subject = tokens.type()
    elif opcode == "atomicrmw":
        instruction.flags |= {tokens.take()}
    elif opcode not in (*CASTS, *_OPERANDS_ONLY, "switch"):
        raise Unmodelled(f"`{opcode}`")


def _rest(tokens: Tokens, instruction: Instruction) -> None:
    while token := tokens.peek():
        if token == "," or (instruction.opcode == "switch" and token in ("[", "]")):
            tokens.take()
        elif token == "label":
            instruction.labels.append(_label(tokens))
        elif tokens.accept("to"):
            instruction.subject = tokens.type()
        elif tokens.accept("align"):
            instruction.alignment = int(tokens.take())
        elif token[0] == "!":
            _attach(instruction, tokens.take()[1:], tokens.take(), tokens.definitions.metadata)
        elif token.isdigit():
            instruction.indices.append(int(tokens.take()))
        elif token in _ORDERINGS:
            instruction.flags |= {"atomic", tokens.take()}
        elif tokens.accept("syncscope"):
            tokens.parenthesised()
        elif token == "addrspace":
            raise Unmodelled("`addrspace`")
        else:
            instruction.operands.append(tokens.operand())


def _instruction(text: str, definitions: Definitions) -> Instruction:
    tokens = Tokens(text, definitions)
    name = tokens.take()[1:] if tokens.peek(1) == "=" else ""
    tokens.accept("=")
    marker = {tokens.take()} if tokens.peek() in _MARKERS else set()
    instruction = Instruction(tokens.take(), name, flags=tokens.flags() | marker)
    try:
        _start(tokens, instruction)
        _rest(tokens, instruction)
    except Unmodelled as error:
        instruction.problem = str(error)
    return instruction


def _references(text: str) -> dict[str, None]:
    return dict.fromkeys(each[1:] for each in TOKEN.findall(text) if each[0] == "@") if "@" in text else {}


def _header(text: str, definitions: Definitions) -> Function:
    tokens = Tokens(text, definitions)
    tokens.take()
    while tokens.peek()[0] == "!":
        tokens.take()
    before, result, name = tokens.attributes(), tokens.type(), tokens.take()[1:]

    def parameter() -> Parameter | None:
        if tokens.accept("..."):
            return None
        type, attributes = tokens.type(), tokens.attributes()
        return Parameter(tokens.take()[1:] if tokens.peek()[0] == "%" else "", type, attributes)

    listed = tokens.listed(parameter)
    words = re.compile(
        r"private|internal|available_externally|linkonce.*|weak.*|extern_weak|dso_.*|hidden|protected|dll.*|cc|\w+cc"
    )
    linkage = {key: value for key, value in before.items() if words.fullmatch(key)}
    attributes = {key: value for key, value in tokens.attributes().items() if key != "align"}
    of_result = {key: value for key, value in before.items() if key not in linkage}
    parameters = [each for each in listed if each]
    return Function(name, 0, result, parameters, None in listed, linkage | attributes, of_result)


def _global(text: str, definitions: Definitions) -> Global:
    tokens = Tokens(text, definitions)
    name, _, words = tokens.take()[1:], tokens.take(), frozenset((*tokens.attributes(), tokens.take()))
    found = Global(name, 0, words, references=_references(text))
    try:
        if unmodelled := words & {"alias", "ifunc", "addrspace", "extern_weak"}:
            raise Unmodelled(f"`{min(unmodelled)}`")
        found.type = tokens.type()
        if "external" not in words:
            found.initialiser = tokens.value(found.type)
        while tokens.peek():
            if tokens.take() == "align":
                found.alignment = int(tokens.take())
        if not found.alignment and found.initialiser and not any(map(_WEAK.match, words)):
            found.alignment = definitions.layout.global_alignment(found.type)
    except Unmodelled as error:
        found.problem = f"{error} in @{name}"
    return found


def _statements(text: str) -> Iterator[str]:
    """Each on one line, without debug records."""
    text = re.sub(r"\n    #dbg_.*", "", text)
    return iter(re.sub(r"\n(?:    |  (?=\]))", " ", text).split("\n"))


def _place(function: Function, first_words: Sequence[str]) -> None:
    """Find each instruction among the user's lines. One that an upgrade made gets the line before it."""
    at = function.line
    for instruction in function.instructions():
        wanted = f"%{instruction.name}" if instruction.name else instruction.opcode
        for index in range(at, min(at + _SEARCHED_LINES, len(first_words))):
            unnamed = instruction.name.isdigit() and first_words[index] == instruction.opcode
            if first_words[index] == wanted or unnamed:
                at = index + 1
                break
            if first_words[index] == "define":
                break
        instruction.line = at


def parse(canonical: str, file: str, lines: Sequence[str]) -> Module:
    layout = re.search(r'^target datalayout = "(.*)"', canonical, re.MULTILINE)
    module = Module(file, lines, DataLayout(layout[1] if layout else ""))
    texts = {each[1] or each[2] or each[3]: each[4] for each in _DEFINITION.finditer(canonical)}
    definitions, statements = Definitions(module.layout, texts), _statements(canonical)
    places = {match[1]: at for at, match in enumerate(map(_SYMBOL_LINE.match, lines), 1) if match}
    first_words = [match[1] if match else "" for match in map(_FIRST_WORD.match, lines)]
    for text in statements:
        if text.startswith("@"):
            variable = _global(text, definitions)
            module.globals[variable.name], variable.line = variable, places.get(variable.name, 1)
        elif text.startswith(("define", "declare")):
            function = _header(text, definitions)
            module.functions[function.name], function.line = function, places.get(function.name, 1)
            label = str(sum(each.name.isdigit() for each in function.parameters))
            for line in iter(statements.__next__, "}") if text.startswith("define") else ():
                if line.startswith(" "):
                    function.blocks.setdefault(label, []).append(_instruction(line, definitions))
                    function.references |= _references(line)
                elif line:
                    label = TOKEN.findall(line)[0]
            _place(function, first_words)
    return module
