"""Skips this folder without Triton, which the tests' own process never imports."""

import importlib.util

import pytest

from tests.launch.conftest import library, refused, zeros  # noqa: F401
from tests.support.needs import need


@pytest.fixture(scope="package", autouse=True)
def has_triton():
    need(importlib.util.find_spec("triton"), "needs the Python package triton")
