"""Features that production kernels use together."""

import numpy as np
import pytest

from tests.support.structs import Layout

SOURCE = """
#include <cuda.h>
#include <rtcbuild/layout.cuh>
struct Params { int tag; CUtensorMap map; rtcbuild::Layout layout; float* work; };
__global__ void nested(const __grid_constant__ Params p) {}
__global__ void pair(const void* x, void* y) {}
__global__ void walk_output(const float* x, float* y, rtcbuild::Layout ly) {}
namespace config {
struct Settings { float gain; int steps; };
__constant__ Settings settings;
__device__ const float* table;
}
__global__ void configured(float* y) { *y = config::settings.gain + *config::table; }
"""
SPEC = """
archs: [sm_90]
x-pair: &pair {source: k.cu, entry: pair, launch: {grid: 1, block: 1}}
kernels:
  nested:
    source: k.cu
    inputs:
      a: in float32[rows, cols]
    args:
      p:
        struct:
          map: {tensormap: a, box: [4, 4]}
          layout: layout := a
          work: scratch zeroed float32[max_active_blocks]
    launch: {grid: max_active_blocks, block: 512}
  walk_output:
    source: k.cu
    args:
      x: in float32[*n]
      y: out strided float32[*n]
      ly: layout := y
    launch: {size: n}
  configured:
    source: k.cu
    archs: [sm_90, compute_80]
    args:
      y: inout float32[1]
    globals:
      settings: struct
      table: in float32[n]
    prelude: "namespace config {} using namespace config;"
    launch: {grid: 1, block: 1}
  padded:
    <<: *pair
    tune: {TILE: [8, 1]}
    when: n >= TILE
    args:
      x: in float32[n]
      y: scratch float32[n * TILE]
  widening:
    <<: *pair
    dtypes: [float16, int8]
    let: {O: float32 if T == float16 else int32}
    args:
      x: in T[n]
      y: out optional O[n]
  halves:
    <<: *pair
    dtypes: [float16]
    tune: {VEC: [4, 2]}
    args:
      x: in T[n]
      y: out T[n]
  floats:
    <<: *pair
    dtypes: [float16, float32]
    args:
      x: in strided T[n]
      y: out T[n]
  either: {one_of: [halves, floats]}
"""


def test_struct_holds_a_tensor_map_a_layout_and_scratch_for_a_persistent_grid(ops, driver, zeros):
    a = zeros((6, 8))
    ops.nested(a)
    (params,), (scratch,) = driver.last.parameters, driver.entries("allocate")
    start = next(offset for offset in (64, 128) if any(params[offset : offset + 8]))  # CUDA 13 aligns a map to 128.
    assert driver.tensor_map(params[start:]).address == a.address
    assert Layout.from_buffer_copy(params, start + 128).shape[:2] == [6, 8]
    assert params[start + 128 + len(bytes(Layout())) :][:8] == scratch.address.to_bytes(8, "little")
    assert scratch.size == 4 * driver.last.grid[0] == 4 * 40


def test_layout_describes_an_output_whether_given_or_allocated(ops, driver, zeros):
    for y, strides in [(None, [3, 1]), (zeros((3, 2)).view(np.transpose), [1, 2])]:
        ops.walk_output(zeros((2, 3)), y=y)
        assert Layout.from_buffer_copy(driver.last.parameters[2]).stride[:2] == strides


@pytest.mark.parametrize("arch", ["sm_90", "compute_80"])
def test_globals_may_be_structs_and_pointers_in_a_namespace(ops, driver, zeros, arch):
    table, settings = zeros(100), np.array((0.5, 3), "f4, i4")
    ops.configured.select(arch=arch)(zeros(1), settings, table)
    assert set(driver.last.variables.values()) == {settings.tobytes(), table.address.to_bytes(8, "little")}


def test_scratch_is_sized_for_the_variant_that_runs(ops, driver, zeros):
    ops.padded(zeros(10))
    ops.padded(zeros(5))
    assert [entry.size for entry in driver.entries("allocate")] == [4 * 80, 4 * 5]


def test_optional_output_of_a_derived_dtype_comes_back_to_numpy(ops, driver):
    assert ops.widening(np.zeros(3, "float16")) is None
    for given, wide in [("float16", "float32"), ("int8", "int32")]:
        y = ops.widening(np.zeros(3, given), y=True)
        assert (type(y), y.shape, y.dtype) == (np.ndarray, (3,), wide)


def test_one_of_goes_to_the_member_that_takes_the_arrays_and_the_pins(ops, driver, zeros, refused):
    half, single = zeros(8, "float16"), zeros(8)
    chosen = [ops.either.explain(x).kernel for x in (half, half[::2], single, np.zeros(8, "float32"))]
    assert chosen == ["halves", "floats", "floats", "floats"]
    assert ops.either.select(VEC=2).explain(half).axes["VEC"] == ops.either.explain(half, VEC=2).axes["VEC"] == 2
    with refused("float32"):
        ops.either.select(VEC=2)(single)
