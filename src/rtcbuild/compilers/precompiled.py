"""Precompile a source's leading headers with NVRTC, and use them again for the next source that starts alike.

NVRTC's file serves only the process that made it, and does not notice a changed header. So a process keeps one, in a
private folder, for as long as everything that went into it stays the same.
"""

from __future__ import annotations

import ctypes
import functools
import re
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from rtcbuild.compilers.compiler import Compiler
from rtcbuild.compilers.diagnostics import parse_log
from rtcbuild.text import cxx

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

    from rtcbuild.compilers.rtc import ProgramOutput
    from rtcbuild.compilers.units import TranslationUnit

_LEADING = re.compile(r"\s+|#[ \t]*(\w*)(?:\\\n|[^\n])*\n?")
# Address space, used only as needed. The default is too small for all of CUB.
_HEAP_BYTES = 1 << 30

_current: dict[object, tuple[TemporaryDirectory[str], str]] = {}  # At most one: its folder, and its warnings.


def leading_includes(source: str) -> str:
    """Return the source up to the end of its last include that has only directives and comments before it."""
    end = position = depth = 0
    included = False
    skeleton = cxx.skeleton(source, keep_newlines=False)
    while (match := _LEADING.match(skeleton, position)) and match[1] != "line":
        position, directive = match.end(), match[1] or ""
        depth += directive.startswith("if") - (directive == "endif")
        included |= directive == "include"
        if included and depth == 0 and match[0].endswith("\n"):
            end, included = position, False
    return source[:end]


def compile_with_header(
    library: ctypes.CDLL, compiler: Compiler, unit: TranslationUnit, translate: Callable[..., ProgramOutput]
) -> ProgramOutput:
    """Call `translate(source, *options)` so that it makes or uses a precompiled header."""
    import tempfile  # Slow to import, and most workers never get here.

    head = leading_includes(unit.source)
    key = (unit.pch, compiler, unit.root, unit.name, unit.target, unit.options, head)
    if not head:
        return translate(unit.source)
    if is_new := key not in _current:
        _forget()
        _enlarge_heap(library)
        _current[key] = (tempfile.TemporaryDirectory(prefix="rtcbuild-"), "")
    folder, warnings = _current[key]
    # Without the pragma, the defines that follow the includes would be part of the header, and they differ by variant.
    lines = head.count("\n")
    source = f"{head}#pragma nv_hdrstop\n#line {lines + 1}\n{unit.source[len(head) :]}"
    try:
        compiled = translate(source, "--pch", f"--pch-dir={folder.name}", "--pch-messages=false", "--pch-verbose=false")
    except BaseException:
        _forget()
        raise
    if is_new:
        _current[key] = (folder, _header_warnings(compiled.log, unit.name, lines))
    return replace(compiled, log=warnings + compiled.log)


def _header_warnings(log: str, name: str, lines: int) -> str:
    """Return the part of a log that NVRTC will not repeat when it uses the header. Instantiations do happen again."""
    return "".join(
        f"{found.file}({found.line}): warning: {found.text}\n{found.detail}\n\n"
        for found in parse_log(log)
        if found.severity == "warning" and found.line and "detected during" not in found.detail
        if found.file != name or found.line <= lines
    )


def _forget() -> None:
    while _current:
        _current.popitem()[1][0].cleanup()


@functools.cache
def _enlarge_heap(library: ctypes.CDLL) -> None:
    library.nvrtcSetPCHHeapSize(ctypes.c_size_t(_HEAP_BYTES))
