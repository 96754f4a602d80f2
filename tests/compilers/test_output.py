"""The bytes that come out: repeatable, free of our questions and of dead weight, with line numbers on request."""

import pytest

from rtcbuild.compilers import Pool, Task
from rtcbuild.compilers.diagnostics import CompileFailure
from rtcbuild.compilers.driver import compile_job
from rtcbuild.compilers.elf import read_elf
from rtcbuild.compilers.jobs import Entry
from tests.compilers.support import FILL, compile_source, make_job, readelf
from tests.support.projects import run, succeeded

TELLTALE = """
#include "inc/where.h"
namespace { __device__ int calls; __device__ __noinline__ int count() { return calls++; } }
extern "C" __global__ void k(const char** x) { x[count()] = __FILE__; x[1] = where(); assert(x[2]); }
"""
WHERE = {"src/inc/where.h": "#include <cassert>\nstatic __device__ const char* where() { return __FILE__; }"}
CONSTANTS = """
template <int N> struct Constant { static constexpr int spare = N; static constexpr float table[2] = {N, 2}; };
template <int N> struct Many : Many<N - 1>, Constant<N> {};
template <> struct Many<0> {};
static_assert(sizeof(Many<20>) > 0);
namespace ns { __constant__ int filled; }
extern "C" __global__ void k(float* x, int n) {
  *x = sinf(Constant<3>::table[n]) / x[1] + x[2] * x[3];
  printf("%d\\n", n);
}
"""


def test_same_bytes_from_any_folder_and_environment(compiler, tmp_path, monkeypatch):
    target = "gfx942" if compiler.name == "hiprtc" else "sm_90"
    expected = compile_source(tmp_path / "a", compiler, TELLTALE, name="src/k.cu", files=WHERE, target=target)
    (tmp_path / "trap").mkdir()
    (tmp_path / "trap/cassert").write_text("#error from the environment")
    for name in ("NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS", "HIPRTC_COMPILE_OPTIONS_APPEND"):
        monkeypatch.setenv(name, "-Dcalls=meddled")
    monkeypatch.setenv("PTXAS_FLAGS", "-O0")
    monkeypatch.setenv("CPATH", str(tmp_path / "trap"))
    monkeypatch.setenv("LC_ALL", "C")
    (scratch := tmp_path / "tëmp dir").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    job = make_job(tmp_path / "b ü 字, $x", TELLTALE, name="src/k.cu", files=WHERE, target=target)
    with Pool(1) as pool:
        (outcome,) = pool.run([Task(None, compiler, job)])
    assert outcome.error is None
    assert outcome.module == expected
    assert str(tmp_path).encode() not in expected.code


@pytest.mark.parametrize("target", ["sm_80", "compute_80"])
def test_asking_about_entries_leaves_no_trace(nvrtc, tmp_path, target):
    job = make_job(tmp_path, FILL, target=target)
    unasked = type(job)(**{**vars(job), "entries": ()})
    assert compile_job(nvrtc, job).code == compile_job(nvrtc, unasked).code


def test_cubin_is_the_one_that_nvcc_itself_makes(nvcc, build, tmp_path):
    (tmp_path / "k.cu").write_text(FILL)
    succeeded(run(nvcc.path, "-cubin", "-arch=sm_80", "-Xptxas=-v", "k.cu", cwd=tmp_path))
    assert build(nvcc, FILL).code == (tmp_path / "k.cubin").read_bytes()


@pytest.mark.parametrize("target", ["sm_90a", "compute_80"])
def test_unused_constants_are_dropped_and_the_others_stay(nvrtc, build, target):
    code = build(nvrtc, CONSTANTS, Entry("k", variables=("ns::filled",)), target=target).code
    assert (code.count(b"5spareE"), b"ILi4EE5table" in code) == (0, False)
    assert (b"ILi3EE5table" in code, b"_ZN2ns6filledE" in code) == (True, True)


@pytest.mark.parametrize(
    "options", [[], ["--fmad=false", "-maxrregcount=24", "-Xptxas", "-O1,-v"]], ids=["plain", "tuned"]
)
def test_dropping_constants_changes_no_instruction(nvrtc, build, options):
    source = CONSTANTS.replace("sinf(Constant<3>::table[n])", "n").replace("printf", "//")
    many, few = (build(nvrtc, text, options=options) for text in (source, source.replace("Many<20>", "int")))
    assert read_elf(many.code).sections[".text.k"].data == read_elf(few.code).sections[".text.k"].data
    assert many.functions == few.functions


@pytest.mark.parametrize(("setting", "full"), [("debug", True), ("lineinfo", False)])
def test_line_table_names_the_source(compiler, build, tmp_path, setting, full):
    code = build(compiler, "\n" * 40 + FILL, name="fill.cu", **{setting: True}).code
    rows = [line.split() for line in readelf(tmp_path, code, "--debug-dump=decodedline").splitlines()]
    assert any(row[0].endswith("fill.cu") and row[1:2] == ["41"] for row in rows if row)
    if compiler.name != "hiprtc":
        assert (".debug_info" in read_elf(code).sections) == full


def test_no_fast_math_unless_asked(nvrtc, build):
    source = FILL.replace("= 1", "/= x[0]")
    assert b"div.rn.f32" in build(nvrtc, source, target="compute_80").code
    assert b"div.approx.ftz.f32" in build(nvrtc, source, target="compute_80", options=["--use_fast_math"]).code


def test_options_are_taken_as_nvcc_users_write_them(compiler, build):
    source = f"static_assert(A == 2 && sizeof(B) == 7 && C::size == 3 && __cplusplus > 201703);\n{FILL}"
    options = ["-O3", "--expt-relaxed-constexpr", "-D", "A=2", '-DB="a, $b;"', "-DC=Pair<1, 2>", "--std", "c++20"]
    files = {"pair.h": "template <int X, int Y> struct Pair { enum { size = X + Y }; };"}
    assert build(compiler, source, files=files, options=[*options, "-include", "pair.h"]).warnings == ()


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("-gencode arch=compute_80,code=sm_80", "under `archs`"),
        ("-maxrregcount", "needs a value"),
        ("--no-such-option", "no-such-option"),
    ],
)
def test_bad_option_is_named(compiler, build, option, message):
    with pytest.raises(CompileFailure, match=message):
        build(compiler, FILL, options=option.split())
