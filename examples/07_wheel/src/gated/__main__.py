"""Checks the kernel against NumPy: `python -m gated`."""

import numpy as np

from gated import swiglu

x = np.random.default_rng(0).standard_normal((3, 5, 200), np.float32)
gate, up = np.split(x, 2, axis=-1)
np.testing.assert_allclose(swiglu(x), gate / (1 + np.exp(-gate)) * up, rtol=1e-5, atol=1e-6)
print("swiglu agrees with NumPy")
