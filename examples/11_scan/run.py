"""A running sum that takes three launches and scratch memory, called as one kernel."""

from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

import rtcbuild

ops = rtcbuild.load(rtcbuild.build(Path(__file__).with_name("kernels.yaml")))
random = np.random.default_rng(0)

for size in (300, 1_000_003):
    x = random.integers(-1000, 1000, size)
    assert_array_equal(ops.cumsum(x), np.cumsum(x))
    print(ops.cumsum.explain(x))

print("All results match NumPy's.")
