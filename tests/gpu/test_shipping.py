"""The example app's wheel runs where it is installed, and `doctor` sees the real machine."""

import os
import sys

import pytest

from tests.shipping.apps import BARE, build_wheel, copy_app, install
from tests.support.projects import run, run_cli, succeeded

TRAIN = """
import torch
from gated.torch import swiglu

x = torch.randn(3, 5, 200, device="cuda", requires_grad=True)
gate, up = x.chunk(2, -1)
found, expected = swiglu(x), torch.nn.functional.silu(gate) * up
torch.testing.assert_close(found, expected)
torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (found, expected)))
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shipping")
    return install(build_wheel(copy_app(folder)), folder / "env")


@pytest.fixture(scope="module")
def package(python):
    return next(python.parents[1].glob("lib/python*/site-packages/gated"))


def test_installed_wheel_agrees_with_numpy_with_no_compiler_at_hand(python):
    assert succeeded(run(python, "-B", "-m", "gated", env=BARE)) == "swiglu agrees with NumPy\n"


def test_its_operator_has_torchs_gradient(package, torch, tmp_path):
    (tmp_path / "gated").symlink_to(package)
    succeeded(run(sys.executable, "-B", "-c", TRAIN, env={"PYTHONPATH": f"{tmp_path}:{os.environ['PYTHONPATH']}"}))


def test_doctor_finds_the_driver_the_gpu_and_its_image(package, capability):
    report = succeeded(run_cli("doctor", package / "ops.rtcb"))
    assert "libcuda.so" in report.partition("found: /")[2].partition("\n")[0]
    assert "capability {}.{}".format(*capability) in report
    assert " cubin" in report.partition("on GPU 0")[2]
