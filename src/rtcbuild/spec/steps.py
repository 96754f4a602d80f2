"""Reads `steps`, and checks that what they run exists and ends."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace

from rtcbuild.runtime.errors import SpecError
from rtcbuild.runtime.operations import MAX_NESTING, MAX_STEPS_IN_ALL
from rtcbuild.spec import expressions, nodes
from rtcbuild.spec.arguments import declared, read_dims
from rtcbuild.spec.messages import error, quote, suggestion
from rtcbuild.spec.model import Array, Expr, KernelSpec, Spec, Step, StepValue
from rtcbuild.spec.naming import TARGET_NAMES
from rtcbuild.spec.nodes import Leaf, Node
from rtcbuild.spec.scoping import Names, expressions_in
from rtcbuild.spec.settings import SETTINGS_KEYS

MAX_STEPS = 64
STEP_KEYS = ("run", "if", "with")
_FOR_CODE = ("prelude", "entry", "divisible", "constants", "globals", "launch", "budget", "link", *SETTINGS_KEYS)


def check_operation_keys(found: Mapping[str, Node]) -> None:
    for key, node in found.items():
        if key == "args":
            raise error(node.at, "a kernel with 'steps' has no parameters; declare its whole call under 'inputs'")
        if key in _FOR_CODE:
            raise error(node.at, f"a kernel with 'steps' has no code of its own; set {quote(key)} on those it runs")


def with_steps(kernel: KernelSpec, node: Node) -> KernelSpec:
    """Finish a kernel whose other keys have been read and resolved."""
    items = () if nodes.is_null(node) else nodes.items(node)
    if not 1 <= len(items) <= MAX_STEPS:
        raise error(node.at, f"'steps' must list from 1 to {MAX_STEPS} steps, and it has {len(items):,}")
    for rule in kernel.exclude:
        if rule.target:
            raise error(rule.at, "a kernel with 'steps' has no targets; exclude this one from the kernels that it runs")
    steps = tuple(
        read_step({"run": item} if isinstance(item, Leaf) else nodes.fields(item, "a step", STEP_KEYS), item, kernel)
        for item in items
    )
    kernel = replace(kernel, steps=steps, args=())
    for expr in expressions_in(kernel):
        for name in expressions.names(expr.tree) & {*TARGET_NAMES, "max_active_blocks"}:
            advice = "use it in the kernels that the steps run, and choose among those with 'one_of'"
            raise error(expr.at, f"a kernel with 'steps' has no code of its own, and so no {quote(name)}; {advice}")
    return kernel


def read_step(found: Mapping[str, Node], node: Node, kernel: KernelSpec) -> Step:
    """Read the keys of one step, whose names are those of `kernel`."""
    names = Names(kernel)
    run = nodes.text(nodes.required(found, "run", "a step", node.at), "'run'").strip()
    condition = nodes.optional_expression(found.get("if"), "'if'")
    if condition:
        names.check(condition)
    arrays = {one.name for one in declared(kernel) if isinstance(one, Array)}
    values = {key.text: _value(value, key, arrays, names) for key, value in nodes.pairs(found.get("with"), "'with'")}
    return Step(run=run, at=node.at, condition=condition, values=values)


def _value(node: Node, key: Leaf, arrays: Collection[str], names: Names) -> StepValue:
    if isinstance(node, Leaf) and nodes.is_null(node) and node.text:
        return StepValue(text="", at=node.at)
    text = " ".join(nodes.text(node, f"the value of {quote(key.text)}").split())
    value = StepValue(text=text, at=node.at)
    if text in arrays:
        return replace(value, array=text)
    if (view := re.fullmatch(r"(\w+) ?\[(.*)\]", text)) and view[1] in arrays:
        dims = read_dims(view[2].strip(), node.at)
        if dims is None:
            raise error(node.at, f"a new shape needs sizes; to keep the one it has, write only {quote(view[1])}")
        for dim in dims:
            names.check(dim.size)
        return replace(value, array=view[1], dims=dims)
    try:
        names.check(expr := nodes.expression(node, quote(key.text), floats=True))
    except SpecError as failure:
        problem = failure
        if view or text.isidentifier():
            name = view[1] if view else text
            hint = suggestion(name, [*arrays, *([] if view else names.values)])
            problem = error(node.at, f"unknown {'array' if view else 'name'} {quote(name)}{hint}")
        return replace(value, expr=_choice_of_labels(node, names), problem=str(problem))
    return replace(value, expr=expr)


def _choice_of_labels(node: Node, names: Names) -> Expr | None:
    """Read `wide if n > 8 else narrow`, where a word that names nothing here is a label of the step's."""

    def labelled(tree: ast.expr) -> ast.expr:
        if isinstance(tree, ast.IfExp):
            return ast.IfExp(tree.test, labelled(tree.body), labelled(tree.orelse))
        return ast.Constant(tree.id) if isinstance(tree, ast.Name) and tree.id not in names.values else tree

    try:
        expr = nodes.expression(node, "a label")
    except SpecError:
        return None
    if not isinstance(expr.tree, ast.IfExp):
        return None
    names.check(expr := replace(expr, tree=labelled(expr.tree)))
    return expr


