"""Kernels with the same source text, options and target get one module's variables, and no others do."""

import re

import pytest

import rtcbuild
from rtcbuild import CompileError
from rtcbuild.bundles.contents import placement, read_contents
from rtcbuild.bundles.merge import merge
from rtcbuild.cli.main import main
from tests.builder.samples import counting, need_hiprtc, need_nvcc, storing
from tests.support.projects import make_project

KERNELS = """
template <int K> __global__ void count(int* y) { *y = K + ++STATE; }
template <class T> __global__ void fetch(T* y) { *y = STATE; }
"""
STATES = {
    "plain": "__device__ int calls;\n#define STATE calls\n",
    "from a macro": "#define DEFINE(n) __device__ int n\nDEFINE(calls);\n#define STATE calls\n",
    "static local": "__device__ int& calls() { static int n; return n; }\n#define STATE calls()\n",
}
SPEC = """
    archs: [%s]
    compiler: %s
    kernels:
      count: {source: k.cu, entry: 'count<{{ K }}>', params: {K: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]}}
      fetch: {source: k.cu, entry: 'fetch<{{ T }}>', dtypes: [int16, float32]}
    """


def counters(root, state="plain", arch="compute_80", compiler="nvrtc"):
    return make_project(root, SPEC % (arch, compiler), {"k.cu": STATES[state] + KERNELS})


def modules(images):
    """How many modules the runtime would load."""
    return len(set(map(placement, images)))


@pytest.mark.parametrize(
    ("state", "arch", "compiler"),
    [
        *((state, arch, "nvrtc") for state in STATES for arch in ("sm_80", "compute_80")),
        ("static local", "sm_80", "nvcc"),
        ("from a macro", "gfx942", "hiprtc"),
    ],
)
def test_instantiations_of_several_kernels_are_one_module(tmp_path, build, state, arch, compiler):
    {"nvcc": need_nvcc, "hiprtc": need_hiprtc, "nvrtc": lambda: None}[compiler]()
    project = counters(tmp_path, state, arch, compiler)
    built = build(project)
    assert (len(built.images), modules(built.images)) == (12, 1)
    assert state != "plain" or len(built.jobs) == 1
    again = build(project)
    assert (again.jobs, again.data) == ([], built.data)


@pytest.mark.parametrize("arch", ["sm_80", "compute_80", "gfx942"])
def test_without_variables_instantiations_are_shared_out(tmp_path, build, arch):
    arch == "gfx942" and need_hiprtc()
    source = "constexpr int whole = 1;\nstruct Box { static constexpr int side = 2; };\n" + KERNELS
    source = '__device__ int idle(int n) { return printf("%d", threadIdx.x) + sinf(n); }\n' + source
    files = {"k.cu": source.replace("++STATE", "idle(*y)").replace("STATE", "1")}
    spec = (SPEC % (arch, "nvrtc")).replace("int16, ", "")
    assert [len(job.entries) for job in build(make_project(tmp_path, spec, files)).jobs] == [8, 2, 1]


@pytest.mark.parametrize("state", ["plain", "static local"])
@pytest.mark.parametrize("parts", [[{"shard": (n, 2)} for n in (1, 2)], [{"kernel": "count"}, {"kernel": "fetch"}]])
def test_parts_of_a_build_merge_into_one_module(tmp_path, build, state, parts):
    project = counters(tmp_path, state)
    files = [build(project, output=tmp_path / f"{n}.rtcb", **part).data for n, part in enumerate(parts)]
    assert modules(merge(files, tmp_path / "merged.rtcb").images) == 1
    assert (tmp_path / "merged.rtcb").read_bytes() == build(project).data


