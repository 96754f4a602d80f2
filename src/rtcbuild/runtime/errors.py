"""The exceptions that rtcbuild raises."""


class Error(Exception):
    """The base of every error that rtcbuild raises on purpose."""


class SpecError(Error):
    """A spec, a template or a build option is wrong."""


class CompileError(Error):
    """A compiler is missing or failed, or what it made breaks a rule of the spec."""


class BundleError(Error):
    """A bundle cannot be read or written, is damaged, or is too new."""


class NoImageError(Error):
    """The bundle has no image for this call on this GPU and driver."""


class ArgumentError(Error):
    """A call's arguments do not match the kernel. Nothing was launched."""


class LaunchError(Error):
    """A launch breaks a limit of the device or the image, or it failed."""


class DriverError(Error):
    """The GPU driver is missing or reported a failure."""


def import_lzma() -> object:
    """Return the lzma module, which Python can be built without."""
    try:
        import lzma
    except ImportError as error:
        raise BundleError(
            "bundles are compressed with xz, and this Python was built without its lzma module; use another Python, "
            "or install liblzma-dev (or xz-devel) and build this one again"
        ) from error
    return lzma
