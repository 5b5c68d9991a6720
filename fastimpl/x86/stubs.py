"""The code that no function's IR describes: the ways into and out of an image, and its routines."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate

from assay.fastimpl.linear import ops
from assay.fastimpl.x86 import encode as x
from assay.fastimpl.x86.allocate.moves import move
from assay.fastimpl.x86.assembler import close_frame, open_frame
from assay.fastimpl.x86.convention import CONTEXT, SCRATCH, SECOND_SCRATCH, STACK, positions, stack_bytes
from assay.fastimpl.x86.encode import DIRECT, R10, R11, RAX, RCX, RDI, RDX, RSI, RSP, XMM0, Operand, at
from assay.fastimpl.x86.fragments import Fragment, Label
from assay.fastimpl.x86.linkage import Pinned
from assay.fastimpl.x86.select.memory import set_limit
from assay.spec.abi.image import ABORTED, COMMIT, RETURNED, TrapSite
from assay.spec.abi.layout import HOST_CALL, UNWIND

_SAVED = (x.RBX, x.RBP, x.R12, x.R13, x.R14, x.R15)
SAVED_BYTES = 8 * (2 * STACK - XMM0)  # of the registers that `suspend` saves
_VECTOR = 16
_BY_STRING = 256  # bytes from which `rep` beats a loop

Types = tuple[int, ...]


def _offsets(types: Types) -> list[int]:
    """Of each value among the ABI's words, and then of their end."""
    return list(accumulate([16 if type == ops.V128 else 8 for type in types], initial=0))


def _in_words(base: int, types: Types) -> list[tuple[Operand, int, int]]:
    """Each value's words, type and location."""
    return list(zip([at(base, each) for each in _offsets(types)[:-1]], types, positions(types), strict=True))


def _fetch(location: int, type: int, word: Operand) -> bytes:
    """From a word whose upper bits are junk, or from a vector's two."""
    if type == ops.V128 and location >= STACK:
        return x.LOAD_VECTOR.of(SCRATCH, word) + move(location, SCRATCH)
    if XMM0 <= location < STACK:
        return x.LOAD_FLOAT[ops.BITS[type]].of(location, word)
    register = location if location < STACK else R10
    code = x.ZERO_EXTEND[max(ops.BITS[type], 8)].of(register, word)
    if type == ops.I1:
        code += x.with_immediate(x.AND, 32, DIRECT[register], 1)
    return code if location < STACK else code + move(location, R10)


def _deposit(word: Operand, type: int, location: int) -> bytes:
    """Into a word whose upper bits must be zero, or into a vector's two."""
    if type == ops.V128:
        return move(SCRATCH, location) + x.STORE_VECTOR.of(SCRATCH, word)
    if location < XMM0:
        return x.STORE[64].of(location, word)
    if location < STACK:
        return x.FROM_VECTOR[ops.BITS[type]].between(location, R10) + x.STORE[64].of(R10, word)
    return x.LOAD[max(ops.BITS[type], 32)].of(R10, at(RSP, location - STACK)) + x.STORE[64].of(R10, word)


@lru_cache(maxsize=1024)
def _around_call(params: Types, results: Types, pinned: Pinned) -> tuple[bytes, bytes]:
    size = max(stack_bytes(positions(params)), stack_bytes(positions(results)))
    size += (8 - size) % 16
    before = [
        *map(x.push, _SAVED),
        x.LEA[64].of(CONTEXT, at(RDI, pinned.origin)),
        x.INDIRECT.of(x.PUSH_FROM, pinned.at(UNWIND)),
        x.push(RSI),
        x.STORE[64].of(RSP, pinned.at(UNWIND)),
        x.with_immediate(x.SUB, 64, DIRECT[RSP], size),
        set_limit(pinned),
        move(R11, RSI),
        *(_fetch(location, type, word) for word, type, location in _in_words(R11, params)),
    ]
    after = [
        move(R11, STACK + size),
        *(_deposit(*each) for each in _in_words(R11, results)),
        x.move_immediate(RAX, RETURNED),
    ]
    return b"".join(before) + x.CALL, b"".join(after) + x.JUMP


def entry(body: Label, params: Types, results: Types, pinned: Pinned, leaving: Label) -> Fragment:
    """What the host calls."""
    before, after = _around_call(params, results, pinned)
    return Fragment().add(before, body, after, leaving)


