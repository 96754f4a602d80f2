"""TMA descriptors. A spec lists sizes outermost first, like a shape, and the driver takes them innermost first."""

import pytest

import rtcbuild
from tests.support.projects import make_project

SOURCE = """
#include <cuda.h>
__global__ void tma(char first, const __grid_constant__ CUtensorMap map) {}
__global__ void plain(const float* a) {}
"""
SPEC = """
archs: [sm_90]
x-tma: &tma {source: k.cu, entry: tma, launch: {grid: 1, block: 1}}
kernels:
  tiled:
    <<: *tma
    dtypes: [float16, bfloat16, float32, float64, int32, int8, float8_e4m3fn]
    inputs:
      a: in strided T[rows, cols]
    args:
      first: int8 = 0
      map: {tensormap: a, box: [8, 64 // T.size], swizzle: 64, l2_promotion: 128}
  sized:
    <<: *tma
    inputs:
      a: in float32[rows, cols]
      height: int32
      width: int32
    args:
      first: int8 = 0
      map: {tensormap: a, box: [height, width], swizzle: 128, fill_nan: true, element_strides: [2, 1]}
  viewed:
    <<: *tma
    inputs:
      a: in float32[n]
      rows: int32
    args:
      first: int8 = 0
      map: {tensormap: a, shape: [rows, 4, 8], strides: [256, 32], box: [1, 2, 4]}
  stored:
    <<: *tma
    inputs:
      like: in float32[rows, cols]
      c: out float32[rows, cols]
    args:
      first: int8 = 0
      map: {tensormap: c, box: [4, 4]}
  patches:
    <<: *tma
    inputs:
      a: in float16[batch, height, width, 32]
    args:
      first: int8 = 0
      map: {tensormap: a, im2col: {lower: [-1, -2], upper: [0, -4], channels: 16, pixels: 64}}
  fast:
    <<: *tma
    inputs:
      a: in float32[rows, cols]
    args:
      first: int8 := 0
      map: {tensormap: a, box: [4, 4]}
  plain:
    source: k.cu
    args:
      a: in float32[rows, cols]
    launch: {grid: 1, block: 1}
  either:
    one_of: [fast, plain]
"""


def last_map(driver):
    return driver.tensor_map(driver.last.parameters[1])


@pytest.mark.parametrize(
    ("dtype", "encoded"),
    [(name, name) for name in ("float16", "bfloat16", "float32", "float64", "int32")]
    + [("int8", "uint8"), ("float8_e4m3fn", "uint8")],
)
def test_tiled_map_describes_the_array(ops, driver, zeros, dtype, encoded):
    a = zeros((10, 128), dtype)[2:, 16:116]
    ops.tiled(a)
    found, size = last_map(driver), a.host.itemsize
    assert (found.address, found.dtype, found.shape, found.strides) == (a.address, encoded, (100, 8), (128 * size,))
    assert (found.box, found.element_strides) == ((64 // size, 8), (1, 1))
    assert (found.swizzle, found.l2_promotion, found.interleave, found.fill_nan) == (64, 128, 0, False)


def test_map_is_encoded_anew_for_each_call(ops, driver, zeros):
    a = zeros((8, 32))
    for view, box in [(a, (4, 8)), (a[:4], (4, 8)), (a[4:], (4, 8)), (a, (2, 32))]:
        ops.sized(view, *box)
        found = last_map(driver)
        assert (found.address, found.shape[::-1], found.box[::-1]) == (view.address, view.host.shape, box)
    assert (found.fill_nan, found.element_strides) == (True, (1, 2))


def test_map_may_describe_another_view_that_stays_inside_the_array(ops, driver, zeros, refused):
    ops.viewed(zeros(160), 3)
    found = last_map(driver)
    assert (found.shape, found.strides, found.box) == ((8, 4, 3), (32, 256), (4, 2, 1))
    with refused("'a'"):
        ops.viewed(zeros(159), 3)


def test_map_of_an_allocated_output_has_its_address(ops, driver, zeros):
    c = ops.stored(zeros((5, 8)))
    assert (last_map(driver).address, last_map(driver).shape) == (c.address, (8, 5))


def test_im2col_map_has_its_corners_innermost_first(ops, driver, zeros, refused):
    ops.patches(zeros((2, 5, 7, 32), "float16"))
    found = last_map(driver)
    assert (found.shape, found.strides) == ((32, 7, 5, 2), (64, 7 * 64, 35 * 64))
    assert (found.lower, found.upper, found.channels, found.pixels) == ((-2, -1), (-4, 0), 16, 64)
    with refused("'map'"):
        ops.patches(zeros((2, 5, 2, 32), "float16"))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda ops, zeros: ops.tiled(zeros((4, 64))[:, 1:]), ["'a'", "16", "address"]),
        (lambda ops, zeros: ops.tiled(zeros((4, 63))), ["stride", "16", 252]),
        (lambda ops, zeros: ops.tiled(zeros((4, 64))[:, ::2]), ["stride"]),
        (lambda ops, zeros: ops.tiled(zeros((4, 64))[::-1]), ["stride"]),
        (lambda ops, zeros: ops.sized(zeros((4, 64)), 257, 4), ["box", 257, 256]),
        (lambda ops, zeros: ops.sized(zeros((4, 64)), 0, 4), ["box", 256]),
        (lambda ops, zeros: ops.sized(zeros((4, 64)), 4, 3), ["box", 16]),
        (lambda ops, zeros: ops.sized(zeros((4, 64)), 4, 64), ["swizzle", 128]),
        (lambda ops, zeros: ops.viewed(zeros(160), 0), ["'map'"]),
    ],
)
def test_broken_rule_is_named_before_the_driver_sees_it(ops, zeros, refused, call, words):
    with refused(*words):
        call(ops, zeros)


@pytest.mark.parametrize(("rows", "bit"), [(511, 0), (512, 1)])
def test_bit_that_drivers_up_to_13_1_wrongly_set_for_a_small_tensor_is_cleared(ops, driver, zeros, rows, bit):
    driver.configure("9.0", version=(13, 1))
    ops.tiled(zeros((rows, 64)))
    assert int.from_bytes(driver.last.parameters[1], "little") >> 85 & 1 == bit


def test_empty_array_needs_no_map(ops, driver, zeros):
    ops.tiled(zeros((0, 64)))
    assert driver.kinds("tensormap", "launch") == []


def test_array_that_breaks_a_rule_goes_to_the_next_member(ops, driver, zeros):
    for cols, member in [(8, "fast"), (7, "plain")]:
        ops.either(zeros((4, cols)))
        assert driver.last.ran(ops.lookup(member, (9, 0)))


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ("box: [4]", "box"),
        ("box: [4, 300]", "256"),
        ("box: [4, 4], swizzle: 48", "swizzle"),
        ("box: [4, 4], l2_promotion: 100", "l2_promotion"),
        ("box: [4, 4], element_strides: [9, 1]", "element_strides"),
        ("im2col: {lower: [0], upper: [0], channels: 4, pixels: 4}", "3 to 5 dimensions"),
    ],
)
def test_map_that_no_call_could_encode_fails_the_build(tmp_path, options, word):
    spec = f"""
        archs: [sm_90]
        kernels:
          tma:
            source: k.cu
            inputs: {{a: "in float32[rows, cols]"}}
            args:
              first: int8
              map: {{tensormap: a, {options}}}
    """
    with pytest.raises(rtcbuild.Error, match=f"kernels.yaml:8: .*{word}"):
        make_project(tmp_path, spec, {"k.cu": SOURCE}).build()
