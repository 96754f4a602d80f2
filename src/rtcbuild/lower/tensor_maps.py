"""Stages a tensor map's request, after checking the rules that cuda.h gives for it."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce

from rtcbuild.lower.assembler import Operand
from rtcbuild.lower.expressions import Expressions
from rtcbuild.lower.interface import ArrayDimension
from rtcbuild.runtime import dtypes
from rtcbuild.spec.messages import error, listing, quote
from rtcbuild.spec.model import Expr, TensorMap

# The driver's codes. It only moves the elements, so a dtype that it lacks goes as an integer of its size.
_DTYPES = {"int32": 3, "int64": 5, "float16": 6, "float32": 7, "float64": 8, "bfloat16": 9}
_BY_SIZE = {1: 0, 2: 1, 4: 2, 8: 4}
_SETTINGS = {"swizzle": (0, 32, 64, 128), "interleave": (0, 16, 32), "l2_promotion": (0, 64, 128, 256)}
_CORNER_LIMITS = {3: 32768, 4: 128, 5: 16}
# The lists of rtcb_map_request and their lengths. They follow nine single numbers.
_LISTS = {"shape": 5, "strides": 4, "box": 5, "element_strides": 5, "lower": 3, "upper": 3}
_FOLDS = {"MULTIPLY": operator.mul, "MODULO": operator.mod, "LESS_EQUAL": operator.le, "BIT_AND": operator.and_}


def stage_tensor_map(values: Expressions, spec: TensorMap, dtype: str) -> int:
    """Emit the checks and the request, and return the request's offset."""
    code = values.code
    offset = code.reserve(8 * (9 + sum(_LISTS.values())))
    present = values.is_present(values.interface.arrays[spec.array])
    with code.only_if(code.value("HAS_BLOCKS")), code.only_if(present):
        for position, number in enumerate(_Request(values, spec, dtype).numbers()):
            if number != 0:
                code.emit("PACK_INTEGER", number, dtypes.CODES["int64"], offset + 8 * position)
    return offset


