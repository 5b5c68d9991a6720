import errno
import gc
import itertools
import os
import shutil
import struct
import sys
import time

import pytest

import assay
from assay.runtime.wasi.abi import guest_error
from tests.wasm.wasi_guest import END, RESULT, Guest

BADF, EXIST, FAULT, INVAL, LOOP, NAMETOOLONG, NOTDIR, PERM, NOTCAPABLE = 8, 20, 21, 28, 32, 37, 54, 63, 76
CREATE, DIRECTORY, EXCLUSIVE, TRUNCATE = 1, 2, 4, 8
READ, SEEK, WRITE, CREATE_FILE, SET_SIZE, ALL = 1 << 1, 1 << 2, 1 << 6, 1 << 10, 1 << 19, (1 << 28) - 1
ROOT, FOLLOW = 3, 1


def populate(root):
    (root / "dir/inner").mkdir(parents=True)
    (root / "file").write_text("contents")
    links = {
        "to_file": "file",
        "to_dir": "dir/inner",
        "dangling": "absent",
        "loop": "loop",
        "dir/up": "../file",
    }
    for name, target in links.items():
        (root / name).symlink_to(target)
    return root


def tree(root):
    paths = (os.path.join(top, name) for top, folders, files in os.walk(root) for name in folders + files)
    found = {os.path.relpath(path, root): os.lstat(path) for path in paths}
    return {
        name: (each.st_mode, each.st_nlink, each.st_size, each.st_mtime_ns == 7)
        for name, each in found.items()
    }


@pytest.fixture
def root(tmp_path):
    return populate(tmp_path / "root")


@pytest.fixture
def guest(root):
    return Guest(dirs={"/": root})


def open_at(guest, path, flags=0, rights=ALL, directory=ROOT):
    return guest.result("<I", "path_open", directory, FOLLOW, path, flags, rights, rights, 0)


def opening(flags, host_flags, lookup=FOLLOW, rights=READ):
    return (
        lambda guest, path: guest("path_open", ROOT, lookup, path, flags, rights, 0, 0, RESULT),
        lambda path: os.close(os.open(path, host_flags, 0o666)),
    )


# Each is a call of the guest's, and the system call that it should be.
OPERATIONS = {
    "open": opening(0, os.O_RDONLY),
    "open link": opening(0, os.O_NOFOLLOW, lookup=0),
    "open directory": opening(DIRECTORY, os.O_DIRECTORY),
    "create": opening(CREATE | TRUNCATE, os.O_CREAT | os.O_TRUNC | os.O_WRONLY, rights=WRITE),
    "create new": opening(CREATE | EXCLUSIVE, os.O_CREAT | os.O_EXCL | os.O_WRONLY, rights=WRITE),
    "stat": (lambda guest, path: guest("path_filestat_get", ROOT, FOLLOW, path, RESULT), os.stat),
    "lstat": (lambda guest, path: guest("path_filestat_get", ROOT, 0, path, RESULT), os.lstat),
    "utime": (
        lambda guest, path: guest("path_filestat_set_times", ROOT, FOLLOW, path, 7, 7, 5),
        lambda path: os.utime(path, ns=(7, 7)),
    ),
    "mkdir": (lambda guest, path: guest("path_create_directory", ROOT, path), os.mkdir),
    "rmdir": (lambda guest, path: guest("path_remove_directory", ROOT, path), os.rmdir),
    "unlink": (lambda guest, path: guest("path_unlink_file", ROOT, path), os.unlink),
    "readlink": (lambda guest, path: guest("path_readlink", ROOT, path, 0, 99, RESULT), os.readlink),
    "symlink": (
        lambda guest, path: guest("path_symlink", "x", ROOT, path),
        lambda path: os.symlink("x", path),
    ),
    "rename from": (
        lambda guest, path: guest("path_rename", ROOT, path, ROOT, "new"),
        lambda path: os.rename(path, "new"),
    ),
    "rename to": (
        lambda guest, path: guest("path_rename", ROOT, "file", ROOT, path),
        lambda path: os.rename("file", path),
    ),
    "link from": (
        lambda guest, path: guest("path_link", ROOT, FOLLOW, path, ROOT, "new"),
        lambda path: os.stat(path) and os.link(os.path.realpath(path), "new"),
    ),
    "link to": (
        lambda guest, path: guest("path_link", ROOT, 0, "file", ROOT, path),
        lambda path: os.link("file", path),
    ),
}
NAMES = (
    "file",
    "dir",
    "absent",
    "to_file",
    "to_dir",
    "dangling",
    "loop",
    "dir//up",
    "to_dir/../up",
    "./dir/inner",
)


