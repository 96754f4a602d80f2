"""Works out each kernel's C function: its name, its parameters and their types, and its options."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rtcbuild.bundles.contents import Contents, StoredKernel
from rtcbuild.export.c_text import Names, identifier
from rtcbuild.lower.assembler import OPS
from rtcbuild.runtime import dtypes
from rtcbuild.runtime.programs import Call
from rtcbuild.runtime.records import AxisRecord
from rtcbuild.runtime.variants import members_of
from rtcbuild.spec.model import Label

# How the launcher is given a value of each C type. Any other type is an enum.
_GIVEN = {
    "rtcbuild_array": ".array = &{}",
    "rtcbuild_bytes": ".bytes = {}",
    "rtcbuild_number": ".number = {}",
    "double": ".number = rtcbuild_real({})",
    "uint64_t": ".number = rtcbuild_uint({})",
}
_FIXED_NAMES = ("stream", "options", "device", "grid", "block", "shared")


@dataclass(frozen=True)
class Argument:
    """`name` is the spec's and `c_name` the header's. What is not `required` is a field of the options."""

    name: str
    c_name: str
    kind: str  # A stored_kind of c_parts/host.h, less its TAKES_.
    ctype: str
    required: bool
    note: str = ""
    spellings: Sequence[str] = ()  # The repr of what each value of an enum stands for, from 1.
    enumerators: Sequence[str] = ()  # Where the header declares that enum.

    @property
    def is_output(self) -> bool:
        return self.kind in ("OUTPUT", "OPTIONAL_OUTPUT")

    def given(self, value: str) -> str:
        """Return the initializer of an rtcb_given that holds this C expression."""
        if self.kind == "LABEL" and not self.required:
            return f".number = {value} ? rtcbuild_int({value}) : (rtcbuild_number){{0}}"
        return _GIVEN.get(self.ctype, ".number = rtcbuild_int({})").format(value)

    def values(self, axis: AxisRecord) -> list[int]:
        """Return what stands in C for each label of one member's axis."""
        if self.ctype == "rtcbuild_dtype":
            return [dtypes.CODES[name] + 1 for name in axis.dtypes]
        if self.enumerators:
            return [self.spellings.index(repr(label)) + 1 for label in axis.labels]
        return [int(label) for label in axis.labels]


@dataclass(frozen=True)
class Function:
    """`shapes` names the function that describes the outputs, if there are any."""

    kernel: StoredKernel
    members: Sequence[StoredKernel]
    name: str
    options: str
    shapes: str | None
    arguments: Sequence[Argument]

    @property
    def parameters(self) -> list[Argument]:
        return [argument for argument in self.arguments if argument.required]

    @property
    def fields(self) -> list[Argument]:
        return [argument for argument in self.arguments if not argument.required]


def functions_of(contents: Contents, prefix: str, names: Names) -> list[Function]:
    """`names` has the file's identifiers. Kernels get the first pick, then what is named after them, then arguments."""
    own = {name: names.add(f"{prefix}_{name}") for name in contents.kernels}
    functions = []
    for name, kernel in contents.kernels.items():
        members = [contents.kernels[record.name] for record in members_of(contents.file, name)]
        stem = f"{prefix}_{name}"
        options = names.add(f"{stem}_options")
        arguments = list(_arguments(members, stem, names))
        shapes = names.add(f"{stem}_shapes") if any(argument.is_output for argument in arguments) else None
        functions.append(Function(kernel, members, own[name], options, shapes, arguments))
    return [replace(function, arguments=_named(function.arguments, names)) for function in functions]


def _named(arguments: Sequence[Argument], outer: Names) -> list[Argument]:
    scope = Names(_FIXED_NAMES, outer)
    return [replace(argument, c_name=scope.add(argument.name)) for argument in arguments]


