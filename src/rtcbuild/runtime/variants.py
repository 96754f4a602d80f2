"""Which variants and images could serve a call on a GPU, and why the others cannot. It needs no GPU."""

from __future__ import annotations

from rtcbuild.runtime import dtypes
from rtcbuild.runtime.errors import ArgumentError, NoImageError
from rtcbuild.runtime.records import variant_name
from rtcbuild.runtime.targets import Target, describe_capability, image_refusal, refusal, usable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from typing import Any

    from rtcbuild.runtime.records import AxisRecord, Image, KernelRecord, Label, Store
    from rtcbuild.runtime.targets import Capability

_MOST_LISTED = 12
_KINDS: dict[type[Label], str] = {bool: "a bool", int: "an integer", float: "a number", str: "a name"}


def listing(values: Iterable[object]) -> str:
    shown = list(map(str, values))
    return ", ".join(shown[:_MOST_LISTED]) + ", ..." * (len(shown) > _MOST_LISTED)


def suggestion(word: object, known: Iterable[str]) -> str:
    import difflib

    choices = list(known)
    close = difflib.get_close_matches(str(word), choices, n=1)
    return f"did you mean {close[0]!r}?" if close else f"it has {listing(choices) or 'none'}"


def members_of(store: Store, name: str, within: tuple[str, ...] = ()) -> list[KernelRecord]:
    """Return the kernels that a name can run, in order of preference. A shard may lack some."""
    record = store.kernel(name)
    if not record.one_of:
        return [record]
    others = [member for member in record.one_of if member not in (name, *within) and member in store.kernel_names]
    found = (member for other in others if len(within) < 64 for member in members_of(store, other, (name, *within)))
    return list({member.name: member for member in found}.values())


def label_of(axis: AxisRecord, given: object, *, open_ended: bool = False) -> Label:
    """Return the label that a caller means. The ArgumentError's text is what follows the axis's name."""
    if not isinstance(given, type) and getattr(given, "shape", None) == () and hasattr(given, "item"):
        given = given.item()
    if isinstance(given, (int, float, str)):
        # True, 1 and 1.0 are equal, so one of the very type comes first.
        equal = [label for label in axis.labels if label == given]
        if equal:
            return next((label for label in equal if type(label) is type(given)), equal[0])
        if open_ended and axis.kind == "param":
            return _unlisted(axis, given)
    if (name := dtypes.canonical(given)) and name in axis.dtypes:
        return axis.labels[axis.dtypes.index(name)]
    raise ArgumentError(f"is {given!r}, and must be one of {listing(map(repr, axis.labels))}")


def _unlisted(axis: AxisRecord, given: Label) -> Label:
    """A new value is pasted into a template, where "False" would be true and 2 in place of 2.0 would divide wrongly."""
    listed = [kind for kind in _KINDS if kind in map(type, axis.labels)]
    kind = next(kind for kind in _KINDS if isinstance(given, kind))
    if kind in listed:
        return given if isinstance(given, str) else kind(given)
    if kind is int and float in listed and int(given).bit_length() < 1024:
        return float(given)
    wanted = " or ".join(map(_KINDS.__getitem__, listed))
    raise ArgumentError(f"is {given!r}, and must be {wanted}, like {listing(map(repr, axis.labels))}")


def labels_of(store: Store, record: KernelRecord, given: Mapping[str, object], caller: str) -> dict[str, Label]:
    axes = {axis.name: axis for axis in record.axes}
    labels = {}
    for name, value in given.items():
        if name not in axes:
            raise ArgumentError(f"{caller}: {record.name!r} has no axis {name!r}; {suggestion(name, axes)}")
        try:
            labels[name] = label_of(axes[name], value, open_ended=store.compiles)
        except ArgumentError as error:
            raise ArgumentError(f"{caller}: {name!r} {error}") from None
    return labels


def matches(labels: Mapping[str, Label], wanted: Mapping[str, Label]) -> bool:
    return all(type(labels.get(name)) is type(label) and labels[name] == label for name, label in wanted.items())


def tuning_rules(
    record: KernelRecord, labels: Mapping[str, Label], capability: Capability, gpu: str | None
) -> list[Mapping[str, Any]]:
    """Return a group's rules for this GPU or, if it has none, for the first GPU of the same capability."""
    alike = [
        r for r in record.tuning if r["capability"] == describe_capability(capability) and matches(labels, r["axes"])
    ]
    names = [rule["gpu"] for rule in alike]
    return [rule for rule in alike if rule["gpu"] == (gpu if gpu in names else names[0])]


def lookup(
    store: Store, name: str, capability: Capability, driver: tuple[int, int] | None, axes: Mapping[str, object]
) -> Image:
    """Choose as a launch does, but without `when`. Of tuning results it takes those for the largest sizes."""
    refused, mistakes = [], []
    for record in members_of(store, name):
        try:
            labels = labels_of(store, record, axes, "lookup()")
            fixed = {axis.name: _chosen(record, axis, labels) for axis in record.axes if axis.kind != "tune"}
        except ArgumentError as error:
            mistakes.append(error)
            continue
        candidates = store.group(record.name, list(fixed.values()), capability, driver)
        tuned = [rule["choice"] for rule in tuning_rules(record, fixed, capability, None)[-1:]]
        seen: list[Image] = []
        for wanted in [*({**choice, **labels} for choice in tuned), labels]:
            for found, read in candidates:
                if matches(found, wanted):
                    images = read()
                    if best := usable(images, capability, driver):
                        return best[0]
                    seen += images
        refused.append(f"{variant_name(record.name, labels)}: {why_no_image(seen, capability, driver)}")
    if mistakes and not refused:
        raise mistakes[0]
    raise NoImageError(no_image_text(name, f"a GPU of capability {describe_capability(capability)}", refused))


def _chosen(record: KernelRecord, axis: AxisRecord, labels: Mapping[str, Label]) -> Label:
    if axis.name not in labels and len(axis.labels) > 1:
        raise ArgumentError(f"lookup(): {record.name!r} needs {axis.name}=, one of {listing(map(repr, axis.labels))}")
    return labels.get(axis.name, axis.labels[0])


def no_image_text(kernel: str, gpu: str, reasons: Iterable[str]) -> str:
    return "\n".join([f"{kernel}(): the bundle has no image for {gpu}", *reasons]).replace("\n", "\n  ")


def why_no_image(
    images: Sequence[Image],
    capability: Capability,
    driver: tuple[int, int] | None,
    others: Mapping[str, str] | None = None,
) -> str:
    """Say why each image was refused, and what to do. `others` has, by target, the reasons that only a launch knows."""
    if not images:
        return "it was not built for this GPU; see the spec's `archs`, `exclude` and `where`"
    others = others or {}
    lines = dict.fromkeys(
        f"  {image.target}: {image_refusal(image, capability, driver) or others.get(image.target, 'refused')}"
        for image in images
    )
    own = capability if isinstance(capability, str) else f"sm_{capability[0]}{capability[1]}"
    fitting = [image for image in images if refusal(Target(image.target), capability) is None]
    advice = f"Add {own} to `archs` and build again"
    if driver and (newer := [image.min_driver for image in fitting if image.min_driver > driver]):
        compiler = f"build with the compiler of CUDA {describe_capability(driver)} or older"
        cubin = f", or add {own} to `archs`" if all(image.kind == "ptx" for image in fitting) else ""
        advice = f"Upgrade the driver to CUDA {describe_capability(min(newer))} or later, or {compiler}{cubin}"
    return "\n".join(["it has these images", *lines, advice])
