"""The C library in a wheel of wasmtime. Its interface is stable, unlike the Python around it."""

import ctypes
import re
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_int64, c_size_t, c_uint8, c_void_p
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from assay.oracle.engine_spec import EngineSpec
from assay.oracle.foreign.crashes import Rejected
from assay.oracle.foreign.processors import BASELINE, processor
from assay.spec.errors import ToolError, Unsupported

WINCH = "winch"
_OLDEST, _BARE_MEMORY_NAMES, _WITH_FLAGS, _WITH_WINCH = (0, 29), (0, 34), (13,), (45,)
_WINCH_STRATEGY = 2
_LEVELS = (0, 1, 1, 2)  # none, speed, and speed and size
_FEATURES = {"bmi": "bmi1", "sse4.1": "sse41", "sse4.2": "sse42"}  # where Cranelift differs from LLVM
_STACK_BYTES = 1 << 20
_I32, _I64 = 0, 1
_STACK_OVERFLOW = 0
_DECLINED = re.compile(r"Compilation error: ((?:Instruction not implemented|Unimplemented|Unsupported).*)")
_ON_MEMORY = re.compile(r"(\.(?:load\w*|store\w*|fill|copy|size|grow))((?: \$[\w.]+)+)")


class _Vector(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("data", c_void_p))

    def pointers(self) -> list[c_void_p]:
        return [c_void_p(each) for each in (c_void_p * self.size).from_address(self.data or 0)]

    def text(self) -> str:
        return ctypes.string_at(self.data, self.size).decode(errors="replace")


class _Value(ctypes.Structure):
    _fields_ = (("kind", c_uint8), ("bits", c_int64))


def _vector(items: ctypes.Array[Any]) -> Any:
    vector = _Vector(len(items), ctypes.addressof(items))
    vector.kept = items
    return byref(vector)


_Callback = ctypes.CFUNCTYPE(c_void_p, POINTER(_Vector), POINTER(_Vector))


class Trap(Exception):
    def __init__(self, out_of_stack: bool) -> None:
        self.out_of_stack = out_of_stack


class Library:
    """`folder` is where `pip install --target` put the wheel, or empty for the one that Python finds."""

    def __init__(self, folder: str) -> None:
        found = distributions(name="wasmtime", path=[folder]) if folder else distributions(name="wasmtime")
        wheel = next(iter(found), None)
        paths = sorted(Path(str(wheel.locate_file("wasmtime"))).glob("*/*wasmtime.*")) if wheel else []
        if not wheel or not paths:
            target = f" --target {folder}" * bool(folder)
            raise ToolError(
                f"the wasmtime engine needs wasmtime; install it with: pip install{target} wasmtime"
            )
        self.version = wheel.version
        self._number = tuple(map(int, re.findall(r"\d+", wheel.version)))
        self._need(_OLDEST, "the export")
        self._code = ctypes.CDLL(str(paths[0]))

    def _need(self, oldest: tuple[int, ...], what: str) -> None:
        if self._number < oldest:
            raise ToolError(f"{what} needs wasmtime {'.'.join(map(str, oldest))}, and this is {self.version}")

    def check(self, spec: EngineSpec) -> None:
        if spec.mode == WINCH:
            self._need(_WITH_WINCH, "Winch")
        if spec.cpu or spec.options:
            self._need(_WITH_FLAGS, "--cpu" if spec.cpu else "--options")

    def call(self, name: str, *arguments: object) -> c_void_p:
        function = getattr(self._code, name)
        function.restype = c_void_p
        return c_void_p(function(*arguments))

    def _checked(self, name: str, *arguments: object) -> None:
        if error := self.call(name, *arguments):
            self.call("wasmtime_error_message", error, byref(message := _Vector()))
            if declined := _DECLINED.search(message.text()):
                raise Unsupported(f"Winch says: {declined[1]}")
            raise Rejected(message.text())

    def suited(self, text: str) -> str:
        """An export, as this release reads it."""
        if self._number >= _BARE_MEMORY_NAMES:
            return text
        return _ON_MEMORY.sub(lambda on: on[1] + "".join(f" (memory {x})" for x in on[2].split()), text)

    def engine(self, spec: EngineSpec) -> c_void_p:
        config = self.call("wasm_config_new")
        settings = {"cranelift_opt_level": _LEVELS[spec.level], "max_wasm_stack": _STACK_BYTES}
        settings |= {"wasm_simd": 1, "wasm_multi_memory": 1, "wasm_bulk_memory": 1, "wasm_reference_types": 1}
        if hasattr(self._code, "wasmtime_config_parallel_compilation_set"):
            settings["parallel_compilation"] = 0
        if spec.mode == WINCH:
            settings["strategy"] = _WINCH_STRATEGY
            del settings["wasm_reference_types"]
        for name, value in settings.items():
            self.call(f"wasmtime_config_{name}_set", config, c_size_t(value))
        flags = spec.options.split()
        if spec.cpu:  # naming the target stops it from taking this machine's features
            self._checked("wasmtime_config_target_set", config, b"x86_64-unknown-linux-gnu")
            name, features = processor(spec.cpu)
            flags += [name] * (name != BASELINE)
            flags += [f"has_{_FEATURES.get(each, each)}={str(on).lower()}" for each, on in features.items()]
        for words in (each.encode().split(b"=", 1) for each in flags):
            self.call(f"wasmtime_config_cranelift_flag_{'set' if words[1:] else 'enable'}", config, *words)
        return self.call("wasm_engine_new_with_config", config)

    def compile(self, engine: c_void_p, text: str) -> c_void_p:
        source, binary = self.suited(text).encode(), _Vector()
        self._checked("wasmtime_wat2wasm", source, c_size_t(len(source)), byref(binary))
        module = self.call("wasm_module_new", self.call("wasm_store_new", engine), byref(binary))
        if not module:  # only this other function says why
            data, size = c_void_p(binary.data), c_size_t(binary.size)
            self._checked("wasmtime_module_new", engine, data, size, byref(c_void_p()))
        self.call("wasm_byte_vec_delete", byref(binary))
        return module

    def object_file(self, module: c_void_p) -> bytes:
        """Older releases put a header of their own before it."""
        self.call("wasm_module_serialize", module, byref(serialised := _Vector()))
        data = ctypes.string_at(serialised.data, serialised.size)
        return data[data.find(b"\x7fELF") :]


