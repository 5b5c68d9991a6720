"""`assay check` and `assay fmt`, as a user runs them."""

import json
import os

import pytest

from assay.spec.text.formatter import format_source
from tests.support import EXAMPLES, command

UNTIDY = (
    "\ufeff\r\n;kept,  as typed: 好  \r\nspace   @s size 0x10\r\n\r\n\r\n"
    ";!run @f( 255 ,0:0..-1 )=>-1 ; why\r\n"
    "func @f( %x:i8,\r\n%p : ptr < @s , bounds > )->i8{\r\n\t; above a label\r\n  entry :\r\n; above code\r\n"
    '%r=add.wrap i8 %x,0  ! "a  b.c" : 1 : 2 ;after\r\n\t\tret %r\r\n   }'
)
TIDY = """\
;kept,  as typed: 好
space @s size 0x10

;! run @f(255, 0:0..-1) => -1  ; why
func @f(%x: i8,
  %p: ptr<@s, bounds>) -> i8 {
; above a label
entry:
  ; above code
  %r = add.wrap i8 %x, 0 !"a  b.c":1:2  ;after
  ret %r
}
"""
INVALID = "func @f( %count: i8 ) {\nentry:\n  %r = add i8 %cuont, 1\n  ret\n}\n"


@pytest.fixture
def untidy(tmp_path):
    path = tmp_path / "m.air"
    path.write_bytes(UNTIDY.encode())
    return path


def test_check_shows_the_line_and_goes_on_to_other_files(tmp_path):
    (tmp_path / "bad.air").write_text(INVALID)
    done = command("assay", "check", "bad.air", "absent.air", EXAMPLES / "modes.air", "--json", cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr.splitlines()[:3] == [
        "bad.air:3:15: error[undefined-value]: `%cuont` is not defined (did you mean %count?)",
        "    %r = add i8 %cuont, 1",
        "                ^",
    ]
    report = json.loads(done.stdout)
    assert [each["valid"] for each in report["files"]] == [False, False, True]
    assert [each["code"] for each in report["diagnostics"]] == ["undefined-value", "unreadable"]


def test_check_reads_standard_input():
    done = command("assay", "check", "-", input=TIDY)
    assert (done.returncode, done.stdout) == (0, "1 module valid\n")


def test_fmt_checks_then_rewrites_then_leaves_alone(untidy):
    untidy.chmod(0o640)
    link = untidy.with_name("link.air")
    link.symlink_to(untidy)
    assert command("assay", "fmt", "--check", link).returncode == 1
    assert untidy.read_bytes() == UNTIDY.encode()
    assert command("assay", "fmt", link).returncode == 0
    assert untidy.read_bytes() == TIDY.encode()
    assert link.is_symlink() and untidy.stat().st_mode & 0o777 == 0o640
    before = untidy.stat()
    done = command("assay", "fmt", "--json", untidy)
    assert json.loads(done.stdout)["files"] == [{"path": str(untidy), "changed": False}]
    assert untidy.stat().st_ino == before.st_ino


def test_fmt_filters_standard_input():
    assert command("assay", "fmt", "-", input=UNTIDY).stdout == TIDY


def test_fmt_leaves_invalid_files_and_formats_the_rest(untidy):
    bad, meant = untidy.with_name("bad.air"), untidy.with_name("meant.air")
    bad.write_text(INVALID)
    meant.write_text(";! reject undefined-value\n" + INVALID)
    done = command("assay", "fmt", bad, meant, untidy)
    assert done.returncode == 2 and "meant.air" not in done.stderr
    assert bad.read_text() == INVALID and meant.read_text().endswith(INVALID)
    assert untidy.read_bytes() == TIDY.encode()


def test_a_failed_write_loses_nothing(untidy):
    resource = pytest.importorskip("resource")

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))

    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
    done = command("assay", "fmt", untidy, preexec_fn=fill_the_disk, env=environment)
    assert done.returncode == 3 and "is unchanged" in done.stderr
    assert untidy.read_bytes() == UNTIDY.encode()
    assert os.listdir(untidy.parent) == ["m.air"]


def test_fmt_of_json_keeps_its_schema(tmp_path):
    path = tmp_path / "m.json"
    path.write_text('{"version":1,"format":"assay-ir","$schema":"s.json","spaces":[{"name":"s","size":1}]}')
    assert command("assay", "fmt", path).returncode == 0
    document = json.loads(path.read_text())
    assert (document["$schema"], document["spaces"][0]["size"]) == ("s.json", 1)
    assert command("assay", "fmt", "--check", path).returncode == 0


def test_the_examples_are_formatted():
    for path in EXAMPLES.glob("*.air"):
        assert format_source(path.read_text()) == path.read_text(), path
