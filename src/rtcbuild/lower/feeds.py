"""Works out, for one variant of an operation, the value that goes into each slot of a step."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import Any, NamedTuple

from rtcbuild.lower.assembler import Operand
from rtcbuild.lower.interface import Interface, Number, is_given, is_open, keys_of
from rtcbuild.lower.reals import RealExpressions, bits_of
from rtcbuild.lower.shortening import KnownSlot, shortened
from rtcbuild.lower.wiring import Callee, WiredStep
from rtcbuild.runtime import dtypes
from rtcbuild.runtime.instructions import ABSENT, ARRAY, COMPLEX, INTEGER, NUMBER, REAL, UNSIGNED
from rtcbuild.spec import expressions
from rtcbuild.spec.axes import find_choice
from rtcbuild.spec.messages import error, listing, quote, suggestion
from rtcbuild.spec.model import Axis, Choice, Expr, Label, StepValue
from rtcbuild.spec.values import DType, Labelled, Value

_NO_KEY = -1


class Feed(NamedTuple):
    """The operation's slot `source` if the call fills it, and otherwise a number: from its buffer, or these bits."""

    source: int = -1
    kind: int = ABSENT
    offset: int = -1
    bits: int = 0
    imaginary_bits: int = 0


class Feeder:
    """Emits what one step's values need. `views` has the slot of each array under another shape, by its text."""

    def __init__(self, values: RealExpressions, wired: WiredStep, views: Mapping[str, int]) -> None:
        self._values, self._code, self._interface = values, values.code, values.interface
        self._wired, self._views = wired, views
        self._keys: dict[str, list[Operand]] = {}  # By axis: the key that each alternative gets.

    def alternatives(self) -> list[dict[str, Any]]:
        """Return the stored form of each kernel that the step can run in this variant."""
        found = [self._alternative(callee, given) for callee, given in self._wired.alternatives]
        for name, keys in self._keys.items():
            self._check_listed(name, keys)
        return [one for one in found if one]

    def _alternative(self, callee: Callee, given: Mapping[str, StepValue]) -> dict[str, Any] | None:
        axes = {axis.name: axis for axis in callee.kernel.axes}
        feeds: dict[int, Feed] = {}
        labels: dict[str, Label] = {}
        for position, (name, slot) in enumerate(callee.slots.items()):
            if (value := given.get(name)) is None:
                continue
            if value.array:
                feeds[position] = Feed(self._views.get(value.text, self._interface.slot[value.array]))
                if (axis := axes.get(slot["dtype"])) and not self._interface.arrays[value.array].optional:
                    dtype = self._values.dtype(self._interface.arrays[value.array].dtype)
                    labels.setdefault(axis.name, (find_choice(axis, dtype) or Choice(dtype, dtype)).label)
            elif name in axes:
                feeds[position], label = self._axis(axes[name], value)
                if label is not None:
                    labels[name] = label
            elif value.expr:
                feeds[position] = self._number(slot, value.expr)
        if Feed(kind=INTEGER, bits=_NO_KEY) in (feeds.get(list(callee.slots).index(name)) for name in axes):
            return None
        stored = [[position, *feed] for position, feed in feeds.items()]
        slots = [self._known(given.get(name), feeds.get(position)) for position, name in enumerate(callee.slots)]
        select = shortened(callee.record.call["select"], slots, self._wired.step.at)
        return {"kernel": callee.kernel.name, "axes": labels, "feeds": stored, "select": select}

    def _known(self, value: StepValue | None, feed: Feed | None) -> KnownSlot:
        """Return what the operation's own checks have settled about a value."""
        if value is None or feed is None:
            return KnownSlot()
        if not value.array:
            is_constant = feed.source < 0 and feed.offset < 0
            return KnownSlot(feed.kind if feed.source < 0 else ABSENT | NUMBER, feed.bits if is_constant else None)
        interface, array = self._interface, self._interface.arrays[value.array]
        dims = array.dims if value.dims is None else value.dims
        if any(dim.starred and not _has_one_shape(interface, dim.size.text) for dim in dims or ()):
            dims = None
        may_alias = array.alias or any(array.name in other.alias for other in interface.arrays.values())
        return KnownSlot(
            kinds=ARRAY | ABSENT * array.optional,
            dtype=dtypes.CODES[self._values.dtype(array.dtype)],
            is_contiguous=not array.strided or value.dims is not None,
            dims=None if dims is None else tuple("*" * dim.starred + dim.size.text for dim in dims),
            memory=None if may_alias else array.name,
        )

    def _number(self, slot: Mapping[str, Any], expr: Expr) -> Feed:
        values, interface = self._values, self._interface
        if expr.text in interface.slot and interface.kind_of(expr.text) == "scalar":
            position = interface.slot[expr.text]
            return _constant(interface.scalars[expr.text].default)._replace(source=position)
        row = dtypes.TYPES.get(slot.get("dtype", "int64"))
        if not (row and row.is_integer) and values.is_real(expr):
            return self.computed(values.real(expr), REAL)
        return self.computed(values.integer(expr), INTEGER)

    def computed(self, bits: Operand, kind: int) -> Feed:
        if isinstance(bits, int):
            return Feed(kind=kind, bits=int(bits))
        if ("offset", bits) not in self._code.known:
            self._code.known["offset", bits] = offset = self._code.reserve(8)
            self._code.emit("PACK_INTEGER", bits, dtypes.CODES["int64"], offset)
        return Feed(kind=kind, offset=int(str(self._code.known["offset", bits])))

    def _axis(self, axis: Axis, value: StepValue) -> tuple[Feed, Label | None]:
        """Return the feed of an axis's key, and the label if every call of this variant has the same."""
        own = self._interface.axes.get(value.text)
        is_name = own or value.text in (*self._interface.defined, *self._interface.dimensions, *self._interface.scalars)
        expr = value.expr
        if expr is None or (value.text in axis.labels and not is_name):
            expr = Expr(value.text, ast.Constant(value.text), value.at)
        known = self._values.scope.get(value.text)
        if (
            own
            and not is_open(axis)
            and isinstance(known, int | float | str)
            and known not in (*own.labels, *axis.labels)
        ):
            # Only `jit` takes a label that is not listed, and there it has the same key on every axis.
            return Feed(self._interface.slot[own.name]), known
        key = self._key(axis, expr.tree, expr)
        self._keys.setdefault(axis.name, []).append(1 if is_open(axis) else key)
        if not isinstance(key, int) or (key == _NO_KEY and not is_open(axis)):
            return self.computed(key, INTEGER), None
        return self.computed(key, INTEGER), key if is_open(axis) else axis.labels[keys_of(axis).index(key)]

    def _key(self, axis: Axis, node: ast.expr, expr: Expr) -> Operand:
        values, code = self._values, self._code
        if isinstance(node, ast.IfExp):
            return values.branch(node, expr, lambda side: self._key(axis, side, expr))
        if values.is_fixed(node):
            value = expressions.evaluate(node, values.scope, expr.at)
            if choice := _choice(axis, value):
                return keys_of(axis)[axis.choices.index(choice)]
            if isinstance(node, ast.Constant):
                self._check_literal(axis.name, value, expr)
            return expressions.integer(value, expr.at) if is_open(axis) else _NO_KEY
        if isinstance(node, ast.Name) and (let := self._interface.defined.get(node.id)):
            return self._key(axis, let.tree, let)
        number = values.lower(node, expr)
        if is_open(axis):
            return number
        key: Operand = _NO_KEY
        for own, choice in reversed(list(zip(keys_of(axis), axis.choices, strict=True))):
            meant = choice.label if isinstance(choice.label, int) else choice.value
            if isinstance(meant, int) and int(meant) in expressions.INT64:
                key = code.value("PICK", code.value("EQUAL", number, int(meant)), own, key)
        return key

    def _axes(self, name: str) -> list[Axis]:
        return [axis for callee, _ in self._wired.alternatives for axis in callee.kernel.axes if axis.name == name]

    def _check_literal(self, name: str, label: Value, expr: Expr) -> None:
        if not any(_choice(axis, label) for axis in self._axes(name)):
            labels = dict.fromkeys(label for axis in self._axes(name) for label in axis.labels)
            where = f"{quote(name)} in {quote(self._wired.step.run)}"
            raise error(expr.at, f"{quote(label)} is not a label of {where}{suggestion(str(label), labels)}")

    def _check_listed(self, name: str, keys: list[Operand]) -> None:
        """Pass the variant over where no alternative has the label."""
        if len(keys) < len(self._wired.alternatives) or any(isinstance(key, int) and key != _NO_KEY for key in keys):
            return
        listed: Operand = 0
        for key in (key for key in keys if not isinstance(key, int)):
            listed = self._code.value("BIT_OR", listed, self._code.value("NOT_EQUAL", key, _NO_KEY))
        text = self._wired.alternatives[0][1][name].text
        labels = listing(dict.fromkeys(label for axis in self._axes(name) for label in axis.labels))
        message = f"{self._wired.name} takes only {labels} for '{name}', and {quote(text)} is something else here"
        self._code.check("WHEN", listed, message)


