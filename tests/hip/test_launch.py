"""Launches real hipRTC images against a stand-in for HIP. This shows what the driver is given, and nothing of a GPU."""

import os
import re

import numpy as np
import pytest

import rtcbuild
from rtcbuild.compilers import survey
from tests.hip.headers import hip_include_dirs, hip_runtime
from tests.support.arrays import DLPackArray, tensor_in
from tests.support.needs import gpu_capability, need
from tests.support.projects import make_project, run_python

DL_ROCM = 10
SPEC = """
    archs: [gfx942, gfx90a, sm_90, compute_90]
    kernels:
      axpy:
        source: kernels.cu
        args:
          alpha: float32
          x: in float32[n]
          y: inout float32[n]
          n: int64
        launch: {size: n}
      total:
        source: kernels.cu
        archs: [gfx942, sm_90, compute_90]
        args:
          x: in float32[n]
          partial: scratch zeroed float32[sm_count]
          sum: out zeroed float32[1]
        globals:
          weight: float32
        launch: {grid: max_active_blocks, block: 512, cooperative: true}
"""
SOURCE = """
    __constant__ float weight;
    extern "C" __global__ void axpy(float alpha, const float* x, float* y, long long n) {
      const long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
      if (i < n) y[i] += alpha * x[i];
    }
    extern "C" __global__ void total(const float* x, float* partial, float* sum) { *sum = *x * weight + *partial; }
"""


class RocmArray(DLPackArray):
    def __dlpack_device__(self):
        return DL_ROCM, self.device_index

    def __dlpack__(self, *, stream=None, max_version=None, **_):
        assert stream not in (1, 2), "DLPack forbids CUDA's numbers for the default streams on ROCm"
        capsule = self._capsule(max_version)
        tensor_in(capsule).device_type = DL_ROCM
        return capsule


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    need(any(compiler.name == "hiprtc" for compiler in survey().compilers), "needs hipRTC, in ROCM_PATH")
    return make_project(tmp_path_factory.mktemp("amd"), SPEC, {"kernels.cu": SOURCE}).build()


def expect_parameters(driver, *sizes):
    for position, size in enumerate(sizes):
        driver.call("stand_in_parameter_size", position, size)


def test_device_is_described_from_hips_answers(driver):
    header = (hip_include_dirs()[0] / "hip/hip_version.h").read_text()
    version = tuple(int(re.search(rf"define HIP_VERSION_{part} (\d+)", header)[1]) for part in ("MAJOR", "MINOR"))
    first, second = rtcbuild.Device(), rtcbuild.Device(1)
    assert (first.name, first.capability, first.sm_count) == ("AMD stand-in 0", "gfx942", 304)
    assert (first.max_shared_bytes, first.l2_bytes, first.driver_version) == (64 << 10, 4 << 20, version)
    assert (second.capability, second.sm_count, rtcbuild.Device.count()) == ("gfx90a", 104, 2)


def test_cuda_array_is_refused(driver, bundle):
    x = DLPackArray.of(driver, [1], "float32")
    with pytest.raises(rtcbuild.ArgumentError, match=r"'x' is on a CUDA device.*AMD's driver"):
        rtcbuild.load(bundle).axpy(1, x, x)


def test_launch_carries_its_arguments_to_the_gfx942_image(driver, bundle):
    ops, x, y = rtcbuild.load(bundle), *(RocmArray.of(driver, range(1000), "float32") for _ in range(2))
    expect_parameters(driver, 4, 8, 8, 8)
    ops.axpy(0.75, x, y)
    launch = driver.last
    assert (launch.symbol, launch.device, launch.stream) == ("axpy", 0, 0)
    assert (launch.grid, launch.block) == ((4, 1, 1), (256, 1, 1))
    assert (launch.scalar(0, np.float32), launch.scalar(3, np.int64)) == (0.75, 1000)
    assert (launch.pointer(1), launch.pointer(2)) == (x.address, y.address)
    plan = ops.axpy.explain(0.75, x, y)
    assert (plan.image.target, plan.image.kind, plan.occupancy) == ("gfx942", "hsaco", 1)


