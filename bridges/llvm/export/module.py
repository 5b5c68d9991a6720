"""Export to LLVM IR. Each space is its own object with its own alias class; a trap is a cold `longjmp`."""

from collections.abc import Sequence

from assay.bridges.export.plan import Entries, Memory, Plan, Step, frame_of, may_show_nan, word_places
from assay.bridges.llvm.export import vectors
from assay.bridges.llvm.export.builder import Builder
from assay.bridges.llvm.export.numbers import NUMBERS, constant, quieted, type_name
from assay.spec.abi.layout import tag_pattern
from assay.spec.errors import Unsupported
from assay.spec.ir.dominance import reverse_postorder
from assay.spec.ir.graph import Block, Constant, Function, Instruction, PoisonConstant, Value
from assay.spec.ir.module import Module, Region
from assay.spec.ir.types import Type
from assay.spec.ops import table as t
from assay.spec.ops.opcode import Mode, TrapKind


def _member_type(type: Type) -> str:
    """How one of several results travels.

    LLVM returns a third and a fourth float on the x87 stack, which quiets a signalling NaN.
    """
    return f"i{type.bits}" if type.is_float else type_name(type)


def _result_type(types: Sequence[Type]) -> str:
    if len(types) > 1:
        return "{" + ", ".join(map(_member_type, types)) + "}"
    return type_name(types[0]) if types else "void"


