"""Expressions whose result is a float, from a spec to the bytes that the kernel gets."""

import json
import math
import random
import re
import struct

import numpy as np
import pytest

import rtcbuild
from tests.support.projects import make_project

SOURCE = "template <class T> __global__ void one(T value) {}"
TEXTS = {
    "root": "sqrt(x)",
    "logarithm": "log2(x)",
    "power": "exp2(x)",
    "ratio": "x / n",
    "square": "x * x",
    "mixed": "(n // 2 + 0.5) * -x - y / (N + abs(x))",
    "clamped": "max(min(x, n, 2.5), -y)",
    "chosen": "x if x > y else 1 / n if n else 0.25",
    "compared": "(x == y) + 2 * (x != n) + 4 * (x <= y) + 8 * (x >= n) + 16 * (0 < x < 1) + 32.0",
    "shared": "scale * scale + scale",
    "correction": "1 - exp2(n * log2(y))",
    "fixed": "1 / sqrt(N) + log2(N * 0.5) - exp2(-N)",
}


def kernel(name, text, dtype="float64", more=""):
    return f"""
  {name}:
    source: one.cu
    entry: one<{{{{ {dtype} }}}}>
    params: {{N: 3}}
    let: {{scale: x / sqrt(abs(n) + 1)}}
    inputs: {{x: float64, n: int64 = 1, y: float32 = 0.75}}
    args: {{value: "{dtype} := {text}"}}
    launch: {{grid: 1, block: 1}}
    {more}
"""


def build(root, *kernels):
    return make_project(root, "archs: [sm_90]\nkernels:\n" + "".join(kernels), {"one.cu": SOURCE}).build()


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    kernels = [kernel(name, text) for name, text in TEXTS.items()]
    return build(tmp_path_factory.mktemp("reals"), *kernels, kernel("narrow", "x / n", "float32"))


@pytest.fixture
def value_of(driver, bundle):
    ops, arrived = rtcbuild.load(bundle), []

    def call(name, *args, dtype=np.float64, **keywords):
        driver.on_launch(lambda launch: arrived.append(launch.scalar(0, dtype)))
        ops[name](*args, **keywords)
        return arrived.pop()

    return call


def positive_doubles(count):
    rng = random.Random(3)
    anywhere = (struct.unpack("d", struct.pack("q", rng.randrange(1, 0x7FF << 52)))[0] for _ in range(count))
    near_squares = (math.nextafter(float(n * n), side) for n in range(1, 40) for side in (0, math.inf))
    return [5e-324, 2.0**-1022, 1.7976931348623157e308, *range(1, 200), *near_squares, *anywhere]


def test_square_root_is_correctly_rounded(driver, value_of):
    for x in [0.0, math.inf, *positive_doubles(3000)]:
        assert value_of("root", x) == math.sqrt(x), x


def test_logarithm_and_power_are_within_a_few_last_places_and_exact_for_powers_of_two(driver, value_of):
    rng = random.Random(4)
    for x in [*positive_doubles(500), *(rng.uniform(0.5, 2) for _ in range(1000))]:
        assert abs(value_of("logarithm", x) - math.log2(x)) <= 3 * math.ulp(math.log2(x)), x
    for x in (rng.uniform(-limit, min(limit, 1023.9)) for limit in (1, 30, 1074) for _ in range(400)):
        assert abs(value_of("power", x) - 2**x) <= 2 * math.ulp(2**x), x
    for n in (-1074, -1023, -1, 0, 1, 52, 1023):
        assert (value_of("power", n), value_of("logarithm", 2.0**n)) == (2.0**n, n)


@pytest.mark.parametrize("name", ["mixed", "clamped", "chosen", "compared", "shared", "correction", "fixed"])
def test_expression_reaches_the_kernel_as_python_evaluates_it(driver, value_of, name):
    rng, functions = random.Random(name), {"sqrt": math.sqrt, "log2": math.log2, "exp2": lambda power: 2.0**power}
    for _ in range(100):
        x, n = rng.choice((0.75, 2, rng.uniform(-3, 3))), rng.choice((0, 2, 7, 10**6))
        given = rng.choice(({}, {"y": rng.uniform(0.1, 1)}))
        values = {"x": x, "n": n, "y": 0.75, "N": 3, "scale": x / math.sqrt(n + 1), **given}
        assert value_of(name, x, n, **given) == pytest.approx(eval(TEXTS[name], functions, values), rel=1e-14)


def test_result_is_rounded_once_to_its_dtype(driver, value_of):
    assert value_of("narrow", 1, 3, dtype=np.float32) == np.float32(1 / 3)


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("ratio", (1, 0), "'x / n' divides by zero"),
        ("root", (-1,), "'sqrt(x)' takes the square root of a negative number"),
        ("logarithm", (0,), "not positive"),
        ("power", (1024,), "overflows float64"),
        ("power", (-1080,), "would become zero as float64"),
        ("square", (1e-200,), "would become zero as float64"),
        ("mixed", (math.nan,), "'x' is nan, and must be a real number"),
        ("correction", (0, 0, math.inf), "is not a number"),
        ("narrow", (1e40, 2), "'value' would be 5e+39 (from 'x / n'), and must be a real number from"),
        ("narrow", (1e-40, 10**9), "(float32) that is not so small that it would become zero"),
    ],
)
def test_result_that_cannot_be_had_is_refused(driver, value_of, name, args, message):
    with pytest.raises(rtcbuild.ArgumentError, match=re.escape(message)):
        value_of(name, *args)
    assert driver.launches == []


@pytest.mark.parametrize(
    ("text", "dtype", "more", "message"),
    [
        ("n / 2", "int32", "", "an integer is needed here; write '//'"),
        ("x", "float32", "when: scale > 1", "'scale' is a float, and an integer is needed here"),
        ("x", "float32", "require: x > 0", "only an expression whose result is a float"),
        ("x // 2", "float32", "", "only + - * and / take floats"),
        ("n ** -0.5", "float32", "", "use sqrt or exp2"),
        ("x * sqrt(2 - N)", "float32", "", "sqrt(-1.0) has no value"),
        ("1 / (N - 3)", "float32", "", "division by zero"),
        ("exp2(100 * N)", "float32", "", "must be a real number from"),
    ],
)
def test_float_where_it_cannot_be_fails_the_build(tmp_path, text, dtype, more, message):
    with pytest.raises(rtcbuild.Error, match=re.escape(message)):
        build(tmp_path, kernel("k", text, dtype, more))


@pytest.mark.parametrize(("text", "expected"), [("1 / sqrt(N)", 1), ("n if N > 2 else 0.5", 1), ("1 / n", 2)])
def test_only_floats_that_the_call_computes_need_format_2(tmp_path, text, expected):
    project = make_project(tmp_path, "archs: [sm_90]\nkernels:\n" + kernel("k", text), {"one.cu": SOURCE})
    assert json.loads(project.cli("inspect", project.build(), "--json").stdout)["format"] == expected