def _arguments(members: Sequence[StoredKernel], stem: str, names: Names) -> Iterator[Argument]:
    """The members of a `one_of` differ only in their axes, and its function has those of them all."""
    calls = [Call(member.record) for member in members]
    slots: dict[str, Mapping[str, Any]] = {}
    for call in calls:
        slots.update(
            (slot["name"], slot) for slot in call.slots if slot["kind"] != "scratch" and slot["name"] not in slots
        )
    scalar_dtypes = _scalar_dtypes(members, calls)
    for name, slot in slots.items():
        required = all(call.by_name.get(name, {}).get("required") for call in calls)
        note = f"Default: {slot['default']}." if "default" in slot else ""
        if slot["kind"] == "axis":
            axes = [axis for member in members for axis in member.record.axes if axis.name == name]
            argument = _axis(axes, required, f"{stem}_{name}", names)
            yield replace(argument, note=f"{argument.note} {note}".strip())
        elif slot["kind"] == "struct":
            yield Argument(name, name, "BYTES", "rtcbuild_bytes", True)
        elif slot["kind"] != "array":
            found = {"int64"} if slot["kind"] == "size" else scalar_dtypes.get(name, set())
            yield Argument(name, name, "NUMBER", _number_type(found) if required else "rtcbuild_number", required, note)
        elif slot["role"] == "out" and slot.get("dims") is not None:
            yield Argument(name, name, "OPTIONAL_OUTPUT" if slot.get("optional") else "OUTPUT", "rtcbuild_array", True)
        else:
            yield Argument(name, name, "ARRAY", "rtcbuild_array", required or slot["role"] == "out")


def _scalar_dtypes(members: Sequence[StoredKernel], calls: Sequence[Call]) -> dict[str, set[str]]:
    """Return the dtypes that each scalar is packed as, in any image."""
    found: dict[str, set[str]] = {}
    for member, call in zip(members, calls, strict=True):
        for program in {image._program for image in member.images}:
            for op, _, *operands in json.loads(program)[1]:
                if op == OPS["PACK_SCALAR"][0]:
                    found.setdefault(call.names[operands[0]], set()).add(dtypes.NAMES[operands[1]])
    return found


def _number_type(found: set[str]) -> str:
    """Return a type wide enough that C cuts nothing off before the launcher has checked the value."""
    wide = {"bool": "bool", "uint64": "uint64_t", "complex64": "rtcbuild_number", "complex128": "rtcbuild_number"}
    types = {wide.get(name, "double" if "float" in name else "int64_t") for name in found}
    return types.pop() if len(types) == 1 else "rtcbuild_number"


def _axis(axes: Sequence[AxisRecord], required: bool, stem: str, names: Names) -> Argument:
    name = axes[0].name
    labels = {repr(label): label for axis in axes for label in axis.labels}
    argument = Argument(name, name, "LABEL", "int64_t", required)
    if all(axis.kind == "dtype" and len(set(axis.dtypes)) == len(axis.labels) for axis in axes):
        note = f"{', '.join(dict.fromkeys(dtype for axis in axes for dtype in axis.dtypes))}."
        return replace(argument, ctype="rtcbuild_dtype", note=note, spellings=list(map(repr, dtypes.NAMES)))
    # Among the options, 0 means that none is chosen. So there it cannot also be a label.
    if required and all(type(label) is bool for label in labels.values()):
        return replace(argument, ctype="bool")
    if all(type(label) is int and abs(label) < 2**63 and (label or required) for label in labels.values()):
        return replace(argument, note=f"{', '.join(labels)}.")
    ctype = names.add(stem)
    enumerators = [names.add(f"{stem}_{_word(label, at)}".upper()) for at, label in enumerate(labels.values(), 1)]
    return replace(argument, ctype=ctype, spellings=list(labels), enumerators=enumerators)


def _word(label: Label, position: int) -> str:
    text = str(label) if isinstance(label, str) else str(label).replace("-", "minus_")
    return identifier(f"x_{text}")[2:].strip("_") or str(position)