@pytest.mark.skipif(sys.platform != "linux", reason="the errors are compared with Linux's")
@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_path_inside_means_what_it_does_to_the_host(tmp_path, monkeypatch, operation):
    call, system_call = OPERATIONS[operation]
    ours, theirs = populate(tmp_path / "ours"), populate(tmp_path / "theirs")
    monkeypatch.chdir(theirs)
    guest, initial = Guest(dirs={"/": ours}), tree(theirs)
    for path in map("".join, itertools.product(NAMES, ("", "/", "/x"))):
        try:
            system_call(path)
            expected = 0
        except OSError as error:
            expected = guest_error(error.errno)
        assert (call(guest, path), tree(ours)) == (expected, tree(theirs)), path
        if tree(theirs) != initial:
            for each in (*ours.iterdir(), *theirs.iterdir()):
                shutil.rmtree(each) if each.is_dir() and not each.is_symlink() else each.unlink()
            populate(ours), populate(theirs)


def test_the_errors_have_the_numbers_of_the_interface():
    hosts = (errno.E2BIG, errno.EEXIST, errno.ELOOP, errno.ENOENT, errno.ENOTEMPTY, errno.EXDEV, 9999)
    assert list(map(guest_error, hosts)) == [1, 20, 32, 44, 55, 75, 29]