class _Request:
    def __init__(self, values: Expressions, spec: TensorMap, dtype: str) -> None:
        self._values, self._spec, self._dtype = values, spec, dtype
        self._array = values.interface.arrays[spec.array]
        self._size = dtypes.SIZES[dtype]
        self._subject = f"the tensor map '{spec.name}' of '{spec.array}'"
        self._settings = {name: self._setting(name) for name in _SETTINGS}
        self._multiple = max(16, self._settings["interleave"])

    def numbers(self) -> list[Operand]:
        spec, settings = self._spec, self._settings
        self._rule(self._size in _BY_SIZE, f"its elements must have at most 8 bytes, and {self._dtype} has more")
        self._rule(
            (dtypes.TYPES[self._dtype].kind == "float" and self._size > 1) or not spec.fill_nan,
            "fill_nan needs a float of 16 bits or more",
        )
        self._rule(
            settings["interleave"] != 32 or settings["swizzle"] == 32, "an interleave of 32 needs a swizzle of 32"
        )
        shape, strides = self._view()
        lists = {"shape": shape, "strides": strides}
        steps = self._list("element_strides", spec.element_strides, len(shape), 1, 8)
        lists["element_strides"] = steps or [1] * len(shape)
        if steps and not settings["interleave"]:
            rule = f"the last of 'element_strides' must be 1, not {steps[-1]}: without 'interleave' the GPU ignores it"
            self._rule(self._between(steps[-1], 1, 1), rule)
        channels: Operand = 0
        pixels: Operand = 0
        if spec.im2col:
            limit = _CORNER_LIMITS[len(shape)]
            for name, corner in (("lower", spec.im2col.lower), ("upper", spec.im2col.upper)):
                lists[name] = self._list(name, corner, len(shape) - 2, -limit, limit - 1)
            for size, lower, upper in zip(shape[1:-1], lists["lower"], lists["upper"], strict=True):
                rule = f"the corners {lower} and {upper} leave no pixel in a dimension of size {size}"
                self._rule(self._op("LESS_EQUAL", self._op("ADD", lower, 1), self._op("ADD", size, upper)), rule)
            (channels,) = self._list("channels", [spec.im2col.channels], 1, 1, 256)
            (pixels,) = self._list("pixels", [spec.im2col.pixels], 1, 1, 1024)
            self._check_inner("channels", channels)
        else:
            lists["box"] = self._list("box", spec.box, len(shape), 1, 256)
            self._check_inner("box's last size", lists["box"][-1])
        codes = [_SETTINGS[name].index(settings[name]) for name in ("interleave", "swizzle", "l2_promotion")]
        element = _DTYPES.get(self._dtype, _BY_SIZE[self._size])
        numbers = [int(bool(spec.im2col)), element, len(shape), *codes, int(spec.fill_nan), channels, pixels]
        for name, length in _LISTS.items():
            innermost_first = lists.get(name, [])[::-1]
            numbers += [*innermost_first, *[0] * (length - len(innermost_first))]
        return numbers

    def _view(self) -> tuple[list[Operand], list[Operand]]:
        """Return the sizes, and the strides in bytes of all dimensions but the last."""
        spec, array, values = self._spec, self._array, self._values
        slot = values.interface.slot[array.name]
        self._rule(spec.shape is not None or array.dims is not None, "an array of shape [...] needs 'shape'")
        if spec.shape is None:
            shape = [values.size_at(ArrayDimension(array, position)) for position in range(len(array.dims or ()))]
        else:
            shape = list(map(values.integer, spec.shape))
        least = 3 if spec.im2col or self._settings["interleave"] else 1
        self._rule(least <= len(shape) <= 5, f"it must have {least} to 5 dimensions, not {len(shape)}")
        for size in shape:
            self._rule(self._between(size, 1, 2**32), f"each size must be from 1 to 2**32, and one is {size}")
        if spec.shape is None and spec.strides is None:
            strides = [self._op("MULTIPLY", values.stride(array, i), self._size) for i in range(len(shape) - 1)]
        else:
            strides = self._own_view(shape)
        if spec.shape is None and array.strided:
            last = values.stride(array, -1)
            self._rule(self._between(last, 1, 1), f"the last dimension must have a stride of 1, not {last}")
        for stride in strides:
            rule = f"each stride must be a multiple of {self._multiple} bytes, and one is {stride} bytes"
            self._rule(values.code.negation(self._op("MODULO", stride, self._multiple)), rule)
            self._rule(
                self._between(stride, 0, 2**40 - 1), f"each stride must be from 0 to below 2**40 bytes, not {stride}"
            )
        aligned = values.code.value("ALIGNED", slot, self._multiple)
        self._rule(aligned, f"the array's address must be aligned to {self._multiple} bytes")
        return shape, strides

    def _own_view(self, shape: Sequence[Operand]) -> list[Operand]:
        """Return the strides of a view that the spec describes, which must stay inside the array."""
        values, slot = self._values, self._values.interface.slot[self._array.name]
        if self._spec.strides is None:
            strides: list[Operand] = []
            for size in reversed(shape[1:]):
                strides.insert(0, self._op("MULTIPLY", size, strides[0] if strides else self._size))
        else:
            strides = self._list("strides", self._spec.strides, len(shape) - 1, 0, 2**40 - 1)
        if self._array.strided and self._spec.strides is not None:
            return strides  # They may come from stride(), and then describe memory that the array only skips over.
        self._rule(values.code.value("CONTIGUOUS", slot), "'shape' without 'strides' needs a contiguous array")
        steps = [
            self._op("MULTIPLY", self._op("ADD", n, -1), step)
            for n, step in zip(shape, [*strides, self._size], strict=True)
        ]
        reach = reduce(lambda a, b: self._op("ADD", a, b), [self._size, *steps])
        held = self._op("MULTIPLY", values.code.emit("PRODUCT", slot, 0), self._size)
        self._rule(
            self._op("LESS_EQUAL", reach, held), f"its view reaches over {reach} bytes, and the array has {held}"
        )
        return strides

    def _check_inner(self, what: str, elements: Operand) -> None:
        if self._settings["interleave"]:
            return
        length, swizzle = self._op("MULTIPLY", elements, self._size), self._settings["swizzle"]
        rule = f"its {what} must span a multiple of 16 bytes, not {length}"
        self._rule(self._values.code.negation(self._op("MODULO", length, 16)), rule)
        if swizzle:
            self._rule(
                self._op("LESS_EQUAL", length, swizzle),
                f"its {what} spans {length} bytes, more than the swizzle's {swizzle}",
            )

    def _setting(self, name: str) -> int:
        expr: Expr | None = getattr(self._spec, name)
        value = 0 if expr is None else self._values.integer(expr)
        if not isinstance(value, int) or value not in _SETTINGS[name]:
            raise error(
                self._spec.at, f"{self._subject}: {quote(name)} must be one of {listing(_SETTINGS[name])} at build time"
            )
        return value

    def _list(self, name: str, exprs: Sequence[Expr] | None, length: int, least: int, most: int) -> list[Operand]:
        if exprs is None:
            return []
        self._rule(len(exprs) == length, f"'{name}' must have {length} value{'s' * (length != 1)}, not {len(exprs)}")
        numbers = list(map(self._values.integer, exprs))
        for number in numbers:
            self._rule(self._between(number, least, most), f"'{name}' must be from {least} to {most}, not {number}")
        return numbers

    def _between(self, value: Operand, least: int, most: int) -> Operand:
        return self._op("BIT_AND", self._op("LESS_EQUAL", least, value), self._op("LESS_EQUAL", value, most))

    def _op(self, op: str, left: Operand, right: Operand) -> Operand:
        if isinstance(left, int) and isinstance(right, int):
            result = int(_FOLDS.get(op, operator.add)(left, right))
            self._rule(abs(result) < 2**63, "its view overflows 64 bits")
            return result
        return self._values.code.value(op, left, right, message=f"{self._subject}: its view {{e0}}")

    def _rule(self, holds: Operand, rule: str) -> None:
        """A rule that the build can see broken fails the build. Any other passes the variant over."""
        if holds == 0:
            raise error(self._spec.at, f"{self._subject}: {rule}")
        self._values.code.check("WHEN", holds, f"{self._subject}: {rule}")
