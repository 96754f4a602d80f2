"""What a framework needs to differentiate a kernel: what to keep from a call, and how to call its backward."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from rtcbuild.runtime import dtypes
from rtcbuild.runtime.errors import BundleError
from rtcbuild.runtime.kernel import Kernel, make_kernel


class Gradient:
    """A kernel's `backward`. Every name that it takes or gives is one of the forward call's.

    `kernel` is an internal operation, which is called, traced and refused like any other. `saved` are the inputs and
    outputs that it reads. `outputs` are those whose gradients it takes, so the rest are not differentiable. `inputs`
    are those whose gradients it gives; to differentiate with respect to another must be an error, never zero.
    """

    def __init__(self, forward: Kernel, stored: Mapping[str, Any]) -> None:
        self.kernel = make_kernel(forward._opened, stored["kernel"], {}, None)
        self.saved: tuple[str, ...] = tuple(stored["saved"])
        self.outputs: tuple[str, ...] = tuple(stored["grads"])
        self.inputs: tuple[str, ...] = tuple(stored["gives"])
        self._grads: Mapping[str, str] = dict(stored["grads"])
        self._gives: Mapping[str, str] = dict(stored["gives"])
        self._values: Mapping[str, Sequence[Sequence[Any]]] = dict(stored["values"])
        self._pins = forward._pins

    def values(self, call: Mapping[str, Any]) -> dict[str, Any]:
        """Return the scalars, sizes and labels to keep from a call, which is its arguments and outputs by name.

        Of an array, this reads only `shape` and `dtype`, and a size may be a tracer's symbol.
        """
        found = {}
        for name, sources in self._values.items():
            value = self._pins.get(name) if call.get(name) is None else call[name]
            for array, *cut in sources:
                if value is None and hasattr(call.get(array), "shape"):
                    given = call[array]
                    value = math.prod(given.shape[slice(*cut)]) if cut else dtypes.canonical(given.dtype)
            if value is not None:
                found[name] = value
        return found

    def arguments(
        self, values: Mapping[str, Any], saved: Mapping[str, Any], grads: Mapping[str, Any], wanted: Collection[str]
    ) -> dict[str, Any]:
        """Return the keywords for `kernel`. `grads` is by output, and `wanted` has inputs that the call was given."""
        slots = self.kernel._call.by_name
        arrays = {name: saved.get(name) for name in self.saved}
        arrays.update((slot, grads.get(output)) for output, slot in self._grads.items())
        asked = {slot: True for name, slot in self._gives.items() if name in wanted and slots[slot].get("optional")}
        return {**values, **{name: array for name, array in arrays.items() if array is not None}, **asked}

    def results(self, returned: Any) -> dict[str, Any]:
        """Return what `kernel` returned, by input. Each is None, or has its input's elements in order.

        Reshape each to its input's shape, since a starred group that nothing saved has is one dimension.
        """
        return dict(zip(self.inputs, returned if len(self.inputs) > 1 else [returned], strict=True))


def gradient_of(kernel: Kernel) -> Gradient | None:
    stored = kernel._call.record.call.get("backward")
    try:
        return None if stored is None else Gradient(kernel, stored)
    except (TypeError, ValueError, LookupError) as error:
        raise BundleError(f"the backward of {kernel.name!r} is malformed ({error}); build the bundle again") from None
