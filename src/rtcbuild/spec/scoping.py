"""Checks that every name in a kernel is declared once, and is used only where its value is known."""

from __future__ import annotations

import ast
import graphlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from itertools import pairwise

from rtcbuild.runtime import dtypes
from rtcbuild.runtime.targets import parse_targets
from rtcbuild.spec.arguments import declared, with_special_types
from rtcbuild.spec.expressions import ARRAY_FUNCTIONS, ROUNDING, RealExpr, has_float_syntax, names
from rtcbuild.spec.messages import error, quote, suggestion
from rtcbuild.spec.model import Argument, Array, Axis, Expr, KernelSpec, Layout, Location, Scalar, Struct, TensorMap
from rtcbuild.spec.naming import DEVICE_NAMES, TARGET_NAMES, check_name
from rtcbuild.spec.values import attribute, axis_value, equal


def resolve(kernel: KernelSpec) -> KernelSpec:
    """Check a kernel's names, and return it with its lets in an order that can be evaluated.

    The expressions' trees are finished in place: a dtype's alias becomes NumPy's name, and a bare label a string.
    """
    kernel = with_special_types(kernel)
    scope = Names(kernel)
    for expr in expressions_in(kernel):
        scope.check(expr)
    lets = scope.ordered_lets()
    scope.check_times(lets)
    scope.check_floats(lets)
    scope.check_references()
    return replace(kernel, lets=lets)


def build_time_lets(kernel: KernelSpec) -> dict[str, Expr]:
    """Return the lets that need nothing from a call, in order. A let that chooses a params axis is not one."""
    axes = {axis.name for axis in kernel.axes}
    known = {*axes, *TARGET_NAMES, *dtype_names(kernel)}
    found = {}
    for name, expr in kernel.lets.items():
        if name not in axes and names(expr.tree) <= known:
            found[name] = expr
            known.add(name)
    return found


def dtype_names(kernel: KernelSpec) -> frozenset[str]:
    """Return the names that stand for dtypes in a kernel. The newer ones are not reserved, so it may have its own."""
    arguments = declared(kernel)
    sizes = (dim.size.text for one in arguments if isinstance(one, Array) for dim in one.dims or ())
    own = (one.name for one in arguments if isinstance(one, Scalar))
    return frozenset(dtypes.NAMES).difference(kernel.lets, sizes, own, (axis.name for axis in kernel.axes))


