"""C structs as ctypes lays them out, which is as the compiler does."""

import ctypes
from ctypes import c_int, c_int64, c_uint8, c_uint64


def structure(**fields):
    return type("Structure", (ctypes.Structure,), {"_fields_": list(fields.items())})


# From rtcbuild/layout.cuh.
Layout = structure(
    rank=c_int,
    contiguous=c_int,
    size=c_int64,
    shape=c_int64 * 8,
    stride=c_int64 * 8,
    multiplier=c_uint64 * 8,
    shift=c_uint8 * 8,
)
