"""Leaves out variants that never win, where one that stays is shown to take every call that they took.

What cannot be shown keeps the variant, so a doubt costs bytes and never a call.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from rtcbuild.plan import Variant
from rtcbuild.runtime import dtypes
from rtcbuild.runtime.targets import Target
from rtcbuild.spec.arguments import declared
from rtcbuild.spec.expressions import names
from rtcbuild.spec.model import Array, Expr, Scalar, SizeOf, TensorMap
from rtcbuild.spec.scoping import expressions_in
from rtcbuild.tuning.implication import at_most, follows, form, reduce

_GRID_LIMITS = (2**31 - 1, 65535, 65535)
# A grid whose blocks take this many items each covers 2**37 of them, which is more than one array on a GPU holds.
_AMPLE_ITEMS = 64


@dataclass(frozen=True)
class _Demands:
    """What a variant asks of a call and a device, on one target."""

    conditions: tuple[ast.expr, ...]
    given: tuple[ast.expr, ...]  # True of every call, whether or not the spec says so.
    amounts: tuple[tuple[ast.expr, int], ...]  # Each with how much of it is always available.
    others: tuple[object, ...]  # These have no more or less, so they must be equal.


def prune(rivals: Sequence[Variant], may_go: Callable[[Variant], bool]) -> list[Variant]:
    """Return those that have to stay, of the variants that compete for one kind of call."""
    demands = [{target: _demands(variant, target) for target in variant.targets} for variant in rivals]
    kept = list(range(len(rivals)))
    # From the end, so that of two equal fallbacks the one that the spec prefers stays.
    for index in reversed(range(len(rivals))):
        if may_go(rivals[index]) and any(other != index and _covers(demands[other], demands[index]) for other in kept):
            kept.remove(index)
    return [rivals[index] for index in kept]


def _covers(kept: Mapping[Target, _Demands], dropped: Mapping[Target, _Demands]) -> bool:
    return all(target in kept and _asks_no_more(kept[target], demands) for target, demands in dropped.items())


def _asks_no_more(kept: _Demands, dropped: _Demands) -> bool:
    return (
        kept.others == dropped.others
        and all(follows(condition, dropped.conditions + dropped.given) for condition in kept.conditions)
        and all(
            at_most(amount, other) or at_most(amount, ast.Constant(available))
            for (amount, available), (other, _) in zip(kept.amounts, dropped.amounts, strict=True)
        )
    )


def _demands(variant: Variant, target: Target) -> _Demands:
    kernel, scope = variant.kernel, variant.scope(target)

    def reduced(expression: Expr) -> ast.expr:
        return reduce(expression, scope, kernel.lets)

    def unless_constant(expression: Expr) -> str | None:
        """The build has refused any constant that cannot work."""
        tree = reduced(expression)
        return None if isinstance(tree, ast.Constant) else form(tree)

    conditions = [reduced(condition) for condition in (*kernel.when, *kernel.require)]
    given: list[ast.expr] = []
    amounts: list[tuple[ast.expr, int]] = []
    others: list[object] = []
    for argument in declared(kernel):
        if isinstance(argument, Array) and argument.role != "scratch":
            dtype = reduced(argument.dtype)
            others += [form(dtype), *(form(reduced(dim.size)) for dim in argument.dims or ())]
            if isinstance(dtype, ast.Constant) and "complex" not in str(dtype.value):
                given.append(_aligned(argument, ast.Constant(dtypes.SIZES[str(dtype.value)])))
            if argument.align:
                conditions.append(_aligned(argument, reduced(argument.align)))
            if argument.records:
                others.append(variant.name)  # Only the compiler knows the struct.
            if argument.reinterpret and not (argument.align or kernel.when):
                others.append(variant.name)  # Only the compiler knows what alignment the pointer needs.
        elif isinstance(argument, Scalar):
            others.append(form(reduced(argument.dtype)))
            if argument.computed and form(reduced(argument.dtype)) != "'int64'":
                others.append(unless_constant(argument.computed))
        elif isinstance(argument, TensorMap):
            others += map(unless_constant, (*argument.box, *(argument.shape or ()), *(argument.strides or ())))
    if launch := kernel.launch:
        grid = [reduced(size) for size in launch.grid]
        if grid and _covers_any_array(grid[0]):
            grid[0] = ast.Constant(1)
        amounts += zip(grid, _GRID_LIMITS, strict=False)
        others += [*map(unless_constant, launch.block), *(form(reduced(size)) for size in launch.cluster)]
        if isinstance(launch.shared, Expr):
            amounts.append((reduced(launch.shared), 0))
        if isinstance(launch.shared, SizeOf) or launch.cooperative:
            others.append(variant.name)  # Whether it fits is known only once it is compiled.
    # A constant has one name in every variant, and its own value in each.
    demanded = (*kernel.when, *kernel.require, *expressions_in((kernel.launch, tuple(declared(kernel)))))
    if kernel.constants and any(names(reduced(one)) & kernel.constants.keys() for one in demanded):
        others.append(variant.name)
    # An operation's variant has no code to save, and only its steps know which calls it takes.
    if kernel.steps or any("max_active_blocks" in names(condition) for condition in conditions):
        others.append(variant.name)
    return _Demands(tuple(conditions), tuple(given), tuple(amounts), tuple(others))


def _aligned(array: Array, size: ast.expr) -> ast.expr:
    return ast.Call(ast.Name("aligned", ast.Load()), [ast.Name(array.name, ast.Load()), size], [])


def _covers_any_array(blocks: ast.expr) -> bool:
    match blocks:
        case ast.Call(func=ast.Name(id="cdiv"), args=[ast.Name(), ast.Constant(value=int(items))]):
            return items >= _AMPLE_ITEMS
    return False
