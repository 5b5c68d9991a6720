"""What a newcomer types by mistake, and what all the commands have in common."""

import json
import subprocess
import sys

import pytest

from assay.cli.arguments import duration
from assay.cli.main import COMMANDS, command_parser
from tests.support import command_here, need_module

DOUBLE = ";! run @f(2) => 4\nfunc @f(%x: i8) -> i8 {\nentry:\n  %y = add i8 %x, %x\n  ret %y\n}\n"


@pytest.fixture
def assay(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "f.air").write_text(DOUBLE)
    (tmp_path / "my.rules").write_text("rule zero: add(x, 0) => x\n")
    return lambda line: command_here(capsys, *line.split())


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("tset f.air", "did you mean test?"),
        ("f.air", "did you mean assay run f.air?"),
        ("test f.air --eng=jit", "did you mean --engine?"),
        ("test f.air --engine jit,ref", "repeat the flag"),
        ("conform --adapter python mine.py", "quote a value"),
        ("run f.air @f(2)", "did you mean @f 2?"),
        ("run f.air @f 2 --timeout 1s", "--fuel does"),
        ("test f.air --cc clang", "--cc needs --engine cc"),
        ("test f.air --engine ref --rules my.rules", "only the engines jit and trace"),
        ("check my.rules", "give it to `assay prove`"),
        ("export f.air -o f.txt", "name the target with --to"),
        ("ops mull", "did you mean mul?"),
    ],
)
def test_a_mistake_gets_advice_as_text_and_as_json(assay, line, advice):
    code, out, err = assay(line)
    assert (code, out) == (2, "") and "error[usage]" in err and advice in err
    if line.split()[0] in COMMANDS:
        code, out, _ = assay(f"{line} --json")
        assert code == 2 and [each["code"] for each in json.loads(out)["diagnostics"]] == ["usage"]


def test_help_is_found_in_the_usual_ways(assay):
    assert assay("help fmt") == assay("fmt --help") and assay("help") == assay("--help")
    code, _, err = assay("")
    assert code == 2 and all(f"\n  {name} " in err for name in COMMANDS)
    assert subprocess.check_output([sys.executable, "-m", "assay", "--version"]).startswith(b"assay 0.")


def test_one_flag_has_one_spelling_on_every_command():
    spellings = {}
    for name in COMMANDS:
        parser = command_parser(name)
        assert "--json" in parser._option_string_actions or name == "adapter"
        assert "None" not in parser.format_help() and "may be repeated" not in parser.format_help(), name
        for action in parser._actions:
            # These name different things, such as the JIT's passes or LLVM's.
            for flag in set(action.option_strings) - {"--engine", "--only", "--passes"}:
                spelling = action.option_strings, action.metavar, action.type
                assert spellings.setdefault(flag, spelling) == spelling, f"{flag} of {name}"


def test_lengths_of_time():
    assert list(map(duration, ["90", ".5", "6s", "10m", "1.5h", "1h30m"])) == [90, 0.5, 6, 600, 5400, 5400]


def test_a_folder_stands_for_its_modules_but_not_its_hidden_ones(assay, tmp_path):
    for folder in ("inner", ".venv", "empty"):
        (tmp_path / folder).mkdir()
    for path in ("inner/g.air", ".venv/h.air"):
        (tmp_path / path).write_text(DOUBLE.replace("  ret", "ret"))
    assert assay("check .")[:2] == (0, "2 modules valid\n")
    assert assay("test . --engine spec")[:2] == (0, "2 passed, 0 failed\n")
    assert assay("fmt . --check")[:2] == (1, "would reformat inner/g.air\n")
    for command in ("check", "fmt", "test --engine spec"):
        code, _, err = assay(f"{command} empty")
        assert code == 3 and "empty has no .air" in err


def test_fmt_prints_the_translation_of_webassembly_and_leaves_the_file(assay, tmp_path):
    need_module("wasmtime", "pip install wasmtime")
    for name in ("f.wat", "f.wasm"):
        (tmp_path / "f.wat").write_text('(func (export "one") (result i32) (i32.const 1))')
        assert assay("export f.wat -o f.wasm")[0] == 0
        before = (tmp_path / name).read_bytes()
        code, out, _ = assay(f"fmt {name}")
        assert code == 0 and "func @one() -> i32 {" in out and (tmp_path / name).read_bytes() == before
        assert assay(f"fmt {name} --check") == (0, "", "")


def test_export_takes_its_target_from_the_suffix(assay, tmp_path):
    code, out, _ = assay("export f.air -o f.json --json")
    assert (code, json.loads(out)) == (0, {"to": "json", "paths": ["f.json"]})
    assert json.loads(assay("export f.air --to json --json")[1])["text"] == (tmp_path / "f.json").read_text()


def test_a_file_that_cannot_be_written_is_named(assay):
    assert assay("export f.air -o no/f.json") == (3, "", "error: no/f.json: No such file or directory\n")


def test_ops_shows_the_opcodes_that_are_named(assay):
    report = json.loads(assay("ops add.checked.s call.indirect --json")[1])
    assert [each["name"] for each in report["opcodes"]] == ["add", "call"]
