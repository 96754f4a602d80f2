"""The stream that a call uses, and what it orders there: scratch, clearing, variables, and graph capture."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rtcbuild
from rtcbuild import LaunchError
from tests.support.arrays import DLPackArray, InterfaceArray
from tests.support.driver import OUT_OF_MEMORY

SOURCE = """
__global__ void pair(const float* x, float* y) {}
__global__ void reduce(const float* x, double* partial, int* done, float* total) {}
__constant__ float weights[4];
__device__ int limit;
__global__ void weigh(float* y) { *y = weights[limit]; }
"""
SPEC = """
archs: [sm_90]
kernels:
  pair:
    source: k.cu
    args:
      x: in float32[n]
      y: out float32[n]
    launch: {grid: 1, block: 1}
  count:
    source: k.cu
    entry: pair
    args:
      x: in float32[n]
      y: out zeroed float32[bins]
    launch: {grid: n, block: 1}
  reduce:
    source: k.cu
    args:
      x: in float32[n]
      partial: scratch float64[cdiv(n, 4)]
      done: scratch zeroed int32[2]
      total: out float32[]
    launch: {grid: n, block: 1}
  weigh:
    source: k.cu
    args:
      y: inout float32[1]
    globals:
      weights: in float32[taps]
      limit: int32
    launch: {grid: 1, block: 1}
