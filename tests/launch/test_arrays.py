"""The checks on an array: dtype, shape, strides, alignment, writability and overlap."""

import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from rtcbuild import ArgumentError

SOURCE = """
template <class T> __global__ void add(const T* x, const T* y, T* z) {}
__global__ void untyped(const void* x) {}
__global__ void pair(const float* x, float* y) {}
__global__ void strides(const float* x, float* y, long long row, long long col) {}
"""
SPEC = """
archs: [sm_90]
x-launch: &launch {grid: 1, block: 1}
x-pair: &pair {source: k.cu, entry: pair, launch: *launch}
kernels:
  add:
    source: k.cu
    entry: add<{{ T }}>
    dtypes: [float16, float32]
    args:
      x: in T[*rows, cols]
      y: in T[*rows, cols]
      z: out T[*rows, cols]
    launch: {grid: rows, block: 1}
  untyped:
    source: k.cu
    args:
      x: in float32[...]
    launch: *launch
  offsets:
    <<: *pair
    args:
      x: in float32[n + 1]
      y: inout float32[n, 3]
  single:
    <<: *pair
    args:
      x: in float32[]
      y: out float32[]
  square:
    <<: *pair
    args:
      x: in float32[n, n]
      y: out float32[2 * n]
  middle:
    <<: *pair
    args:
      x: in float32[a, *group, b]
      y: out float32[b, *group]
  in_place:
    <<: *pair
    args:
      x: in float32[*n]
      y: {type: "out float32[*n]", alias: x}
  wide:
    <<: *pair
    args:
      x: {type: "in float32[n]", align: 16}
      y: {type: "out float32[n]", align: 16}
  strides:
    source: k.cu
    args:
      x: in strided float32[*rows, cols]
      y: out strided float32[*rows, cols]
      row: int64 := stride(x, 0)
      col: int64 := stride(y, 1)
    launch: *launch
"""


def test_each_dtype_runs_its_own_variant(ops, driver, zeros):
    for dtype in ("float16", "float32", "float16"):
        ops.add(zeros(3, dtype), zeros(3, dtype))
        assert driver.last.ran(ops.lookup("add", (9, 0), T=dtype))


def test_wrong_dtype_is_refused_with_those_that_would_do(ops, zeros, refused):
    with refused("add", "'x'", "int32", "float16", "float32"):
        ops.add(zeros(3, "int32"), zeros(3, "int32"))
    with refused("'y'", "float16", "float32"):
        ops.add(zeros(3), zeros(3, "float16"))
    with refused("'z'", "bfloat16"):
        ops.add(zeros(3, "float16"), zeros(3, "float16"), z=zeros(3, "bfloat16"))


@pytest.mark.parametrize(
    ("shapes", "words"),
    [
        ([(2, 1024), (2, 512), (2, 1024)], ["'y' has cols=512", "'x' has cols=1024"]),
        ([(2, 8), (2, 8), (2, 7)], ["'z'", "cols=7"]),
        ([(2, 3, 8), (3, 2, 8), (2, 3, 8)], ["'y'", "'x'", "rows"]),
        ([(2, 3, 8), (2, 3, 8), (6, 8)], ["'z'", "rows"]),
        ([(1, 8), (8,), (1, 8)], ["'y'"]),
        ([(), (), ()], ["'x'", "dimension"]),
    ],
)
def test_sizes_that_disagree_are_refused(ops, zeros, refused, shapes, words):
    x, y, z = map(zeros, shapes)
    with refused(*words):
        ops.add(x, y, z=z)


def test_size_expression_is_checked(ops, driver, zeros, refused):
    ops.offsets(zeros(5), zeros((4, 3)))
    assert len(driver.launches) == 1
    with refused("'x'", "n + 1", 4, 5):
        ops.offsets(zeros(4), zeros((4, 3)))
    with refused("'y'", 2, 3):
        ops.offsets(zeros(5), zeros((4, 2)))
    with refused("'y'", "dimension"):
        ops.offsets(zeros(5), zeros(12))


def test_name_used_twice_in_one_array_is_one_size(ops, zeros, refused):
    assert ops.square(zeros((3, 3))).host.shape == (6,)
    with refused("'x'", 3, 4):
        ops.square(zeros((3, 4)))


def test_rank_zero_takes_no_other_rank(ops, zeros, refused):
    assert ops.single(zeros(())).host.shape == ()
    with refused("'x'"):
        ops.single(zeros(1))


def test_starred_group_may_stand_anywhere_and_be_empty(ops, zeros):
    assert ops.middle(zeros((2, 3, 4, 5))).host.shape == (5, 3, 4)
    assert ops.middle(zeros((2, 5))).host.shape == (5,)


def test_unchecked_shape_takes_any_rank(ops, driver, zeros, refused):
    for shape in [(), (3,), (1,) * 20]:
        ops.untyped(zeros(shape))
    assert len(driver.launches) == 3
    with refused("'x'", "contiguous"):
        ops.untyped(zeros(6)[::2])


