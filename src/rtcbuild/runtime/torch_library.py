"""Torch's tensors: reading and allocating them, and what autograd and the tracers must be told.

An ArgumentError's text here is what follows the argument's name.
"""

from __future__ import annotations

import sys

from rtcbuild.runtime.errors import ArgumentError
from rtcbuild.runtime.extension import launcher
from rtcbuild.runtime.library import CUDA, ROCM, Library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from rtcbuild.runtime._launcher import Description
    from rtcbuild.runtime.library import Request

# The dispatch keys that a thread has while something records or transforms each operator that it runs.
_WATCHING = ("Python", "PreDispatch", "Tracer", "FuncTorchDynamicLayerFrontMode", "Functionalize")
_THREAD_KEYS = "_ZN3c104impl26raw_local_dispatch_key_setE"
_IMPLEMENTATION_BYTES = 200  # How far a search goes into c10::TensorImpl, which is no smaller.


class Torch(Library):
    name = "torch"

    def __init__(self) -> None:
        self._torch = torch = sys.modules["torch"]
        self.empty_like, self.is_grad_enabled = torch.empty_like, torch.is_grad_enabled
        self._place = ROCM if torch.version.hip else CUDA
        self._watching = [torch._C._dispatch_key_parse(name) for name in _WATCHING]
        self._autograd = torch._C._dispatch_key_parse("AutogradOther")
        for name in ("describe", "check", "_has_memory", "has_tangent", "mark_written", "needs_operator", "allocate"):
            setattr(self, name, self.uncompiled(getattr(self, name)))

    def uncompiled(self, function: Any) -> Any:
        """Keep `torch.compile` out of a function. It compiles any that is entered with a tensor, even from C.

        It would drop a change of version, and freeze the answers to other questions. The public way imports all of
        torch's compiler, which takes seconds, so it is only the fallback.
        """
        try:
            frames = self._torch._C._dynamo.eval_frame
            if hasattr(frames, "skip_code"):
                frames.skip_code(function.__code__)
            else:
                skip = frames._FrameAction.SKIP
                frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
        except (AttributeError, TypeError):
            return self._torch.compiler.disable(function)
        return function

    def is_plain(self, kind: type) -> bool:
        return kind in (self._torch.Tensor, self._torch.nn.Parameter)

    def describe(self, array: Any) -> Description:
        """The way in for a torch that has no exchange table."""
        if not array.is_cuda:
            raise ArgumentError(f"is on the {array.device.type} device; move it to the GPU")
        launcher.check_place(self._place)
        self.check(array)
        return (
            array.data_ptr(),
            self.dtype_code(array.dtype),
            array.get_device(),
            False,
            (*array.shape,),
            array.stride(),
        )

    def check(self, tensor: Any) -> None:
        """Refuse a tensor that means more than its memory holds. The exchange table tells none of this."""
        if self._torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            raise ArgumentError(
                "is a wrapper of vmap, grad, jvp or another transform of torch.func, which would not see this kernel; "
                "make it an operator with rtcbuild.torch.register"
            )
        if tensor.requires_grad and self.is_grad_enabled():
            raise ArgumentError(
                "requires grad, and autograd would not see this kernel; call it under torch.no_grad(), "
                "pass .detach(), give its spec a `backward`, or make it an operator with rtcbuild.torch.register"
            )
        if self.has_tangent(tensor):
            raise ArgumentError(
                "has a forward-mode tangent, which this kernel would lose; pass .detach(), or call the kernel in a "
                "torch.autograd.Function that has a jvp"
            )
        if tensor.is_conj() or tensor.is_neg():
            kind, method = ("conjugate", "resolve_conj") if tensor.is_conj() else ("negative", "resolve_neg")
            raise ArgumentError(f"is a {kind} view, so its memory holds other values than it shows; pass .{method}()")
        if not self._has_memory(tensor):
            raise ArgumentError(
                "has no dense memory behind it, like a fake tensor or a freed storage; pass a real one, or for tracing "
                "make the kernel an operator with rtcbuild.torch.register"
            )

    def _has_memory(self, tensor: Any) -> bool:
        if self._torch.jit.is_tracing():
            return True  # This tracer gives sizes as tensors. The call comes here again, inside its operator.
        try:
            return not tensor.numel() or bool(tensor.data_ptr() != tensor.storage_offset() * tensor.element_size())
        except RuntimeError:
            return False

    def may_have_tangents(self) -> bool:
        """Inside an operator there are none to ask for: autograd has had its turn."""
        if getattr(self._torch.autograd.forward_ad, "_current_level", 0) < 0:
            return False
        return not self._torch._C._dispatch_tls_local_exclude_set().has(self._autograd)

    def has_tangent(self, tensor: Any) -> bool:
        return self.may_have_tangents() and self._torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None

    def is_watched(self) -> bool:
        """Say whether a tracer, a dispatch mode or a transform expects to see all that this thread does to tensors."""
        core = self._torch._C
        keys = core._dispatch_tls_local_include_set() - core._dispatch_tls_local_exclude_set()
        return any(map(keys.has, self._watching))

    def is_faking(self) -> bool:
        """Say whether this thread is tracing with fake tensors, as torch.compile and torch.export do."""
        core = self._torch._C
        try:
            return core._get_dispatch_mode(core._TorchDispatchModeKey.FAKE) is not None
        except AttributeError:
            return False

    def needs_operator(self, tensors: Sequence[Any], has_backward: bool) -> bool:
        """Say whether a plain call must become an operator's. Inside an operator it never does."""
        core = self._torch._C
        if any(map(core._functorch.is_functorch_wrapped_tensor, tensors)):
            return False
        if has_backward and self.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
            return self.is_faking() or not core._dispatch_tls_local_exclude_set().has(self._autograd)
        return self.is_faking()

    def mark_written(self, tensor: Any) -> None:
        """Let a backward pass notice that a tensor that it saved has changed."""
        try:
            self._torch.autograd.graph.increment_version(tensor)
        except RuntimeError:  # It is from inference mode, so it has no version and cannot have been saved.
            pass

    def current_stream(self, device: int) -> int:
        return int(self._torch.cuda.current_stream(device).cuda_stream)

    def stream_reader(self) -> Callable[[int], object]:
        """Return a quick function for the current stream, which does not start CUDA in a torch that has not used it."""
        if not self._torch.backends.cuda.is_built():
            return (0).__mul__  # Always 0, and no Python runs.
        is_started = self._torch.cuda.is_initialized
        read = getattr(self._torch._C, "_cuda_getCurrentRawStream", self.current_stream)
        return lambda device: read(device) if is_started() else 0

    def allocate(self, like: Any, request: Request) -> Any:
        shape, code, device, stream = request
        cuda, dtype = self._torch.cuda, getattr(self._torch, self.dtype_name(code))
        if stream is None or stream == self.current_stream(device):
            return like.new_empty(shape, dtype=dtype)
        # The allocator hands out memory that is free in the order of the current stream, and of no other.
        with cuda.stream(cuda.ExternalStream(stream, device) if stream else cuda.default_stream(device)):
            return like.new_empty(shape, dtype=dtype)

    def with_strides(self, array: Any, strides: tuple[int, ...]) -> Any:
        # In place, since autograd has more rules for a view.
        return array.as_strided_(array.shape, strides)

    def find_internals(self) -> tuple[object, ...] | None:
        """Return the fields of `internals` in native/py_torch.c, or None if this torch is not as that file expects."""
        from threading import Thread

        found: list[tuple[object, ...] | None] = [None]

        def search() -> None:
            try:
                found[0] = _find_internals(self._torch)
            except Exception:  # All that it touches is private, and may fail in any way.
                pass

        # In a new thread no tracer or mode sees the tensors that are tried.
        thread = Thread(target=search)
        thread.start()
        thread.join()
        return found[0]


