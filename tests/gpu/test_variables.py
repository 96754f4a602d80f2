"""Kernels see one variable if they have the same source text and options, and each its own if not."""

import numpy as np
import pytest

import rtcbuild
from tests.support.projects import make_project

SOURCE = """
    %s
    template <int K> __global__ void count(int* seen) { *seen = ++STATE; }
    template <class T> __global__ void fetch(T* seen) { *seen = STATE; }
    extern "C" __global__ void reset() { STATE = 0; }
    """
STATES = {
    "global": "__device__ int calls;\n#define STATE calls",
    "static local": "__device__ int& calls() { static int n; return n; }\n#define STATE calls()",
}
SPEC = """
    archs: [%s]
    x-call: &call {source: k.cu, args: {seen: "inout int32[1]"}, launch: {grid: 1, block: 1}}
    kernels:
      count: {<<: *call, entry: "count<{{ K }}>", params: {K: %s}}
      fetch: {<<: *call, entry: "fetch<{{ T }}>", dtypes: [int16, int32], args: {seen: "inout T[1]"}}
      reset: {source: k.cu, launch: {grid: 1, block: 1}}
      first: {<<: *call, entry: count<0>, defines: [FIRST]}
      second: {<<: *call, entry: count<0>, defines: [SECOND]}
    """


def seen(kernel, dtype=np.int32, **axes):
    out = np.full(1, -1, dtype)
    kernel(out, **axes)
    return out.item()


@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize(
    ("route", "arch"),
    [("built", "native"), ("built", "compute_80"), ("jit", "native")],
)
def test_variables_are_shared_by_source_and_options(tmp_path, state, route, arch):
    project = make_project(tmp_path, SPEC % (arch, list(range(20))), {"k.cu": SOURCE % STATES[state]})
    with rtcbuild.jit(project.spec) if route == "jit" else rtcbuild.load(project.build()) as ops:
        assert [seen(ops.count, K=k) for k in range(20)] == list(range(1, 21))
        assert seen(ops.fetch, np.int16) == 20
        # These two have the same machine code.
        assert [seen(kernel) for kernel in (ops.first, ops.first, ops.second)] == [1, 2, 1]
        ops.reset()
        assert (seen(ops.fetch), seen(ops.first)) == (0, 3)
