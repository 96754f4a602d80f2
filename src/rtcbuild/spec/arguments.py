"""Reads `args`, `inputs` and `globals`: the short forms such as `in T[rows, cols]`, and the mapping forms."""

from __future__ import annotations

import ast
import keyword
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal

from rtcbuild.runtime import dtypes
from rtcbuild.spec import nodes
from rtcbuild.spec.expressions import parse
from rtcbuild.spec.messages import error, quote, suggestion
from rtcbuild.spec.model import (
    Argument,
    Array,
    Dim,
    Expr,
    Field,
    Im2col,
    KernelSpec,
    Layout,
    Location,
    Null,
    Scalar,
    Struct,
    TensorMap,
)
from rtcbuild.spec.naming import check_name
from rtcbuild.spec.nodes import Leaf, Node, Table

ARGUMENT_KEYS = ("type", "align", "alias", "reinterpret", "host", "like")
TENSORMAP_KEYS = (
    "tensormap",
    "box",
    "shape",
    "strides",
    "element_strides",
    "swizzle",
    "interleave",
    "l2_promotion",
    "fill_nan",
    "im2col",
)
IM2COL_KEYS = ("lower", "upper", "channels", "pixels")

_Role = Literal["in", "out", "inout", "scratch"]
_ROLES: tuple[_Role, ...] = ("in", "out", "inout", "scratch")
_QUALIFIERS = {"optional": ("in", "out", "inout"), "strided": ("in", "out", "inout"), "zeroed": ("out", "scratch")}
_MEMBER = r"[A-Za-z_][A-Za-z0-9_]*(\[[0-9]+\])*"


def read_arguments(node: Node | None, section: str) -> tuple[Argument, ...]:
    # A list of one-entry mappings is a natural way to write something that has an order.
    entries = [pair for item in nodes.items(node) for pair in nodes.pairs(item, quote(section))]
    arguments = tuple(_argument(check_name(key.text, "an argument", key.at), value, key.at) for key, value in entries)
    for argument in arguments:
        if section == "inputs" and not isinstance(argument, Array | Scalar):
            raise error(argument.at, f"'inputs' holds only arrays and scalars; move {quote(argument.name)} to 'args'")
    return arguments


def with_special_types(kernel: KernelSpec) -> KernelSpec:
    """Read `struct[n]` and `handle`. Neither word is reserved, so an axis or a let of that name keeps its meaning."""
    taken = {*kernel.lets, *(axis.name for axis in kernel.axes)}

    def is_word(dtype: Expr, word: str) -> bool:
        return dtype.text.lower() == word and dtype.text not in taken

    def read(one: Argument) -> Argument:
        if isinstance(one, Struct) and one.fields:
            return replace(one, fields=tuple(Field(field.path, read(field.argument)) for field in one.fields))
        if isinstance(one, Scalar) and is_word(one.dtype, "handle"):
            return replace(one, dtype=parse("uint64", one.at), handle=True)
        if isinstance(one, Array) and is_word(one.dtype, "struct"):
            _check_records(one, kernel)
            return replace(one, dtype=parse("uint8", one.at), records=True)
        return one

    args = None if kernel.args is None else tuple(map(read, kernel.args))
    return replace(kernel, args=args, inputs=tuple(map(read, kernel.inputs)), globals=tuple(map(read, kernel.globals)))


def _check_records(array: Array, kernel: KernelSpec) -> None:
    for is_wrong, advice in (
        (
            array in kernel.inputs,
            "takes its type from a parameter; move it to 'args', or for 'steps' declare uint8[n, size]",
        ),
        (array.dims is None, "needs sizes; for any shape write struct[*n]"),
        (array.strided, "must be contiguous; remove 'strided'"),
        (array.reinterpret, "has the parameter's own type; remove 'reinterpret'"),
    ):
        if is_wrong:
            raise error(array.at, f"the array of structs {quote(array.name)} {advice}")


def flattened(arguments: Iterable[Argument]) -> Iterator[Argument]:
    """Yield each argument, and after a struct its fields."""
    for argument in arguments:
        yield argument
        if isinstance(argument, Struct):
            yield from (field.argument for field in argument.fields or ())


def declared(kernel: KernelSpec) -> list[Argument]:
    """Return all that `args`, `inputs` and `globals` declare, in that order, with the fields of structs."""
    return list(flattened((*(kernel.args or ()), *kernel.inputs, *kernel.globals)))


