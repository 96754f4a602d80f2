"""What a pickled bundle or kernel of version 0.1 names."""

from rtcbuild.runtime.bundle import reopen as _reopen

__all__ = ["_reopen"]
