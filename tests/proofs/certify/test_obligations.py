"""Each promise of a certificate, on code that keeps it and on code that only just breaks it.

The trial runs are off, so it is the proof that must notice.
"""

import pytest

from assay.proofs.core import open_choices
from assay.proofs.report import Verdict
from assay.spec.abi.image import Image, Symbol, TrapSite
from assay.spec.abi.layout import layout_of
from assay.spec.ops.opcode import TrapKind
from assay.spec.text.parser import parse_module
from tests.campaigns.certify import certify_untried

keystone = pytest.importorskip("keystone")

SITES = (TrapKind.BOUNDS, TrapKind.OVERFLOW, TrapKind.STACK)  # the statuses 2, 3 and 4


def verdict_on(text, assembly, volatile=False):
    """The context is in rdi and the words in rsi. With `volatile`, the first instruction is marked so."""
    module = parse_module(text, "module")
    layout = layout_of(module)
    places = {name: place.start for name, place in layout.regions.items()}
    places |= {f"{name}_size": place.size_word for name, place in layout.regions.items()}
    places |= {f"{name}_shadow": place.shadow for name, place in layout.regions.items()}
    code = bytes(keystone.Ks(keystone.KS_ARCH_X86, keystone.KS_MODE_64).asm(assembly.format(**places))[0])
    sites = tuple(TrapSite(kind, None) for kind in SITES)
    image = Image(code, {"f": 0}, (Symbol("f", 0, len(code)),), sites, layout, (0,) * volatile)
    return certify_untried(module, image, "f")


def function(signature, *body, before=""):
    return f"{before}\nfunc @f{signature} {{\nentry:\n" + "\n".join(body) + "\n}\n"


