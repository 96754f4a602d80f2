"""What the compilers say about parameters, fields, sizes and variables."""

import ctypes
import json

import numpy as np
import pytest

from rtcbuild.compilers.diagnostics import CompileFailure
from rtcbuild.compilers.jobs import Entry, Module
from rtcbuild.compilers.parameter_names import ParameterNames
from tests.compilers.support import FILL, readelf

SCALARS = {
    "bool": "bool",
    "signed char": "int8",
    "unsigned char": "uint8",
    "short": "int16",
    "unsigned short": "uint16",
    "int": "int32",
    "unsigned": "uint32",
    "long": "int64",
    "long long": "int64",
    "int64_t": "int64",
    "size_t": "uint64",
    "float": "float32",
    "double": "float64",
    "__half": "float16",
    "Mode": "uint16",
}
NESTED = """
#include <cstdint>
#include <cuda_fp16.h>
#include <cuda_bf16.h>
enum class Mode : unsigned short { a };
struct Opaque;
struct Pages { char tag; const int* pages; short sizes[3]; };
struct Params { bool on; double scale; Pages kv; };
template <int N> struct Smem { float tile[N][33]; };
namespace ns {
__constant__ float weights[2][4];
template <class T, int N> __global__ void __launch_bounds__(N) scale(T* __restrict__ data, const T by) { *data = by; }
}
__device__ long counter;
extern "C" __global__ void scalars(SCALARS) {}
extern "C" __global__ void pointers(const float* __restrict__ in, volatile int* flag, void* any, const Opaque* hidden,
                                    float4* wide, __nv_bfloat16* brain, const char* text, float** rows) {}
extern "C" __global__ void fields(int n, const Params p) { counter = ns::weights[n][n] + p.scale; }
""".replace("SCALARS", ", ".join(SCALARS))


class Pages(ctypes.Structure):
    _fields_ = [("tag", ctypes.c_char), ("pages", ctypes.c_void_p), ("sizes", ctypes.c_short * 3)]


class Params(ctypes.Structure):
    _fields_ = [("on", ctypes.c_bool), ("scale", ctypes.c_double), ("kv", Pages)]


def test_compiler_describes_every_kind_of_parameter(compiler, build, tmp_path):
    asked = Entry(
        "fields",
        fields=((1, "scale"), (1, "kv.pages"), (1, "kv.sizes"), (1, "kv.sizes[2]")),
        sizeofs=("Smem<128>", "Pages"),
        variables=("ns::weights", "counter"),
    )
    module = build(compiler, NESTED, "scalars", "pointers", asked, "ns::scale<double, 64>")
    scalars, pointers, fields, scale = module.functions

    assert [(p.kind, p.dtype, p.size) for p in scalars.parameters] == [
        ("scalar", name, np.dtype(name).itemsize) for name in SCALARS.values()
    ]
    assert {(p.kind, p.size) for p in pointers.parameters} == {("pointer", 8)}
    assert [(p.dtype, p.element_size, p.lanes, p.const, p.tag, p.char) for p in pointers.parameters] == [
        ("float32", 4, 1, True, "", False),
        ("int32", 4, 1, False, "", False),
        (None, 0, 1, False, "void", False),
        (None, 0, 1, True, "", False),
        ("float32", 16, 4, False, "", False),
        ("bfloat16", 2, 1, False, "", False),
        ("int8", 1, 1, True, "", True),
        (None, 8, 1, False, "", False),
    ]
    assert pointers.parameter_names == ("in", "flag", "any", "hidden", "wide", "brain", "text", "rows")

    assert (fields.parameters[1].kind, fields.parameters[1].size) == ("struct", ctypes.sizeof(Params))
    assert [(offset, ctype.kind, ctype.dtype, ctype.size) for offset, ctype in fields.fields] == [
        (Params.scale.offset, "scalar", "float64", 8),
        (Params.kv.offset + Pages.pages.offset, "pointer", "int32", 8),
        (Params.kv.offset + Pages.sizes.offset, "array", "int16", 6),
        (Params.kv.offset + Pages.sizes.offset + 4, "scalar", "int16", 2),
    ]
    assert fields.sizeofs == (128 * 33 * 4, ctypes.sizeof(Pages))
    assert [(symbol, ctype.kind, ctype.dtype, ctype.size) for symbol, ctype in fields.variables] == [
        ("_ZN2ns7weightsE", "array", "float32", 32),
        ("counter", "scalar", "int64", 8),
    ]

    assert [p.dtype for p in scale.parameters] == ["float64", "float64"]
    assert (scale.parameter_names, scale.resources.launch_bounds) == (("data", "by"), 64)
    symbols = readelf(tmp_path, module.code, "--syms").split()
    assert {scale.symbol, "_ZN2ns7weightsE", "counter"} <= set(symbols)
    assert Module.from_json(json.loads(json.dumps(module.to_json())), module.code) == module


