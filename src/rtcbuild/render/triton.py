"""Writes what Triton must know of a variant, as a job's options. `compilers/triton/request.py` reads them.

The first is the function's name. Then comes `arg:NAME=JSON` for each of `args`, and `NAME=JSON` for each axis and let.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from functools import lru_cache

from rtcbuild.plan import Variant
from rtcbuild.runtime import dtypes
from rtcbuild.runtime.targets import Target
from rtcbuild.spec.expressions import evaluate, names
from rtcbuild.spec.messages import error, quote
from rtcbuild.spec.model import Argument, Array, Expr, Scalar, TritonFunction
from rtcbuild.spec.naming import TARGET_NAMES
from rtcbuild.spec.triton import HINTED, OPTIONS
from rtcbuild.spec.values import DType, Labelled, Value


def triton_options(function: TritonFunction, variant: Variant, target: Target) -> tuple[str, ...]:
    kernel, scope = variant.kernel, variant.scope(target)
    for name in OPTIONS:
        if name in kernel.lets and name not in scope:
            advice = f"list its values too, as in 'params: {{{name}: [4, 8]}}', and the let will choose among them"
            raise error(
                kernel.lets[name].at, f"{quote(name)} depends on the call, and Triton needs it sooner; {advice}"
            )
    arguments = {f"arg:{one.name}": _argument(function, one, scope) for one in kernel.args or ()}
    plain = {name: _plain(value) for name, value in scope.items() if name not in (*TARGET_NAMES, HINTED)}
    values = {name: value for name, value in plain.items() if value is not None}
    words = (f"{name}={json.dumps(value, separators=(',', ':'))}" for name, value in {**arguments, **values}.items())
    return (function.name, *words)


@lru_cache(maxsize=8)
def names_for_triton(source: str) -> frozenset[str]:
    """Return the names under which an axis or a let could reach a function of this source."""
    return frozenset([*re.findall(r"\w+", source), *OPTIONS])


def _argument(function: TritonFunction, argument: Argument, scope: Mapping[str, Value]) -> list[object]:
    name, hinted = argument.name, bool(scope.get(HINTED))
    is_absent = name in function.presence and not _plain(scope[function.presence[name]])
    if is_absent or not isinstance(argument, Array | Scalar):
        return ["null", None, False, None]
    dtype, divisible = _dtype(argument.dtype, scope), hinted and name in function.divisible
    if isinstance(argument, Array):
        return ["in" if argument.role == "in" else "written", dtype, divisible or argument.role == "scratch", None]
    value = _known(argument, scope)
    if name in function.always_one or (hinted and name in function.usually_one):
        value = 1
    is_integer = dtypes.TYPES[dtype].kind in ("int", "uint")
    if isinstance(value, int | float) and not is_integer:
        value = bool(value) if dtype == "bool" else float(value)
    return ["scalar", dtype, is_integer and (divisible or (isinstance(value, int) and value % 16 == 0)), value]


def _known(scalar: Scalar, scope: Mapping[str, Value]) -> object:
    """Return a scalar's value, if the variant fixes it."""
    found = None
    if scalar.computed and names(scalar.computed.tree) <= {*scope, *dtypes.NAMES}:
        found = _plain(evaluate(scalar.computed.tree, scope, scalar.computed.at))
    elif not scalar.computed and scalar.name in scope:
        found = _plain(scope[scalar.name])
    return found if isinstance(found, int | float) else None


def _dtype(expr: Expr, scope: Mapping[str, Value]) -> str:
    value = evaluate(expr.tree, scope, expr.at)
    name = value.name if isinstance(value, DType) else dtypes.canonical(value) if isinstance(value, str) else None
    if name is None:
        raise error(expr.at, f"{quote(expr.text)} is not a dtype; write a type axis, or a name such as float32")
    return name


def _plain(value: Value) -> object:
    """A record is None: its members reach Triton through lets."""
    if isinstance(value, DType):
        return [value.name]
    if isinstance(value, Labelled):
        return None if isinstance(value.value, Mapping) else value.value
    return value
