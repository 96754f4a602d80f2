"""Put `#line` into a rendered source, so that debuggers and profilers show the template's own lines."""

from __future__ import annotations

import json

from rtcbuild.render import Rendered
from rtcbuild.text import cxx


def marked(rendered: Rendered) -> str:
    """Return the source with a directive wherever its next line is not the next line of the same file."""
    # A newline within a comment or a literal is blanked here, which shows where a directive cannot go.
    breaks = cxx.skeleton(rendered.source, keep_newlines=False)
    lines: list[str] = []
    file, line, position = rendered.name, 1, 0
    for number, text in enumerate(rendered.source.removesuffix("\n").split("\n"), 1):
        origin = rendered.locate(number)
        free = position == 0 or (breaks[position - 1] == "\n" and not lines[-1].rstrip().endswith("\\"))
        if free and (origin.file, origin.line) != (file, line):
            file, line = origin.file, origin.line
            lines.append(f"#line {line} {json.dumps(file, ensure_ascii=False)}")
        lines.append(text)
        line += 1
        position += len(text) + 1
    return "\n".join(lines) + "\n"
