"""Lays out tables for a terminal or for Markdown, so that no cell can break out of its place."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class TextTable:
    """Rows of text. The columns from `numbers_from` to before `numbers_to` are aligned right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numbers_from: int = 0
    numbers_to: int = 0

    def is_number(self, column: int) -> bool:
        return self.numbers_from <= column < self.numbers_to


def printable(text: str) -> str:
    """Spell out line breaks, terminal escapes and other characters that would not show as themselves."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def as_text(table: TextTable) -> str:
    """Return a table with one line for each row, however narrow the terminal, so that `grep` works on it."""
    lines = [[printable(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]

    def pad(column: int, cell: str) -> str:
        gap = " " * (widths[column] - _width(cell))
        return gap + cell if table.is_number(column) else cell + gap

    return "\n".join("  ".join(pad(*cell) for cell in enumerate(line)).rstrip() for line in lines)


def as_markdown(table: TextTable) -> str:
    rule = ["---:" if table.is_number(column) else "---" for column in range(len(table.header))]
    lines = [table.header, rule, *([markdown_text(cell) for cell in row] for row in table.rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def markdown_text(text: str) -> str:
    """Return text that Markdown shows as it is: no emphasis, HTML, table cell, link or mention comes of it."""
    text = printable(text)
    if re.fullmatch(r"(?:[A-Za-z0-9 ,%+()-]|(?<=[A-Za-z])_(?=[0-9])|(?<=[0-9])\.(?=[0-9]))*", text):
        return text
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    # Renderers disagree on whether a bar after a backslash is escaped, so the two are kept apart.
    return f"{fence} {text} {fence}".replace("\\|", "\\ |").replace("|", "\\|")


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,}"


def percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction + 1e-9:.0%}"  # Halves round up, as in the HTML report.


def size(count: float) -> str:
    for unit, scale in (("MiB", 1 << 20), ("KiB", 1 << 10)):
        if count >= scale:
            return f"{count / scale:,.1f} {unit}"
    return f"{count:.0f} B"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
