"""The build side's reader: a bundle file as a store of kernels and images, read a page at a time.

The pages hold one sorted run of entries: for each kernel by name, its record and then its variants by number. The
index has the first key of each page. So finding a variant reads one or two pages, however many there are, and small
kernels share a page and compress together.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rtcbuild.bundles.pages import Numbering, check_row, counts, decode_kernel, expect, strings
from rtcbuild.bundles.sections import MAX_BLOCK_BYTES, Sections
from rtcbuild.bundles.store import Candidate
from rtcbuild.runtime.errors import BundleError
from rtcbuild.runtime.records import Image, KernelRecord, Label, image_of
from rtcbuild.runtime.targets import Capability

RECORD = -1  # The place of a kernel's record: before its variant 0.
_CACHED_PAGES = 64
_CACHED_BLOCKS = 4


class BundleFile:
    """The kernels in a bundle, which is given as a path, bytes or an `importlib.resources` object."""

    compiles = False

    def __init__(self, source: object) -> None:
        self.sections = sections = Sections(source)
        self.where, self.size = sections.where, sections.size
        self.format, self.checksum = sections.format, sections.checksum
        index = sections.index
        try:
            self.name = expect(index.get("name"), str, "the name")
            self.compilers = strings(index.get("compilers"), "the list of compilers")
            self.shard = None if index.get("shard") is None else expect(index["shard"], dict, "the shard")
            self.internal_names: Sequence[str] = strings(index.get("internal", []), "the list of internal kernels")
            self._columns = strings(index.get("columns"), "the list of columns")
            self._keys = expect(index.get("keys"), list, "the list of keys")
            self._references = expect(index.get("pages"), list, "the list of pages")
            if len(self._keys) != len(self._references):
                raise ValueError("the keys do not match the pages")
        except ValueError as error:
            sections.close()
            raise sections.damaged(f"in its index, {error}") from None
        self._names: tuple[str, ...] | None = None
        self._kernels: dict[str, tuple[KernelRecord, Numbering]] = {}
        self._pages: dict[int, dict[str, Any]] = {}
        self._blocks: dict[tuple[int, ...], bytes] = {}

    @property
    def kernel_names(self) -> Sequence[str]:
        """The names in the spec's order. Asking whether one is among them does not read the others."""
        return _Lazy(self._all_names, lambda name: isinstance(name, str) and self._find_kernel(name) is not None)

    def kernel(self, name: str) -> KernelRecord:
        return self._kernel(name)[0]

    def group(
        self,
        kernel: str,
        labels: Sequence[Label],
        capability: Capability | None = None,
        driver: tuple[int, int] | None = None,
    ) -> Sequence[Candidate]:
        numbers = self._kernel(kernel)[1].group(labels)
        return _Lazy(lambda: self._variants(kernel, numbers.start, numbers.stop))

    def images(self, kernel: str) -> Sequence[Image]:
        count = self._kernel(kernel)[1].count
        return tuple(image for _, images in self._variants(kernel, 0, count) for image in images())

    def close(self) -> None:
        self.sections.close()
        self._blocks.clear()

    def __enter__(self) -> BundleFile:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _all_names(self) -> Iterator[str]:
        if self._names is None:
            stored = self.sections.read_json(self.sections.index.get("names"), "the list of kernels")
            try:
                self._names = strings(stored.get("names"), "the list of kernels")
            except ValueError as error:
                raise self.sections.damaged(str(error)) from None
        return iter(self._names)

    def _kernel(self, name: str) -> tuple[KernelRecord, Numbering]:
        found = self._find_kernel(name)
        if found is None:
            raise BundleError(f"{self.where} has no kernel {name!r}")
        return found

    def _find_kernel(self, name: str) -> tuple[KernelRecord, Numbering] | None:
        if name not in self._kernels:
            try:
                part = next((part for _, part in self._parts(name, RECORD, 0)), None)
                if part is None:
                    return None
                record = decode_kernel(name, part.get("record"))
            except ValueError as error:
                raise self._malformed(name, error) from None
            self._kernels[name] = record, Numbering(record.axes)
        return self._kernels[name]

    def _parts(self, kernel: str, start: int, stop: int) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        """Yield each page that may hold a kernel's entries from `start` to before `stop`, and its part of that page."""
        try:
            first, last = bisect_right(self._keys, [kernel, start]) - 1, bisect_left(self._keys, [kernel, stop])
        except TypeError:
            raise ValueError("a key is malformed") from None
        for number in range(max(first, 0), last):
            page = self._pages.get(number)
            if page is None:
                page = self.sections.read_json(self._references[number], f"page {number}")
                _remember(self._pages, number, page, _CACHED_PAGES)
            part = expect(page.get("kernels"), dict, "a page's kernels").get(kernel)
            if part is not None:
                yield page, expect(part, dict, "its part of a page")

    def _variants(self, kernel: str, start: int, stop: int) -> Iterator[Candidate]:
        numbering = self._kernel(kernel)[1]
        try:
            for page, part in self._parts(kernel, start, stop):
                numbers = expect(part.get("variants"), list, "the list of variants")
                rows = expect(part.get("images"), list, "the list of images")
                if len(numbers) != len(rows) or not {int}.issuperset(map(type, numbers)):
                    raise ValueError("the list of variants is malformed")
                for number, variant_rows in zip(numbers, rows, strict=True):
                    if start <= number < stop:
                        labels = numbering.labels(number)
                        yield labels, self._images_reader(kernel, labels, page, variant_rows)
        except ValueError as error:
            raise self._malformed(kernel, error) from None

    def _images_reader(
        self, kernel: str, labels: dict[str, Label], page: dict[str, Any], rows: object
    ) -> Callable[[], Sequence[Image]]:
        def read() -> Sequence[Image]:
            try:
                return tuple(self._image(kernel, labels, page, row) for row in expect(rows, list, "a variant"))
            except ValueError as error:
                raise self._malformed(kernel, error) from None

        return read

    def _image(self, kernel: str, labels: dict[str, Label], page: dict[str, Any], values: object) -> Image:
        row = dict(zip(self._columns, expect(values, list, "an image"), strict=False))
        program = expect(_item(page, "programs", row.get("program")), str, "a launch program")
        block, start, size = counts(row.get("module"), 3, "an image's module")
        reference = self.sections.reference(_item(page, "blocks", block), "a block of code")
        if start + size > reference[2]:
            raise ValueError("an image ends outside its block")
        check_row(row)
        facts = (kernel, dict(labels), [*row], [*row.values()], program, (reference, start, size))
        return image_of(facts, lambda _: self._code(reference, start, start + size))

    def _code(self, reference: tuple[int, ...], start: int, end: int) -> bytes:
        block = self._blocks.get(reference)
        if block is None or len(block) < end:
            # A first launch unpacks no further than it needs. A second visit suggests that more will follow.
            what, needed = f"the block of code at byte {reference[0]:,}", end if block is None else None
            block = self.sections.read(list(reference), what, MAX_BLOCK_BYTES, needed)
            _remember(self._blocks, reference, block, _CACHED_BLOCKS)
        return block[start:end]

    def _malformed(self, kernel: str, error: ValueError) -> BundleError:
        return self.sections.damaged(f"in kernel {kernel!r}, {error}")


