"""Sorts a call's arguments into arrays, which JAX traces, and the rest, which it compiles in."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy

from rtcbuild.runtime.arguments import as_bytes, as_number, blamed
from rtcbuild.runtime.calls import describe_label
from rtcbuild.runtime.errors import ArgumentError
from rtcbuild.runtime.kernel import Kernel
from rtcbuild.runtime.library import OWN
from rtcbuild.runtime.streams import kind_of

Arrays = dict[str, Any]
OVERRIDES = ("grid", "block", "shared")


@dataclass(frozen=True)
class StructValue:
    """Its bytes are taken at the call, since JAX may trace again long after. `given` has the fields to check."""

    data: bytes
    kind: str
    given: object = field(repr=False)


class Statics(dict[str, Any]):
    """What is no array. As the key of a trace it goes by text: 1, 1.0 and True are equal, and so are 0.0 and -0.0."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(repr(self))

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)

    def __ne__(self, other: object) -> bool:
        return not self == other


def sort_arguments(kernel: Kernel, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Arrays, Statics]:
    """An ArgumentError's text is what follows the kernel's name."""
    call = kernel._call
    if len(args) > call.positional:
        most = f"{call.positional} positional argument{'s' * (call.positional != 1)}"
        raise ArgumentError(f"it takes at most {most}, and got {len(args)}. The call is {call.signature}")
    given = dict(zip(call.names, args, strict=False))
    for name in given.keys() & kwargs.keys():
        raise ArgumentError(f"'{name}' is given twice, by position and by keyword")
    slots = {slot["name"]: slot for one in kernel._alternatives for slot in one.slots if slot["kind"] != "scratch"}
    arrays, statics = Arrays(), Statics()
    passed = [(name, value) for name, value in (*given.items(), *kwargs.items()) if value is not None]
    for name in (name for name in kwargs if name not in slots and name not in OVERRIDES):
        why = "XLA chooses the stream" if name == "stream" else f"it has no argument '{name}'"
        raise ArgumentError(f"{why}. The call is {call.signature}")
    for name, value in sorted({**kernel._pins, **dict(passed)}.items()):
        slot = slots.get(name, {"kind": "override"})
        try:
            if slot["kind"] != "array":
                statics[name] = _static(name, slot["kind"], value)
            elif slot["role"] != "out" or not isinstance(value, bool):
                arrays[name] = _array(value)
            elif value:
                statics[name] = True
        except ArgumentError as error:
            raise blamed(name, error) from None
    return arrays, statics


def check_width(dtype: Any) -> None:
    if (narrowed := jax.dtypes.canonicalize_dtype(dtype)) != dtype:
        raise ArgumentError(
            f'has dtype {dtype}, which JAX would cut down to {narrowed}; call jax.config.update("jax_enable_x64", True)'
        )


def _array(value: Any) -> Any:
    if hasattr(value, "mask"):
        raise ArgumentError("is a masked array, and a kernel would not see the mask; pass .filled()")
    if not isinstance(value, jax.Array | numpy.ndarray | numpy.generic):
        raise ArgumentError(f"is {kind_of(value)}, and must be an array of JAX or NumPy")
    if getattr(value.dtype, "fields", None):
        raise ArgumentError("is an array of records, which JAX lacks; pass their bytes, as uint8[..., size]")
    OWN.dtype_code(value.dtype)  # It refuses keys, int4 and their like.
    check_width(value.dtype)
    return value


def _static(name: str, kind: str, value: Any) -> object:
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value)):
        raise ArgumentError(
            "is traced, and only arrays can be; name it in jit's static_argnames, or let the kernel take an array of "
            "rank 0"
        )
    if kind == "override":
        return _sizes(value, 1 if name == "shared" else 3)
    if kind == "struct":
        return StructValue(as_bytes(value), repr(getattr(value, "dtype", type(value))), value)
    if kind == "axis":
        plain, dtype, shown = describe_label(value)
        if not isinstance(plain, int | float | str) and dtype is None:
            raise ArgumentError(f"is {shown}, and must be a label")
        return plain if isinstance(plain, int | float | str) else dtype
    return value if isinstance(value, bool) else as_number(value)


def _sizes(value: Any, most: int) -> list[int]:
    items = value if most > 1 and isinstance(value, list | tuple) else [value]
    sizes = [operator.index(item) if hasattr(item, "__index__") else -1 for item in items]
    if not 1 <= len(sizes) <= most or not all(0 <= size < 2**63 for size in sizes):
        raise ArgumentError(f"is {value!r}, and must be an integer from 0 up{', or up to three' * (most > 1)}")
    return sizes + [1] * (most - len(sizes))
