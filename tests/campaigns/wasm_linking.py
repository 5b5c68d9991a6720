"""Random modules that share memories, tables, globals and functions must do what they do in wasmtime.

python -m tests.campaigns.wasm_linking [--count N] [--first N]
"""

import argparse
import random
import sys
from collections import Counter
from functools import partial

import wasmtime

import assay

MAKERS = (
    assay.interpret,
    partial(assay.jit, cache=False),
    partial(assay.jit, eager=True),
    partial(assay.jit, tracing=True),
)
# The first parameter counts down, so every call ends. The last two types are one signature in the IR.
TYPES = ("i32", "i32 f64 i32", "i32 i64", "i32 funcref")
ARGUMENTS = {"i32": "(i32.const 5)", "f64": "(f64.const 1.5)", "i64": "(local.get $sum)"}
TRAPS = {
    wasmtime.TrapCode.MEMORY_OUT_OF_BOUNDS: "bounds",
    wasmtime.TrapCode.TABLE_OUT_OF_BOUNDS: "bounds",
    wasmtime.TrapCode.INDIRECT_CALL_TO_NULL: "signature",
    wasmtime.TrapCode.BAD_SIGNATURE: "signature",
}


class RandomModule:
    """`offered` has the exports so far: a sort, a module, a name and a type. This one adds its own."""

    def __init__(self, rng, name, offered):
        self.rng = rng
        self.items = {"func": [], "memory": [], "table": [], "global": []}
        self.fields = [f"(type (func (param {each}) (result i64)))" for each in TYPES]
        for sort, module, export, type in rng.choices(offered, k=rng.randrange(8)) if offered else ():
            self.fields.append(f'(import "{module}" "{export}" ({sort} {self.spelled(sort, type, 0)}))')
            self.items[sort].append(type)
        imported = len(self.items["func"])
        self.items["func"] += [0, *rng.choices(range(len(TYPES)), (6, 1, 1, 1), k=rng.randint(1, 4))]
        for sort in ("memory", "table", "global"):
            for _ in range(rng.randint(not self.items[sort], 1)):
                type = rng.choice(("i64", "funcref") if sort == "global" else ("i32", "i32", "i64"))
                initial = {"global": "(i64.const 3)" if type == "i64" else self.function()}.get(sort, "")
                initial = self.function() if sort == "table" and rng.random() < 0.8 else initial
                self.fields.append(f"({sort} {self.spelled(sort, type, 1)} {initial})")
                self.items[sort].append(type)
        functions = " ".join(map(str, range(len(self.items["func"]))))
        table, address = self.pick("table")
        self.fields += [f"(elem func {functions})", '(data "assay")']
        self.fields.append(
            f"(elem (table {table}) ({address}.const {rng.randrange(3)}) funcref {self.function()})"
        )
        self.fields += [self.body(type) for type in self.items["func"][imported:]]
        self.entries = [f"func{imported}"]
        for sort, types in self.items.items():
            for index, type in enumerate(types):
                if rng.random() < 0.6 or f"{sort}{index}" in self.entries:
                    self.fields.append(f'(export "{sort}{index}" ({sort} {index}))')
                    offered.append((sort, name, f"{sort}{index}", type))
        self.text = "(module\n" + "\n".join(self.fields) + ")"

    def spelled(self, sort, type, owned):
        sizes = {"memory": f"{type} {owned} 4", "table": f"{type} {4 * owned} 12 funcref"}
        return {**sizes, "global": f"(mut {type})", "func": f"(type {type})"}[sort]

    def pick(self, sort):
        return self.rng.choice(list(enumerate(self.items[sort])))

    def function(self):
        return f"(ref.func {self.pick('func')[0]})"

    def number(self, address, below):
        far = self.rng.choice((-1, 1 << 31, 1 << 32, 1 << 61) if address == "i64" else (-1, 1 << 29))
        return f"({address}.const {far if self.rng.random() < 0.005 else self.rng.randrange(below)})"

    def reference(self):
        table, address = self.pick("table")
        held = [
            f"(global.get {index})" for index, type in enumerate(self.items["global"]) if type == "funcref"
        ]
        return self.rng.choice((self.function(), f"(table.get {table} {self.number(address, 4)})", *held))

    def call(self, prefix):
        (callee, type), (table, address) = self.pick("func"), self.pick("table")
        way = self.rng.randrange(3)
        type = 0 if way == 2 and self.rng.random() < 0.8 else type
        others = (ARGUMENTS.get(each) or self.reference() for each in TYPES[type].split()[1:])
        args = f"(i32.sub (local.get 0) (i32.const 1)) {' '.join(others)}"
        return (
            f"({prefix}call {callee} {args})",
            f"({prefix}call_ref {type} {args} (ref.func {callee}))",
            f"({prefix}call_indirect {table} (type {type}) {args} {self.number(address, 4)})",
        )[way]

    def statement(self):
        (memory, at), (table, entry), (variable, type) = map(self.pick, ("memory", "table", "global"))
        (source, source_entry), number = self.pick("table"), self.number

        def mix(value, type="i64"):
            wide = value if type == "i64" else f"(i64.extend_i32_s {value})"
            return f"(local.set $sum (i64.add (i64.mul (local.get $sum) (i64.const 31)) {wide}))"

        top = f"({at}.sub ({at}.shl (memory.size {memory}) ({at}.const 16)) ({at}.const 16))"
        place = self.rng.choice((top, number(at, 16)))
        last = f"({entry}.sub (table.size {table}) ({entry}.const 1))"
        count = number(entry if entry == source_entry else "i32", 3)
        return self.rng.choice(
            (
                mix(self.call("")),
                mix(self.call("")),
                mix(f"(i64.load {memory} offset=3 {place})"),
                mix(f"(memory.grow {memory} {number(at, 2)})", at),
                mix(f"(table.grow {table} {self.reference()} {number(entry, 3)})", entry),
                mix(f"(ref.is_null (table.get {table} {last}))", "i32"),
                mix(f"(global.get {variable})") if type == "i64" else "",
                f"(global.set {variable} {'(local.get $sum)' if type == 'i64' else self.reference()})",
                f"(i64.store {memory} {place} (local.get $sum))",
                f"(memory.init {memory} 0 {place} {number('i32', 3)} {number('i32', 4)})",
                f"(table.set {table} {number(entry, 4)} {self.reference()})",
                f"(table.fill {table} {number(entry, 2)} {self.reference()} {number(entry, 4)})",
                f"(table.copy {table} {source} {number(entry, 3)} {number(source_entry, 3)} {count})",
                f"(table.init {table} 0 {number(entry, 3)} {number('i32', 2)} {number('i32', 2)})",
            )
        )

    def body(self, type):
        own = f"(i64.const {self.rng.randrange(1000)})"
        uses = {
            2: "(local.set $sum (local.get 1))",
            3: f"(table.set 0 ({self.items['table'][0]}.const 3) (local.get 1))",
        }
        statements = " ".join(self.statement() for _ in range(self.rng.randint(1, 6)))
        ending = self.call("return_") if self.rng.random() < 0.6 else "(local.get $sum)"
        return f"""(func (type {type}) (local $sum i64) (local.set $sum {own}) {uses.get(type, "")}
          (if (i32.eqz (local.get 0)) (then (return (local.get $sum)))) {statements} {ending})"""


