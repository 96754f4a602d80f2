"""The host's time for a jitted call, beside a jitted `x + y`. Needs a GPU and JAX's build for it.

A result that is kept while the next is made lies at another address each time, and XLA must then update its graph. So
each case is timed with results dropped, and kept. The cases take turns, and a ratio is the median of the rounds' own
ratios.
"""

import argparse
import gc
import statistics
import tempfile
import time
from collections import deque
from functools import partial
from pathlib import Path

import jax
import numpy as np

import rtcbuild
import rtcbuild.jax

SPEC = Path(__file__).with_name("launch_kernels") / "kernels.yaml"
CALLS = 200  # Few enough that the driver's queue never fills.
# What is timed, beside what, and the ratio to stay under.
RATIOS = [
    ("one call", "x + y", 1.1),
    ("ten in a row", "one call", 1.2),
    ("ten in a row", "ten x + y", None),
    ("outside jit", "x + y", None),
]


def microseconds(function, x, y, results):
    held = deque(maxlen=int(results == "kept"))
    start = time.perf_counter()
    for _ in range(CALLS - 1):
        held.append(function(x, y))
    function(x, y).block_until_ready()
    return (time.perf_counter() - start) / CALLS * 1e6


def ten(add, x, y):
    for _ in range(10):
        x = add(x, y)
    return x


def measure(add, rounds, results):
    x, y = jax.numpy.arange(256.0), jax.numpy.ones(256)
    cases = {
        "x + y": (jax.jit(lambda x, y: x + y), 1),
        "one call": (jax.jit(lambda x, y: add(x, y)), 1),
        "ten in a row": (jax.jit(partial(ten, add)), 10),
        "ten x + y": (jax.jit(partial(ten, lambda x, y: jax.lax.optimization_barrier(x + y))), 10),  # Never fused.
        "outside jit": (add, 1),
    }
    for function, added in cases.values():
        np.testing.assert_array_equal(function(x, y), np.arange(256) + added)
        microseconds(function, x, y, results)
    times = {name: [] for name in cases}
    for number in range(rounds):
        for name in list(cases)[:: 1 if number % 2 else -1]:
            times[name].append(microseconds(cases[name][0], x, y, results))
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=61)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        bundle = rtcbuild.load(rtcbuild.build(SPEC, output=Path(folder, "ops.rtcb"), arch="native", kernel="add"))
    print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}: medians of {rounds} rounds")
    print(f"{'results':9}{'case':14}{'us':>8}  {'beside':10}{'us':>8}{'ratio':>7}  target")
    gc.disable()
    for results in ("dropped", "kept"):
        times = measure(rtcbuild.jax.register(bundle).add, rounds, results)
        for name, peer, target in RATIOS:
            own, other = statistics.median(times[name]), statistics.median(times[peer])
            ratio = statistics.median(a / b for a, b in zip(times[name], times[peer], strict=True))
            verdict = f"{target} {'met' if ratio <= target else 'MISSED'}" if target else ""
            print(f"{results:9}{name:14}{own:8.1f}  {peer:10}{other:8.1f}{ratio:7.3f}  {verdict}")


if __name__ == "__main__":
    main()
