"""The values that axes and build-time expressions take, and how they compare."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from rtcbuild.runtime import dtypes
from rtcbuild.spec.messages import quote, suggestion
from rtcbuild.spec.model import Axis, Choice, Label


@dataclass(frozen=True)
class DType:
    """An element type: NumPy's name for it, and its label among those of its axis."""

    name: str
    label: Label
    labels: tuple[Label, ...] = field(default=(), compare=False, repr=False)
    as_torch: bool = field(default=False, compare=False, repr=False)  # It is pasted as torch's type.

    @property
    def size(self) -> int:
        return dtypes.SIZES[self.name]

    @property
    def cxx(self) -> str:
        row = dtypes.TYPES[self.name]
        if self.as_torch and row.kind == "complex":
            return row.cxx.replace("cuda::std", "c10")
        if self.as_torch and row.kind == "float" and row.size < 4:
            return "c10::" + {"float16": "Half", "bfloat16": "BFloat16"}.get(self.name, self.name.capitalize())
        return row.cxx

    @property
    def acc(self) -> DType:
        name = dtypes.TYPES[self.name].accumulator
        return DType(name, name, as_torch=self.as_torch)


@dataclass(frozen=True)
class Labelled:
    """A value of a labelled axis. It compares by label and computes by value."""

    label: Label
    value: Label | Mapping[str, Label]
    labels: tuple[Label, ...] = field(default=(), compare=False, repr=False)
    spelling: str | None = field(default=None, compare=False, repr=False)


class Unsigned(int):
    """A number that C++ takes for unsigned in hex, binary or octal, as it was written, and for a wider type in decimal.

    It is pasted in hex. What is computed from it is a plain number.
    """


def read_integer(spelling: str) -> int:
    """Read an integer as Python spells it."""
    number = int(spelling, 0)
    is_decimal = not spelling.lstrip("+-").startswith("0")
    return number if is_decimal or number.bit_length() not in (32, 64) else Unsigned(number)


Value = bool | int | float | str | DType | Labelled


def axis_value(axis: Axis, choice: Choice) -> Value:
    """Return what an axis's name stands for in expressions."""
    if axis.kind == "dtype":
        return DType(str(choice.value), choice.label, axis.labels)
    if choice.labelled:
        return Labelled(choice.label, choice.value, axis.labels, choice.spelling)
    return choice.value if isinstance(choice.value, Unsigned) else choice.label


def equal(left: Value, right: Value) -> bool:
    """Compare two values, axes by label. Raises ValueError for a comparison that can only be a mistake."""
    if isinstance(left, DType):
        return _is_type(left, right)
    if isinstance(right, DType):
        return _is_type(right, left)
    if isinstance(left, Labelled):
        return left.label == right.label if isinstance(right, Labelled) else _has_label(left, right)
    if isinstance(right, Labelled):
        return _has_label(right, left)
    if isinstance(left, str) != isinstance(right, str):
        raise ValueError(f"cannot compare text with a number: {quote(left)} and {quote(right)}")
    return left == right


def _is_type(dtype: DType, other: Value) -> bool:
    if isinstance(other, DType):
        return dtype.name == other.name
    label = other.label if isinstance(other, Labelled) else other
    if label == dtype.label or label in dtype.labels:
        return label == dtype.label
    # Any real dtype is a fair question, because kernels with different dtypes can share a template.
    if name := dtypes.canonical(label):
        return name == dtype.name
    raise ValueError(f"{quote(label)} is not a dtype{suggestion(label, (*dtype.labels, *dtypes.NAMES))}")


def _has_label(axis: Labelled, other: Label) -> bool:
    labels = axis.labels or (axis.label,)
    if other in labels:
        return other == axis.label
    if isinstance(axis.label, str) and isinstance(axis.value, int | float) and not isinstance(other, str):
        return axis.value == other
    raise ValueError(f"{quote(other)} is not a label of this axis{suggestion(other, labels)}")


def attribute(value: Value, name: str) -> Value:
    """Return `value.name`. Raises ValueError."""
    members: Mapping[str, Value] = {}
    if isinstance(value, DType):
        members = {"size": value.size, "acc": value.acc, "name": value.name, "label": value.label}
    elif isinstance(value, Labelled):
        record = value.value if isinstance(value.value, Mapping) else {"value": value.value}
        members = {"label": value.label, **record}
    if name not in members:
        raise ValueError(f"{describe(value)} has no attribute {quote(name)}{suggestion(name, members)}")
    return members[name]


def describe(value: Value) -> str:
    if isinstance(value, DType):
        return f"the dtype {value.name}"
    if isinstance(value, Labelled):
        return f"the {'record' if isinstance(value.value, Mapping) else 'value labelled'} {quote(value.label)}"
    return quote(value)
