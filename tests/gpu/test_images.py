"""A bundle's figures against the driver's own, its PTX, and the device's limits."""

import ctypes

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rtcbuild
from rtcbuild import LaunchError

# From cuda.h.
MAX_THREADS, SHARED_BYTES, LOCAL_BYTES, REGISTERS = 0, 1, 3, 4
THREADS_PER_SM, MAX_SHARED = 39, 97


def ask(function, *args, kind=ctypes.c_int):
    """Return what a driver function writes through its first parameter."""
    answer = kind()
    assert getattr(ctypes.CDLL("libcuda.so.1"), function)(ctypes.byref(answer), *args) == 0
    return answer if kind is ctypes.c_void_p else answer.value


@pytest.fixture
def context():
    cuda = ctypes.CDLL("libcuda.so.1")
    assert cuda.cuInit(0) == 0
    assert cuda.cuCtxPushCurrent_v2(ask("cuDevicePrimaryCtxRetain", 0, kind=ctypes.c_void_p)) == 0
    yield
    ask("cuCtxPopCurrent_v2", kind=ctypes.c_void_p)


def test_figures_are_the_drivers(ops, capability, context):
    target = ops.lookup("reverse", capability).target
    if not target.startswith("sm_"):
        pytest.skip("the tests have no cubin for this GPU")
    images = [image for image in ops.images() if image.target == target]
    for image in images:
        module = ask("cuModuleLoadData", image.code, kind=ctypes.c_void_p)
        function = ask("cuModuleGetFunction", module, image.symbol.encode(), kind=ctypes.c_void_p)
        theirs = [
            ask("cuFuncGetAttribute", code, function) for code in (REGISTERS, SHARED_BYTES, LOCAL_BYTES, MAX_THREADS)
        ]
        assert [image.registers, image.shared_bytes, image.stack_bytes, image.max_threads] == theirs, image
        if target == "sm_{}{}".format(*capability) and image.kernel != "reverse":
            block = image.block_threads
            blocks = ask("cuOccupancyMaxActiveBlocksPerMultiprocessor", function, block, ctypes.c_size_t(0))
            resident = blocks * -(-block // 32) * 32
            assert image.occupancy == pytest.approx(
                resident / ask("cuDeviceGetAttribute", THREADS_PER_SM, 0), abs=0.005
            )
    assert any(image.stack_bytes and image.shared_bytes and image.max_threads < 1024 for image in images)


def test_device_properties_are_torchs(torch):
    device, theirs = rtcbuild.Device(), torch.cuda.get_device_properties(0)
    assert (device.name, device.capability) == (theirs.name, (theirs.major, theirs.minor))
    assert (device.sm_count, device.l2_bytes) == (theirs.multi_processor_count, theirs.L2_cache_size)
    assert 0 < device.free_memory() <= device.total_memory == theirs.total_memory


def test_ptx_runs_where_no_cubin_is_for_the_gpu(ops):
    y = np.zeros(1, np.float32)
    assert ops.store.explain(2.5, y).image.kind == "ptx"
    ops.store(2.5, y)
    assert y == 2.5


def test_pinned_ptx_gives_the_cubins_result(ops):
    x = np.arange(100_000, dtype=np.float32)
    from_ptx = ops.add.select(arch="compute_75")
    assert from_ptx.explain(x, x).image.kind == "ptx"
    assert_array_equal(from_ptx(x, x), x + x)


def test_large_dynamic_shared_memory_needs_no_extra_call(ops, context):
    limit = ask("cuDeviceGetAttribute", MAX_SHARED, 0)
    for size in (64 << 10, 1 << 10, 64 << 10, limit):
        x = np.arange(size // 4, dtype=np.float32)
        assert_array_equal(ops.reverse(x), x[::-1])
    with pytest.raises(LaunchError, match=f"{limit}|{limit:,}"):
        ops.reverse(np.zeros(limit // 4 + 1, np.float32))


def test_block_too_large_for_the_registers_is_refused_and_the_gpu_goes_on(ops):
    x = np.zeros((100, 1024), np.float32)
    with pytest.raises(LaunchError, match="1,?024"):
        ops.hungry(x, grid=1, block=1024)
    assert_array_equal(ops.add(x, x + 1), 1)
