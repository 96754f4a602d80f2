"""Matches a spec's arguments, axes and lets to the parameters of a Triton function."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from rtcbuild.compilers.diagnostics import CompileFailure
from rtcbuild.compilers.jobs import CType
from rtcbuild.compilers.triton.request import TritonArgument, TritonRequest
from rtcbuild.runtime import dtypes
from rtcbuild.spec.messages import listing, suggestion

_OTHER_NAMES = {"bool": "u1", "bfloat16": "bf16", "float8_e4m3fn": "fp8e4nv", "float8_e5m2": "fp8e5"}
_PREFIXES = {"int": "i", "uint": "u", "float": "fp"}


@dataclass
class TritonSignature:
    """The first three are what Triton's `ASTSource` takes. The others have an item for each entry of `args`."""

    types: dict[str, str] = field(default_factory=dict)
    constants: dict[str, object] = field(default_factory=dict)
    hints: dict[tuple[int], list[list[object]]] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)
    parameters: list[CType] = field(default_factory=list)


def match(request: TritonRequest, function: Any, as_dtype: Callable[[str], object]) -> TritonSignature:
    """Constexprs go by name, and the other parameters by position. `as_dtype` makes Triton's dtype from its name."""
    listed = [argument.name for argument in request.arguments]
    passed = [one for one in function.params if not one.is_constexpr or one.name in listed]
    if len(passed) > len(listed):  # Triton lets any parameter be a constant.
        passed = [one for one in passed if one.name in listed or one.name not in request.values]
    if len(passed) != len(listed):
        raise _mistake(
            f"'args' lists {len(listed)} parameters ({listing(listed)}), but besides its constexprs "
            f"{request.function} has {len(passed)} ({listing(one.name for one in passed)})",
            "List each in order, and put what is not one under 'inputs'.",
        )
    found, arguments = TritonSignature(), dict(zip((one.name for one in passed), request.arguments, strict=True))
    for parameter in function.params:
        if parameter.name in arguments:
            _add(found, parameter, arguments[parameter.name])
            continue
        if parameter.name not in request.values and not parameter.has_default:
            near = suggestion(parameter.name, request.values)
            raise _mistake(
                f"the constexpr '{parameter.name}' has no value{near if near.endswith('?') else ''}",
                "Give it an axis or a let of its name. If it follows from the call, list its values under `params`, "
                "and choose one with a let of that name.",
            )
        value = request.values.get(parameter.name, parameter.default)
        is_dtype = parameter.name in request.values and isinstance(value, list)
        found.types[parameter.name] = "constexpr"
        found.constants[parameter.name] = as_dtype(_type_name(value[0])) if is_dtype else value
    return found


def _add(found: TritonSignature, parameter: Any, argument: TritonArgument) -> None:
    name = parameter.name
    found.names.append(name)
    if parameter.is_constexpr and argument.kind != "null" and argument.value is None:
        advice = f"List its values under `params`, as in params: {{{name}: [64, 128]}}."
        raise _mistake(f"'{name}' is a constexpr, so the build must know its value", advice)
    # As Triton's own launcher does, None and 1 become constants. Knowing that a stride is 1 lets it use vector loads.
    is_one = type(argument.value) is int and argument.value == 1 and not parameter.do_not_specialize
    if parameter.is_constexpr or argument.dtype is None or (is_one and not parameter.annotation_type):
        found.types[name], found.constants[name] = "constexpr", argument.value
        found.parameters.append(CType("constant", 0, 1))
        return
    own, size = _type_name(argument.dtype), dtypes.SIZES[argument.dtype]
    if argument.kind == "scalar":
        if parameter.annotation_type not in ("", None, own, "i1" * (own == "u1")):
            problem = f"'{argument.name}' is declared {argument.dtype}, but {name} is annotated {parameter.annotation}"
            raise _mistake(problem, "Make the two agree.")
        found.types[name] = own
        found.parameters.append(CType("scalar", size, size, argument.dtype))
    else:
        found.types[name] = f"*{'k' * (argument.kind == 'in')}{own}"  # Triton refuses a store through `*k`.
        found.parameters.append(CType("pointer", 8, 8, argument.dtype, size, size))
    if argument.divisible:
        found.hints[parameter.num,] = [["tt.divisibility", 16]]


def _type_name(dtype: str) -> str:
    row = dtypes.TYPES[dtype]
    if dtype not in _OTHER_NAMES and not (row.kind in _PREFIXES and dtype.removeprefix(row.kind).isdigit()):
        raise _mistake(f"Triton has no {dtype}", "Pass its parts or its bytes as another dtype.")
    return _OTHER_NAMES.get(dtype) or f"{_PREFIXES[row.kind]}{8 * row.size}"


def _mistake(problem: str, advice: str) -> CompileFailure:
    return CompileFailure.saying(problem, advice=advice, entry=0)
