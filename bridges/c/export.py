"""Export to C11. Each space is its own array, a block is a label, and a trap is a `longjmp`."""

from collections.abc import Sequence

from assay.bridges.c import vectors
from assay.bridges.c.numbers import NUMBERS, from_bits, to_bits, type_name
from assay.bridges.export.plan import (
    Entries,
    Memory,
    Numbering,
    Plan,
    Step,
    frame_of,
    may_show_nan,
    phi_moves,
    word_places,
)
from assay.spec.abi.layout import tag_pattern
from assay.spec.errors import Unsupported
from assay.spec.ir.dominance import reverse_postorder
from assay.spec.ir.graph import Block, Constant, Function, Instruction, PoisonConstant, Value
from assay.spec.ir.module import Module, Region
from assay.spec.ir.types import I64X2, VECTORS, Type
from assay.spec.ops import table as t
from assay.spec.ops.opcode import Mode, TrapKind

Structs = dict[tuple[str, ...], str]  # the types that carry several results


def _result_type(structs: Structs, types: Sequence[Type]) -> str:
    names = tuple(map(type_name, types))
    if len(names) < 2:
        return names[0] if names else "void"
    return structs.setdefault(names, f"struct results{len(structs)}")


def _packed(structs: Structs, values: Sequence[str], types: Sequence[Type]) -> str:
    return f"({_result_type(structs, types)}){{{', '.join(values)}}}" if len(values) > 1 else "".join(values)


def _call(structs: Structs, call: str, types: Sequence[Type], assignments: Sequence[str]) -> str:
    """Each assignment has `@` where its result goes."""
    if not types:
        return f"{call};"
    results = ["r"] if len(types) == 1 else [f"r.r{index}" for index in range(len(types))]
    stores = " ".join(
        each.replace("@", result) + ";" for each, result in zip(assignments, results, strict=True)
    )
    return f"{{ {_result_type(structs, types)} r = {call}; {stores} }}"


def _constant(type: Type, bits: int) -> str:
    if not type.is_vector:
        return from_bits(type, f"{bits:#x}u")
    return f"(({type_name(type)})(i64x2){{{', '.join(f'{half:#x}u' for half in I64X2.split(bits))}}})"


def _from_words(types: Sequence[Type]) -> list[str]:
    return [
        f"({type_name(type)})(i64x2){{words[{at}], words[{at + 1}]}}"
        if type.is_vector
        else from_bits(type, f"words[{at}]")
        for at, type in zip(word_places(types), types, strict=False)
    ]


def _to_words(type: Type, x: str) -> list[str]:
    return [f"((i64x2){x})[{half}]" for half in (0, 1)] if type.is_vector else [to_bits(type, x)]