DONE = "; xor eax, eax; ret"
SUM = function("(%x: i32, %y: i32) -> i32", "%r = add i32 %x, %y", "ret %r")
ADD = "mov eax, [rsi]; add eax, [rsi + 8]; mov [rsi], rax"
CHECKED = function("(%x: i32, %y: i32) -> i32", "%r = add.checked.s i32 %x, %y", "ret %r")
CHECK = "mov eax, [rsi]; add eax, [rsi + 8]; jo t; mov [rsi], rax" + DONE + "; t: mov eax, 3; ret"
QUOTIENT = function("(%x: i64, %y: i64) -> i64", "%r = srem.unchecked i64 %x, %y", "ret %r")
DIVIDE = (
    "mov rax, [rsi]; mov rcx, [rsi + 8]; mov edx, 1; cmp rcx, -1; cmove rcx, rdx; cqo; idiv rcx"
    "; mov [rsi], rdx" + DONE
)
STORED = function(
    "(%i: i64, %v: i8)", "%p = addr @m, %i", "store i8 %v, %p", "ret", before="space @m size 40 max 90"
)
STORE = (
    "mov rcx, [rsi]; cmp rcx, [rdi + {m_size}]; jae t; mov al, [rsi + 8]; mov [rdi + rcx + {m}], al"
    + DONE
    + "; t: mov eax, 2; ret"
)
TAGGED = function("()", "%p = addr @m, 8", "store i8 1, %p", "ret", before="space @m size 32 tagged")
CLEAR_TAG = "mov byte ptr [rdi + {m} + 8], 1; mov byte ptr [rdi + {m_shadow} + 8], 0" + DONE
ALIASED = function(
    "(%p: ptr, %q: ptr) -> i8", "store i8 1, %p", "store i8 2, %q", "%r = load i8 %p", "ret %r"
)
ALIAS = "mov rcx, [rsi]; mov rdx, [rsi + 8]; mov byte ptr [rcx], 1; mov byte ptr [rdx], 2"
ALIAS += "; movzx eax, byte ptr [rcx]; mov [rsi], rax" + DONE
VOLATILE = function("()", "%p = addr @m, 4", "%x = load.volatile i32 %p", "ret", before="space @m size 16")
SLOT_PASSED = function(
    "() -> i32",
    *("%s = slot 4", "store i32 7, %s", "call @e(%s)", "%r = load i32 %s", "ret %r"),
    before="extern @e(ptr)\nspace @m size 8",
)
PASS_SLOT = (
    "push rbx; mov rbx, rsi; sub rsp, 16; mov dword ptr [rsp + 8], 7; lea rax, [rsp + 8]"
    "; mov [rsp], rax; mov esi, 1"
    "; mov rdx, rsp; call [rdi + 16]; test eax, eax; mov eax, 1; jnz t; mov eax, [rsp + 8]; mov [rbx], rax"
    "; xor eax, eax; t: add rsp, 16; pop rbx; ret"
)
FRAME = (
    "lea rax, [rsp - 4096]; cmp rax, [rdi]; jb t; sub rsp, 4096; mov [rsp], rax; add rsp, 4096; " + ADD + DONE
)
FRAME += "; t: mov eax, 4; ret"
TWO_CHECKS = "cmp rsp, [rdi]; jb u; lea rax, [rsp - 64]; cmp rax, [rdi]; jb t; " + ADD + DONE
TWO_CHECKS += "; u: nop; t: mov eax, 4; ret"
SEVEN = ("%p = addr @m, 0", "store i8 7, %p")
EXPECT_SEVEN = "cmp byte ptr [rbx + {m}], 7; je u; ud2"
MARKED = function("()", *SEVEN, "ret", before="space @m size 8")
MARK = "push rbx; mov rbx, rdi; cmp rsp, [rdi]; jb t; mov byte ptr [rdi + {m}], 7; pop rbx" + DONE
MARK += "; t: nop; u: mov eax, 4; pop rbx; ret"
TOLD = function("()", *SEVEN, "call @e()", "ret", before="extern @e()\nspace @m size 8 max 16")
TELL = (
    "push rbx; mov rbx, rdi; mov byte ptr [rdi + {m}], 7; mov esi, 1; mov rdx, rsp"
    "; push qword ptr [rdi + {m_size}]; push rax; call [rdi + 16]; pop rcx; pop rcx"
    "; test eax, eax; jz t; nop; u: mov eax, 1; t: pop rbx; ret"
)
FROZEN = function(
    "(%x: i32) -> i32, i32", "%a = add.unchecked.s i32 %x, 1", "%r = freeze i32 %a", "ret %r, %r"
)
FREEZE = "mov eax, [rsi]; add eax, 1; mov edx, eax; cmovo eax, ecx; mov [rsi], rax; mov [rsi + 8], rax" + DONE
SHOWN = function(
    "(%c: i1) -> i32",
    *("%v = freeze i32 poison", "store i32 %v, @g", "br %c, tell, done"),
    *("tell:", "call @e()", "br done", "done:", "ret %v"),
    before="extern @e()\nglobal @g size 4",
)
SHOW = (
    "push rsi; mov dword ptr [rdi + {g}], 5; test byte ptr [rsi], 1; jz e"
    "; mov esi, 1; mov rdx, rsp; call [rdi + 16]; test eax, eax; mov eax, 1; jnz t; mov ecx, 6"
    "; jmp d; e: mov ecx, 5; d: mov rsi, [rsp]; mov [rsi], rcx; xor eax, eax; t: pop rsi; ret"
)
REAL = function("(%x: f64) -> f64", "%r = fmul f64 %x, 1.0", "ret %r")
TIMES_ONE = "mov eax, 1; cvtsi2sd xmm1, eax; movsd xmm0, [rsi]; mulsd xmm0, xmm1; movsd [rsi], xmm0" + DONE
COPIED = function(
    "(%n: i64)",
    "%k = and i64 %n, 7",
    "%p = addr @m, 0",
    "%q = addr @m, 2",
    "copy %p, %q, %k",
    "ret",
    before="space @m size 16",
)
COPY = "mov rcx, [rsi]; and ecx, 7; lea rsi, [rdi + {m} + 2]; add rdi, {m}; rep movsb" + DONE

