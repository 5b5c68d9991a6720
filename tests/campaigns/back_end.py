"""Run the back end's differential checks for longer than the tests do.

Every operation meets operands of every shape, and programs from two generators are compiled with most of the
registers taken away. Each allocation goes through the checker.
Run it as `python -m tests.campaigns.back_end [PROGRAMS [SEED]]`.
"""

import sys
from random import Random

from tests.fastimpl.backend.compiling import (
    BASELINE,
    FORMS,
    PLAIN,
    check_form,
    check_generated,
    check_random_function,
)


def main(programs=1000, seed=0):
    rng, rounds = Random(seed), 1 + programs // 250
    runs = sum(
        check_form(form, rng, config, 40)
        for _ in range(rounds)
        for config in (PLAIN, BASELINE)
        for form in FORMS
    )
    print(f"{len(FORMS)} forms, {2 * rounds} times each: {runs} runs agree", flush=True)
    for name, check in (("generated", check_generated), ("random control flow", check_random_function)):
        runs = sum(check(seed, index) for index in range(programs))
        print(f"{programs} {name} programs: {runs} runs agree", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
