"""Finds the strides of `strided` arrays that nothing passes to the kernel or pins, which the kernel can only guess."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from rtcbuild.lower.interface import Interface
from rtcbuild.runtime import dtypes
from rtcbuild.spec.messages import listing, quote
from rtcbuild.spec.model import Array, Expr, Layout, Scalar, TensorMap
from rtcbuild.spec.scoping import expressions_in


def must_step_by_one(interface: Interface, array: Array) -> bool:
    """Say whether the kernel gets some strides of an array, and has no way to learn the last."""
    unused, last = _unused(interface, array), len(array.dims or ()) - 1
    lacks_last = last in unused and len(unused) <= last
    return lacks_last and not _caller_can_pass_strides(interface) and not _pins_unit_stride(interface, array)


def _pins_unit_stride(interface: Interface, array: Array) -> bool:
    """After `stride(x, 0) == 1`, as for a matrix that is stored by columns, the last stride cannot be 1 too."""
    for node in _nodes(interface, (*interface.kernel.require, *interface.kernel.when)):
        match node:
            case ast.Compare(left=left, ops=[ast.Eq()], comparators=[right]):
                one, other = sorted(map(ast.unparse, (left, right)))
                if one == "1" and other.startswith(f"stride({array.name},"):
                    return True
    return False


def unused_strides(interface: Interface) -> Iterator[str]:
    """Yield a warning for each array that a view of could be misread."""
    for array in interface.passed:
        unused = _unused(interface, array)
        if must_step_by_one(interface, array):
            unused = unused[:-1]
        if unused:
            name = array.name
            yield (
                f"{array.at}: {quote(name)} is 'strided', but {quote(interface.kernel.name)} is not given "
                f"{listing(f'stride({name}, {position})' for position in unused)}, so it would misread a view. Pass "
                f"each stride or a layout, state it under 'require', or remove 'strided'"
            )


def _unused(interface: Interface, array: Array) -> list[int]:
    # An operation's steps are kernels, which answer for themselves.
    if not array.strided or array.zeroed or interface.kernel.steps or _is_passed_whole(interface, array):
        return []
    dims = array.dims or ()
    used = set()
    for call in _telling_calls(interface):
        match call:
            case ast.Call(func=ast.Name(id=function), args=[ast.Name(id=array.name), *rest]):
                if function == "contiguous":
                    return []
                if function == "stride" and dims:
                    try:
                        used.add(ast.literal_eval(rest[0]) % len(dims))
                    except (ValueError, TypeError):  # Which one it is depends on the variant.
                        return []
                elif function == "stride":
                    return []
    if array.dims is None:
        return [0]
    return [position for position, dim in enumerate(dims) if position not in used and dim.size.text != "1"]


def _is_passed_whole(interface: Interface, array: Array) -> bool:
    """A tensor map with a `shape` alone takes only contiguous arrays."""
    return any(
        one.array == array.name and (isinstance(one, Layout) or one.strides is None)
        for one in interface.arguments.values()
        if isinstance(one, Layout | TensorMap)
    )


def _telling_calls(interface: Interface) -> Iterator[ast.AST]:
    """Yield the nodes whose values reach the kernel or choose its variant, and those that a condition pins."""
    kernel, arguments = interface.kernel, interface.arguments.values()
    reaching = [one.computed for one in arguments if isinstance(one, Scalar) and one.computed]
    reaching += expressions_in(tuple(one for one in arguments if isinstance(one, TensorMap)))
    reaching += (expr for name, expr in kernel.lets.items() if name in interface.axes)
    yield from _nodes(interface, reaching)
    for node in _nodes(interface, (*kernel.require, *kernel.when)):
        match node:
            case ast.Call(func=ast.Name(id="contiguous")):
                yield node
            case ast.Compare(left=left, ops=ops, comparators=rest) if all(isinstance(op, ast.Eq) for op in ops):
                for side in (left, *rest):
                    let = interface.defined.get(side.id) if isinstance(side, ast.Name) else None
                    yield let.tree if let else side


def _nodes(interface: Interface, exprs: Iterable[Expr]) -> Iterator[ast.AST]:
    exprs = list(exprs)
    exprs += (interface.defined[name] for name in interface.reads(*exprs) if name in interface.defined)
    return (node for expr in exprs for node in ast.walk(expr.tree))


def _caller_can_pass_strides(interface: Interface) -> bool:
    rows = (dtypes.TYPES.get(scalar.dtype.text) for scalar in interface.passed_scalars)
    has_integer = any(row is not None and row.kind in ("int", "uint") for row in rows)
    return has_integer or any(slot.kind == "struct" for slot in interface.slots)
