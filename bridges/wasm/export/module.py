"""Export to WebAssembly text. Each space is its own memory; one more holds the host's objects."""

from collections.abc import Sequence

from assay.bridges.export.plan import Memory, Numbering, Plan, Step, phi_moves, status_of, word_places
from assay.bridges.wasm.export import vectors
from assay.bridges.wasm.export.control import Nesting
from assay.bridges.wasm.export.idioms import idiom
from assay.bridges.wasm.export.numbers import NUMBERS, apply, constant, narrowed, type_name
from assay.spec.abi.image import ABORTED
from assay.spec.abi.layout import tag_pattern
from assay.spec.errors import Unsupported
from assay.spec.ir.graph import Block, Constant, Function, Instruction, PoisonConstant, Value
from assay.spec.ir.module import Module, Region
from assay.spec.ir.types import I32, I64, Type
from assay.spec.ops import table as t
from assay.spec.ops.opcode import Mode, TrapKind

PAGE = 1 << 16
WORDS = 64  # where arguments and results travel, in the host memory
_STACK_BYTES = 1 << 24
# What engines agree to accept.
_MOST_MEMORIES, _MOST_PARAMS, _MOST_LOCALS = 100, 999, 49_000


def _aligned(size: int) -> int:
    return size + 16 - size % 16


def _frame_bytes(function: Function) -> int:
    return sum(_aligned(each.attr) for each in function.instructions() if each.op.opcode is t.SLOT)


class WasmPlan(Plan):
    """The host memory holds the words, each function's signature, the globals, then the stack of slots."""

    def __init__(self, module: Module) -> None:
        super().__init__(module, vectors.has_form)
        if sum(1 + space.tagged for space in module.spaces.values()) >= _MOST_MEMORIES:
            raise Unsupported(f"WebAssembly engines take at most {_MOST_MEMORIES} memories")
        self.prefix = "assay."  # of our own exports
        while any(name.startswith(self.prefix) for name in (*module.functions, *module.regions)):
            self.prefix += "_"
        self.signatures_at = WORDS + 8 * (_MOST_PARAMS + 1)
        end = _aligned(self.signatures_at + 4 * (len(self.indices) + 1))
        self.global_at: dict[str, int] = {}
        for name, variable in module.globals.items():
            self.global_at[name], end = end, end + _aligned(variable.size)
        self.stack_floor = end
        self.stack_top = end + _STACK_BYTES + sum(map(_frame_bytes, self.indices))
        if self.stack_top >= 1 << 31:
            raise Unsupported("the globals and slots do not fit one WebAssembly memory")


def _word_at(index: int) -> str:
    return f"$host offset={WORDS + 8 * index} (i32.const 0)"


def _read_word(index: int, type: Type) -> str:
    return narrowed(type, apply(type, "load", _word_at(index)))


def _write_word(index: int, type: Type, value: str) -> str:
    return f"(i64.store {_word_at(index)} (i64.const 0)) " + apply(type, "store", _word_at(index), value)


def _signature(params: Sequence[Type], results: Sequence[Type]) -> str:
    return f"(param i32 {' '.join(map(type_name, params))}) (result {' '.join(map(type_name, results))})"


