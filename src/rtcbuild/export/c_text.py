"""Turns any text into a C identifier, string or comment that it cannot break out of."""

from __future__ import annotations

import re
from collections.abc import Iterable

# The keywords of C and C++ and their compilers, then the plain macros of the standard headers.
_WORDS = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield compl
concept const const_cast consteval constexpr constinit continue contract_assert decltype default delete do double
dynamic_cast else enum explicit export extern false float for friend goto if import inline int long module mutable
namespace new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires
restrict return short signed sizeof static static_assert static_cast struct switch template this thread_local throw true
try typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile while xor xor_eq
BUFSIZ EDOM EOF ERANGE HUGE_VAL I INFINITY NAN NDEBUG NULL complex errno i386 imaginary linux math_errhandling noreturn
stderr stdin stdout unix
"""
_RESERVED = re.compile(
    "|".join(
        [
            *_WORDS.split(),
            r"(?:_[A-Z_]|rtcbuild_|RTCBUILD_|RTCB_)\w*(?<!_)",
            r"(?:u?int\w*|size|ptrdiff|max_align|nullptr|wchar|char\d+)_t",
            r"(?:U?INT\w*|SIZE|PTRDIFF|SIG_ATOMIC|WCHAR|WINT|[SU]?CHAR|U?SHRT|U?L?LONG|FLT|L?DBL|RAND)_(?:MAX|MIN|WIDTH)",
        ]
    )
)
# A question mark could start a trigraph.
_ESCAPES = {code: f"\\{code:03o}" for code in range(256) if not 32 <= code < 127 or chr(code) in '"\\?'}
_LEADING_ZEROS = re.compile(r"\\(?:00([0-7])|0([0-7]{2}))(?![0-7])")
_LINE_BYTES = 100


class Identifiers:
    """The identifiers of one scope, which hide none of an outer one."""

    def __init__(self, taken: Iterable[str] = (), outer: Identifiers | None = None) -> None:
        self.taken = set(taken)
        self._outer = outer.taken if outer else set()

    def add(self, wanted: str) -> str:
        """Return the identifier nearest to `wanted`, with underscores after it until it is free."""
        name = identifier(wanted)
        while name in self.taken or name in self._outer or _RESERVED.fullmatch(name):
            name += "_"
        self.taken.add(name)
        return name


def identifier(text: str) -> str:
    name = re.sub(r"\W+", "_", text, flags=re.ASCII)
    return name if re.match(r"[A-Za-z]|_[^_]", name) else f"k{name}"


def string(text: str) -> str:
    return _literal(text.encode("utf-8", "replace"))


def data(content: bytes) -> str:
    """Return bytes as a string over many lines, which compiles many times faster than a list of numbers."""
    return "\n".join(_literal(content[at : at + _LINE_BYTES]) for at in range(0, len(content) or 1, _LINE_BYTES))


def comment(text: str) -> str:
    lines = ["".join(c if c.isprintable() else " " for c in line) for line in text.strip().splitlines()]
    # A space keeps apart the marks that end a comment, start one, or make a trigraph. No line ends in a backslash.
    lines = [re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", line).rstrip() for line in lines]
    lines = [line + " ." * line.endswith("\\") for line in lines]
    if len(lines) < 2:
        return f"/* {''.join(lines)} */"
    return "/* " + "\n".join([lines[0], *(f" * {line}".rstrip() for line in lines[1:]), " */"])


def _literal(content: bytes) -> str:
    return '"' + _LEADING_ZEROS.sub(r"\\\1\2", content.decode("latin-1").translate(_ESCAPES)) + '"'
