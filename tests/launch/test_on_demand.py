"""`jit` and `compile`: the same calls, with each variant compiled when it is first used."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import rtcbuild
from rtcbuild import CompileError
from tests.support.projects import make_project

SOURCE = """
template <int Cols, int Vec> __global__ void rows(const float* x, float* y) {
  static_assert(Cols != 13, "unlucky");
  static_assert(Cols % Vec == 0, "a variant that `where` leaves out must not be compiled");
}
"""
SPEC = """
archs: [sm_80]
kernels:
  rows:
    source: k.cu
    entry: rows<{{ cols }}, {{ VEC }}>
    params: {cols: [4, 8]}
    tune: {VEC: [4, 1]}
    where: cols % VEC == 0
    args:
      x: in float32[n, cols]
      y: out float32[n]
    launch: {grid: n, block: cols // VEC}
"""
FILL = "__global__ void fill(float* x, float value, int n) { x[n] = value; }"


def test_jit_compiles_for_each_device_that_it_meets(project, driver, zeros):
    driver.configure("9.0", "8.6")
    ops = rtcbuild.jit(project.spec)
    for device in (0, 1, 0):
        assert ops.rows(zeros((3, 8), device=device)).host.shape == (3,)
    assert [(launch.target, launch.grid[0], launch.block[0]) for launch in driver.launches] == [
        (target, 3, 2) for target in ("sm_90", "sm_86", "sm_90")
    ]
    assert len(driver.entries("load")) == 2


def test_jit_specialises_on_a_value_that_the_spec_does_not_list(project, driver, zeros):
    ops = rtcbuild.jit(project.spec)
    for cols, symbol in [(12, "Li12ELi4E"), (7, "Li7ELi1E")]:
        ops.rows(zeros((3, cols)))
        assert symbol in driver.last.symbol


def test_loaded_bundle_never_compiles(ops, driver, zeros, refused):
    driver.configure("8.0", "9.0")
    with refused("cols", 12):
        ops.rows(zeros((3, 12)))
    with refused("sm_90", error=rtcbuild.NoImageError):
        ops.rows(zeros((3, 4), device=1))


def test_jit_checks_the_call_like_a_bundle(project, zeros, refused):
    with refused("'y'", "n=2", "n=3"):
        rtcbuild.jit(project.spec).rows(zeros((3, 4)), y=zeros(2))


def test_variant_that_does_not_compile_fails_its_call_and_no_other(project, driver, zeros, refused):
    ops = rtcbuild.jit(project.spec)
    for _ in range(2):
        with refused("k.cu:2", "unlucky", "cols=13", error=CompileError):
            ops.rows(zeros((3, 13)))
    ops.rows(zeros((3, 4)))
    assert len(driver.launches) == 1


def test_asking_for_a_name_compiles_nothing(tmp_path):
    with rtcbuild.jit(make_project(tmp_path, SPEC, {"k.cu": "#error broken"}).spec) as ops:
        assert ["rows" in ops, "row" in ops, [] in ops] == [True, False, False]
    with pytest.raises(rtcbuild.BundleError, match="closed"):
        assert "rows" in ops


def test_preload_of_a_kernel_that_is_for_other_gpus_names_the_device(tmp_path, driver, refused):
    ops = rtcbuild.jit(make_project(tmp_path, f"{SPEC}    archs: [sm_80]", {"k.cu": SOURCE}).spec)
    with refused("rows(): the bundle has no image for device 0", error=rtcbuild.NoImageError):
        ops.preload("rows")


def test_threads_that_meet_a_new_variant_together_share_it(project, driver):
    ops, x = rtcbuild.jit(project.spec), rtcbuild.DeviceArray((3, 20), "float32")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(ops.rows, [x] * 4))
    assert (len(driver.launches), len({launch.module for launch in driver.launches})) == (4, 1)


def test_new_jit_sees_an_edit(tmp_path, driver, zeros):
    project = make_project(tmp_path, "kernels: {fill: {source: k.cu}}")
    for source in (FILL, FILL, FILL.replace("= value", "= -value")):
        project.write("k.cu", source)
        rtcbuild.jit(project.spec).fill(zeros(4), 1, 2, grid=1, block=1)
    first, again, edited = (launch.checksum for launch in driver.launches)
    assert first == again != edited


def test_compile_gives_a_checked_kernel(driver, zeros, refused):
    fill, x = rtcbuild.compile(FILL, "fill"), zeros(4)
    fill(x, 0.75, 3, grid=2, block=32)
    launch = driver.last
    assert (launch.pointer(0), launch.scalar(1, "f4"), launch.scalar(2, "i4")) == (x.address, 0.75, 3)
    with refused("float64"):
        fill(zeros(4, "float64"), 0.75, 3, grid=2, block=32)


def test_compile_takes_an_instantiation(driver, zeros):
    rtcbuild.compile(SOURCE, "rows<6, 2>")(zeros(1), zeros(1), grid=1, block=1)
    assert "Li6ELi2E" in driver.last.symbol


@pytest.mark.parametrize(("source", "word"), [(FILL.replace("x[n]", "z[n]"), '"z"'), ("", "fill")])
def test_compile_reports_a_bad_source(zeros, refused, source, word):
    with refused(word, error=CompileError):
        rtcbuild.compile(source, "fill")(zeros(4), 1, 2, grid=1, block=1)


def test_what_compiles_on_demand_can_be_pickled(project, driver, zeros):
    ops, fill = pickle.loads(pickle.dumps((rtcbuild.jit(project.spec), rtcbuild.compile(FILL, "fill"))))
    ops.rows(zeros((3, 4)))
    fill(zeros(4), 1, 2, grid=1, block=1)
    assert len(driver.launches) == 2
