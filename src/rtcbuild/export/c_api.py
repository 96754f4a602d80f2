"""Works out each kernel's C function: its name, its parameters and their types, and its options."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rtcbuild.bundles.contents import Contents, StoredKernel
from rtcbuild.bundles.lookup import alternatives_of
from rtcbuild.export.c_text import Identifiers, identifier, string
from rtcbuild.lower.assembler import OPS
from rtcbuild.runtime import dtypes
from rtcbuild.runtime.calls import Call
from rtcbuild.runtime.records import AxisRecord
from rtcbuild.spec.model import Label

# The rtcbuild_number of each C type of number. For any other it is an integer.
_NUMBERS = {"rtcbuild_number": "{}", "double": "rtcbuild_real({})", "uint64_t": "rtcbuild_uint({})"}
_FIXED_NAMES = ("stream", "options", "device", "grid", "block", "shared")


@dataclass(frozen=True)
class CArgument:
    """`name` is the spec's and `c_name` the header's. What is not `required` is a field of the options."""

    name: str
    c_name: str
    kind: str  # ARRAY, OUTPUT, NUMBER, STRUCT or LABEL.
    ctype: str
    required: bool
    note: str = ""
    labels: Sequence[Label] = ()  # What each value of an enum stands for, from 1.
    enumerators: Sequence[str] = ()  # Where the header declares that enum.

    @property
    def is_output(self) -> bool:
        return self.kind == "OUTPUT"

    def table(self) -> str | None:
        """Return the definition of the argument that each value of an enum stands for."""
        rows = ", ".join(self._row(*_constant(label)) for label in self.labels)
        return f"static const rtcbuild_argument rtcb_labels_{self.c_name}[] = {{{rows}}};" if rows else None

    def given(self, value: str, only_shapes: bool) -> str:
        """Return the initializer of an rtcbuild_argument that holds this C expression."""
        if self.is_output and only_shapes:
            return self._row("RTCBUILD_ARG_SHAPE", f".shape = {value}")
        if self.kind in ("ARRAY", "OUTPUT"):
            return self._row("RTCBUILD_ARG_ARRAY", f".array = {value}")
        if self.kind == "STRUCT":
            return self._row("RTCBUILD_ARG_STRUCT", f".bytes = {value}")
        # Among the options, a label of 0 is not given.
        kind = "RTCBUILD_ARG_{}" if self.required or self.kind != "LABEL" else f"{value} ? RTCBUILD_ARG_{{}} : 0"
        if self.ctype == "rtcbuild_dtype":
            return self._row(kind.format("DTYPE"), f".dtype = {value}")
        number = f".number = {_NUMBERS.get(self.ctype, 'rtcbuild_int({})').format(value)}"
        if not self.labels:
            return self._row(kind.format("NUMBER"), number)
        stray = f"(rtcbuild_argument){self._row(kind.format('NO_LABEL'), number)}"
        return f"(unsigned){value} - 1 < {len(self.labels)} ? rtcb_labels_{self.c_name}[{value} - 1] : {stray}"

    def _row(self, kind: str, field: str) -> str:
        return f"{{{string(self.name)}, {kind}, {{{field}}}}}"


def _constant(label: Label) -> tuple[str, str]:
    """Return the kind and the field of an argument for a label, as a constant expression."""
    if isinstance(label, float):
        return "RTCBUILD_ARG_NUMBER", f".number = {{3, 0, {label.hex()}, 0}}"
    if isinstance(label, int) and abs(label) < 2**63:
        return "RTCBUILD_ARG_NUMBER", f".number = {{1, {label:d}, 0, 0}}"
    return "RTCBUILD_ARG_LABEL", f".label = {string(str(label))}"


@dataclass(frozen=True)
class CFunction:
    """`shapes` names the function that describes the outputs, if there are any."""

    kernel: StoredKernel
    name: str
    options: str
    shapes: str | None
    arguments: Sequence[CArgument]

    @property
    def parameters(self) -> list[CArgument]:
        return [argument for argument in self.arguments if argument.required]

    @property
    def fields(self) -> list[CArgument]:
        return [argument for argument in self.arguments if not argument.required]


def functions_of(contents: Contents, prefix: str, names: Identifiers) -> list[CFunction]:
    """`names` has the file's identifiers. Kernels get the first pick, then what is named after them, then arguments."""
    listed = {name: kernel for name, kernel in contents.kernels.items() if not kernel.is_internal}
    own = {name: names.add(f"{prefix}_{name}") for name in listed}
    functions = []
    for name, kernel in listed.items():
        alternatives = [contents.kernels[record.name] for record in alternatives_of(contents.file, name)]
        stem = f"{prefix}_{name}"
        options = names.add(f"{stem}_options")
        arguments = list(_arguments(alternatives, stem, names))
        shapes = names.add(f"{stem}_shapes") if any(argument.is_output for argument in arguments) else None
        functions.append(CFunction(kernel, own[name], options, shapes, arguments))
    return [replace(function, arguments=_named(function.arguments, names)) for function in functions]


