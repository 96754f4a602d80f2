"""Writes a bundle file. Its bytes depend on what it holds, and not on the order in which that is given."""

from __future__ import annotations

import hashlib
import json
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO
from zlib import crc32

from rtcbuild.bundles.atomic import replacing
from rtcbuild.bundles.formats import format_for
from rtcbuild.bundles.pages import COLUMNS, STORED_FIELDS, Numbering, encode_kernel
from rtcbuild.bundles.reader import RECORD
from rtcbuild.bundles.sections import HEADER, MAGIC, MAX_BLOCK_BYTES, MAX_JSON_BYTES, lzma
from rtcbuild.runtime.errors import BundleError
from rtcbuild.runtime.records import Image, KernelRecord
from rtcbuild.runtime.targets import Target

# Bigger blocks and pages make a smaller file, and a slower first launch. The time to unpack machine code follows its
# number of distinct 8-byte words, about 4,000 to a millisecond, far more than its size. The more a module gains from
# joining a block, the more words that block may already have.
BLOCK_BYTES = 1280 << 10
_WORDS_BEFORE_A_REPEAT = 20_000  # A module that has over 60% of its words in the block already.
_WORDS_BEFORE_A_SIBLING = 10_000
_WORDS_BEFORE_A_NEW_KERNEL = 5_000
_BYTES_BEFORE_A_NEW_TARGET = 64 << 10
PAGE_BYTES = 32 << 10

XZ = {"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": 1 << 20, "nice_len": 128}
# A module this large is a file of many like kernels. The usual search would take ten times as long, to save 6%.
_LARGE_MODULE_BYTES = 512 << 10
_QUICK_XZ = {"id": lzma.FILTER_LZMA2, "preset": 3, "dict_size": 1 << 20}

Kernels = Sequence[tuple[KernelRecord, Sequence[Image]]]
_Reference = tuple[int, int, int, int]
_Place = tuple[int, int, int]  # A module's block, by number, and its start and size there.


@dataclass(frozen=True)
class Shard:
    """Marks a bundle as part `index` of `count`. All parts of a build have the same `build` and `kernels`."""

    index: int
    count: int
    build: str
    kernels: tuple[str, ...]


@dataclass(frozen=True)
class _Kernel:
    record: KernelRecord
    variants: list[tuple[int, list[Image]]]


class _LargeModule(bytes):
    """A block that has one."""


def compress(raw: bytes) -> bytes:
    """Return a member as it is stored."""
    return bytes(
        lzma.compress(raw, check=lzma.CHECK_NONE, filters=[_QUICK_XZ if isinstance(raw, _LargeModule) else XZ])
    )


def write_bundle(
    path: Path,
    name: str,
    kernels: Kernels,
    *,
    compilers: Iterable[str] = (),
    shard: Shard | None = None,
    jobs: int | None = None,
    check_size: Callable[[int], None] | None = None,
    compress: Callable[[bytes], bytes] = compress,
) -> int:
    """Replace `path` with a bundle, and return its size. If `check_size` raises, the old file stays.

    `compress` is called from several threads. It is a parameter so that a build can cache its results.
    """
    arranged = [_arrange(record, images) for record, images in kernels]
    version = max((format_for(record, images) for record, images in kernels), default=1)
    with replacing(Path(path)) as file:
        file.write(bytes(HEADER.size))
        places: dict[object, _Place] = {}
        blocks = _write_members(file, _blocks(arranged, places), compress, jobs)
        keys: list[tuple[str, int]] = []
        texts = chain(_pages(arranged, places, blocks, keys), [_json({"names": [k.record.name for k in arranged]})])
        *pages, names = _write_members(file, texts, compress, jobs)
        head = {"name": name, "compilers": sorted(set(compilers)), **({"shard": asdict(shard)} if shard else {})}
        if internal := [record.name for record, _ in kernels if record.call.get("internal")]:
            head["internal"] = internal
        index = _json({**head, "columns": COLUMNS, "names": names, "keys": keys, "pages": pages})
        offset = file.tell()
        file.write(index)
        file.seek(0)
        file.write(HEADER.pack(MAGIC, version, offset, len(index), crc32(index)))
        if check_size:
            check_size(offset + len(index))
    return offset + len(index)


def target_order(target: str) -> tuple[int, int, str]:
    """Sort cubins, then PTX, then AMD code, each from the oldest GPU."""
    parsed = Target(target)
    return ("cubin", "ptx", "hsaco").index(parsed.kind), parsed.cc or len(target), target


def _image_order(image: Image) -> tuple[object, ...]:
    return *target_order(image.target), image.min_driver


def _arrange(record: KernelRecord, images: Sequence[Image]) -> _Kernel:
    numbering = Numbering(record.axes)
    variants: dict[int, list[Image]] = {}
    for image in images:
        number = numbering.number(image.axes)
        if number is None:
            raise BundleError(f"cannot store {image!r}: its labels are not those that {record.name!r} lists")
        variants.setdefault(number, []).append(image)
    return _Kernel(record, [(number, sorted(variants[number], key=_image_order)) for number in sorted(variants)])


