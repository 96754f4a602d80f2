"""Reads `backward`, and makes of each an internal operation with one step, which takes only what that step uses."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from rtcbuild.runtime import dtypes
from rtcbuild.spec import nodes
from rtcbuild.spec.arguments import declared
from rtcbuild.spec.expressions import names, parse
from rtcbuild.spec.messages import error, quote, suggestion
from rtcbuild.spec.model import Argument, Array, Axis, Backward, Expr, KernelSpec, Location, Scalar, Source, Step, Text
from rtcbuild.spec.naming import TARGET_NAMES
from rtcbuild.spec.nodes import Leaf, Node, Table
from rtcbuild.spec.scoping import Names, expressions_in, resolve
from rtcbuild.spec.steps import STEP_KEYS, read_step

BACKWARD_KEYS = (*STEP_KEYS, "gives")
_GRAD = re.compile(r"\bgrad ?\( ?(\w+) ?\)")


def read_backward(node: Node) -> Backward:
    """Its names are checked once the kernel that it runs is known."""
    found = nodes.fields(node, "'backward'", BACKWARD_KEYS)

    def text(value: Node, what: str) -> Text:
        return Text("null" if nodes.is_null(value) else " ".join(nodes.text(value, what).split()), value.at)

    def texts(key: str) -> dict[str, Text]:
        return {name.text: text(value, quote(name.text)) for name, value in nodes.pairs(found.get(key), quote(key))}

    run = nodes.text(nodes.required(found, "run", "'backward'", node.at), "'run'").strip()
    if not texts("gives"):
        raise error(node.at, "'backward' needs 'gives', which maps each input to its gradient, as in {x: dx}")
    condition = text(found["if"], "'if'") if "if" in found else None
    return Backward(at=node.at, run=run, condition=condition, given=texts("with"), gives=texts("gives"))


def with_backwards(kernels: Mapping[str, KernelSpec]) -> dict[str, KernelSpec]:
    """Return the kernels with each `backward` finished, and then their operations."""
    finished, operations = dict(kernels), {}
    for name, kernel in kernels.items():
        if kernel.backward:
            finished[name], operation = _Differentiator(kernel, kernel.backward, kernels).finish()
            operations[operation.name] = operation
    every = {**finished, **operations}
    for name, operation in operations.items():
        if backward := _second_order(operation, every):
            every[name], second = _Differentiator(operation, backward, every).finish()
            every[second.name] = second
    return every


def speaker_for(kernel: KernelSpec, kernels: Mapping[str, KernelSpec]) -> KernelSpec:
    """Return the kernel whose names a `backward` uses. The last of a `one_of` is the one that takes the most."""
    return kernels[kernel.one_of[-1]] if kernel.one_of else kernel


class _Differentiator:
    def __init__(self, kernel: KernelSpec, backward: Backward, kernels: Mapping[str, KernelSpec]) -> None:
        if backward.run not in kernels:
            hint = suggestion(backward.run, kernels)
            raise error(backward.at, f"'run' names the unknown kernel {quote(backward.run)}{hint}")
        self._kernel, self._backward, self._at = kernel, backward, backward.at
        members, self._callees = (
            [kernels[name] for name in one.one_of or [one.name]] for one in (kernel, kernels[backward.run])
        )
        for one in (*members, *self._callees):
            if one.args is None:
                raise error(self._at, f"'backward' needs the whole call, so give {quote(one.name)} its 'args'")
        forward = speaker_for(kernel, kernels)
        self._forward = replace(forward, axes=tuple(_widened(axis, members) for axis in forward.axes))
        self._names = Names(self._forward)
        # A let that the members of a `one_of` do not agree on says nothing about the call.
        self._unshared = {
            name for name, let in forward.lets.items() for one in members if let.text != _text(one.lets.get(name))
        }
        self._arrays = self._names.arrays
        self._taken = {*self._names.values, *self._names.arguments}
        self._taken.update(one.name for callee in self._callees for one in declared(callee))
        self._grads: dict[str, Array] = {}  # By output.

    def finish(self) -> tuple[KernelSpec, KernelSpec]:
        """Return the kernel and its operation."""
        results = {name: self._result(name, output) for name, output in self._backward.gives.items()}
        step = self._step(results)
        if not self._grads:
            raise error(self._at, "this 'backward' uses no gradient; pass one under 'with', as in {dy: grad(y)}")
        needed = self._needed(step, [*self._grads.values(), *results.values()])
        saved = [self._saved(array) for name, array in self._arrays.items() if name in needed]
        read = [replace(one, strided=self._takes_any_strides(step, one)) for one in (*saved, *self._grads.values())]
        operation = self._operation(needed, [*read, *results.values()])
        numbers = [one.name for one in operation.inputs if isinstance(one, Scalar) and one.computed is None]
        numbers += [*sorted(Names(operation).dimensions), *(axis.name for axis in operation.axes)]
        backward = replace(
            self._backward,
            operation=operation.name,
            saved=tuple(array.name for array in saved),
            grads={output: array.name for output, array in self._grads.items()},
            results={name: array.name for name, array in results.items()},
            values={name: tuple(self._sources(name)) for name in numbers if not _is_settled(name, operation)},
        )
        return replace(self._kernel, backward=backward), replace(operation, steps=(step,))

    def _result(self, name: str, output: Text) -> Array:
        """Return the operation's output for the gradient of an input."""
        inputs = [one for one, array in self._arrays.items() if array.role == "in"]
        if name not in inputs:
            problem = f"{quote(name)} is not an 'in' array of {quote(self._kernel.name)}, and only those have gradients"
            raise error(output.at, problem + suggestion(name, inputs))
        array = self._arrays[name]
        if array.dims is None:
            raise error(output.at, f"the gradient of {quote(name)} needs a shape; write [*n] in place of [...]")
        outputs = {one.name: one for one in _arrays_of(self._callees[0]) if one.role == "out"}
        if output.text not in outputs:
            problem = f"{quote(output.text)} is not an output of {quote(self._backward.run)}"
            raise error(output.at, problem + suggestion(output.text, outputs))
        if [one.text for one in self._backward.gives.values()].count(output.text) > 1:
            raise error(output.at, f"{quote(output.text)} is the gradient of two inputs; give each its own output")
        if output.text in self._backward.given:
            raise error(output.at, f"{quote(output.text)} is in 'gives', and so is allocated; remove it from 'with'")
        return replace(self._gradient(array, output.at), role="out", optional=outputs[output.text].optional)

    def _gradient(self, array: Array, at: Location) -> Array:
        kinds = self._kinds(array)
        if "complex" in kinds:
            why = "and frameworks disagree on whether its gradient is conjugated; take its parts as real numbers"
            raise error(at, f"{quote(array.name)} can be complex, {why}")
        if "float" not in kinds:
            raise error(at, f"{quote(array.name)} holds no floats, so it has no gradient")
        name = f"grad_{array.name}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return Array(name=name, at=at, role="in", dtype=array.dtype, dims=array.dims, optional=array.optional)

    def _kinds(self, array: Array) -> set[str]:
        """Return the kinds of dtype that an array's may be."""
        found, waiting = set[str](), list(names(array.dtype.tree))
        for name in waiting:
            if axis := self._names.axes.get(name):
                found.update(str(choice.value) for choice in axis.choices if axis.kind == "dtype")
            elif let := self._forward.lets.get(name):
                waiting += names(let.tree).difference(waiting)
            elif name in dtypes.TYPES:
                found.add(name)
        return {dtypes.TYPES[name].kind for name in found} or {"float"}

    def _leaf(self, written: Text) -> Leaf:
        """Put the operation's name in place of each `grad(y)`."""

        def named(call: re.Match[str]) -> str:
            outputs = {name: array for name, array in self._arrays.items() if array.role == "out"}
            if call[1] not in outputs:
                problem = f"grad() takes an output of {quote(self._kernel.name)}, not {quote(call[1])}"
                raise error(written.at, problem + suggestion(call[1], outputs))
            if call[1] not in self._grads:
                self._grads[call[1]] = self._gradient(outputs[call[1]], written.at)
            return self._grads[call[1]].name

        return Leaf(_GRAD.sub(named, written.text), written.at)

    def _step(self, results: Mapping[str, Array]) -> Step:
        backward = self._backward
        given = {name: self._leaf(value) for name, value in backward.given.items()}
        given.update((output.text, Leaf(results[name].name, output.at)) for name, output in backward.gives.items())
        for array in (array for callee in self._callees for array in _arrays_of(callee) if array.name not in given):
            # What the step writes must not be taken for the forward call's array of that name.
            if array.role != "scratch" and (array.role != "in" or array.name in self._arrays):
                given[array.name] = Leaf(array.name if array.role == "in" else "null", self._at)
        pairs = tuple((Leaf(name, value.at), value) for name, value in given.items())
        found: dict[str, Node] = {"run": Leaf(backward.run, self._at), "with": Table(pairs, self._at)}
        if backward.condition:
            found["if"] = self._leaf(backward.condition)
        inputs = (*self._forward.inputs, *self._grads.values(), *results.values())
        return read_step(found, found["run"], replace(self._forward, inputs=inputs))

    def _needed(self, step: Step, gradients: Sequence[Array]) -> set[str]:
        """Return the names that the step uses, and those that these use."""
        waiting = [value.array for value in step.values.values() if value.array]
        waiting += (name for expr in expressions_in((step, *gradients)) for name in names(expr.tree))
        shared = {*self._names.values} - self._unshared
        shared -= {axis.name for axis in self._forward.axes if axis.kind == "tune"}
        waiting += (name for one in self._callees for name in _open_numbers(one) if name in shared - {*step.values})
        needed: set[str] = set()
        for name in waiting:
            if name not in needed:
                needed.add(name)
                self._check_kept(name)
                parts = (self._forward.lets.get(name), self._restated(self._names.arguments.get(name)))
                waiting += (used for expr in expressions_in(parts) for used in names(expr.tree))
        return needed

    def _check_kept(self, name: str) -> None:
        axis, array = self._names.axes.get(name), self._arrays.get(name)
        if (axis and axis.kind == "tune") or name in (*self._forward.constants, *TARGET_NAMES, "max_active_blocks"):
            why = "belongs to the image that ran, and only the call is kept"
        elif array and array.role in ("scratch", "inout"):
            why = f"is {quote(array.role)}, so its values do not outlast the call; make it an output"
        elif array and array.records:
            why = "holds structs, which a step cannot pass on; declare it an array of uint8"
        else:
            return
        raise error(self._at, f"the 'backward' of {quote(self._kernel.name)} needs {quote(name)}, which {why}")

    def _restated(self, argument: Argument | None) -> Argument | None:
        """Return an argument as the operation declares it, if it does."""
        if isinstance(argument, Array):
            return self._saved(argument)
        is_own = isinstance(argument, Scalar) and argument.name not in self._names.axes
        if not is_own or not isinstance(argument, Scalar):
            return None
        is_defined = argument.computed is not None and argument.name not in names(argument.computed.tree)
        return argument if is_defined or argument.name not in self._names.dimensions else None

    def _saved(self, array: Array) -> Array:
        return Array(
            name=array.name,
            at=array.at,
            role="in",
            dtype=array.dtype,
            dims=array.dims,
            optional=array.optional,
            host=array.host,
        )

    def _takes_any_strides(self, step: Step, array: Array) -> bool:
        """A framework makes the others contiguous."""
        values = {name: value for name, value in step.values.items() if value.array == array.name}
        taken = (one for callee in self._callees for one in _arrays_of(callee) if one.name in values)
        return all(value.dims is None for value in values.values()) and all(one.strided for one in taken)

    def _operation(self, needed: set[str], arrays: Sequence[Array]) -> KernelSpec:
        forward = self._forward
        restated = (self._restated(one) for name, one in self._names.arguments.items() if name in needed)
        scalars = {one.name: one for one in restated if isinstance(one, Scalar)}
        bare = {dim.size.text for array in arrays for dim in array.dims or ()}
        for name in sorted((needed & self._names.dimensions) - bare - scalars.keys()):
            scalars[name] = Scalar(name=name, at=self._at, dtype=parse("int64", self._at))
        axes = tuple(axis for axis in forward.axes if axis.name in needed)
        own = {axis.name for axis in axes}
        operation = KernelSpec(
            name=f"{self._kernel.name}.backward",
            at=self._at,
            doc=f"The gradients of {self._kernel.name}.",
            internal=True,
            axes=axes,
            lets={name: let for name, let in forward.lets.items() if name in needed},
            args=(),
            inputs=tuple(replace(one, at=self._at) for one in (*arrays, *scalars.values())),
        )
        defaults = {name: one.default for name, one in self._names.arguments.items() if isinstance(one, Scalar)}
        labels = {**{n: d for n, d in defaults.items() if isinstance(d, int | float)}, **forward.defaults}
        operation = replace(
            operation, defaults={n: label for n, label in labels.items() if n in own and not _is_settled(n, operation)}
        )
        if not self._kernel.one_of:
            exclude = tuple(rule for rule in forward.exclude if not rule.target and rule.labels.keys() <= own)
            operation = replace(operation, exclude=exclude)
        return resolve(operation)

    def _sources(self, name: str) -> Iterator[Source]:
        """Yield the arrays of the forward call that show a size or a dtype."""
        for array in (array for array in self._arrays.values() if array.role != "scratch"):
            if array.dtype.text == name:
                yield (array.name,)
            yield from ((array.name, *cut) for cut, size in _cuts(array).items() if size == name)


