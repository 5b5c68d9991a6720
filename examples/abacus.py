"""Abacus: a small language with checked arithmetic and bounds-checked arrays, on `assay.Builder`.

    python examples/abacus.py examples/primes.abacus [--interpret | --ir]

Every number is a signed 64-bit integer. An overflow, a division by zero or an index out of range
traps, and the trap names the Abacus line. The compiler is one pass: it emits as it parses.

    function   fn NAME ( [PARAMETER {, PARAMETER}] ) BLOCK        a PARAMETER is NAME or NAME[]
    statement  let NAME = E;   array NAME[NUMBER];   NAME = E;   NAME[E] = E;   print E;   return E;
               if E BLOCK [else BLOCK]   while E BLOCK   NAME(ARGUMENTS);
    E          NUMBER  NAME  NAME[E]  len(NAME)  NAME(ARGUMENTS)  (E)  -E  E OPERATOR E
"""

import argparse
import re
import sys
from pathlib import Path
from typing import NamedTuple, NoReturn

import assay

ELEMENT, LONGEST_ARRAY = 8, 1 << 20
TOKEN = re.compile(r"#.*|[0-9]+|\w+|[=!<>]=|\S")
COMPARISONS = {"==": "eq", "!=": "ne", "<": "slt", "<=": "sle", ">": "sgt", ">=": "sge"}
ARITHMETIC = {"+": "add.checked.s", "-": "sub.checked.s", "*": "mul.checked.s", "/": "sdiv", "%": "srem"}
PRECEDENCE = [tuple(COMPARISONS), ("+", "-"), ("*", "/", "%")]


class Token(NamedTuple):
    text: str
    line: int
    column: int


class Variable(NamedTuple):
    """A number lives in a slot, which the JIT promotes to a register. An array is a bounded pointer."""

    pointer: assay.Value
    is_array: bool


