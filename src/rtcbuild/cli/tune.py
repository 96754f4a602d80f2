"""`rtcbuild tune`: time the tune variants on this GPU, and record the fastest beside the spec."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from rtcbuild.checking.search import Decision, Search
from rtcbuild.cli import on_gpu, print_message
from rtcbuild.report.tables import TextTable, as_text, counted
from rtcbuild.runtime.errors import Error
from rtcbuild.tuning import tuning_path

_EPILOG = """\
The shapes come from each kernel's test:
  test: {reference: "reference.py:softmax", tune_shapes: [{rows: 4096, cols: 4096}]}

Each winner is saved as it is found, in SPEC's name with .tuning.yaml. Commit that
file. A second run measures only what is missing or stale.

examples:
  rtcbuild tune kernels.yaml
  rtcbuild tune kernels.yaml --kernel softmax --force"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EPILOG
    on_gpu.add_flags(parser)
    parser.add_argument("--force", action="store_true", help="measure again what the tuning file already has")


def run(args: argparse.Namespace) -> int:
    decisions: list[Decision] = []
    with on_gpu.session_for(args) as (spec, session):
        search = Search(spec, session, args.seed, force=args.force)
        tunable = {kernel.name for kernel in spec.kernels if any(axis.kind == "tune" for axis in kernel.axes)}
        for name, reason in session.left_out.items():
            if name.partition("[")[0] in tunable:
                print_message("warning", f"{name} is not tuned: {reason}")
        for event in search.run():
            if isinstance(event, Decision):
                decisions.append(event)
                if not args.quiet and (event.times or event.problem):
                    name, count = event.built.group.name, f"{len(decisions)}/{search.shapes}"
                    print(f"[{count}] {name} at {event.case.name}: {_winner(event)}", file=sys.stderr)
            else:
                print_message("warning", f"dropped {event.image.variant}: {event.failure}")
    if not decisions:
        raise Error("nothing was tuned. A kernel needs a 'test', and two or more 'tune' variants that this GPU can run")
    order = {id(built): position for position, built in enumerate(search.built_groups)}
    decisions.sort(key=lambda one: (order[id(one.built)], list(one.winner.shape.values()) if one.winner else []))
    print(as_text(_table(decisions)))
    measured, failed = sum(bool(one.times) for one in decisions), sum(not one.winner for one in decisions)
    kept = len(decisions) - measured - failed
    totals = f"{counted(measured, 'shape')} measured, {kept} up to date, {failed} failed"
    print(f"\n{totals} on {session.hardware}: {tuning_path(spec)}")
    return 1 if failed else 0


def _table(decisions: Sequence[Decision]) -> TextTable:
    rows = []
    for decision in decisions:
        taken = decision.winner.microseconds if decision.winner else None
        times = [taken, next(iter(decision.times), None), max(decision.times, default=None)]
        figures = ["-" if time is None else f"{time:,.1f}" for time in times]
        rows.append([decision.built.group.name, decision.case.name, *figures, _winner(decision)])
    return TextTable(["kernel", "shape", "winner us", "first us", "slowest us", "winner"], rows, 2, 5)


def _winner(decision: Decision) -> str:
    if decision.winner is None:
        return f"FAILED: {decision.problem}"
    return ", ".join(f"{axis}={label}" for axis, label in decision.winner.choice.items())
