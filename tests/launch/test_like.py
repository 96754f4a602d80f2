"""An output with `like` has its dimensions in the order of an input's, in every library."""

import ctypes
import itertools
import re

import numpy as np
import pytest

import rtcbuild
from rtcbuild.export.c import write_c
from rtcbuild.runtime.shapes import order_like
from tests.export.test_c_files import STRICT
from tests.support.arrays import DLPackArray
from tests.support.needs import need_module
from tests.support.projects import make_project, run, succeeded
from tests.support.tensors import adopt_cpu_tensors

SOURCE = """
#include <rtcbuild/layout.cuh>
__global__ void grow(const float* x, float* y, rtcbuild::Layout lx, long long a, long long b, long long c) {}
__global__ void rows(const float* x, float* y, rtcbuild::Layout lx, long long a) {}
"""
SPEC = """
name: ordered
archs: [sm_90]
kernels:
  grow:
    source: k.cu
    args:
      x: in strided float32[c, h, w]
      y: {type: "out strided float32[c, 2 * h, w]", like: x}
      lx: layout := x
      sc: int64 := stride(y, 0)
      sh: int64 := stride(y, 1)
      sw: int64 := stride(y, 2)
    launch: {grid: 1, block: 1}
  rows: &rows
    source: k.cu
    entry: rows
    args:
      x: in strided float32[m, n]
      y: {type: "out strided float32[m, n]", like: x}
      lx: layout := x
      pitch: int64 := stride(y, 0)
    launch: {grid: 1, block: 1}
  columns:
    <<: *rows
    require: stride(y, 0) == 1 and stride(y, 1) == m
"""
ORDERS = list(itertools.permutations(range(3)))
CHANNELS_LAST = (1, 15, 3)  # Of y, for an x of shape (3, 2, 5).


def laid_out(shape, order):
    return np.zeros([shape[one] for one in order], "float32").transpose(np.argsort(order))


