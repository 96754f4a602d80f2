"""Closes the ways in which torch would go wrong, in silence, around an operator made by `custom_op`."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch

from rtcbuild.runtime.errors import ArgumentError
from rtcbuild.runtime.libraries import torch_library
from rtcbuild.torch.schema import SchemaArgument


def guard(defined: Any, name: str, arguments: Sequence[SchemaArgument], returned: int) -> Callable[..., Any]:
    """Return the function for the autograd keys.

    `defined` is what `custom_op` returned. Its library lives until the name is defined again.
    """
    namespace, _, kernel = name.partition("::")
    operator = getattr(getattr(torch.ops, namespace), kernel).default
    written = [position for position, argument in enumerate(arguments) if argument.mutated]
    if any(not arguments[position].required for position in written):
        _count_writes(defined, operator, name, written)
    if written:  # Torch 2.4's graphs do not see in a schema that a write is an effect.
        torch.fx.node.has_side_effect(operator)
    if not (written or returned):
        _keep_in_graphs(defined, operator, kernel)
    return _checking_autograd(_autograd_of(defined, operator), kernel, [one.name for one in arguments], written)


def _autograd_of(defined: Any, operator: Any) -> Callable[..., Any]:
    """Return what torch itself does for the operator at the autograd key. The private way is the quicker."""
    make = getattr(getattr(torch._library, "autograd", None), "make_autograd_impl", None)
    found: Callable[..., Any] = (
        make(operator, defined) if make else torch.library.get_kernel(operator, "AutogradCUDA").call_boxed
    )
    return found


def _checking_autograd(
    autograd: Callable[..., Any], kernel: str, names: Sequence[str], written: Sequence[int]
) -> Callable[..., Any]:
    library = torch_library()

    def checked(keys: object, /, *args: Any, **kwargs: Any) -> Any:
        if library.may_have_tangents():
            for name, value in zip(names, args, strict=False):
                if isinstance(value, torch.Tensor) and library.has_tangent(value):
                    raise ArgumentError(
                        f"{kernel}(): '{name}' has a forward-mode tangent, which an operator would lose; pass "
                        ".detach(), or call the kernel in a torch.autograd.Function that has a jvp"
                    )
        if written and torch.is_grad_enabled():
            sources = [value for value in args if isinstance(value, torch.Tensor) and value.requires_grad]
            for position in written if sources else ():
                target = args[position] if position < len(args) else None
                if target is not None and (target.is_floating_point() or target.is_complex()):
                    what = f"{kernel}() wrote '{names[position]}' in place"
                    _Overwritten.apply(target, what, *(source for source in sources if source is not target))
        return autograd(keys, *args, **kwargs)

    return checked


class _Overwritten(torch.autograd.Function):  # type: ignore[misc]
    """Puts a kernel's write into a tensor's history, so that a backward pass that reaches it stops."""

    @staticmethod
    def forward(context: Any, target: Any, what: str, *_sources: Any) -> Any:
        context.mark_dirty(target)
        context.what = what
        return target

    @staticmethod
    def backward(context: Any, _gradient: Any) -> NoReturn:
        raise RuntimeError(
            f"{context.what}, and torch allows no gradient for such an operator; make that argument an `out`, "
            "or call the operator under torch.no_grad()"
        )


def _count_writes(defined: Any, operator: Any, name: str, written: Sequence[int]) -> None:
    """Replace torch's own counting of writes, which in 2.11 fails where the dispatcher left out a default."""
    library, later = torch_library(), torch._C._after_ADInplaceOrView_keyset

    def count(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        for position in written:
            if position < len(args) and args[position] is not None:
                library.mark_written(args[position])
        with torch._C._AutoDispatchBelowADInplaceOrView():
            return operator.redispatch(keys & later, *args, **kwargs)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Warning only once for all operators")  # That a kernel is replaced.
        defined._lib.m.impl(name, "ADInplaceOrView", count, True)


def _keep_in_graphs(defined: Any, operator: Any, kernel: str) -> None:
    """An operator that only reads does its work out of torch's sight, so each tracer would drop it as dead code."""
    torch.fx.node.has_side_effect(operator)
    if hasattr(defined, "register_effect"):
        defined.register_effect(torch._library.effects.EffectType.ORDERED)
    else:
        from torch._higher_order_ops import effects

        effects._register_effectful_op(operator, effects._EffectType.ORDERED)

    def refuse(*_: object, **__: object) -> NoReturn:
        raise ArgumentError(
            f"{kernel}(): torch.jit.trace drops an operator that writes no tensor; "
            "trace a plain call of the kernel, or use torch.compile or torch.export"
        )

    defined._lib.impl(kernel, refuse, "Tracer")
