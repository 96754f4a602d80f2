"""Finds HIP's own headers, and its runtime library."""

import os
from pathlib import Path

from tests.support.needs import need

HIP_FLAGS = ["-D__HIP_PLATFORM_AMD__"]


def hip_include_dirs():
    """Return each folder of HIP_INCLUDE_PATH, so that one run can check several releases, or else ROCm's."""
    named = filter(None, os.environ.get("HIP_INCLUDE_PATH", "").split(os.pathsep))
    folders = list(map(Path, named)) or [Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "include")]
    found = all((folder / "hip/hip_runtime_api.h").exists() for folder in folders)
    need(found, "needs the headers of HIP 6 or later: install ROCm, or name their folder in HIP_INCLUDE_PATH")
    return folders


def hip_runtime():
    libraries = sorted(Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "lib").glob("libamdhip64.so.[0-9]"))
    need(libraries, "needs ROCm's HIP runtime, in ROCM_PATH")
    return libraries[-1]
