"""A buffer as text. Constants, `CARG` chains and addresses are shown where they are used."""

from assay.fastimpl.linear import ops, sse
from assay.fastimpl.linear.buffer import BIAS, Buffer
from assay.fastimpl.linear.ops import TYPE_NAMES
from assay.spec.text.numbers import format_number

_HIDDEN = frozenset((ops.CARG, ops.EDGE, *ops.ADDRESSES))
_TAKES_LIST = frozenset((ops.RET, *ops.CALLS))
_BASES = {ops.AT_POINTER: (), ops.AT_FRAME: ("frame",), ops.AT_CONTEXT: ("context",)}


def format_operand(buffer: Buffer, ref: int) -> str:
    opcode, type = buffer.opcodes[ref], buffer.types[ref] & 15
    if ref < BIAS:
        if type == ops.VOID:
            return f"{buffer.bits[ref]:#x}"
        if type >= ops.IN_FRAME:
            return f"{TYPE_NAMES[type]}+{buffer.bits[ref]}"
        if type == ops.V128:
            return f"{buffer.bits[ref]:#034x}"
        return format_number(buffer.bits[ref], ops.SOURCE_TYPES[type])
    if opcode in _BASES:
        parts = (*_BASES[opcode], *_operands(buffer, [buffer.first[ref], buffer.second[ref]]))
        return f"[{' + '.join(parts)}]"
    return f"%{ref - BIAS}"


def _operands(buffer: Buffer, refs: list[int]) -> list[str]:
    return [format_operand(buffer, ref) for ref in refs if ref]


def _edge(buffer: Buffer, ref: int) -> str:
    inputs = _operands(buffer, buffer.unchain(buffer.first[ref]))
    return f"b{buffer.labels[ref]}" + (f"({', '.join(inputs)})" if inputs else "")


def _edges(buffer: Buffer, terminator: int) -> list[str]:
    found = []
    ref = terminator - 1
    while buffer.opcodes[ref] == ops.EDGE:
        found.append(_edge(buffer, ref))
        ref -= 1
    return found[::-1]


def format_instruction(buffer: Buffer, ref: int) -> str:
    opcode, first, second = buffer.opcodes[ref], buffer.first[ref], buffer.second[ref]
    if opcode == ops.VECTOR:
        instruction, immediate = sse.unpacked(buffer.types[ref])
        shown = _operands(buffer, [first, second]) + [str(immediate)] * instruction.immediate
        return f"%{ref - BIAS} = {instruction.name} {TYPE_NAMES[buffer.types[ref] & 15]} {', '.join(shown)}"
    source, result = divmod(buffer.types[ref], 16)
    if opcode in _TAKES_LIST:
        operands = _operands(buffer, [second, *buffer.unchain(first)])
    elif opcode == ops.SELECT:
        operands = _operands(buffer, [first, buffer.first[second], buffer.second[second]])
    elif opcode == ops.JUMP:
        operands = [_edge(buffer, ref)]
    elif opcode == ops.SWITCH:
        edges = _edges(buffer, ref)
        cases = (f"{bits}: {edges[edge]}" for bits, edge in buffer.switches[ref].cases)
        operands = [format_operand(buffer, first), edges[0], *cases]
    elif opcode in (ops.GUARD, ops.GUARD_INITIAL):
        offset, size = divmod(buffer.bits[second], 1 << 16)
        operands = [f"{format_operand(buffer, first)} + {offset}", f"{size} bytes"]
    else:
        operands = _operands(buffer, [first, second]) + _edges(buffer, ref)
    words = [f"%{ref - BIAS} =" if result else "", ops.NAMES[opcode]]
    words += [TYPE_NAMES[source or result] if source or result else "", ", ".join(operands)]
    if source and result and opcode < ops.FIRST_COMPARISON:
        words.append(f"to {TYPE_NAMES[result]}")
    if ref in buffer.sites:
        words.append(f"; {buffer.sites[ref].kind}")
    return " ".join(filter(None, words))


def is_shown(opcode: int) -> bool:
    return opcode not in _HIDDEN


def dump(buffer: Buffer) -> list[str]:
    """One line for each block and each instruction."""
    lines = []
    blocks = 0
    for ref in range(BIAS, buffer.top):
        opcode = buffer.opcodes[ref]
        if opcode == ops.BLOCK:
            loop = f" ; loop to b{buffer.labels[ref] - 1}" if buffer.labels[ref] else ""
            lines.append(f"b{blocks}:{loop}")
            blocks += 1
        elif is_shown(opcode):
            lines.append(f"  {format_instruction(buffer, ref)}")
    return lines
