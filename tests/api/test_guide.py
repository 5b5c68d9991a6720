"""The C program in the manual's page on object files."""

import re
import subprocess

from tests.support import EXAMPLES, ROOT, command, native_only, need_tool


@native_only
def test_the_c_example_reports_its_trap(tmp_path):
    cc = need_tool("cc", "apt-get install gcc")
    (source,) = re.findall(
        r"```c\n(.*?)```", (ROOT / "docs" / "reference" / "objects.md").read_text(), re.DOTALL
    )
    (tmp_path / "main.c").write_text(source)
    done = command(
        "assay", "compile", EXAMPLES / "control.air", "--emit", "obj", "-o", "control.o", cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    subprocess.run([cc, "-Wall", "-Werror", "main.c", "control.o"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "a.out"], text=True).startswith("trap overflow at line ")