def expressions_in(value: object) -> Iterator[Expr]:
    """Yield every expression inside a record."""
    if isinstance(value, Expr):
        yield value
    elif isinstance(value, tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from expressions_in(item)
    elif is_dataclass(value) and not isinstance(value, Axis | Location):
        for field in fields(value):
            yield from expressions_in(getattr(value, field.name))


class Names:
    """What a kernel declares."""

    def __init__(self, kernel: KernelSpec) -> None:
        self.kernel = kernel
        self.axes = {axis.name: axis for axis in kernel.axes}
        arguments = declared(kernel)
        self.arguments = {argument.name: argument for argument in arguments}
        self.arrays = {a.name: a for a in arguments if isinstance(a, Array)}
        self._check_clashes(arguments)
        self.dimensions = set(self._dimensions())
        scalars = [a.name for a in arguments if isinstance(a, Scalar)]
        self.values = dict.fromkeys(
            [
                *self.axes,
                *kernel.lets,
                *kernel.constants,
                *sorted(self.dimensions),
                *scalars,
                *TARGET_NAMES,
                *DEVICE_NAMES,
            ]
        )

    def _check_clashes(self, arguments: Iterable[Argument]) -> None:
        params = {axis.name for axis in self.kernel.axes if axis.kind == "param"}
        named = [(axis.name, "an axis", axis.at) for axis in self.kernel.axes]
        # A params axis may be chosen by a let of its name, and passed on to the kernel by a scalar of its name.
        named += [(name, "a let", expr.at) for name, expr in self.kernel.lets.items() if name not in params]
        named += [(name, "a constant", text.at) for name, text in self.kernel.constants.items()]
        for argument in arguments:
            if isinstance(argument, Scalar) and argument.name in params:
                params.remove(argument.name)
            else:
                named.append((argument.name, "an argument", argument.at))
        seen: dict[str, tuple[str, Location]] = {}
        for name, what, at in named:
            if name in seen:
                other, first = seen[name]
                raise error(at, f"{quote(name)} is {what} here, but already {other} on line {first.line}; rename one")
            seen[name] = (what, at)

    def _dimensions(self) -> Iterator[str]:
        for array in self.arrays.values():
            for dim in array.dims or ():
                if not isinstance(dim.size.tree, ast.Name):
                    continue
                name = dim.size.tree.id
                axis = self.axes.get(name)
                other = self.arguments.get(name)
                if (axis and axis.kind == "dtype") or (other and not isinstance(other, Scalar)):
                    raise error(array.at, f"{quote(name)} is not a size, so it cannot be a dimension; rename one")
                if axis or name in (*self.kernel.lets, *self.kernel.constants, *TARGET_NAMES, *DEVICE_NAMES):
                    if dim.starred and not (axis and axis.kind == "param"):
                        raise error(array.at, f"'*{name}' must name new dimensions, but {quote(name)} is taken")
                else:
                    yield check_name(name, "a dimension", array.at)

    def check(self, expr: Expr) -> None:
        try:
            self._check(expr.tree)
        except ValueError as problem:
            where = "" if isinstance(expr.tree, ast.Name) else f"in {quote(expr.text)}: "
            raise error(expr.at, f"{where}{problem}") from None

    def _check(self, node: ast.AST) -> None:
        children: Iterable[ast.AST] = ast.iter_child_nodes(node)
        match node:
            case ast.Name(id=name) if name not in self.values:
                node.id = self._dtype_name(name)
            case ast.Call(func=ast.Name(id=function), args=[ast.Name(id=name), *children]) if (
                function in ARRAY_FUNCTIONS
            ):
                if name not in self.arrays:
                    raise ValueError(f"{function}() needs an array, not {quote(name)}{suggestion(name, self.arrays)}")
                if function == "stride" and self.arrays[name].records:
                    raise ValueError(f"{quote(name)} is an array of structs, which is contiguous; use its dimensions")
            case ast.Call(args=args):
                children = args
            case ast.Attribute(value=ast.Name(id=name), attr=member) if name in self.axes:
                attribute(axis_value(self.axes[name], self.axes[name].choices[0]), member)
            case ast.Compare():
                self._check_labels(node)
        for child in children:
            self._check(child)

    def _dtype_name(self, name: str) -> str:
        if name in self.arrays:
            raise ValueError(
                f"{quote(name)} is an array; use its dimensions, or pass it to {', '.join(ARRAY_FUNCTIONS)}"
            )
        if name in self.arguments:
            raise ValueError(f"{quote(name)} is not a number, so it cannot be used in an expression")
        if canonical := dtypes.canonical(name):
            return canonical
        advice = suggestion(name, [*self.values, *dtypes.NAMES])
        if not advice.endswith("?"):
            advice = "; it must be a dtype, an axis, a let, a dimension of an array, or a scalar in 'args' or 'inputs'"
        raise ValueError(f"unknown name {quote(name)}{advice}")

    def _check_labels(self, node: ast.Compare) -> None:
        """Check here what evaluation might never reach: that each label compared with an axis is one of its own."""
        _check_cc(node)
        if isinstance(items := node.comparators[0], ast.List):
            items.elts = [self._label(node.left, item) for item in items.elts]
            return
        operands = [node.left, *node.comparators]
        for op, (left, right) in zip(node.ops, pairwise(range(len(operands))), strict=True):
            if isinstance(op, ast.Eq | ast.NotEq):
                operands[right] = self._label(operands[left], operands[right])
                operands[left] = self._label(operands[right], operands[left])
        node.left, *node.comparators = operands

    def _label(self, subject: ast.expr, other: ast.expr) -> ast.expr:
        if not isinstance(subject, ast.Name):
            return other
        axis = self.axes.get(subject.id)
        has_words = any(isinstance(label, str) for label in axis.labels) if axis else subject.id == "arch"
        if has_words and isinstance(other, ast.Name) and other.id not in self.values and other.id not in self.arguments:
            other = ast.Constant(other.id)
        if subject.id == "arch" and isinstance(other, ast.Constant):
            if len(targets := parse_targets(str(other.value))) != 1:
                raise ValueError(f"{quote(other.value)} is not one target; write 'arch in [sm_80, compute_80]'")
            return ast.Constant(targets[0].name)
        if axis is None:
            return other
        if isinstance(other, ast.Constant) and isinstance(label := other.value, int | float | str):
            if axis.kind == "dtype" or axis.choices[0].labelled:
                equal(axis_value(axis, axis.choices[0]), label)
            elif isinstance(label, str) and label not in axis.labels:
                raise ValueError(f"{quote(label)} is not a label of {quote(axis.name)}{suggestion(label, axis.labels)}")
        return other

    def ordered_lets(self) -> dict[str, Expr]:
        lets = self.kernel.lets
        defined = dict(lets)
        bound = self.dimensions | self.axes.keys()
        for name, argument in self.arguments.items():
            if isinstance(argument, Scalar) and argument.computed and name not in bound:
                defined[name] = argument.computed
        uses = {name: sorted(names(expr.tree) & defined.keys()) for name, expr in defined.items()}
        try:
            return {name: lets[name] for name in graphlib.TopologicalSorter(uses).static_order() if name in lets}
        except graphlib.CycleError as problem:
            cycle = problem.args[1][::-1]
            raise error(
                defined[cycle[0]].at, f"{quote(cycle[0])} depends on itself: {' -> '.join(cycle[:20])}"
            ) from None

    def check_times(self, lets: Mapping[str, Expr]) -> None:
        """Check that nothing is asked for before it is known."""
        early = {
            *self.axes,
            *TARGET_NAMES,
            *dtype_names(self.kernel),
            *build_time_lets(replace(self.kernel, lets=lets)),
        }
        compiled = set(self.kernel.constants)
        for name, expr in lets.items():
            if names(expr.tree) & compiled:
                compiled.add(name)
        dtyped = (one.dtype for one in self.arguments.values() if isinstance(one, Array | Scalar))
        for expr in (*self.kernel.where, *dtyped, *(expr for name, expr in lets.items() if name in self.axes)):
            _refuse(expr, names(expr.tree) & compiled, "the compiled code, so it cannot choose what is compiled")
        for expr in self.kernel.where:
            _refuse(expr, names(expr.tree) - early, "the call, and 'where' is decided by the build; use 'when'")
        for argument in self.arguments.values():
            if isinstance(argument, Array | Scalar):
                dtype = argument.dtype
                _refuse(dtype, names(dtype.tree) - early, "the call, and a dtype is decided by the build")
                axis = self.axes.get(dtype.text)
                if (axis and axis.kind != "dtype") or not isinstance(dtype.tree, ast.Name | ast.Attribute | ast.IfExp):
                    advice = "write a type axis (one under 'dtypes') or a name such as float32"
                    raise error(dtype.at, f"{quote(dtype.text)} is not a dtype; {advice}")
        resident = {"max_active_blocks"}
        for name, expr in lets.items():
            if names(expr.tree) & resident:
                resident.add(name)
        if launch := self.kernel.launch:
            for expr in expressions_in((launch.block, launch.shared, launch.cluster)):
                _refuse(expr, names(expr.tree) & resident, "'block', 'shared' and 'cluster', so they cannot use it")

    def check_floats(self, lets: Mapping[str, Expr]) -> None:
        """Check that no let that computes a float is used where an integer is needed."""
        floats: set[str] = set()
        for name, expr in lets.items():
            is_condition = isinstance(expr.tree, ast.Compare | ast.BoolOp)
            if (
                name not in self.axes
                and not is_condition
                and (has_float_syntax(expr.tree) or names(expr.tree) & floats)
            ):
                floats.add(name)
        for expr in expressions_in(self.kernel) if floats else ():
            if not isinstance(expr, RealExpr) and (used := names(expr.tree) & floats):
                why = f"{quote(min(used))} is a float, and an integer is needed here; in its let, {ROUNDING}"
                raise error(expr.at, f"in {quote(expr.text)}: {why}")

    def check_references(self) -> None:
        """Check the places that name an argument."""
        for argument in self.arguments.values():
            if isinstance(argument, Layout | TensorMap):
                _check_known(argument.array, self.arrays, "an array of this kernel", argument.at)
                if self.arrays[argument.array].records:
                    raise error(
                        argument.at, f"{quote(argument.array)} holds structs, and this needs an array of numbers"
                    )
            elif isinstance(argument, Array):
                for other in argument.alias:
                    others = [name for name in self.arrays if name != argument.name]
                    _check_known(other, others, "another array of this kernel", argument.at)
                if argument.like is not None:
                    self._check_like(argument, argument.like)

    def _check_like(self, array: Array, model: str) -> None:
        inputs = {name: one for name, one in self.arrays.items() if one.role in ("in", "inout")}
        _check_known(model, inputs, "an input array of this kernel", array.at)
        stars = [[dim.starred for dim in one.dims or ()] for one in (array, inputs[model])]
        for is_wrong, advice in (
            (array.role != "out" or array.dims is None, "is not an output that a call allocates; remove 'like'"),
            (not array.strided, "need not be contiguous; declare it 'out strided', and pass the kernel its strides"),
            (array.zeroed, "cannot be 'zeroed', which is for contiguous arrays; remove one of the two"),
            (not inputs[model].strided, f"would always be contiguous; declare {quote(model)} 'strided'"),
            (stars[0] != stars[1], "must declare as many dimensions, with any starred one in the same place"),
        ):
            if is_wrong:
                raise error(array.at, f"{quote(array.name)} is like {quote(model)}, but {advice}")

    def passed(self) -> list[str]:
        """Return the names that a caller can give."""
        given = [name for name, argument in self.arguments.items() if _is_passed(argument)]
        return [*given, *sorted(self.dimensions), *(name for name, axis in self.axes.items() if axis.kind != "tune")]


def check_call(kernel: KernelSpec, order: Iterable[tuple[str, Location]]) -> None:
    """Check the names that `call` lists."""
    passed = Names(kernel).passed()
    seen = set()
    for name, at in order:
        _check_known(name, passed, "an argument that the caller passes", at)
        if name in seen:
            raise error(at, f"'call' lists {quote(name)} twice; remove one")
        seen.add(name)


def _check_cc(node: ast.Compare) -> None:
    """Refuse `cc >= 9.0`, which would hold for every target."""
    operands = [node.left, *node.comparators]
    if any(isinstance(operand, ast.Name) and operand.id == "cc" for operand in operands):
        for operand in operands:
            for item in operand.elts if isinstance(operand, ast.List) else [operand]:
                if isinstance(item, ast.Constant) and isinstance(item.value, int | float) and 1 < item.value < 20:
                    raise ValueError(f"'cc' has no decimal point; write {round(item.value * 10)} for {item.value}")


def _is_passed(argument: Argument) -> bool:
    if isinstance(argument, Array):
        return argument.role != "scratch"
    if isinstance(argument, Struct):
        return argument.fields is None
    return isinstance(argument, Scalar) and argument.computed is None


def _check_known(name: str, known: Collection[str], what: str, at: Location) -> None:
    if name not in known:
        raise error(at, f"{quote(name)} is not {what}{suggestion(name, known)}")


def _refuse(expr: Expr, late: Collection[str], reason: str) -> None:
    if late:
        raise error(expr.at, f"in {quote(expr.text)}: {quote(min(late))} depends on {reason}")
