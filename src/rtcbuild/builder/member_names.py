"""Collect the names that the members of a source's structs may have.

C++ cannot list a struct's members, but it can say whether a struct has one of a given name. So the probe in
rtcbuild_members.cuh tries each of these on each struct. A name too many costs only time, and all that is reported
comes from the compiler.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain

from rtcbuild.text.cxx import without_comments

_MOST_NAMES = 2048

_NAME = r"(?!__|_[A-Z]|rtcb_|RTCB_)[A-Za-z_]\w*"  # The others are the compiler's and ours, and some are keywords.
_ACCESSED = re.compile(rf"(?:\.|->)\s*({_NAME})\b(?!\s*\()", re.ASCII)
_DECLARED = re.compile(rf"\b({_NAME})\s*(?=[;,\[=)]|$|__attribute__|alignas)", re.ASCII)
_MACRO = re.compile(r"#[ \t]*define\b(.*)")
_OPENS_A_STRUCT = re.compile(r"\b(?:struct|class|union)\b")
_KEYWORDS = frozenset(
    """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class co_await
    co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype default defined
    delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline int long
    mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register
    reinterpret_cast requires return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof union unsigned using virtual void volatile wchar_t while
    xor xor_eq
    """.split()  # noqa: SIM905
)


def likely_names(texts: Iterable[str], more: Iterable[str] = ()) -> tuple[str, ...]:
    """Return the names that members may have. Of too many, those of the first texts are kept."""
    return tuple(dict.fromkeys(chain(*map(_names_in, texts), more)))[:_MOST_NAMES]


@lru_cache(maxsize=64)
def _names_in(text: str) -> list[str]:
    code = without_comments(text)
    declaring = [*_struct_bodies(code), *_MACRO.findall(code)]
    found = [*(name for part in declaring for name in _DECLARED.findall(part)), *_ACCESSED.findall(code)]
    return [name for name in dict.fromkeys(found) if name not in _KEYWORDS]


def _struct_bodies(code: str) -> Iterator[str]:
    """Yield the pieces of text that lie directly between the braces of a struct."""
    in_struct = [False]
    for text, brace in re.findall(r"([^{}]*)([{}]|\Z)", code):
        if in_struct[-1]:
            yield text
        if brace == "{":
            head = text.rpartition(";")[2]
            in_struct.append(bool(_OPENS_A_STRUCT.search(head)) and "__global__" not in head)
        elif len(in_struct) > 1:
            in_struct.pop()
