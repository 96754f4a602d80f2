"""Errors and warnings point at the lines that the author wrote."""

import pickle

import pytest

from rtcbuild.compilers.diagnostics import CompileFailure, CompilerCrash
from tests.compilers.support import FILL


def failure_of(build, *arguments, **settings):
    with pytest.raises(CompileFailure) as caught:
        build(*arguments, **settings)
    return caught.value


def test_errors_have_the_authors_file_and_line(compiler, build):
    files = {"my dir/bad.h": "\n\n__device__ int f() { return in_header; }"}
    source = '#include "bad.h"\n' + FILL.replace("= 1", "= in_source")
    failure = failure_of(build, compiler, source, name="my dir/k.cu.j2", files=files)
    assert [(error.file, error.line) for error in failure.errors] == [("my dir/bad.h", 3), ("my dir/k.cu.j2", 2)]
    assert "in_header" in failure.errors[0].text
    assert failure.entry is None
    assert str(pickle.loads(pickle.dumps(failure))) == str(failure)


def test_error_inside_a_template_points_at_the_template(compiler, build):
    source = 'template <int N> __global__ void k() {\n  static_assert(N % 32 == 0, "whole warps");\n}'
    failure = failure_of(build, compiler, source, "k<32>", "k<33>")
    assert [(error.file, error.line) for error in failure.errors] == [("k.cu", 2)]
    assert "whole warps" in str(failure)
    assert "rtcb" not in str(failure)


def test_warnings_come_with_the_module(compiler, build):
    (warning,) = build(compiler, FILL + "#warning look here\n").warnings
    assert (warning.file, warning.line, "look here" in warning.text) == ("k.cu", 2, True)


@pytest.mark.parametrize(
    "ending", ["__device__ void f() {", "struct S { int a; }", "namespace n {", "/* open", "#if 1"]
)
def test_unfinished_source_is_not_blamed_on_our_questions(front_end, build, ending):
    failure = failure_of(build, front_end, FILL + ending)
    assert failure.entry is None
    assert "rtcb" not in str(failure)


def test_instruction_that_the_target_lacks_gets_advice(cuda, build):
    source = 'extern "C" __global__ void k() { asm volatile("wgmma.fence.sync.aligned;"); }'
    assert "Leave sm_80 out" in str(failure_of(build, cuda, source))
    assert build(cuda, source, target="sm_90a").warnings == ()


def test_too_much_shared_memory_is_an_error_with_the_figures(nvrtc, build):
    source = 'extern "C" __global__ void k(int* x) { __shared__ int s[16384]; s[*x] = 1; *x = s[x[1]]; }'
    assert "too much shared data (0x10000 bytes" in str(failure_of(build, nvrtc, source))


def test_host_function_gets_advice(nvrtc, build):
    assert "`compiler: nvcc`" in str(failure_of(build, nvrtc, "__host__ void f() {}\n" + FILL))


def test_nul_character_does_not_cut_the_source_short(any_nvrtc, build):
    assert "NUL" in str(failure_of(build, any_nvrtc, FILL + "\0 nonsense"))


def test_macro_that_breaks_cudas_own_headers_is_named(cuda, build):
    assert "`defines` (T)" in str(failure_of(build, cuda, FILL, options=["-DT=float", "-DBLOCK=64"]))


def test_full_disk_is_not_blamed_on_the_source(nvcc, build):
    failure = failure_of(build, nvcc, FILL, options=["-Xcompiler=-MD,-MF,/dev/full"])
    assert isinstance(failure, CompilerCrash)
    assert "TMPDIR" in str(failure)
