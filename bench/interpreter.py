"""The interpreter's speed on the loop kernels, and how soon `spec-run` answers a small file."""

import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from assay.bridges.loading import load_module
from assay.spec.interpreter.program import Interpreter

HERE = Path(__file__).parent
_ROUNDS, _STARTS = 3, 21


def _millions_a_second(path: Path) -> float:
    module = load_module(path)
    (run,) = module.runs
    instance = Interpreter(module).instantiate()
    started = time.process_time()
    outcome = instance.call(run.function, run.args)
    seconds = time.process_time() - started
    if run.expected is None or outcome.values != run.expected.values:
        sys.exit(f"{path.name} gave a wrong result: {outcome}")
    return instance.steps / seconds / 1e6


def _milliseconds(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def main() -> None:
    print("Millions of IR instructions in a second of CPU time:")
    for path in sorted((HERE / "kernels").glob("*.air")):
        print(f"  {path.stem}: {median(_millions_a_second(path) for _ in range(_ROUNDS)):.1f}")
    example = HERE.parent / "examples" / "control.air"
    spec_run = [str(Path(sys.executable).with_name("spec-run")), str(example), "@divmod", "-7", "2"]
    pairs = [(_milliseconds(spec_run), _milliseconds([sys.executable, "-c", ""])) for _ in range(_STARTS)]
    ours, bare = map(median, zip(*pairs, strict=True))
    print(
        f"spec-run on {example.name}: {ours:.0f} ms of CPU time, {ours / bare:.1f} times Python's own start"
    )


if __name__ == "__main__":
    main()
