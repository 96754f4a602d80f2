"""Arguments beyond arrays and numbers: structs, layouts, constant memory, complex and 8-bit floats."""

from pathlib import Path

import numpy as np
from ml_dtypes import float8_e4m3fn
from numpy.testing import assert_allclose, assert_array_equal

import rtcbuild

ops = rtcbuild.load(rtcbuild.build(Path(__file__).with_name("kernels.yaml")))
x = np.random.default_rng(0).standard_normal((30, 200), np.float32)

# align=True pads the record as C++ pads the struct. Any other size is refused.
Rescale = np.dtype([("gain", np.float32), ("offset", np.float64), ("limit", np.int32)], align=True)
assert_allclose(ops.rescale(x, np.array((2, 0.5, 3), Rescale)), np.minimum(x * 2 + 0.5, 3), atol=1e-6)

# A struct's fields are called by the last part of their names.
picked = ops.gather(data=x, ids=np.array([7, 0, 99], np.int32))
assert_array_equal(picked, [x[7], x[0], np.zeros(200)])

# Every other column, transposed, and repeated three times, with no copy before the kernel's own.
view = rtcbuild.to_device(x).view(shape=(3, 100, 30), strides=(0, 2, 200))
assert_array_equal(ops.densify(view).numpy(), np.broadcast_to(x[:, ::2].T, (3, 100, 30)))

coefficients = np.array([0.5, -1, 0, 2], np.float32)
assert_allclose(ops.cubic(x, coefficients), np.polyval(coefficients, x), rtol=1e-5, atol=1e-5)

z = x.view(np.complex64).copy()
expected = z * (0.6 + 0.8j)
ops.scale(0.6 + 0.8j, z, y=z)
assert_allclose(z, expected, atol=1e-5)

small = x.astype(float8_e4m3fn)
expected = (small.astype(np.float32) * 0.75).astype(float8_e4m3fn)
assert_array_equal(ops.scale(0.75, small).astype(np.float32), expected.astype(np.float32))

print("All results match NumPy's.")
