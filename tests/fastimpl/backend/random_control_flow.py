"""Programs aimed at the back end: many variables, any control flow, and operands that can be fused.

Variables are slots, which `promote` turns into webs of phis. A counter ends every run.
"""

from itertools import count

PRELUDE = """
space @m size 1200 max 4096
space @fixed size 256
func @small(%x: i32, %y: i64) -> i1, i64 {
entry:
  %c = icmp.ult i32 %x, 0x70000000
  %z = rotl i64 %y, 9
  ret %c, %z
}
func @deep(%x: i64) -> i1 {
entry:
  %more = icmp.ugt i64 %x, 0xffffffff
  br %more, again, done
again:
  %y = lshr i64 %x, 31
  %c = call @deep(%y)
  ret %c
done:
  %low = trunc i64 %x to i1
  ret %low
}
"""
TYPES = ("i32", "i32", "i64", "i64", "i8", "f64")
PREDICATES = ("eq", "ne", "slt", "sge", "ult", "ugt")


class Tangle:
    def __init__(self, rng):
        self.rng = rng
        self.lines = []
        self.names = count()
        self.types = [*dict.fromkeys(TYPES), *(rng.choice(TYPES) for _ in range(rng.choice((0, 4, 12, 24))))]
        self.recent = []

    def emit(self, type, text):
        name = f"%t{next(self.names)}"
        self.lines.append(f"{name} = {text}")
        self.recent.append((type, name))
        return name

    def variable(self, type):
        return self.rng.choice([f"%v{index}" for index, each in enumerate(self.types) if each == type])

    def constant(self, type):
        if type == "f64":
            return self.rng.choice(("0.0", "1.5", "-3.0"))
        return self.rng.choice(
            (0, 1, -1, 3, 9, 255, *{"i8": (), "i32": (65535,), "i64": (2**32 - 1, 2**40)}[type])
        )

    def address(self):
        rng = self.rng
        index = self.emit("i32", f"and i32 {self.value('i32', 1)}, 15")
        if rng.random() < 0.5:
            index = self.emit("i32", f"shl i32 {index}, {rng.randrange(4)}")
        if rng.random() < 0.3:
            index = self.emit("i32", f"add i32 {index}, {rng.randrange(40)}")
        base = self.emit(
            "ptr", f"addr @{rng.choice(('m', 'fixed'))}, {self.emit('i64', f'zext i32 {index} to i64')}"
        )
        return self.emit("ptr", f"offset {base}, {rng.randrange(64)}")

    def condition(self, depth=2):
        rng, type = self.rng, self.rng.choice(TYPES)
        earlier = [name for each, name in self.recent if each == "i1"]
        match rng.randrange(10):
            case 0 | 1 if earlier:
                return earlier[-1]
            case 2:
                return self.emit("i1", f"call @deep({self.value('i64', depth)})")
            case 3:
                arguments, name = (
                    f"{self.value('i32', depth)}, {self.value('i64', 0)}",
                    f"%t{next(self.names)}",
                )
                self.lines.append(f"{name}.c, {name} = call @small({arguments})")
                self.recent.append(("i64", name))
                return f"{name}.c"
            case 4 if depth:
                return self.emit(
                    "i1", f"{rng.choice(('and', 'xor'))} i1 {self.condition(0)}, {self.condition(0)}"
                )
        predicate = (
            f"fcmp.{rng.choice(('olt', 'une'))}" if type == "f64" else f"icmp.{rng.choice(PREDICATES)}"
        )
        right = rng.choice((self.constant(type), self.value(type, 0)))
        return self.emit("i1", f"{predicate} {type} {self.value(type, depth)}, {right}")

    def value(self, type, depth):
        rng = self.rng
        earlier = [name for each, name in self.recent if each == type]
        if earlier and rng.random() < 0.2:
            return rng.choice(earlier)
        if not depth or rng.random() < 0.2:
            return self.emit(type, f"load {type} {self.variable(type)}")
        choice = rng.randrange(10)
        if choice == 0:
            arms = rng.sample((self.value(type, 0), self.value(type, depth - 1), self.constant(type)), 2)
            return self.emit(type, f"select {type} {self.condition(depth - 1)}, {arms[0]}, {arms[1]}")
        if type == "f64":  # it never makes a NaN, whose bits would be open
            whole = self.emit(type, f"sitofp i32 {self.value('i32', depth - 1)} to f64")
            return self.emit(
                type, f"{rng.choice(('fadd', 'fsub', 'fmin'))} f64 {self.value(type, depth - 1)}, {whole}"
            )
        if choice == 1:
            return self.emit(type, f"load {type} {self.address()}")
        if choice == 2:
            source = rng.choice([each for each in ("i8", "i32", "i64") if each != type])
            cast = "trunc" if int(source[1:]) > int(type[1:]) else rng.choice(("zext", "sext"))
            return self.emit(type, f"{cast} {source} {self.value(source, depth - 1)} to {type}")
        left = self.value(type, depth - 1)
        if choice == 3:
            divisor = self.emit(type, f"or {type} {self.value(type, 0)}, 1")
            return self.emit(
                type, f"{rng.choice(('udiv', 'srem', 'umulh', 'rotl', 'lshr'))} {type} {left}, {divisor}"
            )
        if choice == 4:
            return self.emit(
                type, f"{rng.choice(('shl', 'shl', 'lshr'))} {type} {left}, {rng.choice((0, 1, 3, 24, 40))}"
            )
        right = self.constant(type) if choice < 7 else self.value(type, depth - 1)
        return self.emit(
            type, f"{rng.choice(('add', 'add', 'sub', 'mul', 'and', 'or', 'xor'))} {type} {left}, {right}"
        )

    def statement(self):
        rng, type = self.rng, self.rng.choice(TYPES)
        choice = rng.randrange(10)
        if choice == 0:
            self.lines.append(f"store {type} {self.value(type, 2)}, {self.address()}")
        elif choice < 4 and type != "f64":
            place = self.address() if choice == 1 else self.variable(type)
            step = rng.choice((self.constant(type), self.value(type, 0)))
            old = self.emit(type, f"load {type} {place}")
            self.lines.append(f"store {type} {self.emit(type, f'add {type} {old}, {step}')}, {place}")
        else:
            self.lines.append(f"store {type} {self.value(type, rng.randrange(4))}, {self.variable(type)}")

    def block(self, number, targets):
        rng, self.recent = self.rng, []
        self.lines.append(f"b{number}:")
        chosen = [f"b{number + 1}", *(f"b{rng.choice(targets)}" for _ in range(rng.choice((0, 1, 1, 1, 5))))]
        if any(int(each[1:]) <= number for each in chosen):
            left = self.emit("fuel", f"sub i32 {self.emit('fuel', 'load i32 %fuel')}, 1")
            spent = self.emit("fuel", f"icmp.eq i32 {left}, 0")
            self.lines += [f"store i32 {left}, %fuel", f"br {spent}, done, rest{number}", f"rest{number}:"]
        for _ in range(rng.randrange(4)):
            self.statement()
        rng.shuffle(chosen)
        if len(chosen) > 2:
            key = self.emit("i32", f"and i32 {self.value('i32', 1)}, 7")
            cases = ", ".join(f"{index}: {each}" for index, each in enumerate(chosen[1:]))
            self.lines.append(f"switch i32 {key}, {chosen[0]} [{cases}]")
        else:
            self.lines.append(f"br {', '.join([self.condition(), *chosen] if len(chosen) == 2 else chosen)}")


