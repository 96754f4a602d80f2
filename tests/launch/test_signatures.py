"""The build holds `args` against the signature that the compiler reports."""

import pytest

from rtcbuild import CompileError, SpecError
from tests.support.projects import make_project

# One source serves every case, so the build's cache spares most of the compiles.
SOURCE = """
#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cstdint>
#include <rtcbuild/layout.cuh>
struct Params { const float* q; int n; };
enum class Mode : int { a, b };
__constant__ float table[4];
__device__ int limit;
__global__ void one_int(int n) {}
__global__ void one_float(float v) {}
__global__ void one_half(__half v) {}
__global__ void one_bool(bool v) {}
__global__ void spellings(long a, long long b, std::int64_t c, size_t d, Mode e) {}
__global__ void reads(const float* __restrict__ x) {}
__global__ void writes(float* x) {}
__global__ void halves(const __half* x) {}
__global__ void ints(const int* x) {}
__global__ void anything(void* x) {}
__global__ void vectors(const float4* x) {}
__global__ void named(int rows, int cols) {}
__global__ void record(Params p) {}
__global__ void variables(float* x) { *x = table[limit]; }
"""


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    project = make_project(tmp_path_factory.mktemp("signatures"), "", {"k.cu": SOURCE})

    def build(entry, args, more=""):
        lines = [
            "archs: [sm_90]",
            "kernels:",
            f"  {entry}:",
            "    source: k.cu",
            f"    args: {{{args}}}",
            f"    {more}",
        ]
        project.write("kernels.yaml", "\n".join(lines))
        return project.build()

    return build


def refusal(build, *arguments):
    with pytest.raises((CompileError, SpecError)) as caught:
        build(*arguments)
    return str(caught.value)


@pytest.mark.parametrize(
    ("entry", "args", "words"),
    [
        ("one_int", "", ["0 parameters", "has 1"]),
        ("one_int", "n: int32, m: int32", ["2 parameters", "has 1"]),
        ("one_int", "n: int64", ["'n'", "int64", "int32"]),
        ("one_int", "n: uint32", ["'n'", "uint32"]),
        ("one_int", "n: float32", ["'n'", "float32", "int32"]),
        ("one_int", "n: 'in int32[1]'", ["'n'"]),
        ("one_int", "n: null", ["'n'"]),
        ("one_float", "v: int32", ["'v'", "int32", "float"]),
        ("one_float", "v: float64", ["'v'", "float64"]),
        ("one_half", "v: bfloat16", ["'v'", "bfloat16"]),
        ("one_half", "v: uint16", ["'v'", "uint16"]),
        ("one_bool", "v: uint8", ["'v'", "bool"]),
        ("reads", "x: int64", ["'x'", "int64"]),
        ("reads", "x: 'in float64[n]'", ["'x'", "float64"]),
        ("reads", "x: 'in int32[n]'", ["'x'", "int32"]),
        ("reads", "x: 'out float32[n]'", ["'x'", "const"]),
        ("reads", "x: 'inout float32[n]'", ["'x'", "const"]),
        ("reads", "x: {type: 'out float32[n]', reinterpret: true}", ["'x'", "const"]),
        ("halves", "x: 'in bfloat16[n]'", ["'x'", "bfloat16"]),
        ("ints", "x: 'in uint32[n]'", ["'x'", "uint32"]),
        ("vectors", "x: 'in float32[n]'", ["'x'", "reinterpret"]),
        ("named", "cols: int32, rows: int32", ["cols", "rows", "order"]),
        ("record", "p: int64", ["'p'"]),
        ("record", "p: {struct: {q: 'in float64[1]'}}", ["q", "float64"]),
        ("record", "p: {struct: {q: 'out float32[1]'}}", ["q", "const"]),
        ("record", "p: {struct: {n: int64}}", ["n", "int64"]),
        ("record", "p: {struct: {missing: int32}}", ["missing"]),
        ("reads", "x: struct", ["'x'"]),
    ],
)
def test_mismatch_fails_the_build_at_its_line(build, entry, args, words):
    message = refusal(build, entry, args)
    assert message.startswith(("kernels.yaml:3: ", "kernels.yaml:5: "))  # The kernel's line, or its arguments'.
    assert [word for word in (entry, *words) if word not in message] == [], message


@pytest.mark.parametrize("argument", ["layout := a", "{tensormap: a, box: [4]}"])
def test_descriptor_for_a_parameter_of_another_type_fails_the_build(build, argument):
    assert "'p'" in refusal(build, "record", f"p: {argument}", "inputs: {a: 'in float32[n]'}")


@pytest.mark.parametrize(
    ("variable", "word"),
    [
        ("table: 'in float64[2]'", "float64"),
        ("table: 'in float32[5]'", "table"),
        ("limit: float32", "float32"),
        ("limit: int64", "int64"),
        ("absent: int32", "absent"),
    ],
)
def test_global_that_differs_from_its_variable_fails_the_build(build, variable, word):
    assert word in refusal(build, "variables", "x: 'out float32[1]'", f"globals: {{{variable}}}")


@pytest.mark.parametrize(("args", "warns"), [("cols: int32, rows: int32", True), ("rows: int32, n: int32", False)])
def test_other_order_than_a_headers_is_warned_of(tmp_path, caplog, args, warns):
    spec = f"archs: [sm_90]\nkernels:\n  k: {{source: k.cu, entry: 'ops::k<1>', args: {{{args}}}}}"
    header = "namespace ops { template <int> __global__ void k(int rows, int cols) {} }"
    make_project(tmp_path, spec, {"k.cu": '#include "k.cuh"\n', "k.cuh": header}).build()
    assert ("the header that defines 'k' has (rows, cols)" in caplog.text) == warns


def test_mismatch_in_one_variant_names_it(build):
    message = refusal(build, "one_float", "v: T", "dtypes: [float32, float64]")
    assert "T=float64" in message
    assert "T=float32" not in message


@pytest.mark.parametrize(
    ("entry", "args"),
    [
        ("spellings", "a: int64, b: int64, c: int64, d: uint64, e: int32"),
        ("writes", "x: 'in float32[n]'"),
        ("writes", "x: null"),
        ("anything", "x: 'out complex64[n]'"),
        ("vectors", "x: {type: 'in float32[n]', reinterpret: true}"),
        ("named", "height: int32, width: int32"),
    ],
)
def test_what_agrees_builds(build, entry, args):
    assert build(entry, args).exists()
