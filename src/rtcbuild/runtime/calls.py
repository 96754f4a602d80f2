"""A kernel's call and its labels, as Python's tools need them: for signatures, tracing and foreign arrays."""

from __future__ import annotations

from rtcbuild.runtime import dtypes
from rtcbuild.runtime.errors import ArgumentError, BundleError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from inspect import Signature
    from typing import Any

    from rtcbuild.runtime.records import AxisRecord, KernelRecord, Label

_MOST_LISTED = 12
_KINDS: dict[type[Label], str] = {bool: "a bool", int: "an integer", float: "a number", str: "a name"}


class Call:
    """What a kernel's caller passes. Each slot is a mapping with the fields that docs/bundle-format.md lists."""

    def __init__(self, record: KernelRecord) -> None:
        self.record, self.kernel = record, record.name
        self.signature: str = record.call["signature"]
        self.slots: list[dict[str, Any]] = record.call["slots"]
        self.positional: int = record.call["positional"]
        self.names = tuple(slot["name"] for slot in self.slots)
        self.by_name = dict(zip(self.names, self.slots, strict=True))

    def doc(self) -> str:
        axes = "\n".join(f"{axis.name}: {listing(axis.labels)}" for axis in self.record.axes)
        return "\n\n".join(filter(None, [self.signature, self.record.doc, axes]))

    def python_signature(self) -> Signature:
        from inspect import Parameter, Signature

        options = [{"name": name, "kind": "option"} for name in ("stream", "grid", "block", "shared")]
        parameters, may_be_required = [], True
        try:
            for position, slot in enumerate([*self.slots, *options]):
                positional = position < self.positional
                required = bool(slot.get("required")) and (may_be_required or not positional)
                may_be_required &= required
                if slot["kind"] != "scratch":
                    kind = Parameter.POSITIONAL_OR_KEYWORD if positional else Parameter.KEYWORD_ONLY
                    default = Parameter.empty if required else default_of(slot)
                    parameters.append(Parameter(slot["name"], kind, default=default))
            return Signature(parameters)
        except ValueError as error:
            raise BundleError(f"the call of {self.kernel!r} is malformed ({error}); build the bundle again") from None


def default_of(slot: Mapping[str, object]) -> bool | int | float | complex | str | None:
    """Return a slot's default, which is stored as its `repr`."""
    text = str(slot.get("default"))
    if text.startswith(("'", '"')):
        return text[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape", "replace")
    for kind in (int, float, complex):
        try:
            return kind(text)
        except ValueError:
            pass
    return {"True": True, "False": False}.get(text)


def listing(values: Iterable[object]) -> str:
    shown = list(map(str, values))
    return ", ".join(shown[:_MOST_LISTED]) + ", ..." * (len(shown) > _MOST_LISTED)


def printable(name: str) -> str:
    """Return a caller's keyword as the core can take and show it."""
    return name if name.isprintable() else ascii(name)[1:-1]


def describe_label(given: object) -> tuple[object, str | None, str]:
    """Return what a caller gave for an axis as a plain value if it is one, the dtype that it spells, and its text."""
    if not isinstance(given, type) and getattr(given, "shape", None) == () and hasattr(given, "item"):
        given = given.item()
    plain: Any = next((kind for kind in _KINDS if isinstance(given, kind)), None)
    value: Any = given if plain is None else str.__str__(given) if isinstance(given, str) else plain(given)
    if plain is None and hasattr(type(value), "as_integer_ratio") and float(value) == value:  # A Fraction or a Decimal.
        value = float(value)
    return value, dtypes.canonical(given), repr(given)


def label_of(axis: AxisRecord, given: object, *, open_ended: bool = False) -> Label:
    """Return the label that a caller means, where the core is not asked. An error's text follows the axis's name."""
    value, dtype, shown = describe_label(given)
    if isinstance(value, (int, float, str)):
        # True, 1 and 1.0 are equal, so one of the very type comes first.
        if equal := [label for label in axis.labels if label == value]:
            return next((label for label in equal if type(label) is type(value)), equal[0])
        if open_ended and axis.kind == "param":
            return _unlisted(axis, value)
    if dtype in axis.dtypes:
        return axis.labels[axis.dtypes.index(dtype)]
    raise ArgumentError(f"is {shown}, and must be one of {listing(map(repr, axis.labels))}")


def _unlisted(axis: AxisRecord, given: Label) -> Label:
    """A new value is pasted into a template, where "False" would be true and 2 in place of 2.0 would divide wrongly."""
    listed = [kind for kind in _KINDS if kind in map(type, axis.labels)]
    if type(given) in listed:
        return given
    if type(given) is int and float in listed and given.bit_length() < 1024:
        return float(given)
    wanted = " or ".join(map(_KINDS.__getitem__, listed))
    raise ArgumentError(f"is {given!r}, and must be {wanted}, like {listing(map(repr, axis.labels))}")


def matches(labels: Mapping[str, Label], wanted: Mapping[str, Label]) -> bool:
    return all(type(labels.get(name)) is type(label) and labels[name] == label for name, label in wanted.items())
