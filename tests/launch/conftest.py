"""Builds each module's SPEC and SOURCE, and gives its tests arrays and a check of refusals.

The stand-in driver runs no GPU code, so the kernels here are mostly empty: the tests look at what they are given.
"""

import contextlib
import re

import numpy as np
import pytest

import rtcbuild
from tests.support.arrays import exchange_library
from tests.support.projects import make_project


@pytest.fixture(scope="module")
def project(request, tmp_path_factory):
    return make_project(tmp_path_factory.mktemp("launch"), request.module.SPEC, {"k.cu": request.module.SOURCE})


@pytest.fixture(scope="module")
def bundle(project):
    return project.build()


@pytest.fixture
def ops(bundle):
    with rtcbuild.load(bundle) as ops:
        yield ops


@pytest.fixture
def library(driver):
    """An array class that presents itself as torch's does."""
    return exchange_library(driver)


@pytest.fixture
def zeros(driver, library):
    """Makes an array on the stand-in's device."""
    return lambda shape, dtype="float32", device=0: library.of(driver, np.zeros(shape, dtype), device=device)


@pytest.fixture
def refused(driver):
    """Expects an error that says all of `words`, before anything is launched or written."""

    @contextlib.contextmanager
    def expect(*words, error=rtcbuild.ArgumentError):
        before = len(driver.entries("launch", "memset"))
        with pytest.raises(error) as caught:
            yield caught
        message = re.sub(r"(?<=\d),(?=\d\d\d)", "", str(caught.value))
        assert [word for word in words if str(word) not in message] == [], message
        assert len(driver.entries("launch", "memset")) == before

    return expect
