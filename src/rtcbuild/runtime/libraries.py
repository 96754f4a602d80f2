"""The array libraries whose arrays go straight to a launch. None is imported here: its arrays show that it already is.

An ArgumentError's text here is what follows the argument's name.
"""

from __future__ import annotations

import sys

from rtcbuild.runtime import dtypes
from rtcbuild.runtime.errors import ArgumentError
from rtcbuild.runtime.extension import launcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from rtcbuild.runtime._launcher import Description

    # An output's shape, dtype code and device, and the call's stream if the caller named one.
    Request = tuple[tuple[int, ...], int, int, int | None]

# How the binding reads an array: native/py_binding.h.
NOT_AN_ARRAY, INDIRECT, DESCRIBED, CUPY, EXCHANGE, TORCH = range(6)


class Library:
    """rtcbuild's own arrays. The other libraries differ from it where they must."""

    def describe(self, array: Any) -> Description:
        description: Description = array._description
        return description

    def current_stream(self, device: int) -> int:
        return 0

    def allocate(self, like: Any, request: Request) -> Any:
        from rtcbuild.runtime.memory import DeviceArray

        shape, code, device, _ = request
        return DeviceArray(shape, dtypes.NAMES[code], device)

    def dtype_code(self, dtype: Any) -> int:
        name = str(dtype).removeprefix("torch.")
        if name not in dtypes.CODES:
            raise ArgumentError(f"has dtype {name}, which no kernel takes; convert it, or view it as integers")
        return dtypes.CODES[name]


class Torch(Library):
    def __init__(self) -> None:
        self._torch = torch = sys.modules["torch"]
        self.empty_like, self.is_grad_enabled = torch.empty_like, torch.is_grad_enabled

    def is_plain(self, kind: type) -> bool:
        return kind in (self._torch.Tensor, self._torch.nn.Parameter)

    def describe(self, array: Any) -> Description:
        """The way in for a torch that has no exchange table. It also words what the quick way refuses."""
        if not array.is_cuda:
            raise ArgumentError(f"is on the {array.device.type} device; move it to the GPU")
        if array.requires_grad and self.is_grad_enabled():
            raise ArgumentError(
                "requires grad, and autograd would not see this kernel; call it under torch.no_grad(), "
                "pass .detach(), or make it an operator with rtcbuild.torch.register"
            )
        if array.is_conj() or array.is_neg():
            kind, method = ("conjugate", "resolve_conj") if array.is_conj() else ("negative", "resolve_neg")
            raise ArgumentError(f"is a {kind} view, so its memory holds other values than it shows; pass .{method}()")
        code, address = self.dtype_code(array.dtype), array.data_ptr()
        if address == array.storage_offset() * array.element_size() and array.numel():
            raise ArgumentError("has no memory behind it, like a fake tensor or a freed storage; pass a real tensor")
        return address, code, array.get_device(), False, tuple(array.shape), array.stride()

    def current_stream(self, device: int) -> int:
        return int(self._torch.cuda.current_stream(device).cuda_stream)

    def allocate(self, like: Any, request: Request) -> Any:
        shape, code, device, stream = request
        cuda, dtype = self._torch.cuda, getattr(self._torch, dtypes.NAMES[code])
        if stream is None or stream == self.current_stream(device):
            return like.new_empty(shape, dtype=dtype)
        # The allocator hands out memory that is free in the order of the current stream, and of no other.
        with cuda.stream(cuda.ExternalStream(stream, device) if stream else cuda.default_stream(device)):
            return like.new_empty(shape, dtype=dtype)


class CuPy(Library):
    def __init__(self) -> None:
        self._cupy = sys.modules["cupy"]
        self._get_current_stream = self._cupy.cuda.get_current_stream

    def current_stream(self, device: int) -> int:
        handle: int = self._get_current_stream(device).ptr
        return handle

    def allocate(self, like: Any, request: Request) -> Any:
        from rtcbuild.runtime.device import ForeignStream
        from rtcbuild.runtime.memory import numpy_dtype

        shape, code, device, stream = request
        cuda, dtype = self._cupy.cuda, numpy_dtype(dtypes.NAMES[code])
        with like.device:
            if stream is None or stream == self.current_stream(device):
                return self._cupy.empty(shape, dtype)
            wrap = getattr(cuda.Stream, "from_external", None)
            with wrap(ForeignStream(stream)) if wrap else cuda.ExternalStream(stream, device):
                return self._cupy.empty(shape, dtype)


class Exchange(Library):
    """Any other library that has DLPack's exchange table."""

    def __init__(self, table: object) -> None:
        self._table = table

    def current_stream(self, device: int) -> int:
        return launcher.exchange_stream(self._table, device)

    def allocate(self, like: Any, request: Request) -> Any:
        return launcher.exchange_allocate(self._table, *request[:3])


OWN = Library()
_known: dict[object, Library] = {}


def library_for(kind: type) -> tuple[int, Library | None, object]:
    """Return how to read a type of array, its library, and its exchange table if it has one."""
    table = getattr(kind, "__dlpack_c_exchange_api__", None)
    if own := getattr(kind, "_rtcbuild_library", None):
        return DESCRIBED, own, None
    for module, name, how, library in (("torch", "Tensor", TORCH, Torch), ("cupy", "ndarray", CUPY, CuPy)):
        if issubclass(kind, getattr(sys.modules.get(module), name, ())):
            return how, _known.get(module) or _known.setdefault(module, library()), table
    if launcher.is_exchange_table(table) and not is_immutable(kind):
        return EXCHANGE, _known.setdefault(table, Exchange(table)), table
    is_numpy = issubclass(kind, getattr(sys.modules.get("numpy"), "ndarray", ()))
    # An instance may have the interface where its class has not, so only the plainest types are ruled out here.
    return INDIRECT if is_numpy or kind.__module__ != "builtins" else NOT_AN_ARRAY, None, None


def is_immutable(kind: type) -> bool:
    """JAX's arrays must never be written, and their capsules do not say so."""
    return kind.__module__.partition(".")[0] in ("jax", "jaxlib")