def test_arrays_device_runs_its_own_image_and_the_current_device_stays(driver, bundle):
    ops, x, y = rtcbuild.load(bundle), *(RocmArray.of(driver, [1], "float32", device=1) for _ in range(2))
    ops.axpy(1, x, y)
    assert driver.last.device == 1
    assert ops.axpy.explain(1, x, y).image.target == "gfx90a"
    assert rtcbuild.Device().index == 0


def test_gpu_without_an_image_is_not_given_nvidias_of_the_same_number(driver, bundle):
    with pytest.raises(rtcbuild.NoImageError, match="gfx90a"):  # HIP calls it capability 9.0.
        rtcbuild.load(bundle).total(RocmArray.of(driver, [1], "float32", device=1), weight=1)
    assert driver.launches == []


def test_cooperative_launch_with_scratch_an_output_and_a_variable(driver, bundle):
    ops, stream = rtcbuild.load(bundle), rtcbuild.Device().stream()
    expect_parameters(driver, 8, 8, 8)
    result = ops.total(rtcbuild.to_device(np.ones(5, np.float32)), weight=1.5, stream=stream)
    launch = driver.last
    assert (launch.cooperative, launch.grid, launch.stream) == (1, (304 * 4, 1, 1), stream.handle)
    assert launch.variables["any"][:4] == np.float32(1.5).tobytes()
    assert not driver.memory(launch.pointer(1), 304, np.float32).any()
    assert launch.pointer(1) in [entry.address for entry in driver.entries("free")]
    assert (result.ptr, result.numpy().tolist()) == (launch.pointer(2), [0])
    assert result.__dlpack_device__() == (DL_ROCM, 0)


def test_numpy_arrays_are_copied_in_and_back(driver, bundle):
    x, y = np.arange(3, dtype=np.float32), np.full(3, 7, np.float32)
    expect_parameters(driver, 4, 8, 8, 8)
    rtcbuild.load(bundle).axpy(2, x, y)
    assert driver.memory(driver.last.pointer(1), 3, np.float32).tolist() == [0, 1, 2]
    assert y.tolist() == [7, 7, 7]


@pytest.mark.parametrize(
    ("fitting", "too_much", "words"),
    [
        ({"shared": 65536}, {"shared": 65537}, "limit .* is 65536 bytes"),
        ({"grid": 2**22 - 1, "block": 1024}, {"grid": 2**22, "block": 1024}, "4294967296 threads in x"),
    ],
)
def test_hips_limits_are_refused_before_the_launch(driver, bundle, fitting, too_much, words):
    ops, x, y = rtcbuild.load(bundle), *(RocmArray.of(driver, [1], "float32") for _ in range(2))
    ops.axpy(1, x, y, **fitting)
    with pytest.raises(rtcbuild.LaunchError, match=words):
        ops.axpy(1, x, y, **too_much)
    assert len(driver.launches) == 1


def test_hip_runtime_that_a_framework_has_loaded_is_the_one_used(hip_library, tmp_path):
    if gpu_capability():
        pytest.skip("NVIDIA's driver is preferred where there is one")
    (tmp_path / "libamdhip64.so").symlink_to(hip_runtime())
    script = "import ctypes, sys, rtcbuild; ctypes.CDLL(sys.argv[1]); print(rtcbuild.Device().name)"
    assert run_python(script, hip_library, env={"LD_LIBRARY_PATH": tmp_path}) == "AMD stand-in 0\n"


def test_real_hip_runtime_opens_and_its_error_is_explained():
    script = """
        import rtcbuild
        try:
            rtcbuild.Device()
        except rtcbuild.DriverError as error:
            print(error)
    """
    said = run_python(script, env={"RTCBUILD_DRIVER": os.fspath(hip_runtime()), "HIP_VISIBLE_DEVICES": "-1"})
    assert re.search(r"starting the GPU driver failed with error \d+, hipError\w+ .*rocminfo", said)
