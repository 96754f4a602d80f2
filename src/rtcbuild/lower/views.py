"""Refuses the views that a kernel would misread, where it is given none of a `strided` array's strides.

Such a kernel walks memory in one fixed way. That is right for a contiguous array. It can be right for a view that lies
as another array does, whose strides it is given. And if it knows only the number of elements, as a fill or a total
does, it can be right for a view that fills its memory in any order, as long as the arrays beside it have that order.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import reduce

from rtcbuild.lower.assembler import Assembler, Operand
from rtcbuild.lower.expressions import Expressions
from rtcbuild.lower.interface import Interface
from rtcbuild.lower.strides import is_read_blindly
from rtcbuild.runtime.instructions import ARRAY, WANTED
from rtcbuild.spec.expressions import names
from rtcbuild.spec.model import Array, Scalar
from rtcbuild.spec.scoping import expressions_in

_MOST_DIMENSIONS = 6  # Of a view that is not contiguous. Its check takes steps in the square of this.


def check_view(values: Expressions, array: Array) -> None:
    """Emit the check for an array that `is_read_blindly`."""
    interface, code, slot = values.interface, values.code, values.interface.slot[array.name]
    with code.only_if(code.negation(code.value("CONTIGUOUS", slot))):
        view = _View(code, slot, array)
        others = [other for other in interface.passed if other is not array]
        told = [other for other in others if other.strided and not is_read_blindly(interface, other)]
        ways = [view.lies_as(values, other) for other in told if len(other.dims or ()) == len(array.dims or ())]
        if (beside := _arrays_in_step(interface, array)) is not None:
            same = [view.lies_as(values, other, if_absent=other.optional) for other in beside]
            ways.append(_all(code, [view.fills_its_memory(), *same]))
        message = (
            f"'{array.name}' has shape {{s{slot}}} and strides {{t{slot}}}, and the kernel is not given its strides, "
            "so it would misread this view; pass a contiguous array, or state in the spec's 'require' the strides "
            "that the kernel assumes"
        )
        code.emit("REQUIRE", _all(code, [view.is_within_rank, _any(code, ways)]), message=message)


def _arrays_in_step(interface: Interface, array: Array) -> list[Array] | None:
    """Return the arrays whose elements go with this one's, or None if the order of its elements must matter."""
    dims = [dim.size.text for dim in array.dims or ()]
    if not set(dims) <= set(interface.dimensions) or (len(dims) > 1 and _tells_apart(interface, dims)):
        return None
    beside = []
    for other in interface.passed:
        sizes = [_factors(dim.size.tree) for dim in other.dims or ()]
        shares = any(size and set(size) <= set(dims) for size in sizes)
        if other is array or not (shares or array.dims is other.dims is None) or other.like == array.name:
            continue
        if _shape(other) != _shape(array) or not is_read_blindly(interface, other):
            return None
        beside.append(other)
    return beside


def _shape(array: Array) -> list[tuple[str, bool]]:
    return [(dim.size.text, dim.starred) for dim in array.dims or ()]


def _tells_apart(interface: Interface, dims: list[str]) -> bool:
    """Say whether the kernel learns more of some dimensions than their product."""

    def uses_part(node: ast.AST) -> bool:
        if sorted(one for one in _factors(node) if one in dims) == sorted(dims):
            return False
        return node.id in dims if isinstance(node, ast.Name) else any(map(uses_part, ast.iter_child_nodes(node)))

    scalars = [one for one in interface.arguments.values() if isinstance(one, Scalar)]
    exprs = [*expressions_in(interface.kernel.launch), *(one.computed for one in scalars if one.computed)]
    exprs += [interface.defined[name] for name in interface.reads(*exprs) if name in interface.defined]
    return any(one.name in dims and not one.computed for one in scalars) or any(uses_part(e.tree) for e in exprs)


def _factors(node: ast.AST) -> list[str]:
    """Return the names that a product multiplies. Any other factor that reads a name is an empty text."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        return _factors(node.left) + _factors(node.right)
    return [node.id] if isinstance(node, ast.Name) else [""] * (isinstance(node, ast.expr) and bool(names(node)))


class _View:
    """An array's sizes and strides. Past its last dimension, both are 0."""

    def __init__(self, code: Assembler, slot: int, array: Array) -> None:
        self._code = code
        is_fixed = array.dims is not None and not any(dim.starred for dim in array.dims)
        rank = min(len(array.dims or ()), _MOST_DIMENSIONS) if is_fixed else _MOST_DIMENSIONS
        self._sizes = [code.value("DIMENSION", slot, position) for position in range(rank)]
        self._steps = [code.value("LESS", 1, size) for size in self._sizes]  # Otherwise its stride means nothing.
        self._strides = [self._stride(slot, position, self._steps[position]) for position in range(rank)]
        self.is_within_rank = code.negation(code.value("DIMENSION", slot, rank))

    def _stride(self, slot: int, position: int, condition: Operand) -> Operand:
        with self._code.only_if(condition):
            return self._code.emit("STRIDE", slot, position)

    def lies_as(self, values: Expressions, other: Array, *, if_absent: bool = False) -> Operand:
        code, slot = self._code, values.interface.slot[other.name]
        same = []
        for position, (stride, steps) in enumerate(zip(self._strides, self._steps, strict=True)):
            has_it = code.value("LESS", 0, code.value("DIMENSION", slot, position))
            same.append(code.value("EQUAL", stride, self._stride(slot, position, _all(code, [steps, has_it]))))
        # An output that the call allocates is contiguous.
        is_left_out = code.negation(code.value("IS_KIND", slot, ARRAY | WANTED)) if if_absent else 0
        return code.value("PICK", values.is_present(other), _all(code, same), is_left_out)

    def fills_its_memory(self) -> Operand:
        """Each stride must be the number of elements that the smaller ones reach."""
        code, holds = self._code, []
        for i, stride in enumerate(self._strides):
            reached: Operand = 1
            for j, other in enumerate(self._strides):
                if i != j:
                    is_inner = code.value("LESS_EQUAL" if j < i else "LESS", other, stride)
                    size = code.value("PICK", _all(code, [self._steps[j], is_inner]), self._sizes[j], 1)
                    reached = code.value("MULTIPLY", reached, size)
            holds.append(code.value("PICK", self._steps[i], code.value("EQUAL", stride, reached), 1))
        return _all(code, holds)


def _all(code: Assembler, conditions: Iterable[Operand]) -> Operand:
    return reduce(lambda one, other: code.value("BIT_AND", one, other), conditions)


def _any(code: Assembler, conditions: list[Operand]) -> Operand:
    return reduce(lambda one, other: code.value("BIT_OR", one, other), conditions or [0])
