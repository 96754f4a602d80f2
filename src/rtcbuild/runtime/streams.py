"""Reads a stream of any library. An ArgumentError's text from `as_stream` is what follows the argument's name."""

from __future__ import annotations

import sys

from rtcbuild.runtime.errors import ArgumentError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class ForeignStream:
    """A bare handle, in the form that other libraries take."""

    def __init__(self, handle: int) -> None:
        self._handle = handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._handle


def as_stream(stream: Any) -> tuple[int, int]:
    """Return a stream's handle, and its device or -1."""
    torch: Any = sys.modules.get("torch")
    is_torchs = isinstance(stream, getattr(torch, "Stream", ()))
    if is_torchs and not hasattr(stream, "cuda_stream"):
        if stream.device.type != "cuda":
            raise ArgumentError(f"is a stream of the {stream.device.type} device, and must be one of the GPU")
        stream = torch.cuda.Stream(
            stream_id=stream.stream_id, device_index=stream.device_index, device_type=stream.device_type
        )
    handle = stream
    for name in ("cuda_stream", "ptr", "__cuda_stream__"):  # torch's, CuPy's, and the protocol.
        if hasattr(stream, name) and not hasattr(stream, "shape"):
            handle = getattr(stream, name)
            if name == "__cuda_stream__":
                handle = (handle() if callable(handle) else handle)[1]
            break
    if isinstance(handle, bool) or not isinstance(handle, int) or not 0 <= handle < 2**64:
        raise ArgumentError(f"is {kind_of(stream)}, and must be a stream of torch, CuPy or rtcbuild, or its handle")
    device = getattr(stream, "device_index", getattr(stream, "device_id", -1))
    return int(handle), device if isinstance(device, int) else -1


def handle_of(stream: object) -> int:
    try:
        return 0 if stream is None else as_stream(stream)[0]
    except ArgumentError as error:
        raise ArgumentError(f"'stream' {error}") from None


def kind_of(value: object) -> str:
    """Say what a wrong argument is: a number itself, and otherwise its type."""
    name = type(value).__name__
    return repr(value) if isinstance(value, (int, float)) else f"a{'n' * (name[:1].lower() in 'aeio')} {name}"
