"""Put small variants into one source, where that cannot change what they mean.

Starting the compiler and reading `cuda_fp16.h` cost several times what a small kernel does. A source is cut after its
last directive. Variants with the same head share it, and each tail goes into a namespace of its own. Four things
could then differ from compiling them apart, and each is ruled out:

- A name in a namespace hides the global ones that it would have overloaded, and is hidden from the head's templates.
  So a tail must be plain enough for its names to be read off, the head must not mention them, and the compiler must
  confirm that they are free.
- A template finds an overload that is declared after it only in the namespaces of its arguments' types. So a tail must
  not overload its own names, nor define a type if the head has templates.
- `__LINE__` and `__COUNTER__` count through the whole source. They must not be used.
- Variants would share the head's variables. The compiled module must have none but constants.

Whatever is in doubt is compiled apart, and so is a joined source that fails.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rtcbuild.compilers.elf import read_elf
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
_COUNTERS = frozenset({"__LINE__", "__COUNTER__", "__builtin_LINE", "source_location", "assert"})
# These declare or redirect names in ways that a look at the top level does not show.
_UNPREDICTABLE = frozenset({"friend", "operator", "namespace", "_Pragma", "typeid", "__PRETTY_FUNCTION__"})
# Libraries call these unqualified, to find a user's overload.
_HOOKS = frozenset({"swap", "iter_swap", "iter_move", "get", "begin", "end", "rbegin", "rend", "size", "data"})
_PTX_VARIABLE = re.compile(r"^(?:\.\w+ +)*\.global (?: *\.\w+(?: \d+|\([^)]*\))?)* +([^\s\[;=]+)", re.MULTILINE)
# String literals, the maths library's tables, and the constants that NVIDIA's C++ libraries keep in their namespaces.
_CONSTANT = re.compile(r"\$str|__cudart_|_Z\d+__cccl_|_ZN(?:\d+_INTERNAL_\w+?)?(?:4cuda|3cub|6thrust)\d")


@dataclass(frozen=True)
class Cut:
    """A source in two parts. `names` are those that the tail declares at its top level, less the kernel's."""

    head: str
    tail: str
    names: frozenset[str]
    defines_types: bool


def cut(source: str, entry: str) -> Cut | None:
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
    if not (_COUNTERS | _UNPREDICTABLE).isdisjoint(cxx.WORD.findall(tail)) or re.search(r"(?<![\w>])::", tail):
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
    return Cut(source[:start], ended, frozenset(names), bool(_TYPE_OR_LAMBDA.search(tail)))


def independent(part: Cut, entry: str, context: frozenset[str]) -> bool:
    """Say whether a tail can move into a namespace, given the words of its head, headers and options."""
    if part.defines_types and "template" in context:
        return False
    return entry not in context and context.isdisjoint(part.names) and context.isdisjoint(_COUNTERS)


def join(parts: Sequence[Cut]) -> tuple[str, list[int]]:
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


def has_state(code: bytes) -> bool:
    """Say whether a cubin or PTX has variables in global memory, through which its kernels could meet."""
    is_cubin = code.startswith(b"\x7fELF")
    names = _cubin_variables(code) if is_cubin else _PTX_VARIABLE.findall(code.decode(errors="replace"))
    return not all(map(_CONSTANT.match, names))


def _cubin_variables(code: bytes) -> list[str]:
    if b".nv.global" not in code:
        return []
    elf = read_elf(code)
    return [name for name, home in zip(elf.symbols, elf.homes, strict=True) if home.startswith(".nv.global")]


def _declarations(skeleton: str) -> Iterator[tuple[str, bool]]:
    """Yield each top-level declaration up to its body, and whether it has one. Unbalanced text yields nonsense."""
    depth = start = 0
    for match in _BOUNDARY.finditer(skeleton):
        if depth == 0:
            yield ("}" if match[0] == "}" else skeleton[start : match.start()].strip()), match[0] == "{"
        depth += {"{": 1, "}": -1, ";": 0}[match[0]]
        start = match.end()
    yield ("{" if depth else skeleton[start:].strip()), False
