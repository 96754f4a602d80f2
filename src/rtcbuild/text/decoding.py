"""Turns a file into text, however an editor saved it."""

from __future__ import annotations

import json
import re
from pathlib import Path

from rtcbuild.runtime.errors import SpecError

# What neither a C string nor UTF-8 can hold.
UNSPELLABLE = re.compile(r"[\x00\ud800-\udfff]")


def decode(data: bytes, name: str, *, strict: bool = False) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with or without a byte-order mark, and end every line with `\\n`.

    Bytes of a legacy code page become U+FFFD, which is harmless in the comments where source code has them.
    `strict` refuses them instead.
    """
    # JSON's detector knows the marks, and the zero bytes that ASCII has in the wider encodings.
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding, "strict" if strict else "replace")
    except UnicodeDecodeError as problem:
        line = problem.object[: problem.start].decode(encoding, "replace").count("\n") + 1
        raise SpecError(f"{name}:{line}: this is not {problem.encoding.upper()} text; save the file as UTF-8") from None
    return tidy_line_ends(text)


def tidy_line_ends(text: str) -> str:
    """End lines with `\\n`, and drop the unseen spaces after a backslash that would stop it continuing a line."""
    return re.sub(r"\\[ \t]+\n", "\\\\\n", text.replace("\r\n", "\n").replace("\r", "\n"))


def read_text(path: Path, name: str, limit: int, *, strict: bool = False) -> str:
    """Read and decode a file of at most `limit` bytes, which messages call `name`."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except IsADirectoryError:
        raise SpecError(f"{name}: this is a folder; name a file in it") from None
    except OSError as problem:
        raise SpecError(f"{name}: cannot read the file: {problem.strerror}") from None
    if len(data) > limit:
        raise SpecError(f"{name}: the file is larger than the limit of {limit >> 20} MiB")
    return decode(data, name, strict=strict)
