"""Which of a kernel's variants compete for the same calls."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from rtcbuild.plan import Variant
from rtcbuild.runtime.records import variant_name
from rtcbuild.spec.model import KernelSpec, Label


@dataclass(frozen=True)
class Group:
    """The variants that differ only in their tune axes, and so must give the same results."""

    kernel: KernelSpec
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
    return [Group(same[0].kernel, dict(axes), tuple(same)) for (_, axes), same in found.items()]
