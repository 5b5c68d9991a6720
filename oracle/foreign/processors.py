"""The processor that code is made for, spelt as LLVM does: a name, then features, as in `x86-64,+avx2`."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

BASELINE = "x86-64"
_IN_CPUINFO = {"sse3": "pni", "bmi": "bmi1", "lzcnt": "abm"}
_SSE4 = "+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt"
_AVX2 = f"{_SSE4},+avx,+avx2,+fma,+bmi,+bmi2,+lzcnt"
_AVX512 = f"{_AVX2},+avx512f,+avx512vl,+avx512dq"
_ICE_LAKE = f"{_AVX512},+avx512bw,+avx512vbmi,+avx512vbmi2,+avx512bitalg,+avx512vpopcntdq,+avx512vnni,+gfni"
# Each with what the host must have. A name also chooses the costs that a compiler assumes.
_CHOICES = {
    BASELINE: "",
    **{
        f"{BASELINE},{each}": each
        for each in ("+sse3,+ssse3", _SSE4, f"{_SSE4},+avx", _AVX2, f"{_AVX2},+avx512f", _AVX512)
    },
    "silvermont": f"{_SSE4},+movbe",
    "haswell": f"{_AVX2},+movbe",
    "znver2": f"{_AVX2},+movbe,+sse4a",
    "skylake-avx512": f"{_AVX512},+avx512bw,+avx512cd",
    "icelake-server": _ICE_LAKE,
}


class Processor(NamedTuple):
    name: str
    features: dict[str, bool]


def processor(text: str) -> Processor:
    name, *features = text.split(",")
    return Processor(name, {each[1:]: each[0] == "+" for each in features})


@cache
def _host_features() -> frozenset[str]:
    path = Path("/proc/cpuinfo")
    return frozenset(path.read_text().replace("_", "").split() if path.exists() else ())


def lacking(text: str) -> list[str]:
    """Those of its features that are known here, and that this machine does not have."""
    name, features = processor(text)
    wanted = processor(f"{name},{_CHOICES[name]}").features if _CHOICES.get(name) else {}
    known = processor(f"{name},{_ICE_LAKE},+avx512cd,+movbe,+sse4a").features
    return [
        each
        for each, on in (wanted | features).items()
        if on and each in known and _IN_CPUINFO.get(each, each.replace(".", "")) not in _host_features()
    ]


def runnable_processors() -> list[str]:
    return [each for each in _CHOICES if not lacking(each)] if "sse2" in _host_features() else []
