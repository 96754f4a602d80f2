"""Turn a `Job` into a `Module` with NVRTC, nvcc or hipRTC."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

__all__ = ["Compiler", "Outcome", "Pool", "InstalledCompilers", "Task", "assign", "choose", "default_jobs", "survey"]

if TYPE_CHECKING:
    from rtcbuild.compilers.backlog import Task
    from rtcbuild.compilers.capacity import default_jobs
    from rtcbuild.compilers.choice import InstalledCompilers, assign, choose, survey
    from rtcbuild.compilers.compiler import Compiler
    from rtcbuild.compilers.pool import Outcome, Pool
else:
    # Every worker imports this package, and would take twice as long to start if that brought all of these.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = "choice" if name in ("InstalledCompilers", "assign", "choose", "survey") else "pool"
        return getattr(importlib.import_module(f"{__name__}.{home}"), name)