class Compiler:
    def __init__(self, source: str, file: str) -> None:
        self.file = file
        lines = source.split("\n")
        self.tokens = [
            Token(match[0], number, match.start() + 1)
            for number, line in enumerate(lines, 1)
            for match in TOKEN.finditer(line)
            if not match[0].startswith("#")
        ] + [Token("", len(lines), 1)]
        self.position = 0
        self.builder = assay.Builder()
        self.printer = self.builder.extern("abacus.print", ["i64"])
        self.functions: dict[str, tuple[assay.FunctionBuilder, list[bool]]] = {}
        self.scope: dict[str, Variable] = {}

    # Reading.

    def fail(self, token: Token, message: str) -> NoReturn:
        raise SyntaxError(f"{self.file}:{token.line}:{token.column}: {message}")

    @property
    def ahead(self) -> Token:
        return self.tokens[self.position]

    def take(self, *texts: str) -> Token | None:
        token = self.ahead
        self.position += token.text in texts
        return token if token.text in texts else None

    def expect(self, text: str) -> Token:
        return self.take(text) or self.fail(self.ahead, f"expected `{text}`")

    def name(self) -> Token:
        if not self.ahead.text.isidentifier():
            self.fail(self.ahead, "expected a name")
        return self.expect(self.ahead.text)

    def number(self, most: int) -> int:
        if not re.fullmatch("[0-9]{1,19}", self.ahead.text) or int(self.ahead.text) > most:
            self.fail(self.ahead, f"expected a number of at most {most}")
        return int(self.expect(self.ahead.text).text)

    def variable(self, name: Token, is_array: bool) -> assay.Value:
        if name.text not in self.scope or self.scope[name.text].is_array != is_array:
            self.fail(name, f"no {'array' if is_array else 'number'} is named `{name.text}`")
        return self.scope[name.text].pointer

    def locate(self, token: Token) -> None:
        self.f.locate(self.file, token.line, token.column)

    # Expressions.

    def expression(self, level: int = 0) -> assay.Value:
        if level == len(PRECEDENCE):
            return self.primary()
        left = self.expression(level + 1)
        while operator := self.take(*PRECEDENCE[level]):
            right = self.expression(level + 1)
            self.locate(operator)
            if operator.text in ARITHMETIC:
                left = self.f.op(ARITHMETIC[operator.text], left, right)
            else:
                left = self.f.op(
                    "zext", self.f.op(f"icmp.{COMPARISONS[operator.text]}", left, right), to="i64"
                )
        return left

    def primary(self) -> assay.Value:
        value: assay.Value
        if minus := self.take("-"):
            value = self.primary()
            self.locate(minus)
            value = self.f.op("sub.checked.s", 0, value)
        elif self.take("("):
            value = self.expression()
            self.expect(")")
        elif self.take("len"):
            self.expect("(")
            value = self.f.op("udiv", self.f.op("length", self.variable(self.name(), True)), ELEMENT)
            self.expect(")")
        elif self.ahead.text[:1].isdigit():
            value = self.f.const("i64", self.number(2**63 - 1))
        else:
            name = self.name()
            value = self.call(name) if self.take("(") else self.f.op("load", self.place(name), type="i64")
        return value

    def place(self, name: Token) -> assay.Value:
        """A pointer to a variable or an element. It keeps the array's bounds, so the access checks them."""
        if not self.take("["):
            return self.variable(name, False)
        index = self.expression()
        self.expect("]")
        self.locate(name)
        distance = self.f.op("mul.checked.s", index, ELEMENT)
        element: assay.Value = self.f.op("offset", self.variable(name, True), distance)
        return element

    def call(self, name: Token) -> assay.Value:
        if name.text not in self.functions:
            self.fail(name, f"no function `{name.text}` is defined above")
        callee, arrays = self.functions[name.text]
        arguments: list[assay.Value] = []
        for is_array in arrays:
            if arguments:
                self.expect(",")
            arguments.append(self.variable(self.name(), True) if is_array else self.expression())
        self.expect(")")
        result: assay.Value = self.f.call(callee, *arguments)
        return result

    # Statements.

    def define(self, name: str, value: assay.Value) -> None:
        self.scope[name] = Variable(self.f.slot(ELEMENT, name), False)
        self.f.op("store", value, self.scope[name].pointer)

    def branch(self, otherwise: assay.Block, then: assay.Block) -> None:
        """A condition and its block, which goes on to `then`. The code for a false condition comes next."""
        body = self.f.block("body")
        self.f.br(self.f.op("icmp.ne", self.expression(), 0), body, otherwise)
        self.f.at(body)
        self.block()
        self.f.br(then)
        self.f.at(otherwise)

    def statement(self) -> None:
        f = self.f
        if self.take("if"):
            join = f.block("join")
            self.branch(f.block("else"), join)
            if self.take("else"):
                self.block()
            f.br(join)
            f.at(join)
        elif self.take("while"):
            test = f.block("test")
            f.br(test)
            f.at(test)
            self.branch(f.block("done"), test)
        else:
            self.simple_statement()
            self.expect(";")

    def simple_statement(self) -> None:
        f, first = self.f, self.name()
        if first.text == "let":
            name = self.name().text
            self.expect("=")
            self.define(name, self.expression())
        elif first.text == "array":
            name = self.name().text
            self.expect("[")
            size = ELEMENT * self.number(LONGEST_ARRAY)
            self.expect("]")
            self.scope[name] = Variable(f.op("bound", f.slot(max(size, 1), name), size), True)
            f.op("fill", self.scope[name].pointer, 0, size)
        elif first.text == "print":
            f.call(self.printer, self.expression())
        elif first.text == "return":
            f.ret(self.expression())
            f.at(f.block("unreached"))
        elif self.take("("):
            self.call(first)
        else:
            target = self.place(first)
            self.expect("=")
            value = self.expression()
            self.locate(first)
            f.op("store", value, target)

    def block(self) -> None:
        outer, self.scope = self.scope, dict(self.scope)
        self.expect("{")
        while not self.take("}"):
            self.statement()
        self.scope = outer

    def function(self) -> None:
        self.expect("fn")
        name, arrays = self.name(), dict[str, bool]()
        if name.text in self.functions:
            self.fail(name, f"`{name.text}` is already defined")
        self.expect("(")
        while not self.take(")"):
            if arrays:
                self.expect(",")
            if (parameter := self.name()).text in arrays:
                self.fail(parameter, f"`{parameter.text}` is already a parameter")
            arrays[parameter.text] = bool(self.take("[") and self.expect("]"))
        types = {each: "ptr<bounds>" if is_array else "i64" for each, is_array in arrays.items()}
        self.f: assay.FunctionBuilder = self.builder.function(name.text, types, "i64")
        self.functions[name.text] = self.f, list(arrays.values())
        self.scope = {}
        for (each, is_array), value in zip(arrays.items(), self.f.params, strict=True):
            if is_array:
                self.scope[each] = Variable(value, True)
            else:
                self.define(each, value)
        self.block()
        self.f.ret(0)

    def module(self) -> assay.Module:
        while self.ahead.text:
            self.function()
        if "main" not in self.functions or self.functions["main"][1]:
            self.fail(self.ahead, "expected `fn main()`")
        return self.builder.finish()


def main() -> None:
    parser = argparse.ArgumentParser(description="Compile an Abacus program, and run its `main`.")
    parser.add_argument("file", type=Path)
    parser.add_argument("--interpret", action="store_true", help="run the specification, not the JIT")
    parser.add_argument("--ir", action="store_true", help="print the IR and stop")
    options = parser.parse_args()
    try:
        module = Compiler(options.file.read_text("utf-8-sig", "replace"), str(options.file)).module()
        if options.ir:
            print(assay.unparse(module), end="")
        else:
            (assay.interpret if options.interpret else assay.jit)(module, {"abacus.print": print})["main"]()
    except (OSError, SyntaxError, assay.AssayError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
