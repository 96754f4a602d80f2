"""The Triton example's kernels from a bundle, beside the same functions through Triton's JIT. Needs a GPU and torch.

Both get the same constexprs. They take turns, and a ratio is the median of the rounds' own ratios. A kernel's time is
that of a replayed graph, which has none of the host's in it.
"""

import argparse
import gc
import importlib
import statistics
import sys
import tempfile
import time
from pathlib import Path

import torch
import triton

import rtcbuild

EXAMPLE = Path(__file__).parents[1] / "examples" / "10_triton"
CALLS = 400  # Few enough that the driver's queue never fills.
LAUNCHES_IN_A_GRAPH = 10


def softmax(ops, kernels, rows, cols):
    x = torch.randn(rows, cols, device="cuda", dtype=torch.float16)
    y, ours, theirs = torch.empty_like(x), ops.softmax, kernels["softmax_kernel"]
    chosen = ours.explain(x).axes
    block, warps = chosen["BLOCK"], chosen["num_warps"]
    return (
        lambda: ours(x, y=y),
        lambda: theirs[(rows,)](x, y, cols, BLOCK=block, num_warps=warps),
        y,
        x.float().softmax(-1),
    )


def matmul(ops, kernels, m, n, k):
    a, b, c = (torch.randn(shape, device="cuda", dtype=torch.float16) / 4 for shape in [(m, k), (k, n), (m, n)])
    ours, theirs, grid = ops.matmul, kernels["matmul_kernel"], (triton.cdiv(m, 128) * triton.cdiv(n, 128),)
    return (
        lambda: ours(a, b, c=c),
        lambda: theirs[grid](a, b, c, m, n, k, k, 1, n, 1, BM=128, BN=128, BK=64, num_warps=8, num_stages=3),
        c,
        a.float() @ b.float(),
    )


def on_the_gpu(call):
    graph, start, stop = torch.cuda.CUDAGraph(), *(torch.cuda.Event(enable_timing=True) for _ in range(2))
    with torch.cuda.graph(graph):
        for _ in range(LAUNCHES_IN_A_GRAPH):
            call()

    def microseconds():
        start.record()
        graph.replay()
        stop.record()
        stop.synchronize()
        return 1000 * start.elapsed_time(stop) / LAUNCHES_IN_A_GRAPH

    return microseconds


def on_the_host(call):
    def microseconds():
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS):
            call()
        return (time.perf_counter() - start) / CALLS * 1e6

    return microseconds


# What is timed, the kernel, its sizes, and the ratio to stay under.
CASES = [
    (on_the_gpu, softmax, (16384, 4096), 1.03),
    (on_the_gpu, softmax, (65536, 781), 1.03),
    (on_the_gpu, matmul, (4096, 4096, 4096), 1.03),
    (on_the_gpu, matmul, (1000, 2048, 1024), 1.03),
    (on_the_host, softmax, (8, 512), 0.4),
    (on_the_host, matmul, (128, 128, 64), 0.4),
]


def compare(timer, ours, theirs, result, expected, rounds):
    for call in (ours, theirs):
        result.zero_()
        call()
        torch.testing.assert_close(result.float(), expected, rtol=2e-3, atol=1e-3 * expected.abs().max().item())
    timers, times = [timer(ours), timer(theirs)], ([], [])
    for number in range(rounds):
        for which in (0, 1) if number % 2 else (1, 0):
            times[which].append(timers[which]())
    return *map(statistics.median, times), statistics.median(a / b for a, b in zip(*times, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=101)
    rounds = parser.parse_args().rounds
    sys.path.insert(0, str(EXAMPLE))
    kernels = vars(importlib.import_module("kernels"))
    with tempfile.TemporaryDirectory() as folder:
        ops = rtcbuild.load(rtcbuild.build(EXAMPLE / "kernels.yaml", output=Path(folder, "ops.rtcb"), arch="native"))
        print(f"{rtcbuild.Device().name}, Triton {triton.__version__}: medians of {rounds} rounds")
        print(f"{'case':44}{'ours, us':>10}{'JIT, us':>10}{'ratio':>7}  target")
        gc.disable()
        for timer, kernel, sizes, target in CASES:
            mine, theirs, ratio = compare(timer, *kernel(ops, kernels, *sizes), rounds)
            name = f"{kernel.__name__} {' x '.join(map(str, sizes))}, {timer.__name__.replace('_', ' ')}"
            print(f"{name:44}{mine:10.2f}{theirs:10.2f}{ratio:7.3f}  {target} {'met' if ratio <= target else 'MISSED'}")


if __name__ == "__main__":
    main()
