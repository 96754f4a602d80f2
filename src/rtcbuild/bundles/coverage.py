"""Which GPUs and drivers a bundle serves."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rtcbuild.binaries.targets import refusal
from rtcbuild.bundles.contents import Contents, StoredKernel
from rtcbuild.runtime.calls import matches
from rtcbuild.runtime.operations import check_step, sequences_of
from rtcbuild.runtime.records import Image, KernelRecord, Label, variant_name
from rtcbuild.runtime.targets import Target, describe_capability, parse_capability

if TYPE_CHECKING:
    from rtcbuild.runtime.targets import Capability

Version = tuple[int, int]
_Builds = frozenset[tuple[str, Version]]  # The targets of one variant's images, each with its oldest driver.


@dataclass(frozen=True)
class _Steps:
    """A variant of an operation: every call that one of its steps can make."""

    calls: frozenset[_Call]


_Call = tuple[_Builds | _Steps, ...]  # The variants that it chooses among.


@dataclass(frozen=True)
class GpuModel:
    capability: Capability
    name: str
    first_driver: Version = (0, 0)  # Where the GPU itself is newer than CUDA 12.0.

    @property
    def label(self) -> str:
        return "later" if self.capability == LATER else describe_capability(self.capability)

    def __str__(self) -> str:
        return self.name if self.capability == LATER else f"{self.label} ({self.name})" if self.name else self.label


LATER = (99, 0)  # Stands for every GPU yet to come: only plain PTX reaches it.
_NVIDIA = (
    GpuModel((7, 0), "V100"),
    GpuModel((7, 5), "T4, RTX 20"),
    GpuModel((8, 0), "A100"),
    GpuModel((8, 6), "A10, RTX 30"),
    GpuModel((8, 7), "Jetson Orin"),
    GpuModel((8, 9), "L4, L40, RTX 40"),
    GpuModel((9, 0), "H100, H200"),
    GpuModel((10, 0), "B200", (12, 8)),
    GpuModel((10, 3), "B300", (12, 9)),
    GpuModel((11, 0), "Jetson Thor", (13, 0)),
    GpuModel((12, 0), "RTX 50", (12, 8)),
    GpuModel((12, 1), "DGX Spark", (12, 9)),
    GpuModel(LATER, "future GPUs"),
)
_AMD = (
    GpuModel("gfx908", "MI100"),
    GpuModel("gfx90a", "MI210, MI250"),
    GpuModel("gfx942", "MI300"),
    GpuModel("gfx950", "MI350"),
    GpuModel("gfx1030", "RX 6800, 6900"),
    GpuModel("gfx1100", "RX 7900"),
    GpuModel("gfx1201", "RX 9070"),
)
_KNOWN = {gpu.capability: gpu for gpu in (*_NVIDIA, *_AMD)}


@dataclass(frozen=True)
class GpuSupport:
    """What a GPU gets. A call here is one label for each type and params axis of a kernel; `when` plays no part."""

    kind: str | None  # "cubin", "ptx" or "hsaco"; "ptx" if any call falls back to it; None if no call is served.
    driver: Version | None  # The oldest that serves all the served calls.
    calls: int
    missing: tuple[str, ...]

    @property
    def status(self) -> str:
        """The kind, or "partial" or "none"."""
        return "none" if self.kind is None else "partial" if self.missing else self.kind


def gpu_for(capability: Capability) -> GpuModel:
    return _KNOWN.get(capability) or GpuModel(capability, "")


def gpus_of_interest(images: Iterable[Image]) -> list[GpuModel]:
    """Return NVIDIA's well-known GPUs, unless the images are all AMD's, and any other that is a target."""
    own = {parse_capability(target) for target in {image.target for image in images}}
    amd = {capability for capability in own if isinstance(capability, str)}
    nvidia = {capability for capability in own if not isinstance(capability, str)}
    if nvidia or not amd:
        nvidia |= {gpu.capability for gpu in _NVIDIA if not isinstance(gpu.capability, str)}
    return [*map(gpu_for, sorted(nvidia)), *map(gpu_for, sorted(amd, key=lambda name: (len(name), name)))]


class Coverage:
    """Answers, for one bundle, what a GPU gets."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._step_calls: dict[str, frozenset[_Call]] = {}
        self._calls = {
            name: self._calls_of(name, [(member, {}) for member in _members(contents, name)])
            for name in contents.kernels
        }
        # Another kernel stands in for these where they have no image, so they do not count against a GPU.
        self.alternatives = {member for kernel in contents.kernels.values() for member in kernel.record.one_of}

    def calls(self, kernel: str) -> list[str]:
        return [name for names in self._calls[kernel].values() for name in names]

    def kernel(self, kernel: str, gpu: GpuModel, driver: Version | None = None) -> GpuSupport:
        services = []
        for variants, names in self._calls[kernel].items():
            kind, oldest = _serve(variants, gpu, driver)
            services.append(GpuSupport(kind, oldest, len(names), () if kind else tuple(names)))
        return _combine(services)

    def bundle(self, gpu: GpuModel, driver: Version | None = None, kernels: Iterable[str] | None = None) -> GpuSupport:
        """Sum up over the named kernels, or over all but the members of a `one_of`."""
        if kernels is None:
            kernels = [name for name in self._calls if name not in self.alternatives]
        return _combine([self.kernel(name, gpu, driver) for name in kernels])

    def _calls_of(
        self, name: str, members: Sequence[tuple[StoredKernel, Mapping[str, Label]]]
    ) -> dict[_Call, list[str]]:
        """Return the calls that have each member's labels, grouped by what their variants were built for."""
        fixed = [[axis.name for axis in member.record.axes if axis.kind != "tune"] for member, _ in members]
        common = [axis for axis in fixed[0] if all(axis in others for others in fixed)] if fixed else []
        calls: dict[str, list[_Builds | _Steps]] = {}
        for member, wanted in members:
            for labels, variant in self._variants(member):
                if matches(labels, wanted):
                    calls.setdefault(variant_name(name, {axis: labels[axis] for axis in common}), []).append(variant)
        grouped: dict[_Call, list[str]] = {}
        for call_name, variants in calls.items():
            grouped.setdefault(tuple(dict.fromkeys(variants)), []).append(call_name)
        return grouped

    def _variants(self, kernel: StoredKernel) -> Iterator[tuple[Mapping[str, Label], _Builds | _Steps]]:
        if kernel.record.steps:
            for labels, sequence in sequences_of(kernel.record):
                steps = (self._calls_of_step(kernel.record, step["alternatives"]) for step in sequence["steps"])
                yield labels, _Steps(frozenset().union(*steps))
        by_variant: dict[str, list[Image]] = {}
        for image in kernel.images:
            by_variant.setdefault(repr(image.axes), []).append(image)
        for images in by_variant.values():
            yield images[0].axes, frozenset((image.target, image.min_driver) for image in images)

    def _calls_of_step(self, operation: KernelRecord, alternatives: Sequence[Mapping[str, Any]]) -> frozenset[_Call]:
        """A step that no variant can take has one call, which nothing serves."""
        members = [(self._contents.kernels.get(one["kernel"]), one["axes"]) for one in alternatives]
        key = repr([(check_step(operation, kernel.record if kernel else None).name, axes) for kernel, axes in members])
        if key not in self._step_calls:
            calls = self._calls_of("", [(kernel, axes) for kernel, axes in members if kernel])
            self._step_calls[key] = frozenset(calls or [()])
        return self._step_calls[key]


