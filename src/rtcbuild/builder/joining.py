"""Put small variants into one source, where that cannot change what they mean.

Starting the compiler and reading `cuda_fp16.h` cost several times what a small kernel does. A source is cut after its
last directive. Variants with the same head share it, and each tail goes into a namespace of its own. Four things
could then differ from compiling them apart, and each is ruled out:

- A name in a namespace hides the global ones that it would have overloaded, and is hidden from the head's templates.
  So a tail must be plain enough for its names to be read off, the head must not mention them, and the compiler must
  confirm that they are free.
- A template finds an overload that is declared after it only in the namespaces of its arguments' types. So a tail must
  not overload its own names, nor define a type if the head has templates.
- `__LINE__` and `__COUNTER__` count through the whole source, `__func__` names the namespace, and a pragma holds for
  all that follows it. They must not be used.
- Variants would share the head's variables. The compiled module must have none.

A macro could hide any of these, so what holds for a tail must hold for every macro that can take part in expanding it.

Whatever is in doubt is compiled apart, and so is a joined source that fails.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from rtcbuild.builder.macro_includes import expand
from rtcbuild.text import cxx

_SCOPE = "rtcbuild_variant_"
_DIRECTIVE = re.compile(r"^[^\S\n]*(?:#|%:)(?![ \t]*pragma[ \t]+unroll\b).*\n?", re.MULTILINE)
_BOUNDARY = re.compile(r"[{};]")
_ATTRIBUTE = re.compile(
    r"\b(?:alignas|__align__|__launch_bounds__|__maxnreg__|__cluster_dims__)\s*\((?:[^()]|\([^()]*\))*\)"
)
_TEMPLATE = r"(?:template\s*<[\w\s,=]+>\s*)?"
_TYPE = r"(?:[\w:]+(?:\s*<[\w\s,:*]*>)?[\s*&]+)+"
_KERNEL = re.compile(r"extern\s+(?:__global__\s+void|void\s+__global__)\s+(\w+)\s*\(.*\)\s*", re.DOTALL)
_DEFINITION = re.compile(
    rf"{_TEMPLATE}(?:(?:struct|class|union)\s+(\w+)\s*|{_TYPE}(\w+)\s*\([^(){{}}]*\)\s*)", re.DOTALL
)
_STATEMENT = re.compile(
    rf"|static_assert\b.*|{_TEMPLATE}using\s+(\w+)\s*=.*|(?:static\s+)?(?:constexpr|const)\s+{_TYPE}(\w+)\s*=[^,]*",
    re.DOTALL,
)
_TYPE_OR_LAMBDA = re.compile(r"\b(?:struct|union|enum|class(?!\s+\w+\s*[,>=]))\b|(?:[=(,{?:]|\breturn)\s*\[")
# These tell where they are used, or called from.
_COUNTERS = frozenset(
    {"__LINE__", "__COUNTER__", "__builtin_LINE", "__builtin_FUNCTION", "__builtin_source_location", "source_location"}
    | {"assert"}
)
_FUNCTION_NAMES = frozenset({"__func__", "__FUNCTION__", "__PRETTY_FUNCTION__", "__FUNCSIG__", "__FUNCDNAME__"})
# These declare or redirect names in ways that a look at the top level does not show.
_UNPREDICTABLE = frozenset({"friend", "operator", "namespace", "_Pragma", "__pragma", "typeid"})
# The bodies of the toolkit's macros are not read, and many of them are pragmas or assertions.
_TOOLKIT_MACRO = re.compile(r"\b_?(?:CCCL|LIBCUDACXX|CUB|THRUST|CG)_|Cub(?:Log|Debug)")
_UNROLL = re.compile(r'_Pragma\s*\(\s*"\s*(?:no)?unroll[\w\s()]*"\s*\)')
_DEFINE = re.compile(r"^[^\S\n]*(?:#|%:)[^\S\n]*define[^\S\n]+(\w+)(.*)", re.MULTILINE)
# Libraries call these unqualified, to find a user's overload.
_HOOKS = frozenset({"swap", "iter_swap", "iter_move", "get", "begin", "end", "rbegin", "rend", "size", "data"})


@dataclass(frozen=True)
class SplitSource:
    """A source in two parts. `names` are those that the tail declares at its top level, less the kernel's."""

    head: str
    tail: str
    names: frozenset[str]


@dataclass(frozen=True)
class Surroundings:
    """What a tail is compiled with: the words of its head, headers and options, and every body of each macro there."""

    words: frozenset[str]
    macros: Mapping[str, Sequence[str]]


