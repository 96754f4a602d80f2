"""How a call's positions and keywords meet the spec, and what it returns."""

import inspect
import pydoc

import numpy as np
import pytest

from rtcbuild import BundleError, Error

SOURCE = """
template <class T>
__global__ void norm(const T* x, const T* bias, T* y, float* mean, float eps, float gain, int cols) {}
__global__ void axpy(float alpha, const float* x, float* y, long long n) {}
__global__ void ramp(float* y, int n) {}
template <class T, class U> __global__ void cast(const T* x, U* y) {}
__global__ void raw(const float* x, float* y, void* any, int n) {}
__global__ void nothing(const int* info) {}
"""
SPEC = """
archs: [sm_90]
kernels:
  norm:
    doc: Normalises each row.
    source: k.cu
    entry: norm<{{ T }}>
    dtypes: [float16, float32]
    args:
      x: in T[*rows, cols]
      bias: in optional T[cols]
      y: out T[*rows, cols]
      mean: out optional float32[*rows]
      eps: float32 = 1e-5
      gain: float32
      cols: int32
    launch: {grid: rows, block: 32 + 32 * present(bias) + 64 * present(mean)}
  axpy: &axpy
    source: k.cu
    entry: axpy
    args:
      alpha: float32
      x: in float32[n]
      y: inout float32[n]
      n: int64
    launch: {grid: n, block: 32, shared: 16}
  reordered:
    <<: *axpy
    call: [y, x, alpha]
  close: *axpy
  ramp:
    source: k.cu
    inputs:
      step: int32 = 2
    args:
      y: out float32[n]
      n: int32
    launch: {grid: n * step, block: 1}
  cast:
    source: k.cu
    entry: cast<{{ T }}, {{ U }}>
    dtypes: {T: [float32, int8], U: {half: float16, wide: float64}}
    args:
      x: in T[n]
      y: out U[n]
    launch: {grid: n, block: 1}
  raw:
    source: k.cu
  nothing:
    source: k.cu
    args: {info: null}
    launch: {grid: 1, block: 1}
"""


def test_required_arguments_come_first_and_then_the_optional_ones(ops, driver, zeros):
    x, bias = zeros((2, 3, 5)), zeros(5)
    y, mean = ops.norm(x, 2.0, bias, 0.25)
    launch = driver.last
    assert [launch.pointer(i) for i in range(4)] == [x.address, bias.address, y.address, 0]
    assert (launch.scalar(4, "f4"), launch.scalar(5, "f4"), launch.scalar(6, "i4")) == (0.25, 2.0, 5)
    assert (launch.grid, launch.block, mean) == ((6, 1, 1), (64, 1, 1), None)


def test_any_argument_may_be_given_by_keyword(ops, driver, zeros):
    x, y, bias = zeros((2, 5)), zeros((2, 5)), zeros(5)
    ops.norm(x, 2.0, bias, 0.25, y=y)
    ops.norm(eps=0.25, y=y, bias=bias, gain=2.0, x=x)
    ops.norm(x, 2.0, y=y, **{"BIAS".lower(): bias, "EPS".lower(): 0.25})  # Names that Python has not interned.
    first, *others = driver.launches
    assert others == [first, first]


@pytest.mark.parametrize(("name", "shown"), [("T\0", r"T\x00"), ("\udc80", r"\udc80")])
def test_keyword_that_is_not_text_is_refused_by_name(ops, driver, zeros, refused, name, shown):
    with refused(shown):
        ops.norm(zeros((2, 5)), 1, **{name: 1})
    with refused(shown):
        ops.norm.select(**{name: "float32"})
    with refused(shown):
        ops.lookup("norm", (9, 0), **{name: "float32"})


def test_absent_optional_arguments_are_null_or_their_default(ops, driver, zeros):
    for given in ({}, {"bias": None, "mean": None}):
        ops.norm(zeros((2, 5)), 1, **given)
        launch = driver.last
        assert (launch.pointer(1), launch.pointer(3), launch.scalar(4, "f4")) == (0, 0, np.float32(1e-5))
        assert launch.block == (32, 1, 1)


def test_outputs_are_allocated_like_the_inputs(ops, driver, zeros, library):
    y, mean = ops.norm(zeros((2, 3, 5), "float16"), 1, mean=True)
    assert (type(y), y.host.shape, y.host.dtype) == (library, (2, 3, 5), "float16")
    assert (type(mean), mean.host.shape, mean.host.dtype) == (library, (2, 3), "float32")
    assert (driver.last.pointer(2), driver.last.pointer(3), driver.last.block[0]) == (y.address, mean.address, 96)


