"""Converts the arguments that the launcher does not read by itself.

An ArgumentError's text here is what follows the argument's name.
"""

from __future__ import annotations

import sys

from rtcbuild.runtime.errors import ArgumentError, Error
from rtcbuild.runtime.libraries import OWN, library_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from rtcbuild.runtime.libraries import Request

__all__ = ["allocate_alone", "as_bytes", "as_number", "as_stream", "blamed", "library_for", "refuse_as_array"]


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
        raise ArgumentError("is an array, and must be a number; .item() takes one from the GPU, and waits for it")
    if hasattr(type(value), "__index__"):
        return int(value.__index__())
    if hasattr(type(value), "__float__"):
        return float(value)
    raise ArgumentError(f"is {_kind(value)}, and must be a number")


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
        raise ArgumentError(f"is {_kind(value)}, and must be a NumPy record, a ctypes structure or bytes") from None


def as_stream(stream: Any) -> tuple[int, int]:
    """Return a stream's handle, and its device or -1."""
    handle = stream
    for name in ("cuda_stream", "ptr", "__cuda_stream__"):  # torch's, CuPy's, and the protocol.
        if hasattr(stream, name) and not hasattr(stream, "shape"):
            handle = getattr(stream, name)
            if name == "__cuda_stream__":
                handle = (handle() if callable(handle) else handle)[1]
            break
    if isinstance(handle, bool) or not isinstance(handle, int) or not 0 <= handle < 2**64:
        raise ArgumentError(f"is {_kind(stream)}, and must be a stream of torch, CuPy or rtcbuild, or its handle")
    device = getattr(stream, "device_index", getattr(stream, "device_id", -1))
    return int(handle), device if isinstance(device, int) else -1


def refuse_as_array(value: object) -> NoReturn:
    raise ArgumentError(f"is {_kind(value)}, and must be an array of torch, CuPy, NumPy or another DLPack library")


def allocate_alone(request: Request) -> object:
    """Allocate an output of a call that has no array to go by."""
    return OWN.allocate(None, request)


def _kind(value: object) -> str:
    name = type(value).__name__
    return repr(value) if isinstance(value, (int, float)) else f"a{'n' * (name[:1].lower() in 'aeio')} {name}"
