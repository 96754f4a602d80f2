"""Declares the launcher extension. Everything else is in pyproject.toml."""

from glob import glob

from setuptools import Extension, setup

NATIVE = "src/rtcbuild/runtime/native"
OPTIMIZE = ["-O3", "-flto", "-fno-plt"]  # A launch is many small calls, between files and into Python.

launcher = Extension(
    "rtcbuild.runtime._launcher",
    sources=sorted(glob(f"{NATIVE}/*.c")),
    depends=sorted(glob(f"{NATIVE}/*.h")),
    define_macros=[("Py_LIMITED_API", "0x030A0000")],
    py_limited_api=True,
    extra_compile_args=["-std=c11", "-g0", "-fvisibility=hidden", *OPTIMIZE],
    extra_link_args=OPTIMIZE,
    libraries=["dl", "pthread"],
    optional=True,  # Building and inspecting bundles need no launcher, so neither needs a C compiler.
)

setup(
    ext_modules=[launcher],
    options={
        "build": {"build_base": ".packaging"},  # build/ is where bundles go.
        "bdist_wheel": {"py_limited_api": "cp310"},
    },
)
