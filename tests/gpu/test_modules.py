"""The entries of a whole file run, each by its own signature."""

import numpy as np
import pytest

import rtcbuild
from tests.support.projects import make_project

SOURCE = """
    __device__ int calls;
    #define ADD(T, N) extern "C" __global__ void add_##T##_##N(T* x, T v) { x[threadIdx.x] += v + N; calls = N; }
    ADD(int, 1) ADD(float, 2) ADD(double, 3)
    namespace ops { static __global__ void last(int* y) { *y = calls; } }
    """
SPEC = """
    archs: [native]
    modules: {source: k.cu, launch: {grid: 1, block: 4}}
    kernels:
      last: {args: {y: "out int32[1]"}}
    """


@pytest.mark.parametrize("route", ["built", "jit"])
def test_entries_run_and_share_their_files_variables(tmp_path, route):
    project = make_project(tmp_path, SPEC, {"k.cu": SOURCE})
    with rtcbuild.jit(project.spec) if route == "jit" else rtcbuild.load(project.build()) as ops:
        for name, dtype, step in [("add_int_1", "i4", 1), ("add_float_2", "f4", 2), ("add_double_3", "f8", 3)]:
            x, y = np.arange(4, dtype=dtype), np.zeros(1, "i4")
            ops[name](x, 10)
            ops.last(y=y)
            assert (x.tolist(), y.item()) == ([n + 10 + step for n in range(4)], step)
