"""`rtcbuild build`: compile a spec into a bundle."""

from __future__ import annotations

import argparse
import atexit
import dataclasses
import gc
import json
import re
import sys
import time
from contextlib import closing
from typing import TYPE_CHECKING

from rtcbuild.builder.options import BuildOptions
from rtcbuild.building import build_with
from rtcbuild.cli.terminal import Terminal, ending_tidily
from rtcbuild.spec.settings import COMPILERS

if TYPE_CHECKING:
    from rtcbuild.builder.stages import BuildResult

_EPILOG = """\
examples:
  rtcbuild build kernels.yaml
  rtcbuild build kernels.yaml --arch native --kernel 'soft*' -o /tmp/try.rtcb
  rtcbuild build kernels.yaml --explain
  rtcbuild build kernels.yaml --shard 2/4 -o part2.rtcb"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EPILOG
    add = parser.add_argument
    add("spec", metavar="SPEC", nargs="?", default="kernels.yaml", help="the spec (default: %(default)s)")
    add("-o", "--output", metavar="FILE", help="the bundle (default: build/NAME.rtcb beside the spec)")
    add("--json", action="store_true", help="print the bundle's path and the counts of images as JSON")
    add("-q", "--quiet", action="store_true", help="show only warnings, errors and the result")

    add = parser.add_argument_group("what to build").add_argument
    add("--arch", action="append", metavar="TARGETS", help="replaces the top-level archs: sm_90, '8.0+PTX 9.0', native")
    add("--kernel", action="append", metavar="GLOB", help="only these kernels; needs -o")
    add("--prune", action="store_true", help="leave out tune variants that never win in the tuning file")
    add("--shard", type=_shard, metavar="I/N", help="part I of N, from 1; `rtcbuild merge` joins the parts")
    add("--max-images", type=int, metavar="N", default=BuildOptions.max_images, help="default: %(default)s")

    add = parser.add_argument_group("how to compile").add_argument
    add("-j", "--jobs", type=int, metavar="N", help="compiles at once (default: what the cores and memory allow)")
    add("--compiler", type=str.lower, choices=COMPILERS, help="replaces the top-level compiler")
    add("--cache-dir", metavar="DIR", help="default: $RTCBUILD_CACHE_DIR, else ~/.cache/rtcbuild")
    add("--timeout", type=float, metavar="SECONDS", default=BuildOptions.timeout, help="for a compile (default: 600)")

    add = parser.add_argument_group("with other machines").add_argument
    add("--cluster", metavar="ADDRESS", help="compile on the workers of a Dask scheduler, such as tcp://host:8786")
    add("--remote-cache", metavar="URL", help="a shared cache in an fsspec store (default: $RTCBUILD_REMOTE_CACHE)")
    add("--remote-cache-read-only", action="store_true", help="read the shared cache, and write nothing to it")

    add = parser.add_argument_group("finding faults").add_argument
    add("--explain", action="store_true", help="say why each image was compiled")
    add("--debug", action="store_true", help="unoptimised code with debug information, for cuda-gdb")
    add("--lineinfo", action="store_true", help="line information, for profilers and compute-sanitizer")
    add("--keep", metavar="DIR", help="write each image's rendered source and compiler log there")


def run(args: argparse.Namespace) -> int:
    # Nearly all that a build allocates lives until the process ends. Searching it for garbage, on the way and again
    # at exit, would take a tenth of a quick build.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    names = [field.name for field in dataclasses.fields(BuildOptions)]
    options = BuildOptions(**{name: getattr(args, name) for name in names if name in args})
    started = time.monotonic()
    with ending_tidily(), closing(Terminal(args.quiet)) as terminal:
        result = build_with(args.spec, options, terminal)
    for name, reason in result.reasons.items():
        print(f"{name}: {reason}", file=sys.stderr if args.json else sys.stdout)
    if not args.quiet:
        print(_summary(result, time.monotonic() - started), file=sys.stderr)
    counts = {"images": result.images, "compiled": result.compiled, "cached": result.cached}
    print(json.dumps({"bundle": str(result.bundle), **counts}) if args.json else result.bundle)
    return 0


def _shard(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a part; write one like 2/4")
    return int(match[1]), int(match[2])


def _summary(result: BuildResult, seconds: float) -> str:
    return (
        f"{result.images} image{'s' * (result.images != 1)} from {' and '.join(result.compilers)}: "
        f"{result.compiled} compiled, {result.cached} cached; {result.size_bytes:,} bytes in {seconds:.1f} s"
    )
