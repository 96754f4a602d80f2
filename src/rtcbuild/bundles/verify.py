"""Checks the whole of a bundle, where loading it checks only what is used."""

from __future__ import annotations

import os
from itertools import pairwise

from rtcbuild.bundles.contents import Contents, placement, read_contents
from rtcbuild.bundles.pages import Numbering, expect
from rtcbuild.bundles.reader import RECORD
from rtcbuild.bundles.sections import MAX_BLOCK_BYTES
from rtcbuild.runtime.bundle import NativeBundle
from rtcbuild.runtime.extension import IS_BUILT


def verify(source: object) -> Contents:
    """Return a bundle's contents if all of it is sound. Raises BundleError."""
    contents = read_contents(source)
    sections = contents.file.sections
    try:
        _check_order(contents)
    except ValueError as error:
        raise sections.damaged(str(error)) from None
    for reference in sorted({placement(image)[0] for image in contents.images}):
        sections.read(list(reference), f"the block of code at byte {reference[0]:,}", MAX_BLOCK_BYTES)
    for name, kernel in contents.kernels.items():
        for member in kernel.record.runs:
            if member not in contents.kernels and contents.shard is None:
                raise sections.damaged(
                    f"{name!r} {'runs' if kernel.record.steps else 'is one of'} {member!r}, which is missing"
                )
        backward = kernel.record.call.get("backward")
        if backward and not (isinstance(backward, dict) and str(backward.get("kernel")) in contents.kernels):
            raise sections.damaged(f"the backward of {name!r} is missing")
    check_programs(contents)
    return contents


def check_programs(contents: Contents) -> None:
    """Have the core read every call and launch program, as a launch would. Without the extension, nothing can."""
    if IS_BUILT:
        sections = contents.file.sections
        opened = NativeBundle(os.fsencode(sections.where), sections.whole(), None)
        for name in contents.kernels:
            opened.check_programs(name)


def _check_order(contents: Contents) -> None:
    """Check that a search of the index finds every entry of every page."""
    sections = contents.file.sections
    entries: list[tuple[str, int]] = []
    for number, (key, reference) in enumerate(zip(sections.index["keys"], sections.index["pages"], strict=True)):
        first = len(entries)
        page = sections.read_json(reference, f"page {number}")
        for name, stored in expect(page.get("kernels"), dict, f"page {number}").items():
            if name not in contents.kernels:
                raise ValueError(f"page {number} has kernel {name!r}, which is not listed")
            section = expect(stored, dict, f"page {number}")
            count = Numbering(contents.kernels[name].record.axes).count
            variants = expect(section.get("variants"), list, f"page {number}")
            if not all(type(variant) is int and 0 <= variant < count for variant in variants):
                raise ValueError(f"page {number} has a variant that {name!r} does not")
            entries += [(name, RECORD)] * ("record" in section) + [(name, variant) for variant in variants]
        if len(entries) == first or list(entries[first]) != key:
            raise ValueError(f"page {number} does not start where the index says")
    if any(before >= after for before, after in pairwise(entries)):
        raise ValueError("its pages are out of order")
