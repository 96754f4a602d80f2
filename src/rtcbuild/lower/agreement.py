"""Holds `args` and `globals` against the types that the compiler reports."""

from __future__ import annotations

from collections.abc import Sequence

from rtcbuild.compilers.jobs import CType, Function
from rtcbuild.runtime import dtypes
from rtcbuild.runtime.errors import CompileError
from rtcbuild.spec.messages import listing, quote
from rtcbuild.spec.model import Argument, Array, KernelSpec, Layout, Null, Scalar, Struct

_POINTER_BYTES, _LAYOUT_BYTES, _TENSOR_MAP_BYTES = 8, 216, 128
_WIDE_INTEGERS = (("scalar", "int64", 1), ("scalar", "uint64", 1))


def check_order(kernel: KernelSpec, args: Sequence[Argument], function: Function, variant: str) -> None:
    ours, theirs = [argument.name for argument in args], function.parameter_names or ()
    if len(args) != len(function.parameters):
        found = listing(theirs or map(spelled, function.parameters))
        raise CompileError(
            f"{kernel.at}: 'args' lists {len(args)} parameter{'s' * (len(args) != 1)} ({listing(ours)}), but {variant} "
            f"has {len(function.parameters)} ({found}); list each in order, and put what is not one under 'inputs'"
        )
    if [name for name in ours if name in theirs] != [name for name in theirs if name in ours]:
        raise CompileError(
            f"{kernel.at}: 'args' has the order ({', '.join(ours)}), but the source of {variant} has "
            f"({', '.join(theirs)}); list the parameters in the source's order"
        )


def check_type(argument: Argument, dtype: str | None, ctype: CType, variant: str) -> None:
    """Check one parameter, field or variable. `dtype` is that of an array or a scalar in this variant."""
    if ctype.kind == "opaque" and isinstance(argument, Array) and argument.records:
        declared, remedy = "an array of structs", _element_remedy(argument, dtype, ctype)
    elif ctype.kind == "opaque":
        declared, size = _declared_size(argument, dtype)
        remedy = None if size in (None, ctype.size) else f"that takes {size}, so correct 'args'"
    elif isinstance(argument, Array):
        declared, remedy = _array_of(argument, dtype), _pointer_remedy(argument, dtype, ctype)
        if remedy is None and ctype.const and argument.role != "in":
            declared, remedy = f"'{argument.role}'", "declare it 'in', or remove the const"
    else:
        declared, agrees = _by_value(argument, dtype, ctype)
        remedy = None if agrees else f"declare it {_declaration(ctype)}, or change the source"
    if remedy:
        raise disagreement(argument, declared, ctype, variant, remedy)


def check_contents(array: Array, dtype: str, ctype: CType, variant: str) -> None:
    """Check a variable that an array is copied into."""
    if array.role != "in" or array.strided:
        remedy = "the call copies an array into such a variable, so declare it 'in' and not 'strided'"
        raise disagreement(array, f"'{array.role}{' strided' * array.strided}'", ctype, variant, remedy)
    if array.host:
        remedy = "the call copies an array on the GPU into it; remove 'host'"
        raise disagreement(array, "'host'", ctype, variant, remedy)
    if ctype.kind == "opaque" and not array.records:
        if ctype.size == _POINTER_BYTES:
            remedy = "that may be a pointer or the elements themselves, so declare it as a scalar or 'struct'"
            raise disagreement(array, f"an array of {dtype}", ctype, variant, remedy)
    elif advice := _element_remedy(array, dtype, ctype):
        raise disagreement(array, _array_of(array, dtype), ctype, variant, advice)


def disagreement(argument: Argument, declared: str, ctype: CType, variant: str, remedy: str) -> CompileError:
    return CompileError(
        f"{argument.at}: {quote(argument.name)} is declared {declared}, but in {variant} it is {spelled(ctype)}; "
        f"{remedy}"
    )


def spelled(ctype: CType) -> str:
    if ctype.kind == "opaque":
        return f"{ctype.size} bytes"
    const = "const " * (ctype.const and ctype.kind == "pointer")
    name = ctype.dtype or ("void" if ctype.tag == "void" else "")
    element = (const + name if name else f"a {const}struct") + f" x {ctype.lanes}" * (ctype.lanes > 1)
    if ctype.kind == "pointer":
        return f"a pointer to {element}"
    if ctype.kind == "array":
        return f"an array of {element} ({ctype.size} bytes)"
    named = {"layout": "rtcbuild::Layout", "tensormap": "a CUtensorMap"}.get(ctype.tag)
    return named or (element if ctype.dtype else f"a struct of {ctype.size} bytes")


