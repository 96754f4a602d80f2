"""Plays the kernels of project/kernels.cu on the host, for the stand-in driver."""

import ctypes

import numpy as np


def play(launch):
    def array(position, count, dtype="float32"):
        address, size = launch.pointer(position), count * np.dtype(dtype).itemsize
        return np.frombuffer((ctypes.c_char * size).from_address(address), dtype) if address else None

    def last(back=1):
        return launch.scalar(-back, "int32")

    name = launch.symbol
    if "scale" in name:
        dtype, alpha, rows, cols = (
            "float64" if "Id" in name else "float32",
            launch.scalar(-3, "float32"),
            last(2),
            last(),
        )
        x, w = array(0, rows * cols, dtype).reshape(rows, cols), array(1, cols, dtype)
        third = array(2, rows * cols, dtype).reshape(rows, cols)
        if "back" not in name:
            third[:] = alpha * x * (1 if w is None else w)
            return
        array(3, rows * cols, dtype)[:] = (alpha * third * (1 if w is None else w)).ravel()
        if launch.pointer(4):
            array(4, cols, dtype)[:] = (alpha * third * x).sum(0)
    elif "count" in name:
        array(0, last(), "int32")[:] = np.arange(last()) * (2 if "Li2" in name else 1)
    elif name == "widen":
        array(1, 1, "uint64")[0] = int(array(0, 1, "int32")[0]) + launch.scalar(2, "uint64")
    elif name == "line":
        ((slope, start),) = np.frombuffer(launch.parameters[1], "f4,i4")
        array(0, last())[:] = start + slope * np.arange(last())
    elif name == "set_first":
        array(0, 1)[0] = launch.scalar(1, "float32")
    elif name != "note":
        _play_on_vectors(launch, *(array(position, last()) for position in range(len(launch.parameters) - 1)))


def _play_on_vectors(launch, a, b, c=None, d=None, e=None):
    if launch.symbol == "running_sum":
        b[:] = a.cumsum()
    elif launch.symbol == "square":
        b[:] = a * a
    elif launch.symbol == "square_back":
        c[:] = 2 * a * b
    elif launch.symbol == "square_back_back":
        d[:], e[:] = 2 * b * c, 2 * a * c
    elif launch.symbol == "accumulate":
        if c is not None:
            c[:] = a
        a += b[::-1]
    elif launch.symbol == "reverse":
        b[:] = a
        c[:] = b[::-1]
    else:
        b[:] = a + np.frombuffer(launch.variables["offset"], "float32")
