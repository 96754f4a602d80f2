"""`rtcbuild extract`: write a bundle's images as plain files."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from rtcbuild.bundles.contents import listed, read_contents
from rtcbuild.bundles.extract import extract
from rtcbuild.bundles.writer import target_order
from rtcbuild.runtime.errors import BundleError
from rtcbuild.runtime.targets import Target, parse_targets


def configure(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Write each image as a plain cubin, PTX or AMD code object, for nvdisasm,\n"
        "cuobjdump or your own loader, and print the paths."
    )
    parser.epilog = "example:\n  rtcbuild extract build/ops.rtcb -o images --kernel softmax --arch sm_90"
    add = parser.add_argument
    add("bundle", metavar="BUNDLE", help="a .rtcb file")
    add("-o", "--output", metavar="DIR", type=Path, help="the folder to write (default: BUNDLE's stem + -images)")
    add("--kernel", metavar="GLOB", action="append", default=[], help="only these kernels; may be repeated")
    add("--arch", metavar="TARGETS", type=_targets, action="extend", default=[], help="only these targets")
    add("--json", action="store_true", help="print each file with its kernel, axes, target and symbol")


def run(args: argparse.Namespace) -> int:
    contents = read_contents(args.bundle)
    images = [image for kernel in contents.matching(args.kernel).values() for image in kernel.images]
    present = sorted({image.target for image in images}, key=target_order)
    wanted = [target.name for target in args.arch] or present
    if absent := [name for name in wanted if name not in present]:
        raise BundleError(f"{args.bundle} has no such image for {listed(absent)}; the targets are {listed(present)}")
    folder = args.output or Path(f"{Path(args.bundle).stem}-images")
    paths = extract([image for image in images if image.target in wanted], folder, Path(args.bundle))
    if args.json:
        fields = ("kernel", "axes", "target", "symbol", "min_driver")
        files = [{"file": str(path), **{f: getattr(image, f) for f in fields}} for image, path in paths.items()]
        print(json.dumps({"files": files}, indent=2))
    else:
        for path in paths.values():
            print(path)
    return 0


def _targets(text: str) -> tuple[Target, ...]:
    try:
        return parse_targets(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
