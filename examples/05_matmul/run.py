"""One name for two matrix products: TMA and wgmma on Hopper, and a plain kernel for other GPUs and awkward shapes."""

from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose

import rtcbuild

ops = rtcbuild.load(rtcbuild.build(Path(__file__).with_name("kernels.yaml")))
random = np.random.default_rng(0)

# TMA needs each row to start at a multiple of 16 bytes, which k = 999 breaks.
for dtype, k in [(np.float16, 1000), (bfloat16, 1000), (np.float16, 999)]:
    a, b = (random.standard_normal((rows, k)).astype(dtype) for rows in (200, 333))
    assert_allclose(ops.matmul(a, b), a.astype(np.float64) @ b.astype(np.float64).T, atol=5e-3)

    plan = ops.matmul.explain(a, b)
    print(f"k = {k} runs {plan.image} with {plan.shared} bytes of dynamic shared memory")
    for name, reason in plan.passed_over:
        print(f"  not {name}: {reason}")

print("All results match NumPy's.")
