"""Scalars arrive in the kernel's own type, or are refused."""

import enum
import math
from decimal import Decimal
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import rtcbuild
from tests.support.arrays import DTYPES
from tests.support.projects import make_project

SOURCE = """
#include <cuda_bf16.h>
#include <cuda_fp16.h>
template <class T> __global__ void store(T value) {}
__global__ void untyped(float a, double b, __half c, __nv_bfloat16 d, int e, unsigned f, bool g, size_t h) {}
template <class T, class Acc> __global__ void accumulate(Acc alpha, const T* x) {}
__global__ void narrow(const float* x, signed char n, unsigned short twice, float as_float) {}
"""
SPEC = """
archs: [sm_90]
kernels:
  store:
    source: k.cu
    entry: store<{{ T }}>
    dtypes: [DTYPES]
    args: {value: T}
    launch: {grid: 1, block: 1}
  untyped:
    source: k.cu
    launch: {grid: 1, block: 1}
  accumulate:
    source: k.cu
    entry: accumulate<{{ T }}, {{ T.acc }}>
    dtypes: [float16, float64]
    args:
      alpha: T.acc
      x: in T[n]
    launch: {grid: 1, block: 1}
  narrow:
    source: k.cu
    inputs:
      less: int32 = 0
    args:
      x: in float32[n]
      n: int8
      twice: uint16 := 2 * n - less
      as_float: float32 := n
    launch: {grid: 1, block: 1}
""".replace("DTYPES", ", ".join(DTYPES))
INTEGERS = [dtype for dtype in DTYPES if "int" in dtype]
FLOATS = [dtype for dtype in DTYPES if "float" in dtype]


@pytest.fixture
def arrives(ops, driver):
    """Returns the bytes that the kernel gets for each value."""

    def launch(dtype, values):
        driver.forget()
        for value in values:
            ops.store(value, T=dtype)
        return b"".join(launch.parameters[0] for launch in driver.launches)

    return launch


def test_three_quarters_arrives_in_each_float_type_of_a_compiled_signature(ops, driver):
    ops.untyped(0.75, 0.75, 0.75, 0.75, -3, 3_000_000_000, True, 2**64 - 1)
    types = ["float32", "float64", "float16", "bfloat16", "int32", "uint32", "bool", "uint64"]
    values = [driver.last.scalar(position, dtype) for position, dtype in enumerate(types)]
    assert values == [0.75, 0.75, 0.75, 0.75, -3, 3_000_000_000, True, 2**64 - 1]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_arrives_up_to_the_ends_of_its_range(arrives, dtype):
    values = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1]
    assert arrives(dtype, values) == np.array(values, dtype).tobytes()


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_out_of_range_is_refused_with_the_range(ops, refused, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    for value in (low - 1, high + 1, 2**64 + 1, -(2**64), 10**400):
        with refused("'value'", low, high):
            ops.store(value, T=dtype)


@pytest.mark.parametrize("value", [2.5, 2.0, np.float32(2), np.float64(2), math.nan, 2j], ids=repr)
def test_float_for_an_integer_is_refused(ops, refused, value):
    with refused("'value'", "int32"):
        ops.store(value, T="int32")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_float_is_rounded_to_the_nearest_even(arrives, dtype):
    size = np.dtype(dtype).itemsize
    with np.errstate(invalid="ignore"):
        every = np.arange(1 << (8 * size - 1), dtype=f"u{size}").view(dtype).astype(np.float32)
    finite = every[np.isfinite(every)]
    at = np.unique(np.r_[:20, np.linspace(0, len(finite) - 2, 150).astype(int)])
    ties = finite[at] + (finite[at + 1] - finite[at]) / 2
    values = np.concatenate([finite[at], finite[-1:], ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), -ties])
    values = values[(values == 0) | (values.astype(dtype) != 0)]
    assert arrives(dtype, values.tolist()) == values.astype(dtype).tobytes()


@pytest.mark.parametrize("dtype", [*(name for name in FLOATS if name != "float64"), "complex64"])
def test_number_that_would_become_zero_is_refused(ops, arrives, refused, dtype):
    least = float(ml_dtypes.finfo(dtype).smallest_subnormal)
    assert arrives(dtype, [0.51 * least]) == np.array([least], dtype).tobytes()
    for value in [least / 2, -least / 2, 5e-324, *[complex(1, least / 2)] * ("complex" in dtype)]:
        with refused("'value'", "would become zero"):
            ops.store(value, T=dtype)