class Writer:
    def __init__(self, plan: Plan, structs: Structs) -> None:
        self.plan = plan
        self.structs = structs
        self.numbers = Numbering()
        self.declarations: list[str] = []
        self.lines: list[str] = []

    def do(self, text: str) -> None:
        self.lines.append(f"    {text}")

    def trap_if(self, condition: str, kind: TrapKind) -> None:
        self.do(f"if ({condition}) trap(TRAP_{kind.name});")

    def value(self, value: Value) -> str:
        match value:
            case Constant():
                return _constant(value.type, value.bits)
            case PoisonConstant():
                return _constant(value.type, 0)
            case Function():
                return f"(uint64_t){self.plan.indices[value]}"
            case Region():
                return f"ADDRESS({self.plan.memories[value.name].name})"
        return f"{'b' if isinstance(value, Block) else 'v'}{self.numbers[value]}"

    def _size(self, memory: Memory) -> str:
        return f"{memory.name}_size" if memory.grows else f"(uint64_t){memory.region.size}"

    def _address(self, pointer: Value, part: str = "") -> str:
        memory = self.plan.space_of(pointer.type)
        return (
            f"POINTER({self.value(pointer)})"
            if memory is None
            else f"{memory.name}{part} + {self.value(pointer)}"
        )

    def _reach(self, instruction: Instruction, pointer: Value, size: int | str, write: bool) -> str:
        memory = self.plan.space_of(pointer.type)
        if memory is not None and instruction.op.mode is Mode.CHECKED:
            if write and memory.region.readonly:
                self.trap_if("1", TrapKind.PERMISSION)
            self.trap_if(f"outside({self.value(pointer)}, {size}, {self._size(memory)})", TrapKind.BOUNDS)
        if write and memory is not None and memory.region.tagged:
            self.do(f"memset({self._address(pointer, '_tags')}, 0, {size});")
        return self._address(pointer)

    def _transfer(self, instruction: Instruction, target: str, source: str, type: Type) -> None:
        copy = f"volatile_{instruction.op.opcode.name}" if instruction.op.volatile else "memcpy"
        self.do(f"{copy}({target}, {source}, {type.size});")

    def _jump(self, source: Instruction, target: Value) -> str:
        assert source.block is not None and isinstance(target, Block)
        moves = list(phi_moves(source.block, target))
        reads = (
            f"{type_name(phi.type)} t{index} = {self.value(value)}; "
            for index, (phi, value) in enumerate(moves)
        )
        writes = (f"{self.value(phi)} = t{index}; " for index, (phi, _) in enumerate(moves))
        jump = f"goto {self.value(target)};"
        return "{ " + "".join((*reads, *writes, jump)) + " }" if moves else jump

    def _callee(self, instruction: Instruction) -> str:
        if instruction.callee is not None:
            return self.plan.names[instruction.callee]
        index, (params, results) = self.value(instruction.operands[0]), instruction.attr.flattened
        wrong = f"table[{index}].signature != {self.plan.signature_id(instruction.attr)}"
        self.trap_if(f"{index} > {len(self.plan.indices)} || {wrong}", TrapKind.SIGNATURE)
        formals = ", ".join(("uint64_t", *map(type_name, params)))
        return f"(({_result_type(self.structs, results)} (*)({formals}))table[{index}].code)"

    def _perform(self, instruction: Instruction) -> str | Sequence[str]:
        """The expressions for its results, unless it has assigned them itself."""
        opcode, operands = instruction.op.opcode, instruction.operands
        values = [self.value(operand) for operand in operands]
        if instruction.is_by_lanes:
            text = vectors.expression(instruction, values)
            return f"quiet_{type_name(instruction.type)}({text})" if may_show_nan(instruction) else text
        if opcode in NUMBERS:
            result = NUMBERS[opcode](self, instruction.form, *values)
            return f"quiet_{instruction.type}({result})" if may_show_nan(instruction) else result
        match opcode:
            case t.SLOT:  # zeroed, because C may treat reading an indeterminate value as undefined
                name = f"{self.value(instruction)}_slot"
                self.declarations.append(f"    uint64_t {name}[{instruction.attr // 8 + 1}] = {{0}};")
                return f"ADDRESS({name})"
            case t.ADDR | t.FUNCADDR | t.PTRTOINT:
                return values[-1]
            case t.OFFSET | t.PTRDIFF:
                return f"{values[0]} {'+' if opcode is t.OFFSET else '-'} {values[1]}"
            case t.FIELD:
                return f"{values[0]} + {instruction.attr.offset}u"
            case t.LOAD:
                address = self._reach(instruction, operands[0], instruction.type.size, False)
                self._transfer(instruction, f"&{self.value(instruction)}", address, instruction.type)
            case t.STORE:
                stored = operands[0].type
                address = self._reach(instruction, operands[1], stored.size, True)
                self._transfer(instruction, address, f"({type_name(stored)}[]){{{values[0]}}}", stored)
            case t.COPY:
                source = self._reach(instruction, operands[1], values[2], False)
                target = self._reach(instruction, operands[0], values[2], True)
                self.do(f"memmove({target}, {source}, {values[2]});")
            case t.FILL:
                target = self._reach(instruction, operands[0], values[2], True)
                self.do(f"memset({target}, {values[1]}, {values[2]});")
            case t.SIZE:
                return self._size(self.plan.memories[operands[0].name])
            case t.GROW:
                memory = self.plan.memories[operands[0].name]
                return f"grow(&{memory.name}_size, {values[1]}, {memory.region.max}u)"
            case t.GETTAG | t.SETTAG:
                words = ", ".join(f"{word:#x}u" for word in tag_pattern(self.plan.module, instruction.attr))
                tags = self._address(operands[0], "_tags")
                arguments = f"{tags}, ((const uint64_t[]){{{words}}}), {instruction.attr.size}"
                if opcode is t.GETTAG:
                    return f"memcmp({arguments}) == 0"
                self.do(f"if ({values[1]}) memcpy({arguments});")
            case _ if opcode in t.SPECIALS:
                return f"assay_{opcode.name}"
            case t.CALL:
                call, results = (
                    f"{self._callee(instruction)}({', '.join(('stack', *values[1:]))})",
                    instruction.results,
                )
                self.do(
                    _call(
                        self.structs,
                        call,
                        [each.type for each in results],
                        [f"{self.value(each)} = @" for each in results],
                    )
                )
            case t.CHECK:
                self.trap_if(f"!{values[0]}", instruction.attr)
            case t.BR:
                if len(operands) > 1:
                    self.do(f"if ({values[0]}) {self._jump(instruction, operands[1])}")
                self.do(self._jump(instruction, operands[-1]))
            case t.SWITCH:
                self.do(f"switch ({values[0]}) {{")
                for case, block in zip(instruction.attr, operands[2:], strict=True):
                    self.do(f"case {case}u: {self._jump(instruction, block)}")
                self.do(f"default: {self._jump(instruction, operands[1])}")
                self.do("}")
            case t.RET:
                self.do(f"return {_packed(self.structs, values, [each.type for each in operands])};")
            case t.TRAP:
                self.do(f"trap(TRAP_{instruction.attr.name});")
            case t.UNREACHABLE:
                self.do("UNREACHABLE();")
            case _:
                raise Unsupported(f"C export lacks `{opcode.name}`")
        return ()

    def take_stack(self, need: int) -> None:
        self.trap_if(f"stack < {need} || FRAME < stack_limit + {need}", TrapKind.STACK)
        self.do(f"stack -= {need};")

    def body(self, function: Function) -> list[str]:
        for block in reverse_postorder(function):  # an unreachable block need not respect dominance
            if block is not function.entry:
                self.lines.append(f"{self.value(block)}:")
            for instruction in block.instructions:
                self.declarations += (
                    f"    {type_name(each.type)} {self.value(each)};" for each in instruction.results
                )
                texts = () if instruction.op.opcode is t.PHI else self._perform(instruction)
                for result, text in zip(
                    instruction.results, [texts] if isinstance(texts, str) else texts, strict=False
                ):
                    self.do(f"{self.value(result)} = {f'({text}) & 1' if result.type.bits == 1 else text};")
        return self.declarations + self.lines


