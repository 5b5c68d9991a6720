"""The worked example, which uses nothing but the public API."""

import runpy
import subprocess
import sys

import pytest

import assay
from tests.support import EXAMPLES, ROOT

Compiler = runpy.run_path(str(EXAMPLES / "abacus.py"))["Compiler"]


def test_the_sample_program_prints_and_then_traps_at_its_own_line():
    words = [sys.executable, "examples/abacus.py", "examples/primes.abacus"]
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.split() == ["1229", "2432902008176640000"]
    assert (done.returncode, done.stderr) == (1, "trap overflow at examples/primes.abacus:22:12\n")


@pytest.mark.parametrize("engine", [assay.interpret, assay.jit])
@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ("return 2 + 3 * -4 - (7 / 2) % 2;", -11),
        ("if 1 > 2 { return 1; } else { return 2; }", 2),
        ("let x = 1; if x { let x = 5; } return x;", 1),
        ("array a[3]; a[2] = 7; return a[2] + a[0] + len(a);", 10),
        ("array a[0]; return len(a);", 0),
        ("array a[3]; return a[3];", "bounds"),
        ("array a[3]; a[-1] = 0;", "bounds"),
        ("array a[3]; return a[2305843009213693952];", "overflow"),
        ("return 9223372036854775807 + 1;", "overflow"),
        ("return 1 / 0;", "div_zero"),
    ],
)
def test_programs(engine, body, outcome):
    main = engine(Compiler(f"fn main() {{\n{body}\n}}", "t.abacus").module())["main"]
    if isinstance(outcome, int):
        assert main() == outcome
    else:
        with pytest.raises(assay.Trap, match=f"trap {outcome} at t.abacus:2:"):
            main()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("fn main() { return x; }", "1:20: no number is named `x`"),
        ("fn main() { print 1 }", "1:21: expected `;`"),
        ("fn main() { print 9223372036854775808; }", "1:19: expected a number"),
        ("fn main() {", "expected a name"),
        ("", "expected `fn main"),
    ],
)
def test_mistakes_are_located(source, message):
    with pytest.raises(SyntaxError, match=message):
        Compiler(source, "t.abacus").module()