def _text(expr: Expr | None) -> str:
    return expr.text if expr else ""


def _arrays_of(kernel: KernelSpec) -> list[Array]:
    return [one for one in declared(kernel) if isinstance(one, Array)]


def _cuts(array: Array) -> dict[tuple[int, int | None], str]:
    """Return each declared size by its slice of a real array's shape."""
    dims = array.dims or ()
    star = next((position for position, dim in enumerate(dims) if dim.starred), len(dims))
    return {
        (at - len(dims) * (at > star), at + 1 - len(dims) * (at >= star) or None): dim.size.text
        for at, dim in enumerate(dims)
    }


def _widened(axis: Axis, members: Sequence[KernelSpec]) -> Axis:
    """Give an axis the labels that it has in any alternative."""
    same = [
        own for kernel in reversed(members) for own in kernel.axes if (own.name, own.kind) == (axis.name, axis.kind)
    ]
    choices = {choice.label: choice for own in reversed(same) for choice in own.choices}
    return replace(axis, choices=tuple(choices.values()))


def _is_settled(name: str, kernel: KernelSpec, roles: Sequence[str] = ("in",)) -> bool:
    """Say whether a let, or an array that every call has, gives a size or an axis its value."""
    always = [array for array in _arrays_of(kernel) if array.role in roles and not array.optional]
    sizes = (dim.size for array in always for dim in array.dims or ())
    shown = (expr.tree for expr in (*sizes, *(array.dtype for array in always)))
    return name in kernel.lets or any(isinstance(tree, ast.Name) and tree.id == name for tree in shown)


