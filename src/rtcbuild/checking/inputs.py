"""Works out a case's shapes and dtypes, and fills its inputs with seeded random values."""

from __future__ import annotations

import ast
import contextlib
import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtcbuild.checking.cases import Case, extent
from rtcbuild.plan.groups import arguments, arrays, bound_by, dimensions, scalars
from rtcbuild.runtime.errors import SpecError
from rtcbuild.runtime.memory import numpy_dtype
from rtcbuild.spec.expressions import evaluate, integer
from rtcbuild.spec.messages import error, quote, suggestion
from rtcbuild.spec.model import Array, Expr, Kernel, Scalar, Test
from rtcbuild.spec.values import DType, Value

Number = bool | int | float | complex


class ImpossibleCaseError(Exception):
    """A size of the case comes out negative, or cannot be worked out."""


@dataclass(frozen=True)
class Operand:
    """An array of the call. `values` is None for an output."""

    declared: Array
    dtype: str
    shape: tuple[int, ...]
    values: NDArray[Any] | None


@dataclass(frozen=True)
class Inputs:
    operands: Mapping[str, Operand]  # Less the absent ones.
    scalars: Mapping[str, Number]
    sizes: Mapping[str, int]
    unbound: tuple[str, ...]  # The sizes that no array shows, which the call has to be told.


def is_inexact(dtype: str) -> bool:
    return "float" in dtype or "complex" in dtype


def make_inputs(kernel: Kernel, test: Test, known: Mapping[str, Value], case: Case, seed: int) -> Inputs:
    """`known` is what the variant fixes. An array's values depend on the seed, its name and its shape alone."""
    sizes = {name: extent(case.sizes[name]) for name in dimensions(kernel)}
    numbers = {item.name: _scalar(item, _dtype(item.dtype, known), test, case, seed) for item in scalars(kernel)}
    scope = {**sizes, **{name: value for name, value in numbers.items() if isinstance(value, int)}, **known}
    computed = {item.name: item.computed for item in arguments(kernel) if isinstance(item, Scalar) and item.computed}
    for name, expression in (*kernel.lets.items(), *computed.items(), *kernel.lets.items()):
        # One that needs the device or an address cannot be worked out here, and matters only if a shape uses it.
        with contextlib.suppress(SpecError):
            scope.setdefault(name, evaluate(expression.tree, scope, expression.at))
    operands = {}
    for array in arrays(kernel):
        if array.name not in case.absent:
            dtype, shape = _dtype(array.dtype, known), _shape(array, case, scope)
            values = None if array.role == "out" else _random(array.name, shape, dtype, test, seed)
            if values is not None and values.ndim and case.view == "broadcast" and can_broadcast(array):
                values = np.broadcast_to(values[:1], shape)
            operands[array.name] = Operand(array, dtype, shape, values)
    bound = {name for operand in operands.values() for name in bound_by(operand.declared)}
    return Inputs(operands, numbers, sizes, tuple(name for name in sizes if name not in bound))


def can_broadcast(array: Array) -> bool:
    return array.strided and array.role == "in"


def check_ranges(kernel: Kernel, test: Test) -> None:
    known = [item.name for item in (*arrays(kernel), *scalars(kernel)) if getattr(item, "role", "in") != "out"]
    for name in test.ranges:
        if name not in known:
            raise error(test.at, f"{quote(name)} in 'ranges' is not an input of the call{suggestion(name, known)}")


def _dtype(expression: Expr, scope: Mapping[str, Value]) -> str:
    value = evaluate(expression.tree, scope, expression.at)
    if not isinstance(value, DType):
        raise error(expression.at, f"{quote(expression.text)} is not a dtype")
    return value.name


def _shape(array: Array, case: Case, scope: Mapping[str, Value]) -> tuple[int, ...]:
    if array.dims is None:
        whole = case.sizes[array.name]
        return whole if isinstance(whole, tuple) else (int(whole),)
    shape: list[int] = []
    for dim in array.dims:
        given = case.sizes.get(dim.size.tree.id) if isinstance(dim.size.tree, ast.Name) else None
        try:
            shape += (
                given if isinstance(given, tuple) else [integer(evaluate(dim.size.tree, scope, dim.size.at), array.at)]
            )
        except SpecError as problem:
            raise ImpossibleCaseError(str(problem)) from None
    if min(shape, default=0) < 0:
        raise ImpossibleCaseError(f"{quote(array.name)} would have the shape {shape}")
    return tuple(shape)


def _scalar(scalar: Scalar, dtype: str, test: Test, case: Case, seed: int) -> Number:
    name = scalar.name
    given = case.sizes.get(name, None if name in test.ranges else scalar.default)
    if given is None and "int" in dtype and name not in test.ranges:
        advice = f"give it in 'shapes', such as {{{name}: 4}}, or in 'ranges'"
        raise error(test.at, f"the test needs a value for the integer {quote(name)}; {advice}")
    if given is not None and not is_inexact(dtype):
        assert not isinstance(given, tuple)
        return bool(given) if dtype == "bool" else given
    # Rounded as the kernel will get it, so that the reference works from the same number.
    value = _random(name, (), dtype, test, seed) if given is None else np.array(given).astype(numpy_dtype(dtype))
    number: Number = value.item()
    return number


def _random(name: str, shape: tuple[int, ...], dtype: str, test: Test, seed: int) -> NDArray[Any]:
    generator = np.random.default_rng([seed, zlib.crc32(name.encode())])
    if not is_inexact(dtype):
        least, most = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        low, high = test.ranges.get(name, (-100, 100))
        low, high = max(least, math.ceil(low)), min(most, math.floor(high))
        if low > high:
            raise error(test.at, f"the range of {quote(name)} holds no {dtype}")
        return np.asarray(generator.integers(low, high, shape, numpy_dtype(dtype), endpoint=True))
    low, high = test.ranges.get(name, (-1, 1))
    wide = dtype in ("float64", "complex128")
    parts = generator.random(math.prod(shape) * (1 + ("complex" in dtype)), np.float64 if wide else np.float32)
    parts *= high - low
    parts += low
    values = parts.view(dtype) if "complex" in dtype else parts.astype(numpy_dtype(dtype), copy=False)
    return values.reshape(shape)