def surroundings(texts: Iterable[str], options: Sequence[str]) -> Surroundings:
    # In `-D NAME=body` the name comes without its flag, so any option may be a definition.
    defined = (re.sub(r"^(?:-D|--define-macro=)?([^=]*)=?", r"#define \1 ", option) for option in options)
    code = [cxx.without_comments(cxx.spliced(text)) for text in (*texts, *defined)]
    macros: dict[str, list[str]] = {}
    for name, body in (found for text in code for found in _DEFINE.findall(text)):
        macros.setdefault(name, []).append(cxx.skeleton(_UNROLL.sub("", body)))
    return Surroundings(cxx.words(code), macros)


def cut(source: str, entry: str) -> SplitSource | None:
    """Cut a source whose tail defines the `extern "C"` kernel `entry`, or return None if it is not plain enough."""
    if re.search(r"\\[ \t]*\n|<%|%>", source):
        return None
    skeleton = cxx.skeleton(source)
    start = max((match.end() for match in _DIRECTIVE.finditer(skeleton)), default=0)
    head, tail = skeleton[:start], skeleton[start:]
    if cxx.skeleton(source[start:]) != tail:  # The cut is inside a comment.
        return None
    if _DIRECTIVE.sub("", head).rstrip()[-1:] not in ("", ";", "}") or head.count("{") != head.count("}"):
        return None
    if re.search(r"#[ \t]*pragma\b.*\s*\Z", head):  # Some apply to the next declaration.
        return None
    names: list[str] = []
    kernels = []
    for text, has_body in _declarations(_ATTRIBUTE.sub(" ", tail)):
        if has_body and (kernel := _KERNEL.fullmatch(text)):
            kernels.append(kernel[1])
        elif match := (_DEFINITION if has_body else _STATEMENT).fullmatch(text):
            if re.search(r"\b(?:__global__|extern)\b", text):
                return None
            names += filter(None, match.groups())
        else:
            return None
    if kernels != [entry] or len(set(names)) < len(names) or not _HOOKS.isdisjoint(names):
        return None
    ended = source[start:].removesuffix("\n") + "\n"
    return SplitSource(source[:start], ended, frozenset(names))


def independent(part: SplitSource, entry: str, around: Surroundings) -> bool:
    """Say whether a tail can move into a namespace."""
    if entry in around.words or not around.words.isdisjoint(part.names | _COUNTERS):
        return False
    tail = cxx.skeleton(part.tail)
    expansion = expand(tail, around.macros)
    bodies = expansion.text[len(tail) :]
    if expansion.pastes or not expansion.words.isdisjoint(_COUNTERS | _FUNCTION_NAMES | _UNPREDICTABLE):
        return False
    if _TOOLKIT_MACRO.search(expansion.text) or re.search(r"(?<![\w>])::|<%|%>|%:", expansion.text):
        return False
    if _TYPE_OR_LAMBDA.search(expansion.text) and "template" in around.words:
        return False
    # At the top level a macro could declare what `cut` did not see.
    top_level = cxx.WORD.findall(" ".join(text for text, _ in _declarations(tail)))
    return bodies.count("{") == bodies.count("}") and not re.search("[;{]", _bodies(top_level, around))


def _bodies(words: Iterable[str], around: Surroundings) -> str:
    return expand(" ".join(words), around.macros).text


def join(parts: Sequence[SplitSource]) -> tuple[str, list[int]]:
    """Return the joined source, and for each part how many lines further down its tail now lies."""
    pieces, shifts = [parts[0].head], []
    shift = 0
    for index, part in enumerate(parts):
        pieces.append(f"namespace {scope(index)} {{\n{part.tail}}}\n")
        shifts.append(shift + 1)
        shift += part.tail.count("\n") + 2
    # This compiles only if nothing else of that name is visible, so no tail hid an overload.
    names = sorted(frozenset[str]().union(*(part.names for part in parts)))
    pieces += [f"enum {name} {{}}; typedef {name} rtcbuild_free_{name};\n" for name in names]
    return "".join(pieces), shifts


def scope(index: int) -> str:
    return f"{_SCOPE}{index}"


def part_at(source: str, line: int) -> int:
    """Return which part a line of a joined source belongs to, or -1 for the head."""
    return sum(text.startswith(f"namespace {_SCOPE}") for text in source.split("\n")[:line]) - 1


def _declarations(skeleton: str) -> Iterator[tuple[str, bool]]:
    """Yield each top-level declaration up to its body, and whether it has one. Unbalanced text yields nonsense."""
    depth = start = 0
    for match in _BOUNDARY.finditer(skeleton):
        if depth == 0:
            yield ("}" if match[0] == "}" else skeleton[start : match.start()].strip()), match[0] == "{"
        depth += {"{": 1, "}": -1, ";": 0}[match[0]]
        start = match.end()
    yield ("{" if depth else skeleton[start:].strip()), False