def in_elements(array):
    return tuple(stride // 4 for stride in array.strides)


def strides_passed(driver):
    return tuple(driver.last.scalar(position, "int64") for position in (3, 4, 5))


def on_device(host):
    return rtcbuild.DeviceArray(1000, "float32").view(host.shape, in_elements(host), offset=500)


@pytest.mark.parametrize("order", ORDERS)
def test_output_has_the_order_that_numpy_would_keep(driver, ops, order):
    x = laid_out((3, 4, 5), order)
    for view in (x, x[:, ::2], x[::-1, :, 1:]):
        c, h, w = view.shape
        expected = in_elements(np.empty_like(view, shape=(c, 2 * h, w)))
        assert ops.grow(on_device(view)).strides == strides_passed(driver) == expected
        assert order_like(view.shape, in_elements(view)) == list(order)


def test_launcher_and_tracer_agree_on_broadcast_and_unit_dimensions(driver, ops):
    for shape, strides in itertools.product(
        itertools.product((1, 2), repeat=3), itertools.product((0, 1, 4), repeat=3)
    ):
        y = ops.grow(rtcbuild.DeviceArray(100, "float32").view(shape, strides))
        traced = in_elements(laid_out(y.shape, order_like(shape, strides)))
        assert all(size == 1 or a == b for size, a, b in zip(y.shape, y.strides, traced, strict=True)), (shape, strides)
    assert ops.grow(rtcbuild.DeviceArray(100, "float32").view((3, 2, 5), (0, 5, 1))).strides == (20, 5, 1)


def test_numpy_gets_its_order_and_its_values_back(driver, ops):
    driver.on_launch(lambda launch: np.copyto(driver.memory(launch.pointer(1), (60,), "float32"), np.arange(60)))
    y = ops.grow(laid_out((3, 2, 5), (1, 2, 0)))
    assert in_elements(y) == CHANNELS_LAST
    np.testing.assert_array_equal(y, np.arange(60).reshape(4, 5, 3).transpose(2, 0, 1))


def test_other_libraries_get_it(driver, ops, library):
    last = lambda kind: kind.of(driver, np.zeros((2, 5, 3), "float32")).view(lambda x: x.transpose(2, 0, 1))  # noqa: E731
    assert ops.grow(last(DLPackArray)).strides == CHANNELS_LAST
    y = ops.grow(last(library))
    assert (type(y), in_elements(y.host), y.address) == (library, CHANNELS_LAST, driver.last.pointer(1))


def test_torch_gets_it_eagerly_and_while_tracing(driver, ops):
    torch = need_module("torch")
    adopt_cpu_tensors(torch)
    operators, x = need_module("rtcbuild.torch").register(ops), torch.zeros(2, 5, 3).permute(2, 0, 1)
    for y in (ops.grow(x), operators.grow(x), operators.grow(x.to("meta"))):
        assert (y.stride(), y._is_view()) == (CHANNELS_LAST, False)
    traced = need_module("torch.fx.experimental.proxy_tensor").make_fx(operators.grow, tracing_mode="symbolic")(x)
    (fake,) = [node.meta["val"] for node in traced.graph.nodes if node.op == "call_function"]
    assert tuple(map(int, fake.stride())) == CHANNELS_LAST


def test_c_is_told_the_strides(driver, bundle, tmp_path):
    (tmp_path / "calls.c").write_text("""
    #include "ops.h"
    const int64_t *grow(float *memory) {
      const int64_t shape[] = {3, 2, 5}, strides[] = {1, 15, 3};
      const rtcbuild_array x = rtcbuild_tensor(memory, RTCBUILD_FLOAT32, 3, shape, strides);
      rtcbuild_array y;
      if (ops_grow_shapes(x, &y, NULL)) return NULL;
      y.data = memory + 30;
      return ops_grow(x, y, NULL, NULL) ? NULL : y.strides;
    }
    """)
    _, source = write_c(bundle, tmp_path, "ops")
    succeeded(run("gcc", *STRICT, "-shared", "-fPIC", "calls.c", source, "-o", "calls.so", cwd=tmp_path))
    grow = ctypes.CDLL(str(tmp_path / "calls.so")).grow
    grow.restype = ctypes.POINTER(ctypes.c_int64)
    assert tuple(grow(ctypes.c_void_p(driver.allocate(400)))[:3]) == strides_passed(driver) == CHANNELS_LAST


def test_passed_output_keeps_its_own_order(driver, ops, zeros):
    ops.grow(on_device(laid_out((3, 2, 5), (1, 2, 0))), y=zeros((3, 4, 5)))
    assert strides_passed(driver) == (20, 5, 1)


def test_conditions_see_the_strides_that_it_will_have(driver, ops, zeros, refused):
    transposed = zeros((4, 3)).view(np.transpose)
    with refused("would have the strides (1, 3)", "pass a contiguous 'x'"):
        ops.rows(transposed)
    with refused("requires 'stride(y, 0) == 1'", "stride(y, 0)=4"):
        ops.columns(zeros((3, 4)))
    assert in_elements(ops.columns(transposed).host) == (1, 3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("like: x", "like: z", "'z' is not an input array of this kernel"),
        ("out strided", "out", "declare it 'out strided'"),
        ("out strided", "inout strided", "is not an output that a call allocates"),
        ("out strided", "out zeroed strided", "cannot be 'zeroed'"),
        ("in strided", "in", "would always be contiguous"),
        ("2 * h, w", "2 * h * w", "must declare as many dimensions"),
        ("  grow:\n", "  grow:\n    params: {P: [0, 1]}\n    let: {P: contiguous(y)}\n", "'y' has no strides yet"),
    ],
)
def test_like_that_cannot_work_fails_the_build(tmp_path, old, new, message):
    with pytest.raises(rtcbuild.SpecError, match=re.escape(message)):
        make_project(tmp_path, SPEC.replace(old, new), {"k.cu": SOURCE}).build()
