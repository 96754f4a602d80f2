"""Triton's kernels from a bundle. Only the build imports Triton, and only in its workers."""

import runpy
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import rtcbuild

here = Path(__file__).parent
ops = rtcbuild.load(rtcbuild.build(here / "kernels.yaml"))
reference = runpy.run_path(str(here / "reference.py"))
random = np.random.default_rng(0)

# A multiple of 16 gets the variant with vector loads, and any other size the one without.
for cols in (2048, 781):
    x = random.standard_normal((3, 5, cols)).astype(np.float32)
    assert_allclose(ops.softmax(x), reference["softmax"](x), rtol=1e-5)
    print(f"cols = {cols} runs {ops.softmax.explain(x).image}")

a, b = (random.standard_normal(shape).astype(np.float16) for shape in [(200, 96), (96, 96)])
for right in (b, b.T):
    assert_allclose(ops.matmul(a, right), a.astype(np.float64) @ right.astype(np.float64), rtol=2e-3, atol=1e-2)

print("All results match NumPy's.")
