"""Measures the kernel library beside a device-to-device copy, PyTorch eager and torch.compile.

    rtcbuild build kernels.yaml
    python benchmarks/kernels.py --seed 7 --json kernels.json
    python benchmarks/kernels_plot.py kernels.json docs/kernels.png

It measures the calls and their gradients at a few large shapes, and then at shapes and views drawn from the seed.
Compiling takes longer than measuring, so several processes compile. Once all have finished, each measures alone.
The exit status is 1 if a target is missed.
"""

import argparse
import dataclasses
import json
import multiprocessing
import os
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import torch
from kernels_cases import DTYPES, KERNELS, SHAPES, drawn_cases, fixed_cases

import rtcbuild

LEAST_OF_COPY = 0.85
# Of eager's time: at the fixed shapes, at the drawn ones, and for any gradient.
MOST_FIXED, MOST_DRAWN, MOST_BACKWARD = 1.02, 1.05, 1.0
ROUNDS, CALLS = 5, 10
CYCLES_PER_SECOND = 2e9


def host_seconds(call):
    call()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def microseconds(routes):
    """Return each route's median time for a call. The rounds are interleaved."""
    start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    waits = {name: 1.5 * (CALLS + 1) * host_seconds(call) + 1e-4 for name, call in routes.items()}
    times = {name: [] for name in routes}
    for _, (name, call) in product(range(ROUNDS), routes.items()):
        # The calls queue up behind this wait, so that no route is charged for its time on the host.
        torch.cuda._sleep(int(waits[name] * CYCLES_PER_SECOND))
        call()
        start.record()
        for _ in range(CALLS):
            call()
        stop.record()
        stop.synchronize()
        times[name].append(1000 * start.elapsed_time(stop) / CALLS)
    return {name: statistics.median(taken) for name, taken in times.items()}


def route(function, inputs, backward):
    """Return the call to time, which gives a tuple. A gradient's goes through autograd, after one forward call."""
    if not backward:
        return lambda: (function(*inputs),)
    leaves = [array.detach().requires_grad_() for array in inputs]
    output = function(*leaves)
    torch.manual_seed(1)
    dy = torch.randn(output.shape, dtype=output.dtype, device="cuda")
    return lambda: torch.autograd.grad(output, leaves, dy, retain_graph=True)


def check(case, results, expected):
    for got, wanted in zip(results, expected, strict=True):
        error, size = (got.float() - wanted.float()).norm(), wanted.float().norm()
        # Over a row of millions, softmax and its gradient are among float16's smallest numbers.
        floor = torch.finfo(got.dtype).smallest_normal * torch.finfo(got.dtype).eps * got.numel() ** 0.5
        assert error <= 1e-2 * size + floor, f"{case} differs from PyTorch by {error / size:.2g}"


def measure(ops, case, compiled=None):
    _, ours, eager = KERNELS[case.kernel]
    inputs = case.inputs()
    routes = {
        "rtcbuild": route(lambda *arrays: ours(ops, *arrays), inputs, case.backward),
        "eager": route(eager, inputs, case.backward),
    }
    got, expected = routes["rtcbuild"](), routes["eager"]()
    check(case, got, expected)
    if not case.backward and not expected[0].is_contiguous():
        routes["eager, contiguous"] = lambda: eager(*inputs).contiguous()
    has_rates = case.kind == "fixed" and not case.backward
    if has_rates:
        x, copy = inputs[0], torch.empty_like(inputs[0])
        routes["copy"] = lambda: copy.copy_(x)
        if compiled:
            routes["compiled"] = lambda: compiled(*inputs)
    result = {**dataclasses.asdict(case), "microseconds": microseconds(routes)}
    if has_rates:
        moved = sum(array.nbytes for array in (*inputs, *got))
        result["terabytes_per_second"] = {
            name: (2 * x.nbytes if name == "copy" else moved) / taken / 1e6
            for name, taken in result["microseconds"].items()
        }
    return result


def work(cases, bundle, all_compiled, alone):
    try:
        to_compile = [case for case in cases if case.kind == "fixed" and not case.backward]
        # By default torch.compile gives up on a function after eight shapes and dtypes.
        torch._dynamo.config.recompile_limit = len(to_compile) + len(DTYPES)
        compiled = {name: torch.compile(KERNELS[name][2], dynamic=False, fullgraph=True) for name in KERNELS}
        for case in to_compile:
            compiled[case.kernel](*case.inputs())
            torch.cuda.empty_cache()
        torch.cuda.synchronize()
    except BaseException:
        all_compiled.abort()
        raise
    all_compiled.wait()
    with alone, rtcbuild.load(bundle) as ops:
        results = [measure(ops, case, compiled[case.kernel]) for case in cases]
        torch.cuda.empty_cache()
    return results


def measure_with_compile(cases, kernels, bundle, jobs):
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(jobs, context) as pool:
        shared = (bundle, manager.Barrier(jobs), manager.Lock())
        shares = [[case for case in cases if case.kernel in kernels[index::jobs]] for index in range(jobs)]
        futures = [pool.submit(work, share, *shared) for share in shares]
        failures = [future.exception() for future in futures if future.exception()]
        if failures:
            raise max(failures, key=lambda failure: bool(str(failure)))  # The others only saw the barrier break.
        return [result for future in futures for result in future.result()]