class _Lazy(Sequence):  # type: ignore[type-arg]
    """A sequence that is read only as far as it is iterated."""

    def __init__(self, items: Callable[[], Iterator[Any]], contains: Callable[[object], bool] | None = None) -> None:
        self._items = items
        self._contains = contains
        self._all: tuple[Any, ...] | None = None

    def _whole(self) -> tuple[Any, ...]:
        if self._all is None:
            self._all = tuple(self._items())
        return self._all

    def __iter__(self) -> Iterator[Any]:
        return self._items() if self._all is None else iter(self._all)

    def __contains__(self, item: object) -> bool:
        return self._contains(item) if self._contains else item in self._whole()

    def __bool__(self) -> bool:
        return any(True for _ in self)

    def __len__(self) -> int:
        return len(self._whole())

    def __getitem__(self, position: Any) -> Any:
        return self._whole()[position]


def _item(page: dict[str, Any], table: str, position: object) -> object:
    items = expect(page.get(table), list, f"the list of {table}")
    if type(position) is not int or not 0 <= position < len(items):
        raise ValueError(f"an image points outside the list of {table}")
    return items[position]


def _remember(cache: dict[Any, Any], key: object, value: object, limit: int) -> None:
    # Starting afresh needs no lock, where dropping the oldest would; and a lock can be left held by a fork.
    if len(cache) >= limit:
        cache.clear()
    cache[key] = value
