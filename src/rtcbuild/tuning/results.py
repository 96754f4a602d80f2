"""What tuning found, and the size ranges that follow from it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from rtcbuild.spec.model import Label, Location


@dataclass(frozen=True, kw_only=True)
class Winner:
    """The fastest variant at one shape. It serves the calls within `up_to` that no earlier winner serves."""

    choice: Mapping[str, Label]
    up_to: Mapping[str, int] = field(default_factory=dict)
    shape: Mapping[str, int] = field(default_factory=dict)
    microseconds: float | None = None
    at: Location | None = field(default=None, compare=False)


@dataclass(frozen=True, kw_only=True)
class Result:
    """The winners on one GPU for one value of each type and params axis of a kernel."""

    gpu: str
    capability: str
    kernel: str
    axes: Mapping[str, Label]
    target: str
    fingerprint: str
    winners: tuple[Winner, ...]
    at: Location | None = field(default=None, compare=False)

    def replaces(self, other: Result) -> bool:
        return (self.gpu, self.kernel, self.axes) == (other.gpu, other.kernel, other.axes)


def with_ranges(winners: Sequence[Winner], dimensions: Sequence[str]) -> tuple[Winner, ...]:
    """Order measured winners and bound each, so that the first that fits a call was measured near its size.

    Sizes are split on the first of `dimensions` in which they differ, at the geometric mean of neighbours, then on
    the next. The largest size is left unbounded, so every call has a winner.
    """
    return tuple(_split(winners, dimensions, {}))


def _split(winners: Sequence[Winner], dimensions: Sequence[str], bounds: Mapping[str, int]) -> Iterator[Winner]:
    if not dimensions:
        yield from (replace(winner, up_to=bounds) for winner in winners)
        return
    name, *rest = dimensions
    sizes = sorted({winner.shape.get(name, 0) for winner in winners})
    for size, larger in zip(sizes, [*sizes[1:], None], strict=False):
        bound = {} if larger is None else {name: max(size, math.isqrt(size * larger))}
        yield from _split([w for w in winners if w.shape.get(name, 0) == size], rest, {**bounds, **bound})


def without_repeats(winners: Sequence[Winner]) -> list[Winner]:
    """Leave out each winner whose calls would get the same choice from the next one."""
    kept: list[Winner] = []
    for winner in winners:
        while kept and kept[-1].choice == winner.choice and within(kept[-1].up_to, winner.up_to):
            kept.pop()
        kept.append(winner)
    return kept


def within(inner: Mapping[str, int], outer: Mapping[str, int]) -> bool:
    return all(name in inner and inner[name] <= size for name, size in outer.items())
