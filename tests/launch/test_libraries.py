"""Each way that a library can present its arrays, and NumPy's arrays, which are copied."""

import gc
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rtcbuild
from tests.support.arrays import DTYPES, DLPackArray, InterfaceArray, OldDLPackArray, read_array, tensor_in
from tests.support.driver import NOT_READY

SOURCE = """
__global__ void add(const float* x, const float* y, float* z, int n) {}
__global__ void untyped(const void* x) {}
__global__ void twice(float* x, int n) {}
__global__ void stepped(const float* x, float* y, long long x_step, long long y_step, int n) {}
"""
SPEC = """
archs: [sm_90]
x-launch: &launch {grid: 1, block: 1}
kernels:
  add:
    source: k.cu
    args:
      x: in float32[*n]
      y: in float32[*n]
      z: {type: "out float32[*n]", alias: x}
      n: int32
    launch: *launch
  untyped:
    source: k.cu
    dtypes: [DTYPES]
    args:
      x: in T[...]
    launch: *launch
  twice:
    source: k.cu
    args:
      x: inout float32[*n]
      n: int32
    launch: *launch
  raw_twice: {source: k.cu, entry: twice, launch: *launch}
  stepped:
    source: k.cu
    args:
      x: in strided float32[n]
      y: inout strided float32[n]
      x_step: int64 := stride(x, 0)
      y_step: int64 := stride(y, 0)
      n: int32
    launch: *launch
""".replace("DTYPES", ", ".join(DTYPES))
VALUES = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(params=["exchange", "dlpack", "old_dlpack", "interface"])
def kind(request, library):
    return {"dlpack": DLPackArray, "old_dlpack": OldDLPackArray, "interface": InterfaceArray}.get(
        request.param, library
    )


@pytest.fixture
def running(driver):
    """Makes the stand-in do what the kernels here would."""

    def element(launch, pointer, index):
        return driver.memory(launch.pointer(pointer) + 4 * index, 1, "float32")

    def run(launch):
        for i in range(launch.scalar(-1, "i4")):
            if "add" in launch.symbol:
                element(launch, 2, i)[:] = element(launch, 0, i) + element(launch, 1, i)
            elif "twice" in launch.symbol:
                element(launch, 0, i)[:] *= 2
            else:
                element(launch, 1, i * launch.scalar(3, "i8"))[:] = element(launch, 0, i * launch.scalar(2, "i8"))

    return lambda: driver.on_launch(run)


def test_array_is_passed_without_a_copy_and_the_result_is_on_its_device(ops, driver, kind, running):
    driver.configure("9.0", "9.0")
    running()
    x = kind.of(driver, np.stack([VALUES * 0, VALUES]), device=1)[1]
    z = ops.add(x, x)
    values, device = read_array(driver, z)
    assert (driver.last.device, device, driver.last.pointer(0)) == (1, 1, x.address)
    assert_array_equal(values, 2 * VALUES)
    assert driver.kinds("copy", "synchronize") == []


def test_every_dtype_is_recognised(ops, driver, kind):
    # NumPy's type strings, which the array interface uses, cannot name the others.
    for dtype in [d for d in DTYPES if kind is not InterfaceArray or np.dtype(d).isbuiltin == 1]:
        assert ops.untyped.explain(kind.of(driver, [0, 1], dtype)).axes == {"T": dtype}


def test_strides_are_seen(ops, driver, kind, refused):
    x = kind.of(driver, np.zeros(12), "float32")
    ops.stepped(x[5::-2], x[6::2])
    assert (driver.last.scalar(2, "i8"), driver.last.scalar(3, "i8")) == (-2, 2)
    with refused("'x'", "contiguous"):
        ops.twice(x[::2])


@pytest.mark.parametrize("kind", [DLPackArray, InterfaceArray])
def test_read_only_flag_is_seen(ops, driver, kind, refused):
    with refused("'x'", "read-only"):
        ops.twice(kind.of(driver, VALUES).read_only())


