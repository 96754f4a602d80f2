"""Lets the stand-in driver take tensors on the CPU for its own, so that operators run through the real launcher."""

import pytest

from rtcbuild.runtime import dtypes
from rtcbuild.runtime.libraries import Library
from tests.support.needs import need_module


@pytest.fixture(scope="session")
def torch():
    torch = need_module("torch")
    need_module("torch._dynamo")  # Once, and not in each forked test.
    need_module("rtcbuild.torch")
    return torch


@pytest.fixture
def adopt_cpu_tensors(torch, driver):
    """A function for a test to call first. The test runs in a child, so nothing needs undoing."""

    class CpuTensors(Library):
        def describe(self, tensor):
            assert not (tensor.requires_grad and torch.is_grad_enabled()), "the launcher refuses this on a GPU"
            return tensor.data_ptr(), self.dtype_code(tensor.dtype), 0, False, tuple(tensor.shape), tensor.stride()

        def allocate(self, like, request):
            return torch.zeros(request[0], dtype=getattr(torch, dtypes.NAMES[request[1]]))

    def adopt():
        torch.set_num_threads(1)  # The parent's threads are gone.
        torch.Tensor._rtcbuild_library = CpuTensors()

    return adopt
