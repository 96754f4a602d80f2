"""Converts the arguments that the launcher does not read by itself.

An ArgumentError's text here is what follows the argument's name.
"""

from __future__ import annotations

import sys

from rtcbuild.runtime.errors import ArgumentError, Error
from rtcbuild.runtime.libraries import capturing_libraries, library_for
from rtcbuild.runtime.streams import as_stream, kind_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from rtcbuild.runtime.library import Request

__all__ = [
    "allocate_alone",
    "as_bytes",
    "as_number",
    "as_stream",
    "blamed",
    "capturing_libraries",
    "library_for",
    "refuse_as_array",
    "refuse_escape",
]


def blamed(name: str, error: Exception) -> Exception:
    """Return an error from reading an argument, as one that names it."""
    if isinstance(error, ArgumentError):
        return ArgumentError(f"'{name}' {error}")
    if isinstance(error, Error):
        return error
    first_line = str(error).strip().partition("\n")[0]
    named = ArgumentError(f"'{name}' cannot be read ({type(error).__name__}: {first_line}); pass a plain, dense array")
    named.__cause__ = error
    return named


def as_number(value: Any) -> int | float | complex:
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, (numpy.generic, numpy.ndarray)) and value.shape == ():
        value = value.item()
    if isinstance(value, complex):
        return complex(value)
    if hasattr(value, "shape"):
        refuse_if_traced(value)
        raise ArgumentError("is an array, and must be a number; .item() takes one from the GPU, and waits for it")
    if hasattr(type(value), "__index__"):
        return int(value.__index__())
    if hasattr(type(value), "__float__"):
        number = float(value)
        if number == 0 and value != 0 and hasattr(value, "as_integer_ratio"):
            raise ArgumentError(f"is {value}, which would become zero as a float64; scale it into range")
        return number
    raise ArgumentError(f"is {kind_of(value)}, and must be a number")


def as_bytes(value: Any) -> bytes:
    if getattr(getattr(value, "dtype", None), "hasobject", False):
        raise ArgumentError("holds Python objects, which a kernel cannot read")
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, (numpy.generic, numpy.ndarray)):
        if not value.dtype.isnative:
            raise ArgumentError("is not in this machine's byte order; convert it with astype()")
        return bytes(value.tobytes())  # The buffer protocol has no code for bfloat16 and its like.
    try:
        return memoryview(value).tobytes()
    except TypeError:
        raise ArgumentError(f"is {kind_of(value)}, and must be a NumPy record, a ctypes structure or bytes") from None


def refuse_as_array(value: object) -> NoReturn:
    raise ArgumentError(f"is {kind_of(value)}, and must be an array of torch, CuPy, NumPy or another DLPack library")


def refuse_if_traced(value: object) -> None:
    if isinstance(value, getattr(sys.modules.get("jax.core"), "Tracer", ())):
        raise ArgumentError(
            "is traced by JAX; call the function that rtcbuild.jax.register(bundle) gives for this kernel"
        )


def refuse_escape(library: Any) -> NoReturn:
    raise ArgumentError(
        f"{library.name} is capturing a graph, and this work would run at once on another stream and be left out of "
        f"it; pass {library.name}'s arrays, or stream= with the stream that you mean"
    )


def allocate_alone(request: Request) -> object:
    """Allocate an output of a call that has no array to go by."""
    from rtcbuild.runtime.memory import DeviceArray

    return DeviceArray._allocate(request)
