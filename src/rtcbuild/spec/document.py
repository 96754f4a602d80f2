"""Builds nodes from YAML text or from Python values."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from rtcbuild.runtime import dtypes
from rtcbuild.runtime.errors import SpecError
from rtcbuild.spec.limits import MAX_DEPTH, TOO_DEEP, check_size
from rtcbuild.spec.messages import error, quote
from rtcbuild.spec.model import Location
from rtcbuild.spec.nodes import Items, Leaf, Node, Table, is_null

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_LINE_BREAK = re.compile("[\n\x85\u2028\u2029]")
_STANDARD_TAGS = {None, *(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "seq", "map"))}
_FALSE_SPACES = "\xa0\u2002\u2003\u2009\u200b\u202f\u3000"
_RETYPE = "this line has a character that only looks like a space; retype its spaces"

# What to tell someone whose line YAML refused. The first pattern that is in the line applies.
_ADVICE = {
    r"^ *\t": "YAML does not allow a tab here; indent with spaces",
    r"^ *```": "remove the Markdown fence",
    r"^(<{7}|={7}|>{7})": "finish the merge that left this marker",
    r"\{[{%]": 'put a value that has Jinja in it in quotes, as in entry: "{{ symbol }}"',
    r"[{\[].*\w\[": 'inside {...} or [...], put a value that has brackets in quotes, as in {x: "in T[n]"}',
    r'"[^"]*\\': "a backslash is special inside double quotes; use single quotes, or '/' in a path",
    r": +[*&!|>%@`?-]": "put a value that starts with punctuation in quotes",
    r"(^[^{\[]*: [^{\[]*|: [^{\[,]*):( |$)": "put a value that has ': ' in it in quotes",
    r"\t": "YAML does not allow a tab here; use spaces",
    r"^ *\w+:\S": "put a space after the ':'",
}


def parse_yaml(text: str, file: str) -> Node:
    """Parse one YAML document, with its aliases and merge keys resolved."""
    if odd := yaml.reader.Reader.NON_PRINTABLE.search(text):
        at = Location(file, text.count("\n", 0, odd.start()) + 1)
        raise error(at, f"YAML does not allow the character U+{ord(odd[0]):04X}; remove it")
    try:
        check_size(yaml.parse(text, Loader=_LOADER), file)
        return _Composer(text, file).document()
    except yaml.MarkedYAMLError as problem:
        raise _explained(problem, text, file) from None


def from_python(value: object, at: Location, depth: int = 0) -> Node:
    """Make the node that a Python value would be if it were written in YAML."""
    if depth > MAX_DEPTH:
        raise error(at, f"the values are nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, Mapping):
        keys = [Leaf(_spelled(key), at, plain=False) for key in value]
        return Table(tuple(zip(keys, (from_python(item, at, depth + 1) for item in value.values()), strict=True)), at)
    if isinstance(value, list | tuple | range):
        return Items(tuple(from_python(item, at, depth + 1) for item in value), at)
    return Leaf("", at) if value is None else Leaf(_spelled(value), at, plain=False)


def _spelled(value: object) -> str:
    return value if isinstance(value, str) else dtypes.canonical(value) or str(value)


def _explained(problem: yaml.MarkedYAMLError, text: str, file: str) -> SpecError:
    lines = _LINE_BREAK.split(text.rstrip())
    marks = [min(mark.line, len(lines) - 1) for mark in (problem.problem_mark, problem.context_mark) if mark] or [0]
    if "nesting depth" in (problem.problem or ""):  # Newer libyaml has a limit of its own, met while it looks ahead.
        return error(Location(file, marks[0] + 1), TOO_DEEP)
    context = problem.context or ""
    if "flow" in context:
        advice = f"check the brackets opened on line {marks[-1] + 1}, and quote any value in them that has punctuation"
    elif "quoted" in context:
        advice = f"check the quotes opened on line {marks[-1] + 1}"
    else:
        advice = "check the indentation, and that each key is followed by ': '"
    index = marks[-1] if "simple key" in context else marks[0]
    # YAML takes such a line for plain text, and so may complain only about the next.
    for near in (index, max(index - 1, 0)):
        if re.search(f"(^ *|[:-])[{_FALSE_SPACES}]", lines[near][:200].partition("#")[0]):
            return error(Location(file, near + 1), _RETYPE)
    line = lines[index][:200]
    advice = next((advice for pattern, advice in _ADVICE.items() if re.search(pattern, line)), advice)
    return error(Location(file, index + 1), f"this is not valid YAML ({problem.problem}); {advice}\n    {line.strip()}")


@dataclass(slots=True)
class _PlacedNode:
    """A node with its place in the text."""

    node: Node
    start: Any
    end: Any


class _Composer:
    def __init__(self, text: str, file: str) -> None:
        self._text = text
        self._file = file
        self._line_starts = [0, *(match.end() for match in _LINE_BREAK.finditer(text)), len(text)]
        self._events: Iterator[Any] = yaml.parse(text, Loader=_LOADER)
        self._anchors: dict[str, Node] = {}
        self._last = Location(file, 1)

    def document(self) -> Node:
        root: Node = Leaf("", self._last)
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                node = self._part(event).node
                if not is_null(node):
                    if not is_null(root):
                        raise error(node.at, "a spec is one YAML document; remove the '---' above this line")
                    root = node
        return root

    def _part(self, event: Any) -> _PlacedNode:
        if self._last.line != event.start_mark.line + 1:
            self._last = Location(self._file, event.start_mark.line + 1)
        at = self._last
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                advice = "define it above this line or, if this is text, put it in quotes"
                raise error(at, f"no finished anchor is called {quote(event.anchor)}; {advice}")
            return _PlacedNode(self._anchors[event.anchor], event.start_mark, event.end_mark)
        if event.tag not in _STANDARD_TAGS:
            raise error(at, f"YAML reads {quote(event.tag)} as a tag; put text that starts with '!' in quotes")
        if isinstance(event, yaml.ScalarEvent):
            if event.style in ("|", ">"):
                at = Location(at.file, at.line + 1)  # The text starts on the next line.
            leaf = Leaf(event.value, at, plain=not event.style and not event.tag, block=event.style == "|")
            part = _PlacedNode(leaf, event.start_mark, event.end_mark)
        else:
            part = self._collection(event, at)
        if event.anchor:
            self._anchors[event.anchor] = part.node
        return part

    def _collection(self, opening: Any, at: Location) -> _PlacedNode:
        parts = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            parts.append(self._part(event))
        mapping = isinstance(opening, yaml.MappingStartEvent)
        children = self._rejoined(parts, mapping) if opening.flow_style else [part.node for part in parts]
        node = _table(children, at) if mapping else Items(tuple(children), at)
        return _PlacedNode(node, opening.start_mark, event.end_mark)

    def _rejoined(self, parts: list[_PlacedNode], mapping: bool) -> list[Node]:
        """Undo YAML's split of `[cdiv(n, 32)]` and `{max: fmaxf(a, b)}` at the commas inside the parentheses."""
        nodes: list[Node] = []
        index = 0
        while index < len(parts):
            node, last = parts[index].node, index
            if isinstance(node, Leaf) and node.plain:
                is_value = mapping and index % 2 == 1
                if node.text.count("(") > node.text.count(")"):
                    last = self._closing(parts, index)
                elif is_value and "<" in node.text:
                    last = _closing_angle(parts, index)
                if last > index:
                    node = Leaf(re.sub(r"\n\s*", " ", self._between(parts[index], parts[last])), node.at)
                    if is_value and last % 2 == 0:
                        last += 1  # YAML took the last piece for a key, and gave it an empty value.
            nodes.append(node)
            index = last + 1
        return nodes

    def _closing(self, parts: list[_PlacedNode], first: int) -> int:
        unclosed = 0
        for index in range(first, len(parts)):
            piece = self._between(parts[index], parts[index])
            unclosed += piece.count("(") - piece.count(")")
            if unclosed <= 0:
                return index
        opening = self._between(parts[first], parts[first])
        raise error(parts[first].node.at, f"the '(' in {quote(opening)} is never closed; close it, or quote the value")

    def _between(self, first: _PlacedNode, last: _PlacedNode) -> str:
        starts = self._line_starts
        return self._text[starts[first.start.line] + first.start.column : starts[last.end.line] + last.end.column]


