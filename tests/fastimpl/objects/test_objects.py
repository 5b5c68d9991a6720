import subprocess
from pathlib import Path

import pytest

from assay.bridges.loading import load_module
from assay.fastimpl.objects.elf import object_file
from assay.fastimpl.objects.header import c_header
from assay.fastimpl.objects.names import prefix_for
from assay.runtime.compiled import compile_image
from assay.spec.text.parser import parse_module
from tests.support import EXAMPLES, command, native_only, need_tool

HERE = Path(__file__).parent
STRICT = ["-O2", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fPIE"]
EXPECTED = """ok
overflow
-3 -1
bounds front "end" */.lang:12:3
16 24 9 6 77
bounds
bounds
abd 100
aborted
div_zero
ok
div_zero
aborted
42 1.5
stack
user
8 1
"""


def output(*words):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=240)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def write(module, folder, prefix, engine="jit"):
    image = compile_image(engine, module)
    (folder / f"{prefix}.o").write_bytes(object_file(module, image, prefix))
    (folder / f"{prefix}.h").write_text(c_header(module, image, prefix))


@native_only
@pytest.mark.parametrize(
    ("engine", "compiler", "standard"),
    [("jit", "cc", "c99"), ("ref", "cc", "c11"), ("jit", "clang", "c++17")],
)
def test_a_c_program_gets_results_and_traps(tmp_path, engine, compiler, standard):
    tool = need_tool(compiler, "apt-get install gcc clang")
    library, program = tmp_path / "library.o", tmp_path / "program"
    done = command(
        "assay", "compile", HERE / "library.air", "--engine", engine, "--emit", "obj", "-o", library
    )
    assert done.returncode == 0, done.stderr
    source = ["-x", standard.rstrip("0123456789"), f"-std={standard}", HERE / "caller.c", "-x", "none"]
    output(tool, *STRICT, "-pie", "-Wl,--fatal-warnings", "-I", tmp_path, *source, library, "-o", program)
    assert output(program) == EXPECTED

    readelf = need_tool("readelf", "apt-get install binutils")
    assert "RWE" not in output(readelf, "-lW", program)
    symbols = [line.split() for line in output(readelf, "-sW", program).splitlines()]
    sized = {each[-1] for each in symbols if len(each) == 8 and each[3] == "FUNC" and each[2] != "0"}
    assert {"divide", "deep", "library_deep_entry"} <= sized


@native_only
def test_several_objects_link_into_one_shared_library(tmp_path):
    cc = need_tool("cc", "apt-get install gcc")
    modules = {prefix_for(path): load_module(path) for path in EXAMPLES.glob("*.air")}
    modules["empty"] = parse_module("", "empty")
    modules["imports_only"] = parse_module("extern @e()\nextern @f(ptr<bounds, cap>) -> ptr", "imports")
    for prefix, module in modules.items():
        write(module, tmp_path, prefix)
    lines = [f'#include "{each}.h"\nvoid *make_{each}(void) {{ return {each}_new(); }}\n' for each in modules]
    (tmp_path / "all.c").write_text("".join(lines))
    flags = ["-fPIC", "-shared", "-Wl,--fatal-warnings,-z,text,-z,defs"]
    output(cc, *STRICT, *flags, tmp_path / "all.c", *tmp_path.glob("*.o"), "-o", tmp_path / "all.so")


@pytest.mark.parametrize(
    ("path", "prefix"), [("out/fat-pointers.o", "fat_pointers"), ("3d.o", "module3d"), ("é.o", "module")]
)
def test_the_prefix_is_the_stem_as_an_identifier(path, prefix):
    assert prefix_for(path) == prefix


@native_only
@pytest.mark.parametrize(
    "compiler", ["cc -std=c99", "clang -x c++", "musl-gcc -std=c99", "musl-gcc -std=c99 -static"]
)
def test_calls_fit_any_thread_and_any_float_mode(tmp_path, compiler):
    tool, *flags = compiler.split()
    need_tool(tool, "apt-get install gcc clang musl-tools")
    write(load_module(HERE / "threads.air"), tmp_path, "timer")
    source, program = [*flags, HERE / "threads.c", "-x", "none"], tmp_path / "program"
    output(tool, *STRICT, "-I", tmp_path, *source, tmp_path / "timer.o", "-pthread", "-o", program)
    assert output(program) == "main thread: 1 MiB\nlowered: 64 KiB\nraised: 4 MiB\n"
    assert output("sh", "-c", 'ulimit -s 256 && exec "$0" small', program) == ""


@native_only
@pytest.mark.parametrize("engine", ["jit", "ref"])
def test_a_space_takes_memory_only_as_it_grows(tmp_path, engine):
    cc, program = need_tool("cc", "apt-get install gcc"), tmp_path / "program"
    write(load_module(HERE / "growing.air"), tmp_path, "growing", engine)
    output(cc, *STRICT, "-I", tmp_path, HERE / "growing.c", tmp_path / "growing.o", "-o", program)
    output("sh", "-c", 'ulimit -d 200000 && exec "$0"', program)
