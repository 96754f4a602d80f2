"""An open bundle for an install that has no extension. It does all that needs no GPU."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from rtcbuild.bundles import lookup
from rtcbuild.bundles.reader import BundleFile
from rtcbuild.bundles.store import Store
from rtcbuild.runtime.bundle import origin_of, reopen
from rtcbuild.runtime.errors import ArgumentError, BundleError
from rtcbuild.runtime.extension import missing
from rtcbuild.runtime.records import Image, KernelRecord
from rtcbuild.runtime.targets import Capability


class OfflineBundle:
    """An `OpenBundle` over the build side's reader, or over a compiler."""

    origin: object = None
    checksum = 0

    def __init__(self, store: Store) -> None:
        self.store, self.name, self.compiles = store, store.name, store.compiles
        self._is_closed = False

    def kernel_names(self) -> Sequence[str]:
        self._check_open()
        internal = set(self.store.internal_names)
        return [name for name in self.store.kernel_names if name not in internal]

    def internal_names(self) -> Sequence[str]:
        self._check_open()
        return self.store.internal_names

    def why_lacking(self, kernel: str) -> str | None:
        self._check_open()
        if kernel in self.store.kernel_names:
            return None
        return f"the bundle {self.name!r} has no kernel {kernel!r}; {lookup.suggestion(kernel, self.kernel_names())}"

    def records(self, kernel: str) -> list[KernelRecord]:
        return [self.store.kernel(kernel), *lookup.alternatives_of(self.store, kernel)]

    def pinned(self, kernel: str, pins: Mapping[str, object]) -> list[str]:
        """Return the alternatives that have these axes and labels."""
        self._check_open()
        names, mistakes = [], []
        for record in lookup.alternatives_of(self.store, kernel):
            try:
                lookup.labels_of(self.store, record, pins, f"{kernel}.select()")
                names.append(record.name)
            except ArgumentError as error:
                mistakes.append(error)
        if mistakes and not names:
            raise mistakes[0]
        return names

    def images(self, kernel: str) -> Sequence[Image]:
        return self.store.images(kernel)

    def lookup(
        self, kernel: str, capability: Capability, driver: tuple[int, int] | None, axes: Mapping[str, object]
    ) -> Image:
        return lookup.lookup(self.store, kernel, capability, driver, axes)

    def code(self, *_: object) -> NoReturn:
        raise missing()

    preload = code

    def is_closed(self) -> bool:
        return self._is_closed

    def close(self) -> None:
        self._is_closed = True
        self.store.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return reopen, (self.origin, self.checksum)

    def _check_open(self) -> None:
        if self._is_closed:
            raise BundleError(f"the bundle {self.name!r} is closed; load it again")


def open_file(source: object) -> OfflineBundle:
    file = BundleFile(source)
    opened = OfflineBundle(file)
    opened.checksum, opened.origin = file.checksum, origin_of(file.where, file.sections.data)
    return opened
