"""Takes an operator's usual call from the dispatcher to the launcher in one step.

`custom_op` enters Python once for autograd and again for the device, each time through wrappers, which together cost
more than a launch. All that is unusual about a call shows in its dispatch keys, and such a call goes the long way.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from rtcbuild.runtime.extension import IS_BUILT, launcher
from rtcbuild.runtime.kernel import Kernel
from rtcbuild.runtime.libraries import torch_library

Function = Callable[..., Any]
EVERY_DEVICE = "CompositeExplicitAutograd"


def with_shortcut(
    long_way: Function, name: str, device: str, launch: Function, recorded: Function | None, kernel: Kernel | None
) -> Function:
    """Return the operator's function for a device's autograd key.

    `recorded` is `launch` with the call put in autograd's graph. It returns NotImplemented to go the long way.
    `kernel` is given if it takes the operator's values as they are.
    """
    try:
        key, keys_of = torch._C._dispatch_key_parse, torch._C.DispatchKeySet
        reading = keys_of(key(device)) | keys_of(key(f"Autograd{device}"))
        writing = reading | keys_of(key("ADInplaceOrView"))  # The launcher counts writes itself.
        identify = getattr(keys_of, "raw_repr", repr)  # The sets themselves do not compare in torch 2.4.
        usual = (identify(reading), identify(writing))
        # A user may give the operator another kernel at any time.
        registered = torch.library._impls
        replacements = [f"{name.replace('::', '/')}/{where}" for where in (device, EVERY_DEVICE)]
    except (AttributeError, TypeError, RuntimeError):
        return long_way
    is_grad_enabled, tensor, is_own = torch.is_grad_enabled, torch.Tensor, set(replacements).isdisjoint

    def enter(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        if identify(keys) in usual and is_own(registered):
            for value in args:
                if isinstance(value, tensor) and value.requires_grad and is_grad_enabled():
                    break
            else:
                return launch(*args, **kwargs)
            if recorded and (result := recorded(args, kwargs)) is not NotImplemented:
                return result
        return long_way(keys, *args, **kwargs)

    kept: Function = torch_library().uncompiled(enter)
    if kernel is not None and IS_BUILT:
        kept = launcher.operator_entry(kernel, kept, tensor, identify, usual, registered, *replacements)
    return kept
