import gzip
import io
import json
import os
import signal
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

import assay
from tests.support import ROOT, command, command_here, need_tool
from tests.wasm.modules import from_c, need_wasmtime
from tests.wasm.wasi_guest import END, MODULE, Guest

AGAIN, BADF, FAULT, INVAL, NOSPC, NOTSUP, PIPE, SPIPE = 6, 8, 21, 28, 51, 58, 64, 70
PRINTING = """(import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory (export "memory") 1) (data (i32.const 0) "\\08\\00\\00\\00\\03\\00\\00\\00hi\\n")
  (func $greet (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 16))))
"""


@pytest.fixture
def streams():
    with ExitStack() as files:
        opened = [files.enter_context(tempfile.TemporaryFile(buffering=0)) for _ in range(3)]
        os.pwrite(opened[0].fileno(), b"abcdef", 0)
        yield opened


@pytest.fixture
def guest(streams):
    stdin, stdout, stderr = (each.fileno() for each in streams)
    return Guest(args=["p", b"\xff x"], stdin=stdin, stdout=stdout, stderr=stderr)


def test_arguments_arrive_as_bytes_and_the_environment_is_empty(guest):
    guest.memory[:32] = b"\xee" * 32
    assert (
        guest("args_sizes_get", 0, 4) == guest("environ_sizes_get", 8, 12) == guest("args_get", 16, 24) == 0
    )
    assert struct.unpack_from("<6I6s", guest.memory) == (2, 6, 0, 0, 24, 26, b"p\0\xff x\0")


def test_the_streams_gather_and_scatter(guest, streams):
    struct.pack_into("<6I", guest.memory, 0, 100, 2, 0, 0, END - 3, 3)
    assert (
        guest("fd_read", 0, 0, 3, 50) == guest("fd_write", 2, 0, 3, 54) == guest("fd_read", 0, 0, 1, 58) == 0
    )
    assert guest("fd_read", 0, 0, 3, 62) == 0
    assert struct.unpack_from("<4I", guest.memory, 50) == (5, 5, 1, 0)
    assert [os.pread(each.fileno(), 9, 0) for each in streams[1:]] == [b"", b"abcde"]
    assert [guest("fd_close", 2), guest("fd_close", 2), guest("fd_write", 2, 0, 1, 54)] == [0, BADF, BADF]


def test_clocks_and_random_bytes(guest):
    before = time.time_ns()
    assert (
        guest("clock_time_get", 0, 1, 0) == guest("clock_res_get", 1, 8) == guest("random_get", 16, 64) == 0
    )
    now, resolution = struct.unpack_from("<2Q", guest.memory)
    assert before <= now <= time.time_ns() and resolution > 0
    assert len(set(guest.memory[16:80])) > 16 and not any(guest.memory[80:])


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (("args_sizes_get", 32, END - 3), FAULT),
        (("args_get", END - 7, 32), FAULT),
        (("args_get", 32, 0xFFFF_FFFF), FAULT),
        (("environ_sizes_get", END, 32), FAULT),
        (("clock_time_get", 1, 0, END - 7), FAULT),
        (("clock_time_get", 4, 0, 32), INVAL),
        (("random_get", 1, END), FAULT),
        (("random_get", 0xFFFF_FFFF, 2), FAULT),
        (("fd_fdstat_get", 1, END - 23), FAULT),
        (("fd_write", 1, 0, 1, END - 3), FAULT),
        (("fd_write", 1, 0, 2, 32), FAULT),
        (("fd_write", 1, 0, 0xFFFF_FFFF, 32), FAULT),
        (("fd_write", 1, 16, 1025, 32), INVAL),
        (("fd_read", 0, 0, 2, 32), FAULT),
        (("fd_write", 0, 0, 1, 32), BADF),
        (("fd_write", 3, 0, 1, 32), BADF),
        (("fd_read", 1, 0, 1, 32), BADF),
        (("fd_prestat_get", 3, 32), BADF),
        (("fd_seek", 1, 0, 0, 32), SPIPE),
        (("path_open", 3, 0, 0, 1, 0, 0, 0, 0, 32), BADF),
        (("fd_pread", 0, 0, 1, 0, 32), SPIPE),
        (("fd_filestat_set_size", 1, 0), BADF),
        (("poll_oneoff", 0, END - 31, 1, 32), FAULT),
        (("poll_oneoff", 0, 64, 0, 32), INVAL),
        (("sock_accept", 3, 0, 32), NOTSUP),
    ],
)
def test_a_call_that_fails_has_no_effect(call, error, guest, streams):
    struct.pack_into("<4I", guest.memory, 0, 100, 2, END - 1, 2)
    before = bytes(guest.memory)
    assert guest(*call) == error
    assert bytes(guest.memory) == before
    assert [each.tell() for each in streams] == [0, 0, 0]


