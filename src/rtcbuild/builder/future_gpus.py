"""Warn of kernels that no GPU newer than their targets could run, and name a target only where it would build."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from rtcbuild.builder.messages import some
from rtcbuild.builder.units import Unit
from rtcbuild.runtime.targets import Target
from rtcbuild.spec.model import Spec

# How code gets at what only an `a` or `f` target has. More than 48 KiB of static shared memory is among that.
_MAY_NEED_SUFFIX = re.compile(r"\b(__)?asm|\bptx\b|__CUDA_ARCH_[A-Z]|cutlass|cute/|__shared__")
_DEVICE_RUNTIME = re.compile(r"-(rdc|relocatable-device-code|dc|device-c|dlto)\b")


def future_gpus(spec: Spec, units: Sequence[Unit]) -> Iterator[str]:
    by_kernel: dict[str, list[Unit]] = {}
    for unit in units:
        if unit.job.target.kind != "hsaco":
            for name in dict.fromkeys(request.variant.kernel.name for request in unit.requests):
                by_kernel.setdefault(name, []).append(unit)
    served = {name for name, own in by_kernel.items() if any(_is_portable(unit.job.target) for unit in own)}
    alternatives = {kernel.name: kernel.one_of for kernel in spec.kernels if kernel.one_of}
    while more := [name for name, listed in alternatives.items() if name not in served and served.intersection(listed)]:
        served.update(more, *(alternatives[name] for name in more))
    by_advice: dict[str, list[str]] = {}
    for name, own in by_kernel.items():
        if name not in served:
            by_advice.setdefault(_advice(own), []).append(name)
    for advice, names in by_advice.items():
        yield f"nothing can serve a future GPU for {some(names)}: that takes PTX without an `a` or `f`. {advice}"


def _is_portable(target: Target) -> bool:
    return target.kind == "ptx" and not target.suffix


def _advice(units: Sequence[Unit]) -> str:
    """The PTX of a cubin's own target builds if the cubin did, unless it is linked with what exists only as a cubin."""
    if units[0].compiler.name == "binary":
        return "Give `binary` such PTX too, or pair it with a portable kernel through `one_of`"
    if units[0].compiler.name == "triton":
        return "Add compute_80 to `archs`, unless the kernel needs what a later GPU has"
    portable = [unit for unit in units if not unit.job.target.suffix] or [u for u in units if not _may_need_suffix(u)]
    everywhere = len(portable) == len(units) or any(not unit.job.target.suffix for unit in portable)
    if not everywhere or any(map(_may_need_cubin, units)):
        return "This code may not build as such PTX: pair it with a portable kernel through `one_of`"
    return f"Add compute_{max(unit.job.target.cc for unit in portable)} to `archs`"


def _may_need_suffix(unit: Unit) -> bool:
    return any(map(_MAY_NEED_SUFFIX.search, (unit.job.source, *unit.includes.texts())))


def _may_need_cubin(unit: Unit) -> bool:
    if any(path.suffix not in (".cu", ".cuh", ".cpp", ".h") for path in unit.job.link):
        return True  # An object goes into PTX only if it was compiled for link-time optimisation.
    linked = unit.job.link or any(map(_DEVICE_RUNTIME.search, unit.job.options))
    return bool(linked) and any(
        re.search(r"<<<|\bcuda[A-Z]", text) for text in (unit.job.source, *unit.includes.texts())
    )
