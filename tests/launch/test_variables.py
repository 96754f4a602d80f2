"""`kernel.variable()`, and the order of launches that fill `globals`."""

import ctypes
import gc

import numpy as np
import pytest

import rtcbuild
from rtcbuild import DriverError, LaunchError

SOURCE = """
__constant__ float table[4];
__device__ int count;
static __device__ short hidden[3];
namespace app::state { __device__ double level; static __device__ char flag; }
namespace { __device__ int unnamed[5]; }
template <int> __global__ void k(float* y) {
  *y = table[count] + hidden[count]++ + app::state::level + app::state::flag++ + unnamed[count]++;
}
"""
SPEC = """
archs: [sm_90]
x-kernel: &kernel {source: k.cu, entry: k<0>, args: {y: "inout float32[1]"}, launch: {grid: 1, block: 1}}
kernels:
  first: *kernel
  many: {<<: *kernel, entry: "k<{{ N }}>", params: {N: [1, 2]}}
  apart: {<<: *kernel, params: {N: [1, 2]}, defines: {APART: "{{ N }}"}}
  filled: {<<: *kernel, globals: {table: "in float32[4]"}}
"""
TABLE = np.array([1, 2, 3, 4], np.float32)


@pytest.fixture(params=["built", "jit"])
def either(request, project, ops):
    return ops if request.param == "built" else rtcbuild.jit(project.spec)


def test_what_is_set_once_is_seen_by_each_kernel_of_the_source(either, driver, zeros):
    either.first.variable("table").copy_from(TABLE)
    either.many(zeros(1), N=2)
    assert driver.last.variables["table"] == TABLE.tobytes()
    assert either.many.variable("table", "float32", (2, 2)).numpy().tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("name", "size"),
    [("count", 4), ("::unnamed", 20), ("hidden", 6), ("app::state::level", 8), ("app::state::flag", 1)],
)
def test_variable_is_found_by_its_name_in_the_source(ops, driver, name, size):
    variable = ops.first.variable(name)
    assert (variable.dtype, variable.shape) == ("uint8", (size,))


def test_variants_with_copies_of_their_own_must_be_pinned(either, driver, refused):
    with refused("apart.variable()", "apart[N=1] and apart[N=2]", "select()"):
        either.apart.variable("count")
    addresses = {kernel.variable("count").ptr for kernel in (either.first, *(either.apart.select(N=n) for n in (1, 2)))}
    assert len(addresses) == 3


def test_wrong_name_or_size_is_refused(ops, driver, refused):
    with refused("first.variable()", "'level'", "namespaces"):
        ops.first.variable("level")
    with refused("'hidden'", "6 bytes", "float32"):
        ops.first.variable("hidden", "float32")
    for dtype, array in (("uint8", TABLE[:3]), ("int32", TABLE)):
        with refused("copy_from"):
            ops.first.variable("table", dtype).copy_from(array)


def test_variable_is_read_and_set_as_records(ops, driver, refused):
    pair = np.dtype([("low", "f4"), ("high", "f4")])
    ops.first.variable("table", pair).copy_from(TABLE.view(pair))
    assert ops.first.variable("table", "float32").numpy().tolist() == [1, 2, 3, 4]
    assert ops.first.variable("table", pair, 2).numpy()["high"].tolist() == [2, 4]
    with refused("'hidden'", "6 bytes"):
        ops.first.variable("hidden", pair)


def test_gpu_without_an_image_has_no_variable(ops, driver, refused):
    driver.configure("8.0")
    with refused("capability 8.0", error=rtcbuild.NoImageError):
        ops.first.variable("count")


def test_variable_keeps_its_code_loaded(bundle, driver, zeros):
    with rtcbuild.load(bundle) as ops:
        view = ops.first.variable("table", "float32").view(2)
        view.copy_from(TABLE[:2])
    del ops
    gc.collect()
    with rtcbuild.load(bundle) as other:
        other.first(zeros(1))
    assert (view.numpy().tolist(), len(driver.entries("unload"))) == ([1, 2], 1)


def test_graphs_and_plain_calls_take_turns_at_globals_through_one_event(ops, driver, zeros):
    streams, arguments = [driver.stream(), driver.stream()], {"table": zeros(4), "y": zeros(1)}
    for stream in streams:
        with driver.capture(stream):
            ops.filled(**arguments, stream=stream)
    ops.filled(**arguments)
    log = driver.entries("wait", "copy", "launch", "record")
    shared = log[0].event
    turns = [(entry.kind, entry.stream) for entry in log if getattr(entry, "event", shared) == shared]
    assert turns == [(kind, stream) for stream in [*streams, 0] for kind in ("wait", "copy", "launch", "record")]


def test_branches_of_one_graph_take_turns_at_globals(ops, driver, zeros):
    side = driver.stream()
    with driver.capture(side):
        ops.filled(table=zeros(4), y=zeros(1), stream=side)
        recorded = {entry.event for entry in driver.entries("record")}
        driver.forget()
        ops.filled(table=zeros(4), y=zeros(1), stream=side)
    assert len(recorded) == 2
    assert {entry.event for entry in driver.entries("wait")} == recorded


def test_close_raises_the_fault_that_it_waited_for_and_closes(bundle, driver, zeros, refused):
    ops = rtcbuild.load(bundle)
    with pytest.raises(DriverError, match=r"close\(\).*ILLEGAL_ADDRESS"), ops:
        ops.first(zeros(1))
        driver.fault()
    ops.close()
    with refused("closed", error=rtcbuild.BundleError):
        ops.first(zeros(1))


def test_stream_of_another_context_or_device_is_refused_before_anything_is_written(ops, driver, zeros, refused):
    driver.configure("9.0", "9.0")
    foreign = ctypes.c_void_p()
    driver.call("stand_in_foreign_stream", ctypes.byref(foreign), 0)
    for stream, words in ((foreign.value, "another context"), (driver.stream(1), "on device 1")):
        with refused("filled", words, error=LaunchError):
            ops.filled(table=zeros(4), y=zeros(1), stream=stream)
    assert driver.entries("copy") == []
