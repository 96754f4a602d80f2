"""Ship precompiled GPU kernels: build a bundle from a spec, load it, call its kernels."""

from rtcbuild.runtime.errors import (
    ArgumentError,
    BundleError,
    CompileError,
    DriverError,
    Error,
    LaunchError,
    NoImageError,
    SpecError,
)

__version__ = "0.1.0"
