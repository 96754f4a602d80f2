"""Gives a call its rule for `grad`, from the spec's `backward`. What has no gradient is an error, and never zero."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
from jax.custom_derivatives import SymbolicZero

from rtcbuild.jax.arguments import Arrays, Statics
from rtcbuild.jax.batching import Trace
from rtcbuild.runtime.errors import ArgumentError
from rtcbuild.runtime.gradients import Gradient


def with_gradient(trace: Trace, name: str, gradient: Gradient | None, backward: Callable[..., Any]) -> Trace:
    """`backward` calls the gradient's kernel."""

    def differentiable(statics: Statics, arrays: Arrays) -> Arrays:
        call = jax.custom_vjp(lambda arrays: trace(statics, arrays))
        types = {input_: jax.typeof(array) for input_, array in arrays.items()}

        def forward(primals: Arrays) -> tuple[Arrays, Any]:
            arrays = {input_: primal.value for input_, primal in primals.items()}
            results = call(arrays)
            every = {**arrays, **results}
            saved = {array: every.get(array) for array in gradient.saved} if gradient else {}
            values = _KeptValues(gradient.values({**statics, **every}) if gradient else {})
            # JAX remembers one structure of what is kept, for all choices of inputs to differentiate. So the choice
            # travels in the shapes of empty arrays. In the structure it would be stale, and a gradient would be lost.
            inexact = (input_ for input_, array in arrays.items() if _is_inexact(array))
            marks = {input_: jax.numpy.zeros((0, int(primals[input_].perturbed))) for input_ in inexact}
            return results, (saved, values, marks)

        def reverse(kept: tuple[Arrays, Statics, Arrays], cotangents: Arrays) -> tuple[Arrays]:
            saved, values, marks = kept
            wanted = [input_ for input_, mark in marks.items() if mark.shape[1]]
            used = [key for key, one in cotangents.items() if _is_inexact(one) and not isinstance(one, SymbolicZero)]
            found = {input_: SymbolicZero(types[input_]) if input_ in marks else None for input_ in types}
            if used and wanted:
                known = _checked(name, gradient, wanted, used)
                grads = {output: _as_array(cotangents[output]) for output in known.outputs if output in cotangents}
                given = known.results(backward(**known.arguments(values, saved, grads, wanted)))
                found.update((input_, _as_type(given[input_], types[input_])) for input_ in wanted)
            return (found,)

        call.defvjp(forward, reverse, symbolic_zeros=True)
        results: Arrays = call(arrays)
        return results

    return differentiable


@jax.tree_util.register_static
class _KeptValues(Statics):
    """What the forward pass keeps beside arrays."""


def _is_inexact(array: Any) -> bool:
    return bool(jax.numpy.issubdtype(array.dtype, jax.numpy.inexact))


def _as_array(cotangent: Any) -> Any:
    return jax.numpy.zeros(cotangent.shape, cotangent.dtype) if isinstance(cotangent, SymbolicZero) else cotangent


def _as_type(gradient: Any, kind: Any) -> Any:
    """On a mesh with explicit axes, an input's type also says how it is sharded."""
    return jax.lax.reshape(gradient, kind.shape, out_sharding=kind.sharding if any(kind.sharding.spec) else None)


def _checked(name: str, gradient: Gradient | None, inputs: list[str], outputs: list[str]) -> Gradient:
    if gradient is None and name.endswith(".backward.backward"):
        raise ArgumentError(f"{name.partition('.')[0]}() has no third derivative, and a spec cannot give one")
    if gradient is None and name.endswith(".backward"):
        problem = "has no second derivative; give the kernel that its `backward` runs a `backward` of its own"
        raise ArgumentError(f"{name.removesuffix('.backward')}() {problem}")
    if gradient is None:
        raise ArgumentError(f"{name}() has no gradient; give it a `backward` in the spec, or use jax.lax.stop_gradient")
    advice = "add that in the spec, or use jax.lax.stop_gradient on it"
    for lacking in (input_ for input_ in inputs if input_ not in gradient.inputs):
        raise ArgumentError(f"{name}(): its `backward` gives no gradient of '{lacking}'; {advice}")
    for lacking in (output for output in outputs if output not in gradient.outputs):
        raise ArgumentError(f"{name}(): its `backward` takes no gradient of '{lacking}'; {advice}")
    return gradient
