"""The adapter protocol: our interpreter passes through it, and a faulty adapter costs one module."""

import json
import shlex
import sys
from importlib.resources import files

import pytest

from assay.bridges.loading import load_module
from assay.oracle.adapter import messages
from assay.oracle.adapter.engine import AdapterEngine
from assay.oracle.adapter.server import serve
from assay.spec.errors import Unsupported
from assay.spec.interpreter.program import SpecEngine
from assay.spec.json_form.writer import to_json
from assay.spec.run.judge import Status, check_assertions
from assay.spec.run.outcome import Ending
from assay.spec.text.parser import parse_module
from tests.support import EXAMPLES, OWN_ADAPTER, command, need_module

EFFECTS = parse_module("""
space @ram size 8 max 16
extern @ask(i32, ptr) -> i32
;! run @f(41, bytes 00000000) => 9, poison
;! given @ram at 0 = i8 5
;! calls @ask(41, ptr) => 9
;! writes %1 at 1 = i8 7
;! grows @ram by 4
;! bytes %1 at 0 => bytes 00070000
;! bytes @ram at 0 => i8 5
func @f(%x: i32, %buffer: ptr) -> i32, i8 {
entry:
  %y = call @ask(%x, %buffer)
  %p = addr @ram, 9
  store i8 poison, %p
  ret %y, poison
}
""")

# It answers 1 to a run with the argument 1, and misbehaves at any other.
FLAKY = """
import json, os, sys, time
def say(**reply): print(json.dumps({"id": request["id"], **reply}), flush=True)
for line in sys.stdin:
    request = json.loads(line)
    if request["type"] == "hello":
        say(type="ready", protocol=1, name="flaky", format="json", features=[])
    elif request["type"] == "load":
        say(type="loaded")
    elif request["args"][0]["value"] == "0x1":
        say(type="ran", outcome={"ending": "values", "values": [{"value": "0x1"}]})
    else:
        exec(sys.argv[1])
"""


def identity(argument):
    return parse_module(
        f";! run @f({argument}) => {argument}\nfunc @f(%x: i8) -> i8 {{\nentry:\n  ret %x\n}}"
    )


def flaky(fault, seconds=30):
    return AdapterEngine(shlex.join([sys.executable, "-c", FLAKY, fault]), seconds)


@pytest.mark.parametrize("format", ["text", "json"])
def test_the_interpreter_sees_the_same_through_the_protocol(format):
    engine = AdapterEngine(f"{OWN_ADAPTER} --format {format}", 60)
    for module in (EFFECTS, *map(load_module, sorted(EXAMPLES.glob("*.air")))):
        assert {verdict.status for verdict in check_assertions(module, engine)} == {Status.PASSED}
    (direct,), (remote,) = (
        each.observe(EFFECTS, EFFECTS.runs, memory=True) for each in (SpecEngine(), engine)
    )
    assert remote.memory == direct.memory and remote.memory["ram"].unknown == {9}


def test_a_request_keeps_the_answers_back():
    request = messages.run_request(EFFECTS, EFFECTS.runs[0], False)
    assert "outcome" not in request and "args" not in request["calls"][0]
    assert request["reads"] == [
        {"argument": 1, "offset": 0, "size": 4},
        {"region": "ram", "offset": 0, "size": 1},
    ]


def test_the_schema_admits_a_real_conversation_and_no_nonsense():
    need_module("jsonschema", "pip install jsonschema")
    import jsonschema

    schema = json.loads(files("assay.oracle.adapter").joinpath("protocol.schema.json").read_text())
    validator = jsonschema.Draft202012Validator(schema)
    loads = [{"type": "load", "module": module} for module in ("func", to_json(EFFECTS, runs=False))]
    run = messages.run_request(EFFECTS, EFFECTS.runs[0], True)
    requests = [{"id": number, **each} for number, each in enumerate((messages.HELLO, run, *loads, run))]
    replies = [json.loads(line) for line in serve((json.dumps(each).encode() for each in requests), "json")]
    assert [reply["type"] for reply in replies] == ["ready", "error", "rejected", "loaded", "ran"]
    for message in (*requests, *replies):
        validator.validate(message)
    assert not validator.is_valid({**replies[-1], "outcome": {"ending": "values", "values": [{"value": 1}]}})


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (
            "sys.exit('it broke')",
            "exited with status 1, having said nothing; its standard error ends:\nit broke",
        ),
        ("os.abort()", "was killed by signal 6"),
        ("while True: sys.stdout.write('x' * 65536)", "without ending the line"),
        ("while True: print('{}\\n' * 1000)", "more than one line"),
        ("print('hello', flush=True)", "said 'hello', which is not JSON"),
        ("print('[' * 100000, flush=True)", "which is not JSON"),
        ("say(type='ran', outcome={'ending': 'values', 'values': [{'value': 2}]})", "not a string of bits"),
        ("say(type='ran', outcome={'ending': 'values', 'values': [{'value': '0x102'}]})", "does not fit i8"),
        ("say(type='ran', outcome={'ending': 'values', 'values': []})", "needs 1 value"),
        ("say(type='ran', outcome={'ending': 'trap', 'trap': 7})", "must be a string"),
        ("request['id'] = 0; say(type='ran')", "the `id` must be"),
        ("say(type='error', reason='no luck')", "reported the error 'no luck'"),
    ],
)
def test_a_fault_fails_its_module_and_the_adapter_is_restarted(fault, reason):
    engine = flaky(fault)
    (verdict,) = check_assertions(identity(2), engine)
    assert verdict.status is Status.FAILED and reason in verdict.actual
    assert [verdict.status for verdict in check_assertions(identity(1), engine)] == [Status.PASSED]


@pytest.mark.parametrize(
    "fault", ["time.sleep(600)", "while True: sys.stderr.write('x' * 4096); time.sleep(0.01)"]
)
def test_a_hang_fails_too(fault):
    engine, module = flaky(fault), identity(2)
    engine._seconds = 0.3  # only now, so that a busy host cannot fail the handshake
    (seen,) = engine.observe(module, module.runs)
    assert seen.outcome.ending is Ending.CRASH and "no answer within 0.3 seconds" in seen.outcome.reason


def test_what_is_not_declared_or_is_declined_is_unsupported():
    engine = flaky("say(type='unsupported', reason='not yet')")
    assert {each.status for each in check_assertions(load_module(EXAMPLES / "floats.air"), engine)} == {
        Status.UNSUPPORTED
    }
    with pytest.raises(Unsupported, match="not yet"):
        engine.observe(identity(2), identity(2).runs)
    runs = "run @f(1) => 1", "run @f(2) => 2", "then @f(1) => 1", "run @f(1) => 0", "then @f(1) => 1"
    mixed = parse_module(
        "".join(f";! {run}\n" for run in runs) + "func @f(%x: i8) -> i8 {\nentry:\n  ret %x\n}"
    )
    statuses = [each.status for each in check_assertions(mixed, engine)]
    assert statuses == ["passed", "unsupported", "unsupported", "failed", "passed"]


@pytest.mark.parametrize(
    ("adapter", "shown"),
    [("true", "said nothing"), ("cat", '"type": "hello"'), ("no-such-program", "cannot be started")],
)
def test_without_a_handshake_the_exit_is_3(adapter, shown):
    done = command("assay", "test", "examples/modes.air", "--adapter", adapter)
    assert done.returncode == 3 and shown in done.stderr
