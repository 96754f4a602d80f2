"""Turn a `Job` into a `Module` with NVRTC, nvcc or hipRTC."""

from rtcbuild.compilers.capacity import default_jobs
from rtcbuild.compilers.choice import Survey, assign, choose, survey
from rtcbuild.compilers.compiler import Compiler
from rtcbuild.compilers.pool import Outcome, Pool, Task

__all__ = ["Compiler", "Outcome", "Pool", "Survey", "Task", "assign", "choose", "default_jobs", "survey"]
