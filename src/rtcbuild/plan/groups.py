"""What a kernel's spec says about its call, and which of its variants compete for the same calls."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from rtcbuild.plan import Variant
from rtcbuild.runtime.records import variant_name
from rtcbuild.spec.arguments import flattened
from rtcbuild.spec.model import Argument, Array, Kernel, Label, Scalar
from rtcbuild.spec.naming import DEVICE_NAMES, TARGET_NAMES


@dataclass(frozen=True)
class Group:
    """The variants that differ only in their tune axes, and so must give the same results."""

    kernel: Kernel
    axes: Mapping[str, Label]  # The labels of the type and params axes.
    variants: tuple[Variant, ...]

    @property
    def name(self) -> str:
        return variant_name(self.kernel.name, self.axes)

    def choice(self, variant: Variant) -> dict[str, Label]:
        """Return the labels of a variant's tune axes."""
        return {name: label for name, label in variant.labels.items() if name not in self.axes}


def groups(variants: Iterable[Variant]) -> list[Group]:
    found: dict[tuple[str, tuple[tuple[str, Label], ...]], list[Variant]] = {}
    for variant in variants:
        axes = tuple((axis.name, variant.labels[axis.name]) for axis in variant.kernel.axes if axis.kind != "tune")
        found.setdefault((variant.kernel.name, axes), []).append(variant)
    return [Group(members[0].kernel, dict(axes), tuple(members)) for (_, axes), members in found.items()]


def arguments(kernel: Kernel) -> list[Argument]:
    """Return everything that the spec declares for a call, the fields of structs included."""
    return list(flattened((*(kernel.args or ()), *kernel.inputs, *kernel.globals)))


def arrays(kernel: Kernel) -> list[Array]:
    """Return the arrays that a caller can pass."""
    return [item for item in arguments(kernel) if isinstance(item, Array) and item.role != "scratch"]


def scalars(kernel: Kernel) -> list[Scalar]:
    """Return the scalars that are neither computed, nor a dimension, nor an axis."""
    taken = {*dimensions(kernel), *(axis.name for axis in kernel.axes)}
    return [
        item for item in arguments(kernel) if isinstance(item, Scalar) and not item.computed and item.name not in taken
    ]


def dimensions(kernel: Kernel) -> list[str]:
    """Return the sizes that a caller is free to choose, in the order of their first use."""
    declared = arguments(kernel)
    fixed = {*kernel.lets, *(axis.name for axis in kernel.axes), *DEVICE_NAMES, *TARGET_NAMES}
    fixed |= {item.name for item in declared if isinstance(item, Scalar) and item.computed}
    sizes = (name for item in declared if isinstance(item, Array) for name in bound_by(item))
    return [name for name in dict.fromkeys(sizes) if name not in fixed]


def bound_by(array: Array) -> list[str]:
    """Return the names that an array's shape gives a value to."""
    return [dim.size.tree.id for dim in array.dims or () if isinstance(dim.size.tree, ast.Name)]
