"""The JSON description of a call, which the launcher reads its arguments by. docs/bundle-format.md has its fields."""

from __future__ import annotations

from typing import Any

from rtcbuild.lower.interface import Interface, Slot, is_open, keys_of
from rtcbuild.spec.model import Array


def shape_text(array: Array) -> str:
    return "[...]" if array.dims is None else f"[{', '.join(_dims(array))}]"


def describe_call(interface: Interface, select: str) -> dict[str, Any]:
    return {
        "signature": _signature(interface),
        "slots": [_slot(interface, slot) for slot in interface.slots],
        "positional": interface.positional,
        "extents": interface.extents,
        "select": select,
    }


def _dims(array: Array) -> list[str]:
    return ["*" * dim.starred + dim.size.text for dim in array.dims or ()]


def _slot(interface: Interface, slot: Slot) -> dict[str, Any]:
    """Describe a slot. What is false or does not apply is left out."""
    described: dict[str, Any] = {"name": slot.name, "kind": slot.kind}
    flags = {"required": slot.required}
    if slot.kind == "array":
        array = interface.arrays[slot.name]
        described.update(role=array.role, dtype=array.dtype.text, dims=None if array.dims is None else _dims(array))
        flags.update(optional=array.optional, strided=array.strided)
    elif slot.kind == "scalar":
        described["dtype"] = interface.scalars[slot.name].dtype.text
    elif slot.kind == "axis":
        flags["open"] = is_open(interface.axes[slot.name])
        if not flags["open"]:
            described["keys"] = keys_of(interface.axes[slot.name])
    if slot.default is not None:
        described["default"] = repr(slot.default)  # JSON has no complex numbers and no infinity.
    return {**described, **{flag: True for flag, holds in flags.items() if holds}}


def _signature(interface: Interface) -> str:
    positional = [_parameter(interface, slot) for slot in interface.slots[: interface.positional]]
    keywords = [
        _parameter(interface, slot)
        for slot in interface.slots[interface.positional :]
        if slot.kind == "array" or slot.required
    ]
    if interface.kernel.launch is None:
        keywords += ["grid", "block"]
    outputs = [array.name for array in interface.outputs]
    returned = outputs[0] if len(outputs) == 1 else f"({', '.join(outputs)})" if outputs else "None"
    return f"{interface.kernel.name}({', '.join([*positional, *['*'] * bool(keywords), *keywords])}) -> {returned}"


def _parameter(interface: Interface, slot: Slot) -> str:
    if slot.kind == "array":
        array = interface.arrays[slot.name]
        words = [array.role, *["optional"] * array.optional, *["strided"] * array.strided]
        kind = f"{' '.join(words)} {array.dtype.text}{shape_text(array)}"
    elif slot.kind == "axis":
        labels = interface.axes[slot.name].labels
        kind = " | ".join([*map(repr, labels[:12]), *["..."] * (len(labels) > 12)])
    elif slot.name in interface.scalars:
        kind = interface.scalars[slot.name].dtype.text
    else:
        kind = "int64" if slot.kind == "size" else "struct"
    return f"{slot.name}: {kind}" + ("" if slot.required else f" = {slot.default}")