def _find_internals(torch: Any) -> tuple[object, ...] | None:
    """Find each field by experiment: it must hold what torch says of several tensors or states that differ in it."""
    import ctypes
    import os

    def words(tensor: Any, offset: int) -> int:
        return ctypes.c_uint64.from_address(tensor._cdata + offset).value

    included = ctypes.c_uint64.in_dll(ctypes.CDLL("libc10.so", os.RTLD_NOLOAD | os.RTLD_NOW), _THREAD_KEYS)
    plain, other = (torch.empty(1, dtype=torch.float32, device="cpu") for _ in range(2))
    negated, quiet = plain._neg_view(), included.value
    with torch.inference_mode():
        inferred, inference_keys = torch.empty_like(plain), included.value
    with torch._C._IncludeDispatchKeyGuard(torch._C.DispatchKey.Python):
        watched = included.value
    offsets = range(0, _IMPLEMENTATION_BYTES, 8)
    tensors = (plain, negated, inferred)
    keys_at = next(o for o in offsets if all(words(t, o) == torch._C._dispatch_keys(t).raw_repr() for t in tensors))
    # A view shares its base's version counter, and a tensor from inference mode has none.
    (version_at,) = (
        o
        for o in range(0, keys_at, 8)
        if 0 != words(plain, o) == words(negated, o) != words(other, o) and not words(inferred, o)
    )
    forward_ad = vars(torch.autograd.forward_ad)
    if quiet or watched in (quiet, inference_keys) or not isinstance(forward_ad["_current_level"], int):
        return None
    return keys_at, version_at, inference_keys, forward_ad, -1
