"""Emits `require` and `when`, with messages that show the values in a condition that failed."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from rtcbuild.lower.assembler import Operand
from rtcbuild.lower.expressions import Expressions
from rtcbuild.runtime.errors import SpecError
from rtcbuild.spec import expressions
from rtcbuild.spec.messages import quote
from rtcbuild.spec.model import Expr
from rtcbuild.spec.values import DType, Labelled, Value

_MOST_SHOWN = 24


def conjuncts(exprs: Iterable[Expr]) -> Iterator[Expr]:
    """Split conditions at each outer `and`, so that a message can name the part that failed."""
    for expr in exprs:
        if isinstance(expr.tree, ast.BoolOp) and isinstance(expr.tree.op, ast.And):
            yield from conjuncts(Expr(ast.unparse(part), part, expr.at) for part in expr.tree.values)
        else:
            yield expr


def check(values: Expressions, op: str, conditions: Iterable[Expr]) -> None:
    """`op` is REQUIRE or WHEN."""
    for expr in conditions:
        holds = values.integer(expr)
        if holds != 1:
            lead, found = "the kernel requires" if op == "REQUIRE" else "it needs", _values_in(values, expr, holds)
            values.code.check(op, holds, f"{lead} {quote(expr.text)}" + f", and the call has {found}" * bool(found))
        if holds == 0:
            return  # As with `and`, what follows may make no sense for this variant.


def _values_in(values: Expressions, expr: Expr, holds: Operand) -> str:
    shown: dict[str, object] = {}
    missed = {}
    for text, node in _terms(values, expr).items():
        if values.is_fixed(node):
            with suppress(SpecError):  # In a branch that this variant never takes.
                shown[text] = _spelled(expressions.evaluate(node, values.scope, expr.at))
        elif text in values.code.known:
            shown[text] = values.code.known[text]
        elif text in values.emitted and _cannot_fail(values, node):
            missed[text] = node
    if missed:  # They are behind an `and`, an `or` or an `if`. Only a call that fails pays for them.
        with values.code.only_if(values.code.negation(holds)):
            shown.update((text, values.lower(node, expr)) for text, node in missed.items())
    return ", ".join(f"{text}={shown[text]}" for text in sorted(shown))


def _terms(values: Expressions, expr: Expr) -> Mapping[str, ast.expr]:
    """Return the names, members and questions about arrays in an expression, and then in the lets that it uses."""
    found: dict[str, ast.expr] = {}
    trees = [expr.tree]
    for tree in trees:
        for node in _terms_of(tree):
            text = ast.unparse(node)
            is_dtype = isinstance(node, ast.Name) and values.is_fixed(node) and text not in values.scope
            if text not in found and not is_dtype and len(found) < _MOST_SHOWN:
                found[text] = node
                if text in values.interface.defined and text not in values.scope:
                    trees.append(values.interface.defined[text].tree)
    return found


def _terms_of(node: ast.AST) -> Iterator[ast.expr]:
    children: Iterable[ast.AST] = ast.iter_child_nodes(node)
    if isinstance(node, ast.Name | ast.Attribute):
        yield node
    elif isinstance(node, ast.Call):
        children = node.args
        if ast.unparse(node.func) in expressions.ARRAY_FUNCTIONS:
            yield node
            children = node.args[1:]
    for child in children:
        yield from _terms_of(child)


def _cannot_fail(values: Expressions, node: ast.expr, depth: int = 0) -> bool:
    """Say whether a term can be worked out where the condition would have skipped it. Only overflow is overlooked."""
    match node:
        case ast.Name(id=name) if name in values.interface.defined and not values.is_fixed(node):
            return depth < 4 and _cannot_fail(values, values.interface.defined[name].tree, depth + 1)
        case ast.Call(func=ast.Name(id="stride"), args=[ast.Name(id=name), _]):
            dims = values.interface.arrays[name].dims
            return dims is not None and not any(dim.starred for dim in dims)
        case ast.Call(func=ast.Name(id="cdiv" | "aligned"), args=[left, right]):
            return values.is_fixed(right) and _cannot_fail(values, left, depth)
        case ast.BinOp(left=left, op=op, right=right) if not isinstance(op, ast.Add | ast.Sub | ast.Mult):
            return values.is_fixed(right) and _cannot_fail(values, left, depth)
    children = (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))
    return all(_cannot_fail(values, child, depth) for child in children)


def _spelled(value: Value) -> object:
    if isinstance(value, Labelled) and isinstance(value.value, int | float) and value.value != value.label:
        return f"{value.label} ({value.value})"
    return value.label if isinstance(value, DType | Labelled) else value