def test_given_outputs_are_returned_as_they_are(ops, zeros):
    y, mean = zeros((2, 5)), zeros(2)
    returned = ops.norm(zeros((2, 5)), 1, y=y, mean=mean)
    assert returned[0] is y
    assert returned[1] is mean


def test_optional_output_is_not_allocated_for_false(ops, zeros):
    assert ops.norm(zeros((2, 5)), 1, mean=False)[1] is None


def test_kernel_without_outputs_returns_none(ops, zeros):
    assert ops.axpy(1, zeros(4), zeros(4)) is None


def test_call_key_sets_the_order(ops, driver, zeros):
    x, y = zeros(4), zeros(4)
    ops.reordered(y, x, 3)
    assert (driver.last.scalar(0, "f4"), driver.last.pointer(1), driver.last.pointer(2)) == (3, x.address, y.address)


def test_dimension_that_no_input_binds_is_an_argument(ops, driver, zeros, refused):
    assert ops.ramp(7).shape == (7,)
    assert (driver.last.scalar(1, "i4"), driver.last.grid[0]) == (7, 14)
    ops.ramp(n=7, step=3, y=zeros(7))
    assert driver.last.grid[0] == 21
    with refused("'y'", 7, 8):
        ops.ramp(7, y=zeros(8))
    with refused("'n'"):
        ops.ramp()
    with refused(-1):
        ops.ramp(-1)


def test_null_argument_is_a_null_pointer(ops, driver):
    ops.nothing()
    assert driver.last.parameters == (bytes(8),)


def test_type_axis_comes_from_an_array_or_a_keyword(ops, driver, zeros, refused):
    x = zeros(4, "int8")
    assert ops.cast(x, U="wide").host.dtype == "float64"
    assert driver.last.ran(ops.lookup("cast", (9, 0), T="int8", U="wide"))
    ops.cast(x, y=zeros(4, "float16"))
    assert driver.last.ran(ops.lookup("cast", (9, 0), T="int8", U="half"))
    with refused("U", "half", "wide"):
        ops.cast(x)
    with refused("'y'", "float16"):
        ops.cast(x, y=zeros(4, "float16"), U="wide")
    with refused("'x'", "int8"):
        ops.cast(x, T="float32", U="wide")


@pytest.mark.parametrize("spelling", ["float16", "fp16", "half", np.float16, np.dtype("float16")], ids=repr)
def test_dtype_keyword_takes_the_usual_spellings(ops, driver, zeros, spelling):
    ops.norm.select(T=spelling)(zeros((1, 1), "float16"), 1)
    assert driver.last.ran(ops.lookup("norm", (9, 0), T="float16"))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda norm, x, y: norm(x), ["norm", "'gain'"]),
        (lambda norm, x, y: norm(gain=1), ["'x'"]),
        (lambda norm, x, y: norm(None, 1), ["'x'"]),
        (lambda norm, x, y: norm(x, None), ["'gain'"]),
        (lambda norm, x, y: norm(x, 1, None, 0.1, y), ["norm", "keyword"]),
        (lambda norm, x, y: norm(x, 1, x=x), ["'x'"]),
        (lambda norm, x, y: norm(x, 1, epsilon=1), ["'epsilon'", "eps"]),
        (lambda norm, x, y: norm(x, 1, cols=4), ["cols"]),
        (lambda norm, x, y: norm(1.5, 1), ["'x'", "array"]),
        (lambda norm, x, y: norm([[1.0]], 1), ["'x'", "list"]),
        (lambda norm, x, y: norm(x, y), ["'gain'"]),
        (lambda norm, x, y: norm(x, "1"), ["'gain'", "str"]),
        (lambda norm, x, y: norm(x, 1, bias=True), ["'bias'"]),
        (lambda norm, x, y: norm(x, 1, y=3), ["'y'"]),
        (lambda norm, x, y: norm(x, 1, stream="main"), ["stream"]),
        (lambda norm, x, y: norm(x, 1, grid=(1, 2, 3, 4)), ["grid"]),
        (lambda norm, x, y: norm(x, 1, grid=()), ["grid"]),
        (lambda norm, x, y: norm(x, 1, block=2.5), ["block"]),
        (lambda norm, x, y: norm(x, 1, shared="1"), ["shared"]),
    ],
)
def test_malformed_call_is_refused(ops, zeros, refused, call, words):
    with refused(*words):
        call(ops.norm, zeros((2, 5)), zeros((2, 5)))


