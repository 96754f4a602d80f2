"""The lines that make each dtype's C++ name known."""

from __future__ import annotations

from collections.abc import Collection

from rtcbuild.runtime import dtypes
from rtcbuild.runtime.targets import Target

_NVIDIA = {name: f"#include <{row.header}>" for name, row in dtypes.TYPES.items() if row.header}
# hipRTC has __half and hip_bfloat16 built in.
_AMD = {
    **{name: line for name, line in _NVIDIA.items() if dtypes.TYPES[name].is_integer},
    "bfloat16": "typedef hip_bfloat16 __nv_bfloat16;",
}


def lacking(names: Collection[str], target: Target) -> list[str]:
    """Return those of some dtypes that have no C++ type on a target."""
    if target.kind != "hsaco":
        return []
    return sorted(name for name in names if not dtypes.TYPES[name].on_amd)


def preamble(names: Collection[str], target: Target) -> str:
    """Return the lines for some dtypes, always in one order."""
    table = _AMD if target.kind == "hsaco" else _NVIDIA
    lines = dict.fromkeys(table[name] for name in dtypes.NAMES if name in names and name in table)
    return "".join(f"{line}\n" for line in lines)
