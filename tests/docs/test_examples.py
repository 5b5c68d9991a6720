"""The examples in the README and the manual do what their pages say, and the links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from assay.cli.main import COMMANDS
from assay.fastimpl.rewrite.library import parse_rules
from assay.spec.errors import InvalidInput
from assay.spec.interpreter.program import SpecEngine
from assay.spec.run.judge import Status, check_assertions
from assay.spec.text.parser import parse_module
from assay.spec.text.source import expected_rejections
from tests.support import EXAMPLES, ROOT, need_tool

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)(?: (\S+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)
TOOLS = {
    "node": "nodejs",
    "cc": "gcc",
    "gcc": "gcc",
    "clang": "clang lld wasi-libc libclang-rt-14-dev-wasm32",
}
by_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def check_module(text):
    if rejections := expected_rejections(text):
        with pytest.raises(InvalidInput) as refusal:
            parse_module(text)
        assert {code for code, _ in rejections} <= {each.code for each in refusal.value.diagnostics}
    else:
        assert all(
            each.status is Status.PASSED for each in check_assertions(parse_module(text), SpecEngine())
        )


def matches(expected, actual):
    """`...` stands for any text, and alone on a line for any number of lines."""
    pattern = "".join(
        r"(?s:.*?)" if line == "..." else ".*".join(map(re.escape, line.rstrip().split("..."))) + r" *\n"
        for line in expected.splitlines()
    )
    return re.fullmatch(pattern, actual) is not None


def check_console(text, folder):
    environment = {**os.environ, "PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]}
    for line, expected in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
        for tool in TOOLS.keys() & re.findall(r"[\w./-]+", line):
            need_tool(tool, f"apt-get install {TOOLS[tool]}")
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(["bash", "-c", line], cwd=folder, env=environment, timeout=240, **output)
        assert matches(expected, done.stdout), (
            f"$ {line}\nshould print:\n{expected}but printed:\n{done.stdout}"
        )


@by_page
@pytest.mark.slow
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for language, name, text in BLOCK.findall(page.read_text()):
        if name:
            (tmp_path / name).write_text(text)
        match language:
            case "air":
                check_module(text)
            case "rules":
                assert parse_rules(text, name or "<text>")
            case "python" if not name:
                exec(compile(text, page.name, "exec"), namespace)
            case "console":
                check_console(text, tmp_path)


def test_a_wrong_output_does_not_match():
    assert matches("a ... c\n...\nz\n", "a b c\nx\ny\nz\n")
    assert not matches("a ... c\n", "a b\nc\n") and not matches("1 passed\n", "1 passed\n1 failed\n")


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@by_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


@by_page
def test_the_source_that_a_page_names_exists(page):
    text = page.read_text()
    folders = "|".join(each.name for each in ROOT.iterdir() if (each / "__init__.py").exists())
    assert "fastimpl" in folders
    paths = re.findall(rf"`((?:{folders})/[\w./-]*)`", text)
    modules = [name.replace(".", "/") for name in re.findall(r"python -m ([\w.]+)", text)]
    missing = [
        name for name in paths + modules if not ((ROOT / name).exists() or (ROOT / f"{name}.py").exists())
    ]
    assert missing == []


def test_the_readme_lists_every_page_and_the_manual_every_command():
    readme = (ROOT / "README.md").read_text()
    commands = (ROOT / "docs" / "reference" / "commands.md").read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []
    assert [name for name in COMMANDS if f"assay {name}" not in commands] == []
