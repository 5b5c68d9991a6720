"""The few instructions between Python and an image.

Compiled code runs as a coroutine on a stack of its own, so its depth does not depend on the calling
thread, and Python never runs beneath it: an external call *returns* to Python, which later resumes
the code. No exception has to cross machine code.

    void trampoline(uint64_t link[2], uint64_t *frame);

The trampoline keeps its caller's stack pointer in `link[0]`, pops every register from `frame`, and
returns to the address above them. That is an entry, or the place after an external call. When the
code comes back, to `RETURN` or to `HOST_CALL`, the trampoline pushes a frame of the same shape and
leaves its address in `link[1]`. `RETURN` finds the link on top of the stack, and `HOST_CALL` in the
context's `HOST_DATA`.
"""

from struct import Struct
from typing import NamedTuple

KEPT = ("r15", "r14", "r13", "r12", "rbp", "rbx")  # the callee-saved registers, as a frame starts
FRAME = Struct("<48s24s6Q")
DIRECTION_FLAG = 1 << 10


class Frame(NamedTuple):
    kept: bytes
    scratch: bytes  # r11, r10 and r9
    flags: int  # going in, r8
    calling: int  # 1 at `HOST_CALL` and 0 at `RETURN`; going in, rcx
    rdx: int
    rsi: int
    rdi: int
    rax: int


_ENTER = (
    ("53554154415541564157", "push rbx; push rbp; push r12; push r13; push r14; push r15"),
    # Round to nearest and keep subnormals, whatever another library has set.
    ("68801f00000fae5c24040fae1424", "push 0x1f80; stmxcsr dword ptr [rsp+4]; ldmxcsr dword ptr [rsp]"),
    ("4889274889f4", "mov [rdi], rsp; mov rsp, rsi"),
    # The frame's junk serves for the vector registers too.
    ("0f104424300f104c2431", "movups xmm0, [rsp+48]; movups xmm1, [rsp+49]"),
    ("0f105424320f105c2433", "movups xmm2, [rsp+50]; movups xmm3, [rsp+51]"),
    ("0f106424340f106c2435", "movups xmm4, [rsp+52]; movups xmm5, [rsp+53]"),
    ("0f107424360f107c2437", "movups xmm6, [rsp+54]; movups xmm7, [rsp+55]"),
    ("440f10442438440f104c2439", "movups xmm8, [rsp+56]; movups xmm9, [rsp+57]"),
    ("440f1054243a440f105c243b", "movups xmm10, [rsp+58]; movups xmm11, [rsp+59]"),
    ("440f1064243c440f106c243d", "movups xmm12, [rsp+60]; movups xmm13, [rsp+61]"),
    ("440f1074243e440f107c243f", "movups xmm14, [rsp+62]; movups xmm15, [rsp+63]"),
    ("415f415e415d415c5d5b", "pop r15; pop r14; pop r13; pop r12; pop rbp; pop rbx"),
    ("415b415a41594158", "pop r11; pop r10; pop r9; pop r8"),
    ("595a5e5f58", "pop rcx; pop rdx; pop rsi; pop rdi; pop rax"),
    ("c3", "ret"),
)
_HOST_CALL = (("4c8b5f18b901000000", "mov r11, [rdi+24]; mov ecx, 1"),)
_RETURN = (("4c8b1c24b900000000", "mov r11, [rsp]; mov ecx, 0"),)
_LEAVE = (
    ("9c4158", "pushfq; pop r8"),
    ("5057565251", "push rax; push rdi; push rsi; push rdx; push rcx"),
    ("4150415141524153", "push r8; push r9; push r10; push r11"),
    ("53554154415541564157", "push rbx; push rbp; push r12; push r13; push r14; push r15"),
    ("49896308498b23", "mov [r11+8], rsp; mov rsp, [r11]"),
    ("fc0fae54240458", "cld; ldmxcsr dword ptr [rsp+4]; pop rax"),
    ("415f415e415d415c5d5b", "pop r15; pop r14; pop r13; pop r12; pop rbp; pop rbx"),
    ("c3", "ret"),
)
LISTING = _ENTER + _HOST_CALL + _LEAVE + _RETURN + _LEAVE


def _code(listing: tuple[tuple[str, str], ...]) -> bytes:
    return bytes.fromhex("".join(digits for digits, _ in listing))


CODE = _code(LISTING)
HOST_CALL = len(_code(_ENTER))
RETURN = len(_code(_ENTER + _HOST_CALL + _LEAVE))
