"""Holds a gradient against finite differences of the reference. It needs no GPU.

Each element costs two calls of the reference, so only some are tried: a few at random, and any that a step along the
whole array points to. Only an element's own differences can fail it, so a kink elsewhere raises no false alarm.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

_STEP = 1e-6  # Of a value's size.
_ALL_UP_TO = 32
_SAMPLES = 4


class Differences:
    """`change(moved)` is how much the loss grows when the input, flattened, is `moved` in place of `values`."""

    def __init__(self, values: Values, change: Callable[[Values], float], seed: int) -> None:
        self._values, self._change = values, change
        self._step = _STEP * typical(values, 1)
        self._random = np.random.default_rng(seed)

    def first_wrong(self, got: Values, rtol: float, floor: float) -> tuple[int, float] | None:
        """Return the position of an element that is wrong, and what it should be."""
        slopes = {at: self._slopes(at) for at in self._sampled(got)}
        # The scale is the reference's, or a gradient that is far too large would excuse itself.
        atol = floor + rtol * typical(np.array(list(slopes.values())))
        slopes.update((at, self._slopes(at)) for at in self._suspects(got, rtol, floor) if at not in slopes)
        for at, (left, right) in slopes.items():
            # At a kink, anything between the two sides is a fair answer.
            low, high, slack = min(left, right), max(left, right), atol + rtol * max(abs(left), abs(right))
            if math.isfinite(left + right) and not low - slack <= got[at] <= high + slack:
                return at, (left + right) / 2
        return None

    def _sampled(self, got: Values) -> list[int]:
        if got.size <= _ALL_UP_TO:
            return list(range(got.size))
        return [0, got.size - 1, int(np.abs(got).argmax()), *map(int, self._random.integers(0, got.size, _SAMPLES))]

    def _suspects(self, got: Values, rtol: float, floor: float) -> Iterator[int]:
        """Halve the array towards the element that adds most to a disagreement, unless rounding explains that."""
        if got.size <= _ALL_UP_TO or not np.isfinite(got).all():  # The largest, which was sampled, is then a NaN.
            return
        direction = self._random.uniform(0.5, 1, got.size) * self._random.choice((-1, 1), got.size)

        def excess(start: int, stop: int) -> float:
            moved = self._values.copy()
            moved[start:stop] += self._step * direction[start:stop]
            return self._change(moved) / self._step - float(got[start:stop] @ direction[start:stop])

        start, stop, whole = 0, got.size, excess(0, got.size)
        if not abs(whole) > floor + rtol * float(np.linalg.norm(got)) / 8:
            return
        while stop - start > 1:
            middle = (start + stop) // 2
            first = excess(start, middle)
            start, stop, whole = (
                (start, middle, first) if abs(first) > abs(whole - first) else (middle, stop, whole - first)
            )
        yield start

    def _slopes(self, at: int) -> tuple[float, float]:
        slopes = []
        for sign in (-1, 1):
            moved = self._values.copy()
            moved[at] += sign * max(self._step, _STEP * abs(moved[at]))
            slopes.append(self._change(moved) / float(moved[at] - self._values[at]))
        return slopes[0], slopes[1]


def typical(values: NDArray[Any], otherwise: float = 0) -> float:
    """Return the root mean square of the finite values, unless that is zero."""
    finite = values[np.isfinite(values)].astype(np.float64)
    return (math.sqrt(float(finite @ finite) / finite.size) if finite.size else 0) or otherwise
