"""Parses expressions, and evaluates them at build time in checked 64-bit integers and floats."""

from __future__ import annotations

import ast
import math
import operator
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from rtcbuild.runtime import dtypes
from rtcbuild.spec.messages import error, quote, suggestion
from rtcbuild.spec.model import Expr, Location
from rtcbuild.spec.values import DType, Labelled, Value, attribute, describe, equal, read_integer

MAX_LENGTH = 4000
MAX_DEPTH = 64
INT64 = range(-(2**63), 2**63)

ARRAY_FUNCTIONS = {"stride": 2, "aligned": 2, "present": 1, "contiguous": 1}
# None: two or more arguments.
FUNCTIONS: Mapping[str, int | None] = {
    **dict.fromkeys(("min", "max")),
    **dict.fromkeys(("next_pow2", "abs", "sqrt", "log2", "exp2"), 1),
    "cdiv": 2,
    **ARRAY_FUNCTIONS,
}
ROUNDING = "write '//' to round down, or cdiv(a, b) to round up"
INTEGER_OPERATORS = "of the operators, only + - * and / take floats; for a power, use sqrt or exp2(b * log2(a))"

_HINTS = {
    r"&&": "write 'and' for '&&'",
    r"\|\|": "write 'or' for '||'",
    r"!(?!=)": "write 'not' for '!'",
    r"\?": "write 'a if c else b' for 'c ? a : b'",
    r"\{\{": "this is not a Jinja string, so leave out the braces",
    r"(?<![=!<>:])=(?!=)": "write '==' to compare",
    r"^$": "it is empty",
}


class RealExpr(Expr):
    """An expression in a place that can take a float."""


