"""`modules` makes a kernel of each entry of a whole file, which is compiled once."""

import json
import re

import pytest

import rtcbuild
from rtcbuild import CompileError, SpecError
from rtcbuild.bundles.contents import placement, read_contents
from rtcbuild.bundles.merge import merge
from rtcbuild.wheels.project import read_project
from tests.builder.samples import need_hiprtc, need_nvcc, stored
from tests.support.projects import make_project, succeeded

OPS = """
    #define STORE(name, T, value) extern "C" __global__ void name##_##T(T* y) { *y = value; }
    #define BOTH(name, value) STORE(name, int, value) STORE(name, short, value)
    BOTH(add, 7001)
    BOTH(mul, 7002)
    namespace deep { __global__ void mangled(const float* x, int* y, long long n) { *y = 7003; } }
    template <int N> __global__ void generic(int* y) { *y = N; }
    template __global__ void generic<7004>(int*);
    __device__ __noinline__ int helper() { return 1; }
    """
ALL = ["add_int", "add_short", "mangled", "mul_int", "mul_short"]


def project_of(root, module="source: ops.cu", rest="", files=None, archs="compute_80"):
    return make_project(root, f"archs: [{archs}]\nmodules:\n- {{{module}}}\n{rest}", {"ops.cu": OPS, **(files or {})})


def values(built):
    return {image.kernel: stored(image.code, image.symbol) for image in built.images}


def compiles(built):
    return [job.target.name for job in built.jobs if not job.listing]


def test_every_kernel_that_is_no_template_is_an_entry_with_its_own_signature(tmp_path, build):
    project = project_of(tmp_path)
    built = build(project)
    assert values(built) == dict(zip(ALL, [7001, 7001, 7003, 7002, 7002], strict=True))
    kernels = read_contents(built.data).kernels
    assert "int16" in kernels["add_short"].signature
    assert re.fullmatch(r"mangled\(x: .*float32.*, y: .*int32.*, n: int64.*", kernels["mangled"].signature)
    assert (built.announced, built.warnings) == (5, [])
    again = build(project)
    assert (again.jobs, again.data) == ([], built.data)


@pytest.mark.parametrize(("compiler", "arch"), [("nvrtc", "sm_80"), ("nvcc", "sm_80"), ("hiprtc", "gfx942")])
def test_every_compiler_lists_kernels_of_any_linkage(tmp_path, build, compiler, arch):
    {"nvcc": need_nvcc, "hiprtc": need_hiprtc, "nvrtc": lambda: None}[compiler]()
    source = (
        "static __global__ void own() {}\nnamespace { __global__ void unnamed() {} }\n__global__ void lambda() {}\n"
    )
    source += 'namespace a { namespace b { extern "C" __global__ void inner() {} } }\n'
    files = {"k.cu": '#include "more.h"\n' + source, "more.h": 'extern "C" __global__ void included() {}\n'}
    built = build(project_of(tmp_path, f"source: k.cu, compiler: {compiler}", files=files, archs=arch))
    assert [image.kernel for image in built.images] == ["included", "inner", "lambda_", "own", "unnamed"]


@pytest.mark.parametrize("keys", ["compat: none", "compat: host", "compiler: nvcc"])
def test_c_kernel_is_found_in_a_namespace_that_a_macro_or_a_header_opens(tmp_path, build, keys):
    if "nvcc" in keys:
        need_nvcc()
    header = """
        #define BEGIN(name) namespace name##_v2 {
        #define KERNEL extern "C" __global__ void
        namespace held { KERNEL included(int* y) { *y = 7001; } }
        """
    source = """
        #include "more.h"
        extern "C" __host__ __device__ int printf(const char*, ...);
        BEGIN(app) extern "C" { __global__ void opened(int* y) { *y = 7002; } } }
        BEGIN(app) namespace { KERNEL nested(int* y) { *y = 7003; } } }
        """
    project = project_of(tmp_path, f"source: k.cu, {keys}", files={"k.cu": source, "more.h": header})
    assert values(build(project)) == {"included": 7001, "opened": 7002, "nested": 7003}


def test_glob_takes_numbered_files_and_passes_over_hidden_ones(tmp_path, build):
    files = {"cu/01-add.cu": 'extern "C" __global__ void k(int* y) { *y = 7001; }', "cu/._01-add.cu": b"\0\5\26\7"}
    project = project_of(tmp_path, "source: 'cu/*.cu', prefix: '{{ stem }}_'", files=files)
    assert values(build(project)) == {"_01_add_k": 7001}