@pytest.fixture(scope="module")
def sorting(tmp_path_factory):
    return from_c(Path(__file__).with_name("sorting.c"), tmp_path_factory.mktemp("c") / "sorting.wasm")


@pytest.mark.parametrize("engine", ["spec", "ref", "jit"])
def test_a_c_program_gets_its_arguments_and_gives_its_status(sorting, engine):
    done = command("assay", "run", sorting, "--engine", engine, "--", "30", "-1", "--json", "4")
    assert (done.returncode, done.stdout, done.stderr) == (4, "-1 0 4 30 mean 8.250\n", "no environment\n")


def program(tmp_path, text):
    need_wasmtime()
    (tmp_path / "p.wat").write_text(f"(module\n{text})")
    return tmp_path / "p.wat"


@pytest.mark.parametrize(
    ("ending", "flags", "status", "complaint"),
    [
        ("", [], 0, ""),
        ("(call $exit (i32.const 263)) unreachable", ["--on", "unicorn"], 7, ""),
        ("(call $exit (i32.const 9))", ["--engine", "wasmtime"], 9, ""),
        ("unreachable", [], 5, "p.wat:6:1: trap user"),
        ("(loop (br 0))", ["--fuel", "1000"], 4, "no fuel"),
    ],
)
def test_how_a_program_ends(tmp_path, ending, flags, status, complaint):
    path = program(tmp_path, f'{PRINTING}(func (export "_start") (call $greet) {ending})')
    done = command("assay", "run", path, *flags)
    assert (done.returncode, done.stdout) == (status, "hi\n")
    assert complaint in done.stderr and bool(done.stderr) == bool(complaint)


def transferring(tmp_path, call, descriptor, rounds=1):
    """It makes the call on 200,000 bytes, writes the count to standard error, and exits with the error."""
    transfer = f"(call $call (i32.const {descriptor}) (i32.const 32) (i32.const 1) (i32.const 48))"
    text = f"""(import "{MODULE}" "{call}" (func $call (param i32 i32 i32 i32) (result i32)))
      {PRINTING.replace('"memory") 1', '"memory") 4')}
      (data (i32.const 32) "\\00\\01\\00\\00\\40\\0d\\03\\00\\30\\00\\00\\00\\04\\00\\00\\00")
      (func (export "_start") (local $error i32)
        {f"(local.set $error {transfer})" * rounds}
        (drop (call $write (i32.const 2) (i32.const 40) (i32.const 1) (i32.const 16)))
        (call $exit (local.get $error)))"""
    return program(tmp_path, text)


def error_and_count(path, **streams):
    script = os.path.join(os.path.dirname(sys.executable), "assay")
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    done = subprocess.run([script, "run", path], stderr=subprocess.PIPE, env=buffered, timeout=60, **streams)
    return done.returncode, int.from_bytes(done.stderr, "little")


