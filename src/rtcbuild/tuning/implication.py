"""Shows, from their form alone, that one launch-time condition follows from others or one size bounds another.

False always means "not shown". Sizes are taken not to be negative.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator, Mapping, Sequence

from rtcbuild.runtime.errors import SpecError
from rtcbuild.spec.expressions import evaluate
from rtcbuild.spec.model import Expr
from rtcbuild.spec.values import DType, Labelled, Value


def reduce(expression: Expr, scope: Mapping[str, Value], lets: Mapping[str, Expr]) -> ast.expr:
    """Work out what a variant fixes, and expand the other lets, leaving an expression over the call alone."""

    class Reducer(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            if not isinstance(node, ast.expr):
                return node
            try:
                return ast.Constant(_plain(evaluate(node, scope, expression.at)))
            except SpecError:
                pass
            if isinstance(node, ast.Name) and node.id in lets:
                return reduce(lets[node.id], scope, lets)
            node = self.generic_visit(node)
            if isinstance(node, ast.IfExp) and isinstance(node.test, ast.Constant):
                return node.body if node.test.value else node.orelse
            return node

    reduced = Reducer().visit(copy.deepcopy(expression.tree))
    assert isinstance(reduced, ast.expr)
    return reduced


def _plain(value: Value) -> bool | int | float | str:
    if isinstance(value, Labelled):
        return value.value if isinstance(value.value, int | float) else f"label {value.label}"
    return value.name if isinstance(value, DType) else value


def form(tree: ast.expr) -> str:
    """Return text that is equal for equal expressions."""
    return ast.unparse(tree)


def follows(condition: ast.expr, facts: Sequence[ast.expr]) -> bool:
    """Say whether `condition` holds whenever all of `facts` do."""
    known = [part for fact in facts for part in _conjuncts(fact)]
    return all(_part_follows(part, known) for part in _conjuncts(condition))


def _conjuncts(condition: ast.expr) -> Iterator[ast.expr]:
    match condition:
        case ast.BoolOp(op=ast.And(), values=values):
            for value in values:
                yield from _conjuncts(value)
        case ast.BoolOp(op=ast.Or(), values=values) if len(open_ := [v for v in values if not _is_false(v)]) == 1:
            yield from _conjuncts(open_[0])
        case ast.Compare(left=left, ops=ops, comparators=rest) if len(ops) > 1:
            for first, op, second in zip([left, *rest], ops, rest, strict=False):
                yield ast.Compare(first, [op], [second])
        case _:
            yield condition


def _is_false(tree: ast.expr) -> bool:
    return isinstance(tree, ast.Constant) and not tree.value


def _part_follows(part: ast.expr, facts: Sequence[ast.expr]) -> bool:
    if any(form(part) == form(fact) for fact in facts):
        return True
    if isinstance(part, ast.Constant):
        return bool(part.value)
    if isinstance(part, ast.BoolOp):
        return any(follows(value, facts) for value in part.values)
    if multiple := _multiple(part):
        subject, factor = multiple
        known = [1, *(found[1] for found in map(_multiple, facts) if found and found[0] == subject)]
        return any(other % factor == 0 for other in known)
    if order := _order(part):
        low, high, strict = order
        return any(
            found and at_most(low, found[0]) and at_most(found[1], high) and strict <= found[2]
            for found in map(_order, facts)
        )
    return False


def _multiple(condition: ast.expr) -> tuple[str, int] | None:
    """Read `size % n == 0` and `aligned(x, n)` as a subject that is a multiple of n."""
    match condition:
        case ast.Compare(
            left=ast.BinOp(left=size, op=ast.Mod(), right=ast.Constant(value=int(factor))),
            ops=[ast.Eq()],
            comparators=[ast.Constant(value=0)],
        ) if factor > 0:
            return form(size), factor
        case ast.Call(func=ast.Name(id="aligned"), args=[array, ast.Constant(value=int(factor))]) if factor > 0:
            return f"&{form(array)}", factor
    return None


def _order(condition: ast.expr) -> tuple[ast.expr, ast.expr, bool] | None:
    """Read a comparison as its smaller side, its larger side, and whether they must differ."""
    match condition:
        case ast.Compare(left=left, ops=[ast.Lt() | ast.LtE() as op], comparators=[right]):
            return left, right, isinstance(op, ast.Lt)
        case ast.Compare(left=left, ops=[ast.Gt() | ast.GtE() as op], comparators=[right]):
            return right, left, isinstance(op, ast.Gt)
    return None


def at_most(small: ast.expr, large: ast.expr) -> bool:
    """Say whether `small` is never more than `large`."""
    if form(small) == form(large):
        return True
    match small, large:
        case ast.Constant(value=int(first)), ast.Constant(value=int(second)):
            return first <= second
        case ast.Call(func=ast.Name(id="max"), args=options), _:
            return all(at_most(option, large) for option in options)
        case _, ast.Call(func=ast.Name(id="min"), args=options):
            return all(at_most(small, option) for option in options)
        case _, ast.Call(func=ast.Name(id="max"), args=options) if any(at_most(small, one) for one in options):
            return True
        case ast.Call(func=ast.Name(id="min"), args=options), _:
            return any(at_most(option, large) for option in options)
        case ast.Call(func=ast.Name(id="cdiv"), args=[a, b]), ast.Call(func=ast.Name(id="cdiv"), args=[c, d]):
            return at_most(a, c) and at_most(d, b)
        case ast.BinOp(left=a, op=ast.Mult(), right=b), ast.BinOp(left=c, op=ast.Mult(), right=d):
            return at_most(a, c) and at_most(b, d)
    return False
