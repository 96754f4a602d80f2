"""Finds what changed between two bundles, and which changes are for the worse."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from rtcbuild.bundles.contents import Contents, code_bytes, code_digests, listed
from rtcbuild.bundles.coverage import Coverage, GpuSupport, gpus_of_interest
from rtcbuild.bundles.pages import encode_kernel
from rtcbuild.runtime.records import Image, variant_name
from rtcbuild.runtime.targets import describe_capability

# Each kind of change in a figure: the field of `Image`, and whether more is worse.
FIGURES = {
    "registers": ("registers", True),
    "spills": ("spill_bytes", True),
    "stack": ("stack_bytes", True),
    "shared": ("shared_bytes", True),
    "occupancy": ("occupancy", False),
}
MEASURED = (*FIGURES, "size")
GATES = (*MEASURED, "signatures", "kernels", "gpus", "any")
_STATUSES = ("none", "partial", "ptx", "cubin", "hsaco")  # From the worst.

Value = int | float | str | None
_ImageKey = tuple[str, str, tuple[int, int] | None]


@dataclass(frozen=True)
class Change:
    """One difference. `kind` is one of `GATES`, or "images", "code" or "metadata". None means absent or not known."""

    kind: str
    subject: str
    target: str | None
    old: Value
    new: Value
    worse: bool = False


@dataclass(frozen=True)
class Gate:
    """A kind of change that fails a comparison, if it goes further than `allowance`."""

    kind: str
    allowance: float = 0
    percent: bool = False

    def catches(self, change: Change) -> bool:
        if self.kind == "any":
            return True
        if change.kind != self.kind or not change.worse:
            return False
        if isinstance(change.old, (int, float)) and isinstance(change.new, (int, float)):
            allowed = change.old * self.allowance / 100 if self.percent else self.allowance
            return abs(change.new - change.old) > allowed + 1e-9
        return True


def parse_gates(text: str) -> list[Gate]:
    """Read `spills,registers:8,size:5%`. Raises ValueError."""
    gates = []
    for word in text.split(","):
        match = re.fullmatch(r"\s*([a-z]+)(?::([0-9]*\.?[0-9]+)(%?))?\s*", word.lower())
        kind = match and next((kind for kind in GATES if match[1] in (kind, kind.removesuffix("s"))), None)
        if not match or not kind:
            raise ValueError(f"{word!r} is not one of {', '.join(GATES)}")
        if match[2] and kind not in MEASURED:
            raise ValueError(f"{kind} takes no allowance; only {', '.join(MEASURED)} do")
        gate = Gate(kind, float(match[2] or 0), bool(match[3]))
        if kind == "occupancy" and not gate.percent and gate.allowance >= 1:
            raise ValueError(f"occupancy runs from 0 to 1; write an allowance like 0.1, or {match[2]}%")
        gates.append(gate)
    return gates


def compare(old: Contents, new: Contents) -> list[Change]:
    before, after = Coverage(old), Coverage(new)
    changes = [*_kernels(old, new, before, after), *_gpus(old, new, before, after), *_images(old, new)]
    if old.file.size != new.file.size:
        changes.append(Change("size", "bundle", None, old.file.size, new.file.size, new.file.size > old.file.size))
    return [*changes, *_metadata(old, new)]


def _kernels(old: Contents, new: Contents, before: Coverage, after: Coverage) -> Iterator[Change]:
    for name in {**old.kernels, **new.kernels}:
        # No program calls an internal kernel, so its call is free to change.
        was, now = (one if (one := side.kernels.get(name)) and not one.is_internal else None for side in (old, new))
        if was is None and now is None:
            continue
        if was is None or now is None:
            yield Change("kernels", name, None, was.signature if was else None, now.signature if now else None, not now)
            continue
        if was.signature != now.signature:
            yield Change("signatures", name, None, was.signature, now.signature, worse=True)
        if was.record.steps != now.record.steps:
            ran, runs = (listed(one.record.steps.get("runs", ())) for one in (was, now))
            yield Change("code", name, "steps", ran, runs)
        if was.record.call.get("backward") and not now.record.call.get("backward"):
            yield Change("kernels", f"{name}: backward", None, "present", None, worse=True)
        had, has = set(before.calls(name)), set(after.calls(name))
        yield from (Change("kernels", call, None, "present", None, worse=True) for call in sorted(had - has))
        yield from (Change("kernels", call, None, None, "present") for call in sorted(has - had))


def _gpus(old: Contents, new: Contents, before: Coverage, after: Coverage) -> Iterator[Change]:
    """Compare each GPU over the kernels that both bundles have, naming together those that changed alike."""
    alternatives = before.alternatives & after.alternatives
    common = {name: set(before.calls(name)) for name in old.kernels if name in new.kernels}
    for gpu in gpus_of_interest([*old.images, *new.images]):
        alike: dict[tuple[str, str, bool], list[str]] = {}
        for name, calls in common.items():
            was, now = before.kernel(name, gpu), after.kernel(name, gpu)
            lost = calls.intersection(now.missing).difference(was.missing)
            if lost or _describe(was) != _describe(now):
                worse = name not in alternatives and (bool(lost) or _is_poorer(was, now))
                alike.setdefault((_describe(was), _describe(now), worse), []).append(name)
        for (was_text, now_text, worse), names in alike.items():
            subject = "every kernel" if len(names) == len(common) > 1 else listed(names)
            yield Change("gpus", subject, str(gpu), was_text, now_text, worse)
        # Kernels that came or went, renamed ones among them, can also change what a GPU gets.
        was, now = before.bundle(gpu), after.bundle(gpu)
        if not alike and (was.status, was.driver) != (now.status, now.driver):
            worse = _is_poorer(was, now) or _STATUSES.index(now.status) < _STATUSES.index(was.status)
            yield Change("gpus", "the bundle", str(gpu), _describe(was), _describe(now), worse)


def _is_poorer(was: GpuSupport, now: GpuSupport) -> bool:
    newer_driver = bool(was.driver and now.driver and now.driver > was.driver)
    return newer_driver or (was.kind == "cubin" and now.kind == "ptx")


def _describe(service: GpuSupport) -> str:
    if service.kind is None:
        return "not served"
    driver = f", driver {describe_capability(service.driver)}+" if service.driver else ""
    part = f", {service.calls - len(service.missing)} of {service.calls} calls" if service.missing else ""
    return f"{service.kind}{driver}{part}"


def _images(old: Contents, new: Contents) -> Iterator[Change]:
    # A merged bundle can hold a variant twice for one target. Only then does the driver tell images apart.
    repeated = {key for side in (old, new) for key, count in Counter(map(_identity, side.images)).items() if count > 1}

    def keyed(contents: Contents) -> dict[_ImageKey, Image]:
        return {(*_identity(i), i.min_driver if _identity(i) in repeated else None): i for i in contents.images}

    before, after = keyed(old), keyed(new)
    digests = code_digests(old.images) | code_digests(new.images)
    for key in {**before, **after}:
        was, now = before.get(key), after.get(key)
        image = now or before[key]
        subject = variant_name(image.kernel, image.axes)
        target = f"{image.target}, driver {describe_capability(key[2])}+" if key[2] else image.target
        if was is None or now is None:
            yield Change("images", subject, target, "present" if was else None, "present" if now else None)
            if now and now.spill_bytes:
                yield Change("spills", subject, target, None, now.spill_bytes, worse=True)
            continue
        for kind, (field, more_is_worse) in FIGURES.items():
            a, b = getattr(was, field), getattr(now, field)
            if a != b:
                yield Change(kind, subject, target, a, b, a is not None and b is not None and (b > a) == more_is_worse)
        if digests[was] != digests[now] or was._program != now._program:
            yield Change("code", subject, target, code_bytes(was), code_bytes(now))


def _identity(image: Image) -> tuple[str, str]:
    return variant_name(image.kernel, dict(sorted(image.axes.items()))), image.target


def _metadata(old: Contents, new: Contents) -> Iterator[Change]:
    if old.file.name != new.file.name:
        yield Change("metadata", "name", None, old.file.name, new.file.name)
    if old.file.compilers != new.file.compilers:
        yield Change("metadata", "compilers", None, listed(old.file.compilers), listed(new.file.compilers))
    for name, was in old.kernels.items():
        if now := new.kernels.get(name):
            a, b = encode_kernel(was.record), encode_kernel(now.record)
            a["call"], b["call"] = ({**one["call"], "steps": None} for one in (a, b))  # Those count as code.
            for key in a:
                if a[key] != b[key] and not (key == "call" and was.signature != now.signature):
                    yield Change("metadata", f"{name}: {key}", None, None, "changed")
