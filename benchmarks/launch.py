"""Host time per kernel call, for rtcbuild and its peers side by side. Needs a GPU and torch.

Every route's result is checked first. The routes then take turns, in a new order each round, and a ratio is the
median of the rounds' own ratios, so that drift in the machine's speed cancels.
"""

import argparse
import dataclasses
import gc
import random
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import launch_routes as routes
import torch

import rtcbuild
from rtcbuild.plan import plan
from rtcbuild.runtime.targets import parse_targets
from rtcbuild.spec import read_spec
from rtcbuild.tuning.file import tuning_path, write_results
from rtcbuild.tuning.fingerprint import Fingerprinter
from rtcbuild.tuning.results import Result, Winner

SIZES = [1024 * k for k in (1, 5, 2, 7, 3, 8, 4, 6)]
CALLS = 400  # Few enough that the driver's queue never fills.

# For each case: our route, then each peer with the ratio that ours should stay under.
CASES = {
    "three torch tensors": (
        routes.ours,
        ("cuLaunchKernel in a C loop", routes.c_loop, 1.15),
        ("cuda.core", routes.cuda_core, 1),
        ("CuPy RawKernel", routes.raw_kernel, 1),
        ("torch.add(out=)", routes.torch_add, 1),
        ("Triton, precompiled", partial(routes.triton_add, precompiled=True), 1),
        ("Triton", partial(routes.triton_add, precompiled=False), 1),
    ),
    "a call from C": (routes.ours_from_c, ("cuLaunchKernel in a C loop", routes.c_loop, 1.08)),
    "three steps": (routes.ours_in_steps, ("3 cuLaunchKernel in a C loop", routes.c_loop_thrice, 1.15)),
    "three steps from C": (routes.ours_in_steps_from_c, ("3 cuLaunchKernel in a C loop", routes.c_loop_thrice, 1.15)),
    "three CuPy arrays": (routes.ours_on_cupy, ("CuPy RawKernel", routes.raw_kernel, 1)),
    "output allocated": (routes.ours_allocating, ("x + y in torch", routes.torch_allocating, 0.85)),
    "tuned by size": (routes.ours_tuned, ("rtcbuild, untuned", routes.ours, 1.05)),
    "16 arguments": (
        routes.ours_blend,
        ("Triton, precompiled", partial(routes.triton_blend, precompiled=True), 1),
        ("Triton", partial(routes.triton_blend, precompiled=False), 1),
    ),
    "a tensor map": (
        routes.ours_tiles,
        ("Triton, precompiled", partial(routes.triton_tiles, precompiled=True), 1),
        ("Triton", partial(routes.triton_tiles, precompiled=False), 1),
    ),
}


def build_with_tuning(folder, device):
    """Build the kernels, with results that give `add_tuned` another block at each size."""
    capability = "{}.{}".format(*device.capability)
    (target,) = parse_targets(capability)
    spec = read_spec(routes.KERNELS / "kernels.yaml", archs=[target])
    # Tuning results lie beside their spec, so this spec is said to lie in a folder that can take them.
    spec = dataclasses.replace(spec, path=folder / "kernels.yaml")
    rivals = [v for v in plan(spec) if (v.kernel.name, v.labels.get("T")) == ("add_tuned", "float32")]
    winners = [Winner(choice={"BLOCK": (256, 128)[i % 2]}, up_to={"n": n}) for i, n in enumerate(sorted(SIZES))]
    result = Result(
        gpu=device.name,
        capability=capability,
        kernel="add_tuned",
        axes={"T": "float32"},
        target=target.name,
        fingerprint=Fingerprinter(spec).fingerprint(rivals, target),
        winners=tuple(winners),
    )
    write_results(tuning_path(spec), [result])
    return rtcbuild.build(spec)


def prepare(route, setting, copies):
    """Return a route's function, once it has given the right result."""
    run = route(setting)
    for _, _, z in setting.cases[: len(SIZES)]:
        z.zero_()
    torch.cuda.synchronize()
    returned = run()
    torch.cuda.synchronize()
    for x, y, z in setting.cases[: len(SIZES)] if returned is None else [(*setting.cases[-1][:2], returned)]:
        torch.testing.assert_close(z, x if copies else x + y)
    return run


def measure(runs, rounds):
    """Return each route's microseconds per call, round by round."""
    times = {route: [] for route in runs}
    gc.disable()
    for _ in range(rounds):
        for route in random.sample(list(runs), len(runs)):
            start = time.perf_counter()
            runs[route]()
            times[route].append((time.perf_counter() - start) / getattr(runs[route], "calls", CALLS) * 1e6)
            torch.cuda.synchronize()
    gc.enable()
    return times


def report(times, failures):
    print(f"{'case':21}{'ours, us':>8}  {'peer':28}{'peer, us':>8}{'ratio':>7}  target")
    for case, (ours, *peers) in CASES.items():
        for name, peer, target in peers:
            if failure := failures.get(ours) or failures.get(peer):
                print(f"{case:21}{'':8}  {name:28}{'rtcbuild' if ours in failures else 'it'} failed: {failure}")
                continue
            ratio = statistics.median(a / b for a, b in zip(times[ours], times[peer], strict=True))
            mine, theirs = statistics.median(times[ours]), statistics.median(times[peer])
            verdict = "met" if ratio <= target else "MISSED"
            print(f"{case:21}{mine:8.2f}  {name:28}{theirs:8.2f}{ratio:7.2f}  {target:.2f} {verdict}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=101)
    rounds = parser.parse_args().rounds
    device = rtcbuild.Device()
    tensors = [tuple(torch.rand(size, device="cuda") for _ in "xyz") for size in SIZES]
    runs, failures = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        bundle = build_with_tuning(Path(folder), device)
        setting = routes.Setting(rtcbuild.load(bundle), tensors * (CALLS // len(SIZES)), Path(folder), bundle)
        for ours, *peers in CASES.values():
            for route in {ours, *(peer for _, peer, _ in peers)} - runs.keys():
                try:
                    runs[route] = prepare(route, setting, copies=ours is routes.ours_tiles)
                except Exception as error:  # A missing or broken peer costs only its own row.
                    failures[route] = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        print(f"{device.name}, torch {torch.__version__}: medians of {rounds} rounds of {CALLS} calls")
        report(measure(runs, rounds), failures)


if __name__ == "__main__":
    main()
