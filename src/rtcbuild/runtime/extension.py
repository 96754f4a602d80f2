"""The C extension. Where it was not built, whatever needs it says so."""

from __future__ import annotations

from rtcbuild.runtime.errors import DriverError

TYPE_CHECKING = False


class _Missing:
    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        raise DriverError(
            f"rtcbuild's launcher extension is missing ({self._reason}), so it can build and inspect but not launch. "
            "Install rtcbuild again, from a wheel or with a C compiler and Python's headers at hand"
        )


if TYPE_CHECKING:
    from rtcbuild.runtime import _launcher as launcher

    IS_BUILT = True
else:
    try:
        import rtcbuild.runtime._launcher as launcher

        IS_BUILT = True
    except ImportError as error:
        launcher, IS_BUILT = _Missing(str(error)), False

__all__ = ["IS_BUILT", "launcher"]