def _ours(modules, calls, rng):
    instances = {}
    for name, text in modules.items():
        instances[name] = rng.choice(MAKERS)(assay.parse(text), instances)
    for name, entry, depth in calls:
        try:
            yield instances[name][entry](depth)
        except assay.Trap as trap:
            yield trap.kind


def _theirs(modules, calls):
    store = wasmtime.Store()
    linker = wasmtime.Linker(store.engine)
    for name, text in modules.items():
        linker.define_instance(store, name, linker.instantiate(store, wasmtime.Module(store.engine, text)))
    for name, entry, depth in calls:
        try:
            yield linker.get(store, name, entry)(store, depth)
        except wasmtime.Trap as trap:
            yield TRAPS[trap.trap_code]


def outcomes(seed):
    """Ours and wasmtime's, of the same calls. Each of our instances is on an engine of its own."""
    rng, offered = random.Random(seed), []
    made = {name: RandomModule(rng, name, offered) for name in "abc"}
    calls = [(name, made[name].entries[0], rng.randrange(5)) for name in rng.choices("abc", k=20)]
    modules = {name: each.text for name, each in made.items()}
    return list(_ours(modules, calls, rng)), list(_theirs(modules, calls))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--first", type=int, default=0)
    options, seen, wrong = parser.parse_args(), Counter(), []
    for seed in range(options.first, options.first + options.count):
        ours, theirs = outcomes(seed)
        seen.update(each if isinstance(each, str) else "result" for each in theirs)
        wrong += [seed] * (ours != theirs)
    print(f"{options.count} groups, with the outcomes {dict(seen)}; seeds that differ: {wrong}")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