FOREIGN = function(
    "() -> i1", "%p = load ptr @g", "%r = icmp.eq ptr %p, null", "ret %r", before="global @g size 8"
)
IS_NULL = "xor eax, eax; cmp qword ptr [rdi + {g}], 0; sete al; mov [rsi], rax" + DONE
KEPT_IN_A_SPACE = function(
    "() -> ptr",
    *("%p = addr @m, 0", "%s = slot 8", "copy %s, %p, 8", "%r = load ptr %s", "ret %r"),
    before="space @m size 8",
)
UNWRITTEN = function(
    "() -> i32", "%s = slot 4", "call @e(%s)", "%x = load.invariant i32 %s", "ret 5", before="extern @e(ptr)"
)
FIVE = PASS_SLOT.replace("mov eax, [rsp + 8]", "mov eax, 5")
UNCHANGED = function(
    "(%x: i8) -> i32",
    *("store i8 %x, @g", "%y = add i8 %x, 1", "store i8 %y, @g", "%z = load.invariant i8 @g", "ret 5"),
    before="global @g size 1",
)
DEEP = (
    "lea rax, [rsp - 4096]; cmp rax, [rdi]; jb t; cmp dword ptr [rsi], 7; nop; sub rsp, 4096; add rsp, 4096"
)
DEEP += "; u: " + ADD + DONE + "; t: mov eax, 4; ret"

