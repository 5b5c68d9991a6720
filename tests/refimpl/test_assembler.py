import subprocess
import sys

import pytest

from assay.refimpl.assembler import Assembler, AssemblyError, Label, encode
from tests.support import EXAMPLES, need_module


@pytest.fixture
def keystone():
    need_module("keystone", "pip install keystone-engine")


@pytest.mark.parametrize(
    ("statement", "digits"),
    [
        ("mov eax, 10", "b80a000000"),
        ("mov rax, [rbp + -16]", "488b45f0"),
        ("mov [rbx + 2147483647], al", "8883ffffff7f"),
        ("movabs r9, 18446744073709551615", "49b9ffffffffffffffff"),
        ("rep movsb", "f3a4"),
    ],
)
def test_known_encodings(keystone, statement, digits):
    assert encode(statement).hex() == digits


@pytest.mark.parametrize(
    "statement",
    [
        "mov al, 511",
        "mov rax, [rbx + 2147483648]",
        "add rax, 2147483648",
        "push 2147483648",
        "shl rax, 64",
        "mov rax, [4096]",
        "mov rax, qword [rbx]",
        "mov ah, sil",
        "nop; nop",
        "nop\nnop",
        "mov rax,",
        "mov rax, ecx",
        "frobnicate rax",
        "jmp somewhere",
    ],
)
def test_what_keystone_would_get_wrong_is_refused(keystone, statement):
    with pytest.raises(AssemblyError):
        encode(statement)


def test_a_number_is_filled_in_only_where_it_fits(keystone):
    assembler = Assembler()
    assembler.emit_with("mov [rbp + {}], rax", -8)
    assembler.emit_with("movabs rcx, {}", -2)
    assert assembler.finish() == bytes.fromhex("488985f8ffffff 48b9feffffffffffffff")
    for shape, number in (
        ("mov rax, [rbp + {}]", 1 << 31),
        ("mov byte ptr [rbp + {}], 1", 0),
        ("mov al, {}", 0),
    ):
        with pytest.raises(AssemblyError):
            assembler.emit_with(shape, number)


def test_labels_resolve_in_both_directions(keystone):
    assembler, back, ahead = Assembler(), Label(), Label()
    assembler.place(back)
    assembler.refer("jz", ahead)
    assembler.refer("call", back)
    assembler.refer("lea rax", ahead)
    assembler.place(ahead)
    assert assembler.finish() == bytes.fromhex("0f840c000000 e8f5ffffff 488d0500000000")
    assembler.refer("jmp", Label())
    with pytest.raises(AssemblyError, match="never placed"):
        assembler.finish()


@pytest.mark.parametrize(("engine", "status"), [("ref", 3), ("jit", 0)])
def test_without_keystone_only_ref_says_what_it_lacks(engine, status):
    script = "import sys; sys.modules['keystone'] = None; from assay.cli.main import main; sys.exit(main())"
    words = ["test", EXAMPLES / "modes.air", "--engine", engine]
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)
    assert done.returncode == status
    assert ("needs keystone-engine" in done.stdout + done.stderr) == (engine == "ref")
    assert "Traceback" not in done.stderr
