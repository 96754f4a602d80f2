"""Gives a test each installed compiler in turn. RTCBUILD_CUDA narrows NVRTC to one major version."""

import functools

import pytest

from tests.compilers.support import NVRTC, compile_source, installed


@pytest.fixture(params=NVRTC)
def nvrtc(request):
    return installed(request.param)


@pytest.fixture(params=[*NVRTC, "nvcc"])
def cuda(request):
    """Each of NVIDIA's compilers."""
    return installed(request.param)


@pytest.fixture(params=[*NVRTC, "nvcc", "hiprtc"])
def compiler(request):
    return installed(request.param)


@pytest.fixture(params=[NVRTC[0], "hiprtc"])
def front_end(request):
    """NVIDIA's and Clang's. For long tables of cases: nvcc has NVRTC's, and takes ten times as long to start."""
    return installed(request.param)


@pytest.fixture
def any_nvrtc():
    return installed("nvrtc")


@pytest.fixture
def nvcc():
    return installed("nvcc")


@pytest.fixture
def hiprtc():
    return installed("hiprtc")


@pytest.fixture
def build(tmp_path):
    """Compile in the test's folder."""
    return functools.partial(compile_source, tmp_path)
