"""What a loop's test says about its phis, in every iteration.

Each claim is an induction: it holds of the start, and the test carries it round the loop. The claims
are made on entering the header, from what is known of the starts and the bound there.
"""

from assay.fastimpl.analysis.conditions import QUICK, Conditions, limits
from assay.fastimpl.analysis.induction import Induction, Test
from assay.spec.ir.graph import Constant, Value
from assay.spec.ops.opcode import Mode

Claim = tuple[Value, str, Value]


def _order(signed: bool, rising: bool, strict: bool = False) -> str:
    """How an earlier value of a variable stands to a later one."""
    return "us"[signed] + "gl"[rising] + "et"[strict]


def _lands_on_bound(test: Test, start: Value, signed: bool, known: Conditions) -> bool:
    """Whether the variable cannot step over the bound."""
    size, bound = abs(test.step), test.bound
    if type(start) is Constant and type(bound) is Constant:
        return (known.range(start, signed)[0] - known.range(bound, signed)[0]) % size == 0
    x, y = known.facts(start), known.facts(bound)
    return size & (size - 1) == 0 and (x[0] & y[0] | x[1] & y[1]) & (size - 1) == size - 1


def _count(test: Test, start: Value, signed: bool, known: Conditions, claims: list[Claim]) -> int | None:
    """The most times that the loop goes round, if the tested variable cannot wrap under this reading."""
    phi, step, ahead, predicate, bound, _ = test
    rising, after_step = step > 0, ahead == step
    if predicate == "ne":
        order = _order(signed, rising, after_step)
        if not (_lands_on_bound(test, start, signed, known) and known.holds(start, order, bound, QUICK)):
            return None
        claims.append((phi, order, bound))
        short = abs(step) if after_step else 0  # of the bound, at the furthest
    else:
        short = (predicate[2] == "t") - (0 if after_step else abs(step))
    # From here on, a falling variable is mirrored.
    sign = 1 if rising else -1
    first, last = sorted(sign * end for end in known.range(start, signed))
    furthest = max(last, max(sign * end for end in known.range(bound, signed)) - short)
    if type(start) is Constant:
        furthest -= (furthest - first) % abs(step)
    if furthest + (abs(step) if after_step else 0) > sign * limits(phi.type, signed)[rising]:
        return None
    order = _order(signed, rising)
    claims += ((phi, order, Constant(phi.type, sign * furthest)), (start, order, phi))
    return (furthest - first) // abs(step)


def learn_counters(induction: Induction, known: Conditions) -> None:
    claims: list[Claim] = [
        (phi, predicate, bound)
        for phi, start, predicate, bound in induction.retested()
        if known.holds(start, predicate, bound, QUICK)
    ]
    test, rounds = induction.test, None
    if test is not None and test.phi.type.is_int and test.ahead in (0, test.step):
        for signed in (False, True) if test.predicate == "ne" else (test.predicate[0] == "s",):
            if rounds is None:
                rounds = _count(test, induction.variables[test.phi].start, signed, known, claims)
    for phi, (start, step, following) in induction.variables.items():
        if not (isinstance(step, int) and phi.type.is_int):
            continue
        if following.op.mode is Mode.CHECKED and following.op.signed:
            claims.append((start, _order(True, step > 0), phi))
        if rounds is None or (test is not None and phi is test.phi):
            continue
        for signed in (False, True):
            end = known.range(start, signed)[step > 0] + rounds * step
            least, most = limits(phi.type, signed)
            if least <= end <= most:
                order = _order(signed, step > 0)
                claims += ((start, order, phi), (phi, order, Constant(phi.type, end)))
                break
    for claim in claims:
        known.relate(*claim)
