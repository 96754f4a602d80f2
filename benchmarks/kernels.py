"""Measures the kernel library's bandwidth beside a device-to-device copy, PyTorch eager and torch.compile.

    rtcbuild build kernels.yaml
    python benchmarks/kernels.py --json kernels.json
    python benchmarks/kernels_plot.py kernels.json docs/kernels.png

Compiling takes longer than measuring, so several processes compile. Once all have finished, each measures alone.
The exit status is 1 if a target is missed.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import torch
import torch.nn.functional as F

import rtcbuild

SHAPES = [(32768, 4096), (65536, 1024), (8192, 14336)]
DTYPES = ["float16", "bfloat16", "float32"]
LEAST_OF_COPY, MOST_OF_EAGER = 0.85, 1.02
ROUNDS, CALLS = 5, 10


def other_dtype(x):
    return torch.bfloat16 if x.dtype == torch.float32 else torch.float32


# The inputs of each, where x and u are matrices and w and b are rows; then its call in rtcbuild and in PyTorch.
KERNELS = {
    "relu": ("x", lambda ops, x: ops.unary(x, op="relu"), lambda x: torch.relu(x)),
    "silu": ("x", lambda ops, x: ops.unary(x, op="silu"), lambda x: F.silu(x)),
    "gelu_tanh": ("x", lambda ops, x: ops.unary(x, op="gelu_tanh"), lambda x: F.gelu(x, approximate="tanh")),
    "add": ("xu", lambda ops, x, u: ops.binary(x, u, op="add"), lambda x, u: x + u),
    "div": ("xu", lambda ops, x, u: ops.binary(x, u, op="div"), lambda x, u: x / u),
    "cast": ("x", lambda ops, x: ops.cast(x, O=other_dtype(x)), lambda x: x.to(other_dtype(x))),
    "gated_silu": ("xu", lambda ops, x, u: ops.gated_silu(x, u), lambda x, u: F.silu(x) * u),
    "row_sum": ("x", lambda ops, x: ops.row_sum(x), lambda x: x.sum(-1)),
    "row_max": ("x", lambda ops, x: ops.row_max(x), lambda x: x.amax(-1)),
    "sum": ("x", lambda ops, x: ops.sum(x), lambda x: x.sum()),
    "max": ("x", lambda ops, x: ops.max(x), lambda x: x.amax()),
    "softmax": ("x", lambda ops, x: ops.softmax(x), lambda x: x.softmax(-1)),
    "rms_norm": ("xw", lambda ops, x, w: ops.rms_norm(x, w), lambda x, w: F.rms_norm(x, w.shape, w, 1e-6)),
    "layer_norm": ("xwb", lambda ops, x, w, b: ops.layer_norm(x, w, b), lambda x, w, b: F.layer_norm(x, w.shape, w, b)),
    "transpose": ("x", lambda ops, x: ops.transpose(x), lambda x: x.t().contiguous()),
}


def make_inputs(kernel, dtype, shape):
    torch.manual_seed(0)
    options = {"device": "cuda", "dtype": getattr(torch, dtype)}
    arrays = {name: torch.empty(shape if name in "xu" else shape[1:], **options) for name in KERNELS[kernel][0]}
    return [array.normal_() if name == "x" else array.uniform_(0.5, 2) for name, array in arrays.items()]


def microseconds(routes):
    """Return each route's median time for a call. The rounds are interleaved."""
    start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    times = {name: [] for name in routes}
    for _, (name, call) in product(range(ROUNDS), routes.items()):
        # The calls queue up behind this wait, so that no route is charged for its time on the host.
        torch.cuda._sleep(2_000_000)
        call()
        start.record()
        for _ in range(CALLS):
            call()
        stop.record()
        stop.synchronize()
        times[name].append(1000 * start.elapsed_time(stop) / CALLS)
    return {name: statistics.median(taken) for name, taken in times.items()}