def random_function(rng):
    """The text of a module whose `@f` takes two `i64`."""
    program, blocks = Tangle(rng), rng.randrange(1, 14)
    lines, types = program.lines, program.types
    lines += ["%fuel = slot 4", "store i32 40, %fuel"]
    for index, type in enumerate(types):
        wide = program.emit("", f"mul i64 %{'xy'[index % 2]}, {rng.getrandbits(63)}")
        cast = "sitofp" if type == "f64" else "trunc"
        value = wide if type == "i64" else program.emit("", f"{cast} i64 {wide} to {type}")
        lines += [f"%v{index} = slot 8", f"store {type} {value}, %v{index}"]
    lines.append("br b0")
    # A jump goes back to the header of a range that holds it, and never into one, unless anything goes.
    anything, ranges = rng.random() < 0.2, []
    for number in range(blocks):
        ranges = [each for each in ranges if number < each.stop]
        if rng.random() < 0.4:
            ranges.append(range(number, rng.randint(number + 1, ranges[-1].stop if ranges else blocks)))
        targets = [number + 1, *(end for each in ranges for end in (each.start, each.start, each.stop))]
        program.block(number, range(blocks + 1) if anything else [*targets, min(number + 2, blocks)])
    lines += [f"b{blocks}:", "br done", "done:"]
    kept = rng.sample(range(len(types)), rng.randint(1, len(types)))
    results = [program.emit("", f"load {types[index]} %v{index}") for index in kept]
    head = f"func @f(%x: i64, %y: i64) -> {', '.join(types[index] for index in kept)} {{"
    return "\n".join((PRELUDE, head, "entry:", *lines, f"ret {', '.join(results)}", "}"))
