"""One kernel as a JAX function."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import jax

from rtcbuild.jax.arguments import Arrays, Statics, sort_arguments
from rtcbuild.jax.batching import independent_group, with_batching
from rtcbuild.jax.gradients import with_gradient
from rtcbuild.jax.tracing import CustomCall
from rtcbuild.runtime.errors import ArgumentError, BundleError
from rtcbuild.runtime.gradients import gradient_of
from rtcbuild.runtime.kernel import Kernel


class JaxFunction:
    """It takes the kernel's arguments. It returns the outputs, and then a new value for each `inout`."""

    def __init__(self, kernel: Kernel, group: str | None = None) -> None:
        self._kernel = kernel
        self._group = group or independent_group(kernel)
        self._gradient = gradient_of(kernel)
        self._custom_call = CustomCall(kernel)
        self.__name__ = self.__qualname__ = kernel.name
        self.__doc__, self.__signature__ = kernel.__doc__, kernel.__signature__
        slots = kernel._call.slots
        self._returned = [slot["name"] for role in ("out", "inout") for slot in slots if slot.get("role") == role]
        batchable = with_batching(self._trace, kernel, self._group)
        differentiable = with_gradient(batchable, kernel.name, self._gradient, lambda **given: self._backward(**given))

        def whole(statics: Statics, arrays: Arrays) -> Arrays:
            if not self._returned:  # It is run for its effect, which JAX's custom rules refuse or lose.
                return self._trace(statics, jax.lax.stop_gradient(arrays))
            # Outside the gradient's rule, so that JAX sums the gradient of what the devices share.
            return differentiable(statics, _varying_like(arrays, arrays))

        whole.__name__ = kernel.name
        self._jitted = jax.jit(whole, static_argnums=0)  # So that a call outside `jit` is traced only once.

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._kernel._opened.is_closed():
            raise BundleError(f"{self.__name__}(): its bundle is closed; load and register it again")
        try:
            arrays, statics = sort_arguments(self._kernel, args, kwargs)
        except ArgumentError as error:
            raise ArgumentError(f"{self.__name__}(): {error}") from None
        results = self._jitted(statics, arrays)
        returned = tuple(map(results.get, self._returned))
        return returned if len(returned) > 1 else returned[0] if returned else None

    def select(self, /, *, arch: str | None = None, **axes: object) -> JaxFunction:
        """Return this function with some axes pinned, or with only the images of the target `arch`."""
        return JaxFunction(self._kernel.select(arch=arch, **axes))

    def __repr__(self) -> str:
        return f"<JAX function of {self._kernel!r}>"

    def _trace(self, statics: Statics, arrays: Arrays) -> Arrays:
        return _varying_like(self._custom_call.trace(statics, arrays), arrays)

    @cached_property
    def _backward(self) -> JaxFunction:
        """Items that are independent have independent gradients."""
        assert self._gradient is not None
        return JaxFunction(self._gradient.kernel, self._group)


def _varying_like(arrays: Arrays, models: Arrays) -> Arrays:
    """Inside `shard_map`, say that the arrays differ along each axis of the mesh along which a model does."""
    axes = frozenset[Any]().union(*map(_varying_axes, models.values()))
    marked = dict(arrays)
    for name, array in arrays.items():
        if lacking := tuple(sorted(axes - _varying_axes(array), key=str)):
            has_cast = hasattr(jax.lax, "pcast")  # Older versions of JAX have only pvary.
            marked[name] = jax.lax.pcast(array, lacking, to="varying") if has_cast else jax.lax.pvary(array, lacking)
    return marked


def _varying_axes(array: Any) -> frozenset[Any]:
    kind = jax.typeof(array)
    return frozenset(kind.manual_axis_type.varying if hasattr(kind, "manual_axis_type") else kind.vma)