def _open_numbers(callee: KernelSpec) -> list[str]:
    """Return the scalars, sizes and axes that a step would take by name."""
    known = Names(callee)
    passed = (name for name in known.passed() if name not in known.arrays)
    return [name for name in passed if not _is_settled(name, callee, ("in", "out"))]


def _second_order(operation: KernelSpec, kernels: Mapping[str, KernelSpec]) -> Backward | None:
    """Return the `backward` of a gradient's operation: that of the kernel that it runs, in the operation's names.

    There is none where a name cannot be carried over, and a framework then refuses to differentiate twice.
    """
    (step,) = operation.steps
    inner = kernels[step.run].backward
    arrays = {array.name: array for array in _arrays_of(operation)}
    passed = [value.array for value in step.values.values() if value.array]
    is_plain = len(set(passed)) == len(passed) and all(value.dims is None for value in step.values.values())
    if inner is None or step.condition or not is_plain:
        return None
    texts = {name: value.text for name, value in step.values.items()}
    given = {name: texts.get(name, "") for name in inner.saved}
    given.update((slot, texts.get(output, "") and f"grad({texts[output]})") for output, slot in inner.grads.items())
    gives = {texts[name]: slot for name, slot in inner.results.items() if texts.get(name)}
    if len(gives) < len(inner.results) or not any(given[slot] for slot in inner.grads.values()):
        return None
    for name, sources in inner.values.items():
        shown = [(arrays[texts[array]], tuple(cut)) for array, *cut in sources if texts.get(str(array))]
        found = [_cuts(array).get(cut) if cut else array.dtype.text for array, cut in shown]  # type: ignore[arg-type]
        text = texts.get(name) or next(filter(None, found), None)
        if text is None and shown:
            return None
        given[name] = text or name * (name not in texts and name in Names(operation).values)
    at = step.at
    return Backward(
        at=at,
        run=inner.operation,
        given={name: Text(text or "null", at) for name, text in given.items()},
        gives={name: Text(text, at) for name, text in gives.items()},
    )