def _argument(name: str, node: Node, at: Location) -> Argument:
    if not isinstance(node, Table):
        return _short_form(name, node, at)
    keys = {key.text for key, _ in node.pairs}
    if "tensormap" in keys:
        return _tensor_map(name, node, at)
    if "struct" in keys:
        members = nodes.required(nodes.fields(node, name, ("struct",)), "struct", quote(name), at)
        return Struct(name=name, at=at, fields=tuple(_fields(members, "")))
    found = nodes.fields(node, name, (*ARGUMENT_KEYS, "struct", "tensormap"))
    if "type" not in found:
        raise error(at, f"{quote(name)} needs a 'type', as in {{type: \"in T[n]\", align: 16}}")
    argument = _short_form(name, found.pop("type"), at)
    if not found:
        return argument
    if not isinstance(argument, Array):
        raise error(at, f"{quote(next(iter(found)))} applies to arrays, and {quote(name)} is not one; remove it")
    host = nodes.flag(found.get("host"), "'host'")
    if host and argument.role == "scratch":
        raise error(at, f"the scratch array {quote(name)} is allocated on the GPU, so 'host' does not apply; remove it")
    return replace(
        argument,
        host=host,
        like=nodes.text(found["like"], "'like'").strip() if "like" in found else None,
        align=nodes.optional_expression(found.get("align"), "'align'"),
        alias=tuple(nodes.text(item, "'alias'").strip() for item in nodes.items(found.get("alias"))),
        reinterpret=nodes.flag(found.get("reinterpret"), "'reinterpret'"),
    )


def _short_form(name: str, node: Node, at: Location) -> Argument:
    if isinstance(node, Leaf) and node.text.strip().lower() in ("null", "~", "nullptr"):
        return Null(name=name, at=at)
    if isinstance(node, Leaf) and not node.text.strip():
        raise error(at, f"{quote(name)} has no type; write one like 'in T[n]' or 'int32', or 'null' for a null pointer")
    text = " ".join(nodes.text(node, f"the type of {quote(name)}").split())
    head, assigned, value = (part.strip() for part in text.partition(":=" if ":=" in text else "\0"))
    if head.lower() == "struct" and not assigned:
        return Struct(name=name, at=at, fields=None)
    if head.lower() == "layout":
        if not value.isidentifier():
            raise error(at, f"a layout describes an array; write '{name}: layout := x'")
        return Layout(name=name, at=at, array=value)
    if "[" in head:
        if assigned:
            raise error(at, f"the array {quote(name)} cannot be computed with ':='")
        return _array(name, text, at)
    if head.split(" ")[0] in (*_ROLES, *_QUALIFIERS) or head.endswith("*"):
        advice = "write one like 'in T[n]', with 'T[]' for one element or 'T[...]' for any shape"
        raise error(at, f"cannot read {quote(text)} as an array; {advice}")
    if assigned:
        named = dtypes.canonical(head)
        computed = parse(value, at, floats=not (named and dtypes.TYPES[named].is_integer))
        return Scalar(name=name, at=at, dtype=_dtype(head, at), computed=computed)
    head, *default = re.split(r"(?<![=!<>])=(?!=)", text, maxsplit=1)
    return Scalar(name=name, at=at, dtype=_dtype(head, at), default=_default(default[0], at) if default else None)


def _dtype(text: str, at: Location) -> Expr:
    if re.fullmatch(r"\w+( \w+)+", text.strip()) and " if " not in text:
        raise error(at, f"{quote(text.strip())} is not a dtype; write a type axis, or NumPy's name such as int64")
    return parse(text, at)


def _default(text: str, at: Location) -> bool | int | float | complex:
    value = nodes.literal(re.sub(r"(?<=[0-9.])[fF]$", "", text) if "0x" not in text.lower() else text)
    if not isinstance(value, str):
        return value
    spelling = re.sub(r"\s|\.(?=inf|nan)", "", text.lower())
    try:
        return complex(spelling) if "j" in spelling else float(spelling)
    except ValueError:
        advice = "write a number, true or false; ':=' computes a value"
        raise error(at, f"{quote(text.strip())} cannot be a default; {advice}") from None


def _array(name: str, text: str, at: Location) -> Array:
    head, _, sizes = text.partition("[")
    if not sizes.endswith("]"):
        advice = 'options go in the mapping form, as in {type: "in T[n]", align: 16}'
        raise error(at, f"{quote(text)} must end with the ']' of its shape; {advice}")
    words = head.split()
    given = []
    while words and words[0].lower() in (*_ROLES, *_QUALIFIERS):
        given.append(words.pop(0).lower())
    if len(words) > 1 and words[0].isalpha() and "if" not in words:
        raise error(
            at, f"unknown word {quote(words[0])} in {quote(text)}{suggestion(words[0], [*_ROLES, *_QUALIFIERS])}"
        )
    roles = [role for role in _ROLES if role in given]
    if len(roles) != 1 or not words:
        advice = "write one of in, out, inout or scratch, then the dtype and shape, as in 'in T[n]'"
        raise error(at, f"cannot read {quote(text)} as an array; {advice}")
    for qualifier, allowed in _QUALIFIERS.items():
        if qualifier in given and roles[0] not in allowed:
            raise error(at, f"'{qualifier}' does not apply to '{roles[0]}' arrays, only to {', '.join(allowed)}")
    dims = read_dims(sizes[:-1].strip(), at)
    if dims is None and roles[0] == "scratch":
        raise error(at, f"the scratch array {quote(name)} is allocated at the launch, so it needs sizes, not '...'")
    return Array(
        name=name,
        at=at,
        role=roles[0],
        dtype=_dtype(" ".join(words), at),
        dims=dims,
        optional="optional" in given,
        strided="strided" in given,
        zeroed="zeroed" in given,
    )