@pytest.mark.parametrize(
    "change",
    [
        lambda a: a[:4].T[:4],
        lambda a: a[:4, ::2],
        lambda a: a[:4, :4],
        lambda a: a.reshape(-1, 4)[3::-1],
        lambda a: as_strided(a, (4, 4), (0, 4)),
    ],
    ids=["transposed", "stepped", "padded", "reversed", "broadcast"],
)
def test_view_that_is_not_contiguous_is_refused_by_name(ops, zeros, refused, change):
    x, view = zeros((4, 4)), zeros((8, 8)).view(change)
    with refused("'y'", "contiguous"):
        ops.add(x, view)
    with refused("'z'", "contiguous" if all(view.host.strides) else "broadcast"):
        ops.add(x, x, z=view)


def test_stride_of_a_single_element_does_not_matter(ops, driver, zeros):
    row = zeros((4, 4)).view(lambda a: as_strided(a[1], (1, 4), (400, 4)))
    ops.add(row, row)
    assert driver.last.pointer(0) == row.address


def test_strided_array_passes_its_strides_in_elements(ops, driver, zeros):
    x, y = zeros((8, 10))[::-2, :3], zeros((3, 4)).view(np.transpose)
    ops.strides(x, y=y)
    assert (driver.last.pointer(0), driver.last.scalar(2, "i8"), driver.last.scalar(3, "i8")) == (x.address, -20, 4)
    ops.strides(x)
    assert driver.last.scalar(3, "i8") == 1


def test_starred_group_must_have_one_stride(ops, driver, zeros, refused):
    ops.strides(zeros((2, 3, 10))[:, :, :4])
    assert driver.last.scalar(2, "i8") == 10
    with refused("'x'", "stride"):
        ops.strides(zeros((2, 3, 10))[:, :2])


def test_align_refuses_a_slice_that_breaks_it(ops, driver, zeros, refused):
    x = zeros(16)
    ops.wide(x[4:8])
    assert len(driver.launches) == 1
    with refused("'x'", 16):
        ops.wide(x[1:5])
    with refused("'y'", 16):
        ops.wide(x[:4], y=x[10:14])


def test_read_only_array_is_read_but_is_no_destination(ops, driver, zeros, refused):
    x = zeros(4).read_only()
    ops.add(x, x)
    assert len(driver.launches) == 1
    with refused("'z'", "read-only"):
        ops.add(x, x, z=zeros(4).read_only())
    with refused("'y'", "read-only"):
        ops.offsets(zeros(2), zeros((1, 3)).read_only())


def test_written_array_may_not_overlap_another(ops, driver, zeros, refused):
    base, other = zeros(12), zeros(4)
    for start in (1, 4, 7):
        with refused("'z'", "'y'", "overlap"):
            ops.add(other, base[4:8], z=base[start : start + 4])
    for start in (0, 8):
        ops.add(other, base[4:8], z=base[start : start + 4])
    assert len(driver.launches) == 2


def test_alias_allows_the_same_elements_and_no_shift(ops, zeros, refused):
    x = zeros(8)
    assert ops.in_place(x, y=x) is x
    with refused("'y'", "'x'", "overlap"):
        ops.in_place(x[:4], y=x[1:5])


def test_written_array_may_not_overlap_itself(ops, zeros, refused):
    broadcast = zeros(4).view(lambda a: as_strided(a, (3, 4), (0, 4)))
    assert ops.strides(broadcast).host.shape == (3, 4)
    with refused("'y'"):
        ops.strides(zeros((3, 4)), y=broadcast)


def test_strided_views_that_share_an_element_never_pass(ops, driver, zeros):
    base = zeros((4, 6))
    rows, cols = [np.s_[:2], np.s_[1:3], np.s_[2:], np.s_[::2], np.s_[:1:-1]], [np.s_[:3], np.s_[2:5], np.s_[1::2]]
    views = [base[index] for index in itertools.product(rows, cols)]
    for x, y in itertools.product(views, views):
        if np.shares_memory(x.host, y.host):
            with pytest.raises(ArgumentError, match="overlap"):
                ops.strides(x, y=y)
    assert driver.launches == []


def test_halves_of_each_row_do_not_overlap(ops, driver, zeros):
    base = zeros((4, 6))
    ops.strides(base[:, :3], y=base[:, 3:])
    assert len(driver.launches) == 1


@pytest.mark.parametrize("shape", [(0,), (0, 5), (5, 0), (2, 0, 5)])
def test_no_elements_launch_nothing_and_raise_nothing(ops, driver, zeros, shape):
    x = zeros(shape)
    assert ops.add(x, x).host.shape == shape
    assert ops.add(x, x, z=x) is x
    assert driver.launches == []


def test_empty_arrays_are_still_checked(ops, zeros, refused):
    with refused("'y'", "cols"):
        ops.add(zeros((0, 5)), zeros((0, 4)))