def test_jax_array_is_never_a_destination_and_gets_jax_arrays_back(ops, driver, refused):
    namespace = SimpleNamespace(from_dlpack=lambda array: ("from_dlpack", array.shape))
    members = {"__module__": "jaxlib._jax", "__array_namespace__": lambda self: namespace}
    x = type("ArrayImpl", (DLPackArray,), members).of(driver, VALUES)
    assert ops.add(x, x) == ("from_dlpack", (2, 3))
    with refused("'x'", "read-only"):
        ops.twice(x)


def test_foreign_array_is_held_until_its_launch_has_run(ops, driver):
    x = DLPackArray.of(driver, VALUES)
    memory = weakref.ref(x.host.base)
    driver.fail("cuEventQuery", NOT_READY)
    ops.twice(x)
    del x
    assert memory() is not None
    ops.twice(DLPackArray.of(driver, VALUES))
    assert memory() is None


WAITS = {
    "device": lambda device: device.synchronize(),
    "stream": lambda device: device.stream().synchronize(),
    "event": lambda device: device.event().synchronize(),
    "copy": lambda device: rtcbuild.DeviceArray(1, "int8").numpy(),
}


@pytest.mark.parametrize("wait", WAITS)
def test_wait_lets_go_of_every_foreign_array_whose_launch_has_run(ops, driver, wait):
    arrays = [DLPackArray.of(driver, VALUES) for _ in range(3)]
    memories = [weakref.ref(x.host.base) for x in arrays]
    driver.fail("cuEventQuery", NOT_READY, times=4)
    while arrays:
        ops.twice(arrays.pop(0))
    WAITS[wait](rtcbuild.Device())
    assert [memory() is None for memory in memories] == [False, True, True]


def test_array_of_the_other_vendor_is_refused(ops, driver, library, refused):
    class OnRocm(library):
        def _capsule(self, max_version):
            capsule = super()._capsule(max_version)
            tensor_in(capsule).device_type = 10
            return capsule

    class SaysRocm(DLPackArray):
        def __dlpack_device__(self):
            return 10, 0

    for kind in (OnRocm, SaysRocm):
        with refused("'x'", "ROCm", "NVIDIA's driver"):
            ops.twice(kind.of(driver, VALUES))


def test_too_few_arguments_show_the_call(ops, zeros, refused):
    with refused("'y'", "missing", "The call is add(x"):
        ops.add(zeros(3))


def test_empty_array_launches_nothing(ops, driver, kind):
    x = kind.of(driver, np.zeros((0, 3), "float32"))
    assert read_array(driver, ops.add(x, x))[0].shape == (0, 3)
    assert driver.launches == []


def test_call_keeps_no_reference_whether_it_succeeds_or_fails(ops, driver, kind, refused):
    x = kind.of(driver, VALUES)
    ops.twice(x)
    with refused("'y'"):
        ops.add(x, "not an array")
    with refused("'y'"):
        ops.add(x, x[0])
    memory = weakref.ref(x.host)
    del x
    gc.collect()
    assert memory() is None


def test_libraries_mix_in_one_call(ops, driver, library, running):
    running()
    z = rtcbuild.DeviceArray((2, 3), "float32")
    assert ops.add(library.of(driver, VALUES), InterfaceArray.of(driver, VALUES + 1), z=z) is z
    assert_array_equal(z.numpy(), 2 * VALUES + 1)


@pytest.mark.parametrize(
    "change",
    [
        {"typestr": ">f4"},
        {"typestr": "|V4"},
        {"strides": (12, 3)},
        {"strides": (4,)},
        {"shape": (2, -3)},
        {"shape": (2**40, 2**40)},
        {"shape": None},
        {"data": None},
        {"data": (64, False)},
        {"mask": object()},
    ],
    ids=lambda change: next(iter(change)),
)
def test_array_interface_that_cannot_be_honoured_is_refused(ops, driver, refused, change):
    interface = {**InterfaceArray.of(driver, VALUES).__cuda_array_interface__, **change}
    with refused("'x'"):
        ops.twice(type("Odd", (), {"__cuda_array_interface__": interface})())