def _named(arguments: Sequence[CArgument], outer: Identifiers) -> list[CArgument]:
    scope = Identifiers(_FIXED_NAMES, outer)
    return [replace(argument, c_name=scope.add(argument.name)) for argument in arguments]


def _arguments(alternatives: Sequence[StoredKernel], stem: str, names: Identifiers) -> Iterator[CArgument]:
    """The alternatives of a `one_of` differ only in their axes, and its function has those of them all."""
    calls = [Call(kernel.record) for kernel in alternatives]
    slots: dict[str, Mapping[str, Any]] = {}
    for call in calls:
        slots.update(
            (slot["name"], slot) for slot in call.slots if slot["kind"] != "scratch" and slot["name"] not in slots
        )
    scalar_dtypes = _scalar_dtypes(alternatives, calls)
    for name, slot in slots.items():
        required = all(call.by_name.get(name, {}).get("required") for call in calls)
        note = f"Default: {slot['default']}." if "default" in slot else ""
        if slot["kind"] == "axis":
            axes = [axis for kernel in alternatives for axis in kernel.record.axes if axis.name == name]
            argument = _axis(axes, required, f"{stem}_{name}", names)
            yield replace(argument, note=f"{argument.note} {note}".strip())
        elif slot["kind"] == "struct":
            yield CArgument(name, name, "STRUCT", "rtcbuild_bytes", True)
        elif slot["kind"] != "array":
            found = {"int64"} if slot["kind"] == "size" else scalar_dtypes.get(name, set())
            yield CArgument(
                name, name, "NUMBER", _number_type(found) if required else "rtcbuild_number", required, note
            )
        elif slot["role"] == "out" and slot.get("dims") is not None:
            yield CArgument(name, name, "OUTPUT", "rtcbuild_array", True)
        else:
            yield CArgument(name, name, "ARRAY", "rtcbuild_array", required or slot["role"] == "out")


def _scalar_dtypes(alternatives: Sequence[StoredKernel], calls: Sequence[Call]) -> dict[str, set[str]]:
    """Return the dtypes that each scalar is packed as, in any image."""
    found: dict[str, set[str]] = {}
    for kernel, call in zip(alternatives, calls, strict=True):
        of_steps = (sequence["program"] for sequence in kernel.record.steps.get("sequences", ()))
        for program in {*of_steps, *(image._program for image in kernel.images)}:
            for op, _, *operands in json.loads(program)[1]:
                if op == OPS["PACK_SCALAR"][0]:
                    found.setdefault(call.names[operands[0]], set()).add(dtypes.NAMES[operands[1]])
    return found


def _number_type(found: set[str]) -> str:
    """Return a type wide enough that C cuts nothing off before the launcher has checked the value."""
    wide = {"bool": "bool", "uint64": "uint64_t", "complex64": "rtcbuild_number", "complex128": "rtcbuild_number"}
    types = {wide.get(name, "double" if "float" in name else "int64_t") for name in found}
    return types.pop() if len(types) == 1 else "rtcbuild_number"


def _axis(axes: Sequence[AxisRecord], required: bool, stem: str, names: Identifiers) -> CArgument:
    name = axes[0].name
    labels = {repr(label): label for axis in axes for label in axis.labels}
    argument = CArgument(name, name, "LABEL", "int64_t", required)
    if all(axis.kind == "dtype" and len(set(axis.dtypes)) == len(axis.labels) for axis in axes):
        note = f"{', '.join(dict.fromkeys(dtype for axis in axes for dtype in axis.dtypes))}."
        return replace(argument, ctype="rtcbuild_dtype", note=note)
    # Among the options, 0 means that none is chosen. So there it cannot also be a label.
    if required and all(type(label) is bool for label in labels.values()):
        return replace(argument, ctype="bool")
    if all(type(label) is int and abs(label) < 2**63 and (label or required) for label in labels.values()):
        return replace(argument, note=f"{', '.join(labels)}.")
    ctype = names.add(stem)
    enumerators = [names.add(f"{stem}_{_word(label, at)}".upper()) for at, label in enumerate(labels.values(), 1)]
    return replace(argument, ctype=ctype, labels=list(labels.values()), enumerators=enumerators)


def _word(label: Label, position: int) -> str:
    text = str(label) if isinstance(label, str) else str(label).replace("-", "minus_")
    return identifier(f"x_{text}")[2:].strip("_") or str(position)