class Writer:
    def __init__(self, plan: WasmPlan, function: Function) -> None:
        self.plan = plan
        self.function = function
        self.numbers = Numbering((param, index) for index, param in enumerate(function.params))
        self.lines: list[str] = []
        self.slot_bytes = 0

    def do(self, text: str) -> None:
        self.lines.append(text)

    def trap_if(self, condition: str, kind: TrapKind) -> None:
        self.do(f"(if {condition} (then (call $trap (i32.const {status_of(kind)})) (unreachable)))")

    def value(self, value: Value) -> str:
        match value:
            case Constant():
                return constant(value.type, value.bits)
            case PoisonConstant():
                return constant(value.type, 0)
            case Function():
                return constant(I64, self.plan.indices[value])
            case Region() | Block():
                return constant(I64, self.plan.global_at.get(value.name, 0))
        return f"(local.get $v{self.numbers[value]})"

    def _set(self, values: Sequence[Value]) -> str:
        """From the operand stack."""
        return " ".join(f"(local.set $v{self.numbers[value]})" for value in reversed(values))

    def _size(self, memory: Memory) -> str:
        return f"(global.get ${memory.name}.size)" if memory.grows else constant(I64, memory.region.size)

    def _place(self, pointer: Value) -> tuple[str, str]:
        memory = self.plan.space_of(pointer.type)
        return "$host" if memory is None else f"${memory.name}", f"(i32.wrap_i64 {self.value(pointer)})"

    def _bulk(self, operation: str, target: str, second: str, size: str) -> None:
        """A length of 2**32 covers a whole memory and is no `i32`, so its last byte goes apart."""
        whole, ordinary = (
            apply(I64, "eq", size, 1 << 32),
            f"({operation} {target} {second} (i32.wrap_i64 {size}))",
        )
        last = second if "fill" in operation else "(i32.const -1)"
        parts = f"({operation} {target} {second} (i32.const -1))"
        parts += f" ({operation} (i32.const -1) {last} (i32.const 1))"
        huge = any(memory.region.max == 1 << 32 for memory in self.plan.memories.values())
        self.do(f"(if {whole} (then {parts}) (else {ordinary}))" if huge else ordinary)

    def _reach(self, instruction: Instruction, pointer: Value, size: str, write: bool) -> tuple[str, str]:
        memory, (name, address) = self.plan.space_of(pointer.type), self._place(pointer)
        if memory is not None and instruction.op.mode is Mode.CHECKED:
            if write and memory.region.readonly:
                self.trap_if("(i32.const 1)", TrapKind.PERMISSION)
            limit = self._size(memory)
            past = apply(I64, "gt_u", self.value(pointer), apply(I64, "sub", limit, size))
            self.trap_if(apply(I32, "or", apply(I64, "gt_u", size, limit), past), TrapKind.BOUNDS)
        if write and memory is not None and memory.region.tagged:
            self._bulk(f"memory.fill {name}.tags", address, "(i32.const 0)", size)
        return name, address

    def _jump(self, nesting: Nesting, branch: Instruction, target: Value) -> str:
        assert branch.block is not None and isinstance(target, Block)
        moves = dict(phi_moves(branch.block, target))
        return " ".join(
            (*map(self.value, moves.values()), self._set(list(moves)), nesting.jump(branch.block, target))
        )

    def _switch(self, nesting: Nesting, instruction: Instruction) -> None:
        value, default, *targets = instruction.operands
        edges = {target: f"$edge{index}" for index, target in enumerate(dict.fromkeys((default, *targets)))}
        cases, x = dict(zip(instruction.attr, targets, strict=True)), self.value(value)
        self.lines += (f"block {label}" for label in reversed(edges.values()))
        if len(cases) > 3 and max(cases) < 4 * len(cases):
            self.do(f"(br_if $edge0 {apply(value.type, 'gt_u', x, max(cases))})")
            labels = " ".join(edges[cases.get(case, default)] for case in range(max(cases) + 1))
            self.do(f"(br_table {labels} {f'(i32.wrap_i64 {x})' if value.type is I64 else x})")
        else:
            self.lines += (
                f"(br_if {edges[to]} {apply(value.type, 'eq', x, case)})" for case, to in cases.items()
            )
        for target in edges:
            self.lines += ("end", self._jump(nesting, instruction, target))

    def _call(self, instruction: Instruction, values: Sequence[str]) -> None:
        arguments = " ".join(("(local.get $stack)", *values[1:]))
        if instruction.callee is not None:
            self.do(f"(call ${self.plan.names[instruction.callee]} {arguments})")
        else:
            index = f"(i32.wrap_i64 {values[0]})"
            self.trap_if(apply(I64, "gt_u", values[0], len(self.plan.indices)), TrapKind.SIGNATURE)
            found = f"(i32.load $host offset={self.plan.signatures_at} {apply(I32, 'shl', index, 2)})"
            self.trap_if(
                apply(I32, "ne", found, self.plan.signature_id(instruction.attr)), TrapKind.SIGNATURE
            )
            self.do(
                f"(call_indirect $functions {_signature(*instruction.attr.flattened)} {arguments} {index})"
            )
        self.do(self._set(instruction.results))

    def _tag(self, instruction: Instruction, values: Sequence[str]) -> str:
        name, address = self._place(instruction.operands[0])
        pattern = tag_pattern(self.plan.module, instruction.attr)
        places = {f"{name}.tags offset={8 * index} {address}": word for index, word in enumerate(pattern)}
        if instruction.op.writes:
            self.do(
                f"(if {values[1]} (then {' '.join(apply(I64, 'store', *each) for each in places.items())}))"
            )
        tests = (
            apply(I64, "eq", f"(i64.load {place})", word) + " (i32.and)" for place, word in places.items()
        )
        return "(i32.const 1) " + " ".join(tests)

    def _perform(self, nesting: Nesting, instruction: Instruction) -> str | Sequence[str]:
        """The expressions for its results, unless it has assigned them itself."""
        opcode, operands = instruction.op.opcode, instruction.operands
        values = [self.value(operand) for operand in operands]
        if found := idiom(instruction):
            return f"({found[0]} {' '.join(map(self.value, found[1]))})"
        if instruction.is_by_lanes:
            return vectors.expression(instruction, self.value)
        if opcode in NUMBERS:
            return NUMBERS[opcode](self, instruction.form, *values)
        match opcode:
            case t.PHI:
                pass
            case t.SLOT:
                at, self.slot_bytes = self.slot_bytes, self.slot_bytes + _aligned(instruction.attr)
                return f"(i64.extend_i32_u {apply(I32, 'add', '(local.get $stack)', at)})"
            case t.ADDR | t.FUNCADDR | t.PTRTOINT:
                return values[-1]
            case t.OFFSET | t.PTRDIFF:
                return apply(I64, "add" if opcode is t.OFFSET else "sub", *values)
            case t.FIELD:
                return apply(I64, "add", values[0], instruction.attr.offset)
            case t.LOAD:
                type = instruction.type
                place = self._reach(instruction, operands[0], constant(I64, type.size), False)
                return apply(type, f"load{type.bits}_u" if type.bits < 32 else "load", *place)
            case t.STORE:
                type = operands[0].type
                place = self._reach(instruction, operands[1], constant(I64, type.size), True)
                self.do(apply(type, f"store{type.bits}" if type.bits < 32 else "store", *place, values[0]))
            case t.COPY:
                source, start = self._reach(instruction, operands[1], values[2], False)
                target, to = self._reach(instruction, operands[0], values[2], True)
                self._bulk(f"memory.copy {target} {source}", to, start, values[2])
            case t.FILL:
                target, to = self._reach(instruction, operands[0], values[2], True)
                self._bulk(f"memory.fill {target}", to, values[1], values[2])
            case t.SIZE:
                return self._size(self.plan.memories[operands[0].name])
            case t.GROW:
                return f"(call ${self.plan.memories[operands[0].name].name}.grow {values[1]})"
            case t.GETTAG | t.SETTAG:
                return self._tag(instruction, values)
            case _ if opcode in t.SPECIALS:
                return f"(global.get ${opcode.name})"
            case t.CALL:
                self._call(instruction, values)
            case t.CHECK:
                self.trap_if(f"(i32.eqz {values[0]})", instruction.attr)
            case t.BR:
                if len(operands) > 1:
                    self.do(f"(if {values[0]} (then {self._jump(nesting, instruction, operands[1])}))")
                self.do(self._jump(nesting, instruction, operands[-1]))
            case t.SWITCH:
                self._switch(nesting, instruction)
            case t.RET:
                self.do(f"(return {' '.join(values)})")
            case t.TRAP:
                self.do(f"(call $trap (i32.const {status_of(instruction.attr)})) (unreachable)")
            case t.UNREACHABLE:
                self.do("(unreachable)")
            case _:
                raise Unsupported(f"WebAssembly export lacks `{opcode.name}`")
        return ()

    def body(self) -> None:
        if frame := _frame_bytes(self.function):
            self.trap_if(
                apply(I32, "lt_u", "(local.get $stack)", self.plan.stack_floor + frame), TrapKind.STACK
            )
            self.do(f"(local.set $stack {apply(I32, 'sub', '(local.get $stack)', frame)})")
        nesting = Nesting(self.function)
        for item in nesting.layout():
            if isinstance(item, str):
                self.do(item)
                continue
            for instruction in item.instructions:
                texts = self._perform(nesting, instruction)
                for result, text in zip(
                    instruction.results, [texts] if isinstance(texts, str) else texts, strict=False
                ):
                    self.do(f"{text} {self._set([result])}")
        self.do("(unreachable)")