def check_steps(kernels: Mapping[str, KernelSpec]) -> None:
    """Check that every step names a kernel, that none leads back, and that none goes past a limit."""
    for kernel in kernels.values():
        for step in kernel.steps:
            if step.run not in kernels:
                raise error(step.at, f"'run' names the unknown kernel {quote(step.run)}{suggestion(step.run, kernels)}")
    measured: dict[str, tuple[int, int]] = {}

    def measure(kernel: KernelSpec, path: list[str]) -> tuple[int, int]:
        """Return how deep its steps are nested, and how many a call can have in all."""
        if kernel.name in path:
            cycle = " -> ".join([*path[path.index(kernel.name) :], kernel.name])
            raise error(kernel.at, f"{quote(kernel.name)} runs itself: {cycle}; steps cannot form a cycle")
        if sum(bool(kernels[name].steps) for name in path) > MAX_NESTING:
            raise _too_deep(kernels[path[0]])
        if kernel.name not in measured:
            inner = [measure(kernels[name], [*path, kernel.name]) for name in kernel.one_of]
            inner += [measure(kernels[step.run], [*path, kernel.name]) for step in kernel.steps]
            depth = bool(kernel.steps) + max((depth for depth, _ in inner), default=0)
            total: Callable[[list[int]], int] = sum if kernel.steps else max
            count = len(kernel.steps) + total([0, *(count for _, count in inner)])
            if depth > MAX_NESTING:
                raise _too_deep(kernel)
            if count > MAX_STEPS_IN_ALL:
                problem = f"has {count:,} steps with those inside its steps; the limit is {MAX_STEPS_IN_ALL}"
                raise error(kernel.at, f"{quote(kernel.name)} {problem}")
            measured[kernel.name] = depth, count
        return measured[kernel.name]

    for kernel in kernels.values():
        if kernel.steps:
            measure(kernel, [])


def reached_from(names: Iterable[str], spec: Spec, *, gradients: bool = False) -> dict[str, KernelSpec]:
    """Return these kernels and all that they can run, in the spec's order."""
    kernels = {kernel.name: kernel for kernel in spec.kernels}
    found, waiting = set(), list(names)
    while waiting:
        found.add(name := waiting.pop())
        backward = kernels[name].backward if gradients else None
        needed = [*kernels[name].runs, *([backward.operation] if backward else [])]
        waiting += [other for other in needed if other not in found]
    return {name: kernel for name, kernel in kernels.items() if name in found}


def _too_deep(kernel: KernelSpec) -> SpecError:
    problem = f"has steps inside steps more than the limit of {MAX_NESTING} deep; list the inner ones in their place"
    return error(kernel.at, f"{quote(kernel.name)} {problem}")
