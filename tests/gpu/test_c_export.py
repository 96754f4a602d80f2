"""Exported C on a real driver: the CMake example, and embedded PTX, constant memory and tensor maps."""

import ctypes
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rtcbuild
from rtcbuild.export.c import write_c
from tests.export.test_c_files import STRICT, build_example
from tests.support.needs import need
from tests.support.projects import EXAMPLES, run, succeeded

CALLS = """
#include "arguments.h"
#include "matmul.h"
const char *cubic(void *x, void *coefficients, void *y) {
  return arguments_cubic(rtcbuild_vector(x, RTCBUILD_FLOAT32, 1000), rtcbuild_vector(coefficients, RTCBUILD_FLOAT32, 4),
                         rtcbuild_vector(y, RTCBUILD_FLOAT32, 1000), NULL, NULL) ? arguments_error() : "";
}
const char *matmul(void *a, void *b, void *c, int k) {
  return matmul_matmul(rtcbuild_matrix(a, RTCBUILD_FLOAT16, 100, k), rtcbuild_matrix(b, RTCBUILD_FLOAT16, 70, k),
                       rtcbuild_matrix(c, RTCBUILD_FLOAT32, 100, 70), NULL, NULL) ? matmul_error() : "";
}
"""


@pytest.fixture(scope="module", autouse=True)
def recent_gpu(capability):
    need(capability >= (8, 0), "needs a newer GPU")


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    """Calls a function of CALLS with copies of two arrays, and returns its float32 output."""
    need(shutil.which("gcc"), "needs gcc")
    folder = tmp_path_factory.mktemp("c")
    write_c(rtcbuild.build(EXAMPLES / "02_arguments/kernels.yaml", output=folder / "a.rtcb", arch="compute_80"), folder)
    write_c(rtcbuild.build(EXAMPLES / "05_matmul/kernels.yaml", output=folder / "m.rtcb"), folder)
    (folder / "calls.c").write_text(CALLS)
    succeeded(run("gcc", *STRICT, "-shared", "-fPIC", *folder.glob("*.c"), "-o", folder / "calls.so"))
    library = ctypes.CDLL(str(folder / "calls.so"))

    def call(name, first, second, shape, *numbers):
        arrays = [rtcbuild.to_device(host) for host in (first, second, np.full(shape, np.nan, np.float32))]
        function = getattr(library, name)
        function.restype = ctypes.c_char_p
        assert function(*(ctypes.c_void_p(array.ptr) for array in arrays), *numbers) == b""
        rtcbuild.Device().synchronize()
        return arrays[-1].numpy()

    return call


def test_cmake_example_runs(tmp_path):
    example = build_example(tmp_path, "Ninja", "ninja", "nvcc")
    assert "All results match" in succeeded(run(example / "build/dot", timeout=60))


def test_embedded_ptx_reads_the_constant_memory_that_the_call_fills(call):
    x, coefficients = np.linspace(-2, 2, 1000, dtype=np.float32), np.array([0.5, -1, 0, 2], np.float32)
    assert_allclose(call("cubic", x, coefficients, 1000), np.polyval(coefficients, x), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("k", [128, 33], ids=["fit for a tensor map", "unfit"])
def test_one_of_gives_the_product(call, k):
    a, b = (np.random.default_rng(rows).integers(-4, 5, (rows, k)).astype(np.float16) for rows in (100, 70))
    assert_allclose(call("matmul", a, b, (100, 70), k), a.astype(np.float32) @ b.astype(np.float32).T)