class _Block:
    """A block of code that is being filled."""

    def __init__(self) -> None:
        self.code = bytearray()
        self._words: set[int] = set()
        self._last: Image | None = None
        self._has_large_module = False

    def takes(self, image: Image, code: bytes, words: set[int]) -> bool:
        if self._last is None:
            return True
        if len(self.code) + len(code) > BLOCK_BYTES:
            return False
        if _image_order(self._last) != _image_order(image) and len(self.code) >= _BYTES_BEFORE_A_NEW_TARGET:
            return False
        if len(words - self._words) < 0.4 * len(words):
            return len(self._words) < _WORDS_BEFORE_A_REPEAT
        is_sibling = self._last.kernel == image.kernel
        return len(self._words) < (_WORDS_BEFORE_A_SIBLING if is_sibling else _WORDS_BEFORE_A_NEW_KERNEL)

    def add(self, image: Image, code: bytes, words: set[int]) -> None:
        self.code += code
        self._has_large_module |= len(code) > _LARGE_MODULE_BYTES
        self._words |= words
        self._last = image

    def finished(self) -> bytes:
        return _LargeModule(self.code) if self._has_large_module else bytes(self.code)


def _blocks(kernels: Sequence[_Kernel], places: dict[object, _Place]) -> Iterator[bytes]:
    """Yield the blocks of code, and note in `places` where each module went."""
    images = [image for kernel in kernels for _, images in kernel.variants for image in images]
    images.sort(key=_image_order)  # Stable, so that siblings, which differ least, stay neighbours.
    by_digest: dict[bytes, _Place] = {}
    number, block = 0, _Block()
    for image in images:
        if image._module in places:
            continue
        code = image.code
        if not 0 < len(code) <= MAX_BLOCK_BYTES:
            raise BundleError(f"cannot store {image!r}: it has {len(code):,} bytes, not 1 to {MAX_BLOCK_BYTES:,}")
        digest = hashlib.sha256(code).digest()
        if digest not in by_digest:
            # PTX is not counted: the driver takes far longer to compile it than we do to unpack it.
            counted = 0 if image.kind == "ptx" else min(len(code), BLOCK_BYTES) // 8 * 8
            words = set(memoryview(code)[:counted].cast("Q"))
            if not block.takes(image, code, words):
                yield block.finished()
                number, block = number + 1, _Block()
            by_digest[digest] = (number, len(block.code), len(code))
            block.add(image, code, words)
        places[image._module] = by_digest[digest]
    if block.code:
        yield block.finished()


class _Page:
    """A page that is being filled."""

    def __init__(self) -> None:
        self.kernels: dict[str, dict[str, Any]] = {}
        self.programs: dict[str, int] = {}
        self.blocks: dict[_Reference, int] = {}
        self.size = 0

    def add_record(self, record: KernelRecord) -> None:
        stored = self._section(record.name)["record"] = encode_kernel(record)
        self.size += len(_json(stored))

    def add_variant(
        self, kernel: str, number: int, images: list[Image], places: dict[object, _Place], blocks: list[_Reference]
    ) -> None:
        rows = []
        for image in images:
            if image._program not in self.programs:
                self.programs[image._program] = len(self.programs)
                self.size += len(image._program)
            block, start, size = places[image._module]
            module = (self.blocks.setdefault(blocks[block], len(self.blocks)), start, size)
            rows.append([*(getattr(image, field) for field in STORED_FIELDS), self.programs[image._program], module])
        section = self._section(kernel)
        section["variants"].append(number)
        section["images"].append(rows)
        self.size += len(_json(rows))

    def _section(self, kernel: str) -> dict[str, Any]:
        return self.kernels.setdefault(kernel, {"variants": [], "images": []})

    def encode(self) -> bytes:
        return _json({"kernels": self.kernels, "programs": list(self.programs), "blocks": list(self.blocks)})


def _pages(
    kernels: Sequence[_Kernel], places: dict[object, _Place], blocks: list[_Reference], keys: list[tuple[str, int]]
) -> Iterator[bytes]:
    """Yield the pages, and note in `keys` the first entry of each."""
    page = _Page()
    for kernel in sorted(kernels, key=lambda kernel: kernel.record.name):
        for number, images in [(RECORD, []), *kernel.variants]:
            if not page.kernels:
                keys.append((kernel.record.name, number))
            if number == RECORD:
                page.add_record(kernel.record)
            else:
                page.add_variant(kernel.record.name, number, images, places, blocks)
            if page.size >= PAGE_BYTES:
                yield page.encode()
                page = _Page()
    if page.kernels:
        yield page.encode()


def _write_members(
    file: BinaryIO, members: Iterable[bytes], compress: Callable[[bytes], bytes], jobs: int | None
) -> list[_Reference]:
    """Compress members in threads, a few at a time so that memory stays bounded, and append them in order."""
    threads = max(1, min(jobs or os.cpu_count() or 1, 16))
    references = []
    waiting: deque[tuple[int, Future[bytes]]] = deque()

    def write_oldest() -> None:
        raw_size, future = waiting.popleft()
        stored = future.result()
        references.append((file.tell(), len(stored), raw_size, crc32(stored)))
        file.write(stored)

    with ThreadPoolExecutor(threads) as pool:
        for raw in members:
            waiting.append((len(raw), pool.submit(compress, raw)))
            if len(waiting) > threads:
                write_oldest()
        while waiting:
            write_oldest()
    return references


def _json(value: object) -> bytes:
    text = json.dumps(value, separators=(",", ":"), default=dict).encode()
    if len(text) > MAX_JSON_BYTES:
        raise BundleError(f"a kernel's metadata has {len(text):,} bytes; a bundle takes {MAX_JSON_BYTES:,} at most")
    return text
