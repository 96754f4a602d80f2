"""Runs the real handler under XLA's CPU, against the stand-in driver.

JAX starts threads with its first backend, and a process that has those cannot fork. So every test here takes `driver`,
which runs it in a child, and this process only imports JAX.
"""

import ctypes
import os
from pathlib import Path

import pytest

import rtcbuild
from tests.support.needs import need_module
from tests.support.projects import REPOSITORY, run, succeeded
from tests.xla.checks import SPEC
from tests.xla.played import play


@pytest.fixture(scope="session")
def jax():
    need_module("jax")
    need_module("rtcbuild.jax")
    return need_module("jax")


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    return rtcbuild.build(SPEC, output=tmp_path_factory.mktemp("xla") / "xla_tests.rtcb")


@pytest.fixture(scope="session")
def as_gpu_library(jax, tmp_path_factory):
    library = tmp_path_factory.mktemp("as-gpu") / "as_gpu.so"
    folders = ["-isystem", jax.ffi.include_dir(), "-I", REPOSITORY / "src" / "rtcbuild" / "runtime" / "native"]
    flags = ["-std=gnu11", "-Wall", "-Werror", "-shared", "-fPIC", *folders]
    succeeded(run(os.environ.get("CC", "cc"), *flags, Path(__file__).with_name("as_gpu.c"), "-o", library))
    return library


@pytest.fixture
def on_cpu(jax, bundle, driver):
    """A function that gives the registered bundle in a JAX with two devices, neither of them a GPU."""

    def start():
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_num_cpu_devices", 2)
        return rtcbuild.jax.register(rtcbuild.load(bundle))

    return start


@pytest.fixture
def as_gpu(jax, as_gpu_library, on_cpu, driver):
    """The same, but the two devices are the stand-in's, which plays the kernels. Nothing needs undoing in a child."""

    def start(*capabilities, plans=True):
        driver.configure(*capabilities or ("9.0", "9.0"))
        driver.on_launch(play)
        library, register = ctypes.CDLL(str(as_gpu_library)), jax.ffi.register_ffi_target
        address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )

        def register_as_gpu(name, capsule, platform):
            ctypes.c_void_p.in_dll(library, "handler").value = address_in(capsule, None)
            register(name, jax.ffi.pycapsule(library.handle_as_gpu), platform=platform)

        jax.ffi.register_ffi_target = register_as_gpu
        if plans:
            rtcbuild.jax.planning.kinds_of_gpu = lambda: [0]
        start.library = library
        return on_cpu()

    return start