library = cache(Library)


class Instance:
    """`host` serves every import, from one `i32` to another. Exports are reached by their names."""

    def __init__(
        self, library: Library, engine: c_void_p, module: c_void_p, host: Callable[[int], int]
    ) -> None:
        def serve(arguments: Any, results: Any) -> None:
            result = _Value.from_address(results[0].data)
            result.kind, result.bits = _I32, host(_Value.from_address(arguments[0].data).bits & 0xFFFFFFFF)

        self._do = do = library.call
        self._serve = _Callback(serve)
        self._store = do("wasm_store_new", engine)
        imports, types, self._externs = _Vector(), _Vector(), _Vector()
        do("wasm_module_imports", module, byref(imports))
        kinds = [do("wasm_externtype_as_functype", do("wasm_importtype_type", x)) for x in imports.pointers()]
        self._functions = [do("wasm_func_new", self._store, each, self._serve) for each in kinds]
        given = (c_void_p * len(kinds))(*(do("wasm_func_as_extern", each) for each in self._functions))
        self._instance = do("wasm_instance_new", self._store, module, _vector(given), byref(c_void_p()))
        if not self._instance:
            raise Rejected("wasmtime could not instantiate the module")
        do("wasm_module_exports", module, byref(types))
        do("wasm_instance_exports", self._instance, byref(self._externs))
        names = (_Vector.from_address(do("wasm_exporttype_name", x).value or 0) for x in types.pointers())
        self._exports = dict(zip((each.text() for each in names), self._externs.pointers(), strict=True))
        do("wasm_exporttype_vec_delete", byref(types))

    def __del__(self) -> None:
        """Its memories last until all that refers to the store is deleted."""
        for function in self._functions:
            self._do("wasm_func_delete", function)
        if self._instance:
            self._do("wasm_extern_vec_delete", byref(self._externs))
            self._do("wasm_instance_delete", self._instance)
        self._do("wasm_store_delete", self._store)

    def _export(self, kind: str, name: str) -> c_void_p:
        return self._do(f"wasm_extern_as_{kind}", self._exports[name])

    def get(self, name: str) -> int:
        self._do("wasm_global_get", self._export("global", name), byref(value := _Value()))
        return int(value.bits & 0xFFFFFFFF if value.kind == _I32 else value.bits)

    def set(self, name: str, bits: int) -> None:
        self._do("wasm_global_set", self._export("global", name), byref(_Value(_I64, bits)))

    def memory(self, name: str) -> tuple[int, int]:
        """Its address and its size."""
        memory = self._export("memory", name)
        start, size = (
            self._do(each, memory).value or 0 for each in ("wasm_memory_data", "wasm_memory_data_size")
        )
        return start, size

    def grow(self, name: str, pages: int) -> None:
        self._do("wasm_memory_grow", self._export("memory", name), pages)

    def invoke(self, name: str, words: Sequence[int], *, wide: bool = False, results: int = 0) -> None:
        """The arguments are of `i64` if `wide`, and else of `i32`."""
        arguments = (_Value * len(words))(*(_Value(_I64 if wide else _I32, each) for each in words))
        function = self._export("func", name)
        if trap := self._do("wasm_func_call", function, _vector(arguments), _vector((_Value * results)())):
            code = c_uint8(_STACK_OVERFLOW + 1)
            self._do("wasmtime_trap_code", trap, byref(code))
            self._do("wasm_trap_delete", trap)
            raise Trap(code.value == _STACK_OVERFLOW)
