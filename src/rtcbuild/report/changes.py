"""Presents the differences between two bundles as text, Markdown or JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from rtcbuild.bundles.diff import FIGURES, Change, Value
from rtcbuild.report.tables import TextTable, as_markdown, as_text, counted, markdown_text, percent, printable

_TITLES = {
    "kernels": "Kernels",
    "signatures": "Signatures",
    "gpus": "GPUs served",
    "registers": "Registers",
    "spills": "Spilled bytes",
    "stack": "Stack bytes",
    "shared": "Shared bytes",
    "occupancy": "Occupancy",
    "size": "Size in bytes",
    "images": "Images",
    "code": "Changed code or launch, in bytes",
    "metadata": "Metadata",
}
_MARKDOWN_ROWS = 30  # A pull request's comment has a size limit.


def changes_json(old: str, new: str, changes: Sequence[Change], failures: Sequence[Change]) -> str:
    failed = set(failures)
    rows = [asdict(change) | {"fails": change in failed} for change in changes]
    return json.dumps({"old": old, "new": new, "failed": bool(failures), "changes": rows}, indent=2)


def changes_text(old: str, new: str, changes: Sequence[Change], failures: Sequence[Change]) -> str:
    parts = [printable(f"{old} -> {new}: {_verdict(changes)}")]
    parts += [f"{title}\n{as_text(table)}" for title, table in _sections(changes, failures)]
    return "\n\n".join(parts)


def changes_markdown(old: str, new: str, changes: Sequence[Change], failures: Sequence[Change]) -> str:
    parts = [f"### From {markdown_text(old)} to {markdown_text(new)}: {_verdict(changes)}"]
    for title, table in _sections(changes, failures):
        shown = TextTable(table.header, table.rows[:_MARKDOWN_ROWS], table.numbers_from, table.numbers_to)
        parts += [f"#### {title}", as_markdown(shown)]
        if len(table.rows) > _MARKDOWN_ROWS:
            parts.append(f"And {len(table.rows) - _MARKDOWN_ROWS:,} more.")
    return "\n\n".join(parts)


def _verdict(changes: Sequence[Change]) -> str:
    if not changes:
        return "no changes"
    return f"{counted(len(changes), 'change')}, {sum(change.worse for change in changes):,} for the worse"


def _sections(changes: Sequence[Change], failures: Sequence[Change]) -> Iterator[tuple[str, TextTable]]:
    failed = set(failures)
    for kind, title in _TITLES.items():
        found = sorted((c for c in changes if c.kind == kind), key=lambda c: (c not in failed, not c.worse))
        if not found:
            continue
        numeric = kind in (*FIGURES, "size", "code")
        columns = {
            "of": [change.subject for change in found],
            "for": [change.target or "" for change in found],
            "old": [_value(kind, change.old) for change in found],
            "new": [_value(kind, change.new) for change in found],
            "by": [_step(change) for change in found],
            "": ["FAILS" if change in failed else "worse" if change.worse else "" for change in found],
        }
        header = [name for name, cells in columns.items() if any(cells)]
        rows = list(zip(*(columns[name] for name in header), strict=True))
        last = header.index("by" if "by" in header else "new")
        yield title, TextTable(header, rows, header.index("old"), last + 1 if numeric else 0)


def _value(kind: str, value: Value) -> str:
    if isinstance(value, (int, float)):
        return percent(value) if kind == "occupancy" else f"{value:,}"
    return value or "-"


def _step(change: Change) -> str:
    if not isinstance(change.old, (int, float)) or not isinstance(change.new, (int, float)):
        return ""
    step = change.new - change.old
    if change.kind == "size":
        return f"{step:+,} ({step / change.old:+.1%})"
    return f"{step:+.1%}" if change.kind == "occupancy" else f"{step:+,}"
