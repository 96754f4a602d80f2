"""The examples give their references' results, and compute-sanitizer finds nothing in them."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

import rtcbuild
from tests.support.projects import EXAMPLES, run, succeeded

NAMES = sorted(path.parent.name for path in EXAMPLES.glob("*/run.py"))
STRAY_WRITE = """
import numpy, rtcbuild
kernel = rtcbuild.compile("__global__ void stray(int* x) { x[100000000] = 1; }", "stray")
kernel(numpy.zeros(1, "int32"), grid=1, block=1)
"""


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    return shutil.copytree(
        EXAMPLES, tmp_path_factory.mktemp("gpu") / "examples", ignore=shutil.ignore_patterns("build")
    )


def run_together(commands):
    with ThreadPoolExecutor(len(commands)) as pool:
        return dict(zip(commands, pool.map(lambda command: run(*command, timeout=120), commands.values()), strict=True))


@pytest.fixture(scope="module")
def plain_runs(examples):
    return run_together({name: [sys.executable, examples / name / "run.py"] for name in NAMES})


@pytest.fixture(scope="module")
def sanitized_runs(examples, plain_runs):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")
    options = ["--error-exitcode=9", "--target-processes=application-only", "--print-limit=3"]
    python = ["compute-sanitizer", *options, sys.executable]
    commands = {name: [*python, examples / name / "run.py"] for name in NAMES}
    runs = run_together({**commands, "stray": [*python, "-c", STRAY_WRITE]})
    if "Device not supported" in runs["stray"].stdout:
        pytest.skip("compute-sanitizer does not support this device")
    return runs


def check(runs, name, capability):
    if capability < ((9, 0) if "hopper" in name else (8, 0)):
        pytest.skip("needs a newer GPU")
    output = succeeded(runs[name])
    assert "All results match" in output
    return output


@pytest.mark.parametrize("name", NAMES)
def test_example_matches_its_reference(plain_runs, name, capability):
    check(plain_runs, name, capability)


@pytest.mark.parametrize("name", NAMES)
def test_example_makes_no_bad_access_or_driver_call(sanitized_runs, name, capability):
    assert "ERROR SUMMARY: 0 errors" in check(sanitized_runs, name, capability)


def test_the_sanitizer_would_notice_a_stray_write(sanitized_runs):
    assert "Invalid __global__ write" in sanitized_runs["stray"].stdout


def test_matmul_runs_tma_on_hopper_and_the_plain_kernel_for_an_awkward_shape(plain_runs, capability):
    if capability != (9, 0):
        pytest.skip("needs a Hopper GPU")
    output = succeeded(plain_runs["05_matmul"])
    assert output.count("k = 1000 runs <Image matmul_tma") == 2
    assert "k = 999 runs <Image matmul_plain" in output


@pytest.fixture(scope="module")
def first(examples):
    return rtcbuild.load(rtcbuild.build(examples / "01_first" / "kernels.yaml"))


def random(shape, dtype):
    return np.random.default_rng().integers(-10, 10, shape).astype(dtype)  # Small integers are exact in every dtype.


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32, np.float64])
def test_first_axpy(first, dtype):
    x, y = random((3, 3_000_001), dtype), random((3, 3_000_001), dtype)
    expected = 0.5 * x.astype(np.float32) + y.astype(np.float32)
    first.axpy(0.5, x, y)
    assert np.array_equal(y.astype(np.float32), expected)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("size", [4096, 4099])
def test_first_binary(first, dtype, size):
    x, y = random(size, dtype), random(size, dtype)
    assert_array_equal(first.binary(x, y, op="add"), x + y)
    assert_array_equal(first.binary(x, y, op="mul"), x * y)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("tile", [32, 16])
def test_first_transpose(first, dtype, tile):
    x = random((100, 77), dtype)
    assert_array_equal(first.transpose.select(TILE=tile)(x), x.T)


def test_first_fill(first):
    x = np.zeros(1000, np.float32)
    first.fill(x, 1.5, len(x), grid=4, block=256)
    assert_allclose(x, 1.5)
