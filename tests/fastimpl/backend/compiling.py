"""Compiling with the graph passes off, so that the back end meets a program as it is written."""

import itertools
import random
from dataclasses import replace
from unittest import mock

from iced_x86 import Formatter, FormatterSyntax

from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config
from assay.fastimpl.x86 import linkage
from assay.fastimpl.x86.backend import assemble_module, dump_module
from assay.fastimpl.x86.convention import mask_of
from assay.fastimpl.x86.encode import RAX, RBX, RCX, RDX, RSI, XMM0
from assay.fastimpl.x86.listing import instructions
from assay.oracle.allocation.checker import check_record
from assay.oracle.generate.program import generate
from assay.oracle.generate.settings import Settings
from assay.proofs.core.corner_values import corner_values, draw
from assay.runtime.compiled import best_machine, load_image, observe_image, options_for
from assay.spec.abi.image import Options
from assay.spec.interpreter.program import Interpreter
from assay.spec.ir.types import I1
from assay.spec.ops.table import OPCODES
from assay.spec.run.assertions import Run
from assay.spec.run.refine import comparable, difference
from assay.spec.run.script import ScriptRunner
from assay.spec.semantics import ieee
from assay.spec.text.numbers import format_number
from assay.spec.text.parser import parse_module
from tests.fastimpl.backend.random_control_flow import random_function

PLAIN = Config(options_for(best_machine()), passes=())
BASELINE = Config(Options(frozenset()), passes=())
FORMS = [form for opcode in OPCODES.values() if opcode.meaning for op in opcode.ops for form in op.forms()]


def assembled(module, config=PLAIN, name=""):
    """The image, once its allocation has been checked."""
    record = {}
    image = assemble_module(optimise(module, config), config, record)
    faults = check_record(record)
    assert not faults, (name, faults)
    return image


def image_of(text, config=PLAIN):
    return assembled(parse_module(text, "test"), config)


def linear(text, config=PLAIN):
    return dump_module(optimise(parse_module(text, "test"), config), config)


def decoded(text, config=PLAIN, function="f"):
    image = image_of(text, config)
    return instructions(image, next(symbol for symbol in image.symbols if symbol.function == function))


def spelled(code):
    formatter = Formatter(FormatterSyntax.INTEL)
    formatter.hex_prefix, formatter.hex_suffix, formatter.uppercase_hex = "0x", "", False
    formatter.signed_immediate_operands = formatter.space_after_operand_separator = True
    return [formatter.format(each) for each in code]


def assembly(text, config=PLAIN, function="f"):
    return spelled(decoded(text, config, function))


def endings(text, runs, config=PLAIN):
    """How the compared runs ended. Each must refine the interpreter's."""
    module = parse_module(text, "test")
    program = load_image(module, assembled(module, config, text), best_machine())
    interpreter, compiled, seen = ScriptRunner(Interpreter(module)), ScriptRunner(program), []
    for run in runs:
        expected = interpreter.play(run, memory=True)
        if comparable(expected):
            assert difference(module, run, expected, compiled.play(run, memory=True)) is None, (text, run)
            seen.append(expected.outcome.trap or expected.outcome.ending)
    return seen


def _values(form, type, rng, count):
    values = [*corner_values(type), *(draw(type, rng) for _ in range(4))]
    if type.is_float and form.target and form.target.is_int:
        limits = (0, 1 << form.target.bits - 1, 1 << form.target.bits)
        near = [sign * limit + step for limit in limits for sign in (1, -1) for step in (-1, -0.5, 0, 0.5)]
        values += [(ieee.encode(each, type.bits) + step) & type.mask for each in near for step in (-1, 0, 1)]
    return values if count is None else values[:5] + rng.sample(values, min(count, len(values)))


def check_form(form, rng, config, runs):
    """Each operand is a parameter that dies, one that lives on, a constant or a load. Gives the runs made."""
    params, before, operands, kept, columns = [], [], [], [], []
    for index, type in enumerate(form.operand_types):
        name, shape = f"%a{index}", rng.choice(("dies", "lives", "constant", "load"))
        if shape == "constant":
            operands.append(format_number(rng.choice(_values(form, type, rng, 5)), type))
            continue
        params.append(f"{name}: {type}")
        columns.append(_values(form, type, rng, None))
        if shape == "load" and type is not I1:
            before[:0] = [f"%p{index} = addr @m, {8 * index}", f"store {type} {name}, %p{index}"]
            before.append(f"%l{index} = load {type} %p{index}")
            name = f"%l{index}"
        elif shape == "lives":
            kept.append((name, type))
        operands.append(name)
    stores = [line for line in before if " = load " not in line]
    body = [*stores, "%q = addr @m, 24", "store i8 1, %q", *before[len(stores) :]]  # so nothing is forwarded
    results = [(f"%r{index}", type) for index, type in enumerate(form.result_types)]
    cast = f" to {form.target}" if form.target else ""
    body.append(
        f"{', '.join(name for name, _ in results)} = {form.op} {form.type} {', '.join(operands)}{cast}"
    )
    if form.result_types == (I1,) and rng.random() < 0.5:
        body += ["br %r0, yes, no", "no:", f"ret {', '.join(['0', *(name for name, _ in kept)])}", "yes:"]
        results = [("1", I1)]
    names, types = zip(*results, *kept, strict=True)
    head = f"space @m size 32\nfunc @f({', '.join(params)}) -> {', '.join(map(str, types))} {{\nentry:"
    every = list(itertools.product(*(column[:5] for column in columns)))[:25]
    every += [tuple(map(rng.choice, columns)) for _ in range(runs if columns else 0)]
    text = "\n".join((head, *body, f"ret {', '.join(names)}", "}"))
    return len(endings(text, [Run("f", each) for each in dict.fromkeys(every)], config))


def short_of_registers(choice):
    few = mask_of((RAX, RCX, RDX, RBX, RSI, *range(XMM0, XMM0 + 3)))
    some = few | mask_of((*range(8, 12), *range(XMM0 + 3, XMM0 + 6)))
    return mock.patch.object(linkage, "EVERY_REGISTER", (few, some, linkage.EVERY_REGISTER)[choice % 3])


def check_random_function(seed, index):
    rng = random.Random(f"{seed} {index}")
    text, runs = (
        random_function(rng),
        [Run("f", (rng.getrandbits(64), rng.getrandbits(64))) for _ in range(3)],
    )
    with short_of_registers(index):
        return len(endings(text, runs, replace(PLAIN if index % 4 else BASELINE, passes=("promote",))))


def check_generated(seed, index):
    """One generated program, under some choice of passes, features and a shortage of registers."""
    case = generate(seed, index, Settings(size=(60, 120, 240)[index % 3])).case()
    on = best_machine()
    features = options_for(on).features if index % 5 else frozenset()
    features -= {"avx2"} if index // 2 % 3 < 2 else set()  # its values cannot be spilled
    config = Config(Options(features, interruptible=index % 7 == 0), passes=() if index % 2 else None)
    with short_of_registers(index // 2):
        image = assembled(case.module, config, f"program {index} of seed {seed}")
    observed = observe_image(case.module, image, case.runs, on, fuel=1_000_000, memory=True)
    for run, expected, actual in zip(case.runs, case.expected, observed, strict=True):
        assert difference(case.module, run, expected, actual) is None, (seed, index, run)
    return len(observed)
