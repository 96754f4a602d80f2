"""The Jinja environment: sandboxed, strict, metered, and the same on every run."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.runtime import Context, Macro
from jinja2.sandbox import SandboxedEnvironment
from jinja2.visitor import NodeTransformer

from rtcbuild.render.limits import Meter
from rtcbuild.render.values import AxisValue, axis_attribute, check_comparison, for_template, pasted
from rtcbuild.runtime import dtypes
from rtcbuild.spec.expressions import ARITHMETIC
from rtcbuild.spec.values import DType, Unsigned


@dataclass
class Run:
    """One render in progress: where its includes are looked for, what it may still do, and what it has read."""

    folders: tuple[Path, ...]
    meter: Meter
    names: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)


# Jinja has no way to pass a value to its hooks, and threads may render at once.
RUN: ContextVar[Run] = ContextVar("run")

# What is random, shows an object's address, or is only for HTML.
_DROPPED_FILTERS = ("random", "pprint", "urlize", "xmlattr", "striptags", "attr")
_CHEAP_FILTERS = ("length", "count", "first", "last", "default", "d")
# Methods whose results cannot be bounded simply, and which C++ has no use for.
_DROPPED_METHODS = frozenset({"encode", "expandtabs", "format_map", "to_bytes", "translate"})
_CHEAP_TESTS = ("defined", "undefined", "none", "string", "number", "mapping", "sequence", "iterable")
_WHOLE_LIST_METHODS = frozenset({"copy", "count", "index", "insert", "remove", "reverse", "sort"})
_CALL_STEPS = 15
_INCLUDE_STEPS = 100


class _RecordingContext(Context):
    def resolve_or_missing(self, key: str) -> Any:
        RUN.get().names.add(key)
        return super().resolve_or_missing(key)


class Sandbox(SandboxedEnvironment):
    context_class = _RecordingContext
    intercepted_binops = frozenset({"+", "*", "**", "%"})

    def __init__(self, loader: jinja2.BaseLoader) -> None:
        super().__init__(
            loader=loader,
            undefined=jinja2.StrictUndefined,
            finalize=pasted,
            optimized=False,  # The optimiser would run a template's expressions before there is a meter.
            auto_reload=False,
            cache_size=-1,
            extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"],
        )
        del self.globals["lipsum"]
        self.globals.update(ARITHMETIC, **{name: for_template(DType(name, name)) for name in dtypes.NAMES})
        self.filters["string"] = pasted
        for name, function in list(self.filters.items()):
            if name in _DROPPED_FILTERS:
                del self.filters[name]
            elif name not in _CHEAP_FILTERS:
                self.filters[name] = _with_meter(name, function)
        tests: dict[str, Any] = self.tests
        tests.update({name: _with_meter(name, test) for name, test in tests.items() if name not in _CHEAP_TESTS})
        self.filters.update(join=_join, _spend=_spend, _weigh=_weigh, _compare=_compare, _unsigned=_unsigned)

    @staticmethod
    def concat(pieces: Iterable[str]) -> str:
        return RUN.get().meter.join(pieces)

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, AxisValue):
            try:
                return axis_attribute(obj, attribute)
            except ValueError as problem:
                if not (isinstance(obj, str) and hasattr(str, attribute)):
                    return self.undefined(hint=str(problem))
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, AxisValue) and isinstance(argument, str):
            return self.getattr(obj, argument)
        if isinstance(argument, AxisValue) and isinstance(obj, dict) and argument not in obj:
            return self.undefined(hint=f"the mapping has no entry for the label {axis_attribute(argument, 'label')!r}")
        return super().getitem(obj, argument)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        return attr not in _DROPPED_METHODS and super().is_safe_attribute(obj, attr, value)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        return _metered(operator, (left, right), lambda: self.binop_table[operator](left, right))

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        RUN.get().meter.spend(_CALL_STEPS)
        call = functools.partial(super().call, context, function, *args, **kwargs)
        if isinstance(function, Macro | jinja2.Undefined):
            return call()
        given = [*args, *(value for name, value in kwargs.items() if name not in ("_loop_vars", "_block_vars"))]
        owner = getattr(getattr(function, "__wrapped__", function), "__self__", None)
        if isinstance(owner, str):
            return _metered(function.__name__, [owner, *given], call)
        RUN.get().meter.weigh([owner, *given] if getattr(function, "__name__", "") in _WHOLE_LIST_METHODS else given)
        return call()


def _metered(operation: str, operands: Iterable[Any], perform: Callable[[], Any]) -> Any:
    meter = RUN.get().meter
    meter.spend(_CALL_STEPS)
    meter.foresee(operation, list(operands))
    result = perform()
    if isinstance(result, Iterator):
        result = list(result)  # A lazy result could not be weighed.
    meter.weigh(result)
    return result


def _with_meter(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    # Jinja gives a marked filter or test the environment or a context first.
    skipped = int(hasattr(function, "jinja_pass_arg"))

    @functools.wraps(function)
    def metered(*args: Any, **kwargs: Any) -> Any:
        return _metered(name, [*args[skipped:], *kwargs.values()], lambda: function(*args, **kwargs))

    return metered


# Taking the context keeps Jinja from calling these while it compiles.
@jinja2.pass_context
def _join(context: Context, values: Iterable[Any], d: Any = "", attribute: Any = None) -> str:
    """Jinja's `join`, with each item pasted as it would be on its own."""
    items = [value if attribute is None else context.environment.getitem(value, attribute) for value in values]
    pieces, glue = [pasted(item) for item in items], pasted(d)
    return str(_metered("join", [glue, pieces], lambda: glue.join(pieces)))


