"""Reads a kernel's `triton` and `divisible`. What Triton decides at each call becomes axes and conditions."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from rtcbuild.runtime.targets import Target
from rtcbuild.spec import expressions, nodes
from rtcbuild.spec.messages import error, quote, suggestion
from rtcbuild.spec.model import Argument, Array, Axis, Choice, KernelSpec, Location, Null, Scalar, TritonFunction
from rtcbuild.spec.nodes import Node
from rtcbuild.spec.settings import existing_path

HINTED = "divisible"  # The tune axis.
# Triton's options that an axis or a let of the same name sets. The last three are AMD's.
OPTIONS = (
    *("num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion"),
    *("waves_per_eu", "matrix_instr_nonkdim", "kpack"),
)
_FOR_CUDA = ("prelude", "entry", "compiler", "compat", "options", "defines", "link", "globals", "constants")


def with_triton(kernel: KernelSpec, found: Mapping[str, Node], root: Path) -> KernelSpec:
    """Finish a kernel that has been read but for these two keys."""
    if "triton" not in found:
        if "divisible" in found:
            raise error(found["divisible"].at, "'divisible' is for 'triton'; write 'when: aligned(x, 16)' for CUDA")
        return kernel
    node = found["triton"]
    file, _, name = nodes.text(node, "'triton'").strip().rpartition(":")
    if not file or not name.strip().isidentifier():
        raise error(node.at, "'triton' must name a file and a function, as in kernels.py:softmax_kernel")
    _check_keys(kernel, found)
    args = {argument.name: argument for argument in kernel.args or ()}
    divisible = _divisible(found, args)
    last_strides = {name: array for name, one in args.items() if (array := _array_of_last_stride(one, kernel))}
    usually_one = [name for name, array in last_strides.items() if array.strided and name not in divisible]
    conditions = [
        *(
            f"aligned({one}, 16)" if isinstance(args[one], Array) else f"{_value(args[one])} % 16 == 0"
            for one in divisible
        ),
        *(f"{_value(args[one])} == 1" for one in usually_one),
    ]
    kernel, presence = _with_presence(kernel)
    if conditions:
        at = found.get("divisible", node).at
        hinted = Axis(HINTED, "tune", (Choice(True, True), Choice(False, False)), at)
        when = [expressions.parse(f"not {HINTED} or {condition}", at) for condition in conditions]
        kernel = replace(kernel, axes=(*kernel.axes, hinted), when=(*kernel.when, *when))
    always_one = tuple(name for name, array in last_strides.items() if not array.strided)
    return replace(
        kernel,
        source=existing_path(nodes.Leaf(file, node.at), "the file of 'triton'", root),
        triton=TritonFunction(name.strip(), divisible, tuple(usually_one), always_one, presence),
        compiler="triton",
        options=(),
        defines=(),
        targets=tuple(dict.fromkeys(map(_as_triton_builds, kernel.targets))),
        exclude=tuple(replace(one, target=one.target and _as_triton_builds(one.target)) for one in kernel.exclude),
    )


def _check_keys(kernel: KernelSpec, found: Mapping[str, Node]) -> None:
    for key in _FOR_CUDA:
        if key in found:
            raise error(found[key].at, f"{quote(key)} is for CUDA source, and this kernel is Triton's; remove it")
    if kernel.args is None:
        raise error(kernel.at, f"Triton's parameters have no types, so {quote(kernel.name)} needs 'args'")
    for argument in kernel.args:
        if not isinstance(argument, Array | Scalar | Null):
            advice = "for a tensor map, pass the array and call tl.make_tensor_descriptor in the kernel"
            raise error(argument.at, f"{quote(argument.name)} must be an array, a scalar or null for Triton; {advice}")
    if launch := kernel.launch:
        for key, source in (("block", "num_warps"), ("cluster", "num_ctas"), ("shared", "num_stages")):
            if getattr(launch, key):
                raise error(launch.at, f"Triton decides {quote(key)}; remove it, and set {source} by an axis or a let")
        if launch.size:
            raise error(launch.at, "Triton decides the block, so 'size' cannot; write 'grid: cdiv(n, BLOCK)'")


def _divisible(found: Mapping[str, Node], args: Mapping[str, Argument]) -> tuple[str, ...]:
    if "divisible" not in found:
        return tuple(name for name, argument in args.items() if isinstance(argument, Array))
    known = [name for name, argument in args.items() if not isinstance(argument, Null)]
    names = []
    for item in [] if nodes.is_null(found["divisible"]) else nodes.items(found["divisible"]):
        names.append(name := nodes.text(item, "a name in 'divisible'").strip())
        if name not in known:
            raise error(item.at, f"{quote(name)} is not an array or an integer of 'args'{suggestion(name, known)}")
    return tuple(dict.fromkeys(names))


def _value(scalar: Argument) -> str:
    """In `n: int32 := n // 4` the name stands for the dimension, and not for what the kernel gets."""
    return f"({scalar.computed.text})" if isinstance(scalar, Scalar) and scalar.computed else scalar.name


def _array_of_last_stride(scalar: Argument, kernel: KernelSpec) -> Array | None:
    match isinstance(scalar, Scalar) and scalar.computed and scalar.computed.tree:
        case ast.Call(func=ast.Name(id="stride"), args=[ast.Name(id=name), position]):
            for array in (*(kernel.args or ()), *kernel.inputs):
                if isinstance(array, Array) and array.name == name and array.dims and not array.dims[-1].starred:
                    is_last = ast.unparse(position) in ("-1", str(len(array.dims) - 1))
                    return array if is_last and not (array.optional and array.strided) else None
    return None


def _with_presence(kernel: KernelSpec) -> tuple[KernelSpec, Mapping[str, str]]:
    """An absent array is None to Triton, which is known as it compiles. So each optional one needs a params axis."""
    axes, lets, presence = list(kernel.axes), dict(kernel.lets), {}
    choosing = {ast.unparse(lets[axis.name].tree): axis.name for axis in axes if axis.name in lets}
    for array in kernel.args or ():
        if isinstance(array, Array) and array.optional:
            question = f"present({array.name})"
            name = presence[array.name] = choosing.get(question, f"has_{array.name}")
            if question not in choosing:
                if name in lets and ast.unparse(lets[name].tree) != question:
                    raise error(
                        lets[name].at, f"a Triton kernel needs the name {quote(name)} for {question}; rename it"
                    )
                lets[name] = expressions.parse(question, array.at)
                axes.insert(sum(axis.kind != "tune" for axis in axes), _either(name, array.at))
    return replace(kernel, axes=tuple(axes), lets=lets), presence


def _either(name: str, at: Location) -> Axis:
    return Axis(name, "param", (Choice(False, False), Choice(True, True)), at)


def _as_triton_builds(target: Target) -> Target:
    """Triton's code for 9.0 and up runs on that one capability. For sm_90 that is so already, as there is no 9.1."""
    is_specific = target.suffix == "f" or (target.kind == "cubin" and target.cc > 90)
    return Target(f"{target.name.rstrip('af')}a") if is_specific else target