def test_dlpack_array_on_the_host_is_refused(ops, driver, refused):
    methods = {name: getattr(VALUES, name) for name in ("__dlpack__", "__dlpack_device__")}
    with refused("'x'", "GPU"):
        ops.twice(type("OnHost", (), methods)())


def test_export_that_fails_is_reported_by_name(ops, driver, refused):
    class Broken(DLPackArray):
        def __dlpack__(self, **options):
            raise BufferError("it was deleted")

    with refused("'x'", "it was deleted"):
        ops.twice(Broken.of(driver, VALUES))


def test_numpy_is_copied_in_and_back_and_the_call_waits(ops, driver, running):
    running()
    z = ops.add(VALUES, VALUES + 1)
    assert (type(z), z.dtype) == (np.ndarray, np.float32)
    assert_array_equal(z, 2 * VALUES + 1)
    assert [entry.direction for entry in driver.entries("copy")] == ["hd", "hd", "dh"]
    assert driver.kinds("launch", "copy", "synchronize")[-1] == "synchronize"


def test_numpy_destinations_are_written_where_they_are(ops, driver, running):
    running()
    x, z = VALUES.copy(), np.empty_like(VALUES)
    ops.twice(x)
    ops.raw_twice(x, 3)
    assert_array_equal(x, VALUES * [[4], [2]])
    assert ops.add(x, VALUES, z=z) is z
    assert_array_equal(z, x + VALUES)
    ops.add(x, VALUES, z=x)
    assert_array_equal(x, z)


def test_numpy_output_keeps_what_the_kernel_does_not_write(ops, driver):
    z = VALUES + 5
    ops.add(VALUES, VALUES, z=z)
    assert_array_equal(z, VALUES + 5)


def test_numpy_view_is_written_and_its_gaps_are_not(ops, driver, running):
    running()
    y = np.full(9, -1, np.float32)
    ops.stepped(np.arange(6, dtype=np.float32)[::-2], y[1::3])
    assert y.tolist() == [-1, 5, -1, -1, 3, -1, -1, 1, -1]


def test_numpy_takes_every_dtype(ops, driver):
    for dtype in DTYPES:
        assert ops.untyped.explain(np.zeros(2, dtype)).axes == {"T": dtype}
    assert driver.kinds("copy") == []


@pytest.mark.parametrize(
    ("z", "word"),
    [
        (np.zeros((3, 2), np.float32).T, "contiguous"),
        (np.frombuffer(bytes(24), np.float32).reshape(2, 3), "read-only"),
        (np.zeros((2, 3), ">f4"), "f4"),
        (np.zeros((2, 3), object), "object"),
        (np.zeros((2, 3)), "float64"),
        (VALUES, "overlap"),
    ],
)
def test_numpy_is_checked_like_any_array(ops, refused, z, word):
    with refused("'z'", word):
        ops.add(VALUES + 1, VALUES, z=z)


def test_numpy_call_frees_its_copies_even_when_the_launch_fails(ops, driver, refused):
    ops.add(VALUES, VALUES)
    driver.fail("cuLaunchKernel", 1)
    with refused("add", error=rtcbuild.LaunchError):
        ops.add(VALUES, VALUES)
    gc.collect()
    assert len(driver.entries("allocate")) == len(driver.entries("free")) > 0


def test_calls_leak_no_references_to_their_arguments(ops, driver, zeros):
    x, z = zeros(3), zeros(3)
    ops.add(x, x, z=z)
    before = sys.getrefcount(x), sys.getrefcount(z)
    for _ in range(10):
        ops.add(x, x, z=z)
        ops.add.explain(x, x, z=z)
    gc.collect()
    assert (sys.getrefcount(x), sys.getrefcount(z)) == before
    result = weakref.ref(ops.add(x, x))
    assert result() is None