def leave(pinned: Pinned) -> Fragment:
    """Return the status in `eax` to the host, from any depth."""
    unwind = pinned.at(UNWIND)
    restore = x.LOAD[64].of(RSP, unwind) + x.pop(RSI) + x.POP_INTO.of(0, unwind)
    return Fragment(restore + b"".join(map(x.pop, reversed(_SAVED))) + x.RET)


def external(
    start: Fragment,
    index: int,
    params: Types,
    results: Types,
    pinned: Pinned,
    leaving: Label,
    overflow: TrapSite,
) -> list[Fragment]:
    """An external function, as the image's own code calls it."""
    size = max(_offsets(params)[-1], _offsets(results)[-1])
    size += (8 - size) % 16

    def in_caller(types: Types) -> list[tuple[Operand, int, int]]:
        return [(word, type, to if to < STACK else to + size + 8) for word, type, to in _in_words(RSP, types)]

    open_frame(start, size, pinned, overflow)
    start.add(*(_deposit(*each) for each in in_caller(params)))
    start.add(x.LEA[64].of(RDI, pinned.at(0)), x.move_immediate(RSI, index), move(RDX, RSP))
    start.add(x.INDIRECT.of(x.CALL_TO, pinned.at(HOST_CALL)), x.TEST[32].between(RAX, RAX))
    fetches = (_fetch(location, type, word) for word, type, location in in_caller(results))
    resume = Fragment().add(set_limit(pinned), *fetches, close_frame(size))
    abort = Fragment().add(x.move_immediate(RAX, ABORTED), x.JUMP, leaving)
    return [start.branch(x.NOT_EQUAL, abort, resume), resume, abort]


def move_stack(digit: int, size: int) -> bytes:
    return x.with_immediate(digit, 64, DIRECT[RSP], size)


def suspend(index: int, pinned: Pinned, leaving: Label) -> list[Fragment]:
    """A routine that calls the host and keeps every register. The stack may have any alignment.

    The host's `words` are the saved registers, by their locations, then the vector registers' high halves,
    and then the return address.
    """
    registers = [each for each in range(STACK) if each != RSP]
    halves = [(each, at(RSP, 8 * (STACK + each - XMM0))) for each in range(XMM0, SECOND_SCRATCH)]
    start = Fragment().add(
        move_stack(x.SUB, SAVED_BYTES),
        *(x.STORE_HIGH_HALF.of(*each) for each in halves),
        *(move(STACK + 8 * register, register) for register in registers),
        *(move(x.RBX, RSP), move(RDX, RSP)),
        *(x.LEA[64].of(RDI, pinned.at(0)), x.move_immediate(RSI, index)),
        move_stack(x.AND, -16),
        x.INDIRECT.of(x.CALL_TO, pinned.at(HOST_CALL)),
        x.TEST[32].between(RAX, RAX),
    )
    restore = [move(register, STACK + 8 * register) for register in registers]
    restore += [x.LOAD_HIGH_HALF.of(*each) for each in halves]
    resume = Fragment().add(move(RSP, x.RBX), *restore, move_stack(x.ADD, SAVED_BYTES), x.RET)
    abort = Fragment().add(x.move_immediate(RAX, ABORTED), x.JUMP, leaving)
    return [start.branch(x.NOT_EQUAL, abort, resume), resume, abort]


def _compare_length(value: int) -> bytes:
    return x.with_immediate(x.CMP, 64, DIRECT[RCX], value)


def _by_length(start: Fragment, cases: Sequence[tuple[int, Fragment]], shortest: Fragment) -> list[Fragment]:
    """Go to the first case whose length `rcx` reaches."""
    tests = [start, *(Fragment() for _ in cases[1:])]
    for test, following, (length, case) in zip(tests, (*tests[1:], shortest), cases, strict=True):
        test.add(_compare_length(length)).branch(x.ABOVE_EQUAL, case, following)
    return [*tests, shortest, *(case for _, case in cases)]


def _until_done(body: bytes, last: Fragment) -> Fragment:
    """Repeat while more than a vector's bytes remain."""
    loop = Fragment(body + x.with_immediate(x.SUB, 64, DIRECT[RCX], _VECTOR) + _compare_length(_VECTOR))
    return loop.branch(x.ABOVE, loop, last)


