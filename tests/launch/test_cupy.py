"""The route that reads CuPy's arrays by their attributes. CuPy needs a GPU, so this imitates what the route uses."""

import contextlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import rtcbuild
from tests.support.arrays import DLPackArray, InterfaceArray

SOURCE = "__global__ void copy(const void* x, void* y, long long step) {}"
SPEC = """
archs: [sm_90]
kernels:
  copy:
    source: k.cu
    dtypes: [float16, float32]
    args:
      x: in strided T[n]
      y: out T[n]
      step: int64 := stride(x, 0)
    launch: {size: n}
"""


@pytest.fixture(params=["12.0.0", "14.2.0"])
def cupy(request, driver, monkeypatch):
    streams, current = {}, [0]

    @contextlib.contextmanager
    def device(index):
        current.append(index)
        yield
        current.pop()

    def get_current_stream(*index):
        assert not (index and request.param == "12.0.0"), "it takes no device before CuPy 13"
        return SimpleNamespace(ptr=streams.get(index[0] if index else current[-1], 0))

    class Array(InterfaceArray):
        shape = property(lambda self: self.host.shape)
        strides = property(lambda self: self.host.strides)
        dtype = property(lambda self: self.host.dtype)
        data = property(lambda self: SimpleNamespace(ptr=self.address, device_id=self.device_index))
        device = property(lambda self: device(self.device_index))

    cupy = SimpleNamespace(
        ndarray=Array,
        empty=lambda shape, dtype: Array.of(driver, np.zeros(shape, dtype), device=current[-1]),
        cuda=SimpleNamespace(
            get_current_stream=get_current_stream, Device=device, runtime=SimpleNamespace(is_hip=False)
        ),
        __version__=request.param,
        streams=streams,
    )
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    return cupy


def test_array_launches_on_its_devices_current_stream_and_gets_an_array_back(ops, driver, cupy):
    driver.configure("9.0", "9.0")
    cupy.streams[1] = driver.stream(1)
    for dtype in ("float16", "float32", "float16"):
        x = cupy.ndarray.of(driver, np.zeros(12, dtype), device=1)[::-3]
        y, launch = ops.copy(x), driver.last
        assert (type(y), y.shape, y.dtype, y.device_index) == (cupy.ndarray, (4,), dtype, 1)
        assert (launch.pointer(0), launch.pointer(1), launch.scalar(2, "i8")) == (x.address, y.address, -3)
        assert (launch.device, launch.stream) == (1, cupy.streams[1])


def test_array_of_cupy_for_rocm_is_refused(ops, driver, cupy, refused):
    cupy.cuda.runtime.is_hip = True
    with refused("'x'", "ROCm", "RTCBUILD_DRIVER"):
        ops.copy(cupy.ndarray.of(driver, np.zeros(4, "float32")))


def test_call_on_other_arrays_cannot_escape_cupys_capture(ops, driver, cupy, zeros, refused):
    host = np.zeros(4, "float32")
    own, others = (
        cupy.ndarray.of(driver, host),
        [host, rtcbuild.to_device(host), zeros(4), DLPackArray.of(driver, host)],
    )
    cupy.streams[0] = stream = driver.stream()
    for other in others:
        ops.copy(other)
    with driver.capture(stream):
        for other in others:
            with refused("copy", "CuPy is capturing", "stream="):
                ops.copy(other)
        with refused("CuPy is capturing"):
            others[1].fill_bytes(0)
        for call in (lambda: ops.copy(others[1], y=own), lambda: ops.copy(others[1], stream=stream)):
            call()
            assert (driver.last.stream, driver.last.captured) == (stream, True)


def test_array_that_no_kernel_can_read_is_refused(ops, driver, cupy, refused):
    records = cupy.ndarray.of(driver, np.zeros(4, [("value", "f4"), ("flag", "i1")]))
    with refused("'x'", "dtype"):
        ops.copy(records)
    with refused("'x'", "whole elements"):
        ops.copy(records["value"])
