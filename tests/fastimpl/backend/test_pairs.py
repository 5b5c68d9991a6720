"""Loops whose vector instructions are paired for AVX2.

For a long run: python -m tests.fastimpl.backend.test_pairs FIRST_SEED LAST_SEED
"""

import sys

import pytest

from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config
from assay.fastimpl.x86.backend import assemble_module
from assay.fastimpl.x86.listing import listing
from assay.oracle.allocation.checker import check_record
from assay.oracle.generate.expect import expect
from assay.oracle.triage.oracles import compare
from assay.runtime.compiled import observe_image
from assay.runtime.native.loader import host_features
from assay.spec.abi.image import NATIVE_FEATURES, Options
from assay.spec.interpreter.program import Interpreter
from assay.spec.text.parser import parse_module
from tests.fastimpl.passes.test_main_loops import LOOP, kernel

needs_avx2 = pytest.mark.skipif(
    not host_features() >= NATIVE_FEATURES, reason="needs x86-64 Linux, with AVX2"
)


def assembled(module, record=None, interruptible=False):
    config = Config(Options(NATIVE_FEATURES, interruptible))
    return assemble_module(optimise(module, config), config, record)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%y = mul i32 %x, 7\n store i32 %y, %q\n %total = add i32 %sum, %y", "vpmulld ymm"),
        ("%total = umax i32 %sum, %x", "vextracti128"),
        ("%r = addr @m, 4\n %y = load i32 %r\n %z = xor i32 %x, %y\n"
         "store i32 %z, %q\n %total = add i32 %sum, %z", "vbroadcastss"),
        ("%k = add i64 %from, %i\n %r = addr @m, %k\n %y = load i8 %r\n %z = sext i8 %y to i32\n"
         "store i32 %z, %q\n %total = add i32 %sum, %x", "vpmovsxbd ymm"),
    ],
)  # fmt: skip
def test_a_loop_is_widened_and_clears_the_upper_halves_after_it(body, expected):
    text = listing(assembled(parse_module(LOOP.format(type="i32", zero=0, size=4, body=body), "m")))
    assert expected in text and text.rindex("ymm") < text.index("vzeroupper")


def check_kernels(seeds):
    widened = 0
    for seed in seeds:
        (module, runs), record = kernel(seed), {}
        image, case = assembled(module, record, seed % 3 == 0), expect(Interpreter(module), runs)
        if "ymm" in listing(image):
            widened += 1
            observed = observe_image(module, image, case.runs, "native", fuel=10**6, memory=True)
            assert (compare(case, observed), check_record(record)) == (None, []), seed
    return widened


@needs_avx2
def test_generated_kernels_keep_their_meaning():
    assert check_kernels(range(60)) >= 4


if __name__ == "__main__":
    print(check_kernels(range(int(sys.argv[1]), int(sys.argv[2]))), "were widened")
