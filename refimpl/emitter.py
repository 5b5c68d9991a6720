"""What templates are written with: moving words between homes and registers, and leaving by a trap."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from assay.refimpl.assembler import Assembler, Label
from assay.refimpl.frame import WORD, Frame, word_count
from assay.spec.abi import layout
from assay.spec.abi.image import FIRST_SITE, Options, TrapSite
from assay.spec.ir.graph import Block, Constant, Function, PoisonConstant, Value
from assay.spec.ir.location import Location
from assay.spec.ir.module import Global, Module
from assay.spec.ir.types import I64, Signature, Type
from assay.spec.ops.opcode import TrapKind

PARTS = {  # of the registers that hold narrow values, by width
    names[-1]: dict(zip((8, 16, 32, 64), names, strict=True))
    for names in map(str.split, ("al ax eax rax", "cl cx ecx rcx", "dl dx edx rdx", "sil si esi rsi"))
}
_POISON_BITS = 0xBAD0_5EED_DEAD_BEEF  # any value would do; an odd-looking one exposes a wrong refinement


class Emitter(Assembler):
    """The state of one module's compilation. `frame`, `block` and `location` follow the instruction."""

    frame: Frame
    block: Block

    def __init__(self, module: Module, options: Options) -> None:
        super().__init__()
        self.module = module
        self.options = options
        self.layout = layout.layout_of(module)
        self.indices = module.function_indices()
        self.location: Location | None = None
        self.labels: dict[Value, Label] = {}  # of functions and blocks
        self.leave = Label()  # ends the entry, from any depth, with the status in eax
        self.dispatchers: dict[Signature, Label] = {}
        self.statuses: dict[TrapSite, int] = {}
        self.trap_exits: dict[int, Label] = {}  # by status; written after the function that asks
        self.volatile_sites: list[int] = []

    def label(self, target: Function | Block) -> Label:
        return self.labels.setdefault(target, Label())

    def number(self, register: str, bits: int) -> None:
        """Put any 64-bit number in a register. It keeps the flags."""
        self.emit_with(f"movabs {register}, {{}}", I64.signed(bits & I64.mask))

    def in_context(self, register: str, offset: int) -> None:
        if offset < 1 << 31:
            self.emit_with(f"lea {register}, [rbx + {{}}]", offset)
        else:
            self.number(register, offset)
            self.emit(f"lea {register}, [rbx + {register}]")

    def load(self, register: str, value: Value, word: int = 0) -> None:
        """One word of a value, zero-extended. It keeps the flags."""
        match value:
            case Constant():
                self.number(register, value.bits >> 64 * word)
            case PoisonConstant():
                self.number(register, _POISON_BITS & value.type.mask)
            case Function():
                self.number(register, self.indices[value])
            case Global():
                self.in_context(register, self.layout.regions[value.name].start)
            case _:
                self.emit_with(f"mov {register}, [rbp + {{}}]", self.frame.homes[value] + WORD * word)

    def load_signed(self, register: str, value: Value) -> None:
        self.load(register, value)
        self.sign_extend(register, value.type)

    def sign_extend(self, register: str, type: Type) -> None:
        if type.bits == 1:
            self.emit(f"and {register}, 1", f"neg {register}")
        elif type.bits != 64:
            self.emit(f"{'movsxd' if type.bits == 32 else 'movsx'} {register}, {PARTS[register][type.bits]}")

    def zero_extend(self, register: str, type: Type) -> None:
        if type.bits == 1:
            self.emit(f"and {register}, 1")
        elif type.bits < 64:  # writing the low 32 bits clears the rest
            self.emit(
                f"{'mov' if type.bits == 32 else 'movzx'} {PARTS[register][32]}, {PARTS[register][type.bits]}"
            )

    def store(self, value: Value, register: str, word: int = 0) -> None:
        """Define one word of a value as the register's low bits. The register loses the others."""
        self.zero_extend(register, value.type)
        self.emit_with(f"mov [rbp + {{}}], {register}", self.frame.homes[value] + WORD * word)

    def write_words(self, values: Sequence[Value], base: str, offset: int) -> None:
        """Lay values out, word after word, from `base + offset`. It uses rax."""
        for value in values:
            for word in range(word_count([value.type])):
                self.load("rax", value, word)
                self.emit_with(f"mov [{base} + {{}}], rax", offset)
                offset += WORD

    def read_words(self, values: Sequence[Value], base: str, offset: int) -> None:
        """Define values from words laid out in that way, whose upper bits may be junk. It uses rax."""
        for value in values:
            for word in range(word_count([value.type])):
                self.emit_with(f"mov rax, [{base} + {{}}]", offset)
                self.store(value, "rax", word)
                offset += WORD

    def trap(self, jump: str, kind: TrapKind) -> None:
        """Trap, at the present location, if this jump is taken."""
        status = self.statuses.setdefault(TrapSite(kind, self.location), FIRST_SITE + len(self.statuses))
        self.refer(jump, self.trap_exits.setdefault(status, Label()))

    def check_stack(self, register: str) -> None:
        self.emit(f"cmp {register}, [rbx + {layout.STACK_LIMIT}]")
        self.trap("jb", TrapKind.STACK)

    @contextmanager
    def skipped_if(self, jump: str) -> Iterator[None]:
        after = Label()
        self.refer(jump, after)
        yield
        self.place(after)
