"""Random counted loops whose checks sit right at the edge of failing.

The campaigns' generator rarely makes an access that is affine in a counter and just inside its bounds,
which is where reasoning about ranges goes wrong. For a long run:

    python -m tests.fastimpl.passes.loop_programs FIRST_SEED LAST_SEED
"""

import random
import sys

from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config, Stats
from assay.spec.run.assertions import Run
from assay.spec.text.parser import parse_module
from tests.fastimpl.passes.harness import disagreement

LIMITING = ("and", "urem", "umin", "smin", "smax", "lshr", "sdiv", "srem")
PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
NEGATION = dict(
    zip(PREDICATES, ("ne", "eq", "sge", "sgt", "sle", "slt", "uge", "ugt", "ule", "ult"), strict=True)
)


class Writer:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.bits = rng.choice((8, 32, 32, 32, 64, 64))
        self.type = f"i{self.bits}"
        self.size = rng.choice((16, 32, 64, 100, 256))
        self.one_line = rng.random() < 0.4
        self.lines, self.names, self.block = [], 0, "entry"
        self.values = ["%a", "%b", "%c"]
        self.counters = []
        self.pointers = []

    def number(self):
        rng, half = self.rng, 1 << (self.bits - 1)
        if rng.random() < 0.12:
            return rng.choice((half - 1 - rng.randrange(6), -half + rng.randrange(6), -1 - rng.randrange(20)))
        edge = self.size // rng.choice((1, 2, 4, 4, 8)) + rng.randrange(-4, 2)
        return min(rng.choice((0, 0, 1, rng.randrange(8), rng.randrange(16), edge, edge)), half - 1)

    def say(self, text):
        self.lines.append(f'  {text} !"source":1:1' if self.one_line else f"  {text}")

    def fresh(self, prefix="%v"):
        self.names += 1
        return f"{prefix}{self.names}"

    def emit(self, text):
        name = self.fresh()
        self.say(f"{name} = {text}")
        return name

    def label(self, name):
        self.lines.append(f"{name}:")
        self.block = name

    def operand(self):
        return self.rng.choice(self.values) if self.rng.random() < 0.5 else self.number()

    def mode(self):
        return self.rng.choice(
            ("",) * 6 + (".checked.s", ".checked.s", ".checked.u", ".unchecked.s", ".unchecked.u")
        )

    def index(self):
        rng, t = self.rng, self.type
        value = rng.choice(self.counters if self.counters and rng.random() < 0.8 else self.values)
        for _ in range(rng.choice((0, 1, 1, 2, 2, 3))):
            value = self.emit(
                rng.choice(
                    (
                        f"add{self.mode()} {t} {value}, {rng.randrange(-4, 9)}",
                        f"add{self.mode()} {t} {value}, {rng.randrange(-4, 9)}",
                        f"add{self.mode()} {t} {value}, {rng.choice(self.values)}",
                        f"sub{self.mode()} {t} {self.operand()}, {value}",
                        f"shl{self.mode()} {t} {value}, {rng.randrange(3)}",
                        f"mul{self.mode()} {t} {value}, {rng.choice((2, 3, 4, -1, '%c'))}",
                        f"{rng.choice(LIMITING)} {t} {value}, {self.operand()}",
                    )
                )
            )
        return value

    def wide(self, value):
        if self.bits == 64:
            return value
        return self.emit(f"{self.rng.choice(('zext', 'zext', 'sext'))} {self.type} {value} to i64")

    def observe(self, value):
        scaled = self.emit(f"mul i64 {self.emit('load i64 @sum')}, 3")
        self.say(f"store i64 {self.emit(f'add i64 {scaled}, {value}')}, @sum")

    def access(self):
        rng = self.rng
        if self.pointers and rng.random() < 0.3:
            pointer = rng.choice(self.pointers)
        else:
            base, index = (
                rng.choice((None, None, None, "%thin", "%fat", "%fat", "%host")),
                self.wide(self.index()),
            )
            pointer = self.emit(f"offset {base}, {index}" if base else f"addr @m, {index}")
            self.pointers.append(pointer)
        loaded = []
        for _ in range(rng.choice((1, 1, 1, 2, 3))):
            at = self.emit(f"offset {pointer}, {rng.choice((0, 0, 0, 1, 2, 4, 8, -1, -4))}")
            kind = rng.choice(("i8", "i8", "i16", "i32"))
            if rng.random() < 0.35:
                self.say(f"store {kind} {rng.randrange(100)}, {at}")
            else:
                loaded.append(self.emit(f"zext {kind} {self.emit(f'load {kind} {at}')} to i64"))
        for value in loaded:
            self.observe(value)

    def comparison(self, predicate=None):
        return self.emit(
            f"icmp.{predicate or self.rng.choice(PREDICATES)} {self.type} {self.index()}, {self.operand()}"
        )

    def arithmetic(self):
        rng = self.rng
        op = rng.choice(("add", "sub", "mul", "shl")) + rng.choice(
            (".checked.s", ".checked.u", ".checked.su")
        )
        op = rng.choice((op, op, op, "sdiv", "udiv", "srem", "lshr.checked"))
        operands = rng.sample([self.index(), self.operand()], 2)
        self.values.append(self.emit(f"{op} {self.type} {operands[0]}, {operands[1]}"))
        self.observe(self.wide(self.values[-1]))

    def scoped(self, depth, counters=()):
        before = self.values, self.counters, self.pointers
        self.values, self.counters = [*self.values, *counters], [*self.counters, *counters]
        self.pointers = list(self.pointers)
        for _ in range(self.rng.choice((1, 1, 2, 3))):
            self.statement(depth)
        self.values, self.counters, self.pointers = before

    def branch(self, depth):
        then, after = self.fresh("then"), self.fresh("after")
        self.say(f"br {self.comparison()}, {then}, {after}")
        self.label(then)
        self.scoped(depth)
        self.say("ret 1" if self.rng.random() < 0.3 else f"br {after}")
        self.label(after)

    def choice(self):
        """A branch whose arms only compute."""
        rng, t = self.rng, self.type
        arms, join, inputs = (self.fresh("then"), self.fresh("else")), self.fresh("join"), []
        self.say(f"br {self.comparison()}, {arms[0]}, {arms[1]}")
        for arm in arms:
            self.label(arm)
            value = rng.choice(self.values)
            for _ in range(rng.randrange(3)):
                x, y = rng.sample([value, self.operand()], 2)
                value = self.emit(f"{rng.choice(('add', 'sub', 'mul'))}{self.mode()} {t} {x}, {y}")
            self.say(f"br {join}")
            inputs.append(f"[{value}, {arm}]")
        self.label(join)
        self.values.append(self.emit(f"phi {t} {', '.join(inputs)}"))
        self.observe(self.wide(self.values[-1]))

    def explicit_check(self):
        bad, good = self.fresh("bad"), self.fresh("good")
        self.say(f"br {self.comparison(self.rng.choice(('ult', 'ult', 'slt', 'ule')))}, {good}, {bad}")
        self.label(bad)
        self.say("trap user")
        self.label(good)

    def loop(self, depth):
        rng, t = self.rng, self.type
        head, body, latch, done = (self.fresh(name) for name in ("head", "body", "latch", "done"))
        i, following, j, j_next, p, p_next = (self.fresh() for _ in range(6))
        step = rng.choice((1, 1, 1, 1, 2, 3, 4, -1, -1, -2, -4))
        ends = [rng.choice((0, 0, 1, self.operand())), self.operand()]
        start, bound = ends if step > 0 else ends[::-1]
        fitting = ("slt", "ult", "sle", "ule") if step > 0 else ("sgt", "ugt", "sge", "uge")
        predicate = rng.choice((*fitting, "ne", "ne", rng.choice(PREDICATES)))
        base, pointer_type = rng.choice(
            (("%thin", "ptr<@m>"), ("%fat", "ptr<@m, bounds>"), ("%host", "ptr<bounds>"))
        )
        end = self.emit(f"offset {base}, {self.wide(rng.choice(self.values))}")
        by_pointer, where = rng.random() < 0.15, rng.choice(("top", "middle", "bottom", "bottom", "bottom"))

        def test(value, pointer, target):
            flip = rng.random() < 0.3
            operands = f"{pointer_type} {pointer}, {end}" if by_pointer else f"{t} {value}, {bound}"
            chosen = predicate.replace("s", "u") if by_pointer else predicate
            condition = self.emit(f"icmp.{NEGATION[chosen] if flip else chosen} {operands}")
            self.say(f"br {condition}, {done}, {target}" if flip else f"br {condition}, {target}, {done}")

        if where == "bottom" and rng.random() < 0.5:
            enter = self.fresh("enter")
            test(start, base, enter)
            self.label(enter)
        self.say(f"br {head}")
        before = self.block
        self.label(head)
        self.say(f"{i} = phi {t} [{start}, {before}], [{following}, {latch}]")
        self.say(f"{j} = phi {t} [{self.operand()}, {before}], [{j_next}, {latch}]")
        self.say(f"{p} = phi {pointer_type} [{base}, {before}], [{p_next}, {latch}]")
        self.pointers.append(p)
        if where == "middle":
            self.scoped(depth, (i, j))
        if where != "bottom":
            test(self.emit(f"add {t} {i}, {rng.choice((0, 0, 0, step, 2))}"), p, body)
            self.label(body)
        self.scoped(depth, (i, i, j))
        self.pointers.pop()
        self.say(f"br {latch}")
        self.label(latch)
        self.say(f"{following} = add{self.mode()} {t} {i}, {step}")
        self.say(f"{j_next} = add{self.mode()} {t} {j}, {rng.choice((1, 4, -1, -4, '%c'))}")
        self.say(f"{p_next} = offset {p}, {step}")
        if where == "bottom":
            test(*rng.choice(((following, p_next), (following, p_next), (i, p))), head)
        else:
            self.say(f"br {head}")
        self.label(done)
        if where != "bottom":
            self.values.append(rng.choice((i, j)))

    def statement(self, depth):
        roll = self.rng.random()
        if depth and roll < 0.25:
            self.loop(depth - 1)
        elif depth and roll < 0.37:
            self.branch(depth - 1)
        elif roll < 0.43:
            self.explicit_check()
        elif roll < 0.58:
            self.arithmetic()
        elif roll < 0.64:
            self.choice()
        elif roll < 0.66:
            self.observe(self.emit("grow @m, 4"))
        else:
            self.access()

    def module(self):
        rng, t = self.rng, self.type
        self.say(f"%thin = addr @m, {rng.choice((0, 4, self.wide('%b')))}")
        self.say(f"%fat = bound %thin, {rng.choice((self.size, self.size // 2, self.wide('%a')))}")
        self.say(f"%all = bound @g, {self.size}")
        scaled = self.emit(f"mul{self.mode()} i64 {self.wide('%a')}, 4")
        self.say(f"%host = bound %all, {rng.choice((self.size, self.wide('%a'), scaled))}")
        if rng.random() < 0.4:
            self.statement(1)
        self.loop(rng.choice((0, 0, 1, 2)))
        if rng.random() < 0.4:
            self.statement(1)
        most = rng.choice((self.size, self.size, self.size + 8, 1 << 20))
        data = "".join(f"{rng.randrange(256):02x}" for _ in range(self.size))
        opening = f"space @m size {self.size} max {most}\ndata @m at 0 bytes {data}\n"
        opening += f"global @g size {self.size}\nglobal @sum size 8\n"
        body = "\n".join(self.lines)
        return f"{opening}func @f(%a: {t}, %b: {t}, %c: {t}) -> i32 {{\nentry:\n{body}\n  ret 0\n}}\n"

    def runs(self, count):
        mask, rng = (1 << self.bits) - 1, self.rng
        triples = [(self.number(), self.number(), rng.choice((1, 2, 4, self.number()))) for _ in range(count)]
        return [Run("f", tuple(each & mask for each in triple)) for triple in triples]


def try_seed(seed, stats, checking=False):
    """Raises if the optimised program differs. Gives the number of runs compared."""
    writer = Writer(seed)
    text = writer.module()
    source = parse_module(text, f"{seed}.air")
    result = optimise(source, Config(stats=stats, checking=checking))
    found, compared = disagreement(source, result, writer.runs(12), fuel=1500)
    assert found is None, f"seed {seed}: {found}\n{text}"
    return compared


if __name__ == "__main__":
    totals = Stats()
    print(sum(try_seed(seed, totals) for seed in range(int(sys.argv[1]), int(sys.argv[2]))), "runs compared")
    print(dict(totals.events))
