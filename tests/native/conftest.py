"""The launcher's core as a library, optimised as in the extension."""

import ctypes

import pytest

from tests.native.harness import HERE, compile_with_core
from tests.support.projects import REPOSITORY


@pytest.fixture(scope="package")
def core(tmp_path_factory):
    flags = ["-O2", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-I", REPOSITORY / "src/rtcbuild/include"]
    library = ctypes.CDLL(
        str(compile_with_core(tmp_path_factory.mktemp("core") / "core.so", [HERE / "probe.cpp"], *flags))
    )
    library.probe_evaluate.restype = ctypes.c_char_p
    library.probe_divide.restype = ctypes.c_int64
    return library
