"""Say why images were compiled, by comparing their recipes with those of the spec's last build."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from rtcbuild.builder.cache import Cache, history_key
from rtcbuild.builder.compiling import Compiled
from rtcbuild.builder.messages import some
from rtcbuild.builder.requests import digest
from rtcbuild.builder.units import Unit

_Recipe = Mapping[str, Any]


def explain(cache: Cache, spec: Path, finished: Sequence[Compiled]) -> dict[str, str]:
    """Return the reason for each image that was compiled, by the image's name."""
    last = json.loads(cache.get(history_key(spec)) or b'{"recipes": [], "images": {}, "headers": {}}')
    reasons = {}
    for unit in (compiled.unit for compiled in finished if not compiled.cached):
        recipe = unit.recipe
        for request in unit.requests:
            if unit.key in cache.damaged:
                reasons[request.name] = "its cache entry was damaged"
            elif request.name not in last["images"]:
                reasons[request.name] = "not in the cache, and not in this spec's last build"
            else:
                position, own = last["images"][request.name]
                old = last["recipes"][position]
                changes = [*_setting_changes(old, recipe), *_file_changes(last["headers"][old["headers"]], unit)]
                if own[0] != _short(request.job.source):
                    changes.append(f"the source from {request.job.name} changed")
                if own[1] != _short(repr(request.job.entries)):
                    changes.append("the entry, or what the spec asks about it, changed")
                if not changes and old != recipe:
                    changes.append("the variants that share its compile changed")
                reasons[request.name] = ", ".join(changes) or "its cache entry is gone"
    return reasons


def remember(cache: Cache, spec: Path, finished: Sequence[Compiled]) -> None:
    """Record this build's recipes for the next one. They never decide what is compiled."""
    units = [compiled.unit for compiled in finished]
    history = {
        "recipes": [unit.recipe for unit in units],
        "images": {
            request.name: (position, (_short(request.job.source), _short(repr(request.job.entries))))
            for position, unit in enumerate(units)
            for request in unit.requests
        },
        "headers": {unit.includes.digest: unit.includes.digests for unit in units},
    }
    value = json.dumps(history).encode()
    if cache.get(history_key(spec)) != value:
        cache.put(history_key(spec), value)


@lru_cache(maxsize=4)  # The kernels of a large file come one after another.
def _short(text: str) -> str:
    return digest(text)[:12]


def _setting_changes(old: _Recipe, new: _Recipe) -> Iterator[str]:
    if old["compiler"][0] != new["compiler"][0]:
        yield f"the compiler changed from {old['compiler'][0]} to {new['compiler'][0]}"
    elif old["compiler"] != new["compiler"]:
        yield f"the compiler changed: this is another {new['compiler'][0]}, or its headers or rtcbuild differ"
    for setting in ("options", "include_dirs", "link"):
        if old[setting] != new[setting]:
            added = shlex.join(word for word in new[setting] if word not in old[setting])
            removed = shlex.join(word for word in old[setting] if word not in new[setting])
            how = [f"{verb} {words}" for verb, words in (("added", added), ("removed", removed)) if words]
            yield f"{setting} changed ({'; '.join(how) or 'their order'})"
    if old["name"] != new["name"]:
        yield f"the source moved from {old['name']} to {new['name']}"


def _file_changes(old: Mapping[str, str], unit: Unit) -> Iterator[str]:
    new = unit.includes.digests
    if changed := [name for name in new if name in old and old[name] != new[name]]:
        yield f"{some(changed)} changed"
    if added := [name for name in new if name not in old]:
        yield f"it now includes {some(added)}"
    if removed := [name for name in old if name not in new]:
        yield f"it no longer includes {some(removed)}"