def is_dtype(dtype: str | None, ctype: CType) -> bool:
    if ctype.lanes != 1:
        part = dtypes.TYPES[dtype].part if dtype else None
        return ctype.lanes == 2 and part is not None and part == ctype.dtype  # cuComplex is a float2.
    return dtype == ctype.dtype or (ctype.char and dtype == "uint8")


def _declared_size(argument: Argument, dtype: str | None) -> tuple[str, int | None]:
    """Return what an argument is declared, and its bytes as a parameter. A struct has those of any parameter."""
    if isinstance(argument, Scalar):
        return str(dtype), dtypes.SIZES[str(dtype)]
    if isinstance(argument, Array | Null):
        return "an array" if isinstance(argument, Array) else "null", _POINTER_BYTES
    if isinstance(argument, Struct):
        return "a struct", None
    return ("a layout", _LAYOUT_BYTES) if isinstance(argument, Layout) else ("a tensor map", _TENSOR_MAP_BYTES)


def _pointer_remedy(array: Array, dtype: str | None, ctype: CType) -> str | None:
    if ctype.kind != "pointer":
        return f"declare it {_declaration(ctype)}, or change the source"
    return None if ctype.tag == "void" and not array.records else _element_remedy(array, dtype, ctype)


def _element_remedy(array: Array, dtype: str | None, ctype: CType) -> str | None:
    if not array.records:
        return None if array.reinterpret or is_dtype(dtype, ctype) else _other_dtype(ctype)
    if ctype.kind in ("pointer", "opaque") and not ctype.element_size:
        return "no size is known for its structs, so compile it with their definition, or declare an array of uint8"
    return f"declare {ctype.dtype}" if ctype.dtype and ctype.lanes == 1 else None


def _array_of(array: Array, dtype: str | None) -> str:
    return f"an array of {'structs' if array.records else dtype}"


def _other_dtype(ctype: CType) -> str:
    plain = f"declare {ctype.dtype} or, " if ctype.dtype and ctype.lanes == 1 else ""
    plain = plain or "declare 'struct[n]' for an array of records or, " * bool(ctype.element_size and not ctype.dtype)
    return f"{plain}if that is meant, write {{type: ..., reinterpret: true}}"


def _by_value(argument: Argument, dtype: str | None, ctype: CType) -> tuple[str, bool]:
    if isinstance(argument, Scalar) and argument.handle:
        return "a handle", ctype.kind == "pointer" or (ctype.kind, ctype.dtype, ctype.lanes) in _WIDE_INTEGERS
    if isinstance(argument, Scalar):
        return str(dtype), ctype.kind in ("scalar", "struct") and is_dtype(dtype, ctype)
    if isinstance(argument, Null):
        return "null", ctype.kind == "pointer"
    if isinstance(argument, Struct):
        # The newer dtypes are structs too, to the specs that were written before them.
        is_number = ctype.kind == "scalar" and ctype.dtype and ctype.lanes == 1
        plain = ctype.kind == "pointer" or (is_number and dtypes.TYPES[str(ctype.dtype)].format == 1)
        return "a struct", not plain
    if isinstance(argument, Layout):
        return "a layout", ctype.kind != "pointer" and ctype.tag == "layout"
    # Libraries wrap CUtensorMap in types of their own.
    return "a tensor map", ctype.kind == "struct" and (
        ctype.tag == "tensormap" or (ctype.size == _TENSOR_MAP_BYTES and ctype.align >= 64)
    )


def _declaration(ctype: CType) -> str:
    if ctype.kind == "pointer":
        return f"as an array, such as '{'in' if ctype.const else 'inout'} {ctype.dtype or 'T'}[n]', or as a 'handle'"
    if ctype.kind == "scalar" and ctype.dtype and ctype.lanes == 1:
        return ctype.dtype
    return {"layout": "'layout := x'", "tensormap": "{tensormap: x, box: [...]}"}.get(ctype.tag, "'struct'")
