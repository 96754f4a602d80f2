"""Where C++ text has its comments and literals. Each function takes time in proportion to the text."""

from __future__ import annotations

import re
from collections.abc import Iterable

WORD = re.compile(r"\w+")
_SPLICE = re.compile(r"\\[ \t]*\n")
# What is never closed runs on to the end, as it does for a compiler. Giving up on it instead would search the same
# text again from each later opening.
_TOKEN = re.compile(
    r"""
    (?P<comment> // (?:\\\n|[^\n])* | /\* .*? (?:\*/|\Z) )
    | (?P<literal>
        (?<!\w) (?:u8|[uUL])? R" (?P<fence>[^\s()\\]{0,16}) \( .*? (?:\)(?P=fence)"|\Z)
        | " (?:\\.|[^"\\\n])* "?
        | ' (?:\\.|[^'\\\n]){1,16} '
    )
    | include [ \t]* < [^<>"\n]* >      # `//` and `/*` mean nothing in a header's name,
    | (?<![\w.]) \d [\w.]* ' \w [\w.']*  # and the marks in 1'000'000 quote nothing.
    """,
    re.DOTALL | re.VERBOSE,
)


def spliced(text: str) -> str:
    """Join each line that ends in a backslash to the next."""
    return _SPLICE.sub("", text)


def without_comments(text: str) -> str:
    """Put a space in place of each comment."""
    return _TOKEN.sub(lambda match: " " if match["comment"] else match[0], text)


def skeleton(text: str, *, keep_newlines: bool = True, keep_literals: bool = False) -> str:
    """Blank out comments and literals, keeping every other character in its place."""

    def blanked(match: re.Match[str]) -> str:
        if not match["comment"] and (keep_literals or not match["literal"]):
            return match[0]
        return "\n".join(" " * len(line) for line in match[0].split("\n")) if keep_newlines else " " * len(match[0])

    return _TOKEN.sub(blanked, text)


def words(texts: Iterable[str]) -> frozenset[str]:
    """Return the names and numbers that the texts have outside comments."""
    return frozenset(word for text in texts for word in WORD.findall(without_comments(spliced(text))))
