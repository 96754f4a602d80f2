"""Reads the record of an operation: a kernel with `steps`. docs/bundle-format.md describes it."""

from __future__ import annotations

from rtcbuild.runtime.errors import BundleError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from typing import Any

    from rtcbuild.runtime.records import KernelRecord, Label, OpenBundle

MAX_NESTING, MAX_STEPS_IN_ALL = 8, 256  # As in core/core.h.


def sequences_of(record: KernelRecord) -> Iterator[tuple[dict[str, Label], Mapping[str, Any]]]:
    """Yield each variant's labels, and its program and steps."""
    order = sorted(record.axes, key=lambda axis: axis.kind == "tune")
    for number, used in zip(record.steps["variants"], record.steps["uses"], strict=True):
        labels = {}
        for axis in reversed(order):
            number, position = divmod(number, len(axis.labels))
            labels[axis.name] = axis.labels[position]
        yield {axis.name: labels[axis.name] for axis in record.axes}, record.steps["sequences"][used]


def check_step(operation: KernelRecord, step: KernelRecord | None) -> KernelRecord:
    """Return the record of a kernel that a step names. It must be less deep, so that no walk goes round."""
    if step is None or step.one_of or step.steps.get("depth", 0) >= operation.steps["depth"]:
        raise BundleError(f"in kernel {operation.name!r}, a step is malformed; build the bundle again")
    return step


def kernels_with_code(opened: OpenBundle, name: str) -> list[str]:
    """Return each kernel with code of its own that a name can run, once."""
    found: dict[str, None] = {}
    seen = {name}
    waiting = [name]
    for one in waiting:
        for record in opened.records(one)[1:]:
            if not record.steps:
                found[record.name] = None
            waiting += (new := [other for other in record.runs if other not in seen])
            seen.update(new)
    return list(found)
