"""Maps rendered lines back to the lines that made them.

Marks in the text would upset filters and cost time, so an ordinary render has none. When a line's origin is asked for,
the template is rendered again with a mark on each piece of text, and the marks are read off.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

# Unicode sets these aside for a program's own use, so no source has them. No filter changes their case.
_OPEN, _TEXT, _EXPRESSION = "\ufdd0", "\ufdd1", "\ufdd2"
_MARK = re.compile(f"{_OPEN}([0-9]+)([{_TEXT}{_EXPRESSION}])")


@dataclass(frozen=True)
class Origin:
    """A line of a template, a source or the spec. `file` is its path from the spec's folder."""

    file: str
    line: int
    text: str


class Mark(NodeTransformer):
    """Marks each line of text and each expression in a parsed template with its index in `known`, which grows."""

    def __init__(self, lines: Sequence[Origin], known: list[Origin]) -> None:
        self._first = len(known)
        self._count = len(lines)
        known.extend(lines)

    def visit_Output(self, node: nodes.Output) -> nodes.Output:
        marked: list[nodes.Expr] = []
        for child in node.nodes:
            if isinstance(child, nodes.TemplateData):
                lines = [self._marked(text, line) for line, text in enumerate(child.data.split("\n"), child.lineno)]
                marked.append(nodes.TemplateData("\n".join(lines), lineno=child.lineno))
            else:
                marked += [nodes.TemplateData(self._mark(child.lineno, _EXPRESSION), lineno=child.lineno), child]
        node.nodes = marked
        return node

    def _marked(self, text: str, line: int) -> str:
        # After the indentation, where `trim` and `indent` treat the text as they would without it.
        code = text.lstrip()
        return text[: len(text) - len(code)] + self._mark(line, _TEXT) + code if code else text

    def _mark(self, line: int, kind: str) -> str:
        return f"{_OPEN}{self._first + min(line, self._count) - 1}{kind}"


def read_marks(marked: str, rendered: str, known: Sequence[Origin], start: Origin) -> list[Origin]:
    """Return the origin of each line of `rendered`, given the same render with marks."""
    origins, last = [], None
    for line in marked.split("\n"):
        marks = [(int(index), kind) for index, kind in _MARK.findall(line) if int(index) < len(known)]
        if marks:
            last = marks[-1][0]
        elif last is not None and last + 1 < len(known) and not (line + known[last + 1].text).strip():
            last += 1  # Blank lines carry no mark.
        # A line belongs to its first literal text. One that has none comes from the innermost expression.
        first = next((index for index, kind in marks if kind == _TEXT), last)
        origins.append(start if first is None else known[first])
    unmarked, lines = _MARK.sub("", marked).split("\n"), rendered.split("\n")
    if unmarked == lines:
        return origins
    # The template looked at its own output, as `macro() | length` does, and the marks changed its course.
    aligned = {}
    for kind, left, left_end, right, right_end in difflib.SequenceMatcher(None, unmarked, lines).get_opcodes():
        for offset in range(right_end - right):
            aligned[right + offset] = (kind, origins[max(0, min(left + offset, left_end - 1))])
    literal = {origin.text.strip(): origin for origin in reversed(known)}
    return [
        origin if kind == "equal" else literal.get(lines[index].strip(), origin)
        for index, (kind, origin) in sorted(aligned.items())
    ]