@pytest.mark.slow
def test_a_pipe_that_does_not_block_gives_short_counts_and_again(tmp_path):
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    os.set_blocking(writer, False)
    assert error_and_count(transferring(tmp_path, "fd_read", 0), stdin=reader) == (AGAIN, 0)
    error, count = error_and_count(transferring(tmp_path, "fd_write", 1, rounds=2), stdout=writer)
    assert error == AGAIN and 0 < count < 200_000
    assert error_and_count(transferring(tmp_path, "fd_read", 0), stdin=reader) == (0, count)
    os.close(reader)
    assert error_and_count(transferring(tmp_path, "fd_write", 1), stdout=writer) == (PIPE, 0)
    endless = program(tmp_path, f'{PRINTING}(func (export "_start") (loop (call $greet) (br 0)))')
    assert error_and_count(endless, stdout=writer) == (3, 0)
    os.close(writer)


def test_the_exit_status_is_the_guests_after_a_failed_write(tmp_path):
    if not os.path.exists("/dev/full"):
        pytest.skip("there is no /dev/full")
    with open("/dev/full", "wb") as full:
        assert error_and_count(transferring(tmp_path, "fd_write", 1), stdout=full) == (NOSPC, 0)
        greeting = program(tmp_path, f'{PRINTING}(func (export "_start") (call $greet))')
        assert error_and_count(greeting, stdout=full) == (0, 0)


def test_the_flags_grant_directories_and_variables(files_program, tmp_path):
    (tmp_path / "note").write_text("kept\n")
    flags = ["--dir", f"{tmp_path}::/data", "--env", "A=b=c", "--env", "EMPTY="]
    done = command("assay", "run", files_program, *flags, "--", "/data/note")
    assert (done.returncode, done.stdout) == (0, "A=b=c\nEMPTY=\nkept\n")
    done = command("assay", "run", files_program, "--", tmp_path / "note")
    assert (done.returncode, done.stdout) == (1, "")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--dir", "absent"], "`absent` is not a directory"),
        (["--dir", ".::"], "no name after"),
        (["--env", "HOME"], "not NAME=VALUE"),
        (["--env", "A=b"], "runs with WASI"),
    ],
)
def test_a_bad_grant_is_refused(capsys, words, complaint):
    code, _, errors = command_here(capsys, "run", ROOT / "examples/control.air", *words)
    assert code == 2 and complaint in errors


@pytest.fixture(scope="module")
def files_program(tmp_path_factory):
    return from_c(Path(__file__).with_name("files.c"), tmp_path_factory.mktemp("c") / "files.wasm")


def test_a_c_program_uses_files_as_it_does_under_wasmtime(files_program, tmp_path):
    need_wasmtime()
    import wasmtime

    for name in ("ours", "theirs"):
        (tmp_path / name).mkdir()
    config, store = wasmtime.WasiConfig(), wasmtime.Store()
    config.argv, config.stdout_file = ["files"], str(tmp_path / "expected")
    config.preopen_dir(str(tmp_path / "theirs"), ".")
    store.set_wasi(config)
    linker = wasmtime.Linker(store.engine)
    linker.define_wasi()
    linker.instantiate(store, wasmtime.Module.from_file(store.engine, files_program)).exports(store)[
        "_start"
    ](store)
    output = io.BytesIO()
    wasi = assay.Wasi(dirs={".": tmp_path / "ours"}, stdout=output)
    assert assay.jit(assay.load(files_program), wasi=wasi).run() == 0
    assert output.getvalue().decode() == (tmp_path / "expected").read_text()
    assert output.getvalue().endswith(b"done\n")


@pytest.mark.parametrize("make", [assay.interpret, assay.jit])
def test_python_captures_the_output_and_the_status(tmp_path, make):
    text = f"""{PRINTING}(start $greet) (func (export "_start") (call $greet) (call $exit (i32.const 300)))"""
    module, first, second = assay.load(program(tmp_path, text)), io.BytesIO(), io.BytesIO()
    instance = make(module, wasi=assay.Wasi(stdout=first))
    assert instance.run() == 300
    with pytest.raises(assay.ProgramExit, match="300"):
        instance.fresh(wasi=assay.Wasi(stdout=second))["_start"]()
    assert first.getvalue() == second.getvalue() == b"hi\nhi\n"
    statuses = []
    assert make(module, {f"{MODULE}.proc_exit": statuses.append}, wasi=assay.Wasi(stdout=None)).run() == 0
    assert statuses == [300]