def test_a_file_is_compiled_once_for_each_target_whoever_uses_it(tmp_path, build):
    rest = """kernels:
      add_int: {args: {y: 'out int32[1]'}, launch: {grid: 1, block: 1}}
      again: {source: ops.cu, entry: mul_int}
      generic: {source: ops.cu, entry: 'generic<{{ N }} + sizeof({{ T }})>', params: {N: %s}, dtypes: [float16]}
    """ % list(range(20))  # noqa: UP031
    built = build(project_of(tmp_path, rest=rest, archs="sm_80, sm_90, compute_80"))
    assert (sorted(compiles(built)), len(built.jobs)) == (["sm_80", "sm_90"], 3)
    assert len(set(map(placement, built.images))) == 3


@pytest.mark.parametrize("options", ["[]", "[-maxrregcount=32, --use_fast_math]", "[-lineinfo]"])
def test_ptx_that_comes_with_its_cubin_is_the_ptx_that_is_compiled_alone(tmp_path, build, options):
    source = "struct C { static constexpr int n = 1; };\n__device__ int calls;\n"
    source += "".join(f"__global__ void k{n}(float* y) {{ int idle; *y /= {n} + ++calls; }}\n" for n in range(9))
    project = project_of(tmp_path, f"source: k.cu, options: {options}", files={"k.cu": source})
    both = build(project, arch="compute_80 sm_80")
    assert compiles(both) == ["sm_80", *["compute_80"] * ("lineinfo" in options)]
    cache = tmp_path / "another cache"
    build(project, arch="sm_80", cache_dir=cache)
    apart = build(project, arch="compute_80 sm_80", cache_dir=cache)
    assert (compiles(apart), apart.data, apart.warnings) == (["compute_80"], both.data, both.warnings)


def test_plain_kernels_listed_one_by_one_are_one_compile(tmp_path, build):
    source = "".join(f"__global__ void k{n}(int* y) {{ *y = {7000 + n}; }}\n" for n in range(20))
    spec = "archs: [compute_80]\nkernels:\n" + "".join(f"  k{n}: {{source: k.cu}}\n" for n in range(20))
    project = make_project(tmp_path, spec, {"k.cu": source})
    built = build(project)
    assert (len(built.jobs), values(built)) == (1, {f"k{n}": 7000 + n for n in range(20)})
    project.write("kernels.yaml", spec + "  k20: {source: k.cu}\n")
    with pytest.raises(CompileError, match=r"^kernels\.yaml:23: k20 for compute_80: entry 'k20'"):
        build(project)


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ("add_*", ALL[:2]),
        ("['*_int', mangled]", ["add_int", "mangled", "mul_int"]),
        ("'deep::*'", ["mangled"]),
        ("'!*_short'", ["add_int", "mangled", "mul_int"]),
    ],
)
def test_entries_chooses_by_name(tmp_path, build, entries, expected):
    assert sorted(values(build(project_of(tmp_path, f"source: ops.cu, entries: {entries}")))) == expected


def test_a_glob_gives_a_module_for_each_file(tmp_path, build):
    one = "__global__ void fill(int* y) { *y = %d; }\n"
    files = {"cu/a.cu": one % 7001, "cu/deep/b-2.cu": one % 7002, "cu/helpers.cu": "__device__ void f() {}\n"}
    with pytest.raises(SpecError, match=r"called 'fill': fill in cu/a\.cu and fill in cu/deep/b-2\.cu; .*{{ stem }}_"):
        build(project_of(tmp_path, "source: 'cu/**/*.cu'", files=files))
    built = build(project_of(tmp_path, "source: 'cu/**/*.cu', prefix: '{{ stem }}_'"))
    assert values(built) == {"a_fill": 7001, "b_2_fill": 7002}


def test_other_keys_apply_to_each_entry(tmp_path, build):
    source = "__global__ void light(int* y) { *y = VALUE; }\n__global__ void heavy(int* y) { %s }\n"
    files = {"k.cu": source % "__shared__ int s[64]; s[*y] = 1; __syncthreads(); *y = s[VALUE % 64];"}
    keys = "source: k.cu, defines: {VALUE: 7001}, launch: {grid: 1, block: 64}, doc: Stores."
    built = build(project_of(tmp_path, keys, files=files, archs="sm_80"))
    assert [(image.shared_bytes, image.block_threads) for image in built.images] == [(256, 64), (0, 64)]
    with pytest.raises(CompileError, match=r"^heavy for sm_80 uses 256 bytes of shared memory[^\n]*$"):
        build(project_of(tmp_path, keys + ", budget: {shared_bytes: 0}", archs="sm_80"))


