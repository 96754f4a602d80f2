"""Lays an array out between guard bands, and tells afterwards what a kernel did that it should not have.

Three patterns are used, and they differ so that copying one over another shows:
- Around an input, all ones. That is a NaN in every float type, so a read out of bounds spoils the result.
- Around a written array, an ordinary number. Arithmetic can leave a NaN's bits as they were.
- In an output, poison: another NaN, or for other types an unlikely value.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from rtcbuild.checking.cases import Case
from rtcbuild.checking.inputs import CaseArray, is_inexact, strides_of
from rtcbuild.report.tables import counted
from rtcbuild.runtime import dtypes
from rtcbuild.runtime.memory import numpy_dtype

GUARD_BYTES = 16384
_ALIGNMENT = 256  # What the driver's allocations have.
_INPUT_GUARD = 0xFF
_OUTPUT_GUARD = 0x4D
_INTEGER_POISON = 0xA5


class GuardedArray:
    """One array's memory as the kernel should find it. `offset` and `strides` count elements."""

    def __init__(self, operand: CaseArray, case: Case, guard_bytes: int) -> None:
        self.operand = operand
        self._dtype: np.dtype[Any] = numpy_dtype(operand.dtype)
        self._written = operand.declared.role != "in"
        size = self._dtype.itemsize
        self.strides = strides_of(operand.declared, operand.shape, case)
        guard_bytes = whole_guard(guard_bytes)
        self.offset = guard_bytes // size + (operand.declared.name in case.misaligned)
        reach = sum((count - 1) * stride for count, stride in zip(operand.shape, self.strides, strict=True))
        self._span = reach + 1 if math.prod(operand.shape) else 0
        length = max((self.offset + self._span) * size + guard_bytes, size)
        self.before = np.full(length, _OUTPUT_GUARD if self._written else _INPUT_GUARD, np.uint8)
        # As plain bytes, because assigning a NaN may change its bits.
        self._bits = np.dtype(f"u{size}" if size <= 8 else f"V{size}")
        self._poison = np.frombuffer(poison_of(operand.dtype), self._bits)[0]
        contents = self._poison if operand.values is None else operand.values.view(self._bits)
        self._elements(self.before)[...] = contents

    def values(self, after: NDArray[np.uint8]) -> NDArray[Any]:
        return self._elements(after).view(self._dtype)

    def unwritten(self, after: NDArray[np.uint8]) -> NDArray[np.bool_]:
        """Mark the elements that still hold poison."""
        return np.asarray((self._elements(after) == self._poison) & (self.operand.values is None))

    def stray_write(self, after: NDArray[np.uint8]) -> tuple[str, str] | None:
        """Return the kind and description of a write to where there should be none, if there was one."""
        name = self.operand.declared.name
        changed = after.view(self._bits) != self.before.view(self._bits)
        inside = as_strided(changed[self.offset :], self.operand.shape, self.strides)
        touched = inside.copy() if not self._written and inside.any() else None
        inside[...] = False
        if changed.any():
            places = np.flatnonzero(changed) - self.offset
            first, count = int(places[0]), len(places)
            if first < 0:
                where = f"{-first:,} before its start"
            elif first >= self._span:
                where = f"{first - self._span + 1:,} past its last"
            else:
                where = f"in a gap of the view, at offset {first:,}"
            return "out of bounds", f"{counted(count, 'element')} written outside '{name}'; the first is {where}"
        if touched is not None:
            return "changed input", f"'{name}' is an input, but has {counted(int(touched.sum()), 'element')} changed"
        return None

    def _elements(self, memory: NDArray[np.uint8]) -> NDArray[Any]:
        strides = [stride * self._dtype.itemsize for stride in self.strides]
        return as_strided(memory.view(self._bits)[self.offset :], self.operand.shape, strides)


def whole_guard(guard_bytes: int) -> int:
    """Round a band up, so that the array after it is aligned as an allocation is."""
    return -(-guard_bytes // _ALIGNMENT) * _ALIGNMENT


def poison_of(dtype: str) -> bytes:
    size = dtypes.SIZES[dtype]
    if not is_inexact(dtype):
        return bytes([_INTEGER_POISON] * size)
    return b"\x7f" if size == 1 else b"\xa5" + b"\xff" * (size - 1)
