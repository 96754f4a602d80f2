"""Variants share a compile only where that cannot change what they mean."""

import re

import pytest

from rtcbuild import CompileError
from rtcbuild.builder import joining
from tests.builder.samples import counting, stored, storing
from tests.support.projects import make_project

MANY = counting(16)


def numbers(built):
    return [stored(image.code, image.symbol) for image in built.images]


def test_variants_that_differ_only_in_entry_share_a_compile_and_a_module(tmp_path, build):
    spec = f"archs: [compute_80]\nkernels:\n  k: {{source: k.cu, entry: 'k<{{{{ N }}}}>', {counting(3)}}}\n"
    built = build(make_project(tmp_path, spec, {"k.cu": "template <int N> __global__ void k(int* y) { *y = N; }\n"}))
    assert len(built.jobs) == 1
    assert len({image.code for image in built.images}) == 1
    assert numbers(built) == [7001, 7002, 7003]


def test_an_axis_that_only_the_launch_uses_costs_no_compile(tmp_path, build):
    spec = "archs: [sm_80]\nkernels:\n  k: {source: k.cu, tune: {B: [64, 128]}, launch: {grid: 1, block: B}}\n"
    built = build(make_project(tmp_path, spec, {"k.cu": "__global__ void k(int* y) { *y = 1; }\n"}))
    assert [len(job.entries) for job in built.jobs] == [1]
    assert [image.block_threads for image in built.images] == [64, 128]


def test_a_shared_compile_that_fails_names_the_one_variant_at_fault(tmp_path, build):
    spec = f"archs: [compute_80]\nkernels:\n  k: {{source: k.cu, entry: 'k<{{{{ N }}}}>', {counting(3)}}}\n"
    source = 'template <int N> __global__ void k(int* y) {\n  static_assert(N != 7002, "not this");\n}\n'
    with pytest.raises(CompileError, match=r"(?s)^k\[N=7002\] for compute_80 .*k\.cu:2: .*not this"):
        build(make_project(tmp_path, spec, {"k.cu": source}))


def test_joined_variants_keep_their_own_types_constants_and_helpers(tmp_path, build):
    head = (
        "#include <cuda_fp16.h>\nstruct Pack { int v = {{ N }}; };\nconstexpr int zero = 0;\n"
        "__device__ int helper() { return Pack().v + zero; }\n"
    )
    built = build(storing(tmp_path, "helper()", head=head, keys=MANY))
    assert len(built.jobs) == 2
    assert numbers(built) == list(range(7001, 7017))
    assert [image.symbol for image in built.images] == [f"k_N_{n}" for n in range(7001, 7017)]


def test_joined_variants_have_the_resources_that_they_have_alone(tmp_path, build):
    template = """
        extern "C" __global__ void {{ symbol }}(int* y) {
          __shared__ int tile[{{ N - 7000 }} * 32];
          tile[threadIdx.x] = *y;
          __syncthreads();
          *y = tile[*y];
        }
        """
    project = storing(tmp_path, keys=MANY, archs="sm_90", files={"k.cu.j2": template})
    assert [image.shared_bytes for image in build(project).images] == [128 * n for n in range(1, 17)]


@pytest.mark.parametrize(
    ("head", "value", "expected"),
    [
        ("", "{{ N }} + __LINE__", 1),
        ("#define HERE __LINE__\n", "{{ N }} + HERE", 2),
        ('#include "overload.h"\n__device__ int pick(long) { return 100; }\n', "{{ N }} + pick(0)", 0),
        # The compiler's own `min(int, int)` is the better match, unless a namespace hides it.
        ("__device__ int min(char, char) { return 100; }\n", "{{ N }} + min(0, 1)", 0),
        ("#define VALUE {{ N }}\n", "VALUE", 0),
        ("__device__ int f() { return sizeof(__func__); }\n", "{{ N }} + f()", 2),
        (
            '#define PACK _Pragma("pack(1)")\nstruct S { char c; int i; };\n__device__ int f() { return 0; PACK }\n',
            "{{ N }} + sizeof(S)",
            8,
        ),
    ],
    ids=["line", "line in a macro", "overload", "built-in overload", "macro", "function name", "pragma"],
)
def test_sources_that_joining_would_change_mean_what_they_mean_alone(tmp_path, build, head, value, expected):
    files = {"overload.h": "__device__ inline int pick(int) { return 0; }\n"}
    built = build(storing(tmp_path, value, head=head, keys=MANY, files=files))
    assert numbers(built) == [n + expected for n in range(7001, 7017)]