"""


def test_launch_goes_to_the_librarys_current_stream_and_does_not_wait(ops, driver, library, zeros):
    x, side = zeros(4), driver.stream()
    for stream in (0, side, 0):
        library.current_streams[0] = stream
        ops.pair(x)
        assert driver.last.stream == stream
    assert driver.kinds("synchronize", "wait") == []


def test_stream_keyword_takes_every_form(ops, driver, library, zeros):
    x, y, handle = zeros(4), zeros(4), driver.stream()
    library.current_streams[0] = current = driver.stream()
    own = rtcbuild.Device().stream()
    by_protocol = type("Stream", (), {"__cuda_stream__": lambda self: (0, handle)})()
    for stream in (handle, by_protocol, own, 0, None):
        ops.pair(x, y=y, stream=stream)
    assert [launch.stream for launch in driver.launches] == [handle, handle, own.handle, 0, current]


def test_dlpack_producer_is_told_the_stream_of_the_launch(ops, driver):
    x, side = DLPackArray.of(driver, np.zeros(4, "f4")), driver.stream()
    ops.pair(x, stream=side)
    assert x.streams[-1] == side
    ops.pair(x)
    assert (x.streams[-1] or 1, driver.last.stream) == (1, 0)


def is_ordered_after(driver, stream):
    """Say whether the one launch in the log runs after what `stream` held."""
    launch, steps = driver.last, driver.entries("record", "wait", "launch")
    before = steps[: steps.index(launch)]
    recorded = {entry.event for entry in before if (entry.kind, entry.stream) == ("record", stream)}
    awaited = {entry.event for entry in before if (entry.kind, entry.stream) == ("wait", launch.stream)}
    return launch.stream == stream or bool(recorded & awaited)


@pytest.mark.parametrize("given", [False, True])
def test_launch_follows_the_stream_that_an_array_interface_names(ops, driver, given):
    x = InterfaceArray.of(driver, np.zeros(4, "f4"))
    x.stream = driver.stream()
    ops.pair(x, stream=driver.stream() if given else None)
    assert is_ordered_after(driver, x.stream)


def test_second_librarys_stream_is_ordered_both_ways(ops, driver, library, zeros):
    library.current_streams[0] = first = driver.stream()
    y = InterfaceArray.of(driver, np.zeros(4, "f4"))
    y.stream = driver.stream()
    ops.pair(zeros(4), y=y)
    steps = [(entry.kind, entry.stream) for entry in driver.entries("record", "wait", "launch", "synchronize")]
    assert steps[:3] == [("record", y.stream), ("wait", first), ("launch", first)]
    assert steps[3:5] == [("record", first), ("wait", y.stream)]


def test_scratch_is_allocated_cleared_and_freed_in_stream_order(ops, driver, zeros):
    side, seen = driver.stream(), []
    driver.on_launch(lambda launch: seen.append(driver.memory(launch.pointer(2), 2, "int32").tolist()))
    ops.reduce(zeros(9), stream=side)
    steps = driver.entries("allocate", "memset", "launch", "free", "synchronize")
    assert [step.kind for step in steps] == ["allocate", "memset", "launch", "free"]
    assert {step.stream for step in steps} == {side}
    scratch = {(step.address, step.size, step.ordered) for step in driver.entries("allocate", "free")}
    assert scratch == {(driver.last.pointer(1), 256 + 8, True)}
    assert driver.last.pointer(2) == driver.last.pointer(1) + 256
    assert seen == [[0, 0]]


def test_scratch_is_not_part_of_the_call(ops, zeros, refused):
    with refused("'partial'"):
        ops.reduce(zeros(4), partial=zeros(1, "float64"))


@pytest.mark.parametrize(("function", "words"), [("cuLaunchKernel", []), ("cuMemAllocAsync", ["264 bytes of scratch"])])
def test_failed_call_keeps_no_scratch(ops, driver, zeros, function, words):
    driver.fail(function, OUT_OF_MEMORY)
    with pytest.raises(LaunchError, match=".*".join(["reduce", *words, "OUT_OF_MEMORY"])):
        ops.reduce(zeros(9))
    ops.reduce(zeros(9))
    assert len(driver.entries("allocate")) == len(driver.entries("free"))


def test_zeroed_output_is_cleared_on_the_stream_whether_given_or_allocated(ops, driver, library, zeros):
    library.current_streams[0] = side = driver.stream()
    y = library.of(driver, np.ones(7, "f4"))
    ops.count(zeros(4), 5, y=y[1:6])
    assert y.host.tolist() == [1, 0, 0, 0, 0, 0, 1]
    assert ops.count(zeros(4), bins=5).host.tolist() == [0] * 5
    assert [(entry.kind, entry.stream) for entry in driver.entries("memset", "launch")] == [
        ("memset", side),
        ("launch", side),
    ] * 2


def test_zero_grid_still_clears(ops, driver, zeros):
    assert ops.count(zeros(0), bins=3).host.tolist() == [0, 0, 0]
    assert_array_equal(ops.count(np.zeros(0, "f4"), bins=3), [0, 0, 0])
    assert driver.launches == []


def test_refused_call_clears_nothing(ops, driver, library, zeros, refused):
    y = library.of(driver, np.ones(3, "f4"))
    with refused("block", error=LaunchError):
        ops.count(zeros(4), 3, y=y, block=2048)
    assert y.host.tolist() == [1, 1, 1]


def variables(launch):
    return np.frombuffer(launch.variables["weights"], "f4").tolist(), np.frombuffer(launch.variables["limit"], "i4")[0]


def test_globals_are_filled_before_each_launch_in_stream_order(ops, driver, library, zeros):
    library.current_streams[0] = side = driver.stream()
    ops.weigh(zeros(1), library.of(driver, [1, 2, 3, 4], "f4"), 3)
    ops.weigh(zeros(1), weights=library.of(driver, [5, 6], "f4"), limit=1)
    assert list(map(variables, driver.launches)) == [([1, 2, 3, 4], 3), ([5, 6, 0, 0], 1)]
    assert {entry.stream for entry in driver.entries("copy", "memset")} == {side}
    assert driver.kinds("synchronize") == []


def test_global_may_come_from_the_host_beside_arrays_on_the_gpu(ops, driver, zeros):
    ops.weigh(zeros(1), np.float32([1, 2, 3, 4]), 0)
    assert variables(driver.last) == ([1, 2, 3, 4], 0)


def test_global_is_checked_against_its_variable(ops, zeros, refused):
    with refused("'weights'", 16):
        ops.weigh(zeros(1), zeros(5), 0)
    with refused("'limit'"):
        ops.weigh(zeros(1), zeros(4), 0.5)


def test_globals_are_not_overwritten_under_a_launch_on_another_stream(ops, driver, zeros):
    first, second = driver.stream(), driver.stream()
    for stream in (first, second):
        ops.weigh(zeros(1), zeros(4), 0, stream=stream)
    steps = [(entry.kind, entry.stream) for entry in driver.entries("launch", "record", "wait", "copy")]
    after_first = steps[steps.index(("launch", first)) + 1 :]
    assert after_first[:3] == [("record", first), ("wait", second), ("copy", second)]


def test_first_call_under_capture_is_captured_whole(ops, driver, library, zeros):
    library.current_streams[0] = side = driver.stream()
    x, y = zeros(9), zeros(1)
    with driver.capture(side):
        ops.reduce(x)
        ops.count(x, bins=3)
        ops.weigh(y, x[:4], 2)
    assert len(driver.launches) == 3
    assert {entry.captured for entry in driver.entries("launch", "allocate", "free", "memset", "copy")} == {True}


def test_output_of_our_own_is_allocated_without_ruining_a_capture(ops, driver):
    x, stream = rtcbuild.to_device(np.zeros(4, "f4")), rtcbuild.Device().stream()
    with driver.capture(stream.handle):
        y = ops.pair(x, stream=stream)
    assert (driver.last.captured, driver.last.pointer(1)) == (True, y.ptr)


def test_libraries_mix_under_capture(ops, driver, library, zeros):
    library.current_streams[0] = side = driver.stream()
    x, own, foreign = zeros(4), rtcbuild.DeviceArray(4, "float32"), DLPackArray.of(driver, np.zeros(4, "f4"))
    with driver.capture(side):
        ops.pair(x, y=own)
        ops.pair(x, y=foreign)
        ops.pair(foreign, stream=side)
    assert [launch.captured for launch in driver.launches] == [True] * 3


def test_numpy_call_under_capture_is_refused_and_the_capture_goes_on(ops, driver, refused):
    side = driver.stream()
    with driver.capture(side), refused("'x'", "captured"):
        ops.pair(np.zeros(4, "f4"), stream=side)