@pytest.mark.parametrize("operation", OPERATIONS)
def test_no_path_leaves_the_directory(guest, root, tmp_path, operation):
    outside = populate(tmp_path / "outside")
    links = {"out": "../outside", "absolute": outside, "dir/parent": "..", "chain": "dir/parent/out"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    before, (call, _) = tree(tmp_path), OPERATIONS[operation]
    starts = ("../outside", outside, "dir/../../outside", "dir/parent/../outside", "out", "absolute", "chain")
    for start, name in itertools.product(starts, ("file", "absent", "dir/inner/", ".")):
        assert call(guest, f"{start}/{name}") == PERM
    for path in ("..", "../", "../root/file", "/"):
        assert call(guest, path) == PERM
    assert call(guest, "file\0") == INVAL and call(guest, "./" * 2048) == NAMETOOLONG
    assert tree(tmp_path) == before


@pytest.mark.parametrize("target", ["../outside/file", "../outside/absent", "../outside/dir", "{}/file"])
def test_a_last_link_that_points_outside_is_never_followed(guest, root, tmp_path, target):
    outside = populate(tmp_path / "outside")
    (root / "link").symlink_to(target.format(outside))
    before = tree(outside)
    for operation in ("open", "open directory", "create", "stat", "utime", "link from"):
        assert OPERATIONS[operation][0](guest, "link") == PERM
    for operation in ("open link", "lstat", "readlink"):
        assert OPERATIONS[operation][0](guest, "link/") == PERM
    assert OPERATIONS["open link"][0](guest, "link") == LOOP
    assert OPERATIONS["create new"][0](guest, "link") == EXIST
    assert guest("path_filestat_set_times", ROOT, 0, "link", 7, 7, 5) == 0
    assert guest("path_link", ROOT, 0, "link", ROOT, "copy") == 0 and (root / "copy").is_symlink()
    assert guest("path_symlink", str(outside), ROOT, "absolute") == PERM
    assert tree(outside) == before


def test_an_open_directory_is_a_root_wherever_it_is_moved(guest):
    inner = open_at(guest, "dir/inner", DIRECTORY, ALL & ~WRITE)
    assert guest("path_rename", ROOT, "dir/inner", ROOT, "moved") == 0
    assert (
        guest("path_create_directory", inner, "made")
        == guest("path_remove_directory", ROOT, "moved/made")
        == 0
    )
    assert guest("path_filestat_get", inner, 0, "../..", RESULT) == PERM


def test_rights_can_only_be_given_up(guest, root):
    file = open_at(guest, "file", rights=READ)
    assert guest.result("<Q", "fd_seek", file, 0, 2) == 8
    assert guest("fd_write", file, 0, 0, RESULT) == BADF
    assert guest("fd_fdstat_set_rights", file, READ | SEEK, 0) == 0
    assert guest.result("<BxH4x2Q", "fd_fdstat_get", file) == (4, 0, READ | SEEK, 0)
    assert guest("fd_read", ROOT, 0, 0, RESULT) == BADF
    assert guest("path_create_directory", file, "x") == NOTDIR
    assert guest("fd_fdstat_set_rights", file, READ | WRITE, 0) == NOTCAPABLE
    assert guest("fd_fdstat_set_rights", file, READ, 0) == 0
    assert guest("fd_seek", file, 1, 0, RESULT) == guest("fd_filestat_set_size", file, 0) == NOTCAPABLE
    rights = guest.result("<8xQ", "fd_fdstat_get", ROOT)
    assert guest("fd_fdstat_set_rights", ROOT, rights & ~CREATE_FILE & ~SET_SIZE, READ) == 0
    for flags, wanted in ((CREATE, READ), (TRUNCATE, READ), (0, WRITE)):
        assert guest("path_open", ROOT, 0, "file", flags, wanted, 0, 0, RESULT) == NOTCAPABLE
    assert guest.result("<8xQ", "fd_fdstat_get", open_at(guest, "file", rights=READ)) == READ
    assert (root / "file").read_text() == "contents"


def test_a_bad_pointer_or_number_makes_no_file(guest, root):
    before, file = tree(root), open_at(guest, "file")
    assert guest("path_open", ROOT, 0, "new", CREATE, WRITE, 0, 0, END - 3) == FAULT
    assert guest("path_open", ROOT, 0, "new", CREATE | 16, WRITE, 0, 0, RESULT) == INVAL
    assert guest("path_create_directory", ROOT, END - 1, 2) == guest("fd_seek", file, 3, 0, END - 7) == FAULT
    assert guest("fd_filestat_set_size", file, -1) == guest("fd_pwrite", file, 0, 0, -1, RESULT) == INVAL
    assert guest("fd_filestat_set_times", file, 7, 7, 3) == guest("fd_advise", file, 0, 0, 6) == INVAL
    assert tree(root) == before and guest.result("<Q", "fd_tell", file) == 0


def test_sizes_times_and_numbers(guest, root):
    file, other = open_at(guest, "file"), open_at(guest, "other", CREATE)
    assert guest("fd_allocate", file, 10, 20) == guest("fd_filestat_set_times", file, 5, 6, 5) == 0
    assert guest("fd_filestat_set_times", file, 9, 0, 1) == guest("fd_renumber", file, other) == 0
    assert guest.result("<8x6Q", "fd_filestat_get", other) == ((root / "file").stat().st_ino, 4, 1, 30, 9, 6)
    assert guest("fd_close", file) == guest("fd_renumber", other, file) == BADF
    assert guest.result("<2I", "fd_prestat_get", ROOT) == (0, 1) and guest("fd_prestat_get", other, 0) == BADF


def test_a_listing_goes_on_from_any_cookie(guest, root):
    assert guest.result("<I", "fd_readdir", ROOT, 0, 30, 0) == 30
    found, cookie = {}, 0
    while guest.result("<I", "fd_readdir", ROOT, 0, 40, cookie):
        cookie, _, size, type = struct.unpack_from("<2Q2I", guest.memory)
        found[bytes(guest.memory[24 : 24 + size]).decode()] = type
    links = dict.fromkeys(("to_file", "to_dir", "dangling", "loop"), 7)
    assert found == {".": 3, "..": 3, "dir": 3, "file": 4, **links}


def test_files_are_closed_with_their_instance(root):
    gc.collect()
    before = len(os.listdir("/dev/fd"))
    guest = Guest(dirs={"/": root})
    open_at(guest, "to_dir/../up")
    assert guest("path_filestat_get", ROOT, 0, "dir/inner/absent/x", RESULT) != 0
    assert len(os.listdir("/dev/fd")) == before + 2
    del guest
    gc.collect()
    assert len(os.listdir("/dev/fd")) == before


def poll(guest, *subscriptions):
    """Each is a kind, a clock or descriptor, a timeout and flags. An event names one by its index."""
    for index, each in enumerate(subscriptions):
        struct.pack_into("<QB7xI4xQ8xH", guest.memory, 48 * index, index, *each)
    count = guest.result("<I", "poll_oneoff", 0, 512, len(subscriptions))
    return sorted(struct.iter_unpack("<QH6xQH6x", guest.memory[512 : 512 + 32 * count]))


def test_polling_gives_what_is_ready(root):
    reader, writer = os.pipe()
    guest = Guest(stdin=reader, dirs={"/": root})
    soon, never, readable = (0, 1, 1000, 0), (0, 1, 2**64 - 1, 0), (1, 0, 0, 0)
    assert poll(guest, never, readable, soon) == [(2, 0, 0, 0)]
    deadline = time.time_ns() + 2_000_000
    assert poll(guest, (0, 0, deadline, 1), never) == [(0, 0, 0, 0)] and time.time_ns() >= deadline
    assert poll(guest, (1, open_at(guest, "file"), 0, 0), (2, 99, 0, 0)) == [(0, 0, 8, 0), (1, BADF, 0, 0)]
    os.write(writer, b"x")
    assert poll(guest, never, readable) == [(1, 0, 1, 0)]
    os.close(writer)
    assert poll(guest, readable) == [(0, 0, 1, 1)]
    os.close(reader)


def test_the_time_limit_ends_a_sleep():
    with pytest.raises(assay.TimeLimitExceeded):
        poll(Guest(time_limit=0.01), (0, 1, 2**64 - 1, 0))
