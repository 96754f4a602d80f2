"""`rtcbuild build`: compile a spec into a bundle."""

from __future__ import annotations

import argparse
import atexit
import dataclasses
import gc
import json
import re
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from rtcbuild.builder.options import BuildOptions
from rtcbuild.builder.pipeline import run_build
from rtcbuild.builder.seams import Listener
from rtcbuild.spec.settings import COMPILERS

if TYPE_CHECKING:
    from rich.progress import Progress

    from rtcbuild.builder.stages import BuildResult

_EPILOG = """\
examples:
  rtcbuild build kernels.yaml
  rtcbuild build kernels.yaml --arch native --kernel 'soft*' -o /tmp/try.rtcb
  rtcbuild build kernels.yaml --explain
  rtcbuild build kernels.yaml --shard 2/4 -o part2.rtcb"""
_PLAIN_PROGRESS_SECONDS = 10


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
        result = run_build(args.spec, options, listener=terminal)
    for name, reason in result.reasons.items():
        print(f"{name}: {reason}", file=sys.stderr if args.json else sys.stdout)
    if not args.quiet:
        print(_summary(result, time.monotonic() - started), file=sys.stderr)
    counts = {"images": result.images, "compiled": result.compiled, "cached": result.cached}
    print(json.dumps({"bundle": str(result.bundle), **counts}) if args.json else result.bundle)
    return 0


class Terminal(Listener):
    """Shows a progress bar on a terminal, and a line now and then in a log."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._bar: Progress | None = None
        self._total = self._done = 0
        self._last_line = time.monotonic()

    def compiling(self, images: int, compiler: str) -> None:
        self._total += images
        if self._bar:
            self._bar.update(self._bar.task_ids[0], total=self._total)
        elif sys.stderr.isatty() and not self._quiet:
            from rich import progress
            from rich.console import Console

            columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
            self._bar = progress.Progress("{task.description}", *columns, console=Console(stderr=True), transient=True)
            self._bar.add_task(f"Compiling with {compiler}", total=images)
            self._bar.start()

    def progress(self, images: int) -> None:
        self._done += images
        if self._bar:
            self._bar.advance(self._bar.task_ids[0], images)
        elif not self._quiet and time.monotonic() - self._last_line > _PLAIN_PROGRESS_SECONDS:
            self._last_line = time.monotonic()
            print(f"compiled {self._done} of {self._total} images", file=sys.stderr)

    def warning(self, text: str) -> None:
        print(f"warning: {text}", file=sys.stderr)

    def note(self, text: str) -> None:
        if not self._quiet:
            print(f"note: {text}", file=sys.stderr)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()


@contextmanager
def ending_tidily() -> Iterator[None]:
    """Treat SIGTERM, which CI systems send to cancel a job, as Ctrl-C."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _shard(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a part; write one like 2/4")
    return int(match[1]), int(match[2])


def _summary(result: BuildResult, seconds: float) -> str:
    return (
        f"{result.images} image{'s' * (result.images != 1)} from {' and '.join(result.compilers)}: "
        f"{result.compiled} compiled, {result.cached} cached; {result.size_bytes:,} bytes in {seconds:.1f} s"
    )