def _has_one_shape(interface: Interface, name: str) -> bool:
    """Say whether a starred group is alike in all arrays, as it is if one that every call passes gives it."""
    starred = [place for place in interface.binders(name) if place.dim.starred]
    return bool(starred) and is_given(starred[0].array)


def _choice(axis: Axis, value: Value) -> Choice | None:
    """Find a value among another kernel's choices: by its label, and failing that by what it stands for."""
    if isinstance(value, DType):
        alike = [choice for choice in axis.choices if choice.value == value.name]
        return max(alike, key=lambda choice: choice.label == value.label, default=None)
    meanings = [value.label, value.value] if isinstance(value, Labelled) else [value]
    plain = [meaning for meaning in meanings if not isinstance(meaning, Mapping)]
    by_label = (choice for meaning in plain if (choice := find_choice(axis, meaning)))
    by_value = (choice for meaning in plain for choice in axis.choices if choice.value == meaning)
    return next(by_label, None) or next(by_value, None)


def _constant(number: Number | None) -> Feed:
    if number is None:
        return Feed()
    if isinstance(number, complex):
        return Feed(kind=COMPLEX, bits=bits_of(number.real), imaginary_bits=bits_of(number.imag))
    if isinstance(number, int) and -(2**63) <= number < 2**64:
        return Feed(kind=INTEGER, bits=int(number)) if number < 2**63 else Feed(kind=UNSIGNED, bits=number - 2**64)
    return Feed(kind=REAL, bits=bits_of(float(number)))