def test_a_kernel_of_the_same_name_replaces_an_entry_or_adds_to_it(tmp_path, build):
    rest = """kernels:
      p_add_int: {source: other.cu}
      p_mul_int: {source: ops.cu, args: {y: 'out int32[1]'}}
      p_mangled: {args: {x: 'in float32[n]', y: 'out int32[n]', n: int64}, defines: [MORE]}
      either: {one_of: [p_mul_short, p_add_short]}
    """
    files = {"other.cu": "__global__ void p_add_int(int* y) { *y = 7009; }\n"}
    built = build(project_of(tmp_path, "source: ops.cu, prefix: p_, defines: [SOME], doc: All.", rest, files))
    assert [values(built)[f"p_{name}"] for name in ALL] == [7009, 7001, 7003, 7002, 7002]
    kernels = read_contents(built.data).kernels
    assert [kernels[name].record.doc for name in ("p_mul_int", "p_mangled")] == ["", "All."]
    assert "n:" not in kernels["p_mangled"].signature
    assert ("-DSOME", "-DMORE") in [job.options for job in built.jobs]


def test_a_template_has_the_entries_that_each_variant_and_target_defines(tmp_path, build):
    template = """
        {% for name in ["a", "b"] %}
        extern "C" __global__ void {{ name }}({{ T }}* y) { *y = 7000 + sizeof(*y); }
        {% endfor %}
        {% if T == "int16" %}extern "C" __global__ void narrow() {}{% endif %}
        #if __CUDA_ARCH__ >= 860
        extern "C" __global__ void newer() {}
        #endif
        """
    keys, archs = "template: k.cu.j2, dtypes: [int16, int32]", "compute_80, compute_86, compute_90"
    built = build(project_of(tmp_path, keys, files={"k.cu.j2": template}, archs=archs))
    places = {name: {(i.axes["T"], i.target) for i in built.images if i.kernel == name} for name in ("narrow", "newer")}
    assert places["narrow"] == {("int16", target) for target in archs.split(", ")}
    assert places["newer"] == {(t, target) for t in ("int16", "int32") for target in archs.split(", ")[1:]}
    assert {stored(i.code, i.symbol) for i in built.images if i.kernel == "b"} == {7002, 7004}
    assert (len(compiles(built)), len(built.jobs)) == (6, 10)


@pytest.mark.parametrize(
    "test", ["defined(__CUDA_ARCH_FEAT_SM90_ALL)", "__CUDA_ARCH__ / 100 == 9", "NEW", "900 <= __CUDA_ARCH__"]
)
def test_a_kernel_is_found_however_its_target_is_tested(tmp_path, build, test):
    source = (
        f"#define NEW (__CUDA_ARCH__ > 899)\n__global__ void a() {{}}\n#if {test}\n__global__ void b() {{}}\n#endif\n"
    )
    built = build(project_of(tmp_path, "source: k.cu", files={"k.cu": source}, archs="sm_80, sm_90a"))
    assert [image.target for image in built.images if image.kernel == "b"] == ["sm_90a"]


def test_entries_may_call_a_linked_source(tmp_path, build):
    files = {
        "k.cu": "__device__ int f();\nstatic __global__ void own(int* y) { *y = f(); }\n__global__ void k() {}\n",
        "f.cu": "__device__ int f() { return 1; }\n",
    }
    built = build(project_of(tmp_path, "source: k.cu, link: f.cu", files=files, archs="sm_80"))
    assert [image.kernel for image in built.images] == ["k", "own"]


