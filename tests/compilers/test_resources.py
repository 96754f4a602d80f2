"""What a kernel uses, against what NVIDIA's own command-line tools print."""

import re

import pytest

from tests.compilers.support import FILL, HERE, nvcc_figures, readelf

HUNGRY = (HERE / "hungry.cu").read_text()
RECURSIVE = """
__device__ __noinline__ int fib(int n) { return n < 2 ? n : fib(n - 1) * fib(n - 2); }
extern "C" __global__ void deep(int* x) { *x = fib(*x); }
"""
KERNELS = ("plain", "tiled", "spills", "calls")


@pytest.mark.parametrize("target", ["sm_80", "sm_100"])
def test_figures_are_the_assemblers(nvcc, build, tmp_path, target):
    module = build(nvcc, HUNGRY, *KERNELS, target=target, options=["--maxrregcount", "32"])
    expected = nvcc_figures(nvcc, tmp_path, "-cubin", f"-arch={target}", "-maxrregcount=32", HERE / "hungry.cu")
    for function in module.functions:
        found, figures = function.resources, expected[function.symbol]
        assert [found.registers] == figures["registers"]
        assert [found.barriers] == figures["barriers"]
        assert [found.shared_bytes] == figures.get("smem", [0])
        assert [found.stack_bytes] == figures.get("cumulative stack size", [0])
        assert found.spill_bytes == sum(figures["spill stores"])
    own, callee = expected["calls"]["spill stores"]
    assert callee > own


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_nvrtc_gives_the_figures_that_the_source_implies(nvrtc, build, target):
    module = build(nvrtc, HUNGRY, *KERNELS, target=target, options=["-maxrregcount=32"])
    plain, tiled, spills, calls = (function.resources for function in module.functions)
    assert (plain.shared_bytes, plain.stack_bytes, plain.spill_bytes, plain.barriers) == (0, 0, 0, 0)
    assert (tiled.shared_bytes, tiled.barriers, tiled.launch_bounds) == (32 * 33 * 4, 1, 256)
    assert plain.launch_bounds is plain.ptx_registers is None
    for hungry in (spills, calls):
        assert hungry.registers == 32
        assert min(hungry.spill_bytes, hungry.stack_bytes) >= 4 * (48 - 32)
    assert module.cuda == (nvrtc.version[0], 0)


def test_dynamic_shared_memory_is_not_static(nvrtc, build):
    source = 'extern "C" __global__ void k(int* x) { extern __shared__ int s[]; s[*x] = 1; *x = s[x[1]]; }'
    assert build(nvrtc, source, target="sm_90").functions[0].resources.shared_bytes == 0


@pytest.mark.parametrize("options", [[], ["-rdc=true"]], ids=["whole", "linked"])
def test_recursion_has_an_unknown_stack(nvrtc, build, options):
    deep, flat = build(nvrtc, RECURSIVE + FILL, "deep", "k", options=options).functions
    assert (deep.resources.stack_bytes, flat.resources.stack_bytes) == (None, 0)


@pytest.mark.parametrize("options", [[], ["-rdc=true"]], ids=["whole", "linked"])
def test_spills_behind_a_function_pointer_count(nvrtc, build, options):
    source = """
    __device__ float (*chosen)(float*, int) = far_away;
    extern "C" __global__ void k(float* x, int n) { *x = chosen(x, n); }
    """
    module = build(nvrtc, HUNGRY + source, "k", "plain", options=["-maxrregcount=32", *options])
    assert module.functions[0].resources.spill_bytes >= 4 * (48 - 32)
    assert module.functions[0].resources.stack_bytes is None or module.functions[0].resources.stack_bytes >= 64
    assert module.functions[1].resources.spill_bytes == 0


@pytest.mark.parametrize("target", ["sm_90", "compute_90"])
def test_cluster_shape_is_read(nvrtc, build, target):
    source = 'extern "C" __global__ void __cluster_dims__(2, 4, 1) k() {}'
    assert build(nvrtc, source, target=target).functions[0].resources.cluster == (2, 4, 1)


def test_ptx_has_declared_registers_and_no_allocated_ones(cuda, build):
    module = build(cuda, HUNGRY, "tiled", "calls", target="compute_80")
    assert module.code.endswith(b"\0")
    assert module.cuda == cuda.version[:2]
    for function in module.functions:
        body = module.code.decode().partition(f".entry {function.symbol}(")[2].partition("\n}")[0]
        declared = {}
        for words in map(str.split, body.splitlines()):
            if words[:1] == [".reg"] and "<" in words[2]:
                declared[words[1][1:]] = declared.get(words[1][1:], 0) + int(words[2].split("<")[1][:-2])
        found = function.resources
        assert found.ptx_registers == declared != {}
        assert found.registers is found.spill_bytes is found.stack_bytes is None
    assert module.functions[0].resources.launch_bounds == 256


def test_amd_figures_are_those_of_the_code_object(hiprtc, build, tmp_path):
    hungry = HUNGRY.replace("COUNT = 48", "COUNT = 160")
    module = build(hiprtc, hungry + RECURSIVE, "tiled", "spills", "deep", target="gfx90a")
    tiled, spills, deep = (function.resources for function in module.functions)
    assert (deep.stack_bytes, tiled.stack_bytes) == (None, 0)
    assert (tiled.shared_bytes, tiled.launch_bounds, tiled.spill_bytes) == (32 * 33 * 4, 256, 0)
    # A block of 1,024 threads leaves each 128 vector registers.
    assert (spills.registers, spills.shared_bytes) == (128, 0)
    assert min(spills.spill_bytes, spills.stack_bytes) >= 4 * (160 - 128)
    assert 0 < tiled.scalar_registers <= 108
    assert re.search("Flags:.*gfx90a", readelf(tmp_path, module.code, "--file-header"))
