"""Code that cannot work fails its build, and the same fault where no entry reaches it does not."""

import re
from dataclasses import replace

import pytest

from rtcbuild.compilers.diagnostics import CompileFailure
from rtcbuild.compilers.elf import read_elf
from tests.support.needs import need

KERNEL = 'extern "C" __global__ void k(int* x) {{\n  {}\n}}\n'
WGMMA = KERNEL.format('asm volatile("wgmma.fence.sync.aligned;");')
HOSTS = "struct Host { int twice(int v) { return 2 * v; } };\nconstexpr int thrice(int v) { return 3 * v; }\n"
BOTH = "template <class T> __host__ __device__ int both(T from, int v) {{\n  return {};\n}}\n"
# Each is a faulty function `f`, and the line of the fault.
FAULTS = {
    "no value": ("__device__ int f(int* x) {\n  x[1] = 1;\n}\n", 3),
    "local's address": (
        "__device__ int* at(int v) {\n  int a[] = {v, v};\n  return a;\n}\n"
        "__device__ int f(int* x) { return *at(*x); }\n",
        3,
    ),
    "atomic on a local": ("__device__ int f(int* x) {\n  int a = *x;\n  return atomicAdd(&a, 1);\n}\n", None),
    "store to a constant": (
        "__constant__ int c[4];\n__device__ int f(int* x) {\n  int* p = c;\n  return p[*x] = 1;\n}\n",
        None,
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_is_an_error_only_where_an_entry_reaches_it(nvrtc, build, fault):
    source, line = FAULTS[fault]
    source += KERNEL.format("*x = f(x);") + KERNEL.format("*x = 1;").replace("void k", "void sound")
    with pytest.raises(CompileFailure) as caught:
        build(nvrtc, source, options=["-w"])
    assert line in (None, caught.value.errors[0].line)
    assert build(nvrtc, source, "sound").warnings


@pytest.mark.parametrize(
    ("body", "use"),
    [("x[1] = 1;", "f(x);"), ("if (*x) return 1;", "*x = f(x);"), ("__trap();", "if (*x) *x = f(x);")],
    ids=["unused", "on one path", "never returns"],
)
def test_missing_value_that_may_do_no_harm_is_a_warning(any_nvrtc, build, body, use):
    assert build(any_nvrtc, f"__device__ int f(int* x) {{\n  {body}\n}}\n" + KERNEL.format(use)).functions


@pytest.mark.parametrize("fault", ["no value", "local's address"])
def test_fault_is_an_error_for_amd_too(hiprtc, build, fault):
    source, line = FAULTS[fault]
    with pytest.raises(CompileFailure, match=f"k.cu:{line}: error"):
        build(hiprtc, source + KERNEL.format("*x = f(x);"))


def test_amd_function_without_a_value_is_a_warning_if_nothing_calls_it(hiprtc, build):
    assert build(hiprtc, FAULTS["no value"][0] + KERNEL.format("*x = 1;")).warnings


@pytest.mark.parametrize(
    ("before", "call", "options"),
    [("", "from.twice(v)", ["-w"]), ("", "thrice(v)", []), ("#pragma nv_exec_check_disable\n", "from.twice(v)", [])],
    ids=["plain", "constexpr", "silenced"],
)
def test_kernel_that_calls_a_host_function_is_an_error(nvcc, build, before, call, options):
    source = HOSTS + before + BOTH.format(call) + KERNEL.format("*x = both(Host(), *x);")
    with pytest.raises(CompileFailure, match=rf"k.cu:{4 + bool(before)}: .*calling a (constexpr )?__host__ function"):
        build(nvcc, source, options=options)


def test_host_call_that_only_the_host_makes_is_a_warning(nvcc, build):
    source = HOSTS + BOTH.format("from.twice(v)") + "int host() { return both(Host(), 1); }\n"
    pointer = "int (*f)(int) = nullptr; if (x[1]) f = next; if (f) *x = f(*x);"
    source += "__device__ int next(int v) { return v + 1; }\n" + KERNEL.format(pointer)
    assert "__host__ function" in build(nvcc, source).warnings[0].text


def test_fault_in_a_linked_source_is_found(any_nvrtc, build):
    source = "__device__ int f(int*);\n" + KERNEL.format("*x = f(x);")
    with pytest.raises(CompileFailure, match="f.cu:3: error"):
        build(any_nvrtc, source, files={"f.cu": FAULTS["no value"][0]}, link=["f.cu"])


@pytest.mark.parametrize("has_linker", [True, False])
@pytest.mark.parametrize(
    ("source", "words"),
    [
        (WGMMA, "wgmma.* not supported(?s:.*)It compiles for compute_90a"),
        (KERNEL.format('asm volatile("add.s32 nonsense;");'), "'add'"),
        (KERNEL.format("__shared__ int s[16384]; s[*x] = 1; *x = s[x[1]];"), "too much shared data"),
    ],
    ids=["instruction", "syntax", "shared"],
)
def test_ptx_that_no_driver_could_assemble_is_an_error(nvrtc, build, source, words, has_linker):
    with pytest.raises(CompileFailure, match=words):
        build(nvrtc if has_linker else replace(nvrtc, linker=None), source, target="compute_90")


def test_ptx_may_use_what_the_driver_supplies(cuda, build):
    body = 'int* p = (int*)malloc(4); assert(p); printf("%d", *x); free(p);'
    source = "#include <cassert>\n#include <cstdio>\n#include <cstdlib>\n" + KERNEL.format(body)
    assert b"vprintf" in build(cuda, source, target="compute_80").code


def test_target_that_would_fail_too_is_not_advised(any_nvrtc, build):
    need("sm_100a" in any_nvrtc.targets, "needs a compiler that knows sm_100a")
    with pytest.raises(CompileFailure, match="Leave sm_100 out") as caught:
        build(any_nvrtc, WGMMA, target="sm_100")
    assert "sm_100a" not in caught.value.advice


@pytest.mark.parametrize("target", ["sm_90", "compute_90"])
def test_block_size_is_refused_where_it_would_change_the_grid(nvrtc, build, target):
    need(nvrtc.version >= (12, 9), "needs NVRTC 12.9 or later")
    source = 'extern "C" {} __global__ void k() {{}}'
    with pytest.raises(CompileFailure, match="__block_size__") as caught:
        build(nvrtc, source.format("__block_size__((64, 1, 1), (2, 1, 1))"), target=target)
    advised = build(nvrtc, source.format(re.search("`(.*)`", caught.value.advice)[1]), target=target)
    assert (advised.functions[0].resources.cluster, advised.functions[0].resources.launch_bounds) == ((2, 1, 1), 64)
    alone = build(nvrtc, source.format("__block_size__((8, 4, 2))"), target=target)
    assert alone.functions[0].resources.block == (8, 4, 2)


@pytest.mark.parametrize(
    ("kind", "expression", "options", "changes"),
    [
        ("float", "(x[0] + x[1]) - x[0]", ["--use_fast_math"], False),
        ("float", "x[0] + 0.0f", ["--use_fast_math"], False),
        ("double", "x[0] / x[1] + sqrt(x[3])", ["--use_fast_math"], False),
        ("float", "sqrtf(x[0])", ["--prec-div=false"], False),
        ("float", "x[0] / x[1]", ["--use_fast_math", "--prec-div=true", "--ftz=false"], False),
        ("float", "x[0] / x[1]", ["--use_fast_math"], True),
    ],
)
def test_fast_math_on_amd_changes_only_what_nvidias_does(hiprtc, build, kind, expression, options, changes):
    source = f'extern "C" __global__ void k({kind}* x) {{ x[2] = {expression}; }}'
    exact, fast = (read_elf(build(hiprtc, source, options=o).code).sections[".text"].data for o in ([], options))
    assert (exact != fast) == changes