def parse(text: str, at: Location, *, floats: bool = False) -> Expr:
    """Check an expression's syntax. Its names are checked once the whole kernel is read."""
    text = re.sub(r"\s+", " ", text).strip()
    if len(text) > MAX_LENGTH:
        raise error(at, f"an expression has {len(text):,} characters; the limit is {MAX_LENGTH:,}. Split it with 'let'")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as problem:
        reason = problem.msg if isinstance(problem, SyntaxError) else "it is malformed or nested too deeply"
        reason = next((hint for pattern, hint in _HINTS.items() if re.search(pattern, text)), reason)
        raise error(at, f"cannot read the expression {quote(text)}: {reason}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and type(node.value) is int and node.value >= 2**31:
            node.value = read_integer(text.encode()[node.col_offset : node.end_col_offset].decode())
    try:
        tree = _checked(tree, 1)
    except ValueError as problem:
        raise error(at, f"in {quote(text)}: {problem}") from None
    if has_float_syntax(tree) and not floats:
        why = "'/', sqrt, log2 and exp2 give floats, and an integer is needed here"
        raise error(at, f"in {quote(text)}: {why}; {ROUNDING}")
    return (RealExpr if floats else Expr)(text, tree, at)


def has_float_syntax(tree: ast.expr) -> bool:
    return any(
        isinstance(node, ast.Div) or (isinstance(node, ast.Call) and ast.unparse(node.func) in _REAL_FUNCTIONS)
        for node in ast.walk(tree)
    )


def _checked(node: ast.expr, depth: int) -> ast.expr:
    """Return a copy of a tree that holds only the allowed syntax, with `true` and `false` as constants."""
    if depth > MAX_DEPTH:
        raise ValueError(f"the expression is more than {MAX_DEPTH} levels deep. Split it with 'let'")

    def child(inner: ast.expr) -> ast.expr:
        return _checked(inner, depth + 1)

    match node:
        case ast.Name(id="true" | "false" as word):
            return ast.Constant(word == "true")
        case ast.Name(id=name):
            return ast.Name(name, ast.Load())
        case ast.Constant(value=int() | float() as number):
            if not (int(number) in INT64 if isinstance(number, int) else math.isfinite(number)):
                raise ValueError("a number does not fit in 64 bits")
            return ast.Constant(number)
        case ast.Constant(value=str() as text) if text.isprintable():
            return ast.Constant(text)
        case ast.Attribute(value=owner, attr=name):
            return ast.Attribute(child(owner), name, ast.Load())
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return child(operand)
        case ast.UnaryOp(op=sign, operand=operand):
            return ast.UnaryOp(sign, child(operand))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _BINARY or type(op) in _REAL_BINARY:
            return ast.BinOp(child(left), op, child(right))
        case ast.BoolOp(op=word_op, values=values):
            return ast.BoolOp(word_op, [child(value) for value in values])
        case ast.IfExp(test=test, body=body, orelse=orelse):
            return ast.IfExp(child(test), child(body), child(orelse))
        case ast.Compare(left=left, ops=[ast.In() | ast.NotIn()] as ops, comparators=[items]):
            if not isinstance(items, ast.List | ast.Tuple | ast.Set):
                raise ValueError("'in' needs a list written out, such as [64, 128]")
            return ast.Compare(child(left), ops, [ast.List([child(item) for item in items.elts], ast.Load())])
        case ast.Compare(left=left, ops=ops, comparators=rest):
            if not all(isinstance(op, (ast.Eq, ast.NotEq, *_ORDER)) for op in ops):
                raise ValueError("only ==, !=, <, <=, > and >= compare, and 'in' cannot be chained")
            return ast.Compare(child(left), ops, [child(item) for item in rest])
        case ast.Call(func=ast.Name(id=name), args=args, keywords=[]):
            operands = [child(arg) for arg in args]
            _check_call(name, operands)
            return ast.Call(ast.Name(name, ast.Load()), operands, [])
        case ast.Tuple() | ast.List():
            raise ValueError("one value is needed here; a key that takes several takes a YAML list, such as [a, b]")
        case ast.Set(elts=[ast.Set()]):
            raise ValueError(_HINTS[r"\{\{"])
        case ast.Subscript():
            raise ValueError("indexing is not allowed; name the dimension in the array's type and use that name")
    raise ValueError("only names, numbers, labels, arithmetic, comparisons and the built-in functions are allowed")


def _check_call(name: str, args: list[ast.expr]) -> None:
    if name not in FUNCTIONS:
        hint = "; write T.size for the size of a type" if name == "sizeof" else suggestion(name, FUNCTIONS)
        raise ValueError(f"unknown function {quote(name)}{hint}")
    count = FUNCTIONS[name]
    if len(args) < 2 if count is None else len(args) != count:
        raise ValueError(f"{name}() takes {count or 'two or more'} argument{'s' * (count != 1)}, not {len(args)}")
    if name in ARRAY_FUNCTIONS and not isinstance(args[0], ast.Name):
        raise ValueError(f"the first argument of {name}() must be an array's name")


def names(tree: ast.AST) -> frozenset[str]:
    """Return the names that an expression reads, without those of the functions that it calls."""
    if isinstance(tree, ast.Name):
        return frozenset({tree.id})
    children = tree.args if isinstance(tree, ast.Call) else ast.iter_child_nodes(tree)
    return frozenset().union(*map(names, children))


def evaluate(tree: ast.expr, scope: Mapping[str, Value], at: Location) -> Value:
    """Evaluate a checked expression. As in Python, `and` and `or` stop early and give one of their operands."""
    try:
        return _evaluate(tree, scope)
    except ValueError as problem:
        raise error(at, f"in {quote(ast.unparse(tree))}: {problem}") from None


def integer(value: Value, at: Location) -> int:
    """Return the integer that a value stands for."""
    try:
        return _integer(value)
    except ValueError as problem:
        raise error(at, str(problem)) from None


def _integer(value: Value) -> int:
    number = value.value if isinstance(value, Labelled) else value
    if not isinstance(number, int):
        raise ValueError(f"an integer is needed, not {describe(value)}")
    return _fitted(int(number))


def _number(value: Value) -> float:
    number = value.value if isinstance(value, Labelled) else value
    return number if isinstance(number, float) else _integer(value)


def _fitted(number: int) -> int:
    if number not in INT64:
        raise ValueError("the result overflows 64 bits")
    return number


def _evaluate(node: ast.expr, scope: Mapping[str, Value]) -> Value:
    match node:
        case ast.Name(id=name):
            try:
                return scope[name]
            except KeyError:
                if name in dtypes.SIZES:
                    return DType(name, name)
                raise ValueError(f"{quote(name)} is not known at build time") from None
        case ast.Constant(value=int() | float() | str() as constant):
            return constant
        case ast.BinOp(left=left, op=op, right=right):
            return _binary(op, _number(_evaluate(left, scope)), _number(_evaluate(right, scope)))
        case ast.Compare():
            return _compare(node, scope)
        case ast.Attribute(value=owner, attr=name):
            return attribute(_evaluate(owner, scope), name)
        case ast.BoolOp(op=word, values=operands):
            for operand in operands[:-1]:
                value = _evaluate(operand, scope)
                if bool(_integer(value)) == isinstance(word, ast.Or):
                    return value
            return _evaluate(operands[-1], scope)
        case ast.IfExp(test=test, body=body, orelse=orelse):
            return _evaluate(body if _integer(_evaluate(test, scope)) else orelse, scope)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            number = -_number(_evaluate(operand, scope))
            return _fitted(number) if isinstance(number, int) else number
        case ast.UnaryOp(op=sign, operand=operand):
            number = _integer(_evaluate(operand, scope))
            return not number if isinstance(sign, ast.Not) else ~number
        case ast.Call(func=ast.Name(id=name), args=[operand]) if name in _REAL_FUNCTIONS:
            return _real_function(name, float(_number(_evaluate(operand, scope))))
        case ast.Call(func=ast.Name(id=name), args=args) if name in ARITHMETIC:
            convert = _number if name in ("min", "max", "abs") else _integer
            numbers = [convert(_evaluate(arg, scope)) for arg in args]
            result = ARITHMETIC[name](*numbers)
            return float(result) if any(isinstance(one, float) for one in numbers) else _fitted(result)
    raise ValueError(f"{quote(ast.unparse(node))} is not known at build time")


def _binary(op: ast.operator, left: float, right: float) -> float:
    if isinstance(left, int) and isinstance(right, int) and type(op) in _BINARY:
        return _fitted(_BINARY[type(op)](left, right))
    if type(op) not in _REAL_BINARY:
        raise ValueError(f"an integer is needed; {INTEGER_OPERATORS}")
    if isinstance(op, ast.Div) and right == 0:
        raise ValueError("division by zero")
    result = _REAL_BINARY[type(op)](float(left), float(right))
    return _in_range(result, is_zero=isinstance(op, ast.Add | ast.Sub) or 0 in (left, right))


def _real_function(name: str, number: float) -> float:
    try:
        return _in_range(_REAL_FUNCTIONS[name](number), is_zero=name != "exp2")
    except OverflowError:
        return _in_range(math.inf, is_zero=False)
    except ValueError:
        if name == "exp2":
            raise
        raise ValueError(f"{name}({number}) has no value") from None


def _in_range(result: float, is_zero: bool) -> float:
    """`is_zero` says that a result of zero is exact."""
    if not math.isfinite(result):
        raise ValueError("the result overflows float64")
    if result == 0 and not is_zero:
        raise ValueError("the result is so small that it would become zero as float64")
    return result


def _compare(node: ast.Compare, scope: Mapping[str, Value]) -> bool:
    left = _evaluate(node.left, scope)
    for op, operand in zip(node.ops, node.comparators, strict=True):
        if isinstance(operand, ast.List):
            return any(equal(left, _evaluate(item, scope)) for item in operand.elts) == isinstance(op, ast.In)
        right = _evaluate(operand, scope)
        if isinstance(op, ast.Eq | ast.NotEq):
            holds = equal(left, right) == isinstance(op, ast.Eq)
        else:
            holds = _ORDER[type(op)](_number(left), _number(right))
        if not holds:
            return False
        left = right
    return True


def _divisor(number: int) -> int:
    if number == 0:
        raise ValueError("division by zero")
    return number


def _exponent(number: int) -> int:
    """Cap a power or a shift where the answer no longer changes, so that `2**10**10` is never worked out."""
    if number < 0:
        raise ValueError(f"a power or a shift cannot be negative, and this one is {number}")
    return min(number, 64 + number % 2)


def _plain(value: Any) -> Any:
    """In a template, `min` and `max` would else give the axis itself, which compares by its label."""
    return int(value) if isinstance(value, int) and not isinstance(value, bool) else value


_BINARY: Mapping[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: lambda a, b: a // _divisor(b),
    ast.Mod: lambda a, b: a % _divisor(b),
    ast.Pow: lambda a, b: a ** _exponent(b),
    ast.LShift: lambda a, b: a << _exponent(b),
    ast.RShift: lambda a, b: a >> _exponent(b),
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
}
_REAL_BINARY: Mapping[type[ast.operator], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_REAL_FUNCTIONS: Mapping[str, Callable[[float], float]] = {
    "sqrt": math.sqrt,
    "log2": math.log2,
    "exp2": lambda power: math.pow(2, power),
}
_ORDER: Mapping[type[ast.cmpop], Callable[[Any, Any], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
ARITHMETIC: Mapping[str, Callable[..., int]] = {
    "cdiv": lambda a, b: -(-a // _divisor(b)),
    "next_pow2": lambda n: 1 << (max(n, 1) - 1).bit_length(),
    "min": lambda *values: _plain(min(*values)),
    "max": lambda *values: _plain(max(*values)),
    "abs": abs,
}
