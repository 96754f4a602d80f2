"""The usual first mistakes each get the remedy, and following it makes the build pass."""

import pytest

from rtcbuild import CompileError
from tests.support.projects import make_project


def project(root, source, keys="source: k.cu"):
    return make_project(root, f"archs: [sm_80]\nkernels:\n  k: {{{keys}}}\n", {"k.cu": source})


def failure(build, *arguments):
    with pytest.raises(CompileError) as caught:
        build(project(*arguments))
    return str(caught.value)


def remedy(message):
    """The first piece of code in the last line of a message."""
    return message.splitlines()[-1].partition("dd `")[2].partition("`")[0]


@pytest.mark.parametrize(
    "source",
    [
        "__global__ void k(uint32_t* x) { *x = 1; }",
        "__global__ void k(\n    float* x,\n    uint n) { x[n] = 1; }",
        "__global__ void k(half* x) { x[0] = x[1]; }",
        "__global__ void k(float* x) { *x = FLT_MAX; }",
        "__global__ void k(float* x) { *x = M_PI; }",
    ],
)
def test_a_name_that_needs_a_header_gets_one_error_and_the_line_to_add(tmp_path, build, source):
    message = failure(build, tmp_path, source)
    assert message.count("error:") == 1
    assert "is undefined" in message
    assert build(project(tmp_path, f"{remedy(message)}\n{source}")).result.images == 1


@pytest.mark.parametrize(
    ("source", "axis"),
    [
        ("__global__ void k(int* x) { *x = BLOCK; }", "tune: {BLOCK: [1, 2]}"),
        ("__global__ void k(T* x) { *x = 1; }", "dtypes: [int32, float32]"),
    ],
)
def test_an_axis_that_a_source_cannot_see_gets_the_key_to_add(tmp_path, build, source, axis):
    keys = f"source: k.cu, {axis}"
    message = failure(build, tmp_path, source, keys)
    assert build(project(tmp_path, source, f"{keys}, {remedy(message)}")).result.images == 2


@pytest.mark.parametrize(
    ("source", "keys", "said"),
    [
        ("__global__ void k({{ T }}* x) {}", "source: k.cu, dtypes: int32", "Write `template:` instead"),
        ("__global__ void k(int* x) { *x = N; }", "template: k.cu, entry: k, tune: {N: 1}", "write {{ N }}"),
        ("__global__ void k_fwd(int* x) {}", "source: k.cu", "with its namespace. The source defines k_fwd"),
        ("__global__ void run(int* x) {}", "template: k.cu", "{{ symbol }}, or give its name under `entry`"),
        ("__global__ void k() {}\nvoid run() { k<<<1, 1>>>(); }", "source: k.cu", "`#ifndef __CUDACC_RTC__`"),
        ("__global__ void k() {}\nvoid run(void* p) { cudaFree(p); }", "source: k.cu", "`#ifndef __CUDACC_RTC__`"),
        ('__global__ void k() {\n\n  asm("mvo.u32 a, b;");\n}', "source: k.cu", "k.cu:3: error: "),
        (
            "__global__ void k(int* x) { __shared__ int s[20000]; s[*x] = 1; __syncthreads(); *x = s[5]; }",
            "source: k.cu",
            "`extern __shared__`",
        ),
    ],
    ids=["jinja in a source", "unpasted", "other name", "no symbol", "launcher", "host call", "assembly", "shared"],
)
def test_a_mistake_gets_its_remedy(tmp_path, build, source, keys, said):
    assert said in failure(build, tmp_path, source, keys)


def test_a_block_that_no_gpu_allows_is_not_blamed_on_registers(tmp_path, build):
    built = build(project(tmp_path, "__global__ void k() {}", "source: k.cu, launch: {grid: 1, block: [64, 32]}"))
    assert "the block has 2048 threads, and no GPU allows more than 1024" in built.warnings[0]


@pytest.mark.parametrize(
    ("keys", "idle"),
    [
        ("source: k.cu", True),
        ("template: k.cu, entry: k", True),
        ("source: k.cu, defines: {FAST: '{{ FAST }}'}", False),
        ("source: k.cu, let: {N: 2 if FAST else 1}, prelude: 'const int n = {{ N }};'", False),
        ("source: k.cu, launch: {grid: 1, block: 64 if FAST else 32}", False),
        ("source: k.cu, args: {x: 'out int32[1]', FAST: bool}", False),
    ],
)
def test_an_axis_that_changes_nothing_is_reported(tmp_path, build, keys, idle):
    source = "#ifndef FAST\n#define FAST false\n#endif\n__global__ void k(int* x, bool b) { *x = FAST; }"
    built = build(project(tmp_path, source, f"params: {{FAST: [false, true]}}, {keys}"))
    assert any("kernels.yaml:3: nothing uses 'FAST'" in warning for warning in built.warnings) == idle
