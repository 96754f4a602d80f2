"""Reductions that need cleared outputs, scratch memory or a cooperative grid, on data that stays on the GPU."""

from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import rtcbuild

ops = rtcbuild.load(rtcbuild.build(Path(__file__).with_name("kernels.yaml")))
random = np.random.default_rng(0)

# A NumPy array is copied to the GPU and back on every call.
values = random.integers(0, 50, 100_000, np.int32)
assert_array_equal(ops.histogram(values, bins=50), np.bincount(values))

# A DeviceArray stays there, and calls on it do not wait.
x = random.random(1_000_003, np.float32)
on_gpu = rtcbuild.to_device(x)
device = rtcbuild.Device()
start, stop = device.event(), device.event()
ops.preload()

start.record()
ops.normalize(on_gpu)
total = ops.total(on_gpu)
stop.record()
stop.synchronize()

unit = x / np.linalg.norm(x.astype(np.float64))
assert_allclose(on_gpu.numpy(), unit, rtol=1e-4)
assert_allclose(total.numpy(), unit.sum(), rtol=1e-4)

print(f"{device.name} took {start.elapsed_ms(stop):.3f} ms, with a grid of {ops.normalize.explain(on_gpu).grid}.")
print("All results match NumPy's.")
