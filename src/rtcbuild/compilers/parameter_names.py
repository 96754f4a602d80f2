"""Read kernels' parameter names from source text, where that is certain. No compiler reports them."""

from __future__ import annotations

import re
from collections.abc import Iterable

from rtcbuild.text import cxx

_TOKEN = re.compile(r"\w+|::|\.\.\.|\S")
_ATTRIBUTES = frozenset({"__attribute__", "alignas", "decltype"})
_QUALIFIERS = frozenset({"const", "volatile", "struct", "class", "enum", "union", "typename"})
_BUILT_IN = frozenset({"void", "bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double"})
_OPENS, _CLOSES = frozenset("([{<"), frozenset(")]}>")


class ParameterNames:
    """The `__global__` functions that some text defines."""

    def __init__(self, text: str) -> None:
        text = cxx.skeleton(text)
        self._macros = set(re.findall(r"#[ \t]*define[ \t]+(\w+)", text))
        self._definitions: dict[str, set[tuple[str, ...] | None]] = {}
        for match in re.finditer(r"\b__global__\b([^;{}]*)(\{?)", text):
            if match[2] and (found := _declarator(_TOKEN.findall(match[1]))):
                self._definitions.setdefault(found[0], set()).add(_names(found[1]))

    @property
    def functions(self) -> list[str]:
        return list(self._definitions)

    def of(self, expression: str, count: int, defines: Iterable[str] = ()) -> tuple[str, ...] | None:
        """Return the names of an entry that the compiler says has `count` parameters, or None."""
        path = _outside_brackets(_TOKEN.findall(expression))
        candidates = self._definitions.get(path[-1] if path else "", set())
        if len(candidates) != 1:
            return None
        (names,) = candidates
        if names is None or len(names) != count or not self._macros.union(defines).isdisjoint([*names, path[-1]]):
            return None
        return names


def _declarator(tokens: list[str]) -> tuple[str, list[str]] | None:
    """Find `name(parameters)` among attributes such as `__launch_bounds__(...)`: it is the last such group."""
    found, depth, start = None, 0, 0
    for position, token in enumerate(tokens):
        if token == "(":
            start, depth = (position if depth == 0 else start), depth + 1
        elif token == ")":
            depth -= 1
            before = _outside_brackets(tokens[:start]) if depth == 0 else []
            if before and before[-1] not in _ATTRIBUTES and not re.fullmatch(r"__\w+__|noexcept|requires", before[-1]):
                found = (before[-1], tokens[start + 1 : position])
    return found


def _outside_brackets(tokens: list[str]) -> list[str]:
    kept, depth = [], 0
    for token in tokens:
        depth += token in _OPENS
        if depth == 0:
            kept.append(token)
        depth -= token in _CLOSES
    return kept


def _names(tokens: list[str]) -> tuple[str, ...] | None:
    if tokens in ([], ["void"]):
        return ()
    if "#" in tokens or "..." in tokens or "(" in tokens:
        return None
    names = []
    for parameter in " ".join(_outside_brackets(tokens)).split(","):
        words = [
            w
            for w in parameter.partition("=")[0].split()
            if w not in _QUALIFIERS and not re.fullmatch(r"__\w+__?|__restrict", w)
        ]
        if len(words) < 2 or words[-2] == "::" or words[-1] in _BUILT_IN or not words[-1].isidentifier():
            return None  # It has no name.
        names.append(words[-1])
    return tuple(names) if len(set(names)) == len(names) else None