def test_nvidia_types_are_recognised(cuda, build):
    source = """
    #include <cuda.h>
    #include <cuda_fp8.h>
    #include <rtcbuild/layout.cuh>
    extern "C" __global__ void k(const __grid_constant__ CUtensorMap map, rtcbuild::Layout layout,
                                 __nv_fp8_e4m3* a, __nv_fp8_e5m2* b, __half2* pair) {}
    """
    parameters = build(cuda, source, target="sm_90").functions[0].parameters
    assert [(p.tag, p.dtype, p.lanes) for p in parameters] == [
        ("tensormap", None, 1),
        ("layout", None, 1),
        ("", "float8_e4m3fn", 1),
        ("", "float8_e5m2", 1),
        ("", "float16", 2),
    ]
    assert parameters[0].size == 128


def test_macros_of_the_source_do_not_disturb_the_questions(compiler, build):
    source = FILL + "#define T float\n#define N 4\n#define value 1\n#define type int\n#define size 3\n// the end \\"
    assert build(compiler, source).functions[0].parameters[0].dtype == "float32"


def test_private_kernels_can_be_entries(compiler, build):
    source = "static __global__ void a(int* x) { *x = 1; }\nnamespace { __global__ void b(short* x) { *x = 2; } }"
    assert [f.parameters[0].dtype for f in build(compiler, source, "a", "b").functions] == ["int32", "int16"]


def test_private_variable_cannot_be_filled_on_amd(hiprtc, build):
    source = "static __constant__ float scale;\n" + FILL.replace("= 1", "= scale")
    with pytest.raises(CompileFailure, match="would not find 'scale'"):
        build(hiprtc, source, Entry("k", variables=("scale",)))


FAULTY = """
struct P { int a; };
__global__ void fine(P p) {}
__global__ void twice(int) {}
__global__ void twice(float) {}
template <class T> __global__ void generic(T*) {}
__device__ void helper(int) {}
"""


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (Entry("absent"), "'absent' does not name one __global__ function"),
        (Entry("twice"), "'twice' does not name one __global__ function"),
        (Entry("generic"), "'generic' does not name one __global__ function"),
        (Entry("helper"), "'helper' does not name one __global__ function"),
        (Entry("fine", fields=((0, "b"),)), "parameter 1 of 'fine' has no field 'b'"),
        (Entry("fine", sizeofs=("Absent",)), "cannot take the size of 'Absent'"),
        (Entry("fine", variables=("absent",)), "'absent' is not a __device__ or __constant__ variable"),
        (Entry("fine", variables=("twice",)), "'twice' is not a __device__ or __constant__ variable"),
        (Entry("fine", variables=("fine",)), "'fine' is not a __device__ or __constant__ variable"),
    ],
    ids=lambda value: "" if isinstance(value, Entry) else value[:24],
)
def test_bad_question_is_blamed_on_its_entry(front_end, build, entry, message):
    with pytest.raises(CompileFailure, match=message) as caught:
        build(front_end, FAULTY, "fine", entry)
    assert caught.value.entry == 1
    assert "rtcb" not in str(caught.value)


@pytest.mark.parametrize("name", ["absent", "helper"])
def test_nvcc_blames_the_entry_too(nvcc, build, name):
    with pytest.raises(CompileFailure, match=f"'{name}' does not name one __global__ function") as caught:
        build(nvcc, FAULTY, "fine", name)
    assert caught.value.entry == 1


def test_kernel_that_is_only_declared_is_an_error(compiler, build):
    with pytest.raises(CompileFailure, match="'declared' does not name one __global__ function|undefined.*declared"):
        build(compiler, "__global__ void declared(int);", "declared")


@pytest.mark.parametrize(
    ("source", "count", "names"),
    [
        ("__global__ void k(const float *__restrict__ x, unsigned long n) {}", 2, ("x", "n")),
        ("__global__ __launch_bounds__(128, 2) void k(Pair<int, 2> p, int a[4], int b = 3) {}", 3, ("p", "a", "b")),
        ("// __global__ void k(int a) {\n__global__ void k(int /* a */ b) {}", 1, ("b",)),
        ("__global__ void k(int a);\n__global__ void k(int b) {}", 1, ("b",)),
        (
            "EXPORT __global__ BOUNDS(64) void k(float* RESTRICT x, CONSTANT const P p, REAL const* y) {}",
            3,
            ("x", "p", "y"),
        ),
        ("__global__ void k(void) {}", 0, ()),
        ("__global__ void k(unsigned int, float x) {}", 2, None),
        ("__global__ void k(const ns::Tile) {}", 1, None),
        ("#define rows n\n__global__ void k(int rows) {}", 1, None),
        ("#if A\n__global__ void k(int a, int b) {}\n#else\n__global__ void k(int b, int a) {}\n#endif", 2, None),
        ("template <class... T> __global__ void k(T... x) {}", 1, None),
        ("__global__ void k(int a) {}", 2, None),
    ],
)
def test_parameter_names_are_given_only_when_certain(source, count, names):
    assert ParameterNames(source).of("k", count) == names


@pytest.mark.parametrize(
    "neighbour",
    [
        "ints(const int* x)",
        "Ts(T x)",
        "other(T volatile* x)",
        "other(unsigned int (*x)[4])",
        "other(int voided, T voids)",
    ],
)
def test_names_are_found_whatever_kernel_stands_beside(neighbour):
    source = f"__global__ void {neighbour} {{}}\n__global__ void k(int rows, T cols, unsigned step) {{}}"
    assert ParameterNames(source).of("k", 3) == ("rows", "cols", "step")
