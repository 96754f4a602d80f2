"""What the launcher asks of an array library. An ArgumentError's text here is what follows the argument's name."""

from __future__ import annotations

from rtcbuild.runtime.errors import ArgumentError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from rtcbuild.runtime._launcher import Description

    # An output's shape, dtype code and device, and the call's stream if the caller named one.
    Request = tuple[tuple[int, ...], int, int, int | None]

CUDA, ROCM, MANAGED = 2, 10, 13  # DLPack's kinds of device.


class Library:
    """The defaults suit rtcbuild's own arrays. The other libraries differ from it where they must."""

    def describe(self, array: Any) -> Description:
        description: Description = array._description
        return description

    def current_stream(self, device: int) -> int:
        return 0

    def allocate(self, like: Any, request: Request) -> Any:
        return like._allocate(request)

    def dtype_name(self, code: int) -> str:
        name: str = _dtypes().NAMES[code]
        return name

    def with_strides(self, array: Any, strides: tuple[int, ...]) -> Any:
        """Return the memory of an output that `allocate` has just made, with its dimensions in another order."""
        return array.view(strides=strides)

    def dtype_code(self, dtype: Any) -> int:
        name = str(dtype).removeprefix("torch.")
        if name not in _dtypes().CODES:
            raise ArgumentError(f"has dtype {name}, which no kernel takes; convert it, or view it as integers")
        return int(_dtypes().CODES[name])


def _dtypes() -> Any:
    """A first launch on torch's tensors has no use for the table, and so does not wait for it."""
    import rtcbuild.runtime.dtypes as dtypes

    return dtypes


OWN = Library()
