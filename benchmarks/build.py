"""Build times against nvcc, and how they scale. Needs NVRTC and nvcc, and no GPU; takes about 30 minutes of CPU time.

rtcbuild's times are of the whole command, from starting Python to the written bundle. nvcc is given sources that are
already rendered, and only makes cubins. Both get the same number of jobs. The table goes to standard error, and JSON
to standard output.
"""

import argparse
import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import build_projects as projects

import rtcbuild
from rtcbuild.bundles.reader import BundleFile
from rtcbuild.compilers import default_jobs

# The command, and then its own peak memory without its workers'.
COMMAND = """
import resource, sys
from rtcbuild.cli.main import main
status = main()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
sys.exit(status)
"""


@dataclass(frozen=True)
class Build:
    seconds: float
    megabytes: float
    cache: str
    bundle: bytes


def build(spec, jobs, cache=None):
    """Run `rtcbuild build`, with an empty cache unless an earlier build's is given."""
    folder = cache or tempfile.mkdtemp(dir=spec.parent)
    command = [sys.executable, "-c", COMMAND, "build", spec, "--json", "-j", str(jobs), "--cache-dir", folder]
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    taken = time.perf_counter() - started
    if done.returncode:
        sys.exit(done.stderr)
    result, kibibytes = map(json.loads, done.stdout.splitlines())
    assert result["cached" if cache else "compiled"] == result["images"], result
    return Build(taken, kibibytes * 1024 / 1e6, folder, Path(result["bundle"]).read_bytes())


def nvcc(spec, jobs, *, joined):
    """Return the seconds that nvcc takes, called once for each image or once for each target."""
    commands = []
    for target, sources in projects.sources(spec).items():
        for number, text in enumerate(["".join(sources)] if joined else sources):
            source = spec.with_name(f"{target}_{number}.cu")
            source.write_text(text)
            commands.append(["nvcc", "-cubin", f"-arch={target}", source, "-o", source.with_suffix(".cubin")])
    started = time.perf_counter()
    with ThreadPoolExecutor(jobs) as threads:
        list(threads.map(subprocess.check_call, commands))
    return time.perf_counter() - started


def row(measure, value, base=1, *, unit="s", at_most=None, at_least=None):
    """Print and return a result: `value` against `base`."""
    ratio = value / base
    met = ratio <= at_most if at_least is None else ratio >= at_least
    target = f"<= {at_most:g}" if at_least is None else f">= {at_least:g}"
    figures = f"{value:8.2f} {unit:2}" + (" " * 20 if base == 1 else f" / {base:6.2f} = {ratio:8.3f}")
    print(f"{measure:58}{figures}  {target:8} {'met' if met else 'MISSED'}", file=sys.stderr, flush=True)
    return {"measure": measure, "value": value, "base": base, "unit": unit, "target": target, "met": met}


def median(rounds, measure, *arguments, **keywords):
    return statistics.median(measure(*arguments, **keywords) for _ in range(rounds))


def seconds(spec, jobs, cache=None):
    return build(spec, jobs, cache).seconds


def against_nvcc(name, template, folder, args):
    for images in args.matrix or (72, 288):
        spec = projects.matrix(folder / f"{name}{images}", template, images)
        rounds = args.rounds if images == 72 else 1
        ours = median(rounds, seconds, spec, args.jobs)
        # This is a sum over many calls already, so once is enough.
        apart = nvcc(spec, args.jobs, joined=False)
        yield row(f"{images} {name} images against nvcc for each image", ours, apart, at_most=0.15)
        if template == projects.SMALL:
            joined = median(rounds, nvcc, spec, args.jobs, joined=True)
            yield row(f"{images} {name} images against nvcc for each target", ours, joined, at_most=1)


def cores(folder, args):
    images, jobs = args.images, args.jobs
    spec = projects.library(folder / "softmax", projects.SOFTMAX, images)
    cold = build(spec, jobs)
    again = median(args.rounds, seconds, spec, jobs, cold.cache)
    alone = build(spec, 1)
    assert cold.bundle == alone.bundle
    yield row(
        f"{images:,} softmax images with one job against {jobs}", alone.seconds, cold.seconds, at_least=0.75 * jobs
    )
    yield row("the same with nothing changed", again, at_most=1)
    yield row("  against the cold build with one job", again, alone.seconds, at_most=0.03)
    yield row(f"  against the cold build with {jobs} jobs", again, cold.seconds, at_most=0.03)