def quoted(data: bytes) -> str:
    return (
        '"'
        + "".join(chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02x}" for byte in data)
        + '"'
    )


def _definition(plan: WasmPlan, function: Function) -> dict[str, object]:
    params, results = function.signature.flattened
    name, w = plan.names[function], Writer(plan, function)
    arguments = [f"(local.get $v{index})" for index in range(len(params))]
    if function.external:
        w.lines += map(_write_word, word_places(params), params, arguments)
        ended = f"(call $host_call (i32.const {plan.indices[function]}))"
        w.do(f"(if {ended} (then (call $trap (i32.const {ABORTED}))))")
        w.lines += map(_read_word, word_places(results), results)
    else:
        w.body()
    if max(word_places(params)[-1], word_places(results)[-1]) > _MOST_PARAMS or len(w.numbers) > _MOST_LOCALS:
        raise Unsupported("a function has more parameters, results or values than WebAssembly engines take")
    stack = constant(I32, plan.stack_top)
    stores = (
        f"(local.set $r{index}) " + _write_word(at, type, f"(local.get $r{index})")
        for index, (at, type) in enumerate(zip(word_places(results), results, strict=False))
    )
    return {
        "name": name,
        "export": None if function.external else quoted(function.name.encode(errors="backslashreplace")),
        "params": " ".join(f"(param $v{index} {type_name(type)})" for index, type in enumerate(params)),
        "results": list(map(type_name, results)),
        "locals": [
            f"(local $v{index} {type_name(value.type)})"
            for value, index in w.numbers.items()
            if value not in function.params
        ],
        "lines": w.lines,
        "typed_call": f"(call ${name} {stack} {' '.join(map(narrowed, params, arguments))})",
        "word_call": [
            f"(call ${name} {stack} {' '.join(map(_read_word, word_places(params), params))})",
            *reversed(list(stores)),
        ],
    }


def export_wat(module: Module, *, steps: Sequence[Step] = ()) -> str:
    return wat_of(WasmPlan(module), steps)


def wat_of(plan: WasmPlan, steps: Sequence[Step] = ()) -> str:
    functions = [_definition(plan, function) for function in plan.indices]
    identities = b"".join(each.to_bytes(4, "little") for each in plan.callable_as(steps))
    return plan.render(
        "module.wat.jinja",
        steps,
        functions=functions,
        identities=identities,
        specials=t.SPECIALS,
        words=WORDS,
        quoted=quoted,
        export=lambda name: f"(export {quoted(name.encode(errors='backslashreplace'))})",
        pages=lambda size: -(-size // PAGE),
    )