def _definition(plan: Plan, structs: Structs, function: Function) -> dict[str, object]:
    params, results = function.signature.flattened
    name, w, frame = plan.names[function], Writer(plan, structs), frame_of(function)
    checker = Writer(plan, structs) if frame.split else w
    if frame.need:
        checker.take_stack(frame.need)

    if function.external:
        names = [f"v{index}" for index in range(len(params))]
        words = ", ".join(word for each in map(_to_words, params, names) for word in each) or "0"
        w.do(f"uint64_t words[{max(word_places(params)[-1], word_places(results)[-1], 1)}] = {{{words}}};")
        w.do(f"if (assay_host({plan.indices[function]}, words)) trap(ABORTED);")
        w.do(f"return {_packed(structs, _from_words(results), results)};")
        lines = w.lines
    else:
        names = [w.value(param) for param in function.params]
        lines = w.body(function)
    formals = "".join(f", {type_name(type)} {each}" for type, each in zip(params, names, strict=True))
    stores = [
        ", ".join(f"words[{index}] = {word}" for index, word in enumerate(_to_words(type, "@"), at))
        for at, type in zip(word_places(results), results, strict=False)
    ]
    start = f"static {'NOINLINE ' * frame.split}{_result_type(structs, results)} {name}"
    header = f"{start}(uint64_t stack{formals})"
    definitions = {header: lines}
    if frame.split:
        checker.do(f"{'return ' * bool(results)}{name}_body({', '.join(('stack', *names))});")
        definitions = {f"{start}_body(uint64_t stack{formals})": lines, header: checker.lines}
    return {
        "header": header,
        "definitions": definitions,
        "entry": plan.has_entry(function)
        and _call(structs, f"{name}({', '.join(('assay_stack', *_from_words(params)))})", results, stores),
    }


def export_c(module: Module, *, steps: Sequence[Step] = (), entries: Entries = None) -> str:
    plan = Plan(module, vectors.has_form, entries)
    structs: Structs = {}
    functions = [_definition(plan, structs, function) for function in plan.indices]
    return plan.render(
        "module.c.jinja",
        steps,
        functions=functions,
        structs=structs,
        vectors=VECTORS * plan.has_vectors,
        type_name=type_name,
        specials=t.SPECIALS,
    )
