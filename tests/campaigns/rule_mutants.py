"""Mutate the shipped rules, and hold the prover to a concrete search that shares no code with it.

A mutant has one opcode, mode or constant changed, or one guard dropped. Of those that the search
shows to be wrong, none may be proved and at least 90% must be refuted.
Run it as `python -m tests.campaigns.rule_mutants [COUNT [SEED [JOBS]]]`.
"""

import re
import sys
from collections import Counter
from functools import partial
from random import Random

from assay.fastimpl.rewrite.helpers import helper_evaluator
from assay.fastimpl.rewrite.library import parse_rules, shipped_rules
from assay.fastimpl.rewrite.model import POINTER, Call, Fact, Literal, Question, Trap
from assay.fastimpl.rewrite.sample import interesting
from assay.proofs.report import Verdict
from assay.proofs.rules.prove import prove_rule
from assay.runtime.processes import cores, run_jobs
from assay.spec.errors import InvalidInput
from assay.spec.ops import table
from assay.spec.ops.opcode import Form, TrapKind
from assay.spec.semantics.concrete import Failure, poison_evaluator
from assay.spec.semantics.ieee import is_quiet_nan

SECONDS = 20
TRIES = 1500
MEMORY = bytes(range(0x7C, 0x8C))


def edits(rule):
    """Each kind of change, with the texts that it makes of the rule."""
    text = " ".join(rule.text.split())
    head, found = text.index(":"), {"opcode": [], "mode": [], "constant": [], "guard": []}
    for match in re.finditer(r"(?<![\w.])(?:-?\d[\d.]*|[A-Za-z][\w.]*)", text):
        word, others = match[0], {}
        if op := table.OPS.get(word.removeprefix("any_")):
            code = op.opcode
            alike = (
                each
                for each in table.OPCODES.values()
                if (each.operands, each.results, each.domain) == (code.operands, code.results, code.domain)
            )
            others["opcode"] = [each.name for each in alike if each is not code]
            others["mode"] = [each.name for each in code.ops if each is not op]
        elif word in ("MIN", "MAX", "WIDTH") or re.fullmatch(r"-?\d+", word):
            others["constant"] = [each for each in ("0", "1", "-1", "2", "MIN", "MAX") if each != word]
        elif re.fullmatch(r"-?\d+\.\d+", word):
            others["constant"] = [str(-float(word)), str(float(word) + 1)]
        for kind, words in others.items() if match.start() > head else ():
            found[kind] += [text[: match.start()] + each + text[match.end() :] for each in words]
    if guarded := re.fullmatch(r"(.*?) if (.*?)( from \w+)?", text):
        guards, depth = [""], 0
        for char in guarded[2]:
            depth += (char in "(<") - (char in ")>")
            guards += [""] if char == "," and not depth else []
            guards[-1] += char if depth or char != "," else ""
        for at in range(len(guards)):
            rest = ",".join(guards[:at] + guards[at + 1 :])
            found["guard"].append(guarded[1] + (f" if {rest}" if rest else "") + (guarded[3] or ""))
    return {kind: texts for kind, texts in found.items() if texts}


def mutants(count, seed):
    rng, rules, made = Random(seed), shipped_rules(), {}
    while len(made) < count:
        rule = rng.choice(rules)
        if choices := edits(rule):
            kind = rng.choice(sorted(choices))
            text = rng.choice(choices[kind])
            try:
                made[text] = kind, parse_rules(rule.source.replace(rule.text, text))[0]
            except InvalidInput:
                continue
    return list(made.values())


class Ended(Exception):
    """In the trap that is its argument, or in undefined behaviour for None."""


class Open(Exception):
    """The outcome may rest on an open choice, so this input shows nothing."""