def test_file_objects_gather_and_scatter_and_keep_their_own_format(tmp_path):
    with gzip.open(tmp_path / "out.gz", "wb") as packed:
        guest = Guest(stdin=b"abcdef", stdout=packed)
        struct.pack_into("<4I", guest.memory, 0, 100, 2, 200, 3)
        assert guest("fd_read", 0, 0, 2, 50) == guest("fd_write", 1, 0, 2, 54) == 0
        assert guest("fd_read", 0, 0, 2, 58) == guest("fd_read", 0, 0, 2, 62) == guest("fd_close", 1) == 0
        assert struct.unpack_from("<4I", guest.memory, 50) == (5, 5, 1, 0) and not packed.closed
    assert gzip.decompress((tmp_path / "out.gz").read_bytes()) == b"abcde"


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"args": "one string"}, TypeError),
        ({"args": ["a\0b"]}, ValueError),
        ({"env": {"A=B": "c"}}, ValueError),
        ({"env": {"A": 1}}, TypeError),
        ({"dirs": ["."]}, TypeError),
        ({"dirs": {".": "/absent/directory"}}, FileNotFoundError),
        ({"stdout": io.StringIO()}, TypeError),
        ({"stdin": "text"}, TypeError),
    ],
)
def test_bad_settings_are_refused(settings, error):
    with pytest.raises(error):
        Guest(**settings)


def test_json_holds_the_output(tmp_path):
    path = program(tmp_path, f'{PRINTING}(func (export "_start") (call $greet) (call $exit (i32.const 5)))')
    report = json.loads(command("assay", "run", path, "--json", "--engine", "spec").stdout)
    assert (report["ending"], report["status"], report["stdout"]) == ("exit", 5, "hi\n")


def test_a_named_function_gets_wasi_and_an_initialised_library(tmp_path):
    exports = '(export "_initialize" (func $greet)) (func (export "id") (param i32) (result i32) local.get 0)'
    done = command(
        "assay", "run", program(tmp_path, PRINTING + exports), "@id", "--engine", "spec", "--", "-7"
    )
    assert (done.returncode, done.stdout) == (0, "hi\n-7\n")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('(func (export "f"))', "exports no `_start`"),
        ('(import "env" "f" (func)) (func (export "_start"))', "unknown import `env` `f`"),
        ('(import "wasi_snapshot_preview1" "fd_close" (func)) (func (export "_start"))', "incompatible"),
    ],
)
def test_a_module_that_is_no_program_is_refused(tmp_path, text, complaint):
    done = command("assay", "run", program(tmp_path, text))
    assert done.returncode == 2 and complaint in done.stderr


def test_an_argument_in_the_place_of_a_function_gets_advice(tmp_path):
    done = command("assay", "run", program(tmp_path, '(func (export "_start"))'), "input.txt")
    assert done.returncode == 2 and "a program's arguments follow --" in done.stderr


@pytest.mark.parametrize("engine", ["jit", "wasmtime"])
def test_ctrl_c_ends_an_endless_program(tmp_path, engine):
    path = program(tmp_path, f'{PRINTING}(func (export "_start") (call $greet) (loop (br 0)))')
    script = os.path.join(os.path.dirname(sys.executable), "assay")
    with subprocess.Popen([script, "run", path, "--engine", engine], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"hi\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()


@pytest.mark.slow
def test_csmith_programs_print_what_they_do_under_wasmtime():
    need_wasmtime()
    need_tool("csmith", "apt-get install csmith libcsmith-dev")
    need_tool("clang", "apt-get install clang lld wasi-libc libclang-rt-14-dev-wasm32")
    from tests.campaigns.csmith import campaign

    counts, _, failures = campaign(2, 12, ["ref", "jit"])
    assert (failures, counts) == ([], {"ref": {"agreed": 2}, "jit": {"agreed": 2}})
