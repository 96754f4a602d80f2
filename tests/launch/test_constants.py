"""Integers that the compiler reads from the source, in the launch, conditions and sizes."""

import re

import pytest

import rtcbuild
from rtcbuild.checking.cases import all_cases
from rtcbuild.checking.images import BuiltGroup, GroupImage
from rtcbuild.checking.prepared import PreparedCall
from rtcbuild.lower.assembler import constants_in
from rtcbuild.plan import plan
from rtcbuild.plan.groups import groups
from rtcbuild.spec import read_spec
from rtcbuild.tuning.prune import prune
from tests.builder.samples import need_hiprtc, need_nvcc
from tests.support.needs import need_module
from tests.support.projects import make_project

SOURCE = """
#define TAPS 5
template <class T, int N> struct Traits {
  enum { kThreads = 32 * N };
  static constexpr unsigned long kSharedBytes = sizeof(T) * kThreads;
  static constexpr float kScale = 0.5f;
};
template <class T, int N> __global__ void k(const T* x, const T* taps, T* y, long long low) {}
"""
SPEC = """
name: measured
archs: [sm_90]
kernels:
  k:
    source: k.cu
    entry: k<{{ T }}, {{ N }}>
    dtypes: [float32, float64]
    tune: {N: [1, 4]}
    constants:
      THREADS: Traits<{{ T }}, {{ N }}>::kThreads
      SMEM: Traits<{{ T }}, {{ N }}>::kSharedBytes
      WIDTH: TAPS
      LEAST: -9223372036854775807LL - (TAPS > 2)
    let: {most: 8 * THREADS}
    when: n <= most
    args: {x: "in T[n]", taps: "in T[WIDTH]", y: "out T[n + WIDTH - 1]", low: int64 := LEAST}
    launch: {grid: "cdiv(n, THREADS)", block: THREADS, shared: SMEM}
    test: {reference: "reference.py:k", shapes: {n: 9}}
"""


@pytest.mark.parametrize("is_jit", [False, True])
def test_each_image_has_its_own(driver, project, ops, zeros, refused, is_jit):
    kernel = (rtcbuild.jit(project.spec) if is_jit else ops).k
    for n, dtype, blocks, threads, shared in [(256, "float32", 8, 32, 128), (257, "float64", 3, 128, 1024)]:
        y, launch = kernel(zeros(n, dtype), zeros(5, dtype)), driver.last
        assert (y.host.shape, launch.grid[0], launch.block[0], launch.shared) == ((n + 4,), blocks, threads, shared)
        assert launch.scalar(3, "int64") == -(2**63)
    with refused("'taps' has shape (4,)", "WIDTH is 5"):
        kernel(zeros(9), zeros(4))
    with refused("n <= most", "THREADS=128"):
        kernel(zeros(1025), zeros(5))


@pytest.mark.parametrize("is_jit", [False, True])
def test_tracer_knows_the_sizes(project, ops, is_jit):
    torch, register = need_module("torch"), need_module("rtcbuild.torch").register
    operators = register(rtcbuild.jit(project.spec) if is_jit else ops, f"measured_{is_jit}")
    assert operators.k(torch.zeros(9, device="meta"), torch.zeros(5, device="meta")).shape == (13,)


def test_a_test_makes_arrays_of_those_sizes(driver, project, bundle):
    group = groups(plan(read_spec(project.spec)))[0]
    image = GroupImage("k", group.variants[0].labels, "sm_90")
    built = BuiltGroup(group, group.kernel.test, bundle, (image,), sm_count=1)
    call = PreparedCall(built, all_cases(group, built.test)[0], seed=0, guard_bytes=256)
    call.allocate()
    assert call.refusal(image) is None


def test_pruning_does_not_take_one_name_for_one_value(tmp_path):
    spec = re.sub("launch: .*", "launch: {grid: 1, block: 1}", SPEC)
    rivals = groups(plan(read_spec(make_project(tmp_path, spec, {"k.cu": SOURCE}).spec)))[0].variants
    assert prune(rivals, may_go=lambda _: True) == list(rivals)


@pytest.mark.parametrize(("need", "archs"), [(need_nvcc, "[sm_90]\ncompiler: nvcc"), (need_hiprtc, "[gfx942]")])
def test_other_compilers_read_them(tmp_path, need, archs):
    need()
    spec = SPEC.replace("[sm_90]", archs).replace("[float32, float64]", "[float64]").replace("[1, 4]", "[4]")
    spec = spec.replace("in T[WIDTH]", "in T[WIDTH + SMEM + LEAST % 2]")
    with rtcbuild.load(make_project(tmp_path, spec, {"k.cu": SOURCE}).build()) as ops:
        (image,) = ops.images()
        assert (image.block_threads, constants_in(image._program)) == (
            128,
            {"SMEM": 1024, "WIDTH": 5, "LEAST": -(2**63)},
        )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("WIDTH: TAPS", "WIDTH: TAP", "'TAP' is not an integer constant that int64 holds"),
        ("::kSharedBytes", "::kScale", "::kScale' is not an integer constant"),
        ("WIDTH: TAPS", "WIDTH: ~0ull", "'~0ull' is not an integer constant that int64 holds"),
        ("when: n <= most", "where: most > 9", "'most' depends on the compiled code"),
        ("WIDTH: TAPS", "WIDTH: TAPS\n      most: 3", "'most' is a constant here, but already a let"),
    ],
)
def test_what_is_no_such_constant_fails_the_build(tmp_path, old, new, message):
    with pytest.raises(rtcbuild.Error, match=re.escape(message)):
        make_project(tmp_path, SPEC.replace(old, new), {"k.cu": SOURCE}).build()
