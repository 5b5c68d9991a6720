"""Finding inputs and choices of the target for which a truth holds, whatever the source chooses.

The query is stated for a few instantiations of the source's choices, which is enough for a proof. When
another one explains a model, it joins the few. Each has its own probe into memory, since a choice that is
made once must suit every byte.
"""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

import z3

from assay.proofs.core.encoding.bitvectors import BitVectors
from assay.proofs.core.encoding.expressions import Theory
from assay.proofs.core.solving.search import Search
from assay.proofs.core.solving.solver import Answer, Solver, Status
from assay.proofs.core.terms.node import FALSE, TRUE, Entry, Kind, Node, Truth, cone, terms_of
from assay.proofs.core.terms.samples import Model, Samples
from assay.proofs.llvm.choices import Group
from assay.proofs.llvm.linear_terms import LinearTerms
from assay.proofs.llvm.memory import LocalObject
from assay.proofs.llvm.run import Run

_SAMPLES, _SUSPECT_SAMPLES = 24, 8
_MOST_ROUNDS, _ROUNDS_BEFORE_QUANTIFYING = 40, 4
_QUANTIFIED_WORK, _CUT_WORK = 4_000_000, 2_000_000
_FIRST_LOCAL_PLACE = 1 << 13
_NO_MODEL = Model({})
Images = dict[Node, Node]


class Found(NamedTuple):
    """The `world` of a model has values for the source's choices too."""

    status: Status
    world: Samples | None = None


@cache
def _corner_value(seed: int, width: int) -> int:
    rng = random.Random(seed)
    return rng.choice(
        (rng.randrange(8), -rng.randrange(4), (1 << width - 1) - rng.randrange(2), rng.getrandbits(width))
    )


def _draw(index: int, node: Node, keys: tuple[int, ...]) -> int:
    """Sample 0 completes a model, with zeros."""
    is_flag = node.data.endswith(("!poison", "!undef")) or node.data.startswith("effects!")
    return _corner_value(hash((index, node.id, keys)) % 4096, node.width) if index and not is_flag else 0


def _inputs(roots: Sequence[Any]) -> list[Node]:
    return [each for each in cone(roots) if each.kind in (Kind.VARIABLE, Kind.ENTRY)]


