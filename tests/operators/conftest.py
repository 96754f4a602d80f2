"""Lets the stand-in driver take tensors on the CPU for its own, so that operators run through the real launcher."""

import pytest

import rtcbuild
from tests.operators import calls
from tests.support.needs import need_module
from tests.support.tensors import adopt_cpu_tensors as adopt


@pytest.fixture(scope="session")
def torch():
    torch = need_module("torch")
    need_module("torch._dynamo")  # Once, and not in each forked test.
    need_module("rtcbuild.torch")
    return torch


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    return rtcbuild.build(calls.SPEC, output=tmp_path_factory.mktemp("operators") / "operators.rtcb")


@pytest.fixture
def adopt_cpu_tensors(torch, driver):
    """A function for a test to call first. The test runs in a child, so nothing needs undoing."""

    return lambda: adopt(torch)
