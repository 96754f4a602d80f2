"""A YAML document as nodes that know their line, and readers for each shape of value.

A scalar stays text until its key says what it must be. That is why `1e-5` and `"256"` are numbers, and `no` is a word.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from rtcbuild.spec import expressions
from rtcbuild.spec.messages import error, quote, suggestion
from rtcbuild.spec.model import Expr, Label, Location, Text
from rtcbuild.text.decoding import UNSPELLABLE


@dataclass(frozen=True, slots=True)
class Leaf:
    text: str
    at: Location
    plain: bool = True  # Written without quotes.
    block: bool = False  # Written under `|`.


@dataclass(frozen=True, slots=True)
class Items:
    items: tuple[Node, ...]
    at: Location


@dataclass(frozen=True, slots=True)
class Table:
    pairs: tuple[tuple[Leaf, Node], ...]
    at: Location


Node = Leaf | Items | Table

# `010` is eight to C and ten to most people, so it stays text.
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]*(_[0-9]+)*|0[xX][0-9a-fA-F]+|0[bB][01]+|0o[0-7]+)")
_FLOAT = re.compile(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?")
_BOOLEANS = {"true": True, "false": False}


def is_null(node: Node) -> bool:
    return isinstance(node, Leaf) and node.plain and node.text in ("", "~", "null", "Null", "NULL")


def literal(spelling: str) -> Label:
    """Return the boolean or number that some text spells, or else the text."""
    word = spelling.strip()
    if len(word) > 100:
        return spelling
    if _INTEGER.fullmatch(word):
        return int(word, 0)
    if _FLOAT.fullmatch(word):
        return float(word)
    return _BOOLEANS.get(word.lower(), spelling)


def text(node: Node, what: str) -> str:
    if not isinstance(node, Leaf):
        advice = "; if the text starts with '{' or '[', or has ': ' in it, put it in quotes"
        raise error(node.at, f"{what} must be one value, not {_shape(node)}{advice}")
    if is_null(node):
        raise error(node.at, f"{what} has no value; if the text starts with '#' or '&', or is 'null', put it in quotes")
    if not node.plain and (odd := UNSPELLABLE.search(node.text)):
        raise error(node.at, f"{what} holds the character U+{ord(odd[0]):04X}; remove it")
    return node.text


def word(node: Node, what: str, known: Collection[str]) -> str:
    """Read one of a few words, in any letter case."""
    found = text(node, what).strip().lower()
    if found not in known:
        raise error(node.at, f"{what} cannot be {quote(found)}{suggestion(found, known)}")
    return found


def flag(node: Node | None, what: str) -> bool:
    return node is not None and word(node, what, _BOOLEANS) == "true"


def number(node: Node, what: str, low: float = float("-inf"), high: float = float("inf")) -> int | float:
    value = literal(text(node, what))
    if isinstance(value, bool | str):
        raise error(node.at, f"{what} must be a number, not {quote(value)}")
    if not low <= value <= high:
        bound = f"at least {low}" if value < low else f"at most {high}"
        raise error(node.at, f"{what} must be {bound}, not {value}")
    return value


def expression(node: Node, what: str, *, floats: bool = False) -> Expr:
    return expressions.parse(text(node, what), node.at, floats=floats)


def optional_expression(node: Node | None, what: str) -> Expr | None:
    return None if node is None else expression(node, what)


def expression_list(node: Node | None, what: str) -> tuple[Expr, ...]:
    return tuple(expression(item, what) for item in items(node))


def count(node: Node, what: str) -> int:
    """Read a whole number that is not negative, which may be written as arithmetic: `48 * 1024`."""
    value = literal(text(node, what))
    if isinstance(value, str) and re.fullmatch(r"[0-9\s()*+<-]+", value):
        value = expressions.integer(expressions.evaluate(expression(node, what).tree, {}, node.at), node.at)
    if isinstance(value, bool | str) or not 0 <= value < 2**63 or value != int(value):
        raise error(node.at, f"{what} must be a whole number, 0 or more, not {quote(value)}")
    return int(value)


def jinja(node: Node, what: str) -> Text:
    return Text(text(node, what), node.at, isinstance(node, Leaf) and node.block)


def items(node: Node | None) -> tuple[Node, ...]:
    """Read a list, for which one value may stand."""
    return () if node is None else node.items if isinstance(node, Items) else (node,)


def pairs(node: Node | None, what: str) -> tuple[tuple[Leaf, Node], ...]:
    """Read a mapping whose keys are the user's own names."""
    if node is None:
        return ()
    if not isinstance(node, Table):
        advice = "; put a space after each ':'" if isinstance(node, Leaf) and ":" in node.text else ""
        raise error(node.at, f"{what} must be a mapping of 'name: value', not {_shape(node)}{advice}")
    return node.pairs


def fields(
    node: Node, what: str, known: Collection[str], elsewhere: Mapping[str, str] | None = None
) -> dict[str, Node]:
    """Read a mapping that has fixed keys. `elsewhere` has advice for keys that belong in another place."""
    found = {}
    for key, value in pairs(node, what):
        if key.text not in known:
            if elsewhere and key.text in elsewhere:
                advice = f"; {elsewhere[key.text]}"
            elif ":" in key.text:
                advice = "; put a space after the ':'"
            elif is_null(value) and " " in key.text:
                advice = "; inside {...}, put text that has a comma in quotes"
            else:
                advice = suggestion(key.text, known)
            raise error(key.at, f"unknown key {quote(key.text)}{advice}")
        # A section whose entries are all commented out is an absent one. A `prelude: #include` has lost its text.
        if not is_null(value) or key.text == "prelude":
            found[key.text] = value
    return found


def required(found: Mapping[str, Node], key: str, what: str, at: Location) -> Node:
    if key not in found:
        raise error(at, f"{what} needs a value for {quote(key)}")
    return found[key]


def _shape(node: Node) -> str:
    if isinstance(node, Leaf):
        return "nothing" if is_null(node) else quote(node.text)
    return "a list" if isinstance(node, Items) else "a mapping"
