"""Puts the HIP stand-in in place of the CUDA one."""

from pathlib import Path

import pytest

from tests.hip.headers import HIP_FLAGS, hip_include_dirs
from tests.support.driver import Driver
from tests.support.projects import run, succeeded


@pytest.fixture(scope="package")
def hip_library(tmp_path_factory):
    library = tmp_path_factory.mktemp("hip") / "hip.so"
    flags = ["-Wall", "-Werror", "-shared", "-fPIC", "-Wl,-Bsymbolic,-soname,libamdhip64.so.6", *HIP_FLAGS]
    source = Path(__file__).with_name("stand_in.c")
    succeeded(run("gcc", *flags, "-isystem", hip_include_dirs()[0], source, "-o", library))
    return library


@pytest.fixture
def driver(hip_library, tmp_path):
    return Driver(hip_library, tmp_path / "log.jsonl")
