"""A kernel's select program: the checks that all variants share, and the keys of the group that a call falls in."""

from __future__ import annotations

import ast
import math
from collections.abc import Sequence
from itertools import combinations, product

from rtcbuild.lower.assembler import MAX_RANK, MAX_REGISTERS, Assembler, Operand
from rtcbuild.lower.describe import shape_text
from rtcbuild.lower.expressions import Convert, Expressions
from rtcbuild.lower.interface import ArrayDimension, Interface, Slot, is_given, is_open, keys_of
from rtcbuild.lower.strides import must_step_by_one
from rtcbuild.plan.variants import Scope
from rtcbuild.runtime import dtypes
from rtcbuild.runtime.instructions import ABSENT, ARRAY, BYTES, INTEGER, NUMBER, WANTED
from rtcbuild.runtime.targets import Target
from rtcbuild.spec import expressions
from rtcbuild.spec.messages import error, listing, quote
from rtcbuild.spec.model import Array, Axis, Expr, Location
from rtcbuild.spec.naming import TARGET_NAMES
from rtcbuild.spec.values import Labelled, Value, axis_value, describe, equal

_MOST_COMBINATIONS = 256


def select_program(interface: Interface) -> str:
    values = _Keys(interface)
    code = values.code
    for position, slot in enumerate(interface.slots):
        _check_kind(interface, code, position, slot)
    for axis in interface.kernel.axes:
        if axis.kind == "dtype":  # Before the shapes, since a wrong dtype is the more basic mistake.
            values.key(axis)
    for array in interface.passed:
        _check_array(code, interface.slot[array.name], array)
    for name in interface.places:
        starred = [place for place in interface.binders(name) if place.dim.starred]
        for one, other in combinations(starred, 2):
            if one is starred[0] or not is_given(starred[0].array):
                _check_groups(interface, code, one, other)
        if name in interface.dimensions:
            _check_dimension(values, name)
    if interface.kernel.args is not None:
        pairs = [pair for pair in combinations(interface.passed, 2) if {array.role for array in pair} != {"in"}]
        if len(pairs) > code.room:
            written = sum(array.role != "in" for array in interface.passed)
            raise error(
                interface.kernel.at,
                f"{quote(interface.kernel.name)} writes {written} of its {len(interface.passed)} arrays. Each of those "
                f"is checked for overlap with every other array, which takes {len(pairs):,} steps, and a call's checks "
                f"may take {MAX_REGISTERS:,} in all; pass fewer and larger arrays",
            )
        for first, second in pairs:
            _check_apart(interface, code, first, second)
    for array in interface.passed:
        if must_step_by_one(interface, array):
            _check_last_stride(values, array)
    for position, axis in enumerate(interface.kernel.axes):
        code.emit("KEY", position, values.key(axis))
    for position, name in enumerate(interface.extents):
        code.emit("EXTENT", position, values.code.known[name])
    return code.encode()


def _check_kind(interface: Interface, code: Assembler, position: int, slot: Slot) -> None:
    if slot.kind in ("axis", "scratch"):
        return
    kinds, what = {
        "array": (ARRAY, "an array on the GPU"),
        "scalar": (NUMBER, "a number"),
        "size": (INTEGER, "an integer"),
        "struct": (BYTES, "a NumPy record, a ctypes structure or bytes"),
    }[slot.kind]
    if (
        slot.kind == "array"
        and interface.arrays[slot.name].role == "out"
        and interface.arrays[slot.name].dims is not None
    ):
        kinds |= WANTED
    if not slot.required or slot.kind == "size":
        kinds |= ABSENT
    code.emit("CHECK_KIND", position, kinds, message=f"'{slot.name}' must be {what}, and it is {{v{position}}}")


def _check_array(code: Assembler, slot: int, array: Array) -> None:
    name = array.name
    if array.records:  # Before the rank, which means little for any other dtype.
        message = (
            f"'{name}' is {{v{slot}}}, and must be an array of records, or their bytes as uint8{shape_text(array)}"
        )
        code.emit("CHECK_DTYPE", slot, 1 << dtypes.CODES["uint8"], message=message)
    if array.dims is not None and not (len(array.dims) == 1 and array.dims[0].starred):
        starred = any(dim.starred for dim in array.dims)
        least = len(array.dims) - starred
        wanted = f"{'at least ' * starred}{least} dimension{'s' * (least != 1)}: {shape_text(array)}"
        message = f"'{name}' has shape {{s{slot}}}, and must have {wanted}"
        code.emit("CHECK_RANK", slot, least, MAX_RANK if starred else least, message=message)
    if array.role != "in":
        code.emit("CHECK_WRITABLE", slot, message=f"'{name}' is written by the kernel, but {{e0}}; pass another array")
    if not array.strided or array.zeroed:
        remedy = "pass a contiguous copy" if array.role == "in" else "pass a contiguous array"
        message = f"'{name}' is not contiguous: it has shape {{s{slot}}} and strides {{t{slot}}}; {remedy}"
        code.emit("CHECK_CONTIGUOUS", slot, message=message)


