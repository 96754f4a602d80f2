"""The C extension. Where it was not built, whatever needs it says so."""

from __future__ import annotations

from rtcbuild.runtime.errors import DriverError

TYPE_CHECKING = False


_reason = ""


def missing() -> DriverError:
    return DriverError(
        f"rtcbuild's launcher extension is missing ({_reason}), so it can build and inspect but not launch. "
        "Install rtcbuild again, from a wheel or with a C compiler and Python's headers at hand"
    )


class _Missing:
    def __getattr__(self, name: str) -> object:
        raise AttributeError(name) if name.startswith("__") else missing()


if TYPE_CHECKING:
    from rtcbuild.runtime import _launcher as launcher

    IS_BUILT = True
else:
    try:
        import rtcbuild.runtime._launcher as launcher

        IS_BUILT = True
    except ImportError as error:
        launcher, IS_BUILT, _reason = _Missing(), False, str(error)

__all__ = ["IS_BUILT", "launcher", "missing"]
