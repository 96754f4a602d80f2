"""`rtcbuild diff`: compare two bundles, and fail a CI job on a change for the worse."""

from __future__ import annotations

import argparse
from collections import Counter

from rtcbuild.bundles.contents import read_contents
from rtcbuild.bundles.diff import Gate, compare, parse_gates
from rtcbuild.cli import print_error
from rtcbuild.report.changes import changes_json, changes_markdown, changes_text

_FORMATS = {"text": changes_text, "markdown": changes_markdown, "json": changes_json}
_EPILOG = """\
--fail-on takes a comma-separated list of:
  registers, spills, stack, shared   an image uses more; or a new image spills
  occupancy                          an image's occupancy fell
  size                               the file grew
  signatures                         a kernel's call changed
  kernels                            a kernel, or one of its dtypes or params, is gone
  gpus                               a GPU lost a call, fell to PTX or needs a newer driver
  any                                anything changed
The first six take an allowance, such as registers:8, occupancy:0.1 or size:5%.

example:
  rtcbuild diff main.rtcb build/ops.rtcb --format markdown --fail-on spills,gpus,size:5%"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Show what changed in registers, spills, occupancy, size, signatures and GPUs\n"
        "served. Changes alone give exit status 0; those named by --fail-on give 1."
    )
    parser.epilog = _EPILOG
    add = parser.add_argument
    add("old", metavar="OLD", help="the bundle to compare with")
    add("new", metavar="NEW", help="the bundle to judge")
    add("--format", choices=_FORMATS, default="text", help="how to print the changes (default: text)")
    add("--json", dest="format", action="store_const", const="json", help="the same as --format json")
    add("--fail-on", metavar="KINDS", type=_gates, action="extend", default=[], help="the changes that fail")


def run(args: argparse.Namespace) -> int:
    changes = compare(read_contents(args.old), read_contents(args.new))
    failures = [change for change in changes if any(gate.catches(change) for gate in args.fail_on)]
    print(_FORMATS[args.format](args.old, args.new, changes, failures))
    if failures:
        kinds = ", ".join(f"{kind} ({count:,})" for kind, count in Counter(c.kind for c in failures).items())
        print_error(f"--fail-on caught changes in {kinds}")
    return 1 if failures else 0


def _gates(text: str) -> list[Gate]:
    try:
        return parse_gates(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
