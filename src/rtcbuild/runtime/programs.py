"""Reads a kernel's call and its launch programs from their stored form, and refuses what is malformed."""

from __future__ import annotations

import json

from rtcbuild.runtime.errors import BundleError
from rtcbuild.runtime.extension import IS_BUILT, launcher
from rtcbuild.runtime.pages import expect

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from rtcbuild.runtime._launcher import Program
    from rtcbuild.runtime.records import Image, KernelRecord

# How the binding reads each kind of slot, and each role of an array: native/py_binding.h.
_READINGS = {"in": 0, "inout": 1, "out": 2, "scalar": 3, "size": 3, "struct": 4, "axis": 5, "scratch": 6}
_FAULTS = (ValueError, TypeError, OverflowError, RecursionError, KeyError)


class Call:
    """What a kernel's caller passes. Each slot is a mapping with the fields that docs/bundle-format.md lists."""

    def __init__(self, record: KernelRecord) -> None:
        self.kernel = record.name
        call = record.call
        try:
            self.signature = expect(call.get("signature"), str, "its signature")
            self.slots: list[dict[str, Any]] = expect(call.get("slots"), list, "its list of slots")
            self.names = tuple(expect(expect(slot, dict, "a slot").get("name"), str, "a name") for slot in self.slots)
            self.readings = bytes(_READINGS[slot["role" if slot["kind"] == "array" else "kind"]] for slot in self.slots)
            self.positional = expect(call.get("positional"), int, "its count of positional arguments")
            self.extents = [expect(name, str, "an extent") for name in expect(call.get("extents"), list, "`extents`")]
            self.by_name = dict(zip(self.names, self.slots, strict=True))
            if len(self.by_name) < len(self.slots) or not 0 <= self.positional <= len(self.slots) <= 256:
                raise ValueError("its slots are malformed")
            if (
                _READINGS["scratch"] in self.readings[: self.positional]
                or max(len(self.extents), len(record.axes)) > 32
            ):
                raise ValueError("it has too many axes or extents, or takes scratch")
            if not record.one_of:
                self._check_axes(record)
        except _FAULTS as error:
            raise self.malformed("call", error) from None

    def program(self, text: object, *, is_select: bool = False) -> Program:
        try:
            return launcher.Program(json.loads(expect(text, str, "its text")), len(self.slots), is_select)
        except _FAULTS as error:
            raise self.malformed("launch program", error) from None

    def _check_axes(self, record: KernelRecord) -> None:
        if {name for name, slot in self.by_name.items() if slot["kind"] == "axis"} != {a.name for a in record.axes}:
            raise ValueError("its slots do not match its axes")
        for axis in record.axes:
            slot = self.by_name[axis.name]
            keys = axis.labels if slot.get("open") else expect(slot.get("keys"), list, "the keys of an axis")
            if len(keys) != len(axis.labels) or not {int}.issuperset(map(type, keys)):
                raise ValueError("the keys of an axis are malformed")

    def malformed(self, what: str, error: Exception) -> BundleError:
        return BundleError(f"the {what} of {self.kernel!r} is malformed ({error}); build the bundle again")


def check_programs(record: KernelRecord, images: Iterable[Image]) -> None:
    """Raise BundleError for anything that a launch would refuse. Without the extension, only the call is checked."""
    call = Call(record)
    if IS_BUILT and not record.one_of:
        call.program(record.call.get("select"), is_select=True)
        for text in {image._program for image in images}:
            call.program(text)
