"""Writes a bundle's images, programs and choices as the tables of c_parts/host.h."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

from rtcbuild.bundles.contents import Contents, StoredKernel, placement
from rtcbuild.export.c_api import Argument, Function
from rtcbuild.export.c_text import data, integer, string
from rtcbuild.runtime.programs import Call
from rtcbuild.runtime.records import AxisRecord, Image
from rtcbuild.runtime.targets import Target, merit, refusal
from rtcbuild.runtime.variants import listing
from rtcbuild.spec.model import Label

_LARGEST = 2**63 - 1
_BEYOND_TARGETS = 1000  # No target has this capability, so every higher one gets its verdict.


def tables(contents: Contents, functions: Sequence[Function]) -> str:
    return _Tables(contents).text(functions)


def _row(*fields: object) -> str:
    return f"{{{', '.join(integer(field) if isinstance(field, int) else str(field) for field in fields)}}}"


def _positions(axes: Sequence[AxisRecord], labels: Mapping[str, Label]) -> list[int]:
    """Return each axis's label as its position from 1: 0 if there is none, and -1 if the axis does not list it."""

    def position(axis: AxisRecord, wanted: Label) -> int:
        found = (at for at, label in enumerate(axis.labels, 1) if type(label) is type(wanted) and label == wanted)
        return next(found, -1)

    return [position(axis, labels[axis.name]) if axis.name in labels else 0 for axis in axes]


