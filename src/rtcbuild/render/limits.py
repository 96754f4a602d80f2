"""Bounds the work and the memory of one render. It counts steps, so a template fails on every machine or on none."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from jinja2 import Undefined
from jinja2.utils import Namespace

MAX_SOURCE = 16 << 20
MAX_STEPS = 5_000_000
MAX_BITS = 1024
MAX_TAGS = 20_000  # Jinja takes about a second to compile 10,000.

_FORMAT_FIELD = re.compile(r"%(?:\(\w*\))?[-+ #0-9.*]*|\{(?:[^{}]|\{\w*\})*\}")


class Meter:
    """What one render may still do. A step is about one node of a template; going over raises ValueError."""

    def __init__(self, scale: int = 1) -> None:
        self._steps = MAX_STEPS * scale
        self._size = MAX_SOURCE * scale

    def spend(self, steps: int) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise ValueError(f"the template passes the limit of {MAX_STEPS:,} steps; look for a runaway loop")

    def allow(self, size: int) -> None:
        if size > self._size:
            raise ValueError(f"the text passes the limit of {MAX_SOURCE >> 20} MiB a variant; look for a runaway loop")

    def join(self, pieces: Iterable[str]) -> str:
        kept, size = [], 0
        for piece in pieces:
            kept.append(piece)
            size += len(piece)
            if size > self._size:
                self.allow(size)
        self.spend(size >> 6)
        return "".join(kept)

    def weigh(self, value: object) -> int:
        """Pay for handling a value, and return about how long its text would be."""
        if isinstance(value, str):
            self.spend(len(value) >> 6)
            size = len(value)
        elif isinstance(value, int):
            _allow_bits(value.bit_length())
            size = 1 + value.bit_length() // 3
        elif isinstance(value, Namespace):
            size = self.weigh(value._Namespace__attrs)
        elif isinstance(value, Collection) and not isinstance(value, Undefined):
            self.spend(2 * len(value))
            size = sum(map(self.weigh, value.items() if isinstance(value, Mapping) else value))
        else:
            size = 1
        self.allow(size)
        return size

    def foresee(self, operation: str, operands: Sequence[Any]) -> None:
        """Refuse an operator, a filter or a method whose result would be too large, before it is made."""
        sizes = [self.weigh(operand) for operand in operands]
        counts = [abs(operand) for operand in operands[1:] if isinstance(operand, int)]
        widest = max(*sizes[1:], *counts, 0, 0)
        match operation, operands:
            case "**", [int(base), int(exponent)]:
                _allow_bits((abs(base).bit_length() - 1) * max(exponent, 0))
            case "*", [str(text), int(times)] | [int(times), str(text)]:
                self.allow(len(text) * times)
            case "*", [list() | tuple() as items, int(times)] | [int(times), list() | tuple() as items]:
                self.spend(len(items) * max(times, 0))
            case "%" | "format", [str(text), *arguments]:
                self.allow(_formatted_size(text, arguments, max(sizes[1:], default=0)))
            case "center" | "ljust" | "rjust" | "zfill", _:
                self.allow(widest)
            case "batch" | "slice" | "round", _:
                self.spend(10 * widest)
            case "sum", [Collection() as items, *_, list() | tuple()]:
                self.spend(len(items) * sizes[0] >> 6)
            case "indent", [text, *_]:
                self.allow(widest * len(str(text).splitlines()))
            case "replace", [text, old, *_]:
                self.allow(max(sizes[2:], default=0) * str(text).count(str(old)))
            case "join", [str() as glue, Collection() as items]:
                self.allow(len(glue) * len(items))
            case "tojson" | "wordwrap", _:
                self.allow(sizes[0] * (widest if operation == "tojson" else max(sizes[1:], default=0)))


def _allow_bits(bits: int) -> None:
    if bits > MAX_BITS:
        raise ValueError(f"a number passes the limit of {MAX_BITS} bits; look for a runaway power or product")


def _formatted_size(text: str, arguments: Sequence[object], largest: int) -> int:
    size = 0
    for field in _FORMAT_FIELD.findall(text):
        # `%*d` and `{:{}}` take their width from an argument.
        widths = repr(arguments) if "*" in field or "{" in field[1:] else field
        size += largest + max((int(digits[:20]) for digits in re.findall(r"[1-9][0-9]*", widths)), default=0)
    return size
