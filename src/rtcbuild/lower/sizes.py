"""The sizes of a variant's arrays before anything is compiled, worked out by the instructions that a launch runs."""

from __future__ import annotations

from collections.abc import Mapping

from rtcbuild.lower.assembler import Assembler
from rtcbuild.lower.expressions import Expressions
from rtcbuild.lower.image import check_dtype, check_sizes, plan_arrays
from rtcbuild.lower.interface import Interface
from rtcbuild.runtime.symbolic import ArrayFacts, Evaluation, value_of
from rtcbuild.spec.model import Dim, Expr
from rtcbuild.spec.values import Value


def outputs_program(interface: Interface, scope: Mapping[str, Value]) -> str:
    """Return the part of an image's program that a shape function follows."""
    values = Expressions(interface, Assembler(interface.kernel.at), scope)
    for array in interface.passed if interface.kernel.args is not None else ():
        check_dtype(values, array, [values.dtype(array.dtype)])
    values.bind_dimensions()
    check_sizes(values, interface.checked_places)
    plan_arrays(values, (array for array in interface.planned.values() if array.role == "out"))
    return values.code.encode()


def dtype_of(interface: Interface, scope: Mapping[str, Value], dtype: Expr) -> str:
    return Expressions(interface, Assembler(interface.kernel.at), scope).dtype(dtype)


def size_of(
    interface: Interface, scope: Mapping[str, Value], dim: Dim, arrays: Mapping[str, ArrayFacts], sm_count: int
) -> int:
    """Return a declared size. `scope` has the call's dimensions and integers too.

    Raises ArgumentError where a call would, and KnownAtLaunchError.
    """
    values = Expressions(interface, Assembler(interface.kernel.at), scope)
    values.unplanned.clear()
    values.code.emit("KEY", 0, values.size(dim))
    slots = [arrays.get(slot.name) for slot in interface.slots]
    return int(value_of(Evaluation(slots, sm_count=sm_count).run(values.code.encode()).keys[0]))