def test_caller_may_override_each_part_of_the_launch(ops, driver, zeros):
    arguments = 1, zeros(4), zeros(4)
    for overrides in ({"grid": (2, 3)}, {"block": [4, 5, 6]}, {"shared": 0}, {"grid": np.int64(9)}, {"grid": None}, {}):
        ops.axpy(*arguments, **overrides)
    assert [(launch.grid, launch.block, launch.shared) for launch in driver.launches] == [
        ((2, 3, 1), (32, 1, 1), 16),
        ((4, 1, 1), (4, 5, 6), 16),
        ((4, 1, 1), (32, 1, 1), 0),
        ((9, 1, 1), (32, 1, 1), 16),
        ((4, 1, 1), (32, 1, 1), 16),
        ((4, 1, 1), (32, 1, 1), 16),
    ]


def test_without_args_the_compiled_signature_is_the_call(ops, driver, zeros):
    x, other = zeros((2, 3)), zeros(1, "int16")
    assert ops.raw(x.read_only(), x, other, 6, grid=(4, 4), block=256, shared=8) is None
    launch = driver.last
    assert [launch.pointer(i) for i in range(3)] == [x.address, x.address, other.address]
    assert (launch.scalar(3, "i4"), launch.grid, launch.block, launch.shared) == (6, (4, 4, 1), (256, 1, 1), 8)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (lambda x, wide: (wide, x, x, 1), ["float64", "float32"]),
        (lambda x, wide: (x[::2], x, x, 1), ["contiguous"]),
        (lambda x, wide: (x, x.read_only(), x, 1), ["read-only"]),
        (lambda x, wide: (x, None, x, 1), ["raw"]),
        (lambda x, wide: (x.address, x, x, 1), ["array"]),
        (lambda x, wide: (x, x, x, 2**31), [2**31]),
        (lambda x, wide: (x, x, x, 1.0), ["raw"]),
        (lambda x, wide: (x, x, x), ["raw"]),
        (lambda x, wide: (x, x, x, 1, 1), ["raw"]),
    ],
)
def test_without_args_the_checks_still_apply(ops, zeros, refused, arguments, words):
    with refused(*words):
        ops.raw(*arguments(zeros(4), zeros(4, "float64")), grid=1, block=1)


def test_without_a_launch_the_caller_is_asked_for_one(ops, zeros, refused):
    x = zeros(4)
    with refused("grid=", "block="):
        ops.raw(x, x, x, 1)
    with refused("block="):
        ops.raw(x, x, x, 1, grid=1)


def test_bundle_is_a_collection_of_kernels(ops):
    assert list(ops) == ["norm", "axpy", "reordered", "close", "ramp", "cast", "raw", "nothing"]
    assert (ops.name, len(ops), "norm" in ops, "nrom" in ops) == ("kernels", 8, True, False)
    assert ops["norm"] is ops.norm
    assert ops.norm.name == "norm"
    assert ops.norm
    assert dir(ops).count("norm") == 1


def test_unknown_kernel_is_met_with_the_nearest_name(ops):
    with pytest.raises(AttributeError, match="'nrom'.*norm"):
        ops.nrom  # noqa: B018
    with pytest.raises((KeyError, Error), match="'nrom'.*norm"):
        ops["nrom"]


def test_kernel_named_like_a_method_is_reached_by_subscript(ops, driver, zeros, refused):
    kernel = ops["close"]
    kernel(1, zeros(4), zeros(4))
    assert len(driver.launches) == 1
    ops.close()
    with refused("closed", error=BundleError):
        kernel(1, zeros(4), zeros(4))


def test_help_shows_the_call(ops):
    text = pydoc.render_doc(ops.norm, renderer=pydoc.plaintext)
    assert [word for word in ("Normalises each row.", "norm(x", "T[*rows, cols]", "float16") if word not in text] == []


def test_signature_has_outputs_as_keyword_only(ops):
    parameters = inspect.signature(ops.norm).parameters
    positional = [name for name, parameter in parameters.items() if parameter.kind == parameter.POSITIONAL_OR_KEYWORD]
    assert positional == ["x", "gain", "bias", "eps"]
    assert {parameters[name].kind for name in ("y", "mean", "stream")} == {inspect.Parameter.KEYWORD_ONLY}
    assert (parameters["eps"].default, parameters["bias"].default) == (1e-5, None)
