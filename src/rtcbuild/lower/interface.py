"""What a caller passes to a kernel, in which order, and where each name in its expressions gets its value."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from rtcbuild.lower.assembler import MAX_KEYS, MAX_RANK, MAX_SLOTS
from rtcbuild.runtime import dtypes
from rtcbuild.spec.arguments import flattened
from rtcbuild.spec.expressions import INT64, names
from rtcbuild.spec.messages import error, quote
from rtcbuild.spec.model import Argument, Array, Axis, Dim, Expr, KernelSpec, Scalar, Struct
from rtcbuild.spec.naming import DEVICE_NAMES, TARGET_NAMES
from rtcbuild.spec.scoping import dtype_names

TRITON_SCRATCH = "triton.scratch"  # A slot. No argument can have its name.

Number = bool | int | float | complex


@dataclass(frozen=True)
class ArrayDimension:
    """One declared dimension of an array."""

    array: Array
    position: int

    @property
    def dims(self) -> tuple[Dim, ...]:
        return self.array.dims or ()

    @property
    def dim(self) -> Dim:
        return self.dims[self.position]

    @property
    def cut(self) -> int:
        """How many dimensions stand before and after this one, as an instruction takes them."""
        return self.position * 256 + len(self.dims) - self.position - 1

    @property
    def index(self) -> int:
        """The dimension's index in a real array: from the end, where it follows a starred group."""
        follows_star = any(dim.starred for dim in self.dims[: self.position])
        return self.position - len(self.dims) * follows_star


@dataclass(frozen=True)
class Slot:
    """A value that the launcher holds during a call. A `size` is a dimension that no required array gives."""

    name: str
    kind: Literal["array", "scalar", "size", "struct", "axis", "scratch"]
    required: bool = False
    default: Number | str | None = None


def is_given(array: Array) -> bool:
    """Say whether every call passes this array."""
    return not array.optional and (array.role in ("in", "inout") or array.dims is None)


def record_size(array: Array) -> str:
    """Return the name of the size of an array's structs. No spec can write it, and each image gives it a value."""
    return f"sizeof({array.name})"


def _as_passed(argument: Argument) -> Argument:
    """To the launcher, an array of structs is one of bytes with a further dimension."""
    if not (isinstance(argument, Array) and argument.records):
        return argument
    name = record_size(argument)
    return replace(argument, dims=(*(argument.dims or ()), Dim(Expr(name, ast.Name(name, ast.Load()), argument.at))))


def is_open(axis: Axis) -> bool:
    """Say whether an axis is a plain list of integers, and so is keyed by its values."""
    return axis.kind == "param" and all(
        type(choice.label) is int and choice.label in INT64 and not choice.labelled for choice in axis.choices
    )


def keys_of(axis: Axis) -> list[int]:
    """Return the integer that stands for each label in a launch. On a tune axis, 0 leaves the choice open."""
    if is_open(axis):
        return [int(label) for label in axis.labels]
    if axis.kind != "dtype":
        return list(range(1, len(axis.labels) + 1))
    # An array's dtype is then the key. Of two labels for one dtype, only the first can be chosen so.
    codes = [dtypes.CODES[str(choice.value)] for choice in axis.choices]
    return [code if codes.index(code) == position else 256 + position for position, code in enumerate(codes)]


