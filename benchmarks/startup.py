"""Time to the first kernel finished, in a new process that has torch and a live context. Needs a GPU, torch and CuPy.

rtcbuild's time starts before its import. CuPy's cache is warm, and its time is given both with and without its import.
"""

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from subprocess import PIPE, STDOUT

import rtcbuild

KERNELS = Path(__file__).with_name("launch_kernels")
TARGET = 0.15

# Each waits for its input to close, then prints the seconds at the end of its import, and at the end of its kernel.
PROGRAM = """
import sys, time, torch
x, y, z = (torch.rand(1024, device="cuda") for _ in "xyz")
torch.cuda.synchronize()
print("ready", flush=True)
sys.stdin.read()
start = time.perf_counter()
import {module}
imported = time.perf_counter()
{launch}
torch.cuda.synchronize()
finished = time.perf_counter()
assert torch.equal(z.cpu(), x.cpu() + y.cpu())
print(imported - start, finished - start)
"""
LAUNCHES = {
    "rtcbuild": "rtcbuild.load(sys.argv[1]).add(x, y, z=z)",
    "cupy": """
source = '''extern "C" __global__ void add(const float* x, const float* y, float* z, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) z[i] = x[i] + y[i];
}'''
cupy.RawKernel(source, "add")((4,), (256,), (x.data_ptr(), y.data_ptr(), z.data_ptr(), cupy.int32(1024)))""",
}


def start(module, bundle, environment):
    command = [sys.executable, "-c", PROGRAM.format(module=module, launch=LAUNCHES[module]), bundle]
    return subprocess.Popen(command, env=environment, stdin=PIPE, stdout=PIPE, stderr=STDOUT, text=True)


def measure(folder, rounds):
    """Return each library's milliseconds to import, and to finish, as medians."""
    # An installed package has its bytecode, and a fresh checkout may not.
    compileall.compile_dir(Path(rtcbuild.__file__).parent, quiet=1)
    bundle = rtcbuild.build(KERNELS / "kernels.yaml", output=folder / "launch.rtcb")
    environment = {**os.environ, "CUPY_CACHE_DIR": str(folder / "cupy")}
    # Starting torch takes seconds, so the processes do that together. Then they are timed one at a time.
    waiting = [(module, start(module, bundle, environment)) for _ in range(rounds + 1) for module in LAUNCHES]
    for _, process in waiting:
        while process.stdout.readline() not in ("ready\n", ""):
            pass
    times, failures = {module: [] for module in LAUNCHES}, {}
    for module, process in waiting:
        last_line = process.communicate()[0].strip().rpartition("\n")[2]
        if process.returncode:
            failures[module] = last_line or "torch could not start on the GPU"
        else:
            times[module].append([float(word) * 1e3 for word in last_line.split()])
    for module, failure in failures.items():
        print(f"{module} failed: {failure}")
        del times[module]
    # The first round warmed the caches.
    return {module: list(map(statistics.median, zip(*rows[1:], strict=True))) for module, rows in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        times = measure(Path(folder), rounds)
    print(f"{rtcbuild.Device().name}: medians of {rounds} processes, in ms")
    print(f"{'':10}{'import':>9}{'the rest':>10}{'in all':>9}")
    for module, (imported, finished) in times.items():
        print(f"{module:10}{imported:9.2f}{finished - imported:10.2f}{finished:9.2f}")
    if len(times) == len(LAUNCHES):
        ours, (imported, finished) = times["rtcbuild"][1], times["cupy"]
        for label, theirs in [("with", finished), ("without", finished - imported)]:
            verdict = "met" if ours / theirs <= TARGET else "MISSED"
            print(f"rtcbuild in all against CuPy {label} its import: {ours / theirs:.3f}; target {TARGET} {verdict}")


if __name__ == "__main__":
    main()
