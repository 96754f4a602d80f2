"""The C extension, built from native/."""

from collections.abc import Sequence
from typing import Any, TypedDict

from typing_extensions import Self

from rtcbuild.runtime.targets import Capability

# The address, the dtype's code, the device, whether it is read-only, the shape, and the strides in elements.
Description = tuple[int, int, int, bool, Sequence[int], Sequence[int] | None]

class DeviceFacts(TypedDict):
    index: int
    handle: int
    name: str
    capability: Capability
    driver: tuple[int, int]
    sm_count: int
    warp: int
    max_shared: int

class Program:
    def __new__(cls, decoded: object, slot_count: int, is_select: bool, /) -> Self: ...

class Function: ...

class Module:
    def __new__(cls, device: int, code: bytes, /) -> Self: ...
    def function(self, symbol: str, /) -> Function: ...

class Group:
    def __new__(cls, choices: object, variant_count: int, rules: list[list[int]], extent_count: int, /) -> Self: ...

class Member:
    def __new__(
        cls,
        chooser: object,
        select: Program,
        names: tuple[str, ...],
        kinds: bytes,
        keys: tuple[dict[Any, int] | None, ...],
        positional: int,
        key_count: int,
        /,
    ) -> Self: ...
    def close(self) -> None: ...

class Launcher:
    def __new__(cls, name: str, entries: tuple[tuple[Any, ...], ...], /) -> Self: ...
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
    def _explain(self, /, *args: Any, **kwargs: Any) -> Any: ...

def count_devices() -> int: ...
def describe_device(index: int, /) -> DeviceFacts:
    """Open a device. -1 is that of the thread's current context, or else the first."""

def drive(device: int, function: str, what: str | None, arguments: tuple[int | None, ...], /) -> tuple[int, ...]:
    """Call a function of native/driver.h. Each None is a result, and they are returned.

    `what` words the DriverError. Without it, the driver's error code is returned instead.
    """

def check_captures(device: int, stream: int, /) -> None:
    """Refuse a stream that the caller did not name, if torch or CuPy is capturing another."""

def check_place(device_type: int, /) -> None:
    """Refuse a kind of device, by DLPack's number, that the driver cannot reach."""

def describe_capsule(capsule: object, /) -> Description: ...
def make_capsule(owner: object, description: Description, versioned: bool, /) -> object: ...
def is_exchange_table(table: object, /) -> bool: ...
def exchange_stream(table: object, device: int, /) -> int: ...
def exchange_allocate(table: object, shape: Sequence[int], dtype: int, device: int, /) -> Any: ...
def set_hooks(any_hook: bool, /) -> None: ...
def unload_orphans() -> None:
    """Unload the modules that nothing uses any more."""