class Interface:
    """What a kernel's call means: its slots, dimensions and outputs. Lowering, `test` and `tune` all go by it.

    `args` stands in for the spec's when the call is taken from the compiled signature.
    """

    def __init__(self, kernel: KernelSpec, args: Sequence[Argument] | None = None) -> None:
        self.kernel = kernel
        self.args = tuple(args or kernel.args or ())
        self.axes = {axis.name: axis for axis in kernel.axes}
        as_written = sorted(filter(None, (kernel.inputs, self.args, kernel.globals)), key=lambda part: part[0].at.line)
        self.arguments = {one.name: _as_passed(one) for part in as_written for one in flattened(part)}
        self.arrays = {name: one for name, one in self.arguments.items() if isinstance(one, Array)}
        self.passed = [array for array in self.arrays.values() if array.role != "scratch"]
        self.planned = {
            name: array
            for name, array in self.arrays.items()
            if array.role in ("out", "scratch") and array.dims is not None
        }
        self.scalars = {name: one for name, one in self.arguments.items() if isinstance(one, Scalar)}
        self.places: dict[str, list[ArrayDimension]] = {}
        for array in self.arrays.values():
            for position, dim in enumerate(array.dims or ()):
                if isinstance(dim.size.tree, ast.Name):
                    self.places.setdefault(dim.size.tree.id, []).append(ArrayDimension(array, position))
        computed = {name: one.computed for name, one in self.scalars.items() if one.computed and name not in self.axes}
        self.defined = {**kernel.lets, **computed}
        # In `n: int32 := n // 4` the dimension keeps its meaning, and only the parameter is computed.
        for name in [name for name, expr in computed.items() if name in self.places and name in self.reads(expr)]:
            del self.defined[name]
        self.record_arrays = [array for array in self.arrays.values() if array.records]
        self.dtype_names = dtype_names(kernel)
        taken = {
            *self.axes,
            *self.defined,
            *kernel.constants,
            *DEVICE_NAMES,
            *TARGET_NAMES,
            *map(record_size, self.record_arrays),
        }
        self.dimensions = [name for name in self.places if name not in taken]
        self.slots, self.positional = self._ordered(list(self._slots()))
        self.slot = {slot.name: position for position, slot in enumerate(self.slots)}
        in_order = (self.arrays[slot.name] for slot in self.slots if slot.kind == "array")
        self.outputs = [array for array in in_order if array.role == "out"]  # As the call returns them.
        self._check_limits()

    def binders(self, name: str) -> list[ArrayDimension]:
        """Return the places where a passed array can give a dimension, those that always do first."""
        found = [place for place in self.places.get(name, ()) if place.array.role != "scratch"]
        return sorted(found, key=lambda place: not is_given(place.array))

    def is_bound(self, name: str) -> bool:
        return any(is_given(place.array) for place in self.binders(name))

    def typed_by(self, axis: str) -> list[Array]:
        """Return the passed arrays whose dtype is this axis, those that every call has first."""
        found = [a for a in self.passed if isinstance(a.dtype.tree, ast.Name) and a.dtype.tree.id == axis]
        return sorted(found, key=lambda array: not is_given(array))

    def reads(self, *exprs: Expr | None) -> set[str]:
        """Return the names that expressions read, directly, through lets, or through an array to allocate."""
        found: set[str] = set()
        waiting = [name for expr in exprs if expr for name in names(expr.tree)]
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                if name in self.defined and name not in self.axes:
                    waiting += names(self.defined[name].tree)
                elif name in self.planned:
                    waiting += (used for dim in self.planned[name].dims or () for used in names(dim.size.tree))
        return found

    @cached_property
    def checked_places(self) -> list[ArrayDimension]:
        """The sizes of passed arrays that are checked against an expression, and give no dimension its value."""
        places = (ArrayDimension(array, position) for array in self.passed for position in range(len(array.dims or ())))
        return [place for place in places if place.dim.size.text not in self.dimensions]

    @cached_property
    def passed_scalars(self) -> list[Scalar]:
        """Those that are neither computed, nor a dimension, nor an axis."""
        return [one for name, one in self.scalars.items() if name in self.slot and self.kind_of(name) == "scalar"]

    @cached_property
    def sizing_constants(self) -> list[str]:
        """Those of `constants` that the shapes of the call's own arrays depend on."""
        read = self.reads(*(dim.size for array in self.passed for dim in array.dims or ()))
        return [name for name in self.kernel.constants if name in read]

    def kind_of(self, name: str) -> str:
        return self.slots[self.slot[name]].kind

    @cached_property
    def extents(self) -> list[str]:
        """The dimensions that tuning results can be told apart by."""
        return self.dimensions[:MAX_KEYS] if any(axis.kind == "tune" for axis in self.kernel.axes) else []

    def _slots(self) -> Iterable[Slot]:
        for name, argument in self.arguments.items():
            if isinstance(argument, Array):
                yield Slot(name, "scratch" if argument.role == "scratch" else "array", is_given(argument))
            elif isinstance(argument, Struct) and argument.fields is None:
                yield Slot(name, "struct", required=True)
            elif name in self.axes:
                yield self._axis_slot(self.axes[name])
            elif name in self.dimensions:
                yield from self._size_slot(name)
            elif isinstance(argument, Scalar) and argument.computed is None:
                yield Slot(name, "scalar", argument.default is None, argument.default)
        for name in self.dimensions:
            if name not in self.arguments:
                yield from self._size_slot(name)
        if self.kernel.triton:
            yield Slot(TRITON_SCRATCH, "scratch")
        yield from (self._axis_slot(axis) for axis in self.kernel.axes if axis.name not in self.arguments)

    def _size_slot(self, name: str) -> Iterable[Slot]:
        if not self.is_bound(name):
            default = self.scalars[name].default if name in self.scalars else None
            if default is not None and not (isinstance(default, int) and default >= 0 and default in INT64):
                raise error(self.scalars[name].at, f"{quote(name)} is a size, so its default cannot be {default}")
            # Without the optional inputs that have it, nothing has this size.
            if default is None and all(p.array.optional and p.array.role != "out" for p in self.places[name]):
                default = 0
            yield Slot(name, "size", default is None, default)

    def _axis_slot(self, axis: Axis) -> Slot:
        default = self.scalars[axis.name].default if axis.name in self.scalars else None
        if default is not None and default not in axis.labels:
            raise error(self.scalars[axis.name].at, f"the default {default} is not a value of {quote(axis.name)}")
        chosen = axis.name in self.defined or self.is_bound(axis.name) or any(map(is_given, self.typed_by(axis.name)))
        if axis.name in self.kernel.defaults:
            if chosen or default is not None:
                why = "the call's arrays or a let always choose it" if chosen else "its argument gives it one"
                raise error(axis.at, f"{quote(axis.name)} is in 'defaults', but {why}; remove it there")
            return Slot(axis.name, "axis", False, self.kernel.defaults[axis.name])
        required = axis.kind != "tune" and not chosen and default is None and len(axis.labels) > 1
        return Slot(axis.name, "axis", required, default)

    def _is_positional(self, slot: Slot) -> bool:
        if slot.kind == "axis":
            scalar = self.scalars.get(slot.name)
            return bool(scalar and not (scalar.computed or slot.name in self.defined or self.is_bound(slot.name)))
        return slot.kind != "scratch" and not (slot.kind == "array" and self.arrays[slot.name].role == "out")

    def _ordered(self, slots: list[Slot]) -> tuple[list[Slot], int]:
        """Put the positional slots first, and count them."""
        by_name = {slot.name: slot for slot in slots}
        first = []
        for name in self.kernel.call or ():
            if name not in by_name:
                raise error(self.kernel.at, f"'call' lists {quote(name)}, which the call works out itself; remove it")
            first.append(by_name[name])
        rest = [slot for slot in slots if slot not in first]
        first += sorted(filter(self._is_positional, rest), key=lambda slot: not slot.required)
        return [*first, *(slot for slot in rest if slot not in first)], len(first)

    def _check_limits(self) -> None:
        for what, count, limit in (
            ("arguments and axes", len(self.slots), MAX_SLOTS),
            ("axes", len(self.axes), MAX_KEYS),
            ("dimensions in one array", max((len(a.dims or ()) for a in self.arrays.values()), default=0), MAX_RANK),
        ):
            if count > limit:
                raise error(self.kernel.at, f"{quote(self.kernel.name)} has {count} {what}; the limit is {limit}")
