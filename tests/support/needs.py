"""Skips a test whose prerequisite is missing. Under RTCBUILD_TEST_STRICT=1 conftest.py fails it instead."""

import functools
import importlib
import importlib.util
import subprocess
import sys

import pytest

NO_GPU = "needs an NVIDIA GPU and its driver"
_PROBE = """
import ctypes
cuda = ctypes.CDLL("libcuda.so.1")
major, minor = ctypes.c_int(), ctypes.c_int()
assert cuda.cuInit(0) == 0
assert cuda.cuDeviceGetAttribute(ctypes.byref(major), 75, 0) == 0
assert cuda.cuDeviceGetAttribute(ctypes.byref(minor), 76, 0) == 0
print(major.value, minor.value)
"""


def need(condition, reason):
    """Skip unless `condition` holds."""
    __tracebackhide__ = True
    if not condition:
        pytest.skip(reason, allow_module_level=True)


def need_module(name):
    """Return an optional module."""
    need(importlib.util.find_spec(name.partition(".")[0]), f"needs the Python package {name}")
    return importlib.import_module(name)


@functools.cache
def gpu_capability():
    """Return the first real GPU's capability, or None. Another process asks, so this one can still fork."""
    probe = subprocess.run([sys.executable, "-S", "-c", _PROBE], capture_output=True, text=True, check=False)
    return tuple(map(int, probe.stdout.split())) if probe.returncode == 0 else None


def need_gpu():
    """Return the GPU's capability. Having none is a skip even in a strict run."""
    need(gpu_capability(), NO_GPU)
    return gpu_capability()
