"""Refuses YAML that is too large or too deep, before any of it is built."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import yaml

from rtcbuild.spec.messages import error
from rtcbuild.spec.model import Location

MAX_BYTES = 4 << 20
MAX_DEPTH = 64
MAX_NODES = 1_000_000
# Aliases of one long string make few nodes, but each is read again.
MAX_TEXT = 16 << 20

TOO_DEEP = f"the spec is nested more than the limit of {MAX_DEPTH} levels deep; flatten it"


def check_size(events: Iterable[Any], file: str) -> None:
    """Measure a document as it would be with its aliases expanded."""
    nodes = text = deepest = 0
    anchors: dict[str, tuple[int, int, int]] = {}  # Nodes, text and height.
    opened: list[tuple[str | None, int, int, int]] = []  # The anchor, and the three figures so far.
    for event in events:
        kind = type(event)
        if kind is yaml.ScalarEvent:
            nodes += 1
            text += len(event.value)
            if event.anchor:
                anchors[event.anchor] = (1, len(event.value), 0)
        elif kind is yaml.AliasEvent:
            more_nodes, more_text, height = anchors.get(event.anchor, (1, 0, 0))
            nodes, text, deepest = nodes + more_nodes, text + more_text, max(deepest, len(opened) + height)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, nodes, text, deepest))
            nodes, deepest = nodes + 1, len(opened)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, nodes_before, text_before, deepest_before = opened.pop()
            if anchor:
                anchors[anchor] = (nodes - nodes_before, text - text_before, deepest - len(opened))
            deepest = max(deepest, deepest_before)
        if nodes > MAX_NODES or text > MAX_TEXT or deepest > MAX_DEPTH:
            limit = f"{MAX_NODES:,} nodes" if nodes > MAX_NODES else f"{MAX_TEXT >> 20} MiB of text"
            too_large = f"with its aliases expanded, the spec has more than the limit of {limit}; split it"
            raise error(Location(file, event.start_mark.line + 1), TOO_DEEP if deepest > MAX_DEPTH else too_large)
