"""The call of a kernel without `args`, taken from its compiled signature."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping, Sequence

from rtcbuild.compilers.jobs import CType, Function
from rtcbuild.plan import Variant
from rtcbuild.runtime import dtypes
from rtcbuild.runtime.errors import SpecError
from rtcbuild.spec.arguments import flattened
from rtcbuild.spec.messages import error
from rtcbuild.spec.model import Argument, Array, Expr, KernelSpec, Scalar, Struct
from rtcbuild.spec.naming import check_name

ANY = "any"  # In place of a dtype, where the compiled type does not fix one.


def signature_variants(variants: Iterable[Variant]) -> list[Variant]:
    """Return the variants that show which parameters follow a type axis: the first with each of its labels."""
    found: list[Variant] = []
    seen: set[object] = set()
    for variant in variants:
        types = {(axis.name, variant.labels[axis.name]) for axis in variant.kernel.axes if axis.kind == "dtype"}
        if not found or not types <= seen:
            found.append(variant)
            seen |= types
    return found


def infer_args(kernel: KernelSpec, functions: Mapping[Variant, Function]) -> list[Argument]:
    """Return `args` as a spec would have stated them for these variants."""
    telling = [(variant, functions[variant]) for variant in signature_variants(functions)]
    if not telling:
        return []
    first = telling[0][1]
    arguments: list[Argument] = []
    for position, (name, ctype) in enumerate(zip(parameter_names(kernel, first), first.parameters, strict=True)):
        found = [(v, _dtype(kernel, f.parameters[position])) for v, f in telling if position < len(f.parameters)]
        axes = (
            a.name for a in kernel.axes if a.kind == "dtype" and all(v.choices[a.name].value == d for v, d in found)
        )
        text = next(axes, _dtype(kernel, ctype) if len({dtype for _, dtype in found}) == 1 else ANY)
        arguments.append(_argument(kernel, name, ctype, text))
    return arguments


def args_of(kernel: KernelSpec, inferred: Sequence[Argument], variant: Variant, function: Function) -> list[Argument]:
    """Return one image's own arguments: the kernel's, with the dtypes that it was compiled for."""
    own = [_argument(kernel, a.name, c, _dtype(kernel, c)) for a, c in zip(inferred, function.parameters, strict=False)]
    if len(inferred) != len(function.parameters) or list(map(_form, own)) != list(map(_form, inferred)):
        raise error(
            kernel.at,
            f"{variant.name} has other parameters than the kernel's first variant, and one call must serve them all; "
            "give each signature its own kernel",
        )
    return own


def _form(argument: Argument) -> object:
    return argument.role if isinstance(argument, Array) else type(argument)


def _dtype(kernel: KernelSpec, ctype: CType) -> str:
    """Programs pass bytes for the newer dtypes, so those count only where the spec names them."""
    named = any(choice.value == ctype.dtype for axis in kernel.axes if axis.kind == "dtype" for choice in axis.choices)
    return ctype.dtype if ctype.dtype and (named or dtypes.TYPES[ctype.dtype].format == 1) else ANY


def _argument(kernel: KernelSpec, name: str, ctype: CType, dtype: str) -> Argument:
    expr = Expr(dtype, ast.Name(dtype, ast.Load()), kernel.at)
    if ctype.kind == "pointer" or (ctype.kind, ctype.size) == ("opaque", 8):  # Most of that size are pointers.
        role = "in" if ctype.const else "inout"
        return Array(name=name, at=kernel.at, role=role, dtype=expr, dims=None, reinterpret=True)  # type: ignore[arg-type]
    if ctype.kind == "scalar" and _dtype(kernel, ctype) != ANY and ctype.lanes == 1:
        return Scalar(name=name, at=kernel.at, dtype=expr)
    return Struct(name=name, at=kernel.at, fields=None)


def parameter_names(kernel: KernelSpec, function: Function) -> list[str]:
    """Return the source's own parameter names, where they are known and free."""
    declared = [*flattened((*kernel.inputs, *kernel.globals))]
    taken = {*(axis.name for axis in kernel.axes), *kernel.lets, *(argument.name for argument in declared)}
    taken |= {dim.size.text for array in declared if isinstance(array, Array) for dim in array.dims or ()}
    found = []
    for position in range(len(function.parameters)):
        try:
            name = check_name(function.parameter_names[position] if function.parameter_names else "", "", kernel.at)
        except (SpecError, IndexError):
            name = f"arg{position}"
        while name in taken:
            name += "_"
        taken.add(name)
        found.append(name)
    return found
