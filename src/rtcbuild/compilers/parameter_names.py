"""Read kernels' parameter names from source text, where that is certain. No compiler reports them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from rtcbuild.text import cxx
from rtcbuild.text.declarations import MacroRoles, declarations
from rtcbuild.text.directives import Macros, Preprocessed

# The headers are not read. But where no type or name can stand, a word must be a macro for an attribute.
_BEFORE_THE_NAME = re.compile(
    r"(?<!:)\b(?!template\b)(\w+)\b\s*(\((?:[^()]|\([^()]*\))*\))?(?=\s*(?:(?:__global__|void)\b|(\w+)\s*\())"
)
_IN_A_PARAMETER = re.compile(
    r"(?<=[*&])(?:\s*const\b)?\s*(\w+)(?=\s+\w)|\b([A-Z_]+)(?=\s+(?:const\s+\w+|(?!const\b|volatile\b)\w+)[\s*&]+\w)"
)
_NOT_MACROS = cxx.words(
    ["void bool char short int long signed unsigned float double auto", "const volatile extern static inline"]
)


class ParameterNames:
    """The `__global__` functions that some text defines."""

    def __init__(self, text: str) -> None:
        file = Preprocessed(text)
        self._macros = {macro.name for macro in file.macros}
        self._definitions: dict[str, set[tuple[str, ...] | None]] = {}
        bodies = (Preprocessed(macro.body) for macro in file.macros if "__global__" in macro.body)
        for part in (file, *bodies):
            for name, names in _kernels(part):
                self._definitions.setdefault(name, set()).add(names)

    @property
    def functions(self) -> list[str]:
        return list(self._definitions)

    def of(self, expression: str, count: int, defines: Iterable[str] = ()) -> tuple[str, ...] | None:
        """Return the names of an entry that the compiler says has `count` parameters, or None."""
        name = "".join(cxx.WORD.findall(expression.partition("<")[0])[-1:])
        candidates = self._definitions.get(name, set())
        if len(candidates) != 1:
            return None
        (names,) = candidates
        if names is None or not len(set(names)) == len(names) == count:
            return None
        return names if self._macros.union(defines).isdisjoint([*names, name]) else None


def _kernels(file: Preprocessed) -> Iterator[tuple[str, tuple[str, ...] | None]]:
    code, floor = cxx.skeleton(file.text), 0  # With the directives.
    for outer in declarations(file, guessed_roles(file)) if "__global__" in code else ():
        for found in (outer, *outer.members):
            if found.kind == "function" and found.body < found.end and "__global__" in code[floor : found.body]:
                name, text = found.names[0], code[found.start : found.end]
                # A conditional may give it another head, and a macro in brackets may stand for parameters.
                is_plain = text.count("__global__") < 2 and not re.search(
                    rf"\b{name}\b[^(]*\([^)]*[(#]", text[: found.body - found.start]
                )
                yield name, found.parameters if is_plain else None
        floor = outer.end


def guessed_roles(file: Preprocessed) -> MacroRoles:
    """Tell the macros in a file's kernels' heads apart, without its headers."""
    roles = MacroRoles.of(Macros(file.macros))
    plain, with_arguments = set[str](), set[str]()
    for head in (piece for piece in re.split("[;{}]", file.code) if "__global__" in piece):
        for name, arguments, _ in _BEFORE_THE_NAME.findall(head):
            (with_arguments if arguments else plain).add(name)
        plain.update(first or second for first, second in _IN_A_PARAMETER.findall(head))
    guessed = (plain | with_arguments) - _NOT_MACROS
    return replace(roles, attributes=roles.attributes | guessed, with_arguments=roles.with_arguments | with_arguments)