def read_dims(text: str, at: Location) -> tuple[Dim, ...] | None:
    if text == "...":
        return None
    dims = []
    for size in _split(text.removesuffix(",")) if text else ():
        if size == "...":
            raise error(at, "'...' stands for a whole unchecked shape; for any leading dimensions write [*rows, cols]")
        dim = Dim(parse(size.removeprefix("*"), at), starred=size.startswith("*"))
        if dim.starred and not isinstance(dim.size.tree, ast.Name):
            raise error(at, f"'*' must be followed by a name, as in [*rows, cols], not by {quote(dim.size.text)}")
        dims.append(dim)
    if sum(dim.starred for dim in dims) > 1:
        raise error(at, f"[{text[:100]}] has two starred names, so its dimensions cannot be told apart; keep one")
    return tuple(dims)


def _split(text: str) -> Iterator[str]:
    """Split at the commas that are outside any brackets."""
    depth = start = 0
    for mark in re.finditer(r"[()\[\],]", text):
        depth += (mark[0] in "([") - (mark[0] in ")]")
        if mark[0] == "," and depth == 0:
            yield text[start : mark.start()].strip()
            start = mark.end()
    yield text[start:].strip()


def _fields(node: Node, prefix: str) -> Iterator[Field]:
    for key, value in nodes.pairs(node, "'struct'"):
        if not re.fullmatch(rf"{_MEMBER}(\.{_MEMBER})*", key.text):
            raise error(key.at, f"{quote(key.text)} is not a struct member; write one like q, kv.pages or dims[0]")
        options = {option.text: item for option, item in value.pairs} if isinstance(value, Table) else {}
        if "struct" in options:
            nodes.fields(value, quote(key.text), ("struct",))
            yield from _fields(options["struct"], f"{prefix}{key.text}.")
            continue
        name = key.text.rpartition(".")[2].replace("[", "_").replace("]", "")
        name += "_" * keyword.iskeyword(name)
        if isinstance(value, Table) and "name" in options:
            name = nodes.text(options["name"], "'name'")
            value = Table(tuple(pair for pair in value.pairs if pair[0].text != "name"), value.at)
        what = "this field (which {type: ..., name: ...} renames)"
        yield Field(prefix + key.text, _argument(check_name(name, what, key.at), value, key.at))


def _tensor_map(name: str, node: Node, at: Location) -> TensorMap:
    found = nodes.fields(node, name, TENSORMAP_KEYS)
    if ("box" in found) == ("im2col" in found):
        raise error(at, f"the tensor map {quote(name)} needs either 'box' (a tile) or 'im2col', and not both")

    def sizes(key: str) -> tuple[Expr, ...] | None:
        return nodes.expression_list(found[key], quote(key)) if key in found else None

    return TensorMap(
        name=name,
        at=at,
        array=nodes.text(nodes.required(found, "tensormap", quote(name), at), "'tensormap'").strip(),
        box=sizes("box") or (),
        shape=sizes("shape"),
        strides=sizes("strides"),
        element_strides=sizes("element_strides"),
        swizzle=nodes.optional_expression(found.get("swizzle"), "'swizzle'"),
        interleave=nodes.optional_expression(found.get("interleave"), "'interleave'"),
        l2_promotion=nodes.optional_expression(found.get("l2_promotion"), "'l2_promotion'"),
        fill_nan=nodes.flag(found.get("fill_nan"), "'fill_nan'"),
        im2col=_im2col(found["im2col"]) if "im2col" in found else None,
    )


def _im2col(node: Node) -> Im2col:
    found = nodes.fields(node, "'im2col'", IM2COL_KEYS)
    lower, upper, channels, pixels = (nodes.required(found, key, "'im2col'", node.at) for key in IM2COL_KEYS)
    return Im2col(
        nodes.expression_list(lower, "'lower'"),
        nodes.expression_list(upper, "'upper'"),
        nodes.expression(channels, "'channels'"),
        nodes.expression(pixels, "'pixels'"),
    )
