"""When the tier records a trace, and how much it may make."""

from typing import NamedTuple


class Tuning(NamedTuple):
    """A trace costs milliseconds and saves nanoseconds a run, so the thresholds are high."""

    hot_loop: int = 20_000  # iterations before a loop is recorded
    hot_exit: int = 20_000  # times that an exit is taken before it grows a side trace
    loop_attempts: int = 8  # recordings that may fail before a loop is left alone
    exit_attempts: int = 2
    most_instructions: int = 3000  # that one recording follows
    most_calls: int = 8  # inlined within one another
    most_traces: int = 1000
    most_side_traces: int = 64  # of one loop
    most_depth: int = 10  # side traces that grow from one another
    most_exits: int = 20_000
    code_bytes: int = 1 << 22  # for all traces
    optimised: bool = True  # the baseline has all the JIT's passes
    selective: bool = True  # a root trace must inline an indirect call
    stress: bool = False  # beside every guard, another that fails now and then for no reason
    counted: bool = False  # traces count their runs and their exits
    listed: bool = False  # the report keeps each trace's text and code


NORMAL = Tuning()
# Traces form at once, and in every loop, so that short tests run them. Each call is left to the recorder.
EAGER = Tuning(
    hot_loop=1,
    hot_exit=2,
    loop_attempts=3,
    most_instructions=1000,
    most_traces=100,
    most_side_traces=4,
    most_exits=4000,
    code_bytes=1 << 20,
    optimised=False,
    selective=False,
    counted=True,
)
STRESS = EAGER._replace(stress=True, most_side_traces=3)
MODES = {"normal": NORMAL, "eager": EAGER, "stress": STRESS}
