"""A module that exports its WASI imports, so that a test can make the calls."""

import functools
import struct

import assay
from tests.wasm.modules import from_text

MODULE = "wasi_snapshot_preview1"
END = 65536
RESULT = 1024
# The parameters of each call: `i` is an i32, and `L` an i64.
CALLS = dict(
    each.split(":")
    for each in """
    args_get:ii args_sizes_get:ii environ_get:ii environ_sizes_get:ii clock_res_get:ii clock_time_get:iLi
    fd_advise:iLLi fd_allocate:iLL fd_close:i fd_datasync:i fd_fdstat_get:ii fd_fdstat_set_flags:ii
    fd_fdstat_set_rights:iLL fd_filestat_get:ii fd_filestat_set_size:iL fd_filestat_set_times:iLLi
    fd_pread:iiiLi fd_prestat_get:ii fd_prestat_dir_name:iii fd_pwrite:iiiLi fd_read:iiii fd_readdir:iiiLi
    fd_renumber:ii fd_seek:iLii fd_sync:i fd_tell:ii fd_write:iiii path_create_directory:iii
    path_filestat_get:iiiii path_filestat_set_times:iiiiLLi path_link:iiiiiii path_open:iiiiiLLii
    path_readlink:iiiiii path_remove_directory:iii path_rename:iiiiii path_symlink:iiiii path_unlink_file:iii
    poll_oneoff:iiii random_get:ii sched_yield: sock_accept:iii
    """.split()  # noqa: SIM905
)


@functools.cache
def guest_module():
    imports = (
        f'(func (export "{name}") (import "{MODULE}" "{name}")'
        f" (param {' '.join('i64' if each == 'L' else 'i32' for each in params)}) (result i32))"
        for name, params in CALLS.items()
    )
    return from_text("".join(imports) + '(memory (export "memory") 1)')


class Guest:
    def __init__(self, time_limit=None, **settings):
        self.instance = assay.interpret(guest_module(), wasi=assay.Wasi(**settings), time_limit=time_limit)
        self.memory = self.instance.memory("memory").view()

    def __call__(self, name, *args):
        """A string stands for two arguments: its address and its size."""
        words, free = [], 8192
        for each in args:
            if isinstance(each, str):
                self.memory[free : free + len(each)] = each.encode()
                words += [free, len(each)]
                free += len(each)
            else:
                words.append(each)
        return self.instance[name](*words)

    def result(self, layout, name, *args):
        """What a call that must succeed leaves at its last argument."""
        assert self(name, *args, RESULT) == 0
        values = struct.unpack_from(layout, self.memory, RESULT)
        return values if len(values) > 1 else values[0]
