"""Structs by value and field by field, and layouts. ctypes, which follows the C ABI, says where the fields are."""

from ctypes import BigEndianStructure, c_double, c_float, c_int, c_int8, c_uint16, c_uint32, c_uint64, c_void_p

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from tests.support.structs import Layout, structure

SOURCE = """
#include <cuda_fp16.h>
#include <rtcbuild/layout.cuh>
struct Plain { signed char tag; double scale; int count; };
__global__ void by_value(char first, Plain p, short last) {}
struct Pages { unsigned pages; const float* data; };
struct Params { signed char tag; const float* q; Pages kv; int unlisted; int dims[2]; float scale; float* o; };
__global__ void by_field(Params p) {}
struct Large { char bytes[30000]; };
__global__ void large(Large p, int last) {}
__global__ void walk(const float* x, rtcbuild::Layout lx) {}
struct Range { float low, high; };
template <class T> struct Settings { T gain; unsigned mask; Range ranges[2]; float2 step; __half eps; const int* map; };
template <class T> __global__ void configure(Settings<T> s) {}
__global__ void shift(float3 by) {}
class Sealed { int count; float* data; };
__global__ void sealed(Sealed s) {}
"""
SPEC = """
archs: [sm_90]
x-launch: &launch {grid: 1, block: 1}
kernels:
  by_value:
    source: k.cu
    args: {first: int8, p: struct, last: int16}
    launch: *launch
  raw: {source: k.cu, entry: by_value, launch: *launch}
  by_field:
    source: k.cu
    args:
      p:
        struct:
          q: in float32[b, d]
          kv.data: in optional float32[n, d]
          kv.pages: uint32 := b * 2
          dims[1]: int32 := d
          scale: float32 = 0.5
          tag: int8
          o: out float32[b, d]
    launch: *launch
  large:
    source: k.cu
    args: {p: struct, last: int32}
    launch: *launch
  configure:
    source: k.cu
    entry: configure<{{ T }}>
    dtypes: [float32, int32]
    args: {s: struct}
    launch: *launch
  shift: {source: k.cu, launch: *launch}
  sealed:
    source: k.cu
    args: {s: {struct: {count: int32, data: "inout float32[count]"}}}
    launch: *launch
  walk:
    source: k.cu
    args:
      x: in strided float32[*n]
      lx: layout := x
    launch: *launch
"""


Plain = structure(tag=c_int8, scale=c_double, count=c_int)
Pages = structure(pages=c_uint32, data=c_uint64)
Params = structure(tag=c_int8, q=c_uint64, kv=Pages, unlisted=c_int, dims=c_int * 2, scale=c_float, o=c_uint64)
PLAIN = Plain(-3, 0.25, 7)
RECORD = np.frombuffer(PLAIN, np.dtype([("tag", "i1"), ("scale", "f8"), ("count", "i4")], align=True))


@pytest.mark.parametrize(
    "value",
    [PLAIN, bytes(PLAIN), bytearray(PLAIN), RECORD[0], RECORD.reshape(())],
    ids=["ctypes", "bytes", "bytearray", "record", "array"],
)
def test_struct_by_value_arrives_whole(ops, driver, value):
    ops.by_value(1, value, 2)
    ops.raw(1, value, 2)
    assert [launch.parameters for launch in driver.launches] == [(b"\1", bytes(PLAIN), b"\2\0")] * 2


def test_struct_of_another_size_is_refused_with_both_sizes(ops, refused):
    packed = np.zeros((), [("tag", "i1"), ("scale", "f8"), ("count", "i4")])
    with refused("'p'", 13, 24):
        ops.by_value(1, packed, 2)
    with refused("'p'", 25, 24):
        ops.by_value(1, bytes(25), 2)


def as_ctypes(**changes):
    pair = structure(low=c_float, high=c_float)
    fields = {"gain": c_float, "mask": c_uint32, "ranges": pair * 2, "step": c_float * 2, "eps": c_uint16}
    return structure(**{**fields, "map": c_void_p, **changes})()


def as_record(**changes):
    pairs = np.dtype(([("low", "f4"), ("high", "f4")], 2))
    fields = {"gain": "f4", "mask": "u4", "ranges": pairs, "step": "c8", "eps": "f2", "map": "u8", **changes}
    return np.zeros((), np.dtype(list(fields.items()), align=True))


@pytest.mark.parametrize(
    "value",
    [
        as_ctypes(),
        as_ctypes(mask=c_int, map=c_uint64),
        as_ctypes(ranges=structure(least=c_float, most=c_float) * 2),
        as_record(),
        as_record(ranges=("f4", (2, 2)), step="V8", map="i8")[()],
        np.zeros(48, "u1"),
    ],
    ids=["ctypes", "other sign", "other names", "record", "flattened", "bytes"],
)
def test_fields_that_the_kernel_reads_as_they_were_meant_are_taken(ops, driver, value):
    ops.configure(value, T="float32")
    assert driver.last.parameters == (bytes(48),)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (as_ctypes(gain=c_int), "int32 gain at byte 0"),
        (as_ctypes(map=c_double), "float64 map"),
        (as_ctypes(ranges=structure(high=c_float, low=c_float) * 2), "ranges[0].high at byte 8"),
        (as_ctypes(step=structure(y=c_float, x=c_float)), "step.y"),
        (type("Big", (BigEndianStructure,), {"_fields_": [("all", c_float * 12)]})(), "big-endian"),
        (as_record(ranges=([("low", "f4"), ("high", "i4")], 2)), "int32 ranges[0].high"),
        (as_record(ranges=("f8", 2)), "float64 ranges[0]"),
        (as_record(eps="u2"), "uint16 eps"),
        (np.zeros(12, "f4"), "uint32 mask at 4"),
    ],
)
def test_other_fields_of_the_same_size_are_refused(ops, refused, value, words):
    with refused("configure(): 's'", words):
        ops.configure(value, T="float32")


