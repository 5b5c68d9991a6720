"""What the table says of memory and traps, against the interpreter, for the opcodes with no `meaning`."""

import itertools

import pytest

from assay.spec.interpreter.program import SpecEngine
from assay.spec.ir.effects import possible_traps
from assay.spec.ops import table
from assay.spec.run.assertions import Bytes, Growth, Run, ScriptedCall
from assay.spec.run.outcome import Ending
from assay.spec.text.parser import parse_module

# %p and %q point into @s, %c is a bounded capability for it, and %n is a number.
SAMPLES = {
    "slot": "%r = slot 8",
    "addr": "%r = addr @s, %n",
    "funcaddr": "%r = funcaddr %n",
    "ptrtoint": "%r = ptrtoint ptr<@s> %p",
    "offset": "%r = offset %c, %n",
    "field": "%r = field %c, @R, y",
    "bound": "%r = bound %p, %n",
    "grant": "%r = grant.r %c",
    "length": "%r = length %c",
    "load": "%r = load i64 %c",
    "store": "store i64 %n, %c",
    "copy": "copy %c, %q, %n",
    "fill": "fill %c, 9, %n",
    "size": "%r = size @s",
    "grow": "%r = grow @s, %n",
    "threadptr": "%r = threadptr",
    "zload": "%r = zload i8 %p to i64",
    "sload": "%r = sload i8 %p to i64",
    "ptrdiff": "%r = ptrdiff %p, %q",
    "gettag": "%r = gettag ptr<@s, cap> %q",
    "settag": "settag ptr<@s, cap> %q, 1",
}
CONTROL = {"phi", "call", "br", "switch", "ret", "trap", "unreachable", "check"}
CAPABILITIES = [(8, 8, 24, 7), (8, 8, 24, 4), (8, 8, 24, 3), (20, 8, 24, 7)]
HOME = 32  # where %q points


def module_for(name):
    opcode, line = table.OPCODES[name], SAMPLES[name]
    lowered = "source" not in opcode.stages
    fat = "" if lowered else ", %c: ptr<@s, bounds, cap>"
    head = f"{'stage lowered' * lowered}\nspace @s size 64 max 128 tagged\nextern @meddle()\n"
    head += "" if lowered else "record @R { x: i32, y: i32 }\n"
    tag = f"%h = addr @s, {HOME}\n" + ("settag ptr<@s, cap> %h, %t\n" if lowered else "")
    probe = "%seen = gettag ptr<@s, cap> %q\n" if lowered else "%seen = icmp.eq i1 %t, 1\n"

    def text(result):
        return f"""{head}
            func @f(%t: i1, %p: ptr<@s>, %q: ptr<@s>, %n: i64{fat}) -> i1{result and ", " + result} {{
            entry:
              call @meddle()
              {tag}{line}
              {probe}ret %seen{result and ", %r"}
            }}"""

    first = parse_module(text(""))
    module = parse_module(text("".join(each.type.name for each in subject(first).results)))
    return module, lowered


def subject(module):
    return module.functions["f"].entry.instructions[-3]


def test_every_opcode_has_a_meaning_or_a_sample():
    others = {name for name, each in table.OPCODES.items() if not each.meaning and each not in table.ON_LANES}
    assert others == {*SAMPLES, *CONTROL}


@pytest.mark.parametrize("name", SAMPLES)
def test_reads_writes_and_traps_are_those_declared(name):
    module, lowered = module_for(name)
    opcode = table.OPCODES[name]
    worlds = [(0, bytes(range(64)), 0), (1, bytes(range(100, 164)), 8)]  # the tag, the bytes, the growth
    reads = writes = False
    traps = set()
    for p, n, c in itertools.product((8, 200), (0, 8, 500), CAPABILITIES):
        results = []
        for tag, data, growth in worlds:
            meddle = ScriptedCall("meddle", (), effects=(Bytes("s", 0, data), Growth("s", growth)))
            run = Run("f", (tag, p, HOME, n, *[c] * (not lowered)), calls=(meddle,))
            (seen,) = SpecEngine().observe(module, [run], memory=True)
            assert seen.outcome.ending in (Ending.VALUES, Ending.TRAP)
            traps |= {seen.outcome.trap} - {None}
            writes |= seen.memory["s"].data != data + bytes(growth) or seen.outcome.values[:1] == (1 - tag,)
            written = {at: byte for at, byte in enumerate(seen.memory["s"].data[:64]) if byte != data[at]}
            results.append((seen.outcome.values[1:], written.get(8, n if name == "store" else None)))
        reads |= results[0] != results[1]
    assert (reads, writes) == (opcode.reads, opcode.writes)
    assert traps == set(possible_traps(subject(module), module))
    assert opcode.bare is None or not opcode.bare.pure or not (reads or writes or traps)
