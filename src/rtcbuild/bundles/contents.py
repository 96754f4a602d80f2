"""All of a bundle's metadata, read at once, for the commands that look at the whole of it."""

from __future__ import annotations

import fnmatch
import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import cast

from rtcbuild.bundles.pages import expect, strings
from rtcbuild.bundles.reader import BundleFile
from rtcbuild.bundles.sections import is_count
from rtcbuild.bundles.writer import Shard
from rtcbuild.runtime.errors import SpecError
from rtcbuild.runtime.records import Image, KernelRecord

_MAX_SHARDS = 1_000_000

# What `BundleFile` puts in `Image._module`: the reference to a block, and the module's start and size in it.
Placement = tuple[tuple[int, int, int, int], int, int]


@dataclass(frozen=True)
class StoredKernel:
    record: KernelRecord
    images: tuple[Image, ...]

    @property
    def signature(self) -> str:
        return str(self.record.call.get("signature", ""))

    @property
    def is_internal(self) -> bool:
        return bool(self.record.call.get("internal"))


@dataclass(frozen=True)
class Contents:
    """A bundle's kernels in the spec's order. Code is still read from `file`, when it is asked for."""

    file: BundleFile
    kernels: dict[str, StoredKernel]
    shard: Shard | None

    @property
    def images(self) -> list[Image]:
        return [image for kernel in self.kernels.values() for image in kernel.images]

    def matching(self, patterns: Sequence[str]) -> dict[str, StoredKernel]:
        """Return the kernels that match any of the globs, or all if there are none."""
        for pattern in patterns:
            if not any(fnmatch.fnmatchcase(name, pattern) for name in self.kernels):
                raise SpecError(f"no kernel of {self.file.where} matches {pattern!r}; it has {listed(self.kernels)}")
        return {
            name: kernel
            for name, kernel in self.kernels.items()
            if not patterns or any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
        }


def read_contents(source: object) -> Contents:
    file = BundleFile(source)
    names = tuple(file.kernel_names)
    if len(set(names)) < len(names):
        raise file.sections.damaged("it lists a kernel twice")
    # The pages are in order of name, so this reads each once.
    found = {name: StoredKernel(file.kernel(name), tuple(file.images(name))) for name in sorted(names)}
    return Contents(file, {name: found[name] for name in names}, _read_shard(file))


def _read_shard(file: BundleFile) -> Shard | None:
    if file.shard is None:
        return None
    try:
        index, count = file.shard.get("index", 0), file.shard.get("count", 0)
        if not (is_count(index) and is_count(count) and 1 <= index <= count <= _MAX_SHARDS):
            raise ValueError("the shard's number is malformed")
        build = expect(file.shard.get("build"), str, "the shard's build")
        return Shard(index, count, build, strings(file.shard.get("kernels"), "the shard's list of kernels"))
    except ValueError as error:
        raise file.sections.damaged(f"in its index, {error}") from None


def placement(image: Image) -> Placement:
    """Say where the code of an image from a file lies. Reading images in this order unpacks no block over again."""
    return cast(Placement, image._module)


def code_bytes(image: Image) -> int:
    return placement(image)[2]


def stored_bytes(images: Sequence[Image]) -> dict[Image, float]:
    """Share out the file's compressed code: a block among its modules by size, a module equally among its images."""
    users = Counter(placement(image) for image in images)
    shares = {}
    for image in images:
        (_, stored, raw, _), _, size = place = placement(image)
        shares[image] = size * stored / max(raw, 1) / users[place]
    return shares


def code_digests(images: Sequence[Image]) -> dict[Image, bytes]:
    modules = {placement(image): image for image in images}
    digests = {place: hashlib.sha256(modules[place].code).digest() for place in sorted(modules)}
    return {image: digests[placement(image)] for image in images}


def listed(names: Iterable[object], most: int = 8) -> str:
    """Name the first few of many things in a message."""
    words = [str(name) for name in names]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest or "none"
