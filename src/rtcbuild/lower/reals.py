"""Turns expressions whose result is a float into instructions. A register then holds the bits of a float64."""

from __future__ import annotations

import ast
import struct
from collections.abc import Iterator
from contextlib import contextmanager

from rtcbuild.lower.assembler import Operand
from rtcbuild.lower.expressions import Expressions
from rtcbuild.runtime import dtypes
from rtcbuild.runtime.errors import SpecError
from rtcbuild.runtime.instructions import ABSENT
from rtcbuild.spec import expressions
from rtcbuild.spec.messages import error, quote
from rtcbuild.spec.model import Expr, Location, Scalar
from rtcbuild.spec.values import Labelled, Value

_SIGN = -(2**63)


def bits_of(number: float) -> int:
    return int(struct.unpack("q", struct.pack("d", number))[0])


class RealExpressions(Expressions):
    """Adds floats. They stay inside `real`, so that no size and no choice of variant depends on one."""

    _is_inside = False

    def is_real(self, expr: Expr) -> bool:
        """Say whether an expression needs `real`, and not `integer`."""
        with _bounded(expr):
            return self._has_floats(expr.tree, set())

    def real(self, expr: Expr) -> Operand:
        self._is_inside = True
        try:
            with _bounded(expr):
                return self._real(expr.tree, expr, may_vanish=False)
        finally:
            self._is_inside = False

    def _has_floats(self, node: ast.expr, seen: set[str], in_tests: bool = True) -> bool:
        if self.is_fixed(node):
            return isinstance(self._fixed_value(node), float) or expressions.has_float_syntax(node)
        match node:
            case ast.Name(id=name) if name in self.interface.defined:
                is_new = name not in seen
                seen.add(name)
                return is_new and self._has_floats(self.interface.defined[name].tree, seen, in_tests)
            case ast.Name(id=name):
                scalar = self.interface.scalars.get(name)
                return bool(scalar and name not in self.interface.dimensions and self._may_be_float(scalar))
            case ast.IfExp(test=test, body=body, orelse=orelse):
                if self.is_fixed(test) and (holds := self._fixed_value(test)) is not None:
                    return self._has_floats(body if holds else orelse, seen, in_tests)
                return any(self._has_floats(part, seen, in_tests) for part in (body, orelse, *[test] * in_tests))
            case ast.BinOp(op=ast.Div()) | ast.Call(func=ast.Name(id="sqrt" | "log2" | "exp2")):
                return True
            case ast.BinOp(left=left, right=right):
                parts = [left, right]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                parts = [operand]
            case ast.Call(func=ast.Name(id="min" | "max" | "abs"), args=args):
                parts = args
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp() if in_tests:
                parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
            case _:
                parts = []
        return any(self._has_floats(part, seen, in_tests) for part in parts)

    def _gives_float(self, node: ast.expr) -> bool:
        return self._has_floats(node, set(), in_tests=False)

    def _fixed_value(self, node: ast.expr) -> object:
        try:
            value = expressions.evaluate(node, self.scope, self.interface.kernel.at)
        except SpecError:  # In a branch that this variant never takes, or else reported when it is lowered.
            return None
        return value.value if isinstance(value, Labelled) else value

    def _may_be_float(self, scalar: Scalar) -> bool:
        dtype = self.dtype_if_known(scalar)
        return scalar.name not in self.interface.axes and not (dtype and dtypes.TYPES[dtype].is_integer)

    def _real(self, node: ast.expr, expr: Expr, may_vanish: bool) -> Operand:
        """A term that is added or compared `may_vanish`, as in `1 - exp2(-n)`. Any other underflow is refused."""
        if self.is_fixed(node):
            return self.constant(node, expr.at, _bits_of_value)
        if not self._gives_float(node):
            return self.code.value("TO_REAL", self.lower(node, expr))

        def part(inner: ast.expr, vanishes: bool = may_vanish) -> Operand:
            return self._real(inner, expr, vanishes)

        def computed(op: str, *operands: Operand) -> Operand:
            return self.code.value(op, *operands, message=f"{quote(expr.text)} {{e0}}")

        match node:
            case ast.Name(id=name):
                key = ("real", name, may_vanish)
                if key not in self.code.known:
                    let = self.interface.defined.get(name)
                    self.code.known[key] = self._real(let.tree, let, may_vanish) if let else self._scalar(name, expr)
                return self.code.known[key]
            case ast.BinOp(left=left, op=ast.Add() | ast.Sub() as op, right=right):
                first, second = part(left, True), part(right, True)
                return computed("REAL_ADD", first, self._negated(second) if isinstance(op, ast.Sub) else second)
            case ast.BinOp(left=left, op=ast.Mult(), right=right):
                return computed("REAL_MULTIPLY", part(left), part(right), may_vanish)
            case ast.BinOp(left=left, op=ast.Div(), right=right):
                return computed("REAL_DIVIDE", part(left), part(right), may_vanish)
            case ast.UnaryOp(operand=operand):
                return self._negated(part(operand))
            case ast.IfExp():
                return self.branch(node, expr, part)
            case ast.Call(func=ast.Name(id="exp2"), args=[power]):
                return computed("EXP2", part(power, True), may_vanish)
            case ast.Call(func=ast.Name(id="sqrt" | "log2" as function), args=[operand]):
                return computed(function.upper(), part(operand))
            case ast.Call(func=ast.Name(id="abs"), args=[operand]):
                return self.code.value("BIT_AND", part(operand), ~_SIGN)
            case ast.Call(func=ast.Name(id=function), args=args):
                best, *others = (part(arg, True) for arg in args)
                for other in others:
                    beats = self.code.value("REAL_LESS", *((other, best) if function == "min" else (best, other)))
                    best = self.code.value("PICK", beats, other, best)
                return best
        raise error(expr.at, f"in {quote(expr.text)}: {expressions.INTEGER_OPERATORS}")

    def _negated(self, value: Operand) -> Operand:
        return value ^ _SIGN if isinstance(value, int) else self.code.value("BIT_XOR", value, _SIGN)

    def _scalar(self, name: str, expr: Expr) -> Operand:
        scalar, slot = self.interface.scalars[name], self.interface.slot[name]
        dtype = self.dtype_if_known(scalar)
        if isinstance(scalar.default, complex) or (dtype and dtypes.TYPES[dtype].kind == "complex"):
            raise error(expr.at, f"in {quote(expr.text)}: {quote(name)} is complex, and expressions take real numbers")
        passed = self.code.value("REAL", slot, message=f"'{name}' is {{v{slot}}}, and {{e0}} for {quote(expr.text)}")
        if scalar.default is None:
            return passed
        return self.code.value("PICK", self.code.value("IS_KIND", slot, ABSENT), bits_of(scalar.default), passed)

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr, expr: Expr) -> Operand:
        if not (self._is_inside and (self._gives_float(left) or self._gives_float(right))):
            return super()._compare(left, op, right, expr)
        # No operand is NaN, so one order says all.
        a, b = self._real(left, expr, True), self._real(right, expr, True)
        if isinstance(op, ast.Eq | ast.NotEq):
            holds = self.code.value("BIT_OR", self.code.value("REAL_LESS", a, b), self.code.value("REAL_LESS", b, a))
        else:
            holds = self.code.value("REAL_LESS", *((a, b) if isinstance(op, ast.Lt | ast.GtE) else (b, a)))
        return self.code.negation(holds) if isinstance(op, ast.Eq | ast.LtE | ast.GtE) else holds


def _bits_of_value(value: Value, at: Location) -> int:
    number = value.value if isinstance(value, Labelled) else value
    return bits_of(number if isinstance(number, float) else expressions.integer(value, at))


@contextmanager
def _bounded(expr: Expr) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise error(expr.at, f"{quote(expr.text)} is nested too deeply through its lets; simplify them") from None
