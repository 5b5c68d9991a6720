"""The x86-64 model against the real processor, unicorn, and what the compilers emit.

`ASSAY_X86_TRIALS` sets how many random trials each form gets.
"""

import os
import re
from random import Random

import iced_x86 as iced
import pytest

from assay.fastimpl.config import Config
from assay.oracle.generate.program import generate
from assay.oracle.generate.settings import Settings
from assay.proofs.certify.x86.cpu import WORDS, Flag
from assay.proofs.certify.x86.decode import HANDLERS, decode
from assay.runtime.compiled import compile_image
from assay.runtime.native.loader import host_features
from assay.runtime.processes import isolated
from assay.spec.abi.image import FEATURES, NATIVE_FEATURES, Options
from assay.spec.conformance.suite import cases
from assay.spec.text.parser import parse_module
from tests.campaigns.mutations import instructions_of
from tests.support import native_only

pytest.importorskip("keystone")

from tests.proofs.certify import forms
from tests.proofs.certify.processors import (
    FLAG_BITS,
    MEMORY_SIZE,
    Machine,
    in_model,
    in_unicorn,
    natively,
    segment_base,
)

_TRIALS = int(os.environ.get("ASSAY_X86_TRIALS", "3"))
_ICED_FLAGS = {flag: getattr(iced.RflagsBits, flag.upper()) for flag in FLAG_BITS}


@pytest.fixture(scope="module")
def trials():
    return forms.trials(_TRIALS)


@pytest.fixture(scope="module")
def modelled(trials):
    rng = Random(0)
    return [(each, in_model(each.decoded, each.state, rng)) for made in trials.values() for each in made]


def _disagreements(modelled, run):
    """A bit may differ only where it depends on arbitrary bits."""
    found = []
    for (raw, decoded, state), model in modelled:
        actual = run(raw, state)
        if model is None or actual is None:
            wrong = ["the fault"] * (model is not actual)
        else:
            low, high = model
            columns = zip(*((*each.words, each.flags) for each in (low, high, actual)), strict=True)
            wrong = [
                f"word {at}: {x:#x}, not {z:#x}" for at, (x, y, z) in enumerate(columns) if (x ^ z) & ~(x ^ y)
            ]
            wrong += ["memory"] * (low.memory != actual.memory) + ["the jump"] * (low.jumped != actual.jumped)
        found += [f"{decoded.instruction} ({raw.hex()}): {', '.join(wrong)}"] * bool(wrong)
    return found


def test_every_instruction_of_the_model_is_tried(trials):
    assert {iced.OpCodeInfo(code).mnemonic for code, _ in trials} == set(HANDLERS)
    assert len(trials) >= 922  # all that `decode` accepts, by a sweep of prefixes, opcodes and digits
    assert all(len(made) == _TRIALS for made in trials.values())


@native_only
def test_the_model_agrees_with_the_processor(modelled):
    features = host_features()
    runnable = [
        (each, model)
        for each, model in modelled
        if model is not None and decode(each.raw, 0, features).handler
    ]
    assert isolated(lambda: _disagreements(runnable, natively), 600) == []


@native_only
@pytest.mark.parametrize("digits", ["8b4488f0", "48014c08f0", "660fbe4408f0", "c5f1fe4448f0"])
def test_an_address_in_the_segment_wraps_as_on_the_processor(digits):
    """Each is `gs:[eax + ecx * scale - 16]`, after `wrgsbase rbp`."""
    rng, decoded = Random(digits), decode(bytes.fromhex("6567" + digits), 0, NATIVE_FEATURES)
    words = [rng.getrandbits(64) for _ in range(WORDS)]
    words[0] = (-100 - words[1] * decoded.instruction.memory_index_scale) % (1 << 32) | 77 << 32
    words[5] = segment_base()
    state = Machine(words, 0, rng.randbytes(MEMORY_SIZE))
    trial = forms.Trial(bytes.fromhex("f3480faedd 6567" + digits), decoded, state)
    assert isolated(lambda: _disagreements([(trial, in_model(decoded, state, rng))], natively), 60) == []


