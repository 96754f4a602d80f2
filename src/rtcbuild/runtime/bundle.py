"""A loaded bundle."""

from __future__ import annotations

from rtcbuild.runtime import variants
from rtcbuild.runtime.container import BundleFile
from rtcbuild.runtime.errors import ArgumentError, BundleError, NoImageError
from rtcbuild.runtime.extension import launcher
from rtcbuild.runtime.kernel import Kernel, Shelf, make_kernel
from rtcbuild.runtime.targets import parse_capability, usable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from rtcbuild.runtime.device import Device
    from rtcbuild.runtime.records import Image, Store


class UnknownKernel(BundleError, KeyError, AttributeError):
    """A bundle has no kernel of that name."""

    __str__ = BundleError.__str__  # KeyError's would quote the message.


def load(source: object) -> Bundle:
    """Open a bundle from a path, bytes or an `importlib.resources` object. It calls no driver and writes nothing."""
    return Bundle(BundleFile(source))


class Bundle:
    """Kernels by name: `ops.softmax` or `ops["softmax"]`. Each is read, and loaded on a GPU, when it is first used."""

    def __init__(self, store: Store) -> None:
        self.__shelf = Shelf(store)
        self.__kernels: dict[str, Kernel] = {}
        self.name = store.name

    def lookup(self, kernel: str, capability: object, driver: object = None, **axes: object) -> Image:
        """Return the image that a GPU of this capability would run, leaving `when` aside. It needs no GPU."""
        try:
            gpu, version = parse_capability(capability), _version(driver)
        except ValueError as error:
            raise ArgumentError(f"lookup(): {error}") from None
        return variants.lookup(self.__shelf.store, self.__known(kernel), gpu, version, axes)

    def images(self, kernel: str | None = None) -> list[Image]:
        """Return every image, or those that one kernel's name can run."""
        store = self.__shelf.store
        names = self if kernel is None else [record.name for record in variants.members_of(store, self.__known(kernel))]
        return [image for name in names for image in store.images(name)]

    def preload(self, *kernels: str, device: int | Device | None = None) -> None:
        """Load the kernels' images for a GPU now, and not at their first calls. By default, all that it can run."""
        from rtcbuild.runtime.device import index_of

        facts = launcher.describe_device(index_of(device))
        for kernel in kernels or self:
            by_variant: dict[str, list[Image]] = {}
            for image in self.images(kernel):
                by_variant.setdefault(repr((image.kernel, image.axes)), []).append(image)
            loaded = [self.__load_best(images, facts) for images in by_variant.values()]
            if kernels and not any(loaded):
                why = variants.why_no_image(self.images(kernel), facts["capability"], facts["driver"])
                raise NoImageError(variants.no_image_text(kernel, str(facts["name"]), [why]))

    def close(self) -> None:
        """Let go of the file, wait for the GPU and unload the code. What a graph has captured stays loaded."""
        self.__shelf.close()

    def __getitem__(self, name: str) -> Kernel:
        if name not in self.__kernels:
            self.__kernels.setdefault(name, make_kernel(self.__shelf, self.__known(name), {}, None))
        return self.__kernels[name]

    def __getattr__(self, name: str) -> Kernel:
        if name.startswith(("__", "_Bundle__")):
            raise AttributeError(name)
        kernel = self[name]
        setattr(self, name, kernel)
        return kernel

    def __contains__(self, name: object) -> bool:
        self.__shelf.modules.check_open()
        return name in self.__shelf.store.kernel_names

    def __iter__(self) -> Iterator[str]:
        self.__shelf.modules.check_open()
        return iter(self.__shelf.store.kernel_names)

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __dir__(self) -> list[str]:
        return list({*super().__dir__(), *(() if self.__shelf.modules.closed else self)})

    def __enter__(self) -> Bundle:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Bundle, (self.__shelf.store,)

    def __repr__(self) -> str:
        return f"<Bundle {self.name!r}: {'closed' if self.__shelf.modules.closed else variants.listing(self)}>"

    def __known(self, name: str) -> str:
        if name not in self:
            raise UnknownKernel(f"the bundle {self.name!r} has no kernel {name!r}; {variants.suggestion(name, self)}")
        return name

    def __load_best(self, images: list[Image], facts: Any) -> bool:
        for image in usable(images, facts["capability"], facts["driver"]):
            try:
                self.__shelf.modules.function(image, facts["index"])
            except NoImageError:
                continue
            return True
        return False


def _version(driver: object) -> tuple[int, int] | None:
    if driver is None:
        return None
    if type(driver) is int and driver >= 1000:  # As cuDriverGetVersion gives it.
        return driver // 1000, driver % 1000 // 10
    parts = list(map(str, driver)) if isinstance(driver, (tuple, list)) else str(driver).strip().split(".")
    if len(parts) > 2 or not parts or not all(part.isdecimal() and len(part) < 3 for part in parts):
        raise ValueError(f"{driver!r} is not the CUDA version of a driver; write one like (12, 4) or '12.4'")
    return int(parts[0]), int(parts[1]) if len(parts) > 1 else 0