REFUTED, UNKNOWN = Verdict.REFUTED, Verdict.UNKNOWN
# The module, right code, a change to it, and the verdict then: unknown where no replay can show it.
CHANGES = {
    "a result": (SUM, ADD + DONE, "add eax", "or eax", REFUTED),
    "the bits above a result": (SUM, ADD + DONE, "[rsi], rax", "[rsi], eax", REFUTED),
    "the bits above an argument": (SUM, ADD + DONE, "add eax", "add rax", REFUTED),
    "an unused register": (
        SUM,
        ADD + DONE,
        "; mov [rsi]",
        "; cmp rcx, 12345; cmove eax, ecx; mov [rsi]",
        UNKNOWN,
    ),
    "an undefined flag": (
        SUM,
        ADD + DONE,
        "; mov [rsi]",
        "; mov ecx, 3; imul ecx, ecx; cmovs eax, ecx; mov [rsi]",
        UNKNOWN,
    ),
    "a callee-saved register": (SUM, ADD + DONE, "xor eax", "xor r13d, r13d; xor eax", REFUTED),
    "the stack pointer": (SUM, ADD + DONE, "ret", "push qword ptr [rsp]; ret", REFUTED),
    "the direction flag": (SUM, ADD + DONE, "ret", "std; ret", REFUTED),
    "the unwind word": (SUM, ADD + DONE, "ret", "mov [rdi + 8], rsp; ret", REFUTED),
    "the caller's stack": (SUM, ADD + DONE, "ret", "mov [rsi + 16], rax; ret", REFUTED),
    "a read of the caller's stack": (SUM, ADD + DONE, "ret", "mov rcx, [rsp + 8]; ret", UNKNOWN),
    "the red zone": (SUM, ADD + "; mov [rsp - 128], rax" + DONE, "- 128", "- 136", UNKNOWN),
    "the stack's limit": (SUM, FRAME, "jb t;", "", UNKNOWN),
    "a needless stack trap": (SUM, FRAME, "jb t;", "jae t;", UNKNOWN),
    "a check for far too much stack": (SUM, FRAME, "rsp - 4096", "rsp - 0x7fff0000", UNKNOWN),
    "a check for stack that only other runs use": (SUM, DEEP, "nop", "jne u", UNKNOWN),
    "a stack pointer past the limit": (SUM, FRAME, "mov [rsp], rax", "sub rsp, 4096; add rsp, 4096", UNKNOWN),
    "the first of two overflows": (SUM, TWO_CHECKS, "nop", "xor ebx, ebx", UNKNOWN),
    "memory at an overflow": (MARKED, MARK, "nop", EXPECT_SEVEN, UNKNOWN),
    "memory after a call ends the run": (TOLD, TELL, "nop", EXPECT_SEVEN, UNKNOWN),
    "a size after a call ends the run": (TOLD, TELL, "nop", "cmp rcx, [rbx + {m_size}]; je u; ud2", UNKNOWN),
    "a trap's kind": (CHECKED, CHECK, "eax, 3", "eax, 2", REFUTED),
    "a trap's condition": (CHECKED, CHECK, "jo", "jc", REFUTED),
    "a divide error": (QUOTIENT, DIVIDE, "cmove rcx, rdx;", "", REFUTED),
    "a bound": (STORED, STORE, "jae", "ja", REFUTED),
    "a space that has grown": (STORED, STORE, "[rdi + {m_size}]", "40", REFUTED),
    "memory at a trap": (STORED, STORE, "t:", "t: mov byte ptr [rdi + {m} + 39], 0x55;", REFUTED),
    "a read past a space": (STORED, STORE, "t:", "t: mov al, [rdi + {m} + 90];", REFUTED),
    "a tag": (TAGGED, CLEAR_TAG, "{m_shadow} + 8", "{m} + 8], 1; cmp byte ptr [rdi + {m}", UNKNOWN),
    "arguments that alias": (ALIASED, ALIAS, "movzx eax, byte ptr [rcx]", "mov eax, 1", UNKNOWN),
    "a volatile access": (VOLATILE, "mov eax, [rdi + {m} + 4]" + DONE, "+ 4", "+ 8", REFUTED),
    "what a call can read": (SLOT_PASSED, PASS_SLOT, "8], 7", "8], 6", UNKNOWN),
    "what a call can write": (SLOT_PASSED, PASS_SLOT, "mov eax, [rsp + 8]", "mov eax, 7", REFUTED),
    "a call that ends the run": (SLOT_PASSED, PASS_SLOT, "jnz t;", "", REFUTED),
    "a register that a call destroys": (SLOT_PASSED, PASS_SLOT.replace("rbx", "r12"), "r12", "r10", REFUTED),
    "the alignment at a call": (SLOT_PASSED, PASS_SLOT, "rsp, 16", "rsp, 24", REFUTED),
    "one choice for all uses": (FROZEN, FREEZE, "8], rax", "8], rdx", UNKNOWN),
    "a pointer from before the run": (FOREIGN, IS_NULL, "qword", "dword", UNKNOWN),
    "a pointer in a space": (
        KEPT_IN_A_SPACE,
        "mov rax, [rdi + {m}]; mov [rsi], rax" + DONE,
        "mov rax, [rdi + {m}]",
        "xor eax, eax",
        UNKNOWN,
    ),
    "an invariant slot that stays poison": (UNWRITTEN, FIVE, "eax, 5", "eax, 6", UNKNOWN),
    "an invariant byte that stays poison": (UNCHANGED, "mov qword ptr [rsi], 5" + DONE, "5", "6", UNKNOWN),
    "a signalling NaN": (REAL, TIMES_ONE, "mulsd xmm0, xmm1;", "", REFUTED),
    "the end of a copy": (COPIED, COPY, "ecx, 7", "ecx, 6", REFUTED),
}


@pytest.mark.parametrize("name", CHANGES)
def test_right_code_is_proved_and_changed_code_is_not(name):
    text, right, old, new, verdict = CHANGES[name]
    assert old in right
    report = verdict_on(text, right, text is VOLATILE)
    assert (report.verdict, report.reason) == (Verdict.PROVED, "")
    report = verdict_on(text, right.replace(old, new), text is VOLATILE)
    assert report.verdict is verdict, report.reason
    assert verdict is REFUTED or "no replay shows it" in report.reason


