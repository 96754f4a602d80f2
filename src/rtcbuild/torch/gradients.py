"""A spec's `backward` as an operator's formula for autograd."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

import torch

from rtcbuild.runtime.errors import ArgumentError
from rtcbuild.runtime.gradients import Gradient
from rtcbuild.runtime.libraries import torch_library
from rtcbuild.torch.schema import Schema

_PLAIN = {torch.Tensor, type(None)}


class _Route(NamedTuple):
    """Where a backward pass's values go, for one set of inputs that need a gradient."""

    asked: dict[str, bool]  # The optional gradients.
    sources: list[tuple[str, int]]  # A keyword, and its place among the saved tensors and then the outputs' gradients.
    wanted: list[tuple[int, int]]  # An input's place, and that of its gradient among the results.


class Formula:
    """`run_backward` takes the keywords of the gradient's kernel, and calls it as an operator."""

    def __init__(self, kernel: str, schema: Schema, gradient: Gradient, run_backward: Callable[[Any], Any]) -> None:
        self._kernel, self._schema, self._gradient, self._run_backward = kernel, schema, gradient, run_backward
        self._constant = [name for name in schema.returned if name not in gradient.outputs]
        self._routes: dict[tuple[bool, ...], _Route] = {}

    def attach(self, defined: Any, launch: Callable[..., Any]) -> Callable[..., Any]:
        """Give it to what `custom_op` returned. Returns the shortcut's way to launch a call and record it."""
        remember, backward, library = self._remember, self._backward, torch_library()
        formula = partial(backward, self._run_backward)
        defined.register_autograd(formula, setup_context=remember)
        kernel, as_operator, is_grad_enabled = self._gradient.kernel, self._run_backward, torch.is_grad_enabled

        def run_plainly(keywords: Mapping[str, Any]) -> Any:
            try:
                return kernel(**keywords)
            except ArgumentError:  # Such as a broadcast gradient, or a wrapper of vmap.
                pass
            return as_operator(keywords)

        def forward(context: Any, *args: Any) -> Any:
            inputs, keywords = args[:-1], args[-1]
            output = launch(*inputs, **keywords)
            remember(context, inputs, output, keywords)
            return output

        def reverse(context: Any, *grads: Any) -> Any:
            is_plain = not is_grad_enabled() and _PLAIN.issuperset(map(type, grads))
            return backward(run_plainly if is_plain else as_operator, context, *grads)

        methods = {"forward": forward, "backward": reverse}
        static = {name: staticmethod(library.uncompiled(method)) for name, method in methods.items()}
        apply = type(self._kernel, (torch.autograd.Function,), static).apply  # type: ignore[attr-defined]

        def recorded(args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
            # The user's own register_autograd replaces the spec's.
            if getattr(defined, "_backward_fn", None) is not formula or library.may_have_tangents():
                return NotImplemented
            return apply(*args, keywords)

        kept: Callable[..., Any] = library.uncompiled(recorded)
        return kept

    def _remember(self, ctx: Any, inputs: Sequence[Any], output: Any, keyword_only_inputs: Any = None) -> None:
        schema, gradient = self._schema, self._gradient
        call = schema.defaults.copy()
        call.update(zip(schema.names, inputs, strict=False))
        if keyword_only_inputs:
            call.update(keyword_only_inputs)
        if schema.converters:
            call = schema.named((), call, dense=False)
        if len(schema.returned) > 1:
            call.update(zip(schema.returned, output, strict=True))
        else:
            call[schema.returned[0]] = output
        ctx.save_for_backward(*map(call.get, gradient.saved))
        ctx.kept = gradient.values(call), [getattr(value, "shape", None) for value in inputs]
        if self._constant:
            ctx.mark_non_differentiable(*(call[name] for name in self._constant if call[name] is not None))

    def _backward(self, run: Callable[[Any], Any], ctx: Any, *grads: Any) -> tuple[Any, ...]:
        needs, (values, shapes) = ctx.needs_input_grad, ctx.kept
        asked, sources, wanted = self._routes.get(needs) or self._routes.setdefault(needs, self._route(needs))
        keywords, tensors = values | asked, ctx.saved_tensors + grads
        for keyword, source in sources:
            keywords[keyword] = tensors[source]
        found = run(keywords)
        results: list[Any] = [None] * len(needs)
        for place, position in wanted:
            # Only a starred group can have changed, by becoming one dimension.
            result, shape = found[position] if type(found) is tuple else found, shapes[place]
            results[place] = result if result.dim() == len(shape) else result.reshape(shape)
        return tuple(results)

    def _route(self, needs: Sequence[bool]) -> _Route:
        schema, gradient = self._schema, self._gradient
        wanted = {name: place for place, name in enumerate(schema.names[: len(needs)]) if needs[place]}
        for name in wanted:
            if name not in gradient.inputs:
                raise ArgumentError(
                    f"{self._kernel}(): '{name}' requires grad, and the spec's `backward` gives none for it; "
                    "add it to `gives`, or pass .detach()"
                )
        # Each tensor's number stands in for it.
        saved = {name: number for number, name in enumerate(gradient.saved)}
        grads = {name: number for number, name in enumerate(schema.returned, len(saved))}
        keywords = gradient.arguments({}, saved, grads, wanted)
        return _Route(
            {keyword: True for keyword, value in keywords.items() if value is True},
            [(keyword, value) for keyword, value in keywords.items() if value is not True],
            [(place, gradient.inputs.index(name)) for name, place in wanted.items()],
        )


def refusal(kernel: str, order: int) -> Callable[..., NoReturn]:
    """Return the formula for an operator that is a kernel's derivative of that order, and its last."""

    def backward(*_: object) -> NoReturn:
        if order > 1:
            raise RuntimeError(f"{kernel}() has no third derivative, and a spec cannot give one")
        raise RuntimeError(f"{kernel}() has no second derivative; give its backward kernel a `backward` of its own")

    return backward
