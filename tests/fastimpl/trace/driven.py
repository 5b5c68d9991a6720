"""Generated programs in a hot loop, so that all of their code is traced.

A driver calls a generated entry again and again, with the arguments of its several runs in turn and through
a changing pointer. It logs each integer result by a `switch`, in memory that it reads at a fixed address.
"""

from random import Random

from assay.fastimpl.config import Stats
from assay.oracle.engine_spec import EngineSpec
from assay.oracle.generate.expect import Generated
from assay.oracle.generate.program import generate
from assay.oracle.generate.settings import Settings, usable
from assay.oracle.triage.oracles import Subject, Variant
from assay.spec.features import ALL_FEATURES
from assay.spec.text.parser import parse_module
from assay.spec.text.printer import print_module

_ARMS = 3


def _driver(rng, entry, sets):
    params, results = entry.signature
    turns, trips = range(sets), rng.randint(12, 40)
    returns = f" -> {', '.join(map(str, results))}" if results else ""
    outputs = ", ".join(f"%r{index}" for index in range(len(results)))
    assigned = outputs and f"{outputs} = "

    def listed(pattern):
        return ", ".join(pattern.format(index=index, type=type) for index, type in enumerate(params))

    formals = [f"%a{turn}.{index}: {type}" for turn in turns for index, type in enumerate(params)]
    phis = [
        f"%p{turn}.{index} = phi {type} [%a{turn}.{index}, entry], [%p{(turn + 1) % sets}.{index}, latch]"
        for turn in turns
        for index, type in enumerate(params)
    ]
    mixing, mixed = [], "%i"
    for index, type in enumerate(results):
        if type.is_int:
            wide = f"%r{index}" if type.bits == 64 else f"%w{index}"
            mixing += [f"{wide} = zext {type} %r{index} to i64"] * (type.bits < 64)
            mixing.append(f"%m{index} = add i64 {mixed}, {wide}")
            mixed = f"%m{index}"
    cases = ", ".join(f"{bits}: arm{rng.randrange(_ARMS)}" for bits in sorted(rng.sample(range(20), 9)))
    arms = [f"arm{arm}:\n%v{arm} = mul i64 {mixed}, {2 * arm + 3}\nbr latch" for arm in range(_ARMS)]
    lines = "\n".join
    return f"""
    space @driver.log size 400
    func @driver.twice({listed("%x{index}: {type}")}){returns} {{
    entry:
      %at = addr @driver.log, 392
      %old = load i64 %at
      %new = add i64 %old, 1
      store i64 %new, %at
      {assigned}call @{entry.name}({listed("%x{index}")})
      ret {outputs}
    }}
    func @driver({", ".join(formals)}) -> i64 {{
    entry:
      %watched = addr @driver.log, {rng.randrange(8 * trips)}
      br loop
    loop:
      %i = phi i64 [0, entry], [%next, latch]
      %sum = phi i64 [0, entry], [%grown, latch]
      {lines(phis)}
      %seen = load i64 %watched
      %beat = urem i64 %i, {rng.randint(2, 9)}
      %rare = icmp.eq i64 %beat, 1
      %f = select ptr<code> %rare, @driver.twice, @{entry.name}
      {assigned}call.indirect %f({listed("{type} %p0.{index}")}){returns}
      {lines(mixing)}
      %kind = lshr i64 %i, {rng.randrange(3)}
      switch i64 %kind, arm0 [{cases}]
    {lines(arms)}
    latch:
      %value = phi i64 {", ".join(f"[%v{arm}, arm{arm}]" for arm in range(_ARMS))}
      %offset = shl i64 %i, 3
      %row = addr @driver.log, %offset
      store i64 %value, %row
      %again = load i64 %watched
      %both = xor i64 %sum, %again
      %grown = add i64 %both, %seen
      %next = add i64 %i, 1
      %more = icmp.ult i64 %next, {trips}
      br %more, loop, done
    done:
      ret %grown
    }}
    """


def driven_case(seed, index):
    rng = Random(f"{seed} {index}")
    without = {"externs", *["loops"] * (rng.random() < 0.6)}
    generated = generate(seed, index, Settings(rng.choice((30, 100, 200)), usable(ALL_FEATURES - without)))
    case = generated.case()
    # A run that traps would end the loop at once, so only some drivers have one.
    runs = [run for run, seen in zip(case.runs, case.expected, strict=True) if not seen.outcome.trap]
    runs += case.runs if not runs or rng.random() < 0.1 else []
    if not runs:
        return case
    runs = [run for run in runs if run.function == runs[0].function]
    driver = _driver(rng, generated.module.functions[runs[0].function], len(runs))
    module = parse_module(print_module(generated.module) + driver, "<driven>")
    run = runs[0]._replace(function="driver", args=tuple(arg for run in runs for arg in run.args), fresh=True)
    return Generated(module, [run]).case()


def check_driven(seed, index, on="unicorn"):
    """Gives the tier's report. It is empty if the driver's run binds no engine."""
    case, stats = driven_case(seed, index), Stats()
    spec = EngineSpec("trace", on, mode="stress" if index % 3 == 2 else "eager")
    variant = (Variant.STANDARD, Variant.UNOPTIMISED, *Variant)[index // 3 % (2 + len(Variant))]
    failure = Subject(spec, variant=variant).check(case, stats=stats).failure if case.runs else None
    assert failure is None, f"program {index} of seed {seed}, on {spec.label}, {variant}: {failure.detail}"
    return stats.tracing
