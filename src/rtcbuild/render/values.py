"""How axes look from inside a template, and how values become C++ text."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from jinja2 import Undefined

from rtcbuild.runtime.targets import parse_targets
from rtcbuild.spec.expressions import INT64
from rtcbuild.spec.messages import quote
from rtcbuild.spec.values import DType, Labelled, Unsigned, Value, attribute, equal


class AxisValue:
    """An axis in a template. It pastes and computes as its value, but compares and hashes by its label."""

    _value: DType | Labelled
    _text: str | None

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Undefined):
            return bool(other)  # Raises, and says which name is undefined.
        other = other._value if isinstance(other, AxisValue) else other
        return isinstance(other, Value) and equal(self._value, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self._value.label)

    def __str__(self) -> str:
        if self._text is None:
            raise ValueError(
                f"the record labelled {self._value.label!r} cannot be pasted whole; use a member, or .label"
            )
        return self._text


class _Text(AxisValue, str):
    pass


class _Integer(AxisValue, int):
    pass


class _Float(AxisValue, float):
    pass


class Arch(str):
    """`arch` in a template. It equals every spelling of its target, as it does in the spec."""

    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        targets = parse_targets(pasted(other))
        if len(targets) != 1:
            raise ValueError(f'{quote(other)} is not one target; write \'arch in ["sm_80", "compute_80"]\'')
        return targets[0].name == str(self)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __lt__(self, other: object) -> bool:
        raise ValueError("'arch' is a name, and as text sm_100 comes before sm_90; compare 'cc', as in 'cc >= 90'")

    __le__ = __gt__ = __ge__ = __lt__


def check_comparison(number: object, text: object, *, given: bool) -> None:
    """Refuse `BLOCK == "256"`, which would always be false. `given` says that `number` is an axis, a let or `cc`."""
    if isinstance(number, bool | int | float) and not isinstance(number, AxisValue) and type(text) is str:
        spelled = _PLAIN_VALUE.fullmatch(text)
        if spelled or given:
            advice = f"write {text.lower()} without quotes" if spelled else "give the axis labels, or compare its value"
            raise ValueError(f"{pasted(number)} is not text, so it never equals {quote(text)}; {advice}")


_PLAIN_VALUE = re.compile(r"true|false|-?\d+(\.\d*)?(e[-+]?\d+)?", re.IGNORECASE)
_PASTED_AS_IS = (str, int, float, AxisValue, Undefined)


def for_template(value: Value) -> object:
    if not isinstance(value, DType | Labelled):
        return value
    plain = value.cxx if isinstance(value, DType) else value.value
    if isinstance(plain, Mapping):
        wrapped, text = AxisValue(), None
    else:
        wrapped = (
            _Text(plain) if isinstance(plain, str) else _Float(plain) if isinstance(plain, float) else _Integer(plain)
        )
        text = (value.spelling if isinstance(value, Labelled) and plain != INT64.start else None) or pasted(plain)
    wrapped._value, wrapped._text = value, text
    return wrapped


def axis_attribute(owner: AxisValue, name: str) -> object:
    """Return an axis's own attribute, such as `T.size`. Raises ValueError."""
    return for_template(attribute(owner._value, name))


def pasted(value: Any) -> str:
    """Return the C++ text of a value. Raises ValueError for one that has none."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is not a number that C++ can spell; write INFINITY or NAN")
    if isinstance(value, Unsigned):
        return f"{value:#X}".replace("X", "x")
    if type(value) is int and value == INT64.start:  # C++ would negate a number that only an unsigned type holds.
        return f"({value + 1} - 1)"
    if isinstance(value, _PASTED_AS_IS):
        return str(value)
    if value is None:
        raise ValueError("the value is None, which is not C++; to run a statement for its effect, use {% do ... %}")
    if isinstance(value, tuple):
        raise ValueError(
            "the value is a tuple; for C++'s {{1, 2}} put a space between the braces, or use the 'join' filter"
        )
    if isinstance(value, list | range | Mapping | Iterator):
        raise ValueError("the value is a list or a mapping; loop over it, or use the 'join' filter")
    if callable(value):
        raise ValueError("the value is a method or a macro; call it by adding ()")
    raise ValueError(f"a {type(value).__name__} has no C++ text; use one of its attributes")
