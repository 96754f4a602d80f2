"""A spec's `backward` as an operator's formula for autograd."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import torch

from rtcbuild.runtime.errors import ArgumentError
from rtcbuild.runtime.gradients import Gradient
from rtcbuild.runtime.libraries import torch_library
from rtcbuild.torch.schema import Schema


class Formula:
    """`run_backward` takes the keywords of the gradient's kernel, and calls it as an operator."""

    def __init__(self, kernel: str, schema: Schema, gradient: Gradient, run_backward: Callable[[Any], Any]) -> None:
        self._kernel, self._schema, self._gradient, self._run_backward = kernel, schema, gradient, run_backward
        self._constant = [name for name in schema.returned if name not in gradient.outputs]

    def attach(self, defined: Any, launch: Callable[..., Any]) -> Callable[..., Any]:
        """Give it to what `custom_op` returned. Returns the shortcut's way to launch a call and record it."""
        remember, backward, library = self._remember, self._backward, torch_library()
        defined.register_autograd(backward, setup_context=remember)

        def forward(context: Any, *args: Any) -> Any:
            *inputs, keywords = args
            output = launch(*inputs, **keywords)
            remember(context, inputs, output, keywords)
            return output

        methods = {"forward": forward, "backward": lambda context, *grads: backward(context, *grads)}
        methods = {name: staticmethod(library.uncompiled(method)) for name, method in methods.items()}
        apply = type(self._kernel, (torch.autograd.Function,), methods).apply  # type: ignore[attr-defined]

        def recorded(args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
            # The user's own register_autograd replaces the spec's.
            if getattr(defined, "_backward_fn", None) is not backward or library.may_have_tangents():
                return NotImplemented
            return apply(*args, keywords)

        kept: Callable[..., Any] = library.uncompiled(recorded)
        return kept

    def _remember(self, ctx: Any, inputs: Sequence[Any], output: Any, keyword_only_inputs: Any = None) -> None:
        schema, gradient = self._schema, self._gradient
        call = {**schema.defaults, **schema.named(inputs, keyword_only_inputs or {}, dense=False)}
        call.update(zip(schema.returned, output if len(schema.returned) > 1 else [output], strict=True))
        ctx.save_for_backward(*map(call.get, gradient.saved))
        ctx.kept_values = gradient.values(call)
        ctx.input_shapes = [value.shape if isinstance(value, torch.Tensor) else None for value in inputs]
        if self._constant:
            ctx.mark_non_differentiable(*(call[name] for name in self._constant if call[name] is not None))

    def _backward(self, ctx: Any, *grads: Any) -> tuple[Any, ...]:
        schema, gradient, needs = self._schema, self._gradient, ctx.needs_input_grad
        wanted = {name: place for place, name in enumerate(schema.names[: len(needs)]) if needs[place]}
        for name in wanted:
            if name not in gradient.inputs:
                raise ArgumentError(
                    f"{self._kernel}(): '{name}' requires grad, and the spec's `backward` gives none for it; "
                    "add it to `gives`, or pass .detach()"
                )
        saved = dict(zip(gradient.saved, ctx.saved_tensors, strict=True))
        by_output = dict(zip(schema.returned, grads, strict=True))
        found = gradient.results(self._run_backward(gradient.arguments(ctx.kept_values, saved, by_output, wanted)))
        results: list[Any] = [None] * len(needs)
        for name, place in wanted.items():
            result, shape = found[name], ctx.input_shapes[place]
            results[place] = result if result.dim() == len(shape) == 1 else result.reshape(shape)
        return tuple(results)


def refusal(kernel: str, order: int) -> Callable[..., NoReturn]:
    """Return the formula for an operator that is a kernel's derivative of that order, and its last."""

    def backward(*_: object) -> NoReturn:
        if order > 1:
            raise RuntimeError(f"{kernel}() has no third derivative, and a spec cannot give one")
        raise RuntimeError(f"{kernel}() has no second derivative; give its backward kernel a `backward` of its own")

    return backward
