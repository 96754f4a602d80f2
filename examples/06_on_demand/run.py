"""Compiling when a kernel is first called: a spec that links two sources, and a kernel in a string."""

from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import rtcbuild

ops = rtcbuild.jit(Path(__file__).with_name("kernels.yaml"))

# The spec does not list 13. The first run compiles it, and later runs find it in the cache.
for cols in (4, 13):
    x = np.random.default_rng(0).standard_normal((1000, cols), np.float32)
    assert_allclose(ops.row_sum(x), (x / (1 + np.exp(-x))).sum(axis=1), atol=1e-5)

SOURCE = """
__global__ void ramp(int* y, int step, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = i * step;
}
"""

# With no spec, the call follows the compiled signature, and is checked against it.
ramp = rtcbuild.compile(SOURCE, "ramp")
y = np.zeros(1000, np.int32)
ramp(y, 3, len(y), grid=4, block=256)
assert_array_equal(y, np.arange(1000) * 3)

print("All results match NumPy's.")
