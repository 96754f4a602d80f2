"""A PyTorch extension's source, built unchanged and called with no torch installed. It takes torch's tensors too."""

from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose

import rtcbuild

ops = rtcbuild.load(rtcbuild.build(Path(__file__).with_name("kernels.yaml")))
random = np.random.default_rng(0)

for dtype, tolerance in ((np.float16, 2e-3), (bfloat16, 2e-2), (np.float32, 1e-5)):
    x = random.standard_normal((4, 7, 3000)).astype(dtype)
    gate, value = np.split(x.astype(np.float64), 2, axis=-1)
    out = np.empty(gate.shape, dtype)
    ops.silu_and_mul(x, out=out)
    assert_allclose(out.astype(np.float64), gate / (1 + np.exp(-gate)) * value, rtol=tolerance, atol=1e-6)

print("All results match NumPy's.")
