"""Answers the launcher when it meets a new group of variants, and loads their images."""

from __future__ import annotations

from sys import intern

from rtcbuild.runtime.errors import ArgumentError, BundleError, NoImageError
from rtcbuild.runtime.extension import launcher
from rtcbuild.runtime.programs import Call
from rtcbuild.runtime.records import variant_name
from rtcbuild.runtime.targets import usable
from rtcbuild.runtime.variants import label_of, listing, matches, suggestion, tuning_rules, why_no_image

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, NoReturn

    from rtcbuild.runtime._launcher import Function, Group, Member, Module, Program
    from rtcbuild.runtime.records import Candidate, Image, KernelRecord, Label, Store

_LARGEST = 2**63 - 1
_FIRST_UNLISTED_KEY = 1 << 32


class Modules:
    """The code that one bundle has loaded. Threads may race here: the loser's module is dropped."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.closed = False
        self._loaded: dict[tuple[int, object], Module] = {}

    def function(self, image: Image, device: int) -> Function:
        """Raises NoImageError if the driver refuses the image."""
        self.check_open()
        module = self._loaded.get((device, image._module))
        if module is None:
            module = self._loaded.setdefault((device, image._module), launcher.Module(device, image.code))
        return module.function(image.symbol)

    def check_open(self) -> None:
        if self.closed:
            raise BundleError(f"the bundle {self.store.name!r} is closed; load it again")

    def close(self) -> bool:
        """Let go of the modules, and say whether there were any."""
        self.closed, had_code = True, bool(self._loaded)
        self._loaded.clear()
        return had_code


class Chooser:
    """One kernel as the launcher sees it, with all its targets or only `arch`."""

    def __init__(self, modules: Modules, record: KernelRecord, arch: str | None) -> None:
        self.modules, self.record, self.arch = modules, record, arch
        self.call = Call(record)
        self._axes = {axis.name: axis for axis in record.axes}
        self._programs: dict[str, Program] = {}
        # For each axis that is not keyed by its values. A compiling store adds to them.
        self._labels: dict[str, dict[int, Label]] = {
            axis.name: dict(zip(self.call.by_name[axis.name]["keys"], axis.labels, strict=True))
            for axis in record.axes
            if not self.call.by_name[axis.name].get("open")
        }
        # What the launcher looks a caller's value up in, before it asks key(). No two labels of an axis are equal.
        self._keys: dict[str, dict[object, int]] = {
            name: {label: key for key, label in labels.items()} for name, labels in self._labels.items()
        }

    def member(self) -> Member:
        call = self.call
        keys = tuple(map(self._keys.get, call.names))
        select = call.program(self.record.call.get("select"), is_select=True)
        names = tuple(map(intern, call.names))
        return launcher.Member(self, select, names, call.readings, keys, call.positional, len(self._axes))

    def key(self, name: str, given: object) -> int:
        label = label_of(self._axes[name], given, open_ended=self.modules.store.compiles)
        if name not in self._labels:
            return int(label)
        if (key := self._keys[name].get(label)) is not None:
            if self._axes[name].kind == "dtype" and type(given).__hash__ is not None:
                self._keys[name][given] = key  # An alias, or a library's own dtype.
            return key
        labels = self._labels[name]
        for key, known in list(labels.items()):
            if repr(known) == repr(label):
                return key
        key = _FIRST_UNLISTED_KEY + len(labels)
        return key if labels.setdefault(key, label) is label else self.key(name, given)

    def group(self, keys: Sequence[int]) -> Group:
        """`keys` has the device, and then each axis's key."""
        self.modules.check_open()
        choices = Choices(self, keys[0], self._labels_for(keys[1:]))
        return launcher.Group(choices, len(choices.candidates), choices.rules(), len(self.call.extents))

    def program(self, image: Image) -> Program:
        if image._program not in self._programs:
            self._programs[image._program] = self.call.program(image._program)
        return self._programs[image._program]

    def refuse_count(self, count: int) -> NoReturn:
        most = self.call.positional
        outputs = any(slot.get("role") == "out" for slot in self.call.slots[most:])
        raise ArgumentError(
            f"it takes at most {most} positional argument{'s' * (most != 1)}, and got {count}"
            f"{'; outputs go by keyword' * outputs}. The call is {self.call.signature}"
        )

    def refuse_keyword(self, name: str) -> NoReturn:
        known = [slot["name"] for slot in self.call.slots if slot["kind"] != "scratch"]
        advice = suggestion(name, [*known, "stream", "grid", "block", "shared"])
        raise ArgumentError(f"it has no argument {name!r}; {advice}\nThe call is {self.call.signature}")

    def _labels_for(self, keys: Sequence[int]) -> dict[str, Label]:
        return {
            axis.name: self._labels.get(axis.name, {}).get(key, key)
            for axis, key in zip(self.record.axes, keys, strict=True)
            if key or axis.kind != "tune"
        }


