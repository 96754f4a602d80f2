"""A kernel's parameters in the language of PyTorch's operator schemas."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from rtcbuild.runtime import dtypes
from rtcbuild.runtime.kernel import Kernel
from rtcbuild.runtime.parameters import Parameter, parameters_of

_TYPES = {
    "array": "Tensor",
    "bool": "bool",
    "integer": "SymInt",
    "real": "float",
    "number": "Scalar",
    "struct": "int[]",  # A schema has no bytes.
    "sizes": "SymInt[]",
}
_INTEGERS = (numbers.Integral, torch.SymInt)
_NUMBERS = (numbers.Complex, torch.SymInt, torch.SymFloat, torch.SymBool)
# What a plain call may give for each type, and how it is written there where the two differ.
_TAKEN: dict[str, tuple[Any, str]] = {
    "Tensor": (torch.Tensor, "a tensor"),
    "bool": ((bool, torch.SymBool), "a bool"),
    "int": (_INTEGERS, "an integer"),
    "SymInt": (_INTEGERS, "an integer"),
    "SymInt[]": (_INTEGERS, "integers"),
    "float": ((numbers.Real, torch.SymInt, torch.SymFloat), "a real number"),
    "Scalar": (_NUMBERS, "a number"),
    "int[]": (bytes, "bytes"),
    "str": (object, "a label"),
}
_WRITERS: dict[str, Callable[[Any], object]] = {
    "int": int,
    "int[]": list,
    "SymInt[]": lambda sizes: sizes if isinstance(sizes, tuple | list) else [sizes],
    "str": lambda label: str(label if isinstance(label, (str, *_NUMBERS)) else dtypes.canonical(label) or label),
}


class SchemaArgument(NamedTuple):
    """`convert` turns the operator's value into the kernel's. A `dense` tensor must be made contiguous."""

    name: str
    type: str
    positional: bool
    required: bool
    default: object = None
    mutated: bool = False
    convert: Callable[[Any], object] | None = None
    dense: bool = False


class Schema:
    """An operator's arguments and results, and the ways between its values and the kernel's.

    `passed` are outputs that the caller gives. A `complete` schema takes all that a plain call does, but a stream.
    """

    def __init__(self, kernel: Kernel, passed: Collection[str] = (), *, complete: bool = False) -> None:
        parameters = parameters_of(kernel)
        self.outputs = [parameter.name for parameter in parameters if parameter.role == "out"]
        self.may_be_pinned = {parameter.name for parameter in parameters if "host" in parameter.slot}
        for parameter in parameters:
            if parameter.name in passed:
                parameter.role, parameter.required = "inout", "optional" not in parameter.slot
            elif complete and parameter.name in kernel._pins:
                parameter.required, parameter.default = False, None
        self.returned = [p.name for p in parameters if p.role == "out" and not _is_mutated(p)]
        self.arguments = _arguments_of(parameters, complete)
        self.device_keyword: str | None = None
        if not complete and not any(argument.type == "Tensor" and argument.required for argument in self.arguments):
            self.device_keyword = "device_" if any(p.name == "device" for p in parameters) else "device"
            self.arguments.append(SchemaArgument(self.device_keyword, "Device", False, False))
        self.names = [argument.name for argument in self.arguments]
        self.positional = [argument.name for argument in self.arguments if argument.positional]
        self.defaults = {one.name: one.default for one in self.arguments if one.default is not None}
        self.dense = [place for place, argument in enumerate(self.arguments) if argument.dense]
        self.converters = {argument.name: argument.convert for argument in self.arguments if argument.convert}
        self._types = {argument.name: argument.type for argument in self.arguments}
        self._writers = {name: _WRITERS[kind] for name, kind in self._types.items() if kind in _WRITERS}

    def text(self) -> str:
        count = len(self.returned)
        return _text(self.arguments, "Tensor" if count == 1 else f"({', '.join(['Tensor'] * count)})")

    def out_text(self, outputs: Sequence[str]) -> str:
        """Return it in torch's form for an `out` overload: these outputs come last, by keyword, and are returned."""
        last = [self.arguments[self.names.index(name)]._replace(positional=False) for name in outputs]
        first = [argument for argument in self.arguments if argument.name not in outputs]
        results = [f"Tensor(a{place}!)" for place, _ in enumerate(last, len(first))]
        return _text([*first, *last], results[0] if len(results) == 1 else f"({', '.join(results)})")

    def named(self, args: Sequence[Any], kwargs: Mapping[str, Any], *, dense: bool = True) -> dict[str, Any]:
        """Return the kernel's arguments for a call of the operator. The dispatcher leaves out defaults."""
        given = {name: v for name, v in (*zip(self.names, args, strict=False), *kwargs.items()) if v is not None}
        for name, convert in self.converters.items():
            if name in given:
                given[name] = convert(given[name])
        # Operators are expected to read any view: autograd passes broadcast gradients, for one.
        for place in self.dense if dense else ():
            if self.names[place] in given:
                given[self.names[place]] = given[self.names[place]].contiguous()
        return given

    def bound(self, given: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Return the operator's arguments for the kernel's. It is the reverse of `named`."""
        keywords = dict(given)
        for name, write in self._writers.items():
            if keywords.get(name) is not None:
                keywords[name] = write(keywords[name])
        return [keywords.pop(name, self.defaults.get(name)) for name in self.positional], keywords

    def why_not(self, name: str, value: object) -> str | None:
        """Say why an operator cannot take an argument of a plain call."""
        if name not in self._types:
            return None if value is True and name in self.returned else f"an operator has no '{name}'"
        items = value if self._types[name] == "SymInt[]" and isinstance(value, tuple | list) else [value]
        kinds, what = _TAKEN[self._types[name]]
        return None if all(isinstance(item, kinds) for item in items) else f"'{name}' must then be {what}"


def _arguments_of(parameters: Sequence[Parameter], complete: bool) -> list[SchemaArgument]:
    """It leaves out outputs that the operator allocates, and axes that need no choosing."""
    outputs = {parameter.name for parameter in parameters if parameter.role == "out"}
    arguments = []
    for parameter in parameters:
        if parameter.role == "out" and not _is_mutated(parameter):
            if "optional" in parameter.slot:
                arguments.append(SchemaArgument(parameter.name, "bool", False, False, False))
        elif complete or not parameter.labels or parameter.positional or _can_be_chosen(parameter):
            required = parameter.required and outputs.issuperset(parameter.stand_ins)
            arguments.append(_argument(parameter, required, complete))
    if complete or any(parameter.kind == "sizes" for parameter in parameters):
        options = {"grid": "SymInt[]", "block": "SymInt[]"} if complete else {}
        taken = {parameter.name for parameter in parameters}
        options["shared"] = "SymInt"
        arguments += [SchemaArgument(name, kind, False, False) for name, kind in options.items() if name not in taken]
    # A tensor cannot be keyword-only, so an output that must be passed follows the required arguments.
    first = [argument for argument in arguments if argument.positional]
    at = max((position + 1 for position, argument in enumerate(first) if argument.required), default=0)
    moved = [argument for argument in arguments if argument.mutated and not argument.positional]
    first[at:at] = [argument._replace(positional=True) for argument in moved]
    return [*first, *(argument for argument in arguments if not argument.positional and not argument.mutated)]


def _is_mutated(parameter: Parameter) -> bool:
    return parameter.role == "inout" or (parameter.role == "out" and parameter.slot["dims"] is None)


def _text(arguments: Sequence[SchemaArgument], results: str) -> str:
    items: list[str] = []
    for position, argument in enumerate(arguments):
        if not argument.positional and "*" not in items:
            items.append("*")
        kind = argument.type + f"(a{position}!)" * argument.mutated
        kind += "?" * (not argument.required and argument.default is None)
        before_required = any(later.required and later.positional for later in arguments[position:])
        default = "" if argument.required or before_required else f"={argument.default!r}"
        items.append(f"{kind} {argument.name}{default}")
    return f"({', '.join(items)}) -> {results}"


def _can_be_chosen(axis: Parameter) -> bool:
    return axis.kind != "tune" and ("required" in axis.slot or axis.default is not None)


def _argument(parameter: Parameter, required: bool, complete: bool) -> SchemaArgument:
    kind, convert = _axis_type(parameter, complete) if parameter.labels else (_TYPES[parameter.kind], None)
    if parameter.kind == "struct":
        convert = bytes
    dense = parameter.role == "in" and parameter.slot["dims"] is not None and "strided" not in parameter.slot
    # Where a schema cannot spell the default, None leaves it to the kernel.
    default = parameter.default
    if not (isinstance(default, int | float) and math.isfinite(default) and abs(default) < 2**63) or kind == "str":
        default = None
    elif kind in ("bool", "float"):
        default = bool(default) if kind == "bool" else float(default)
    elif kind != "Scalar":
        default = int(default)
    mutated = _is_mutated(parameter)
    return SchemaArgument(parameter.name, kind, parameter.positional, required, default, mutated, convert, dense)


def _axis_type(axis: Parameter, complete: bool) -> tuple[str, Callable[[Any], object] | None]:
    if axis.kind == "dtype" and not complete and len(set(axis.dtypes)) == len(axis.dtypes):
        return "ScalarType", None
    types = {type(label) for label in axis.labels}
    if str not in types:
        return types.pop().__name__ if len(types) == 1 else "Scalar", None
    if types == {str}:
        return "str", None
    by_text = {str(label): label for label in axis.labels}
    return "str", lambda text: by_text.get(text, text)
