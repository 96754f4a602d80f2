"""Walks each kernel's matrix of axes and targets, leaving out what `exclude` and `where` say."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

from rtcbuild.plan.variants import Scope, Variant, symbol_for
from rtcbuild.runtime.errors import SpecError
from rtcbuild.runtime.records import variant_name
from rtcbuild.runtime.targets import Target
from rtcbuild.spec.axes import find_choice
from rtcbuild.spec.expressions import evaluate, integer, names
from rtcbuild.spec.messages import error, listing, quote, suggestion
from rtcbuild.spec.model import Axis, Choice, KernelSpec, Label, Spec
from rtcbuild.spec.naming import TARGET_NAMES
from rtcbuild.spec.scoping import build_time_lets

MAX_IMAGES = 100_000
NO_TARGET = Target("sm_0")  # The one target of an operation's variants, which have no code.
_ADVICE = "list fewer values, or raise the limit with --max-images"


def plan(spec: Spec, *, max_images: int = MAX_IMAGES, operations: bool = False) -> tuple[Variant, ...]:
    """Return every variant: kernels in the spec's order, and within one the last axis varying fastest.

    Those of the kernels with `steps` are left out unless they are asked for.
    """
    kernels = [kernel for kernel in spec.kernels if not kernel.runs or (operations and kernel.steps)]
    _check_size(kernels, max_images)
    variants: dict[str, Variant] = {}
    images = 0
    for kernel in kernels:
        for found in _Matrix(kernel).variants():
            images += len(found.targets)
            if images > max_images:
                raise error(kernel.at, f"the build passes the limit of {max_images:,} images here; {_ADVICE}")
            # Underscores in names can spell one symbol in two ways.
            while found.symbol in variants:
                found = replace(found, symbol=f"{found.symbol}_{len(variants)}")
            variants[found.symbol] = found
    return tuple(variants.values())


def variant(
    kernel: KernelSpec, labels: Mapping[str, Label] | Sequence[Label], targets: Sequence[Target]
) -> Variant | None:
    """Return one variant, or None if it is left out for all these targets.

    `labels` go by axis name or in axis order. A params axis without labels takes a value that it does not list.
    """
    if not isinstance(labels, Mapping):
        labels = {axis.name: label for axis, label in zip(kernel.axes, labels, strict=True)}
    return _Matrix(kernel).variant({axis.name: _choice(axis, labels[axis.name]) for axis in kernel.axes}, targets)


def _targets(kernel: KernelSpec) -> Sequence[Target]:
    return (NO_TARGET,) if kernel.steps else kernel.targets


def _choice(axis: Axis, label: Label) -> Choice:
    if choice := find_choice(axis, label):
        return choice
    if axis.kind != "param" or axis.choices[0].labelled:
        raise error(axis.at, f"{quote(label)} is not a label of {quote(axis.name)}{suggestion(label, axis.labels)}")
    return Choice(label, label)


def _check_size(kernels: Sequence[KernelSpec], max_images: int) -> None:
    """Refuse a build that is too large by arithmetic alone. A matrix that is filtered may start somewhat larger."""
    images = candidates = 0
    for kernel in kernels:
        if not _targets(kernel):
            raise error(
                kernel.at, f"{quote(kernel.name)} has no targets; add 'archs: [sm_80, compute_80]', or pass --arch"
            )
        count = math.prod(len(axis.choices) for axis in kernel.axes)
        shown = f"{count:,}" if count < 10**30 else "over 10^30"
        if kernel.where or kernel.exclude:
            candidates += count
            if candidates > 2 * max(max_images, MAX_IMAGES):
                problem = f"too many to filter down to the limit of {max_images:,} images"
                raise error(kernel.at, f"{quote(kernel.name)} has {shown} variants, {problem}; {_ADVICE}")
        else:
            images += count * len(_targets(kernel))
            if images > max_images:
                size = f"{quote(kernel.name)} has {shown} variants" + f" for {len(kernel.targets)} target(s)" * (
                    not kernel.steps
                )
                raise error(kernel.at, f"{size}, so the build passes the limit of {max_images:,} images; {_ADVICE}")


class _Matrix:
    """What is worked out once for all the variants of a kernel."""

    def __init__(self, kernel: KernelSpec) -> None:
        self._kernel = kernel
        self._lets = build_time_lets(kernel)
        used = {name for expr in (*self._lets.values(), *kernel.where) for name in names(expr.tree)}
        self._by_target = not used.isdisjoint(TARGET_NAMES)
        # By the axes that they name, so that a long list costs no more than a short one.
        self._excluded: dict[tuple[str, ...], set[tuple[Target | None, tuple[Label, ...]]]] = {}
        for rule in kernel.exclude:
            self._excluded.setdefault(tuple(rule.labels), set()).add((rule.target, tuple(rule.labels.values())))

    def variants(self) -> Iterator[Variant]:
        kernel = self._kernel
        axes = [axis.name for axis in kernel.axes]
        none = True
        for combination in product(*(axis.choices for axis in kernel.axes)):
            if found := self.variant(dict(zip(axes, combination, strict=True)), _targets(kernel)):
                none = False
                yield found
        if none:
            keys = " and ".join(
                key for key, rules in (("'exclude'", kernel.exclude), ("'where'", kernel.where)) if rules
            )
            if kernel.steps:
                raise error(
                    kernel.at, f"no variant of {quote(kernel.name)} is left after {keys}; loosen the conditions"
                )
            problem = f"no variant of {quote(kernel.name)} is left for {listing(kernel.targets)} after {keys}"
            raise error(kernel.at, f"{problem}; loosen the conditions, or give the kernel its own 'archs'")

    def variant(self, choices: Mapping[str, Choice], targets: Sequence[Target]) -> Variant | None:
        for axes, rules in self._excluded.items():
            labels = tuple(choices[axis].label for axis in axes)
            targets = [] if (None, labels) in rules else [target for target in targets if (target, labels) not in rules]
        if self._by_target:
            targets = [target for target in targets if self._passes(choices, target)]
        elif targets and not self._passes(choices, targets[0]):
            return None
        if not targets:
            return None
        return Variant(self._kernel, choices, tuple(targets), symbol_for(self._kernel, choices), self._lets)

    def _passes(self, choices: Mapping[str, Choice], target: Target) -> bool:
        if not self._kernel.where and not self._lets:
            return True
        scope = Scope(self._kernel, choices, self._lets, target)
        try:
            if not all(integer(evaluate(expr.tree, scope, expr.at), expr.at) for expr in self._kernel.where):
                return False
            for failure in scope.failures.values():
                raise failure
        except SpecError as problem:
            name = variant_name(self._kernel.name, {axis: choice.label for axis, choice in choices.items()})
            raise SpecError(f"{problem} (in {name}{f' for {target}' * (target != NO_TARGET)})") from None
        return True
