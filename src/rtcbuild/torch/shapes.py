"""Describes torch's tensors and symbols to the runtime's shape function."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import torch

from rtcbuild.runtime.calls import Call
from rtcbuild.runtime.kernel import Kernel
from rtcbuild.runtime.shapes import ShapeFunction, order_like
from rtcbuild.runtime.symbolic import Arithmetic, ArrayFacts

_ARITHMETIC = Arithmetic(torch.sym_min, torch.sym_max)
_functions: WeakKeyDictionary[Call, ShapeFunction] = WeakKeyDictionary()


class Shapes:
    """One call of one alternative of a kernel. `unknown` gives the size for an expression that only a launch knows."""

    def __init__(self, kernel: Kernel, call: Call, given: Mapping[str, Any], unknown: Callable[[str], Any]) -> None:
        if call not in _functions:
            _functions[call] = ShapeFunction(kernel._opened, call.record, _ARITHMETIC)
        self._function, self._call, self._given, self._unknown = _functions[call], call, given, unknown

    def outputs(self) -> dict[str, tuple[list[Any], Any, list[int] | None]]:
        """Return the shape, dtype and order of each output to allocate. Raises ArgumentError as the call would."""
        found = self._function.outputs({name: _facts(value) for name, value in self._given.items()}, self._unknown)
        return {name: (shape, getattr(torch, dtype), self._order(name)) for name, (shape, dtype) in found.items()}

    def _order(self, output: str) -> list[int] | None:
        model = self._given.get(self._call.by_name[output].get("like", ""))
        return order_like(model.shape, model.stride()) if isinstance(model, torch.Tensor) else None


def empty(shape: list[Any], dtype: Any, order: list[int] | None, device: Any) -> Any:
    if order is None or len(order) != len(shape):  # The launch refuses the second.
        return torch.empty(shape, dtype=dtype, device=device)
    return torch.empty_permuted(shape, order, dtype=dtype, device=device)


def _facts(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return ArrayFacts(str(value.dtype).removeprefix("torch."), list(value.shape))
    return bool(value) if isinstance(value, torch.SymBool) else value