class Writer(Builder):
    """Writes one function. Checks split a block, so its phis are written last."""

    def __init__(self, plan: Plan, declarations: dict[str, None], quiet_nans: bool) -> None:
        super().__init__(declarations)
        self.plan = plan
        self.quiet_nans = quiet_nans
        self.names: dict[Value, str] = {}
        self.bases: dict[str, str] = {}
        self.stack = "%stack"

    def value(self, value: Value) -> str:
        match value:
            case Constant():
                return constant(value.type, value.bits)
            case PoisonConstant():
                return "poison"
            case Function():
                return str(self.plan.indices[value])
            case Region():
                return self._base(self.plan.memories[value.name], "")
        return self.names[value]

    def typed(self, value: Value) -> str:
        return f"{type_name(value.type)} {self.value(value)}"

    # Memory.

    def _base(self, memory: Memory, part: str) -> str:
        name = memory.name + part
        if not memory.static and name not in self.bases:
            self.bases[name] = f"%{name}"
            self.prologue.append(f"  %{name} = load ptr, ptr @{name}, !tbaa !{{!2, !2, i64 0}}")
        return self.bases.get(name, f"@{name}")

    def _alias(self, memory: Memory | None) -> str:
        node = "!1" if memory is None else f'!{{!"{memory.name}", !0}}'
        return f", !tbaa !{{{node}, {node}, i64 0}}"

    def _size(self, memory: Memory) -> str:
        if not memory.grows:
            return str(memory.region.size)
        return self.let(f"load i64, ptr @{memory.name}.size, !tbaa !{{!3, !3, i64 0}}")

    def _check(self, instruction: Instruction, pointer: Value, size: int | str, write: bool) -> None:
        memory = self.plan.space_of(pointer.type)
        if memory is None or instruction.op.mode is not Mode.CHECKED:
            return
        if write and memory.region.readonly:
            self.trap_if("true", TrapKind.PERMISSION)
        limit = self._size(memory)
        if isinstance(size, str) or size > memory.region.size:
            self.trap_if(self.let(f"icmp ugt i64 {size}, {limit}"), TrapKind.BOUNDS)
        last = self.let(f"sub nuw i64 {limit}, {size}")
        self.trap_if(self.let(f"icmp ugt i64 {self.value(pointer)}, {last}"), TrapKind.BOUNDS)

    def _address(self, pointer: Value, part: str = "") -> str:
        memory = self.plan.space_of(pointer.type)
        if memory is None:
            return self.value(pointer)
        return self.let(f"getelementptr i8, ptr {self._base(memory, part)}, i64 {self.value(pointer)}")

    def _set_bytes(self, address: str, byte: str, size: int | str, suffix: str = "") -> None:
        arguments = (f"ptr {address}", f"i8 {byte}", f"i64 {size}", "i1 false")
        self.intrinsic("void", "llvm.memset.p0.i64", *arguments, suffix=suffix)

    def _target(self, instruction: Instruction, pointer: Value, size: int | str) -> str:
        self._check(instruction, pointer, size, True)
        memory = self.plan.space_of(pointer.type)
        if memory is not None and memory.region.tagged:
            self._set_bytes(self._address(pointer, ".tags"), "0", size)
        return self._address(pointer)

    def _load(self, instruction: Instruction) -> str:
        """`invariant` is dropped: it holds for one run, and `!invariant.load` for as long as the memory."""
        (pointer,), op, stored = instruction.operands, instruction.op, instruction.form.type
        self._check(instruction, pointer, stored.size, False)
        notes = self._alias(self.plan.space_of(pointer.type))
        address = self._address(pointer)
        value = self.let(
            f"load {'volatile ' * op.volatile}{type_name(stored)}, ptr {address}, align 1{notes}"
        )
        cast = t.EXTENSION_OF.get(op.opcode)
        return self.let(f"{cast.name} {stored} {value} to {instruction.type}") if cast else value

    def _grow(self, memory: Memory, amount: str) -> str:
        old = self._size(memory)
        fits = self.let(f"icmp ule i64 {amount}, {self.let(f'sub i64 {memory.region.max}, {old}')}")
        if memory.grows:
            new = self.let(f"select i1 {fits}, i64 {self.let(f'add i64 {old}, {amount}')}, i64 {old}")
            self.do(f"store i64 {new}, ptr @{memory.name}.size, !tbaa !{{!3, !3, i64 0}}")
        return self.let(f"select i1 {fits}, i64 {old}, i64 -1")

    def _tag(self, instruction: Instruction) -> str:
        pattern = tag_pattern(self.plan.module, instruction.attr)
        wide, whole = f"i{64 * len(pattern)}", sum(word << 64 * place for place, word in enumerate(pattern))
        address = self._address(instruction.operands[0], ".tags")
        present = self.let(f"load {wide}, ptr {address}, align 1")
        if instruction.op.reads:
            return self.let(f"icmp eq {wide} {present}, {whole}")
        valid = self.let(f"freeze {self.typed(instruction.operands[1])}")
        marks = self.let(f"select i1 {valid}, {wide} {whole}, {wide} {present}")
        self.do(f"store {wide} {marks}, ptr {address}, align 1")
        return ""

    # Calls.

    def _bitcast(self, value: str, source: str, target: str) -> str:
        return value if source == target else self.let(f"bitcast {source} {value} to {target}")

    def call_function(self, callee: str, arguments: Sequence[str], results: Sequence[Type]) -> list[str]:
        name = _result_type(results)
        returned = self.call(name, callee, [f"i64 {self.stack}", *arguments])
        if len(results) < 2:
            return [returned] * len(results)
        return [
            self._bitcast(
                self.let(f"extractvalue {name} {returned}, {index}"), _member_type(type), type_name(type)
            )
            for index, type in enumerate(results)
        ]

    def _callee(self, instruction: Instruction) -> str:
        if instruction.callee is not None:
            return f"@{self.plan.names[instruction.callee]}"
        index = self.value(instruction.operands[0])
        self.trap_if(self.let(f"icmp ugt i64 {index}, {len(self.plan.indices)}"), TrapKind.SIGNATURE)
        kind = self.let(f"getelementptr i8, ptr @table, i64 {self.let(f'mul i64 {index}, 16')}")
        code = self.let(f"getelementptr i8, ptr {kind}, i64 8")
        differs = self.let(
            f"icmp ne i64 {self.let(f'load i64, ptr {kind}')}, {self.plan.signature_id(instruction.attr)}"
        )
        self.trap_if(differs, TrapKind.SIGNATURE)
        return self.let(f"load ptr, ptr {code}")

    def ret(self, values: Sequence[str], types: Sequence[Type]) -> None:
        name = _result_type(types)
        packed = "poison" if len(values) > 1 else "".join(values)
        for index, (value, type) in enumerate(zip(values, types, strict=True) if len(values) > 1 else ()):
            member = self._bitcast(value, type_name(type), _member_type(type))
            packed = self.let(f"insertvalue {name} {packed}, {_member_type(type)} {member}, {index}")
        self.do(f"ret {name} {packed}".rstrip())

    def read_words(self, types: Sequence[Type]) -> list[str]:
        values = []
        for index, type in zip(word_places(types), types, strict=False):
            place = self.let(f"getelementptr i8, ptr %words, i64 {8 * index}")
            word = self.let(f"load i{max(type.bits, 64)}, ptr {place}, align 8")
            word = self.let(f"trunc i64 {word} to i{type.bits}") if type.bits < 64 else word
            cast = "inttoptr" if type.is_host else "bitcast"
            values.append(self.let(f"{cast} i{type.bits} {word} to {type_name(type)}"))
        return values

    def write_words(self, values: Sequence[str], types: Sequence[Type]) -> None:
        for index, value, type in zip(word_places(types), values, types, strict=False):
            cast, name = "ptrtoint" if type.is_host else "bitcast", type_name(type)
            word = self.let(f"{cast} {name} {self.let(f'freeze {name} {value}')} to i{type.bits}")
            word = self.let(f"zext i{type.bits} {word} to i64") if type.bits < 64 else word
            place = self.let(f"getelementptr i8, ptr %words, i64 {8 * index}")
            self.do(f"store i{max(type.bits, 64)} {word}, ptr {place}, align 8")

    # Instructions.

    def _perform(self, instruction: Instruction) -> str | Sequence[str]:
        """Its results. Those that it does not have are ignored."""
        opcode, operands = instruction.op.opcode, instruction.operands
        if instruction.is_by_lanes or opcode in NUMBERS:
            values = [self.value(each) for each in operands]
            result = (
                vectors.expression(self, instruction, values)
                if instruction.is_by_lanes
                else NUMBERS[opcode](self, instruction.form, *values)
            )
            if isinstance(result, str) and self.quiet_nans and may_show_nan(instruction):
                return quieted(self, instruction.type, result)
            return result
        match opcode:
            case t.SLOT:
                self.count += 1
                self.prologue.append(f"  %t{self.count} = alloca [{max(instruction.attr, 1)} x i8], align 8")
                return f"%t{self.count}"
            case t.ADDR | t.FUNCADDR | t.PTRTOINT:
                return self.value(operands[-1])
            case t.OFFSET | t.FIELD:
                distance = self.value(operands[1]) if opcode is t.OFFSET else instruction.attr.offset
                if instruction.type.is_host:
                    return self.let(f"getelementptr i8, {self.typed(operands[0])}, i64 {distance}")
                return self.let(f"add {self.typed(operands[0])}, {distance}")
            case t.PTRDIFF:
                x, y = (
                    self.let(f"ptrtoint {self.typed(each)} to i64") if each.type.is_host else self.value(each)
                    for each in operands
                )
                return self.let(f"sub i64 {x}, {y}")
            case t.LOAD | t.ZLOAD | t.SLOAD:
                return self._load(instruction)
            case t.STORE:
                address = self._target(instruction, operands[1], operands[0].type.size)
                notes = self._alias(self.plan.space_of(operands[1].type))
                flag = "volatile " * instruction.op.volatile
                self.do(f"store {flag}{self.typed(operands[0])}, ptr {address}, align 1{notes}")
            case t.COPY:
                size = self.value(operands[2])
                self._check(instruction, operands[1], size, False)
                target, source = self._target(instruction, operands[0], size), self._address(operands[1])
                self.intrinsic(
                    "void",
                    "llvm.memmove.p0.p0.i64",
                    f"ptr {target}",
                    f"ptr {source}",
                    f"i64 {size}",
                    "i1 false",
                )
            case t.FILL:
                size, notes = self.value(operands[2]), self._alias(self.plan.space_of(operands[0].type))
                self._set_bytes(
                    self._target(instruction, operands[0], size), self.value(operands[1]), size, notes
                )
            case t.SIZE:
                return self._size(self.plan.memories[operands[0].name])
            case t.GROW:
                return self._grow(self.plan.memories[operands[0].name], self.value(operands[1]))
            case t.GETTAG | t.SETTAG:
                return self._tag(instruction)
            case _ if opcode in t.SPECIALS:
                return self.let(f"load i64, ptr @assay_{opcode.name}, !tbaa !{{!2, !2, i64 0}}")
            case t.CALL:
                arguments, results = [self.typed(each) for each in operands[1:]], instruction.results
                return self.call_function(
                    self._callee(instruction), arguments, [each.type for each in results]
                )
            case t.CHECK:
                self.trap_if(self.let(f"xor {self.typed(operands[0])}, true"), instruction.attr)
            case t.BR:
                parts = (
                    f"label {self.names[each]}" if isinstance(each, Block) else self.typed(each)
                    for each in operands
                )
                self.do(f"br {', '.join(parts)}")
            case t.SWITCH:
                value, default, *targets = operands
                cases = "".join(
                    f"\n    {value.type} {constant(value.type, case)}, label {self.names[target]}"
                    for case, target in zip(instruction.attr, targets, strict=True)
                )
                self.do(f"switch {self.typed(value)}, label {self.names[default]} [{cases}\n  ]")
            case t.RET:
                self.ret([self.value(each) for each in operands], [each.type for each in operands])
            case t.TRAP:
                self.traps[instruction.attr] = None
                self.do(f"br label %trap.{instruction.attr}")
            case t.UNREACHABLE:
                self.do("unreachable")
            case _:
                raise Unsupported(f"LLVM IR export lacks `{opcode.name}`")
        return ()

    def take_stack(self, need: int) -> None:
        self.trap_if(self.let(f"icmp ult i64 %stack, {need}"), TrapKind.STACK)
        self.stack = self.let(f"sub i64 %stack, {need}")
        here = self.let(f"ptrtoint ptr {self.intrinsic('ptr', 'llvm.frameaddress.p0', 'i32 0')} to i64")
        limit = self.let("load i64, ptr @stack_limit, !tbaa !{!2, !2, i64 0}")
        self.trap_if(self.let(f"icmp ult i64 {self.let(f'sub i64 {here}, {need}')}, {limit}"), TrapKind.STACK)

    def body(self, function: Function) -> None:
        blocks = reverse_postorder(function)  # an unreachable block need not respect dominance
        for index, block in enumerate(blocks):
            self.names[block] = f"%b{index}"
            self.names.update((phi, f"%b{index}.{place}") for place, phi in enumerate(block.phis))
        self.do("br label %b0")
        starts: dict[Block, int] = {}
        edges: dict[Value, list[tuple[Block, str]]] = {}
        for block in blocks:
            self.begin(self.names[block][1:])
            starts[block] = len(self.lines) - 1
            for instruction in block.instructions[len(block.phis) :]:
                results = self._perform(instruction)
                self.names.update(
                    zip(instruction.results, [results] if isinstance(results, str) else results, strict=False)
                )
            for target in block.terminator.operands:  # LLVM wants a phi entry for each repeat of an edge
                if isinstance(target, Block):
                    edges.setdefault(target, []).append((block, self.label))
        for block in blocks:
            for phi in block.phis:
                inputs = ", ".join(
                    f"[{self.value(phi.value_from(source))}, %{label}]" for source, label in edges[block]
                )
                self.lines[starts[block]] += f"\n  {self.names[phi]} = phi {type_name(phi.type)} {inputs}"


