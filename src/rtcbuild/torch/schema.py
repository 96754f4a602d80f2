"""A kernel's parameters in the language of PyTorch's operator schemas."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rtcbuild.runtime.parameters import Parameter

_TYPES = {
    "array": "Tensor",
    "bool": "bool",
    "integer": "SymInt",
    "real": "float",
    "number": "Scalar",
    "struct": "int[]",  # A schema has no bytes.
    "sizes": "SymInt[]",
}


class SchemaArgument(NamedTuple):
    """`convert` turns the operator's value into the kernel's."""

    name: str
    type: str
    positional: bool
    required: bool
    default: object = None
    mutated: bool = False
    convert: Callable[[Any], object] | None = None


def arguments_of(parameters: Sequence[Parameter]) -> list[SchemaArgument]:
    """Return the operator's arguments. It leaves out outputs that it allocates, and axes that need no choosing."""
    outputs = {parameter.name for parameter in parameters if parameter.role == "out"}
    arguments = []
    for parameter in parameters:
        if parameter.role == "out" and not is_mutated(parameter):
            if "optional" in parameter.slot:
                arguments.append(SchemaArgument(parameter.name, "bool", False, False, False))
        elif not parameter.labels or parameter.positional or _can_be_chosen(parameter):
            arguments.append(_argument(parameter, parameter.required and outputs.issuperset(parameter.stand_ins)))
    if any(parameter.kind == "sizes" for parameter in parameters):
        arguments.append(SchemaArgument("shared", "SymInt", False, False))
    # A tensor cannot be keyword-only, so an output that must be passed follows the required arguments.
    first = [argument for argument in arguments if argument.positional]
    at = max((position + 1 for position, argument in enumerate(first) if argument.required), default=0)
    first[at:at] = [a._replace(positional=True) for a in arguments if a.mutated and not a.positional]
    return [*first, *(argument for argument in arguments if not argument.positional and not argument.mutated)]


def is_mutated(parameter: Parameter) -> bool:
    return parameter.role == "inout" or (parameter.role == "out" and parameter.slot["dims"] is None)


def schema_of(arguments: Sequence[SchemaArgument], returned: int) -> str:
    items: list[str] = []
    for position, argument in enumerate(arguments):
        if not argument.positional and "*" not in items:
            items.append("*")
        kind = argument.type + f"(a{position}!)" * argument.mutated
        kind += "?" * (not argument.required and argument.default is None)
        before_required = any(later.required and later.positional for later in arguments[position:])
        default = "" if argument.required or before_required else f"={argument.default!r}"
        items.append(f"{kind} {argument.name}{default}")
    results = "Tensor" if returned == 1 else f"({', '.join(['Tensor'] * returned)})"
    return f"({', '.join(items)}) -> {results}"


def _can_be_chosen(axis: Parameter) -> bool:
    return axis.kind != "tune" and ("required" in axis.slot or axis.default is not None)


def _argument(parameter: Parameter, required: bool) -> SchemaArgument:
    kind, convert = _axis_type(parameter) if parameter.labels else (_TYPES[parameter.kind], None)
    if parameter.kind == "struct":
        convert = bytes
    elif parameter.role == "in" and parameter.slot["dims"] is not None and "strided" not in parameter.slot:
        convert = _contiguous
    # Where a schema cannot spell the default, None leaves it to the kernel.
    default = parameter.default
    if not (isinstance(default, int | float) and math.isfinite(default) and abs(default) < 2**63) or kind == "str":
        default = None
    elif kind in ("bool", "float"):
        default = bool(default) if kind == "bool" else float(default)
    elif kind != "Scalar":
        default = int(default)
    return SchemaArgument(parameter.name, kind, parameter.positional, required, default, is_mutated(parameter), convert)


def _axis_type(axis: Parameter) -> tuple[str, Callable[[Any], object] | None]:
    if axis.kind == "dtype" and len(set(axis.dtypes)) == len(axis.dtypes):
        return "ScalarType", None
    types = {type(label) for label in axis.labels}
    if str not in types:
        return types.pop().__name__ if len(types) == 1 else "Scalar", None
    by_text = {str(label): label for label in axis.labels}
    return "str", lambda text: by_text.get(text, text)


def _contiguous(tensor: Any) -> object:
    """Operators are expected to read any view: autograd passes broadcast gradients, for one."""
    return tensor.contiguous()