@jinja2.pass_context
def _spend(context: Context, steps: int) -> bool:
    RUN.get().meter.spend(steps)
    return True


@jinja2.pass_context
def _weigh(context: Context, value: Any) -> Any:
    RUN.get().meter.weigh(value)
    return value


@jinja2.pass_context
def _unsigned(context: Context, number: int) -> int:
    return Unsigned(number)


@jinja2.pass_context
def _compare(context: Context, left: Any, right: Any, operator: str, left_name: str, right_name: str) -> bool:
    if operator in ("eq", "ne"):
        check_comparison(left, right, given=left_name in context.parent)
        check_comparison(right, left, given=right_name in context.parent)
        return bool(left == right if operator == "eq" else left != right)
    found = left in right
    if not found and isinstance(right, list | tuple | dict):
        # A list that has numbers too is meant for an axis of both kinds.
        given = left_name in context.parent and all(isinstance(item, str) for item in right)
        for item in right:
            check_comparison(left, item, given=given)
    return found == (operator == "in")


class Instrument(NodeTransformer):
    """Rewrites a parsed template so that comparisons are checked, and whatever can repeat or grow is metered."""

    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = self.generic_visit(node)
        if isinstance(node, nodes.Template | nodes.For | nodes.Macro | nodes.CallBlock | nodes.Block):
            steps = sum(map(_size, node.body)) + (_INCLUDE_STEPS if isinstance(node, nodes.Template) else 2)
            node.body.insert(0, nodes.ExprStmt(_filtered(nodes.Const(steps), "_spend", node), lineno=node.lineno))
        if isinstance(node, nodes.For) and node.test is not None:
            node.test = nodes.And(_filtered(nodes.Const(_size(node.test) + 2), "_spend", node), node.test)
        elif isinstance(node, nodes.Import | nodes.FromImport | nodes.Include):
            # Imported macros then see the axes, and Jinja keeps nothing from one render for the next.
            node.with_context = True
        elif isinstance(node, nodes.Concat):
            return _filtered(nodes.List(node.nodes), "join", node)
        elif isinstance(node, nodes.Operand) and not isinstance(node.expr, nodes.Const):
            node.expr = _filtered(node.expr, "_weigh", node.expr)
        elif isinstance(node, nodes.Compare) and len(node.ops) == 1 and node.ops[0].op in ("eq", "ne", "in", "notin"):
            (operand,) = node.ops
            words = [operand.op, _name(node.expr), _name(operand.expr)]
            return _filtered(node.expr, "_compare", node, operand.expr, *map(nodes.Const, words))
        elif isinstance(node, nodes.Expr) and _makes_collection(node):
            return _filtered(node, "_weigh", node)
        return node


def _makes_collection(node: nodes.Expr) -> bool:
    if isinstance(node, nodes.Getitem):
        return isinstance(node.arg, nodes.Slice)
    return isinstance(node, nodes.List | nodes.Dict) or (isinstance(node, nodes.Tuple) and node.ctx == "load")


def _filtered(value: nodes.Expr, name: str, place: nodes.Node, *arguments: nodes.Expr) -> nodes.Expr:
    return nodes.Filter(value, name, list(arguments), [], None, None, lineno=place.lineno)


def _name(node: nodes.Node | None) -> str:
    """Return the name that an operand is, if it is one."""
    if isinstance(node, nodes.Filter) and node.name == "_weigh":
        node = node.node
    return node.name if isinstance(node, nodes.Name) else ""


def _size(node: nodes.Node) -> int:
    return 1 + sum(1 for _ in node.find_all(nodes.Node))
