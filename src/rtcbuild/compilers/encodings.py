"""Compile with headers as people save them.

The compilers take neither a byte-order mark nor UTF-16, and NVRTC takes no spaces after a line's last backslash.
"""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rtcbuild.compilers.compiler import Compiler
from rtcbuild.compilers.diagnostics import CompileFailure
from rtcbuild.compilers.units import CompiledUnit, TranslationUnit

_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),  # Before UTF-16, whose mark it starts with.
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Not in a comment, where tidying would hide the next line.
_SPACED_SPLICE = re.compile(r"^((?!.*//).*\\)[ \t]+$", re.MULTILINE)

# By root, the headers that a compiler has tripped over, as it spelled them. Later jobs need not trip again.
_marked: dict[Path, set[str]] = {}


def _marked_encoding(path: Path) -> str | None:
    with suppress(OSError, ValueError), path.open("rb") as file:
        start = file.read(4)
        return next((encoding for mark, encoding in _MARKS if start.startswith(mark)), None)
    return None


def _is_untidy(path: Path) -> bool:
    with suppress(OSError, ValueError):
        return bool(_marked_encoding(path) or _SPACED_SPLICE.search(_decoded(path)))
    return False


def read_source(path: Path) -> str:
    return _SPACED_SPLICE.sub(r"\1", _decoded(path))


def _decoded(path: Path) -> str:
    encoding = _marked_encoding(path)
    return path.read_text(encoding or "utf-8", "replace" if encoding else "surrogateescape")


def with_plain_headers(
    back_end: Callable[[Compiler, TranslationUnit], CompiledUnit], compiler: Compiler, unit: TranslationUnit
) -> CompiledUnit:
    """Compile a unit. If errors point at such headers, try again in a copy of the project where they are plain."""
    marked = {name for name in _marked.get(unit.root, ()) if _is_untidy(unit.root / name)}
    while True:
        try:
            if not marked:
                return back_end(compiler, unit)
            import tempfile  # Slow to import, and seldom needed.

            with tempfile.TemporaryDirectory(prefix="rtcbuild-") as scratch:
                root = _mirror(Path(os.path.realpath(unit.root)), marked, Path(scratch))
                return back_end(compiler, replace(unit, root=root, pch=None))
        except CompileFailure as failure:
            # Clang points at the include, and names the header in its text.
            places = [*(d.file for d in failure.diagnostics), *re.findall("mark detected in '(.+?)'", failure.log)]
            named = {place for place in places if place and not os.path.isabs(place)}
            more = {name for name in named - marked - {unit.name} if _is_untidy(unit.root / name)}
            if not more:
                raise
            _marked[unit.root] = marked = marked | more


def _mirror(root: Path, names: Iterable[str], scratch: Path) -> Path:
    """Mirror the file system with links, but with real folders on the way to each named file. Return the new root."""

    def twin(path: Path) -> Path:
        return scratch / path.relative_to(path.anchor)

    folders = {Path(os.path.normpath(folder)) for name in names for folder in (root / name).parents}
    for folder in folders:
        twin(folder).mkdir(parents=True, exist_ok=True)
    for name in names:
        twin(Path(os.path.normpath(root / name))).write_text(read_source(root / name), "utf-8", "surrogateescape")
    for folder in folders:
        with suppress(PermissionError):
            for child in folder.iterdir():
                with suppress(FileExistsError):
                    twin(child).symlink_to(child)
    return twin(root)
