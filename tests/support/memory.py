"""Measures this process's memory, for tests of leaks."""

import gc
import mmap
from pathlib import Path


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text(encoding="ascii").split()[1]) * mmap.PAGESIZE
