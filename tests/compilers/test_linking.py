"""Linking with nvJitLink. These go through a pool, since the linker is unsafe to use again after an error."""

from dataclasses import replace

import pytest

from rtcbuild.compilers import Pool, Task
from rtcbuild.compilers.jobs import Entry
from rtcbuild.compilers.linking import linker_version
from tests.compilers.support import HERE, make_job, nvcc_figures, readelf

MAIN = """
__device__ float far_away(float*, int);
__device__ float staged(float);
__constant__ float table[4];
namespace { __device__ int mine; }
extern "C" __global__ void k(float* x, int n) {
  __shared__ float own[64];
  own[n] = table[n] + mine++;
  *x = far_away(x, n) + staged(own[threadIdx.x]);
}
template <class T> __global__ void lean(T* x) { *x = x[1] / x[2] + x[3] * x[4]; }
"""
FILES = {
    "lib/hungry.cu": (HERE / "hungry.cu").read_text(),
    "lib/staged.cu": """
    namespace { __device__ int mine; }
    __device__ float staged(float v) { __shared__ float s[100]; s[mine++] = v; return s[threadIdx.x]; }
    """,
}
NESTED = '__global__ void child(int* x) { *x = 1; }\nextern "C" __global__ void k(int* x) { child<<<1, 1>>>(x); }'


@pytest.fixture(scope="module")
def pool():
    with Pool(1) as pool:
        yield pool


@pytest.fixture
def link(pool, tmp_path):
    def link(compiler, source=MAIN, *entries, files=FILES, **settings):
        job = make_job(tmp_path, source, *entries, files=files, link=list(files), **settings)
        (outcome,) = pool.run([Task(None, compiler, job)])
        return outcome.module or str(outcome.error)

    return link


@pytest.mark.parametrize("options", [[], ["-dlto"]], ids=["relocatable", "optimised"])
def test_metadata_describes_the_linked_code(nvrtc, link, tmp_path, options):
    entries = Entry("k", variables=("table",)), "lean<float>"
    module = link(nvrtc, MAIN, *entries, target="sm_90", options=["-maxrregcount=32", *options])
    k, lean = (function.resources for function in module.functions)
    assert (k.registers, k.shared_bytes) == (32, 4 * (64 + 100))
    assert min(k.spill_bytes, k.stack_bytes) >= 4 * (48 - 32)
    assert (lean.shared_bytes, lean.spill_bytes, lean.stack_bytes) == (0, 0, 0)
    assert "EXEC" in readelf(tmp_path, module.code, "--file-header")
    assert b"cudaCDP" not in module.code


def test_linked_figures_are_nvlinks(nvcc, link, tmp_path):
    found = link(nvcc, options=["-maxrregcount=32"]).functions[0].resources
    (tmp_path / "k.cu").write_text(MAIN)
    expected = nvcc_figures(nvcc, tmp_path, "-dlink", "-cubin", "-arch=sm_80", "-maxrregcount=32", "k.cu", *FILES)["k"]
    assert [[found.registers], [found.stack_bytes], [found.shared_bytes]] == [
        expected[words] for words in ("registers", "stack", "smem")
    ]


def test_linked_ptx_is_whole_and_follows_numeric_options(cuda, link):
    options = ["--use_fast_math", "--fmad=false"]
    module = link(cuda, MAIN, "k", "lean<float>", target="compute_80", options=options, debug=True)
    assert b".extern" not in module.code
    assert b"div.approx.ftz" in module.code
    assert b"fma." not in module.code
    assert module.functions[0].resources.ptx_registers
    assert module.cuda <= linker_version(cuda) <= (module.cuda[0], module.cuda[1] + 1)  # 12.6 writes 12.5's PTX.


def test_linking_gives_the_same_bytes_again(nvrtc, link, build):
    assert link(nvrtc).code == build(nvrtc, MAIN, link=list(FILES)).code


def test_linked_code_keeps_debug_information(nvrtc, link, tmp_path):
    assert "staged.cu" in readelf(tmp_path, link(nvrtc, debug=True).code, "--debug-dump=rawline")


@pytest.mark.parametrize("option", ["-rdc=true", "-dlto"])
def test_device_runtime_is_linked_where_it_is_called(nvrtc, link, tmp_path, option):
    code = link(nvrtc, NESTED, files={}, options=[option]).code
    rows = [line.split() for line in readelf(tmp_path, code, "--syms").splitlines() if "CDP2LaunchDeviceV2" in line]
    assert rows
    assert not any("UND" in row for row in rows)


@pytest.mark.parametrize(
    ("source", "settings", "words"),
    [
        (MAIN, {"files": {}}, ["Unresolved", "under `link`"]),
        (MAIN, {"files": {}, "options": ["-rdc=true"]}, ["far_away", "k.cu", "under `link`"]),
        (MAIN, {"files": {}, "target": "compute_80"}, ["far_away", "under `link`"]),
        (MAIN, {"files": {**FILES, "again.cu": FILES["lib/staged.cu"]}}, ["Multiple", "again.cu", "lib/staged.cu"]),
        (MAIN, {"files": {**FILES, "again.cu": FILES["lib/staged.cu"]}, "options": ["-dlto"]}, ["multiply defined"]),
        (MAIN, {"files": {"bad.cu": "\nnonsense"}}, ["bad.cu:2: error"]),
        (NESTED, {"files": {}}, ["`-rdc=true`"]),
        (NESTED, {"files": {}, "options": ["-rdc=true"], "target": "compute_80"}, ["`archs` without compute_80"]),
    ],
    ids=["unlinked", "undefined", "ptx", "twice", "twice optimised", "broken", "launch", "launch in ptx"],
)
def test_link_error_says_what_and_where(nvrtc, link, source, settings, words):
    error = link(nvrtc, source, **settings)
    assert [word for word in words if word not in error] == []


@pytest.mark.parametrize(
    ("part", "package"), [("linker", "nvidia-nvjitlink"), ("device_runtime", "nvidia-cuda-runtime")]
)
def test_missing_part_names_its_package(nvrtc, link, part, package):
    assert f"Install {package}" in link(replace(nvrtc, **{part: None}), NESTED, files={}, options=["-rdc=true"])
