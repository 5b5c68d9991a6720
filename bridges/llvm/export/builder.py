"""The text of one LLVM function: its temporaries, labels, calls and traps."""

from collections.abc import Sequence

from assay.bridges.export.plan import status_of
from assay.spec.ops.opcode import TrapKind


class Builder:
    """`declarations` collects the intrinsics that the module's functions call."""

    def __init__(self, declarations: dict[str, None]) -> None:
        self.declarations = declarations
        self.lines: list[str] = []
        self.prologue: list[str] = []
        self.traps: dict[TrapKind, None] = {}
        self.label = "entry"
        self.count = 0

    def do(self, text: str) -> None:
        self.lines.append(f"  {text}")

    def let(self, text: str) -> str:
        self.count += 1
        self.do(f"%t{self.count} = {text}")
        return f"%t{self.count}"

    def begin(self, label: str) -> None:
        self.label = label
        self.lines.append(f"{label}:")

    def intrinsic(self, result: str, name: str, *arguments: str, suffix: str = "") -> str:
        types = ", ".join(
            argument[: argument.index(">") + 1] if argument[0] == "<" else argument.split()[0]
            for argument in arguments
        )
        self.declarations[f"declare {result} @{name}({types})"] = None
        return self.call(result, f"@{name}", arguments, suffix)

    def call(self, result: str, callee: str, arguments: Sequence[str], suffix: str = "") -> str:
        text = f"call {result} {callee}({', '.join(arguments)}){suffix}"
        if result != "void":
            return self.let(text)
        self.do(text)
        return ""

    def trap_if(self, condition: str, kind: TrapKind) -> None:
        self.count += 1
        self.traps[kind] = None
        self.do(f"br i1 {condition}, label %trap.{kind}, label %ok{self.count}")
        self.begin(f"ok{self.count}")

    def finish(self, header: str) -> str:
        for kind in self.traps:
            self.begin(f"trap.{kind}")
            self.do(f"call void @trap(i32 {status_of(kind)})")
            self.do("unreachable")
        return "\n".join(
            (f"define internal {header} nounwind {{", "entry:", *self.prologue, *self.lines, "}")
        )
