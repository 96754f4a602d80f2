"""`rtcbuild export`: write a typed Python module, or C source, for a bundle."""

from __future__ import annotations

import argparse
import re
from pathlib import Path

from rtcbuild.cli import UsageError
from rtcbuild.export.c import write_c
from rtcbuild.export.python import write_module

_EPILOG = """\
examples:
  rtcbuild export build/ops.rtcb --python app/ops.py
  rtcbuild export build/ops.rtcb --c generated --prefix ops"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EPILOG
    add = parser.add_argument
    add("bundle", metavar="BUNDLE", help="a .rtcb file")
    add("--python", metavar="FILE", nargs="?", const="", help="a typed module (default: beside the bundle, as .py)")
    add("--c", metavar="DIR", help="a C header and source file, with the images inside")
    add("--prefix", metavar="NAME", help="what the C files and names start with (default: the bundle's name)")


def run(args: argparse.Namespace) -> int:
    if args.python is None and args.c is None:
        raise UsageError("say what to write: --python [FILE], --c DIR, or both")
    if args.prefix is not None and args.c is None:
        raise UsageError("--prefix is for C, and needs --c DIR")
    if args.python and not args.python.endswith(".py"):
        raise UsageError(f"--python names the module to write, such as app/ops.py, and {args.python} is not one")
    if args.python is not None:
        importable = re.sub(r"\W|^(?=\d)", "_", Path(args.bundle).stem)
        module = Path(args.python) if args.python else Path(args.bundle).parent / f"{importable}.py"
        write_module(Path(args.bundle), module)
        print(module)
    if args.c is not None:
        print(*write_c(args.bundle, Path(args.c), args.prefix), sep="\n")
    return 0