class Choices:
    """The variants that have some labels, on one device. The launcher knows them by position."""

    def __init__(self, chooser: Chooser, device: int, labels: dict[str, Label]) -> None:
        self.chooser, self.labels = chooser, labels
        self.device = facts = launcher.describe_device(device)
        self._capability, self._driver = facts["capability"], facts["driver"]
        record = chooser.record
        fixed = [labels[axis.name] for axis in record.axes if axis.kind != "tune"]
        listed = chooser.modules.store.group(record.name, fixed, self._capability, self._driver)
        self.candidates: list[Candidate] = [candidate for candidate in listed if matches(candidate[0], labels)]
        self.images: dict[int, Image] = {}  # What each variant runs, or will try first.
        self._refused: dict[str, str] = {}

    def rules(self) -> list[list[int]]:
        found = []
        for rule in tuning_rules(self.chooser.record, self.labels, self._capability, self.device["name"]):
            bounds = [max(-1, min(rule["up_to"].get(name, _LARGEST), _LARGEST)) for name in self.chooser.call.extents]
            wanted = {**rule["choice"], **self.labels}
            winners = [i for i, (labels, _) in enumerate(self.candidates) if matches(labels, wanted)]
            found += [[winner, *bounds] for winner in winners[:1]]
        return found

    def read(self, variant: int) -> tuple[Program] | None:
        for image in self._usable(variant):
            return (self.chooser.program(self.images.setdefault(variant, image)),)
        return None

    def load(self, variant: int) -> tuple[Program, Function] | None:
        for image in self._usable(variant):
            program = self.chooser.program(image)
            try:
                function = self.chooser.modules.function(image, self.device["index"])
            except NoImageError as error:
                self._refused[image.target] = str(error)
            else:
                self.images[variant] = image
                return program, function
        return None

    def name_of(self, variant: int) -> str:
        """Name a variant with its target, where it has one. -1 is the whole group."""
        name = variant_name(self.chooser.record.name, self.candidates[variant][0] if variant >= 0 else self.labels)
        return f"{name} for {self.images[variant].target}" if variant in self.images else name

    def unlisted(self) -> str | None:
        """Say which of the call's values the kernel was never meant to have, if there is one."""
        for axis in self.chooser.record.axes:
            if not self.candidates and self.labels.get(axis.name, axis.labels[0]) not in axis.labels:
                wanted = f"one of {listing(map(repr, axis.labels))}"
                if self.chooser.modules.store.compiles and self.chooser.call.by_name[axis.name].get("open"):
                    wanted += ", or another integer that the spec's `where` allows"
                return f"'{axis.name}' is {self.labels[axis.name]!r}, and must be {wanted}"
        return None

    def why_no_image(self, variants: Sequence[int]) -> str:
        images = [image for variant in variants if variant >= 0 for image in self.candidates[variant][1]()]
        arch = self.chooser.arch
        others = {image.target: f"select() asks for {arch}" for image in images if arch not in (None, image.target)}
        return why_no_image(images, self._capability, self._driver, {**others, **self._refused})

    def _usable(self, variant: int) -> list[Any]:
        self.chooser.modules.check_open()
        images = usable(self.candidates[variant][1](), self._capability, self._driver)
        return [image for image in images if self.chooser.arch in (None, image.target)]
