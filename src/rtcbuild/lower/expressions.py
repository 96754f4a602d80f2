"""Turns expressions into instructions. Whatever the build knows is worked out here, and not at each call."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce

from rtcbuild.lower.assembler import Assembler, Operand
from rtcbuild.lower.interface import ArrayDimension, Interface, is_given
from rtcbuild.runtime import dtypes
from rtcbuild.runtime.instructions import ARRAY, INTEGER, WANTED
from rtcbuild.spec import expressions
from rtcbuild.spec.messages import error, quote
from rtcbuild.spec.model import Array, Dim, Expr, Location, Scalar
from rtcbuild.spec.values import DType, Labelled, Value

Convert = Callable[[Value, Location], int]

_OPS: Mapping[type[ast.AST] | str, str] = {
    ast.Add: "ADD",
    ast.Sub: "SUBTRACT",
    ast.Mult: "MULTIPLY",
    ast.FloorDiv: "FLOOR_DIVIDE",
    ast.Mod: "MODULO",
    ast.Pow: "POWER",
    ast.LShift: "SHIFT_LEFT",
    ast.RShift: "SHIFT_RIGHT",
    ast.BitAnd: "BIT_AND",
    ast.BitOr: "BIT_OR",
    ast.BitXor: "BIT_XOR",
    ast.Lt: "LESS",
    ast.LtE: "LESS_EQUAL",
    ast.Gt: "LESS",
    ast.GtE: "LESS_EQUAL",
    ast.Eq: "EQUAL",
    ast.NotEq: "NOT_EQUAL",
    "cdiv": "CEIL_DIVIDE",
    "min": "MIN",
    "max": "MAX",
}
_MOST_NESTED_LETS = 100


class Expressions:
    """Emits the expressions of one program. `scope` has the values that are fixed for it."""

    def __init__(self, interface: Interface, code: Assembler, scope: Mapping[str, Value]) -> None:
        self.interface = interface
        self.code = code
        self.scope = scope
        self.fixed = interface.dtype_names.union(scope)
        self.unplanned = set(interface.planned)  # So far their slots hold only what the caller passed.
        self.emitted: set[str] = set()  # The text of each name and array function that some path works out.
        self._open: list[str] = []
        self._names = cache(expressions.names)

    def fix(self, name: str, value: Value) -> None:
        """Add what the compiler said to what is fixed."""
        self.scope = {**self.scope, name: value}
        self.fixed |= {name}

    def integer(self, expr: Expr) -> Operand:
        try:
            return self.lower(expr.tree, expr)
        except RecursionError:
            raise error(expr.at, f"{quote(expr.text)} is nested too deeply through its lets; simplify them") from None

    def size(self, dim: Dim) -> Operand:
        axis = self.interface.axes.get(dim.size.text)
        if axis and axis.kind == "param" and self.is_fixed(dim.size.tree):
            return self.constant(dim.size.tree, dim.size.at, _size_that_chooses)
        return self.integer(dim.size)

    def is_fixed(self, node: ast.expr) -> bool:
        return self._names(node) <= self.fixed

    def constant(self, node: ast.expr, at: Location, convert: Convert = expressions.integer) -> Operand:
        """Return the value of a tree that needs nothing from the call."""
        return convert(expressions.evaluate(node, self.scope, at), at)

    def dtype(self, expr: Expr) -> str:
        value = expressions.evaluate(expr.tree, self.scope, expr.at)
        name = value.name if isinstance(value, DType) else dtypes.canonical(value) if isinstance(value, str) else None
        if name is None:
            raise error(expr.at, f"{quote(expr.text)} is not a dtype; write a type axis, or a name such as float32")
        return name

    def dtype_if_known(self, scalar: Scalar) -> str | None:
        return (
            self.dtype(scalar.dtype)
            if self._names(scalar.dtype.tree) <= {*self.interface.dtype_names, *self.scope}
            else None
        )

    def lower(self, node: ast.expr, expr: Expr) -> Operand:
        if self.is_fixed(node):
            return self.constant(node, expr.at)
        match node:
            case ast.Name(id=name):
                return self.name(name, expr)
            case ast.BinOp(op=ast.Div()) | ast.Call(func=ast.Name(id="sqrt" | "log2" | "exp2")):
                why = f"gives a float where an integer is needed; {expressions.ROUNDING}"
                raise error(expr.at, f"in {quote(expr.text)}: {quote(ast.unparse(node))} {why}")
            case ast.BinOp(left=left, op=op, right=right):
                return self.arithmetic(_OPS[type(op)], self.lower(left, expr), self.lower(right, expr), expr)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return self.code.negation(self.lower(operand, expr))
            case ast.UnaryOp(op=sign, operand=operand):
                return self.arithmetic("SUBTRACT", -isinstance(sign, ast.Invert), self.lower(operand, expr), expr)
            case ast.BoolOp(op=word, values=operands):
                return self._chain(isinstance(word, ast.And), operands, lambda operand: self.lower(operand, expr))
            case ast.IfExp():
                return self.branch(node, expr, lambda side: self.lower(side, expr))
            case ast.Compare(left=left, ops=[ast.In() | ast.NotIn() as op], comparators=[ast.List(elts=items)]):
                pairs: list[ast.expr] = [ast.Compare(left, [ast.Eq()], [item]) for item in items]
                found = self._chain(False, pairs, lambda pair: self.lower(pair, expr))
                return found if isinstance(op, ast.In) else self.code.negation(found)
            case ast.Compare(left=left, ops=[op], comparators=[right]):
                return self._compare(left, op, right, expr)
            case ast.Compare(left=left, ops=ops, comparators=rest):
                pairs = [ast.Compare(a, [op], [b]) for a, op, b in zip([left, *rest], ops, rest, strict=False)]
                return self._chain(True, pairs, lambda pair: self.lower(pair, expr))
            case ast.Call(func=ast.Name(id=function), args=[ast.Name(id=name), *rest]) if (
                function in expressions.ARRAY_FUNCTIONS
            ):
                value = self._of_array(function, self.interface.arrays[name], rest, expr)
                self.code.known[text := ast.unparse(node)] = value  # For messages.
                self.emitted.add(text)
                return value
            case ast.Call(func=ast.Name(id=function), args=args):
                return self._function(function, [self.lower(arg, expr) for arg in args], expr)
        raise error(expr.at, f"in {quote(expr.text)}: {quote(ast.unparse(node))} must be known at build time")

    def arithmetic(self, op: str, left: Operand, right: Operand, expr: Expr) -> Operand:
        if right == 1 and op in ("MULTIPLY", "FLOOR_DIVIDE", "CEIL_DIVIDE"):
            return left
        return self.code.value(op, left, right, message=f"{quote(expr.text)} {{e0}}")

    def branch(self, node: ast.IfExp, expr: Expr, lower: Callable[[ast.expr], Operand]) -> Operand:
        test = self.lower(node.test, expr)
        if isinstance(test, int):
            return lower(node.body if test else node.orelse)
        with self.code.only_if(test):
            body = lower(node.body)
        with self.code.only_if(self.code.negation(test)):
            orelse = lower(node.orelse)
        return self.code.value("PICK", test, body, orelse)

    def name(self, name: str, expr: Expr) -> Operand:
        """Return the value of a name that is not fixed."""
        if name not in self.code.known:
            if name in self._open or len(self._open) > _MOST_NESTED_LETS:
                why = "depends on itself" if name in self._open else f"is more than {_MOST_NESTED_LETS} lets deep"
                raise error(expr.at, f"in {quote(expr.text)}: {quote(name)} {why}")
            self._open.append(name)
            value = self.resolve(name, expr)
            self._open.pop()
            self.code.known[name] = value
            self.emitted.add(name)
        return self.code.known[name]

    def resolve(self, name: str, expr: Expr) -> Operand:
        interface = self.interface
        if name in interface.defined:
            return self.integer(interface.defined[name])
        if name in interface.dimensions:
            return self.dimension(name)
        if name in ("sm_count", "max_active_blocks"):
            return self.code.emit("SM_COUNT" if name == "sm_count" else "ACTIVE_BLOCKS")
        scalar = interface.scalars[name]
        dtype = self.dtype_if_known(scalar)
        inexact = dtype and not dtypes.TYPES[dtype].is_integer
        default = scalar.default or 0
        if inexact or not (isinstance(scalar.default, int | None) and default in expressions.INT64):
            why = "is not an integer that int64 holds, and only an expression whose result is a float takes another"
            raise error(expr.at, f"in {quote(expr.text)}: {quote(name)} {why}")
        passed = self.passed_integer(name)
        return (
            passed
            if scalar.default is None
            else self.code.value("PICK", self.has_integer(name), passed, scalar.default)
        )

    def passed_integer(self, name: str) -> Operand:
        slot = self.interface.slot[name]
        return self.code.value("INTEGER", slot, message=f"'{name}' is {{v{slot}}}, and must be a 64-bit signed integer")

    def has_integer(self, name: str) -> Operand:
        return self.code.value("IS_KIND", self.interface.slot[name], INTEGER)

    def is_present(self, array: Array) -> Operand:
        """Say whether the array's slot is filled now. An output's is once it has been planned."""
        return 1 if is_given(array) else self.code.emit("IS_KIND", self.interface.slot[array.name], ARRAY)

    def is_to_allocate(self, array: Array) -> Operand:
        """Say whether the launch must allocate an array that has not been planned yet."""
        if array.role == "scratch":
            return 1
        return self.code.emit("IS_KIND", self.interface.slot[array.name], WANTED if array.optional else ~ARRAY)

    def size_at(self, place: ArrayDimension) -> Operand:
        op, operand = ("PRODUCT", place.cut) if place.dim.starred else ("DIMENSION", place.index)
        emit = self.code.value if is_given(place.array) else self.code.emit
        return emit(op, self.interface.slot[place.array.name], operand)

    def bind_dimensions(self) -> None:
        """Read every dimension, while the outputs' slots still show what the caller passed."""
        for name in self.interface.dimensions:
            self.name(name, self.interface.places[name][0].dim.size)

    def dimension(self, name: str) -> Operand:
        """Return a dimension: from a required array, else the call, else an array that is passed, else its default."""
        binders = self.interface.binders(name)
        if self.interface.is_bound(name):
            return self.size_at(binders[0])
        default = self.interface.slots[self.interface.slot[name]].default
        value: Operand = default if isinstance(default, int) else 0
        for place in reversed(binders):
            value = self.code.value("PICK", self.is_present(place.array), self.size_at(place), value)
        return self.code.value("PICK", self.has_integer(name), self.passed_integer(name), value)

    def _chain(self, is_and: bool, operands: Sequence[ast.expr], lower: Callable[[ast.expr], Operand]) -> Operand:
        if not operands:
            return int(is_and)
        value = lower(operands[0])
        for operand in operands[1:]:
            go_on = value if is_and else self.code.negation(value)
            if go_on == 0:
                break
            with self.code.only_if(go_on):
                following = lower(operand)
            value = self.code.value("PICK", go_on, following, value)
        return value

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr, expr: Expr) -> Operand:
        convert = _label_or_integer if isinstance(op, ast.Eq | ast.NotEq) else expressions.integer
        sides = [self.constant(s, expr.at, convert) if self.is_fixed(s) else self.lower(s, expr) for s in (left, right)]
        return self.code.value(_OPS[type(op)], *(sides[::-1] if isinstance(op, ast.Gt | ast.GtE) else sides))

    def _function(self, function: str, args: Sequence[Operand], expr: Expr) -> Operand:
        if function == "next_pow2":
            return self.code.value("NEXT_POW2", *args, message=f"{quote(expr.text)} {{e0}}")
        if function == "abs":
            return self.code.value("MAX", args[0], self.arithmetic("SUBTRACT", 0, args[0], expr))
        return reduce(lambda left, right: self.arithmetic(_OPS[function], left, right, expr), args)

    def _of_array(self, function: str, array: Array, args: Sequence[ast.expr], expr: Expr) -> Operand:
        slot = self.interface.slot[array.name]
        if function == "present":
            return self.code.value("IS_KIND", slot, ARRAY | WANTED) if array.optional else 1
        if function != "aligned" and array.like and array.name in self.unplanned:
            why = f"{quote(array.name)} has no strides yet, as it is not allocated; ask about {quote(array.like)}"
            raise error(expr.at, f"in {quote(expr.text)}: {why}")
        if function == "contiguous":
            return self.code.value("CONTIGUOUS", slot) if array.strided else 1
        argument = self.lower(args[0], expr)
        if function == "aligned":
            return self.code.value("ALIGNED", slot, argument, message=f"{quote(expr.text)} {{e0}}")
        rank = 64 if array.dims is None else len(array.dims)
        if not (isinstance(argument, int) and -rank <= argument < rank):
            advice = f"a dimension of {quote(array.name)} that the build knows, from {-rank} to {rank - 1}"
            raise error(expr.at, f"in {quote(expr.text)}: stride() needs {advice}")
        return self.stride(array, argument)

    def stride(self, array: Array, position: int) -> Operand:
        """Return the stride of a declared dimension. A starred group counts as one."""
        if array.dims is None:
            slot = self.interface.slot[array.name]
            message = f"'{array.name}' is {{v{slot}}}, with no dimension {position}"
            return self.code.emit("STRIDE", slot, position, message=message)
        place = ArrayDimension(array, position % len(array.dims))
        if array.name not in self.unplanned:
            return self.stride_at(place)
        to_allocate = self.is_to_allocate(array)
        coming: Operand = 1
        with self.code.only_if(to_allocate):
            for dim in array.dims[place.position + 1 :]:
                coming = self.arithmetic("MULTIPLY", self.code.value("MAX", self.size(dim), 1), coming, dim.size)
        return self.code.value("PICK", to_allocate, coming, self.stride_at(place))

    def stride_at(self, place: ArrayDimension) -> Operand:
        slot, name = self.interface.slot[place.array.name], place.array.name
        if not place.dim.starred:
            return self.code.emit("STRIDE", slot, place.index)
        message = (
            f"'{name}' has shape {{s{slot}}} and strides {{t{slot}}}, so no single stride steps through "
            f"*{place.dim.size.text}; make it contiguous"
        )
        return self.code.emit("GROUP_STRIDE", slot, place.cut, message=message)


def _size_that_chooses(value: Value, at: Location) -> int:
    """A dimension chooses a params axis by its label, where that is a number."""
    size = _label_or_integer(value, at)
    if isinstance(value, Labelled) and isinstance(value.value, int) and value.value != size:
        raise error(
            at,
            f"this dimension could be the label {size} or its value {value.value}; "
            f"add '.value' for the value, or make the value a record, as in {size}: {{N: {value.value}}}",
        )
    return size


def _label_or_integer(value: Value, at: Location) -> int:
    return (
        int(value.label)
        if isinstance(value, Labelled) and isinstance(value.label, int)
        else expressions.integer(value, at)
    )
