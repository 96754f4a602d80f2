"""The little that the builder needs to know about C++ text."""

from __future__ import annotations

import re
from collections.abc import Iterable

WORD = re.compile(r"\w+")
_SPLICE = re.compile(r"\\[ \t]*\n")
_LITERAL = r"""R"(?P<fence>[^\s()\\]{0,16})\(.*?\)(?P=fence)"|"(?:\\.|[^"\\\n])*"|'(?:\\[^\n]|[^'\\\n]){1,4}'"""
_COMMENT = r"(?P<comment>//[^\n]*|/\*.*?\*/)"
# A bracketed header name is matched whole because `//` and `/*` mean nothing inside it.
_COMMENT_OR_LITERAL = re.compile(rf"include[ \t]*<[^>\n]*>|{_LITERAL}|{_COMMENT}", re.DOTALL)


def without_comments(text: str) -> str:
    """Return the text as the preprocessor sees its directives: continued lines joined, each comment a space."""
    return _COMMENT_OR_LITERAL.sub(lambda match: " " if match["comment"] else match[0], _SPLICE.sub("", text))


def skeleton(text: str, *, keep_newlines: bool = True) -> str:
    """Blank out comments and literals, keeping every other character in its place."""
    blanked = "[^\n]" if keep_newlines else "(?s:.)"
    return _COMMENT_OR_LITERAL.sub(lambda match: re.sub(blanked, " ", match[0]), text)


def words(texts: Iterable[str]) -> frozenset[str]:
    """Return the names and numbers that the texts have outside comments."""
    return frozenset(word for text in texts for word in WORD.findall(without_comments(text)))