CALLER = (
    "template <class T> __device__ int pick(T, long) { return 100; }\n"
    "template <class T> __device__ int call(T v) { return pick(v, 0); }\n"
    "template <class T> __device__ int pick(T, int) { return 0; }\n"
)


@pytest.mark.parametrize(
    ("head", "argument"),
    [(CALLER, "float2{}"), ('#include "caller.h"\nstruct Own {};\n', "Own{}"), ('#include "caller.h"\n', "[] {}")],
    ids=["in the source", "for a struct", "for a lambda"],
)
def test_a_template_still_finds_an_overload_that_follows_it(tmp_path, build, head, argument):
    project = storing(tmp_path, f"{{{{ N }}}} + call({argument})", head=head, keys=MANY, files={"caller.h": CALLER})
    assert numbers(build(project)) == list(range(7001, 7017))


@pytest.mark.parametrize("arch", ["sm_80", "compute_80"])
def test_variants_never_share_a_variable(tmp_path, build, arch):
    files = {"state.h": "__device__ int calls;\n"}
    project = storing(tmp_path, "{{ N }} + ++calls", head='#include "state.h"\n', keys=MANY, archs=arch, files=files)
    first = build(project)
    assert len({image.code for image in first.images}) == 16
    again = build(project)
    assert (again.jobs, again.data) == ([], first.data)


@pytest.mark.parametrize("arch", ["sm_80", "compute_80"])
def test_the_constants_of_libraries_do_not_keep_variants_apart(tmp_path, build, arch):
    head = "#include <cuda/std/utility>\n"
    built = build(storing(tmp_path, 'printf("%d", {{ N }}) + sinf(*y)', head=head, keys=MANY, archs=arch))
    assert len(built.jobs) == 2


def test_an_error_in_a_joined_source_points_at_its_variant_and_line(tmp_path, build):
    project = storing(tmp_path, head='// First.\nstatic_assert({{ N }} != 7012, "not this");\n', keys=MANY)
    with pytest.raises(CompileError, match=r"(?s)^k\[N=7012\] for compute_80 .*k\.cu\.j2:2: .*not this"):
        build(project)


def test_a_warning_in_a_joined_source_points_at_its_variant_and_line(tmp_path, build):
    head = "// First.\n__device__ void f() {\n{% if N == 7012 %}\n  int idle;\n{% endif %}\n}\n"
    built = build(storing(tmp_path, "{{ N }}", head=head, keys=MANY))
    assert len(built.jobs) == 2
    (warning,) = [text for text in built.warnings if "idle" in text]
    assert re.fullmatch(r'(?s)k\.cu\.j2:4: variable "idle".*int idle;\n  in k\[N=7012\] for compute_80', warning)


@pytest.mark.parametrize(
    "tail",
    [
        "__device__ int counter;",
        "namespace a { int f(); }",
        "using namespace a;",
        "template <> struct Traits<int> {};",
        "struct A { friend void f(); };",
        "__device__ A operator+(A, A) { return {}; }",
        "__device__ void swap(A& a, A& b) {}",
        "__device__ int f() { return ::g(); }",
        'extern "C" __global__ void second() {}',
        "constexpr int a = 1, b = 2;",
        "enum { hidden };",
        "typedef int hidden;",
        "}",
    ],
)
def test_a_source_whose_names_cannot_be_read_off_is_not_cut(tail):
    kernel = 'extern "C" __global__ void k() {}\n'
    assert joins(kernel)
    assert not joins(f"{tail}\n{kernel}")


def joins(source, *options):
    part = joining.cut(source, "k")
    return bool(part) and joining.independent(part, "k", joining.surroundings([part.head], options))


@pytest.mark.parametrize(
    "body",
    [
        *("__func__", "__FUNCTION__", "__PRETTY_FUNCTION__", '_Pragma("pack(1)")', "::g()"),
        *("__fu ## nc__", "_CCCL_ASSERT(1, 0)", "} namespace a {", "using namespace a;"),
    ],
)
def test_a_macro_cannot_hide_what_keeps_a_source_apart(body):
    kernel = 'extern "C" __global__ void k() { OUTER; }\n'
    assert joins(f"#define INNER {body}\n{kernel}")
    assert not joins(f"#define INNER {body}\n#define OUTER INNER\n{kernel}")
    assert not joins(kernel, f"-DOUTER={body}")


def test_a_macro_that_unrolls_keeps_nothing_apart():
    assert joins('#define UNROLL _Pragma("unroll")\nextern "C" __global__ void k() { UNROLL for (;;) {} }\n')
