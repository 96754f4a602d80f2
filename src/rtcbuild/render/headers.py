"""The lines that make each dtype's C++ name known."""

from __future__ import annotations

from collections.abc import Collection

from rtcbuild.runtime import dtypes
from rtcbuild.runtime.targets import Target

_INTEGERS = dict.fromkeys(("int8", "int16", "int64", "uint8", "uint16", "uint64"), "#include <stdint.h>")
_NVIDIA = {
    **_INTEGERS,
    "float16": "#include <cuda_fp16.h>",
    "bfloat16": "#include <cuda_bf16.h>",
    **dict.fromkeys(("float8_e4m3fn", "float8_e5m2"), "#include <cuda_fp8.h>"),
    **dict.fromkeys(("complex64", "complex128"), "#include <cuda/std/complex>"),
}
# hipRTC has __half and hip_bfloat16 built in.
_AMD = {**_INTEGERS, "bfloat16": "typedef hip_bfloat16 __nv_bfloat16;"}


def lacking(names: Collection[str], target: Target) -> list[str]:
    """Return those of some dtypes that have no C++ type on a target."""
    if target.kind != "hsaco":
        return []
    return sorted(name for name in names if name.startswith(("complex", "float8")))


def preamble(names: Collection[str], target: Target) -> str:
    """Return the lines for some dtypes, always in one order."""
    table = _AMD if target.kind == "hsaco" else _NVIDIA
    lines = dict.fromkeys(table[name] for name in dtypes.NAMES if name in names and name in table)
    return "".join(f"{line}\n" for line in lines)