def test_the_model_agrees_with_unicorn(modelled):
    """It has no AVX, and is a byte out for a `rorx` that is relative to `rip`, which no compiler emits."""

    def is_sound(instruction):
        if iced.CpuidFeature.AVX in instruction.cpuid_features():
            return False
        return not (instruction.mnemonic == iced.Mnemonic.RORX and instruction.is_ip_rel_memory_operand)

    assert (
        _disagreements([each for each in modelled if is_sound(each[0].decoded.instruction)], in_unicorn) == []
    )


def test_a_flag_that_is_undefined_is_unconstrained(modelled):
    """iced's tables say which are. They call the overflow undefined for any count in `cl`, even 0 and 1."""
    checked = 0
    for (_, (instruction, _), state), model in modelled:
        by_cl = "_CL" in forms.CODE_NAMES[instruction.code]
        for flag, bit in FLAG_BITS.items() if model else ():
            exempt = by_cl and flag is Flag.OVERFLOW and state.words[1] & 31 < 2
            if instruction.rflags_undefined & _ICED_FLAGS[flag] and not exempt:
                assert (model[0].flags ^ model[1].flags) >> bit & 1, f"{flag} after {instruction}"
                checked += 1
    assert checked > 200


@pytest.mark.parametrize(
    "digits",
    [
        "f0 48 01 03",  # lock add [rbx], rax
        "67 8b 03",  # mov eax, [ebx]
        "65 67 8b 03",  # mov eax, gs:[ebx], without the feature
        "64 48 8b 03",  # mov rax, fs:[rbx]
        "88 e0",  # mov al, ah
        "0f 28 03",  # movaps xmm0, [rbx]
        "48 0f a3 03",  # bt [rbx], rax
        "a4",  # movsb, once
        "f2 a4",
        "f3 a5",  # rep movsd
        "66 50",  # push ax
        "66 e9 00 00 00 00",
        "c2 08 00",  # ret 8
        "ff 2b",  # jmp far [rbx]
        "8e d8",  # mov ds, eax
        "0f 6e c0",  # movd mm0, eax
        "c5 fb 58 c1",  # vaddsd, without the feature
        "c5 fd fe c1",  # vpaddd on 256 bits
        "62 f1 7d 08 fe c1",  # vpaddd of AVX-512
        "0f 05",  # syscall
        "f6 c8 01",  # an undocumented spelling of test
        "48",
        "",
    ],
)
def test_what_the_model_does_not_spell_out_is_refused(digits):
    assert decode(bytes.fromhex(digits), 0, FEATURES).handler is None


def test_an_optional_instruction_needs_its_feature():
    lzcnt = bytes.fromhex("f30fbdc0")
    assert decode(lzcnt, 0, {"lzcnt"}).handler
    assert not decode(lzcnt, 0, {"bmi1"}).handler


def test_the_compilers_emit_only_forms_that_are_modelled_and_tried(trials):
    tables = (re.sub(r"(?m)^;.*\n", "", case.text) for case in cases() if case.generated)
    modules = [parse_module(text, "case") for text in tables]
    modules += [generate(0, index, Settings()).module for index in range(25)]
    baseline = Options(frozenset(), interruptible=True)
    setups = (("jit", Config()), ("jit", Config(baseline, passes=())), ("ref", Config(baseline)))
    lacking, seen = {}, set()
    for module in modules:
        for engine, config in setups:
            image = compile_image(engine, module, config)
            for each in instructions_of(image):
                if (raw := image.code[each.ip : each.next_ip]) not in seen:
                    seen.add(raw)
                    form = each.code, forms.has_memory(each)
                    if form not in trials or not decode(image.code, each.ip, config.options.features).handler:
                        lacking[forms.CODE_NAMES[each.code]] = f"{engine}: {each}"
    assert lacking == {}
    assert len(seen) > 2000