class _Tables:
    """Each method returns a C expression, and defines what that refers to. Equal tables are defined once."""

    def __init__(self, contents: Contents) -> None:
        self._definitions: list[str] = []
        self._known: dict[tuple[str, str], str] = {}
        self._programs: dict[str, str] = {}
        self._targets: dict[str, str] = {}
        modules = {placement(image): image for image in contents.images}
        self._code = {place: self._module(modules[place].code, number) for number, place in enumerate(sorted(modules))}
        self._members = {name: self._member(one) for name, one in contents.kernels.items() if not one.record.one_of}

    def text(self, functions: Sequence[Function]) -> str:
        kernels = self._array("stored_kernel", [*map(self._kernel, functions), _row("NULL", 0, 0, "NULL", "NULL")])
        last = f"static const stored_kernel *stored_kernels(void) {{ return {kernels}; }}"
        return "\n".join([*self._definitions, last])

    def _array(self, ctype: str, items: Iterable[str]) -> str:
        listed = list(items)
        if not listed:
            return "NULL"
        body = ", ".join(listed) if len(listed) == 1 or ctype.startswith("int") else "\n  " + ",\n  ".join(listed)
        if (ctype, body) not in self._known:
            name = self._known[ctype, body] = f"rtcb_table_{len(self._known)}"
            self._definitions.append(f"static {ctype} const {name}[] = {{{body}}};")
        return self._known[ctype, body]

    def _integers(self, ctype: str, values: Iterable[int]) -> str:
        return self._array(ctype, map(integer, values))

    def _strings(self, texts: Iterable[str]) -> str:
        return self._array("const char *", map(string, texts))

    def _module(self, code: bytes, number: int) -> str:
        # The driver reads an ELF file in place. A string also has the zero byte after it that PTX needs.
        self._definitions.append(f"static _Alignas(16) const char rtcb_bytes_{number}[] =\n{data(code)};")
        self._definitions.append(f"static stored_code rtcb_code_{number} = {{rtcb_bytes_{number}, NULL}};")
        return f"&rtcb_code_{number}"

    def _program(self, text: str) -> str:
        if text not in self._programs:
            constants, code, texts, parameters, buffer_bytes = json.loads(text)
            rows = [_row(*map(integer, [op, *[*rest, 0, 0, 0, 0][:4], message])) for op, message, *rest in code]
            fields = {
                "constants": self._integers("int64_t", constants),
                "code": self._array("rtcb_instruction", rows),
                "texts": self._strings(texts),
                "parameters": self._integers("int32_t", parameters),
                "constant_count": len(constants),
                "length": len(code),
                "text_count": len(texts),
                "parameter_count": len(parameters),
                "buffer_bytes": integer(buffer_bytes),
            }
            row = _row(*(f".{name} = {value}" for name, value in fields.items()))
            self._programs[text] = self._array("rtcb_program", [row])
        return self._programs[text]

    def _target(self, name: str) -> str:
        """Ask the target rules about every capability, so that C only has to look the answer up."""
        if name not in self._targets:
            target = Target(name)
            runs = groupby(range(_BEYOND_TARGETS + 1), lambda cc: refusal(target, divmod(cc, 10)))
            ends = [(max(run), why) for why, run in runs]
            rows = [_row(end if end < _BEYOND_TARGETS else "INT_MAX", string(why)) for end, why in ends]
            verdicts, on_amd = self._array("stored_verdict", rows), refusal(target, "another")
            row = _row(string(name), target.kind == "ptx", verdicts, string(on_amd))
            self._targets[name] = self._array("stored_target", [row])
        return self._targets[name]

    def _image(self, image: Image) -> str:
        major, minor = image.min_driver
        return _row(
            self._target(image.target),
            major * 1000 + minor * 10,
            self._code[placement(image)],
            string(image.symbol),
            self._program(image._program),
        )

    def _member(self, kernel: StoredKernel) -> str:
        record, call = kernel.record, Call(kernel.record)
        variants = []
        for labels, found in groupby(kernel.images, lambda image: _positions(record.axes, image.axes)):
            images = [self._image(image) for image in sorted(found, key=merit, reverse=True)]
            variants.append(_row(self._integers("int", labels), len(images), self._array("stored_image", images)))
        row = _row(
            string(record.name),
            self._program(record.call["select"]),
            *map(len, (call.slots, record.axes, variants, record.tuning, call.extents)),
            self._array("stored_axis", (self._axis(axis, call) for axis in record.axes)),
            self._array("stored_variant", variants),
            self._array("stored_rule", (self._rule(rule, record.axes, call) for rule in record.tuning)),
        )
        return self._array("stored_member", [row])

    def _axis(self, axis: AxisRecord, call: Call) -> str:
        slot = call.by_name[axis.name]
        return _row(
            string(axis.name),
            axis.kind == "tune",
            len(axis.labels),
            self._integers("int64_t", map(int, axis.labels) if slot.get("open") else slot["keys"]),
            self._strings(map(str, axis.labels)),
            string(listing(map(repr, axis.labels))),
        )

    def _rule(self, rule: Mapping[str, Any], axes: Sequence[AxisRecord], call: Call) -> str:
        bounds = (max(-1, min(rule["up_to"].get(name, _LARGEST), _LARGEST)) for name in call.extents)
        labels = self._integers("int", _positions(axes, {**rule["choice"], **rule["axes"]}))
        return _row(string(rule["gpu"]), string(rule["capability"]), labels, self._integers("int64_t", bounds))

    def _kernel(self, function: Function) -> str:
        arguments = [
            _row(string(one.name), f"TAKES_{one.kind}", len(one.spellings), self._strings(one.spellings))
            for one in function.arguments
        ]
        routes = [self._route(member, function.arguments) for member in function.members]
        return _row(
            string(function.kernel.record.name),
            len(arguments),
            len(routes),
            self._array("stored_argument", arguments),
            self._array("stored_route", routes),
        )

    def _route(self, member: StoredKernel, arguments: Sequence[Argument]) -> str:
        slots = {name: position for position, name in enumerate(Call(member.record).names)}
        axes = {axis.name: (position, axis) for position, axis in enumerate(member.record.axes)}
        bindings = []
        for argument in arguments:
            if argument.kind != "LABEL":
                bindings.append(_row(slots[argument.name], -1, "NULL"))
            elif argument.name in axes:
                position, axis = axes[argument.name]
                bindings.append(_row(slots[axis.name], position, self._integers("int64_t", argument.values(axis))))
            else:
                bindings.append(_row(-1, -1, "NULL"))
        return _row(self._members[member.record.name], self._array("stored_binding", bindings))