def _check_last_stride(values: Expressions, array: Array) -> None:
    slot, name = values.interface.slot[array.name], array.name
    message = (
        f"'{name}' has shape {{s{slot}}} and strides {{t{slot}}}, and the kernel is not given its last stride, "
        "which must then be 1; pass a contiguous array"
    )
    with values.code.only_if(values.is_present(array)):
        values.code.emit(
            "REQUIRE_EQUAL", values.stride_at(ArrayDimension(array, len(array.dims or ()) - 1)), 1, message=message
        )


def _check_dimension(values: Expressions, name: str) -> None:
    interface, code = values.interface, values.code
    binders, bound = interface.binders(name), interface.is_bound(name)
    size = values.name(name, interface.places[name][0].dim.size)
    if not bound:
        if interface.slots[interface.slot[name]].required:
            _require_one(
                values, name, [place.array for place in binders], f"the size '{name}' is missing; pass {name}="
            )
        code.check("REQUIRE", code.value("LESS_EQUAL", 0, size), f"'{name}' is {size}, and a size cannot be negative")
    source = f"'{binders[0].array.name}' has {name}={size}" if bound else f"the call has {name}={size}"
    for place in binders[bound:]:
        if not (bound and place.dim.starred and binders[0].dim.starred):
            with code.only_if(values.is_present(place.array)):
                found = values.size_at(place)
                code.emit(
                    "REQUIRE_EQUAL", found, size, message=f"'{place.array.name}' has {name}={found}, but {source}"
                )


def _check_groups(interface: Interface, code: Assembler, first: ArrayDimension, second: ArrayDimension) -> None:
    a, b = interface.slot[first.array.name], interface.slot[second.array.name]
    message = (
        f"'{second.array.name}' has shape {{s{b}}}, but '{first.array.name}' has shape {{s{a}}}; "
        f"they must agree in *{first.dim.size.text}"
    )
    code.emit("CHECK_GROUPS", a, b, first.cut, second.cut, message=message)


def _check_apart(interface: Interface, code: Assembler, first: Array, second: Array) -> None:
    written, other = (first, second) if second.role == "in" else (second, first)
    aliased = (first.name in second.alias or second.name in first.alias) and not (first.zeroed or second.zeroed)
    remedy = "pass either the very same elements or a separate array" if aliased else "pass a separate array"
    message = f"'{written.name}' is written, and overlaps '{other.name}'; {remedy}"
    code.emit("CHECK_APART", interface.slot[first.name], interface.slot[second.name], int(aliased), message=message)


def _require_one(values: Expressions, name: str, arrays: Sequence[Array], message: str) -> None:
    """Refuse a call that has neither `name` nor one of the arrays that could stand for it."""
    found = values.has_integer(name)
    for array in arrays:
        found = values.code.value("BIT_OR", found, values.is_present(array))
    others = "".join(f" or {array.name}=" for array in arrays[:1])
    values.code.check("REQUIRE", found, message + others)


