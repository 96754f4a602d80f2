"""Builds a project of one kernel, `k`, whose files are given as bytes."""

import functools

import pytest

import rtcbuild
from tests.binaries.files import KERNELS
from tests.compilers.support import compile_source, installed
from tests.support.projects import make_project


@pytest.fixture
def project(tmp_path):
    def project(keys, files, top=""):
        lines = "".join(f"    {line.strip()}\n" for line in keys.splitlines())
        return make_project(tmp_path, f"name: ops\n{top}\nkernels:\n  k:\n{lines}", files)

    return project


@pytest.fixture
def build(project):
    return lambda *arguments, **more: rtcbuild.load(project(*arguments, **more).build(jobs=1))


@pytest.fixture(scope="session")
def hsaco(tmp_path_factory):
    compile_here = functools.partial(compile_source, tmp_path_factory.mktemp("hsaco"))
    return compile_here(installed("hiprtc"), KERNELS, "scale", target="gfx942").code
