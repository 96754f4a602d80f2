"""A kernel's parameters as a static signature must state them: for a typed module, or an operator's schema."""

from __future__ import annotations

from rtcbuild.runtime import dtypes
from rtcbuild.runtime.calls import default_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from rtcbuild.runtime.calls import Call
    from rtcbuild.runtime.kernel import Kernel
    from rtcbuild.runtime.records import Label

_NUMBERS = ("bool", "integer", "real", "number")
_KINDS = {"bool": "bool", "int": "integer", "uint": "integer", "float": "real", "complex": "number"}


class Parameter:
    """One parameter of a call. Of a `one_of`, it takes what any alternative takes.

    `kind` is "array", "struct", "bool", "integer", "real", "number", "sizes" (of a grid or a block), or that of an
    axis: "dtype", "param" or "tune". `stand_ins` are the arrays that give a required value if they are passed.
    """

    def __init__(self, call: Call, slot: Mapping[str, Any], positional: bool) -> None:
        axes = {axis.name: axis for axis in call.record.axes}
        self.name: str = slot["name"]
        self.slot, self.positional = slot, positional
        self.role: str | None = slot.get("role")
        self.required = bool(slot.get("required"))
        self.default = default_of(dict(slot))
        self.kind: str = "integer" if slot["kind"] == "size" else slot["kind"]
        self.labels: list[Label] = []
        self.dtypes: list[str] = []
        self.stand_ins = [array["name"] for array in call.slots if self.required and gives(array, self.name)]
        if self.kind == "axis":
            axis = axes[self.name]
            self.kind, self.labels, self.dtypes = axis.kind, list(axis.labels), list(axis.dtypes)
        elif self.kind == "scalar":
            text, _, suffix = slot["dtype"].partition(".")
            possible = axes[text].dtypes if text in axes else [text if text in dtypes.SIZES else "complex128"]
            kinds = {"integer" if suffix and name == "bool" else _kind_of(name) for name in possible}
            self.kind = _covering(kinds)

    def widen(self, other: Parameter) -> None:
        self.required &= other.required
        self.stand_ins += other.stand_ins
        for position, label in enumerate(other.labels):
            if repr(label) not in map(repr, self.labels):
                self.labels.append(label)
                self.dtypes += other.dtypes[position : position + 1]
        if self.kind in _NUMBERS and other.kind in _NUMBERS:
            self.kind = _covering({self.kind, other.kind})


def parameters_of(kernel: Kernel) -> list[Parameter]:
    """Return the parameters in order, with `grid` and `block` only where the spec leaves them to the caller."""
    alternatives = [_own_parameters(call) for call in kernel._alternatives]
    merged: dict[str, Parameter] = {}
    for parameter in (parameter for own in alternatives for parameter in own.values()):
        if merged.setdefault(parameter.name, parameter) is not parameter:
            merged[parameter.name].widen(parameter)
    for name, parameter in merged.items():
        parameter.required &= all(name in own for own in alternatives)
    return list(merged.values())


def gives(array: Mapping[str, Any], name: str) -> bool:
    """Say whether a slot is an array whose dtype, or one of whose sizes, is that name."""
    dims: Sequence[str] = array.get("dims") or ()
    return array["kind"] == "array" and (array["dtype"] == name or name in dims or f"*{name}" in dims)


def _own_parameters(call: Call) -> dict[str, Parameter]:
    needs = [{"name": name, "kind": "sizes", "required": True} for name in call.record.call.get("needs", ())]
    return {
        slot["name"]: Parameter(call, slot, position < call.positional)
        for position, slot in enumerate([*call.slots, *needs])
        if slot["kind"] != "scratch"
    }


def _covering(kinds: set[str]) -> str:
    """An integer must not be turned into a float on its way, so a mixture is any number."""
    return next(iter(kinds)) if len(kinds) == 1 else "number"


def _kind_of(dtype: str) -> str:
    return _KINDS[dtypes.TYPES[dtype].kind]
