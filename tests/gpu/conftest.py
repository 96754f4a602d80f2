"""Skips this folder without a GPU, and builds the kernels that its tests share."""

import os
from pathlib import Path

import pytest

import rtcbuild
from tests.support.needs import need_gpu


@pytest.fixture(scope="package", autouse=True)
def capability():
    return need_gpu()


@pytest.fixture(scope="package")
def bundle(capability, tmp_path_factory):
    spec = Path(__file__).with_name("project") / "kernels.yaml"
    return rtcbuild.build(spec, output=tmp_path_factory.mktemp("gpu") / "gpu_tests.rtcb")


@pytest.fixture
def ops(bundle):
    """A bundle of which nothing is loaded yet."""
    with rtcbuild.load(bundle) as ops:
        yield ops


@pytest.fixture(scope="package")
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA build of torch")
    return torch


@pytest.fixture(scope="package")
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture(scope="package")
def jax():
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Or it takes most of the GPU's memory.
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("needs a CUDA build of JAX")
    return jax