def run(node, known, tops=()):
    """A node's value: bits, None for poison, or a tuple of two. Every fact is as exact as it can be."""
    if node in known:
        return known[node]
    if isinstance(node, Trap):
        raise Ended(node.kind)
    operands = [run(each, known) for each in node.operands]
    if isinstance(node, Literal):
        value = node.bits
    elif isinstance(node, Call):
        value = helper_evaluator(node.helper.name, node.operands[0].type.bits)(*operands)
    elif isinstance(node, Fact):
        bits = run(node.subject, dict(known))
        value = 1 if node.question in (Question.ONE_USE, Question.IN_BOUNDS) else bits or 0
        value = value ^ node.type.mask if node.question is Question.ZEROS else value
    elif node.form.op.reads:
        value = load(node.form, *operands)
    elif node.form.op.opcode is table.OFFSET:
        value = None if None in operands else sum(operands) % 2**64
    else:
        value = poison_evaluator(node.form)(*operands)
        if isinstance(value, Failure):
            raise Ended(value.trap)
        if not node.form.op.deterministic and value is not None:
            frozen = node.form.op.opcode is table.FREEZE
            if operands[0] is None if frozen else node not in tops and is_quiet_nan(value, node.type.bits):
                raise Open
    if value is None and node.constant:
        raise Ended(None)
    known[node] = value
    return value


def load(form, at):
    if at is None or at + form.type.size > len(MEMORY):
        raise Ended(TrapKind.BOUNDS if form.op.traps and at is not None else None)
    bits = int.from_bytes(MEMORY[at : at + form.type.size], "little")
    cast = table.EXTENSION_OF.get(form.op.opcode)
    return poison_evaluator(Form(cast.bare, form.type, form.target))(bits) if cast else bits


def outcome(nodes, tops, known):
    try:
        for node in nodes:
            run(node, known, tops)
        values = [run(top, known, tops) for top in tops]
    except Ended as ended:
        return ended.args[0]
    return [each for value in values for each in (value if isinstance(value, tuple) else (value,))]


def differs(instance, rng):
    known, others = {}, [node.bits for node in instance.pattern if isinstance(node, Literal)]
    for each in instance.variables:
        others.append(rng.randrange(20) if each.type is POINTER else interesting(each.type, rng, others))
        known[each] = None if not each.constant and rng.random() < 0.05 else others[-1]
    try:
        for node in (*instance.inner, *instance.computed):
            run(node, known)
        if not all(known[guard] for guard in instance.guards):
            return False
        left = outcome(rng.choice(list(instance.orders())), instance.roots, dict(known))
        right = outcome((), instance.results, dict(known))
    except (Ended, Open):
        return False
    if not (isinstance(left, list) and isinstance(right, list)):
        return left is not None and left != right
    roots = [root for root in instance.roots for _ in root.result_types]
    return not all(allows(*each) for each in zip(roots, left, right, strict=True))


def allows(root, expected, actual):
    chosen = root.type.is_float and not root.form.op.deterministic and root.form.op.opcode is not table.FREEZE
    if expected is not None and actual is not None and chosen and is_quiet_nan(expected, root.type.bits):
        return is_quiet_nan(actual, root.type.bits)
    return expected is None or expected == actual


def judge(rule):
    """Whether the search shows it to be wrong, and then the prover's verdict."""
    rng = Random(rule.text)
    wrong = any(differs(rng.choice(rule.instances), rng) for _ in range(TRIES))
    return prove_rule(rule, SECONDS).verdict if wrong else None


def main(count=600, seed=0, jobs=0):
    made, verdicts = mutants(count, seed), Counter()
    for index, verdict in run_jobs([partial(judge, rule) for _, rule in made], jobs or cores()):
        verdicts[verdict] += 1
        if verdict not in (None, Verdict.REFUTED):
            print(f"{verdict}: {made[index][1].text}", flush=True)
    wrong = count - verdicts.pop(None, 0)
    print(f"{count} mutants, by kind {dict(Counter(kind for kind, _ in made))}")
    print(
        f"the search shows {wrong} to be wrong: "
        + ", ".join(f"{verdicts[each]} {each}" for each in (Verdict.REFUTED, Verdict.UNKNOWN, Verdict.PROVED))
    )
    return bool(verdicts[Verdict.PROVED]) or not wrong or verdicts[Verdict.REFUTED] < 0.9 * wrong


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
