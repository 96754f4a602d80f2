"""`jit` and `compile` compile what a call needs, for its GPU, and nothing else."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rtcbuild
from tests.builder.samples import entries
from tests.support.needs import need_module
from tests.support.projects import make_project

SPEC = """
    archs: [sm_80]
    kernels:
      k:
        template: k.cu.j2
        dtypes: [float32, int32]
        params: {cols: [4, 8]}
        tune: {VEC: [4, 1]}
        when: cols % VEC == 0
        args: {x: "inout T[rows, cols]"}
        launch: {grid: rows, block: cols}
      hopper: &member {template: plain.cu.j2, archs: [sm_90a], args: {x: "inout int32[n]"}, launch: {size: n}}
      plain: {<<: *member, archs: [compute_80]}
      either: {one_of: [hopper, plain]}
    """
FILES = {
    "k.cu.j2": 'extern "C" __global__ void {{ symbol }}({{ T }}* x) { *x = {{ cols * VEC }}; }\n',
    "plain.cu.j2": 'extern "C" __global__ void {{ symbol }}(int* x) { *x = 1; }\n',
}
FILL = "__global__ void fill(float* x, float value) { x[threadIdx.x] = value; }"


@pytest.fixture
def project(tmp_path, cache_dir):
    return make_project(tmp_path, SPEC, FILES)


def test_a_call_compiles_only_its_variant_for_its_gpu_and_only_once(project, cache_dir, driver):
    driver.configure("8.6")
    ops = rtcbuild.jit(project.spec)
    assert (list(ops), entries(cache_dir)) == (["k", "hopper", "plain", "either"], [])
    ops.k(np.zeros((3, 8), np.int32))
    assert (driver.last.symbol, driver.last.target) == ("k_T_int32_cols_8_VEC_4", "sm_86")
    (entry,) = entries(cache_dir)
    made = entry.stat().st_ino
    rtcbuild.jit(project.spec).k(np.zeros((5, 8), np.int32))
    assert driver.last.grid == (5, 1, 1)
    assert [path.stat().st_ino for path in entries(cache_dir)] == [made]


def test_a_params_axis_takes_a_value_that_the_spec_does_not_list(project, driver):
    rtcbuild.jit(project.spec).k(np.zeros((3, 13), np.float32))
    assert (driver.last.symbol, driver.last.block) == ("k_T_float32_cols_13_VEC_1", (13, 1, 1))


@pytest.mark.parametrize(("listed", "value"), [("one", "1; }"), (0.5, float("nan"))])
def test_an_unlisted_value_that_is_no_number_or_name_is_refused(tmp_path, listed, value):
    spec = f"kernels: {{k: {{source: k.cu, params: {{P: [{listed}]}}}}}}"
    project = make_project(tmp_path, spec, {"k.cu": "__global__ void k() {}"})
    with pytest.raises(rtcbuild.ArgumentError, match=r"P=.* is not listed"):
        rtcbuild.jit(project.spec).lookup("k", (8, 0), P=value)


def test_a_loaded_bundle_never_compiles(project, driver):
    ops = rtcbuild.load(project.build(arch="sm_90"))
    with pytest.raises((rtcbuild.ArgumentError, rtcbuild.NoImageError), match="13"):
        ops.k(np.zeros((3, 13), np.float32))


def test_a_dtype_that_the_spec_does_not_list_is_refused(project, cache_dir, driver):
    with pytest.raises(rtcbuild.ArgumentError, match="float64"):
        rtcbuild.jit(project.spec).k(np.zeros((3, 8), np.float64))
    assert entries(cache_dir) == []


@pytest.mark.parametrize(("gpu", "symbol"), [("9.0", "hopper"), ("8.9", "plain")])
def test_one_of_takes_the_first_member_that_is_for_this_gpu(project, driver, gpu, symbol):
    driver.configure(gpu)
    rtcbuild.jit(project.spec).either(np.zeros(5, np.int32))
    assert driver.last.symbol == symbol


def test_a_kernel_with_its_own_archs_is_not_compiled_for_another_gpu(project, driver):
    driver.configure("8.9")
    with pytest.raises(rtcbuild.NoImageError, match="hopper"):
        rtcbuild.jit(project.spec).hopper(np.zeros(5, np.int32))


@pytest.mark.parametrize(("capability", "target"), [("8.6", "sm_86"), ("9.0", "sm_90"), ("19.0", "compute_12")])
def test_lookup_compiles_without_a_gpu_and_a_future_gpu_gets_ptx(project, capability, target):
    assert rtcbuild.jit(project.spec).lookup("k", capability, T="int32", cols=4).target.startswith(target)


def test_a_compile_error_is_raised_by_the_call_and_other_variants_still_run(project, driver):
    project.write("k.cu.j2", 'static_assert({{ cols }} != 8, "too wide");\n' + FILES["k.cu.j2"])
    ops = rtcbuild.jit(project.spec)
    with pytest.raises(rtcbuild.CompileError, match=r"k\.cu\.j2:1: .*too wide"):
        ops.k(np.zeros((3, 8), np.int32))
    ops.k(np.zeros((3, 4), np.int32))
    assert driver.last.symbol == "k_T_int32_cols_4_VEC_4"


def test_threads_that_call_at_once_each_get_their_variant(project, driver):
    ops, widths = rtcbuild.jit(project.spec), [4, 8, 12] * 3
    with ThreadPoolExecutor(len(widths)) as threads:
        list(threads.map(lambda cols: ops.k(np.zeros((1, cols), np.int32)), widths))
    ran = sorted((launch.block[0], launch.symbol) for launch in driver.launches)
    assert ran == [(cols, f"k_T_int32_cols_{cols}_VEC_4") for cols in sorted(widths)]


def test_a_jit_bundle_pickles(project):
    copy = pickle.loads(pickle.dumps(rtcbuild.jit(project.spec)))
    assert copy.lookup("plain", "8.0").symbol == "plain"


def test_compile_takes_its_call_from_the_source(driver):
    fill = rtcbuild.compile(FILL, "fill")
    fill(np.zeros(7, np.float32), 0.75, grid=1, block=7)
    assert (driver.last.scalar(1, "float32"), driver.last.block) == (0.75, (7, 1, 1))
    with pytest.raises(rtcbuild.ArgumentError, match="float32"):
        fill(np.zeros(7, np.float64), 0.75, grid=1, block=7)


def test_compile_takes_a_kernels_keys(driver):
    source = "namespace ns { template <class T> __global__ void copy(const T* x, T* y, int n) { *y = *x; } }"
    args = {"x": "in T[n]", "y": "out T[n]", "n": "int32"}
    copy = rtcbuild.compile(source, "ns::copy<{{ T }}>", dtypes=["float32", "int16"], args=args, launch={"size": "n"})
    y = copy(np.zeros(9, np.int16))
    assert (copy.name, y.shape, y.dtype, driver.last.scalar(2, "int32")) == ("copy", (9,), np.int16, 9)


@pytest.mark.parametrize(
    ("source", "keys", "error", "message"),
    [
        ("\n" + FILL.replace("= value", "= mistake"), {}, rtcbuild.CompileError, r"fill\.cu:2: error: .*mistake"),
        (FILL, {"budget": {"registers": 1}}, rtcbuild.CompileError, "the budget is 1"),
        (FILL, {"args": {"x": "out int32[n]", "value": "float32"}}, rtcbuild.Error, "int32"),
        (FILL, {"arg": {}}, rtcbuild.SpecError, "did you mean 'args'"),
    ],
    ids=["compile", "budget", "signature", "key"],
)
def test_compile_raises_its_errors_at_once(source, keys, error, message):
    with pytest.raises(error, match=message):
        rtcbuild.compile(source, "fill", **keys)


def test_many_compiled_kernels_hold_one_worker_between_them(cache_dir, driver):
    this = need_module("psutil").Process()
    kernels = [rtcbuild.compile(FILL.replace("= value", f"= value + {n}"), "fill") for n in range(3)]
    assert (len(kernels), len(this.children())) == (3, 1)