class Quantified:
    def __init__(
        self, source: Run, target: Run, solver: Solver, truth: Truth, suspect: Model = _NO_MODEL
    ) -> None:
        """The first samples have the arguments in `suspect`, and all zeros or all ones for each choice."""
        self._source, self._target, self._solver = source, target, solver
        self._e, self._a, self._g = source.e, source.a, source.e.g
        self._truth, self._suspect = truth, suspect.variables
        inside = set(cone((truth,)))
        self._rules = list(source.objects.placement(lambda local: local.variable in inside))
        theirs = [each for _, each in target.objects.placement(lambda local: local.variable in inside)]
        self._facts = {**self._e.facts, **dict.fromkeys(theirs)}
        inside.update(cone([*(rule for _, rule in self._rules), *self._facts]))
        self._choices = [each for each in source.choices.made if each in inside]
        self._peers = [each for each in target.choices.made if each in inside]
        self._placed = [
            x for x in source.objects.locals.values() if any(x in locals for locals, _ in self._rules)
        ]
        self._per_byte = {
            x for run in (source, target) for x, made in run.choices.made.items() if made.group[0] == "memory"
        }
        self._probes = [x for x in inside if x.kind is Kind.VARIABLE and x.data.startswith("probe!")]
        self._probes += [each for each in self._peers if each in self._per_byte]
        self._instances: list[tuple[Truth, Images]] = []
        self._lazy: dict[Truth, None] = {}
        self._given: list[Truth] = []
        self._their_locals = list(target.objects.locals.values())
        self._tries_spreading = True
        self._tries_cutting = not self._e.refutes
        patterns = range(_SUSPECT_SAMPLES * bool(suspect.variables))
        chosen = (
            {x.data: x.most * (bits >> at % 3 & 1) for at, x in enumerate(self._peers)} for bits in patterns
        )
        first = [Model({**suspect.variables, **each}) for each in chosen]
        self._samples = Samples(_draw, [*first, *[_NO_MODEL] * (_SAMPLES - len(first))])
        self._search = Search(self._g, self._samples, solver, list(target.state.values))
        self.steps = self._search.steps

    # Instantiations.

    def _alike(self, choice: Node) -> tuple[list[Node], int]:
        """The target's choices that are most like this one, and its own place among such choices."""
        ours, theirs = self._source.choices.made, self._target.choices.made
        origin, group, _ = ours[choice]
        for length in (len(group), 1, 0):

            def among(choices: Sequence[Node], made: Any, length: int = length) -> list[Node]:
                return [
                    x
                    for x in choices
                    if (x.width, made[x].origin, made[x].group[:length])
                    == (choice.width, origin, group[:length])
                ]

            if peers := [
                x for x in among(self._peers, theirs) if choice in self._per_byte or x not in self._per_byte
            ]:
                return [self._target.choices.results.get(x, x) for x in peers], among(
                    self._choices, ours
                ).index(choice)
            if length and (seen := self._target.choices.observed.get(group)) and origin == "undef":
                at = among(self._choices, ours).index(choice) * choice.width % seen.width
                repeated = self._g.concat([seen] * (choice.width // seen.width + 2))
                return [self._g.extract(repeated, at, choice.width)], 0
        return [], 0

    def _address(self, local: LocalObject, spare: Node, by_order: bool) -> Node:
        """That of the target's object with the same public name, or else with the same place in the order."""
        g, root, found = self._g, self._source.state.root, spare
        theirs = [each for each in self._target.objects.locals.values() if each.variable in self._peers]
        name = local.name.get(root)
        alike = [[x for x in run if x.extent.size is local.extent.size] for run in (self._placed, theirs)]
        if by_order and (at := alike[0].index(local)) < len(alike[1]):
            found = g.zext(alike[1][at].extent.base, spare.width)
        for other in theirs:
            same = self._a.unless(g.equal(name, other.name.get(self._target.state.root)), g.is_zero(name))
            found = g.choose(same, g.zext(other.extent.base, spare.width), found)
        return found

    def _guess(self, variant: int) -> Images:
        images = {}
        for choice in self._choices:
            peers, at = self._alike(choice)
            images[choice] = (
                peers[(at % len(peers), 0, -1)[variant]] if peers else self._g.word(0, choice.width)
            )
        return images

    def _solved(self, term: Node, value: Node, group: Group, images: Images) -> Images:
        """Choices of this group that give the term this value, as far as it can be solved for them."""
        g = self._g

        def without(others: Node) -> Node:
            found: Node = g.substituted([others], images)[0]
            return found

        if term in images:
            return {term: value} if self._source.choices.made[term].group == group else {}
        if term.kind is Kind.CONCAT:
            lows = accumulate((each.width for each in term.args), initial=0)
            parts = (
                (each, g.extract(value, low, each.width)) for each, low in zip(term.args, lows, strict=False)
            )
            return {x: y for part in parts for x, y in self._solved(*part, group, images).items()}
        options: Iterable[tuple[Node, Node]] = ()
        if term.kind is Kind.SUM:
            options = (
                (
                    x,
                    g.sum(
                        [(value, inverse), (without(g.sum([(term, 1), (x, -times)], 0, x.width)), -inverse)],
                        0,
                        x.width,
                    ),
                )
                for x, times in terms_of(term)[1]
                if times % 2 and (inverse := pow(times, -1, 1 << x.width))
            )
        elif term.kind is Kind.XOR:
            options = ((x, g.bitwise(Kind.XOR, value, without(y))) for x, y in (term.args, term.args[::-1]))
        return next(filter(None, (self._solved(*each, group, images) for each in options)), {})

    def _inverted_guess(self) -> Images:
        """One under which each result and argument that `undef` goes into is the target's."""
        images, theirs = self._guess(0), self._target.choices.observed
        for group, ours in self._source.choices.observed.items():
            if group[0] in ("result", "event") and group in theirs and ours.width == theirs[group].width:
                images |= self._solved(ours, theirs[group], group, images)
        return images

    def _instantiate(self, images: Images, variant: int | None = None) -> None:
        """With a variant, objects are placed like the target's, or else anywhere that there is room."""
        g, number = self._g, len(self._instances)
        if variant is not None and self._placed:
            others = {x: y for x, y in images.items() if all(x is not each.variable for each in self._placed)}
            spares = {x: g.input(f"spare!{number}!{x.object.data}", x.variable.width) for x in self._placed}
            images = others | {
                x.variable: g.substituted([self._address(x, spares[x], not variant)], others)[0]
                for x in self._placed
            }
            for local, spare in spares.items():
                own = g.substituted(
                    [rule for locals, rule in self._rules if local in locals],
                    images | {local.variable: spare},
                )
                self._lazy |= dict.fromkeys(own)
                for earlier in range(number):
                    ghost = g.input(f"spare!{earlier}!{local.object.data}", spare.width)
                    self._lazy[g.negate(g.equal(*(self._e.aligned(x, 1 << 12) for x in (ghost, spare))))] = (
                        None
                    )
        if any(images == {x: earlier[x] for x in images} for _, earlier in self._instances):
            return
        probes = {x: g.input(f"{number}!{x.data}", x.width) for x in self._probes} if number else {}
        if all(each in self._per_byte for each in self._choices):
            probes = {}
        images = dict(zip(images, g.substituted(list(images.values()), probes), strict=True)) | probes
        self._lazy |= dict.fromkeys(g.substituted(list(self._facts), images))
        truth, *rules = g.substituted([self._truth, *(rule for _, rule in self._rules)], images)
        self._instances.append((g.either(truth, self._broken(rules)), images))

    def _broken(self, rules: Sequence[Truth]) -> Truth:
        return self._a.any_of(self._g.negate(each) for each in rules if each not in self._lazy)

    # Solving.

    def _spread_out(self, goal: Truth) -> Truth:
        """The truth that objects are small and far apart, which settles most facts at no cost."""
        g, e, truths = self._g, self._e, []
        if e.bits < 64:
            return TRUE
        for number, node in enumerate(_inputs([goal, *self._lazy]), _FIRST_LOCAL_PLACE):
            is_local = node.data.startswith("spare!") or any(x.variable is node for x in self._their_locals)
            if node.data == "base" or is_local:
                place = e.word(number) if is_local else node.args[0]
                truths.append(g.equal(g.extract(node, 24, 40), g.concat((g.word(0, 8), g.zext(place, 32)))))
            elif node.data == "size":
                truths.append(g.is_zero(g.extract(node, 24, 39)))
        return self._a.all_of(truths)

    def _any_model(self, goal: Truth) -> Answer:
        """Most proofs about memory need only linear arithmetic, or that equal terms are equal."""
        if self._tries_cutting and (entries_cut := {each for each in _inputs([goal]) if each.args}):
            for encoding in (LinearTerms(False), BitVectors(True, entries_cut)):
                if self._solver.check(goal, _CUT_WORK, encoding).status is Status.UNSAT:
                    return Answer(Status.UNSAT)
            self._tries_cutting = False
        if self._tries_spreading and goal is not FALSE and (spread := self._spread_out(goal)) is not TRUE:
            if (answer := self._search.quickly(self._g.both(goal, spread))).status is Status.SAT:
                return answer
            self._tries_spreading = False
        if hits := self._samples.where(goal):
            entries = (Entry(x.data, x.args, x, x.width) for x in _inputs([goal]))
            return Answer(Status.SAT, self._samples.model(hits[0], entries))
        return self._at_suspect(goal) or self._search.find(TRUE, [goal])

    def _at_suspect(self, goal: Truth) -> Answer | None:
        """A sample with those arguments may break a fact about objects, which the solver easily mends."""
        given = (each for each in _inputs([goal]) if each.data in self._suspect)
        fixed = {each: self._g.word(self._suspect[each.data], each.width) for each in given}
        if not fixed:
            return None
        status, model = self._solver.check(self._g.substituted([goal], fixed)[0], _CUT_WORK)
        found = model._replace(variables={**model.variables, **self._suspect})
        return Answer(status, found) if status is Status.SAT else None

    def _model(self, extra: Truth) -> Found:
        """Of all instances, and of every fact, though the solver gets only those that a model has broken."""
        while True:
            goal = self._a.all_of((extra, *(truth for truth, _ in self._instances), *self._given))
            status, model = self._any_model(goal)
            if status is not Status.SAT:
                return Found(status)
            world = Samples(_draw, [model])
            if not (broken := [each for each in self._lazy if not world.where(each)]):
                return Found(status, world)
            self._solver.poll()
            self._given += broken
            self._tries_cutting = not (self._e.refutes or self._tries_spreading)

    def _explained(self, world: Samples) -> Truth:
        """The truth, of the source's choices, that they are allowed and leave no violation at any probe."""
        g, truths = self._g, []
        roots = [self._truth, *(rule for _, rule in self._rules)]
        places = {
            tuple(world.column(images.get(x, x))[0] for x in self._probes): None
            for _, images in self._instances
        }
        for number, place in enumerate(reversed(places)):
            images = {x: g.word(bits, x.width) for x, bits in zip(self._probes, place, strict=True)}
            images |= {
                x: g.input(f"{x.data}!{number}", x.width) if number and x in self._per_byte else x
                for x in self._choices
            }
            varies = set(images)
            for node in cone(roots):
                if node not in images and not varies.isdisjoint(node.args):
                    varies.add(node)
                    images[node] = g.remade(node, images)
                elif node not in images:
                    bits = world.column(node)[0]
                    images[node] = g.word(bits, node.width) if node.width else self._a.truth(bool(bits))
            violation, *rules = (images.get(each, each) if type(each) is Node else each for each in roots)
            truths += [g.negate(violation), *rules]
        if tables := {each.data for each in _inputs(truths) if each.args}:
            for node in _inputs([*(truth for truth, _ in self._instances), *self._lazy]):
                if node.data in tables:
                    entry = g.input(
                        node.data, node.width, [g.word(world.column(x)[0], 64) for x in node.args]
                    )
                    truths.append(g.equal(entry, g.word(world.column(node)[0], node.width)))
        return self._a.all_of(truths)

    def _candidates(self, choice: Node) -> Iterator[Node]:
        yield from self._alike(choice)[0]
        target = self._target.choices
        seen = [x for group, x in target.observed.items() if group[0] in ("result", "event")]
        arguments = [datum.bits for _, _, datum, _ in self._target.arguments]
        lasting = [x for x in self._peers if x not in self._per_byte]
        yield from (each for each in (*seen, *arguments, *lasting[:8]) if each.width == choice.width)

    def _explain(self, world: Samples) -> Status:
        """Add an instantiation that explains the model: of the target's terms if there is one."""
        g, explained = self._g, self._explained(world)
        values = {
            x: {world.column(y)[0]: y for y in reversed(list(self._candidates(x)))} for x in self._choices
        }
        among = self._a.all_of(
            self._a.any_of(g.equal(x, g.word(bits, x.width)) for bits in values[x])
            for x in self._choices
            if values[x]
        )
        status, model = self._solver.check(g.both(explained, among), _QUANTIFIED_WORK)
        if status is not Status.SAT:
            status, model = self._solver.check(explained, None)
        if status is Status.SAT:
            numbers = {x: g.word(model.variables.get(x.data, 0), x.width) for x in self._choices}
            count = len(self._instances)
            self._instantiate({x: values[x].get(n.data, n) for x, n in numbers.items()})
            if len(self._instances) == count or len(self._instances) % 2:
                self._instantiate(numbers)
        return status

    def _has_no_model(self) -> bool:
        """By z3's own quantifiers, which cannot give each choice its probe."""
        if (
            self._probes
            and not all(each in self._per_byte for each in self._choices)
            and any(x in self._probes for x in _inputs([self._truth]))
        ):
            return False
        bits = BitVectors()
        allowed = self._a.implies(self._a.all_of(rule for _, rule in self._rules), self._truth)
        always = z3.ForAll([bits.encode(each) for each in self._choices], bits.encode(allowed))
        formula = z3.And(always, bits.encode(self._a.all_of(self._given)))
        return (
            bits.theory is not Theory.FLOATS
            and self._solver.ask(formula, Theory.QUANTIFIED, _QUANTIFIED_WORK).status is Status.UNSAT
        )

    def likeliest(self, truths: Sequence[Truth]) -> tuple[Truth, Truth, list[Truth]]:
        """Under the source's likeliest choices: the facts, that the choices are not allowed, and these."""
        self._instantiate(self._guess(0), 0)
        rules = [rule for _, rule in self._rules]
        found = self._g.substituted([*rules, *truths], self._instances[0][1])
        return self._a.all_of(self._lazy), self._broken(found[: len(rules)]), found[len(rules) :]

    def solve(self, extra: Truth = TRUE) -> Found:
        if self._truth is FALSE:
            return Found(Status.UNSAT)
        if not self._instances:
            self._instantiate(self._guess(0), 0)
        for round in range(_MOST_ROUNDS):
            status, world = self._model(extra)
            if world is None:
                return Found(status)
            if self._choices and not round and len(self._instances) == 1:
                for variant in (1, 2):
                    self._instantiate(self._guess(variant), variant)
                self._instantiate(self._inverted_guess(), 0)
                if not all(world.where(truth) for truth, _ in self._instances) or not all(
                    map(world.where, self._lazy)
                ):
                    continue
            if not self._choices or (status := self._explain(world)) is Status.UNSAT:
                return Found(Status.SAT, self._with_choices(world))
            if status is Status.UNKNOWN:
                break
            if round == _ROUNDS_BEFORE_QUANTIFYING and self._has_no_model():
                return Found(Status.UNSAT)
        return Found(Status.UNKNOWN)

    def _with_choices(self, world: Samples) -> Samples | None:
        """As some instance has them, in which they are allowed."""
        (model,) = world.models
        for _, images in self._instances:
            chosen = {x.data: world.column(y)[0] for x, y in images.items()}
            found = Samples(_draw, [model._replace(variables={**model.variables, **chosen})])
            if found.where(self._truth) and all(found.where(rule) for _, rule in self._rules):
                return found
        return None
