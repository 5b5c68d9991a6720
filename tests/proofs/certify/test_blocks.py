"""Summaries of the routines that copy and fill."""

import pytest

from assay.proofs.certify.image import certify_image
from assay.proofs.certify.machine.copy_routines import clobbered
from assay.proofs.certify.x86.cpu import RAX, RDX
from assay.proofs.report import Verdict
from assay.runtime.compiled import compile_image
from assay.spec.text.parser import parse_module

keystone = pytest.importorskip("keystone")

BUFFERED = "mov al, [rsi]; mov dl, [rsi + 1]; mov [rdi], al; mov [rdi + 1], dl; ret"
UP = "mov al, [rsi]; mov [rdi], al; mov al, [rsi + 1]; mov [rdi + 1], al; ret"
DOWN = "mov al, [rsi + 1]; mov [rdi + 1], al; mov al, [rsi]; mov [rdi], al; ret"
EITHER = f"mov rax, rdi; sub rax, rsi; cmp rax, rcx; jb t; {UP}; t: {DOWN}"


@pytest.mark.parametrize(
    ("assembly", "fills", "changed"),
    [
        (BUFFERED, False, {RAX, RDX}),
        (EITHER, False, {RAX}),
        (UP, False, None),
        (DOWN, False, None),
        (EITHER.replace("jb", "jae"), False, None),
        (EITHER.replace("rax, rcx", "rax, rbx"), False, None),
        (BUFFERED.replace("[rdi + 1], dl", "[rdi + 1], al"), False, None),
        (BUFFERED.replace("ret", "mov al, [rsi + 2]; ret"), False, None),
        (BUFFERED.replace("ret", "std; ret"), False, None),
        (BUFFERED.replace("ret", "add rsp, 8; ret"), False, None),
        ("mov [rdi], ax; ret", True, set()),
        ("mov [rdi], al; ret", True, None),
        ("mov [rdi], eax; ret", True, None),
        ("mov [rdi], dx; ret", True, None),
    ],
)
def test_only_a_routine_that_does_its_job_has_a_summary(assembly, fills, changed):
    code = bytes(keystone.Ks(keystone.KS_ARCH_X86, keystone.KS_MODE_64).asm(assembly)[0])
    assert clobbered(code, 2, fills) == changed


MOVING = """
space @m size 48

func @f(%from: i64, %to: i64, %n: i64, %v: i8) {
entry:
  %p = addr @m, %from
  %q = addr @m, %to
  fill %p, %v, %to
  copy %q, %p, %n
  ret
}
"""


@pytest.mark.parametrize("engine", ["jit", "ref"])
def test_blocks_of_unknown_lengths_are_proved(engine):
    module = parse_module(MOVING, "moving")
    assert certify_image(module, compile_image(engine, module), "f", 60).verdict is Verdict.PROVED