class _Keys(Expressions):
    """Works out each axis's key. An expression over axes becomes a table, since no variant is known yet."""

    def __init__(self, interface: Interface) -> None:
        super().__init__(interface, Assembler(interface.kernel.at), {})
        tabled = {axis.name for axis in interface.kernel.axes if axis.kind != "tune" and not is_open(axis)}
        self._lets: dict[str, Expr] = {}
        self.fixed |= tabled
        for name, expr in interface.kernel.lets.items():
            if name not in interface.axes and self.is_fixed(expr.tree):
                self._lets[name] = expr
                self.fixed |= {name}
        self._choosing: list[str] = []

    def key(self, axis: Axis) -> Operand:
        if ("key", axis.name) not in self.code.known:
            if axis.name in self._choosing:
                raise error(axis.at, f"the choice of {quote(axis.name)} depends on itself")
            self._choosing.append(axis.name)
            key = self.passed_integer(axis.name) if axis.kind == "tune" else self._choose(axis)
            self._choosing.pop()
            self.code.known["key", axis.name] = key
        return self.code.known["key", axis.name]

    def resolve(self, name: str, expr: Expr) -> Operand:
        axis = self.interface.axes.get(name)
        if axis and is_open(axis):
            return self.key(axis)
        if axis or name in (*TARGET_NAMES, "max_active_blocks"):
            why = "is not known until the params are, so the let that chooses one cannot use it"
            raise error(expr.at, f"in {quote(expr.text)}: {quote(name)} {why}")
        return super().resolve(name, expr)

    def constant(self, node: ast.expr, at: Location, convert: Convert = expressions.integer) -> Operand:
        kernel = self.interface.kernel
        read = self.interface.reads(Expr("", node, at))
        axes = [axis for axis in kernel.axes if axis.name in read]
        if math.prod(len(axis.choices) for axis in axes) > _MOST_COMBINATIONS:
            raise error(at, f"{quote(ast.unparse(node))} has more than {_MOST_COMBINATIONS} cases; split it with 'let'")
        keys = [self.key(axis) for axis in axes]
        value: Operand = 0
        listed: Operand = 0
        for row in product(*(zip(keys_of(axis), axis.choices, strict=True) for axis in axes)):
            choices = {axis.name: axis.choices[0] for axis in kernel.axes}
            choices.update((axis.name, choice) for axis, (_, choice) in zip(axes, row, strict=True))
            found = convert(expressions.evaluate(node, Scope(kernel, choices, self._lets, Target("sm_0")), at), at)
            if not axes:
                return found
            holds = self.code.value("EQUAL", keys[0], row[0][0])
            for key, (wanted, _) in zip(keys[1:], row[1:], strict=True):
                holds = self.code.value("BIT_AND", holds, self.code.value("EQUAL", key, wanted))
            value, listed = self.code.value("PICK", holds, found, value), self.code.value("BIT_OR", listed, holds)
        self.code.check("REQUIRE", listed, f"{quote(ast.unparse(node))} needs a value that the spec lists")
        return value

    def _choose(self, axis: Axis) -> Operand:
        """Return the key of a type or params axis: the caller's, else what the arrays or a let say."""
        name, interface, code = axis.name, self.interface, self.code
        pinned, pin = self.has_integer(name), self.passed_integer(name)
        if name in interface.defined:
            expr = interface.defined[name]
            key = self._key_of_tree(axis, expr.tree, expr)
            agrees = code.value("PICK", pinned, code.value("EQUAL", pin, key), 1)
            code.check("REQUIRE", agrees, f"'{name}' is chosen by {quote(expr.text)}, which gives another value here")
            return key
        default = interface.slots[interface.slot[name]].default
        key = keys_of(axis)[0 if default is None else axis.labels.index(default)]
        places = interface.binders(name)[: 1 if interface.is_bound(name) else None]
        arrays = interface.typed_by(name) if axis.kind == "dtype" else [place.array for place in places]
        if interface.slots[interface.slot[name]].required:
            _require_one(self, name, arrays, f"'{name}' is not chosen: it can be {listing(axis.labels)}; pass {name}=")
        for array in reversed(arrays[:1] if arrays and is_given(arrays[0]) else arrays):
            present = self.is_present(array)
            with code.only_if(present):
                if axis.kind == "dtype":
                    found = self._key_of_dtype(axis, array)
                else:
                    place = next(place for place in places if place.array is array)
                    found = self._key_of_integer(axis, self.size_at(place), f"'{array.name}' has {name}=")
            key = code.value("PICK", present, found, key)
        return code.value("PICK", pinned, pin, key)

    def _key_of_dtype(self, axis: Axis, array: Array) -> Operand:
        slot = self.interface.slot[array.name]
        allowed = list(dict.fromkeys(str(choice.value) for choice in axis.choices))
        message = (
            f"'{array.name}' has dtype {{d{slot}}}, and must have {'one of ' * (len(allowed) > 1)}{', '.join(allowed)}"
        )
        self.code.emit("CHECK_DTYPE", slot, sum(1 << dtypes.CODES[name] for name in allowed), message=message)
        return self.code.emit("DTYPE", slot)

    def _key_of_tree(self, axis: Axis, node: ast.expr, expr: Expr) -> Operand:
        if self.is_fixed(node):
            return self.constant(node, expr.at, lambda value, at: _key_of_value(axis, value, at))
        if isinstance(node, ast.IfExp):
            return self.branch(node, expr, lambda side: self._key_of_tree(axis, side, expr))
        if isinstance(node, ast.Name) and node.id in self.interface.defined and node.id not in self.interface.axes:
            return self._key_of_tree(axis, self.interface.defined[node.id].tree, self.interface.defined[node.id])
        return self._key_of_integer(axis, self.lower(node, expr), f"{quote(expr.text)} gives {axis.name}=")

    def _key_of_integer(self, axis: Axis, value: Operand, source: str) -> Operand:
        if is_open(axis):
            return value
        key: Operand = 0
        numbers = [choice.label if isinstance(choice.label, int) else choice.value for choice in axis.choices]
        for own, number in reversed(list(zip(keys_of(axis), numbers, strict=True))):
            if isinstance(number, int) and number in expressions.INT64:
                key = self.code.value("PICK", self.code.value("EQUAL", value, number), own, key)
        self.code.check("REQUIRE", key, f"{source}{value}, and the kernel has only {listing(axis.labels)}")
        return key


def _key_of_value(axis: Axis, value: Value, at: Location) -> int:
    if is_open(axis):
        return expressions.integer(value, at)
    for key, choice in zip(keys_of(axis), axis.choices, strict=True):
        try:
            if equal(axis_value(axis, choice), value.label if isinstance(value, Labelled) else value):
                return key
        except ValueError:
            pass
    raise error(at, f"{describe(value)} is not a value of {quote(axis.name)}; choose from {listing(axis.labels)}")