def test_a_choice_is_the_same_during_a_call_and_after_it(monkeypatch):
    monkeypatch.setattr(open_choices, "_MOST_TRIALS", 1000)  # enough to come upon an answer that cheats
    assert verdict_on(SHOWN, SHOW.replace("ecx, 6", "ecx, 5")).verdict is Verdict.PROVED
    assert verdict_on(SHOWN, SHOW).verdict is UNKNOWN


def test_an_unknown_instruction_gives_unknown():
    report = verdict_on(SUM, "crc32 ecx, edx; " + ADD + DONE)
    assert (report.verdict, report.reason) == (
        UNKNOWN,
        "the model lacks `crc32 ecx,edx`, at 0x0 in the image",
    )


@pytest.mark.parametrize(
    ("use", "verb"), [("%r = load i8 %p", "follows"), ("%r = icmp.eq ptr %p, @g", "compares")]
)
def test_where_a_pointer_from_before_the_run_leads_is_outside_the_model(use, verb):
    report = verdict_on(function("()", "%p = load ptr @g", use, "ret", before="global @g size 8"), DONE)
    assert (report.verdict, report.reason) == (
        UNKNOWN,
        f"it {verb} a host pointer that was stored outside the run",
    )


def test_a_pointer_may_be_half_stored_by_the_run_and_half_found():
    body = ("store ptr @g, @g", "%q = offset @g, 8", "copy @g, %q, 4", "%r = load ptr @g", "ret %r")
    mix = "lea rax, [rdi + {g}]; mov [rax], rax; mov ecx, [rax + 8]; mov [rax], ecx"
    report = verdict_on(
        function("() -> ptr", *body, before="global @g size 16"), mix + "; mov qword ptr [rsi], 0" + DONE
    )
    assert (report.verdict, report.reason) == (
        UNKNOWN,
        "it loads a host pointer that was stored outside the run",
    )


def test_a_volatile_site_cannot_hide_a_wide_access():
    text, wide = function("()", "ret", before="space @m size 16"), "movups xmm0, [rdi + {m}]" + DONE
    assert verdict_on(text, wide).verdict is Verdict.PROVED
    assert verdict_on(text, wide, volatile=True).verdict is REFUTED


COUNTED = """
func @f(%n: i32) -> i32 {
entry:
  br loop
loop:
  %i = phi i32 [0, entry], [%next, loop]
  %next = add i32 %i, 1
  %more = icmp.ult i32 %next, %n
  br %more, loop, done
done:
  ret %next
}
"""
COUNT = "xor eax, eax; t: inc eax; cmp eax, [rsi]; jb t; mov [rsi], rax" + DONE


def test_a_loop_that_goes_wrong_late_is_not_proved():
    assert verdict_on(COUNTED, COUNT).verdict is Verdict.BOUNDED
    late = COUNT.replace("; mov [rsi]", "; cmp eax, 100000; cmove eax, ecx; mov [rsi]")
    assert verdict_on(COUNTED, late).verdict is Verdict.BOUNDED
    assert verdict_on(COUNTED, late.replace("100000", "6")).verdict is REFUTED


def test_a_short_loop_is_proved():
    text = COUNTED.replace(
        "%more = icmp.ult i32 %next, %n", "%k = and i32 %n, 7\n%more = icmp.ult i32 %next, %k"
    )
    assert verdict_on(text, "and dword ptr [rsi], 7; " + COUNT).verdict is Verdict.PROVED


def test_code_that_never_ends_is_refuted():
    assert verdict_on(SUM, "t: cmp dword ptr [rsi], 77; je t; " + ADD + DONE).verdict is REFUTED


def test_a_function_that_is_always_undefined_gets_a_warning():
    report = verdict_on(function("()", "unreachable"), "ud2")
    assert report.verdict is Verdict.PROVED
    assert "always has undefined behaviour" in report.warnings[0]