@pytest.mark.parametrize(
    ("module", "rest", "words"),
    [
        ("source: 'no/*.cu'", "", "3: no file matches 'no/*.cu'"),
        ("entries: a", "", "3: a module needs exactly one of"),
        ("source: ops.cu, entry: add_int", "", "a module takes 'entries'"),
        ("source: ops.cu, entries: [add_*, mul_itn]", "", "matches 'mul_itn'; did you mean 'mul_int'?"),
        ("source: ops.cu, entries: generic", "", "no __global__ function to take from ops.cu"),
        ("source: ops.cu, prefix: a-", "", "with this prefix, a kernel cannot be called 'a-add_int'"),
        ("source: ops.cu, prefix: '{{ name }}'", "", "3: 'name' is undefined"),
        ("source: ops.cu", "kernels: {add_itn: {doc: a}}", "4: 'add_itn' has no source, and no module has such an"),
        ("source: ops.cu", "kernels: {k: {one_of: [add]}}", "'one_of' names the unknown kernel 'add'"),
        ("source: twice.cu", "", "'k' is overloaded in twice.cu"),
        ("template: symbol.j2", "", "cannot use 'symbol'"),
    ],
)
def test_a_mistake_is_named(tmp_path, build, module, rest, words):
    files = {"twice.cu": "__global__ void k(int) {}\n__global__ void k(float) {}\n", "symbol.j2": "// {{ symbol }}"}
    with pytest.raises(SpecError, match=re.escape(words)):
        build(project_of(tmp_path, module, rest, files))


def test_a_file_with_host_code_is_a_module(tmp_path, build):
    source = """
        #include <iostream>
        #define BOTH(name) __global__ void name(int* y) { *y = 7001; } void run_##name(int* y) { name<<<1, 1>>>(y); }
        BOTH(first)
        BOTH(second)
        int main() { std::cout << 1; }
        """
    built = build(project_of(tmp_path, "source: k.cu, compat: host", files={"k.cu": source}))
    assert values(built) == {"first": 7001, "second": 7001}


@pytest.mark.parametrize("binary", ["'*.ptx'", "[ops.ptx, ops.cubin]", "{sm_80: ops.cubin, compute_80: ops.ptx}"])
def test_a_compiled_file_is_a_module(tmp_path, build, binary):
    cubin, ptx = (image.code for image in build(project_of(tmp_path, archs="sm_80, compute_80")).images[:2])
    rest = "kernels: {add_int: {args: {y: 'out int32[1]'}}}"
    built = build(project_of(tmp_path, f"binary: {binary}", rest, {"ops.cubin": cubin, "ops.ptx": ptx.rstrip(b"\0")}))
    assert list(read_contents(built.data).kernels) == ALL
    assert {image.code for image in built.images} == ({ptx} if "*" in binary else {cubin, ptx})


def test_a_compile_error_names_the_files_line(tmp_path, build):
    with pytest.raises(CompileError, match=r"(?s)kernels\.yaml:3.*k\.cu:2: error: .*nope"):
        build(project_of(tmp_path, "source: k.cu", files={"k.cu": "//\n__global__ void k() { nope; }\n"}))


def test_shards_compile_only_their_own_part_and_merge_into_the_whole(tmp_path, build):
    project = project_of(tmp_path, archs="sm_80, sm_90")
    parts = [build(project, shard=(index, 3)) for index in (1, 2, 3)]
    assert list(map(compiles, parts)) == [["sm_80"], ["sm_90"], []]
    merge([part.data for part in parts], tmp_path / "merged.rtcb")
    assert (tmp_path / "merged.rtcb").read_bytes() == build(project).data


def test_one_entry_can_be_built_from_the_whole_builds_cache(tmp_path, build):
    project = project_of(tmp_path)
    build(project)
    part = build(project, kernel="mul_*", output=tmp_path / "part.rtcb")
    assert (part.jobs, values(part)) == ([], {"mul_int": 7002, "mul_short": 7002})


def test_jit_compiles_a_file_once_for_all_its_entries(tmp_path, cache_dir):
    project = make_project(tmp_path, "modules: {source: ops.cu}", {"ops.cu": OPS})
    ops = rtcbuild.jit(project.spec)
    assert list(ops) == ALL
    assert len({ops.lookup(name, (9, 0))._module for name in ALL}) == 1


def test_render_lists_the_entries(tmp_path, cache_dir):
    listed = json.loads(succeeded(project_of(tmp_path).cli("render", "--json", "--kernel", "m*")))["variants"]
    assert [variant["entry"] for variant in listed] == ["deep::mangled", "mul_int", "mul_short"]


def test_a_modules_files_are_inputs(tmp_path, build):
    project = project_of(tmp_path, "source: 'k*.cu'", files={"k.cu": '#include "ops.cu"\n'})
    inputs = read_project(str(tmp_path), "tool", {"bundle": "ops.rtcb"}).inputs()
    assert list(map(str, inputs)) == ["k.cu", "kernels.yaml", "ops.cu"]
    with pytest.raises(SpecError, match="is an input"):
        build(project, output=tmp_path / "ops.cu")
