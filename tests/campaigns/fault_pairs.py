"""Whether two faults that share an opcode are told apart, on an outside engine.

    python -m tests.campaigns.fault_pairs [NUMBER...]

For each pair, a campaign finds the first fault alone. With its findings known, a campaign must pass on the
first fault, and fail once the second is added or takes its place. With neither known, both must be reported.
A finding belongs to a fault if it still fails with only that fault. Numbers from 1 choose pairs.
"""

import json
import sys
import tempfile

from tests.faults.adapter import faulty_adapter
from tests.support import command

PAIRS = [
    (("= ashr i64", "= lshr i64"), ("= ashr i32", "= lshr i32")),
    (("= xor i8", "= or i8"), ("= xor i16", "= or i16")),
    (("= sub i32", "= add i32"), (r"= sub\.checked\.s i32", "= sub.checked.u i32")),
    ((r"= icmp\.slt i32", "= icmp.ult i32"), (r"= icmp\.sgt i32", "= icmp.ugt i32")),
    (("= fadd f32", "= fsub f32"), ("= fadd f64", "= fsub f64")),
    (("= sext i8", "= zext i8"), ("= sext i16", "= zext i16")),
    (("= umin i64", "= smin i64"), ("= umin i32", "= smin i32")),
    ((r"= and (i64 %\w+, %)", r"= or \1"), (r"= and (i32 %\w+, -?\d)", r"= or \1")),
    ((r"= add\.checked\.s ", "= add "), (r"= add\.checked\.u ", "= add ")),
    ((r"(?m)^(  store i32) \S+,", r"\1 7,"), (r"(?m)^(  store i64) \S+,", r"\1 7,")),
]


def experiment(folder, first, second):
    """The claims that do not hold, and the number of findings for the first fault alone and for both."""

    def assay(faults, *words):
        result = command("assay", *words, *faulty_adapter(folder, faults), "--json", cwd=folder, timeout=None)
        assert result.returncode in (0, 1), result.stderr
        return json.loads(result.stdout)

    def fuzz(faults, seed, out, *words):
        return assay(
            faults,
            "fuzz",
            "--count",
            150,
            "--size",
            60,
            "--seed",
            seed,
            "--out",
            out,
            *words,
            "--jobs",
            1,
        )

    def shows(fault, report):
        paths = [each["path"] for each in report["findings"]]
        return paths and any(each["failed"] for each in assay([fault], "replay", *paths)["results"])

    alone, both = fuzz([first], 1, "known"), fuzz([first, second], 2, "both")
    again = fuzz([first], 2, "again", "--known", "known")
    added = fuzz([first, second], 2, "added", "--known", "known")
    replaced = fuzz([second], 2, "replaced", "--known", "known")
    claims = {
        "the first is found": alone["findings"],
        "the first is excused": again["known"] and not again["findings"],
        "the second fails the campaign beside the first": shows(second, added),
        "the second fails the campaign in place of the first": replaced["findings"],
        "the first is reported as fixed": len(replaced["fixed"]) == len(alone["findings"]),
        "both are reported": shows(first, both) and shows(second, both),
    }
    return (
        [claim for claim, holds in claims.items() if not holds],
        len(alone["findings"]),
        len(both["findings"]),
    )


def main():
    failed = False
    for first, second in [PAIRS[int(each) - 1] for each in sys.argv[1:]] or PAIRS:
        with tempfile.TemporaryDirectory() as folder:
            unmet, alone, both = experiment(folder, first, second)
        print(f"`{first[0]}` and `{second[0]}`: findings {alone} alone, {both} together", flush=True)
        print(*(f"  FAILED: {claim}\n" for claim in unmet), sep="", end="")
        failed |= bool(unmet)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