def _members(contents: Contents, name: str) -> list[StoredKernel]:
    """Return the kernels that a name can run, in order of preference."""
    found, seen, waiting = [], set(), [name]
    while waiting:
        member = waiting.pop()
        if member not in contents.kernels:
            if contents.shard:
                continue
            raise contents.file.sections.damaged(f"{name!r} is one of {member!r}, which is missing")
        if member not in seen:
            seen.add(member)
            kernel = contents.kernels[member]
            waiting.extend(reversed(kernel.record.one_of))
            if not kernel.record.one_of:
                found.append(kernel)
    return found


@functools.lru_cache(maxsize=4096)
def _serve(variants: _Call, gpu: GpuModel, driver: Version | None) -> tuple[str | None, Version | None]:
    kind, drivers = None, []
    for builds in variants:
        if isinstance(builds, _Steps):
            steps = [_serve(call, gpu, driver) for call in builds.calls]
            if steps and all(kind for kind, _ in steps):
                kind = kind or max((kind for kind, _ in steps if kind), key="ptx".__eq__)
                drivers.append(max(needed or (0, 0) for _, needed in steps))
            continue
        runs = [(Target(t), max(d, gpu.first_driver)) for t, d in builds if not refusal(Target(t), gpu.capability)]
        runs = [(target, needed) for target, needed in runs if driver is None or needed <= driver]
        if runs:
            kind = kind or min((target.kind for target, _ in runs), key="ptx".__eq__)
            drivers += [needed for _, needed in runs]
    return kind, min(drivers) if kind in ("cubin", "ptx") and gpu.capability != LATER else None


def _combine(services: Sequence[GpuSupport]) -> GpuSupport:
    return GpuSupport(
        kind=max((service.kind for service in services if service.kind), key="ptx".__eq__, default=None),
        driver=max((service.driver for service in services if service.driver), default=None),
        calls=sum(service.calls for service in services),
        missing=tuple(name for service in services for name in service.missing),
    )