def size(folder, args):
    images = args.images
    base = median(args.rounds, seconds, projects.library(folder / "base", projects.SMALL, images), args.jobs)
    large = build(projects.library(folder / "large", projects.SMALL, 10 * images), args.jobs)
    yield row(f"{10 * images:,} small images against {images:,}", large.seconds, base, at_most=11)
    yield row("  peak memory of the main process", large.megabytes, unit="MB", at_most=500)


def cpu_seconds(*commands):
    """Return the processor time of each command. They run at once, so that other work slows all alike."""
    started = [subprocess.Popen(one, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for one in commands]
    ended = [os.wait4(process.pid, 0) for process in started]
    assert not any(status for _, status, _ in ended), commands
    return [usage.ru_utime + usage.ru_stime for _, _, usage in ended]


def first_lookup(data):
    started = time.perf_counter()
    rtcbuild.load(data).lookup("op0_f32", (9, 0))
    return 1000 * (time.perf_counter() - started)


def whole_files(folder, args):
    bundles = []
    for kernels in args.kernels or (256, 1000):
        spec = projects.whole_file(folder / f"whole{kernels}", kernels)
        for targets in (["sm_80", "sm_90", "compute_90"], projects.TARGETS):
            codes = [f"-gencode=arch={target.replace('sm', 'compute')},code={target}" for target in targets]
            theirs = ["nvcc", "-fatbin", *codes, spec.with_name("ops.cu"), "-o", spec.with_name("ops.fatbin")]
            ours = [sys.executable, "-m", "rtcbuild", "build", spec, "-j", str(args.jobs), "--arch", " ".join(targets)]
            times = cpu_seconds([*ours, "--cache-dir", tempfile.mkdtemp(dir=folder)], theirs)
            yield row(f"{kernels:,} kernels, {' '.join(targets)}: CPU against nvcc", *times, at_most=1)
        bundles.append((kernels, spec.parent / "build/kernels.rtcb"))
    small = projects.whole_file(folder / "whole32", 32)
    build(small, args.jobs)
    base = median(21, first_lookup, small.parent / "build/kernels.rtcb")
    for kernels, bundle in bundles:
        taken = median(21, first_lookup, bundle)
        yield row(f"  opening it and finding one of {kernels:,} against one of 32", taken, base, unit="ms", at_most=2)


PARTS = {
    "small": partial(against_nvcc, "small", projects.SMALL),
    "cub": partial(against_nvcc, "CUB", projects.CUB),
    "files": whole_files,
    "size": size,
    "cores": cores,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--matrix", action="append", type=int, choices=(72, 288), help="images; default: both")
    parser.add_argument("--kernels", action="append", type=int, help="for `files`; default: 256 and 1000")
    parser.add_argument("-j", "--jobs", type=int, default=default_jobs())
    parser.add_argument("--rounds", type=int, default=3, help="of the short measures, whose median is taken")
    parser.add_argument("--images", type=int, default=1000, help="for `cores` and `size`: a multiple of 100")
    args = parser.parse_args()
    # An installed package has its bytecode, and a fresh checkout may not.
    compileall.compile_dir(Path(rtcbuild.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # The first run of each compiler reads it from disk.
        spec = projects.matrix(folder / "first", projects.SMALL, 72)
        nvcc(spec, args.jobs, joined=True)
        (compiler,) = BundleFile(build(spec, args.jobs).bundle).compilers
        peer = subprocess.check_output(["nvcc", "--version"], text=True).rpartition(", V")[2].split()[0]
        print(f"{compiler} against nvcc {peer}, {args.jobs} jobs", file=sys.stderr)
        rows = [result for part in args.only or PARTS for result in PARTS[part](folder, args)]
    print(json.dumps({"compiler": compiler, "nvcc": peer, "jobs": args.jobs, "rows": rows}))


if __name__ == "__main__":
    main()
