"""`rtcbuild cache`: show, prune or clear the build cache."""

from __future__ import annotations

import argparse
import json

from rtcbuild.builder.cache import Usage, open_cache, parse_size
from rtcbuild.cli import UsageError

_EPILOG = """\
Builds keep the cache under $RTCBUILD_CACHE_SIZE (default: 5G), dropping what was
used longest ago. Pruning and clearing are safe while builds run.

examples:
  rtcbuild cache
  rtcbuild cache prune --max-size 500M
  rtcbuild cache prune --unused-days 30
  rtcbuild cache clear"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EPILOG
    add = parser.add_argument
    add("action", nargs="?", choices=("show", "prune", "clear"), default="show", help="default: show")
    add("--cache-dir", metavar="DIR", help="default: $RTCBUILD_CACHE_DIR, else ~/.cache/rtcbuild")
    add("--max-size", type=_size, metavar="SIZE", help="prune to this size instead of the limit")
    add("--unused-days", type=float, metavar="DAYS", help="also prune what no build has used for this long")
    add("--json", action="store_true", help="print the figures as JSON")


def run(args: argparse.Namespace) -> int:
    if args.action != "prune" and (args.max_size is not None or args.unused_days is not None):
        raise UsageError("--max-size and --unused-days go with `rtcbuild cache prune`")
    if args.unused_days is not None and not args.unused_days >= 0:
        raise UsageError(f"--unused-days is {args.unused_days}; it must be 0 or more")
    cache = open_cache(args.cache_dir)
    removed = Usage(0, 0)
    if args.action == "clear":
        removed = cache.prune(0)
    elif args.action == "prune":
        limit = cache.limit_bytes if args.max_size is None else args.max_size
        removed = cache.prune(limit, None if args.unused_days is None else args.unused_days * 86400)
    usage = cache.usage()
    if args.json:
        figures = {"entries": usage.entries, "bytes": usage.size_bytes, "limit_bytes": cache.limit_bytes}
        print(json.dumps({"folder": str(cache.folder), **figures, "removed_entries": removed.entries}))
        return 0
    print(f"folder   {cache.folder}")
    if args.action != "show":
        print(f"removed  {removed.entries:,} entries, {_mebibytes(removed.size_bytes)}")
    print(f"holds    {usage.entries:,} entries, {_mebibytes(usage.size_bytes)}")
    print(f"limit    {_mebibytes(cache.limit_bytes)}")
    return 0


def _size(text: str) -> int:
    try:
        return parse_size(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _mebibytes(size: int) -> str:
    return f"{size / (1 << 20):,.1f} MiB"
