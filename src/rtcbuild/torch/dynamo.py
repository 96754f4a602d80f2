"""A plain call as Dynamo, the front of torch.compile, sees it. Importing this imports all of torch's compiler."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from rtcbuild.runtime.errors import ArgumentError
from rtcbuild.runtime.kernel import LIVE
from rtcbuild.runtime.libraries import torch_library
from rtcbuild.torch.plain import call_as_operator

# Dynamo would pass a NumPy array on as a tensor, so a call that has one stays out of the graph.
_KINDS = (torch.Tensor, int, float, complex, str, bytes, tuple, list, torch.dtype, type(None))


def fits_in_graph(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> bool:
    return all(isinstance(value, _KINDS) for value in (*args, *kwargs.values()))


def add_to_graph(key: str, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    return _call_in_graph(key, [_held(value) for value in args], {name: _held(v) for name, v in kwargs.items()})


def _held(value: Any) -> Any:
    """A graph cannot hold bytes."""
    return {"hex": _as_text(value)} if isinstance(value, bytes) else value


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _as_text(value: bytes) -> str:
    return value.hex()


def _restored(value: Any) -> Any:
    return bytes.fromhex(value["hex"]) if isinstance(value, dict) else value


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _call_in_graph(key: str, held: list[Any], held_keywords: Mapping[str, Any]) -> Any:
    """Dynamo does not look inside. It runs this on fake tensors, as does the tracer that comes after it."""
    kernel, args = LIVE[key](), list(map(_restored, held))
    kwargs = {name: _restored(value) for name, value in held_keywords.items()}
    if not torch_library().is_faking():
        return kernel(*args, **kwargs)
    try:
        if len(args) > kernel._call.positional or not kwargs.keys().isdisjoint(kernel._call.names[: len(args)]):
            raise ArgumentError(f"{kernel.name}(): the call is {kernel._call.signature}")
        return call_as_operator(kernel, {**dict(zip(kernel._call.names, args, strict=False)), **kwargs})
    except (ArgumentError, RuntimeError) as error:
        if type(error).__module__.startswith("torch._dynamo"):  # Such as its own wish to start again.
            raise
        # This class makes Dynamo leave the call out of its graph. It then runs, or is refused, as it does anywhere.
        raise NotImplementedError(str(error)) from None
