"""Where the build side gets kernels and images from."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from rtcbuild.runtime.records import Image, KernelRecord, Label
from rtcbuild.runtime.targets import Capability

Candidate = tuple[Mapping[str, Label], Callable[[], Sequence[Image]]]


class Store(Protocol):
    """A bundle file, or a compiler."""

    name: str
    compiles: bool  # A params axis may then take a value that it does not list.
    internal_names: Sequence[str]  # They are among `kernel_names` too.

    @property
    def kernel_names(self) -> Sequence[str]: ...

    def kernel(self, name: str) -> KernelRecord:
        """Return the kernel's record."""

    def group(
        self, kernel: str, labels: Sequence[Label], capability: Capability, driver: tuple[int, int] | None
    ) -> Sequence[Candidate]:
        """Return the variants that have these labels on the type and params axes, in listed order.

        Each is the labels of all its axes and a function that gives its images. A file gives the images of
        every target. A compiler makes one for this GPU and driver, and only when the function is called.
        """

    def images(self, kernel: str) -> Sequence[Image]:
        """Return every image of a kernel."""

    def close(self) -> None:
        """Let go of the file."""
