"""The stored form of a compiled struct's fields, which runtime/structs.py holds a caller's records against."""

from __future__ import annotations

import json
from collections.abc import Mapping

from rtcbuild.compilers.jobs import CType

# A member's name, offset, count and size, and then its dtype or its own members.
_Member = tuple[str, int, int, int, "str | list[_Member]"]


def fields_text(structs: Mapping[str, CType]) -> str:
    """Describe, by argument, the structs that a caller fills."""
    known = {name: members for name, ctype in structs.items() if (members := _members(ctype))}
    return json.dumps(known, separators=(",", ":")) if known else ""


def _members(ctype: CType) -> list[_Member]:
    if ctype.dtype is None and ctype.kind != "array":
        return [found for member in ctype.members if (found := _member(*member))]
    whole = _member("", 0, ctype)
    return [whole] if whole else []


def _member(name: str, offset: int, ctype: CType) -> _Member | None:
    if ctype.kind == "pointer":
        return name, offset, 1, ctype.size, "pointer"
    size = ctype.element_size if ctype.kind == "array" else ctype.size
    inner: str | list[_Member] = [found for member in ctype.members if (found := _member(*member))]
    if ctype.dtype and ctype.lanes > 1:
        lane = size // ctype.lanes
        inner = [(letter, n * lane, 1, lane, ctype.dtype) for n, letter in enumerate("xyzw"[: ctype.lanes])]
    elif ctype.dtype:
        # An array of bytes is room for anything.
        inner = "" if ctype.kind == "array" and size == 1 else "char" if ctype.char else ctype.dtype
    return (name, offset, ctype.size // size, size, inner) if inner and size else None