def measure(ops, compiled, kernel, dtype, shape):
    _, ours, eager = KERNELS[kernel]
    inputs = make_inputs(kernel, dtype, shape)
    got, expected = ours(ops, *inputs), eager(*inputs)
    error = (got.float() - expected.float()).norm() / expected.float().norm()
    assert error < 1e-2, f"{kernel} differs from PyTorch by {error:.2g} in {dtype} at {shape}"
    x, copy = inputs[0], torch.empty_like(inputs[0])
    times = microseconds(
        {
            "copy": lambda: copy.copy_(x),
            "rtcbuild": lambda: ours(ops, *inputs),
            "eager": lambda: eager(*inputs),
            "compiled": lambda: compiled(*inputs),
        }
    )
    moved = sum(array.nbytes for array in (*inputs, got))
    rates = {name: (2 * x.nbytes if name == "copy" else moved) / taken / 1e6 for name, taken in times.items()}
    return {"kernel": kernel, "dtype": dtype, "shape": shape, "microseconds": times, "terabytes_per_second": rates}


def work(kernels, shapes, bundle, all_compiled, alone):
    try:
        # By default torch.compile gives up on a function after eight shapes and dtypes.
        torch._dynamo.config.recompile_limit = len(shapes) * len(DTYPES) + 1
        compiled = {name: torch.compile(KERNELS[name][2], dynamic=False, fullgraph=True) for name in kernels}
        cases = list(product(kernels, DTYPES, shapes))
        for case in cases:
            compiled[case[0]](*make_inputs(*case))
            torch.cuda.empty_cache()
        torch.cuda.synchronize()
    except BaseException:
        all_compiled.abort()
        raise
    all_compiled.wait()
    with alone, rtcbuild.load(bundle) as ops:
        results = [measure(ops, compiled[case[0]], *case) for case in cases]
        torch.cuda.empty_cache()
    return results


def report(results):
    """Print the table in Markdown, and return how many rows miss a target."""
    print("| kernel | dtype | shape | copy | rtcbuild | eager | compiled | of copy | time over eager's | |")
    print("| --- | --- | --- |" + " ---: |" * 6 + " --- |")
    misses = 0
    for result in results:
        rates = result["terabytes_per_second"]
        of_copy, of_eager = rates["rtcbuild"] / rates["copy"], rates["eager"] / rates["rtcbuild"]
        missed = of_copy < LEAST_OF_COPY or of_eager > MOST_OF_EAGER
        misses += missed
        cells = [result["kernel"], result["dtype"], " x ".join(map(str, result["shape"]))]
        cells += [*(f"{rate:.2f}" for rate in rates.values()), f"{of_copy:.1%}", f"{of_eager:.3f}", "MISSED" * missed]
        print(f"| {' | '.join(cells)} |")
    return misses


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kernels", nargs="*", metavar="KERNEL", help=f"default: {' '.join(KERNELS)}")
    parser.add_argument("--bundle", type=Path, default=Path(__file__).parents[1] / "build" / "ops.rtcb")
    parser.add_argument("--shape", action="append", nargs=2, type=int, metavar=("ROWS", "COLS"))
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the measurements there")
    parser.add_argument("-j", "--jobs", type=int, default=4, help="processes; each takes up to 4 GB of the GPU")
    args = parser.parse_args()
    kernels = args.kernels or list(KERNELS)
    if unknown := [name for name in kernels if name not in KERNELS]:
        parser.error(f"unknown kernel {unknown[0]}; choose from {', '.join(KERNELS)}")
    rtcbuild.load(args.bundle).close()
    jobs = min(args.jobs, len(kernels))
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(jobs, context) as pool:
        shared = ([tuple(shape) for shape in args.shape or SHAPES], args.bundle, manager.Barrier(jobs), manager.Lock())
        futures = [pool.submit(work, kernels[index::jobs], *shared) for index in range(jobs)]
        failures = [future.exception() for future in futures if future.exception()]
        if failures:
            raise max(failures, key=lambda failure: bool(str(failure)))  # The others only saw the barrier break.
        results = [result for future in futures for result in future.result()]
    results.sort(key=lambda result: kernels.index(result["kernel"]))
    machine = f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}"
    if args.json:
        args.json.write_text(json.dumps({"machine": machine, "results": results}, indent=1), encoding="utf-8")
    print(f"{machine}. Rates are in TB/s, counting each input read once and the output written once.\n")
    misses = report(results)
    print(f"\n{misses} of {len(results)} miss {LEAST_OF_COPY:.0%} of the copy, or {MOST_OF_EAGER} times eager's time")
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