def test_fields_are_those_of_the_variant_that_runs(ops, refused):
    ops.configure(as_record(gain="i4"), T="int32")
    with refused("'s'", "float32 gain at 0"):
        ops.configure(as_record(gain="i4"), T="float32")


def test_field_of_the_other_sign_is_refused_only_where_its_value_would_change(ops, refused):
    value = as_record(mask="i4")
    ops.configure(value, T="float32")
    value["mask"] = -1
    with refused("'s'", "mask", "sign"):
        ops.configure(value, T="float32")


def test_kernel_without_args_checks_fields_too(ops, driver, refused):
    ops.shift(np.float32([1, 2, 3]))
    assert driver.last.parameters == (np.float32([1, 2, 3]).tobytes(),)
    with refused("'by'", "float32 x"):
        ops.shift(np.int32([1, 2, 3]))
    with refused("'p'", "float64 scale"):
        ops.raw(1, structure(tag=c_int8, scale=c_uint64, count=c_int)(), 2)


def test_private_fields_can_be_listed(ops, driver, zeros):
    data = zeros(5)
    ops.sealed(data)
    assert driver.last.parameters == (bytes(structure(count=c_int, data=c_uint64)(5, data.address)),)


def test_what_is_no_struct_is_refused(ops, zeros, refused):
    for value in (24, None, "x" * 24, zeros(6), {"tag": 1}):
        with refused("'p'"):
            ops.by_value(1, value, 2)


def test_parameters_may_fill_the_whole_parameter_space(ops, driver):
    data = np.random.default_rng(0).bytes(30000)
    ops.large(data, 5)
    assert (driver.last.parameters[0], driver.last.scalar(1, "i4")) == (data, 5)


def test_fields_are_arguments_and_the_rest_of_the_struct_is_zero(ops, driver, zeros):
    q, data = zeros((3, 5)), zeros((9, 5))
    o = ops.by_field(q, -2, data, scale=1.5)
    expected = Params(tag=-2, q=q.address, kv=Pages(6, data.address), dims=(0, 5), scale=1.5, o=o.address)
    assert driver.last.parameters == (bytes(expected),)
    ops.by_field(q=q, tag=0, o=o)
    assert driver.last.parameters == (bytes(Params(q=q.address, kv=Pages(6), dims=(0, 5), scale=0.5, o=o.address)),)


def test_fields_are_checked_like_any_argument(ops, zeros, refused):
    q = zeros((3, 5))
    with refused("'data'", "d=4"):
        ops.by_field(q, 0, zeros((9, 4)))
    with refused("'tag'", 127):
        ops.by_field(q, 128)
    with refused("'o'", "overlap"):
        ops.by_field(q, 0, o=q)


def offset(layout, index):
    """Follow rtcbuild/layout.cuh."""
    at = 0
    for dim in range(layout.rank - 1, 0, -1):
        outer = ((index * layout.multiplier[dim] >> 64) + index) >> layout.shift[dim]
        at += (index - outer * layout.shape[dim]) * layout.stride[dim]
        index = outer
    return at + index * layout.stride[0]


@pytest.mark.parametrize(
    "change",
    [
        lambda a: a,
        lambda a: a.transpose(2, 0, 1),
        lambda a: a[::-1, 1:, ::3],
        lambda a: as_strided(a, (3, 1, 7), (0, 4000, 8)),
        lambda a: a[1, 2, 3, ...],
        lambda a: a.reshape([2] * 10).swapaxes(0, 1),
    ],
    ids=["contiguous", "permuted", "stepped", "broadcast", "rank 0", "rank 10"],
)
def test_layout_finds_every_element_of_a_view(ops, driver, library, change):
    base = library.of(driver, np.arange(1024).reshape(4, 16, 16), "float32")
    view = base.view(change)
    ops.walk(view)
    layout, start = Layout.from_buffer_copy(driver.last.parameters[1]), (driver.last.pointer(0) - base.address) // 4
    assert (layout.size, bool(layout.contiguous)) == (view.host.size, view.host.flags.c_contiguous)
    assert [start + offset(layout, index) for index in range(layout.size)] == view.host.ravel().tolist()


@pytest.mark.parametrize("divisor", [1, 3, 7, 641, 4096, 2**31 - 1, 2**32 + 1, 10**15 + 37])
def test_layouts_division_is_exact_for_the_largest_indices(ops, driver, zeros, divisor):
    ops.walk(zeros(2).view(lambda a: as_strided(a, (2, divisor), (4, 0))))
    layout = Layout.from_buffer_copy(driver.last.parameters[1])
    multiplier, shift = layout.multiplier[1], layout.shift[1]
    for bits, factor in [(64, multiplier), (32, (multiplier >> 32) + 1)][: 1 + (divisor < 2**31)]:
        top = 2 ** (bits - 1) - 1
        for index in (0, divisor - 1, divisor, top, top // divisor * divisor, top // divisor * divisor - 1):
            assert ((index * factor >> bits) + index) >> shift == index // divisor


def test_view_that_no_layout_can_describe_is_refused(ops, zeros, refused):
    with refused("'x'", 8):
        ops.walk(zeros([2] * 10).view(np.transpose))