def over(result, other):
    return result["microseconds"]["rtcbuild"] / result["microseconds"][other]


def is_missed(result):
    rates = result.get("terabytes_per_second")
    most = MOST_BACKWARD if result["backward"] else MOST_FIXED if rates else MOST_DRAWN
    return over(result, "eager") > most or bool(rates and rates["rtcbuild"] < LEAST_OF_COPY * rates["copy"])


def print_table(heads, rows):
    for cells in (heads, ["---"] * len(heads), *rows):
        print(f"| {' | '.join(map(str, cells))} |")
    print()


def described(result):
    return [result["kernel"] + " backward" * result["backward"], result["dtype"], " x ".join(map(str, result["shape"]))]


def report_rates(results):
    print("Rates are in TB/s, counting each input read once and the output written once.\n")
    routes, rows = ["copy", "rtcbuild", "eager", "compiled"], []
    for result in results:
        rates = result["terabytes_per_second"]
        cells = [f"{rates[name]:.2f}" if name in rates else "" for name in routes]
        cells += [f"{rates['rtcbuild'] / rates['copy']:.1%}", f"{over(result, 'eager'):.3f}"]
        rows.append([*described(result), *cells, "MISSED" * is_missed(result)])
    print_table(["kernel", "dtype", "shape", *routes, "of copy", "time over eager's", ""], rows)


def report_kinds(results):
    """Where eager's output keeps its input's order it need not transpose, so those cases are counted apart."""
    kinds = {}
    for result in results:
        reordered = "eager, contiguous" in result["microseconds"]
        kinds.setdefault((result["backward"], result["kind"], reordered), []).append(result)
    rows = []
    for (backward, kind, reordered), ours in sorted(kinds.items()):
        ratios = [over(result, "eager") for result in ours]
        name = kind + ", backward" * backward + ", eager's output not contiguous" * reordered
        worst = f"{max(over(result, 'eager, contiguous') for result in ours):.2f}" if reordered else ""
        missed = sum(map(is_missed, ours))
        rows.append([name, len(ours), missed, f"{statistics.median(ratios):.2f}", f"{max(ratios):.2f}", worst])
    print_table(
        ["kind", "cases", "missed", "median time over eager's", "worst", "worst over eager's made contiguous"], rows
    )
    rows = [
        [
            *described(result),
            result["strides"],
            f"{result['microseconds']['rtcbuild']:.1f}",
            f"{over(result, 'eager'):.2f}",
        ]
        for result in filter(is_missed, results)
    ]
    if rows:
        print_table(["MISSED", "dtype", "shape", "strides", "microseconds", "time over eager's"], rows)


def report(machine, results):
    """Print the tables in Markdown, and return how many cases miss a target."""
    print(f"{machine}.")
    report_rates([result for result in results if "terabytes_per_second" in result])
    report_kinds([result for result in results if "terabytes_per_second" not in result])
    misses = sum(map(is_missed, results))
    print(
        f"{misses} of {len(results)} miss a target: {LEAST_OF_COPY:.0%} of the copy and {MOST_FIXED} of eager's time "
        f"at the fixed shapes, {MOST_DRAWN} at the drawn ones, and {MOST_BACKWARD} for gradients"
    )
    return misses


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kernels", nargs="*", metavar="KERNEL", help=f"default: {' '.join(KERNELS)}")
    parser.add_argument("--bundle", type=Path, default=Path(__file__).parents[1] / "build" / "ops.rtcb")
    parser.add_argument("--shape", action="append", nargs=2, type=int, metavar=("ROWS", "COLS"))
    parser.add_argument("--seed", type=int, default=0, help="draws the other shapes and the views")
    parser.add_argument("--draws", type=int, default=4, help="cases of each kind for each kernel; 0 for none")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the measurements there")
    parser.add_argument("-j", "--jobs", type=int, default=4, help="processes; each takes up to 8 GB of the GPU")
    args = parser.parse_args()
    kernels = args.kernels or list(KERNELS)
    if unknown := [name for name in kernels if name not in KERNELS]:
        parser.error(f"unknown kernel {unknown[0]}; choose from {', '.join(KERNELS)}")
    shapes = [tuple(shape) for shape in args.shape or SHAPES]
    cases = fixed_cases(kernels, shapes, backward=False) + fixed_cases(kernels, shapes, backward=True)
    cases += drawn_cases(kernels, args.seed, args.draws)
    with rtcbuild.load(args.bundle) as ops:
        if args.no_compile:
            results = [measure(ops, case) for case in cases]
        else:
            results = measure_with_compile(cases, kernels, args.bundle, min(args.jobs, len(kernels)))
    results.sort(key=lambda result: kernels.index(result["kernel"]))
    machine = f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}"
    if args.json:
        measured = {"machine": machine, "seed": args.seed, "results": results}
        args.json.write_text(json.dumps(measured, indent=1), encoding="utf-8")
    return 1 if report(machine, results) else 0


if __name__ == "__main__":
    sys.exit(main())