def _closing_angle(parts: list[_PlacedNode], first: int) -> int:
    """Find the end of a value like `Smem<128, 64>`. `<` also compares, so only keys that have no value are joined."""
    pieces = [parts[first].node]
    unclosed, index = 0, first
    while isinstance(piece := pieces.pop(), Leaf):
        unclosed += piece.text.count("<") - piece.text.count(">")
        if unclosed <= 0:
            return index
        index += 1 if index == first else 2
        if index + 1 >= len(parts) or not is_null(parts[index + 1].node):
            break
        pieces.append(parts[index].node)
    return first


def _table(children: list[Node], at: Location) -> Table:
    if len(children) % 2:
        raise error(at, "a key here has an unclosed '('; put it in quotes")
    entries: dict[str, tuple[Leaf, Node]] = {}
    written: dict[str, Leaf] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key, Leaf):
            advice = 'put a value that starts with "{{" in quotes, as in entry: "{{ symbol }}"'
            raise error(key.at, f"YAML reads this as a mapping with a list or a mapping for a key; {advice}")
        if key.plain and key.text != key.text.lstrip(_FALSE_SPACES):
            raise error(key.at, _RETYPE)
        if key.plain and key.text == "<<":
            for merged in value.items if isinstance(value, Items) else (value,):
                if not isinstance(merged, Table):
                    raise error(key.at, "'<<' merges mappings; write '<<: *anchor'")
                for pair in merged.pairs:
                    entries.setdefault(pair[0].text, pair)
        elif key.text in written:
            raise error(key.at, f"duplicate key {quote(key.text)}; it is already on line {written[key.text].at.line}")
        else:
            written[key.text] = key
            entries[key.text] = (key, value)
    return Table(tuple(entries.values()), at)
