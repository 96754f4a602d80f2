"""Gives a call its rule for `vmap`: one launch where the spec says that the items are independent, and else a loop."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax
from jax.custom_batching import custom_vmap

from rtcbuild.jax.arguments import Arrays, Statics
from rtcbuild.runtime.errors import ArgumentError, LaunchError
from rtcbuild.runtime.kernel import Kernel

Trace = Callable[[Statics, Arrays], Arrays]


def independent_group(kernel: Kernel) -> str | None:
    """Return the starred group that the spec calls `independent`. Of a `one_of`, every member must."""
    groups = {call.record.call.get("independent") for call in kernel._alternatives}
    return groups.pop() if len(groups) == 1 else None


def with_batching(trace: Trace, kernel: Kernel, group: str | None) -> Trace:
    slots = [slot for call in kernel._alternatives for slot in call.slots if slot["kind"] == "array"]
    others = {slot["name"] for slot in slots if not group or (slot["dims"] or [""])[0] != f"*{group}"}
    grouped = {slot["name"] for slot in slots} - others  # A new first dimension of these joins the group.

    def batchable(statics: Statics, arrays: Arrays) -> Arrays:
        call = custom_vmap(lambda arrays: trace(statics, arrays))

        def batched(size: int, is_mapped: list[Mapping[str, bool]], arrays: Arrays) -> tuple[Arrays, dict[str, bool]]:
            mapped = {name: array for name, array in arrays.items() if is_mapped[0][name]}
            results = None
            if grouped.issuperset(mapped):
                whole = Statics({name: value for name, value in statics.items() if name != group})
                results = _in_one_launch(lambda all_: batchable(whole, all_), arrays, mapped, grouped, size)
            if results is None:
                results = jax.lax.map(lambda item: batchable(statics, {**arrays, **item}), mapped)
            return results, dict.fromkeys(results, True)

        call.def_vmap(batched)
        results: Arrays = call(arrays)
        return results

    return batchable


def _in_one_launch(
    run: Callable[[Arrays], Arrays], arrays: Arrays, mapped: Collection[str], grouped: Collection[str], size: int
) -> Arrays | None:
    def whole(name: str, array: Any) -> Any:
        return jax.lax.broadcast(array, [size]) if name in grouped and name not in mapped else array

    def run_whole(arrays: Arrays) -> Arrays:
        return run({name: whole(name, array) for name, array in arrays.items()})

    try:
        results = jax.eval_shape(run_whole, arrays)
    except (ArgumentError, LaunchError):  # The items together are beyond a limit that each one keeps.
        return None
    # A result outside the group, such as the gradient of a weight, would be one for all the items.
    return run_whole(arrays) if results and all(name in grouped for name in results) else None
