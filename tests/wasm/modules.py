"""Making WebAssembly modules for tests: from bytes, from text, from C, and at random."""

import subprocess

from assay.bridges.wasm.load import translate_text
from tests.support import need_module, need_tool

HEADER = b"\0asm\1\0\0\0"


def need_wasmtime():
    need_module("wasmtime", "pip install wasmtime")


def leb(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + leb(number >> 7)


def section(number, payload):
    return bytes([number]) + leb(len(payload)) + payload


def one_function(code, locals=b"\0", results=b"\0"):
    """A module that exports a function `f` without parameters."""
    body = locals + code
    declarations = section(1, b"\1\x60\0" + results) + section(3, b"\1\0") + section(7, b"\1\1f\0\0")
    return HEADER + declarations + section(10, b"\1" + leb(len(body)) + body)


def from_text(text):
    need_wasmtime()
    return translate_text(text, "m.wat").module


def from_c(source, target, *flags):
    clang = need_tool("clang", "apt-get install clang lld wasi-libc libclang-rt-14-dev-wasm32")
    subprocess.run([clang, "--target=wasm32-wasi", "-O2", *flags, source, "-o", target], check=True)
    return target


class RandomFunction:
    """Nested control over a few locals, with operands passed into and out of every kind of construct.

    Every construct takes and gives one i32, so any branch is valid wherever that is on the stack.
    Each loop spends from a global, so the function ends.
    """

    LOCALS = 6

    def __init__(self, rng):
        self.rng = rng

    def local(self):
        return f"local.get {self.rng.randrange(self.LOCALS)}"

    def condition(self):
        return f"{self.local()} global.get 0 i32.add i32.const {self.rng.choice((1, 2, 3, 5))} i32.and"

    def statement(self, depth):
        rng, shape = self.rng, "(param i32) (result i32)"
        index, label = rng.randrange(self.LOCALS), rng.randrange(depth + 1)
        match rng.randrange(16 if depth < 5 else 11):
            case 0 | 1:
                return f"i32.const {rng.randrange(99)} {self.local()} i32.add local.set {index}"
            case 2:
                return f"i32.const {rng.randrange(3)} local.set {index}"
            case 3:
                return f"local.tee {index}"
            case 4:
                return f"i32.const 31 i32.mul {self.local()} i32.add"
            case 5:
                return f"{self.local()} {self.local()} i32.lt_u local.tee {index} br_if {label}"
            case 6:
                address = f"{self.local()} i32.const 15 i32.and local.tee {index}"
                return f"{address} {self.local()} i32.store offset=1 local.get {index} i32.load8_s i32.xor"
            case 7 | 8:
                return f"{self.condition()} br_if {label}"
            case 9:
                return rng.choice((f"br {label}", f"br {label}", "return", "nop", "nop"))
            case 10:
                targets = " ".join(str(rng.randrange(depth + 1)) for _ in range(rng.randint(1, 4)))
                return f"{self.condition()} br_table {targets}"
            case 11:
                return f"block {shape} {self.statements(depth + 1)} end"
            case 12 | 13:
                spend = "global.get 0 i32.const 1 i32.sub global.set 0 global.get 0 i32.const 0 i32.lt_s"
                return f"loop {shape} {spend} br_if {depth + 1} {self.statements(depth + 1)} end"
        second = f"else {self.statements(depth + 1)}" if rng.randrange(2) else ""
        return f"{self.condition()} if {shape} {self.statements(depth + 1)} {second} end"

    def statements(self, depth):
        return " ".join(self.statement(depth) for _ in range(self.rng.randint(1, 7)))

    def module(self):
        ending = " ".join(
            f"i32.const 33 i32.mul {self.local()} i32.add" for _ in range(self.rng.randrange(6))
        )
        return f"""(module (memory 1) (global (mut i32) (i32.const 0))
          (func (export "f") (param i32 i32) (result i32) (local i32 i32 i32 i32)
            i32.const 40 global.set 0 local.get 0
            block (param i32) (result i32) {self.statements(0)} end {ending}))"""
