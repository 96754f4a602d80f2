"""`rtcbuild inspect`: what a bundle holds, and whom it serves."""

from __future__ import annotations

import argparse
import json
import re
import sys
from pathlib import Path

from rtcbuild.bundles.atomic import replacing
from rtcbuild.bundles.contents import Contents, listed, read_contents
from rtcbuild.bundles.coverage import Coverage, GpuModel, Version, gpu_for
from rtcbuild.cli import UsageError
from rtcbuild.report.summary import summarise, summary_text
from rtcbuild.report.tables import printable
from rtcbuild.runtime.errors import NoImageError
from rtcbuild.runtime.targets import describe_capability, parse_capability


def configure(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Show each image's resources and occupancy, each kernel's size, and the GPUs\n"
        "and drivers that a bundle serves. Needs no GPU. A dash means not known."
    )
    parser.epilog = (
        "examples:\n"
        "  rtcbuild inspect build/ops.rtcb --kernel 'soft*'\n"
        "  rtcbuild inspect build/ops.rtcb --html report.html\n"
        "  rtcbuild inspect build/ops.rtcb --summary --require 8.6,9.0 --driver 12.4"
    )
    add = parser.add_argument
    add("bundle", metavar="BUNDLE", help="a .rtcb file")
    add("--kernel", metavar="GLOB", action="append", default=[], help="only these kernels; may be repeated")
    add("--summary", action="store_true", help="leave out the table of images")
    add("--json", action="store_true", help="print JSON instead of tables")
    add("--html", metavar="FILE", type=Path, help="write a self-contained report instead of tables")
    add("--require", metavar="GPUS", type=_gpus, action="extend", default=[], help="fail unless these are served")
    add("--allow-partial", action="store_true", help="let --require pass a GPU that lacks some dtypes or params")
    add("--driver", metavar="CUDA", type=_driver, help="count only what this driver can load, such as 12.4")


def run(args: argparse.Namespace) -> int:
    contents = read_contents(args.bundle)
    summary = summarise(contents, args.kernel, args.driver)
    if args.html:
        from rtcbuild.report.html import summary_html

        if args.html.exists() and args.html.samefile(args.bundle):
            raise UsageError(f"--html {args.html} would overwrite the bundle; name another file")
        with replacing(args.html) as file:
            file.write(summary_html(summary).encode())
        print(f"wrote {args.html}", file=sys.stderr if args.json else sys.stdout)
    if args.json:
        print(json.dumps(summary, indent=2))
    elif not args.html:
        print(summary_text(summary, images=not args.summary))
    if args.require:
        _require(contents, args)
    return 0


def _require(contents: Contents, args: argparse.Namespace) -> None:
    coverage = Coverage(contents)
    kernels = [name for name in contents.matching(args.kernel) if args.kernel or name not in coverage.alternatives]
    problems = []
    for gpu in args.require:
        service = coverage.bundle(gpu, args.driver, kernels)
        absent = [name for name in kernels if coverage.kernel(name, gpu, args.driver).kind is None]
        missing = absent if args.allow_partial else service.missing or absent
        if not missing and service.kind:
            continue
        newest = coverage.bundle(gpu, None, kernels)
        if newest.driver and not newest.missing and args.driver and newest.driver > args.driver:
            needed, given = describe_capability(newest.driver), describe_capability(args.driver)
            problems.append(f"{gpu} needs a driver for CUDA {needed}, not {given}")
        else:
            target = gpu.label if isinstance(gpu.capability, str) else f"sm_{gpu.label.replace('.', '')}"
            what = listed(missing, 4) if service.kind else "any kernel"
            problems.append(printable(f"{gpu} has no image for {what}; build for {target}"))
    if problems:
        raise NoImageError("\n  ".join([f"{contents.file.where} does not serve every required GPU:", *problems]))


def _gpus(text: str) -> list[GpuModel]:
    try:
        return [gpu_for(parse_capability(word)) for word in re.split(r"[\s,;]+", text.strip(" ,;"))]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of GPUs; write one like 8.6,9.0,gfx942") from None


def _driver(text: str) -> Version:
    match = re.fullmatch(r"([0-9]{1,2})(?:\.([0-9]{1,2}))?", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a CUDA version like 12.4; nvidia-smi shows a driver's")
    return int(match[1]), int(match[2] or 0)