def test_exact_number_that_no_double_holds_is_refused(ops, refused):
    for value in (Fraction(1, 10**400), Decimal("1e-400")):
        with refused("'value'", "would become zero"):
            ops.store(value, T="float64")


def test_double_is_rounded_to_half_only_once(arrives):
    just_above_a_tie = 1 + 2**-11 + 2**-40
    assert arrives("float16", [just_above_a_tie]) == np.float16(1 + 2**-10).tobytes()


@pytest.mark.parametrize("dtype", FLOATS)
def test_special_floats_keep_their_meaning(arrives, dtype):
    values = [-0.0] if dtype == "float8_e4m3fn" else [-0.0, math.inf, -math.inf]
    assert arrives(dtype, values) == np.array(values, dtype).tobytes()
    assert np.isnan(np.frombuffer(arrives(dtype, [math.nan]), dtype))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("float16", 65520), ("float32", -1e39), ("float64", 10**400), ("float8_e4m3fn", math.inf)],
    ids=["float16", "float32", "float64", "float8"],
)
def test_number_that_a_float_type_cannot_hold_is_refused(ops, refused, dtype, value):
    with refused("'value'", dtype):
        ops.store(value, T=dtype)


def test_integer_serves_for_a_float(arrives):
    values = [3, -7, 2**63, 2**70, True]
    assert arrives("float64", values) == np.array([float(value) for value in values]).tobytes()


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_takes_any_number(arrives, dtype):
    values = [0.75 - 2j, 1.5, -3, np.complex64(1 + 2j)]
    assert arrives(dtype, values) == np.array(values, dtype).tobytes()


@pytest.mark.parametrize("value", [1 + 2j, np.complex64(1 + 2j)], ids=repr)
def test_complex_for_a_real_is_refused(ops, refused, value):
    with refused("'value'"):
        ops.store(value, T="float32")


def test_bool_takes_only_what_is_true_or_false(ops, arrives, refused):
    assert arrives("bool", [True, False, np.True_, 1, 0]) == bytes([1, 0, 1, 1, 0])
    for value in (2, 0.5, "yes"):
        with refused("'value'"):
            ops.store(value, T="bool")


def test_numpy_scalars_and_enums_are_numbers(arrives):
    mode = enum.IntEnum("Mode", {"FAST": 7}).FAST
    assert arrives("uint64", [np.int8(5), np.uint64(2**63 + 1), mode]) == np.uint64([5, 2**63 + 1, 7]).tobytes()
    values = [np.float16(0.5), np.float32(0.1), np.float64(0.1), ml_dtypes.bfloat16(1.5), np.int32(4)]
    assert arrives("float32", values) == np.float32([0.5, 0.1, 0.1, 1.5, 4]).tobytes()


def test_scalars_type_follows_the_arrays(ops, driver, zeros):
    for dtype, accumulator in [("float16", np.float32), ("float64", np.float64)]:
        ops.accumulate(0.1, zeros(1, dtype))
        assert driver.last.parameters[0] == accumulator(0.1).tobytes()


def test_computed_scalars_are_checked_like_given_ones(ops, driver, zeros, refused):
    ops.narrow(zeros(127))
    assert [driver.last.scalar(*field) for field in [(1, "i1"), (2, "u2"), (3, "f4")]] == [127, 254, 127.0]
    with refused("'n'", 128, 127):
        ops.narrow(zeros(128))
    with refused("'twice'", -1, 65535):
        ops.narrow(zeros(1), less=3)
    with refused("'twice'"):
        ops.narrow(zeros(1), twice=2)
    with refused("'less'", 2**31):
        ops.narrow(zeros(1), less=2**31)


def test_default_or_constant_that_would_become_zero_is_never_used(tmp_path, driver, refused):
    spec = "archs: [compute_75]\nkernels: {k: {source: k.cu, entry: 'k<{{ T }}>', dtypes: [float16, float32], %s}}"
    files = {"k.cu": "template <class T> __global__ void k(T eps) {}"}
    call = "launch: {grid: 1, block: 1}, args: {eps: T %s 1e-8}"
    kernel = rtcbuild.load(make_project(tmp_path / "default", spec % (call % "="), files).build()).k
    with refused("'eps'", "by default", "zero as float16"):
        kernel(T="float16")
    kernel(T="float32"), kernel(0.5, T="float16")
    assert [launch.parameters[0] for launch in driver.launches] == [np.float32(1e-8).tobytes(), b"\0\x38"]
    with pytest.raises(rtcbuild.SpecError, match=r"'eps' is 1e-08.*zero as float16"):
        make_project(tmp_path / "constant", spec % (call % ":="), files).build()