def _definitions(
    plan: Plan, function: Function, declarations: dict[str, None], quiet_nans: bool
) -> list[str]:
    """The function, or for an extern the stub that calls the host, and its entry from `assay_call`."""
    params, results = function.signature.flattened
    name, frame = plan.names[function], frame_of(function)
    values = [f"%p{index}" for index in range(len(params))]
    formals = [f"{type_name(type)} {value}" for type, value in zip(params, values, strict=True)]
    w = Writer(plan, declarations, quiet_nans)
    checker = Writer(plan, declarations, quiet_nans) if frame.split else w
    if frame.need:
        checker.take_stack(frame.need)
    if function.external:
        w.prologue.append(
            f"  %words = alloca i64, i64 {max(word_places(params)[-1], word_places(results)[-1], 1)}"
        )
        w.write_words(values, params)
        w.call("void", "@host", [f"i32 {plan.indices[function]}", "ptr %words"])
        w.ret(w.read_words(results), results)
    else:
        w.names.update(zip(function.params, values, strict=True))
        w.body(function)
    writers = {name: checker}
    if frame.split:
        checker.ret(checker.call_function(f"@{name}.body", formals, results), results)
        writers[f"{name}.body"] = w
    rest = f"({', '.join(('i64 %stack', *formals))}){' noinline' * frame.split}"
    texts = [writer.finish(f"{_result_type(results)} @{each}{rest}") for each, writer in writers.items()]
    if not plan.has_entry(function):
        return texts

    entry = Writer(plan, declarations, quiet_nans)
    arguments = [
        f"{type_name(type)} {value}" for type, value in zip(params, entry.read_words(params), strict=True)
    ]
    entry.write_words(entry.call_function(f"@{name}", arguments, results), results)
    entry.do("ret void")
    return [*texts, entry.finish(f"void @{name}.entry(i64 %stack, ptr %words)")]


def export_llvm(
    module: Module, *, steps: Sequence[Step] = (), entries: Entries = None, quiet_nans: bool = True
) -> str:
    """Without `quiet_nans`, a NaN result follows LLVM's looser rule, as it would from a C front end."""
    plan = Plan(module, vectors.has_form, entries)
    declarations = {"declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)": None}
    declarations["declare void @llvm.memmove.p0.p0.i64(ptr, ptr, i64, i1)"] = None
    functions = [text for each in plan.indices for text in _definitions(plan, each, declarations, quiet_nans)]
    return plan.render(
        "module.ll.jinja", steps, functions=functions, declarations=declarations, specials=t.SPECIALS
    )
