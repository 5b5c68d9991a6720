"""An outside engine with planted faults: the interpreter, behind an adapter that edits each module's text.

    python adapter.py FILE

FILE has JSON. `wrong` maps regular expressions to their replacements. A module that matches `declined`
is not loaded. The command stays the same when the file changes, as when a compiler is rebuilt.
"""

import json
import re
import shlex
import sys
from functools import partial
from pathlib import Path

from assay.oracle.adapter import server
from assay.oracle.generate.expect import FUEL


def faulty_adapter(folder, wrong=(), declined=None):
    """The flags for `assay fuzz`."""
    path = Path(folder, "faults.json").absolute()
    path.write_text(json.dumps({"wrong": dict(wrong), "declined": declined}))
    return "--adapter", shlex.join([sys.executable, __file__, str(path)])


def requests(faults):
    for request in map(json.loads, sys.stdin):
        if request["type"] == "load":
            if faults["declined"] and re.search(faults["declined"], request["module"]):
                print(json.dumps({"id": request["id"], "type": "unsupported", "reason": "no"}), flush=True)
                continue
            for pattern, replacement in faults["wrong"].items():
                request["module"] = re.sub(pattern, replacement, request["module"])
        yield json.dumps(request).encode()


if __name__ == "__main__":
    server.Interpreter = partial(server.Interpreter, fuel=FUEL)  # a fault may make a loop endless
    for answer in server.serve(requests(json.loads(Path(sys.argv[1]).read_text())), "text"):
        print(answer, flush=True)
