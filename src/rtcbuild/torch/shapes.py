"""Works out the outputs' shapes and dtypes without a launch, from sizes that may be symbolic.

It walks the spec's expressions, which the build has checked. Arithmetic stays symbolic; a branch becomes a guard.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

import torch

from rtcbuild.runtime import dtypes
from rtcbuild.runtime.errors import ArgumentError, BundleError
from rtcbuild.runtime.loading import Chooser
from rtcbuild.runtime.parameters import gives
from rtcbuild.runtime.plans import default_of
from rtcbuild.runtime.records import AxisRecord
from rtcbuild.runtime.variants import label_of, listing


class _KnownAtLaunch(Exception):
    """A value depends on the device, on an address or on the tune variant."""


class _Choice(NamedTuple):
    """A dtype, or a labelled value. As in a spec, it compares by its label and computes as its value."""

    label: Any
    value: Any
    is_dtype: bool = False
    labels: Sequence[Any] = ()

    def member(self, name: str) -> Any:
        if name == "label":
            return self.label
        if not self.is_dtype:
            return self.value[name] if isinstance(self.value, dict) else self.value
        if name != "acc":
            return dtypes.SIZES[self.value] if name == "size" else self.value
        wide = "float32" if "float" in self.value else "uint32" if self.value.startswith("uint") else "int32"
        return _dtype(wide if dtypes.SIZES[self.value] < 4 else self.value)

    def equals(self, other: Any) -> Any:
        if isinstance(other, _Choice):
            if self.is_dtype and other.is_dtype:
                return self.value == other.value
            return other.equals(self.label) if other.is_dtype else self.equals(other.label)
        if self.is_dtype and other not in self.labels:
            return self.value == dtypes.canonical(other)
        if isinstance(other, torch.SymInt | int | float) and isinstance(self.label, str):
            return self.value == other
        return self.label == other


class Shapes:
    """One call of one member of a kernel. `unknown` gives the size for an expression that only a launch knows."""

    def __init__(self, member: Chooser, given: Mapping[str, Any], unknown: Callable[[str], Any]) -> None:
        self._slots = member.call.by_name
        self._axes = {axis.name: axis for axis in member.record.axes}
        self._lets: Mapping[str, str] = member.record.call.get("lets", {})
        self._compiles = member.modules.store.compiles
        self._given, self._unknown = given, unknown
        passed = [slot for name, slot in self._slots.items() if isinstance(given.get(name), torch.Tensor)]
        self._arrays = sorted(passed, key=lambda slot: "required" not in slot)
        self._known: dict[str, Any] = {}

    def outputs(self) -> dict[str, tuple[list[Any], Any]]:
        """Return the shape and dtype of each output to allocate. Raises ArgumentError for a call it cannot take."""
        for array in self._arrays:
            self._check(array)
        try:
            return {
                name: ([size for dim in slot["dims"] for size in self._sizes(dim)], self._dtype_of(slot))
                for name, slot in self._slots.items()
                if slot.get("role") == "out" and slot["dims"] is not None and self._is_present(name)
            }
        except ZeroDivisionError:
            raise ArgumentError("the size of an output divides by zero") from None

    def _check(self, array: Mapping[str, Any]) -> None:
        tensor, dims, text = self._given[array["name"]], array["dims"], array["dtype"]
        allowed = self._axes[text].dtypes if text in self._axes else [text] if text in dtypes.SIZES else None
        if allowed and (dtype := dtypes.canonical(tensor.dtype)) not in allowed:
            raise ArgumentError(f"'{array['name']}' has dtype {dtype}, and must have {listing(allowed)}")
        starred = any(dim.startswith("*") for dim in dims or ())
        if dims is None:
            return
        has_rank = tensor.dim() >= len(dims) - 1 if starred else tensor.dim() == len(dims)
        if not (has_rank and all(self._fits(array, position) for position in range(len(dims)))):
            raise ArgumentError(f"'{array['name']}' has shape {tuple(tensor.shape)}, and must have [{', '.join(dims)}]")

    def _fits(self, array: Mapping[str, Any], position: int) -> bool:
        """Check a size that tells the members of a `one_of` apart. The launch checks the rest."""
        dim = array["dims"][position]
        listed = dim in self._axes and self._slots[dim].get("open") and not self._compiles
        allowed = [int(dim)] if dim.isdecimal() else self._axes[dim].labels if listed else None
        return allowed is None or any(self._cut(array, position)[0] == size for size in allowed)

    def _is_present(self, name: str) -> bool:
        return "optional" not in self._slots.get(name, ()) or self._given.get(name, False) is not False

    def _dtype_of(self, array: Mapping[str, Any]) -> Any:
        try:
            value = self._value(_parse(array["dtype"]))
        except _KnownAtLaunch:
            raise ArgumentError(f"only a launch knows the dtype of '{array['name']}', so it cannot be traced") from None
        return getattr(torch, str(dtypes.canonical(value.value if isinstance(value, _Choice) else value)))

    def _sizes(self, dim: str) -> list[Any]:
        if dim.startswith("*"):
            for array in self._arrays:
                if dim in (array["dims"] or ()):
                    return self._cut(array, array["dims"].index(dim))
        try:
            size = self._value(_parse(dim.removeprefix("*")))
        except _KnownAtLaunch:
            return [self._unknown(dim)]
        by_label = dim.removeprefix("*") in self._axes and isinstance(size, _Choice) and isinstance(size.label, int)
        return [size.label if by_label else _number(size)]

    def _cut(self, array: Mapping[str, Any], position: int) -> list[Any]:
        """Return the sizes of a tensor that one declared dimension stands for."""
        dims, shape = array["dims"], list(self._given[array["name"]].shape)
        extra = len(shape) - len(dims)
        if dims[position].startswith("*"):
            return shape[position : position + extra + 1]
        return [shape[position + extra * any(before.startswith("*") for before in dims[:position])]]

    def _name(self, name: str) -> Any:
        if name not in self._known:
            found = self._find(name)
            self._known[name] = self._choose(self._axes[name], found) if name in self._axes else found
        return self._known[name]

    def _find(self, name: str) -> Any:
        if name in self._lets:
            return self._value(_parse(self._lets[name]))
        if name in dtypes.SIZES or name in ("true", "false"):
            return _dtype(name) if name in dtypes.SIZES else name == "true"
        if name in self._given:
            return self._given[name]
        for array in self._arrays:
            if array["dtype"] == name:
                return self._given[array["name"]].dtype
            if gives(array, name):
                position = [dim.removeprefix("*") for dim in array["dims"]].index(name)
                return reduce(operator.mul, self._cut(array, position), 1)
        axis = self._axes.get(name)
        if axis and len(axis.labels) == 1:
            return axis.labels[0]
        if name not in self._slots or (axis and axis.kind == "tune"):
            raise _KnownAtLaunch
        if (default := default_of(self._slots[name])) is None:
            raise ArgumentError(f"'{name}' is missing; pass {name}=")
        return default

    def _choose(self, axis: AxisRecord, found: Any) -> Any:
        slot = self._slots[axis.name]
        if slot.get("open"):
            return _number(found)
        values = axis.dtypes or slot.get("values")
        choices: list[Any] = list(axis.labels)
        if values:
            choices = [_Choice(*pair, bool(axis.dtypes), axis.labels) for pair in zip(axis.labels, values, strict=True)]
        if isinstance(found, _Choice):
            found = found.value if found.is_dtype else found.label
        if isinstance(found, torch.SymInt | torch.SymBool | int):
            for choice in choices:
                if _equal(choice, found):
                    return choice
        try:
            return choices[axis.labels.index(label_of(axis, found))]
        except ArgumentError as error:
            raise ArgumentError(f"'{axis.name}' {error}") from None

    def _integer(self, node: ast.expr) -> Any:
        return _number(self._value(node))

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name):
                return self._name(name)
            case ast.Attribute(value=owner, attr=name):
                return self._value(owner).member(name)
            case ast.UnaryOp(op=op, operand=operand):
                return _OPERATIONS[type(op)](self._integer(operand))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATIONS:
                return _OPERATIONS[type(op)](self._integer(left), self._integer(right))
            case ast.IfExp(test=test, body=body, orelse=orelse):
                return self._value(body if self._integer(test) != 0 else orelse)
            case ast.BoolOp(op=word, values=[*operands, last]):
                for operand in operands:
                    if bool(_number(value := self._value(operand)) != 0) == isinstance(word, ast.Or):
                        return value
                return self._value(last)
            case ast.Compare(left=left, ops=ops, comparators=rest):
                return all(map(self._holds, [left, *rest], ops, rest))
            case ast.Call(func=ast.Name(id="present"), args=[ast.Name(id=name)]):
                return self._is_present(name)
            case ast.Call(func=ast.Name(id=name), args=args):
                if name not in _OPERATIONS:
                    raise _KnownAtLaunch
                return _OPERATIONS[name](*map(self._integer, args))
        raise BundleError(f"the bundle has the expression {ast.unparse(node)!r}, which no spec allows; build it again")

    def _holds(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> bool:
        if isinstance(op, ast.Eq | ast.NotEq | ast.In | ast.NotIn):
            items = right.elts if isinstance(right, ast.List | ast.Tuple | ast.Set) else [right]
            found = any(_equal(self._value(left), self._value(item)) for item in items)
            return found == isinstance(op, ast.Eq | ast.In)
        return bool(_OPERATIONS[type(op)](self._integer(left), self._integer(right)))


@cache
def _parse(text: str) -> ast.expr:
    try:
        return ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError):
        raise BundleError(f"the bundle has {text!r} for an expression; build it again") from None


def _dtype(name: str) -> _Choice:
    return _Choice(name, name, is_dtype=True)


def _number(value: Any) -> Any:
    value = value.value if isinstance(value, _Choice) else value
    return int(bool(value)) if isinstance(value, bool | torch.SymBool) else value


def _equal(left: Any, right: Any) -> bool:
    if isinstance(left, _Choice) or isinstance(right, _Choice):
        return bool(left.equals(right) if isinstance(left, _Choice) else right.equals(left))
    return isinstance(left, str) == isinstance(right, str) and bool(_number(left) == _number(right))


def _power_of_two(exponent: Any) -> int:
    return 1 << min(int(exponent), 64)


def _next_pow2(size: Any) -> int:
    """Its guards hold for every size up to the same power, where `int(size)` would hold for only one."""
    power = 1
    while power < size:
        power *= 2
    return power


def _bit_and(left: Any, right: Any) -> Any:
    """The masks that take a remainder or round down stay symbolic."""
    size, mask = (right, left) if isinstance(left, int) else (left, right)
    mask = int(mask)
    low = max(mask, ~mask)
    if low & (low + 1):
        return int(size) & mask
    return size % (low + 1) if mask >= 0 else size // (low + 1) * (low + 1)


_OPERATIONS: Mapping[object, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, exponent: reduce(operator.mul, [base] * min(int(exponent), 64 + int(exponent) % 2), 1),
    ast.LShift: lambda size, bits: size * _power_of_two(bits),
    ast.RShift: lambda size, bits: size // _power_of_two(bits),
    ast.BitAnd: _bit_and,
    ast.BitOr: lambda left, right: int(left) | int(right),
    ast.BitXor: lambda left, right: int(left) ^ int(right),
    ast.UAdd: lambda size: size,
    ast.USub: operator.neg,
    ast.Invert: lambda size: -size - 1,
    ast.Not: lambda size: bool(size == 0),
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    "cdiv": lambda size, step: (size + step - (1 if step > 0 else -1)) // step,
    "min": lambda *sizes: reduce(torch.sym_min, sizes),
    "max": lambda *sizes: reduce(torch.sym_max, sizes),
    "abs": lambda size: torch.sym_max(size, -size),
    "next_pow2": _next_pow2,
}
