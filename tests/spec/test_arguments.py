"""Each form of an argument is read into what it means."""

import math

import pytest

from rtcbuild.spec.model import Layout, Null, Struct
from tests.spec.samples import read_kernel, texts


def argument(root, form):
    keys = f"dtypes: float16\ntune: {{BM: 64}}\ninputs:\n  A: in T[m, n]\nargs:\n  x: {form}"
    return read_kernel(root, keys).args[0]


@pytest.mark.parametrize(
    ("form", "role", "dtype", "dims", "qualifiers"),
    [
        ("in T[m, n]", "in", "T", ["m", "n"], ""),
        ("out T[*rows, n]", "out", "T", ["*rows", "n"], ""),
        ("inout float32[n + 1]", "inout", "float32", ["n + 1"], ""),
        ("in T[]", "in", "T", [], ""),
        ("in T[...]", "in", "T", None, ""),
        ("scratch T.acc[cdiv(n, 256), 2]", "scratch", "T.acc", ["cdiv(n, 256)", "2"], ""),
        ("scratch zeroed int32[1]", "scratch", "int32", ["1"], "zeroed"),
        ("out optional zeroed T[n]", "out", "T", ["n"], "optional zeroed"),
        ("Strided  IN T [ m , n, ]", "in", "T", ["m", "n"], "strided"),
        ("out float32 if T == float16 else T[n]", "out", "float32 if T == float16 else T", ["n"], ""),
    ],
)
def test_arrays(tmp_path, form, role, dtype, dims, qualifiers):
    array = argument(tmp_path, form)
    assert (array.role, array.dtype.text) == (role, dtype)
    assert (None if array.dims is None else ["*" * dim.starred + dim.size.text for dim in array.dims]) == dims
    assert [word for word in ("optional", "strided", "zeroed") if getattr(array, word)] == qualifiers.split()


def test_the_mapping_form_adds_options(tmp_path):
    array = argument(tmp_path, '{type: "out T[m, n]", align: 8 * T.size, alias: A, reinterpret: true}')
    assert (array.role, array.align.text, array.alias, array.reinterpret) == ("out", "8 * T.size", ("A",), True)


@pytest.mark.parametrize(
    ("form", "default"),
    [
        ("T.acc", None),
        ("float32 = 1e-5", 1e-5),
        ("float32=0.5f", 0.5),
        ("float32 = -inf", -math.inf),
        ("int32 = -3", -3),
        ("uint32 = 0x1f", 31),
        ("bool = true", True),
        ("complex64 = 1 + 2j", 1 + 2j),
    ],
)
def test_scalars_and_their_defaults(tmp_path, form, default):
    scalar = argument(tmp_path, form)
    assert (type(scalar.default), scalar.default, scalar.computed) == (type(default), default, None)


def test_a_computed_scalar(tmp_path):
    scalar = argument(tmp_path, "int64 := stride(A, 0)")
    assert texts([scalar.dtype, scalar.computed]) == ["int64", "stride(A, 0)"]


def test_null_layout_and_opaque_struct(tmp_path):
    null, layout, struct = (argument(tmp_path, form) for form in ("null", "layout := A", "struct"))
    assert (type(null), type(layout), type(struct)) == (Null, Layout, Struct)
    assert (layout.array, struct.fields) == ("A", None)


def test_struct_fields_are_called_by_the_last_part_of_their_name(tmp_path):
    keys = """
        args:
          p:
            struct:
              q: in float32[n]
              kv.pages: uint32 := n
              dims[0]: int32
              in: in float32[n]
              deep: {struct: {z: int32}}
              other.q: {type: int32, name: count}
    """
    (struct,) = read_kernel(tmp_path, keys).args
    assert [(field.path, field.argument.name) for field in struct.fields] == [
        ("q", "q"),
        ("kv.pages", "pages"),
        ("dims[0]", "dims_0"),
        ("in", "in_"),
        ("deep.z", "z"),
        ("other.q", "count"),
    ]


def test_a_tiled_tensor_map(tmp_path):
    form = """{tensormap: A, box: [64, BM], shape: [m, n // 2], strides: [2 * n], element_strides: [1, 1],
        swizzle: 128, interleave: 0, l2_promotion: 256, fill_nan: true}"""
    found = argument(tmp_path, form)
    assert (found.array, found.fill_nan, found.im2col) == ("A", True, None)
    lists = [texts(sizes) for sizes in (found.box, found.shape, found.strides, found.element_strides)]
    assert lists == [["64", "BM"], ["m", "n // 2"], ["2 * n"], ["1", "1"]]
    assert texts([found.swizzle, found.interleave, found.l2_promotion]) == ["128", "0", "256"]


def test_an_im2col_tensor_map(tmp_path):
    found = argument(tmp_path, "{tensormap: A, im2col: {lower: [-1, -2], upper: 0, channels: 32, pixels: BM}}").im2col
    assert texts([*found.lower, *found.upper, found.channels, found.pixels]) == ["-1", "-2", "0", "32", "BM"]


def test_sections_keep_their_order(tmp_path):
    keys = """
        args:
          - z: int32
          - a: int32
        inputs: {i: int32}
        globals:
          table: in float32[16]
        call: [table, a, i, z]
    """
    kernel = read_kernel(tmp_path, keys)
    assert [entry.name for entry in (*kernel.args, *kernel.inputs, *kernel.globals)] == ["z", "a", "i", "table"]
    assert kernel.call == ("table", "a", "i", "z")
