"""Clusters, overlapping launches and TMA. It needs a GPU of capability 9.0 or higher."""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

import rtcbuild

ops = rtcbuild.load(rtcbuild.build(Path(__file__).with_name("kernels.yaml")))
random = np.random.default_rng(0)

x = random.random((50, 2048), np.float32)
assert_array_equal(ops.mirror(x), x[:, ::-1])
x = random.random((50, 1024), np.float32)
assert_array_equal(ops.mirror_1024(x), x[:, ::-1])

there, back = rtcbuild.to_device(x.ravel()), rtcbuild.DeviceArray((x.size,), "float32")
for _ in range(10):
    ops.rotate(there, y=back)
    ops.rotate(back, y=there)
assert_array_equal(there.numpy(), np.roll(x.ravel(), 20))

x = random.random((333, 500), np.float32)
assert_array_equal(ops.transpose(x), x.T)

try:
    ops.transpose(x[:, :499].copy())
except rtcbuild.ArgumentError as error:
    print(f"TMA's rules are checked before the driver sees the call:\n{error}")

image = random.random((3, 20, 25, 32), np.float32)
windows = sliding_window_view(np.pad(image, [(0, 0), (1, 1), (2, 2), (0, 0)]), (3, 5), axis=(1, 2))
assert_array_equal(ops.patches(image), np.moveaxis(windows, 3, -1))

print("All results match NumPy's.")
