"""A plain call that only an operator can serve: under torch.compile or torch.export, or with a gradient to record."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from rtcbuild.runtime.errors import ArgumentError
from rtcbuild.runtime.kernel import Kernel
from rtcbuild.runtime.libraries import torch_library
from rtcbuild.runtime.tracing import LIVE
from rtcbuild.torch.operator import Operator

# A graph may run at any time, so these stay.
_operators: dict[object, Operator] = {}
_defining = threading.Lock()


def call_in_graph(key: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Stands for a plain call in Dynamo's graph. Dynamo runs it on fake tensors, as does the tracer that comes next."""
    kernel = LIVE[key]()
    if not torch_library().is_faking():
        return kernel(*args, **kwargs)
    try:
        if len(args) > kernel._call.positional or not kwargs.keys().isdisjoint(kernel._call.names[: len(args)]):
            raise ArgumentError(f"{kernel.name}(): the call is {kernel._call.signature}")
        return call_as_operator(kernel, {**dict(zip(kernel._call.names, args, strict=False)), **kwargs})
    except ArgumentError as error:
        # This class makes Dynamo leave the call out of its graph. It then runs, or is refused, as it does anywhere.
        raise NotImplementedError(str(error)) from None


def call_as_operator(kernel: Kernel, arguments: Mapping[str, Any]) -> Any:
    given = {name: value for name, value in arguments.items() if value is not None}
    tensors = {name: value for name, value in given.items() if isinstance(value, torch.Tensor)}
    if not tensors:
        raise ArgumentError(f"{kernel.name}(): a call without tensors returns none; use rtcbuild.torch.register")
    slots = {name: slot for call in kernel._alternatives for name, slot in call.by_name.items()}
    passed = frozenset(name for name in tensors if slots.get(name, {}).get("role") == "out")
    operator = _operator_for(kernel, passed)
    needs_grad = [name for name, tensor in tensors.items() if tensor.requires_grad and torch.is_grad_enabled()]
    if needs_grad and not operator.has_gradient:
        raise ArgumentError(
            f"{kernel.name}(): '{needs_grad[0]}' requires grad, and only a call that writes to no argument, of a "
            "kernel with a `backward`, has a gradient; call it under torch.no_grad(), or pass .detach()"
        )
    for name, value in given.items():
        if why := operator.schema.why_not(name, value):
            raise ArgumentError(f"{kernel.name}(): torch traces or records this call, and {why}")
    if lacking := [one.name for one in operator.schema.arguments if one.required and one.name not in given]:
        raise ArgumentError(f"{kernel.name}(): '{lacking[0]}' is missing. The call is {kernel._call.signature}")
    return operator.call(given)


def _operator_for(kernel: Kernel, passed: frozenset[str]) -> Operator:
    opened = kernel._opened
    key = (opened, kernel.name, repr(kernel._pins), kernel._arch, passed)
    with _defining:
        if key not in _operators:
            # Torch's caches on disk know an operator by its name alone, so that says all that shapes its calls.
            content = os.urandom(8).hex() if opened.compiles else f"{opened.checksum:x}"
            parts = [kernel.name, *(f"{axis}_{label!r}" for axis, label in kernel._pins.items()), *sorted(passed)]
            namespace, name = f"rtcbuild_{content}", re.sub(r"\W+", "_", "_".join(parts), flags=re.ASCII)
            while hasattr(getattr(torch.ops, namespace), name):
                name += "_"
            operator = Operator(kernel, passed, complete=True)
            operator.define(f"{namespace}::{name}")
            _operators[key] = operator
        return _operators[key]
