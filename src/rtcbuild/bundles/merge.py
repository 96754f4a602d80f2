"""Joins bundles: the shards of one build, or builds for other drivers and vendors."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rtcbuild.bundles.contents import Contents, listed, read_contents
from rtcbuild.bundles.pages import encode_kernel
from rtcbuild.bundles.writer import write_bundle
from rtcbuild.runtime.errors import BundleError
from rtcbuild.runtime.records import Image, KernelRecord, variant_name


def merge(sources: Sequence[object], output: Path, *, name: str | None = None) -> Contents:
    """Write one bundle with all that the sources hold. The output may be one of them."""
    parts = [read_contents(source) for source in sources]
    _check_shards(parts)
    owners: dict[str, list[Contents]] = {}
    for part in parts:
        owners.update({kernel: [] for kernel in (part.shard.kernels if part.shard else ()) if kernel not in owners})
        for kernel in part.kernels:
            owners.setdefault(kernel, []).append(part)
    if absent := [kernel for kernel, holders in owners.items() if not holders]:
        raise BundleError(f"no part holds {listed(absent)}; build the shards again")
    write_bundle(
        output,
        parts[0].file.name if name is None else name,
        [(_join_records(kernel, holders), _join_images(kernel, holders)) for kernel, holders in owners.items()],
        compilers=[compiler for part in parts for compiler in part.file.compilers],
    )
    return read_contents(output)


def _check_shards(parts: Sequence[Contents]) -> None:
    builds: dict[tuple[str, int], dict[int, str]] = {}
    for part in parts:
        if shard := part.shard:
            builds.setdefault((shard.build, shard.count), {})[shard.index] = part.file.where
    problems = []
    for (_, count), present in builds.items():
        if missing := [f"{index}/{count}" for index in range(1, count + 1) if index not in present]:
            given = listed(f"{present[index]} is {index}/{count}" for index in sorted(present))
            problems.append(f"missing shard{'s' * (len(missing) > 1)} {listed(missing)} ({given})")
    if len(problems) > 1:
        problems.insert(0, "the shards come from different builds; each needs the same sources, flags and compiler")
    if problems:
        raise BundleError("\n  ".join(problems))


def _join_records(kernel: str, holders: Sequence[Contents]) -> KernelRecord:
    first = holders[0].kernels[kernel]
    tuning: list[Mapping[str, Any]] = []
    for part in holders:
        other = part.kernels[kernel]
        ours, theirs = encode_kernel(first.record), encode_kernel(other.record)
        for key, what in (("axes", "axes"), ("one_of", "one_of lists"), ("call", "calls")):
            if _canonical(ours[key]) != _canonical(theirs[key]):
                shown = f" ({first.signature} and {other.signature})" if first.signature != other.signature else ""
                raise _conflict(f"kernel {kernel!r} has different {what}{shown}", holders[0], part)
        known, offered = _by_gpu(tuning), _by_gpu(other.record.tuning)
        for gpu in known.keys() & offered.keys():
            if known[gpu] != offered[gpu]:
                tuned = next(p for p in holders if gpu in _by_gpu(p.kernels[kernel].record.tuning))
                raise _conflict(f"kernel {kernel!r} is tuned differently for {gpu}", tuned, part)
        tuning += [rule for rule in other.record.tuning if rule["gpu"] not in known]
    record = first.record
    return KernelRecord(kernel, record.doc, record.axes, record.call, record.one_of, tuning)


def _by_gpu(rules: Sequence[Mapping[str, Any]]) -> dict[str, list[Mapping[str, Any]]]:
    found: dict[str, list[Mapping[str, Any]]] = {}
    for rule in rules:
        found.setdefault(rule["gpu"], []).append(rule)
    return found


def _join_images(kernel: str, holders: Sequence[Contents]) -> list[Image]:
    """Keep one image for each variant, target and oldest driver: the runtime could not choose between two."""
    kept: dict[tuple[object, ...], tuple[Contents, Image]] = {}
    for part in holders:
        for image in part.kernels[kernel].images:
            owner, earlier = kept.setdefault((repr(image.axes), image.target, image.min_driver), (part, image))
            if earlier is not image and _substance(earlier) != _substance(image):
                name = f"{variant_name(kernel, image.axes)} for {image.target}"
                raise _conflict(f"{name} has different code for the same drivers", owner, part)
    return [_apart(image, part) for part, image in kept.values()]


def _substance(image: Image) -> tuple[object, ...]:
    return image.symbol, image._program, image.code


def _apart(image: Image, part: Contents) -> Image:
    """Copy an image, so that its module is not taken for one at the same place in another file."""
    fields = {field: getattr(image, field) for field in Image.FIELDS}
    return Image(**fields, program=image._program, module=(part.file, image._module), read=image._read)


def _canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True)


def _conflict(problem: str, first: Contents, second: Contents) -> BundleError:
    return BundleError(
        f"cannot merge {first.file.where} and {second.file.where}: {problem}; "
        "build both from the same spec, with the same version of rtcbuild, or rename one of the kernels"
    )