def test_merging_the_builds_of_two_specs_warns_if_they_cannot_share(tmp_path, build, capsys):
    parts = []
    for name in ("count", "fetch"):
        project = counters(tmp_path / name)
        project.write("kernels.yaml", re.sub(rf"(?m)^  (?!{name}).*\n", "", project.spec.read_text()))
        parts.append(str(build(project).result.bundle))
    assert main(["merge", *parts, "-o", str(tmp_path / "both.rtcb")]) == 0
    assert "count and fetch have one source, but were compiled apart" in capsys.readouterr().err


ONE = "__constant__ int c;\n__global__ void k(int* y) { *y = c; }\n"


@pytest.mark.parametrize("arch", ["sm_80", "compute_80"])
def test_equal_code_from_other_text_or_options_is_another_module_even_after_merging(tmp_path, build, arch):
    spec = f"""
        archs: [{arch}]
        kernels:
          first: {{source: a.cu, entry: k}}
          copy: {{source: copy.cu, entry: k}}
          rendered: {{template: a.j2, entry: k}}
          commented: {{source: b.cu, entry: k}}
          defined: {{source: a.cu, entry: k, defines: [UNUSED]}}
        """
    files = {"a.cu": ONE, "copy.cu": ONE, "a.j2": "{% include 'a.cu' %}", "b.cu": ONE + "// Another.\n"}
    project = make_project(tmp_path, spec, files)
    parts = [build(project, kernel=names, output=tmp_path / "p.rtcb").data for names in ("co*", ["f*", "r*", "d*"])]
    for images in (build(project).images, merge(parts, tmp_path / "merged.rtcb").images):
        places = {image.kernel: placement(image) for image in images}
        assert places["first"] == places["copy"] == places["rendered"]
        assert len(set(places.values())) == 3


def test_joined_variants_never_share_a_constant(tmp_path, build):
    head, files = '#include "state.h"\n', {"state.h": "__constant__ int scale = 2;\n"}
    assert modules(build(storing(tmp_path, "{{ N }} * scale", head=head, keys=counting(16), files=files)).images) == 16


def test_entries_that_compile_only_apart_are_said_not_to_share(tmp_path, build):
    clash = "template <int K> struct Once { friend __device__ void once(int) {} };\n"
    source = STATES["plain"] + clash + KERNELS.replace("{ *y = K", "{ Once<K> one; *y = K")
    built = build(make_project(tmp_path, SPEC % ("compute_80", "nvrtc"), {"k.cu": source}))
    assert len([text for text in built.warnings if "cannot share calls of k.cu" in text]) == 1


@pytest.mark.parametrize("state", STATES)
def test_jit_makes_the_module_that_a_build_does(tmp_path, cache_dir, state):
    project = counters(tmp_path, state, "sm_80")
    ops = rtcbuild.jit(project.spec)
    found = [ops.lookup("fetch", (8, 0), T="int16"), *(ops.lookup("count", (8, 0), K=k) for k in (9, 0))]
    assert len({image._module for image in found}) == 1
    assert found[0].code == read_contents(project.build()).images[0].code


def test_jit_refuses_an_unlisted_value_that_would_get_variables_of_its_own(tmp_path, cache_dir):
    ops = rtcbuild.jit(counters(tmp_path).spec)
    ops.lookup("count", (8, 0), K=1)
    with pytest.raises(CompileError, match=r"count\[K=77\].* cannot share calls.*List each value"):
        ops.lookup("count", (8, 0), K=77)


def test_jit_shares_among_kernels_that_are_given_the_same_unlisted_value(tmp_path, cache_dir):
    keys = "source: k.cu, params: {N: [1]}, defines: {N: '{{ N }}'}"
    spec = f"kernels:\n  put: {{{keys}, entry: count<N>}}\n  fetch: {{{keys}, entry: fetch<int>}}\n"
    ops = rtcbuild.jit(make_project(tmp_path, spec, {"k.cu": STATES["plain"] + KERNELS}).spec)
    put, fetch, other = (ops.lookup(name, (8, 0), N=n)._module for name, n in (("put", 7), ("fetch", 7), ("fetch", 1)))
    assert put == fetch != other