def copy(start: Fragment) -> list[Fragment]:
    """`rcx` bytes from `rsi` to `rdi`. They may overlap, so what is written last is read first."""

    def both_ends(size: int, load: x.Form, store: x.Form, head: int, tail: int) -> Fragment:
        reads = load.of(head, at(RSI)) + load.of(tail, at(RSI, -size, RCX))
        return Fragment(reads + store.of(head, at(RDI)) + store.of(tail, at(RDI, -size, RCX)) + x.RET)

    def step(source: Operand, target: Operand) -> bytes:
        return x.LOAD_VECTOR.of(SCRATCH, source) + x.STORE_VECTOR.of(SCRATCH, target)

    def distance(high: int, low: int) -> bytes:
        return (
            move(RAX, high)
            + x.INTO_REGISTER[x.SUB][64].between(RAX, low)
            + x.INTO_REGISTER[x.CMP][64].between(RAX, RCX)
        )

    advance = b"".join(x.with_immediate(x.ADD, 64, DIRECT[register], _VECTOR) for register in (RSI, RDI))
    end = Fragment(x.STORE_VECTOR.of(SECOND_SCRATCH, at(RDI, -_VECTOR, RCX)) + x.RET)
    up = _until_done(step(at(RSI), at(RDI)) + advance, end)
    upwards = Fragment(x.LOAD_VECTOR.of(SECOND_SCRATCH, at(RSI, -_VECTOR, RCX)), up)
    front = Fragment(x.STORE_VECTOR.of(SECOND_SCRATCH, at(RDI)) + x.RET)
    down = _until_done(step(at(RSI, -_VECTOR, RCX), at(RDI, -_VECTOR, RCX)), front)
    downwards = Fragment(x.LOAD_VECTOR.of(SECOND_SCRATCH, at(RSI)), down)
    string = Fragment(x.REP_MOVSB + x.RET)
    apart = Fragment(distance(RSI, RDI)).branch(x.BELOW, upwards, string)
    ahead = Fragment(_compare_length(_BY_STRING)).branch(x.ABOVE_EQUAL, apart, upwards)
    cases = [
        (2 * _VECTOR + 1, Fragment(distance(RDI, RSI)).branch(x.BELOW, downwards, ahead)),
        (_VECTOR, both_ends(_VECTOR, x.LOAD_VECTOR, x.STORE_VECTOR, SCRATCH, SECOND_SCRATCH)),
        *(
            (size, both_ends(size, x.ZERO_EXTEND[8 * size], x.STORE[8 * size], RAX, RSI))
            for size in (8, 4, 2, 1)
        ),
    ]
    return [
        *_by_length(start, cases, Fragment(x.RET)),
        ahead,
        upwards,
        up,
        end,
        apart,
        string,
        downwards,
        down,
        front,
    ]


def fill(start: Fragment) -> list[Fragment]:
    """`rcx` bytes at `rdi`. Every byte of `rax` is the value."""

    def both_ends(size: int) -> Fragment:
        store = x.STORE[8 * size]
        return Fragment(store.of(RAX, at(RDI)) + store.of(RAX, at(RDI, -size, RCX)) + x.RET)

    front = Fragment(x.STORE_VECTOR.of(SCRATCH, at(RDI)) + x.RET)
    down = _until_done(x.STORE_VECTOR.of(SCRATCH, at(RDI, -_VECTOR, RCX)), front)
    cases = [
        (_BY_STRING, Fragment(x.REP_STOSB + x.RET)),
        (_VECTOR, Fragment(move(SCRATCH, RAX) + x.MOVLHPS.between(SCRATCH, SCRATCH), down)),
        *((size, both_ends(size)) for size in (8, 4, 2, 1)),
    ]
    return [*_by_length(start, cases, Fragment(x.RET)), down, front]


def commit(start: Fragment, pinned: Pinned, leaving: Label) -> list[Fragment]:
    """Ask the host for memory if the withheld word at offset `rax` is above `rcx`."""
    ask, done = suspend(COMMIT, pinned, leaving), Fragment(x.RET)
    start.add(x.INTO_REGISTER[x.CMP][64].of(RCX, at(CONTEXT, -pinned.origin, RAX)))
    return [start.branch(x.BELOW, ask[0], done), done, *ask]


def routine(opcode: int, start: Fragment, pinned: Pinned, leaving: Label) -> list[Fragment]:
    if opcode == ops.COMMIT:
        return commit(start, pinned, leaving)
    return {ops.COPY: copy, ops.FILL: fill}[opcode](start)
