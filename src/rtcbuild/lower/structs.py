"""The stored form of a compiled struct's fields, which runtime/structs.py holds a caller's records against."""

from __future__ import annotations

import json
from collections.abc import Mapping

from rtcbuild.compilers.jobs import CType

# A member's name, offset, count and size, and then its dtype or its own members.
_Member = tuple[str, int, int, int, "str | list[_Member]"]


def fields_text(structs: Mapping[str, CType]) -> str:
    """Describe, by argument, the size and the members of one struct."""
    known = {name: _described(ctype) for name, ctype in structs.items()}
    return json.dumps(known, separators=(",", ":")) if known else ""


def _described(ctype: CType) -> tuple[int, list[_Member]]:
    whole = _member("", 0, ctype)
    if whole is None:
        return ctype.size, []
    return ctype.size, whole[4] if isinstance(whole[4], list) and whole[2] == 1 else [whole]


def _member(name: str, offset: int, ctype: CType) -> _Member | None:
    if ctype.kind == "pointer":
        return name, offset, 1, ctype.size, "pointer"
    size = ctype.element_size if ctype.kind == "array" else ctype.size
    inner: str | list[_Member] = [found for member in ctype.members if (found := _member(*member))]
    if ctype.dtype and ctype.lanes > 1:
        lane = size // ctype.lanes
        inner = [(letter, n * lane, 1, lane, ctype.dtype) for n, letter in enumerate("xyzw"[: ctype.lanes])]
    elif ctype.dtype:
        inner = "char" if ctype.char else ctype.dtype
    return (name, offset, ctype.size // size, size, inner) if inner and size else None
