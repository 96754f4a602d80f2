"""A matrix product that is one launch or two, as its shape asks."""

from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import rtcbuild

ops = rtcbuild.load(rtcbuild.build(Path(__file__).with_name("kernels.yaml")))
random = np.random.default_rng(0)

for m, n, k in ((33, 20, 50_001), (500, 300, 100)):
    a, b = random.random((m, k), np.float32), random.random((k, n), np.float32)
    assert_allclose(ops.matmul(a, b), a.astype(np.float64) @ b, rtol=1e-4)
    plan = ops.matmul.explain(a, b)
    launches = " and ".join(f"{step.kernel} on a grid of {step.grid}" for step in plan.steps)
    print(f"{m} x {k} times {k} x {n}: {launches}, with {plan.scratch_bytes:,} bytes of scratch")

print("All results match NumPy's.")
