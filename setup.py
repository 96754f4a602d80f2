"""Declares the launcher extension. Everything else is in pyproject.toml."""

import shlex
import subprocess
import sys
import sysconfig
from glob import glob
from os import environ

from setuptools import Extension, setup

FOLDERS = ("src/rtcbuild/core", "src/rtcbuild/runtime/native")
OPTIMIZE = ["-O3", "-flto", "-fno-plt"]  # A launch is many small calls, between files and into Python.

launcher = Extension(
    "rtcbuild.runtime._launcher",
    sources=sorted(path for folder in FOLDERS for path in glob(f"{folder}/*.c")),
    depends=sorted(path for folder in FOLDERS for path in glob(f"{folder}/*.h")),
    define_macros=[("Py_LIMITED_API", "0x030A0000")],
    py_limited_api=True,
    extra_compile_args=["-std=c11", "-g0", "-fvisibility=hidden", *OPTIMIZE],
    extra_link_args=OPTIMIZE,
    libraries=["dl", "pthread"],
)


def can_compile() -> bool:
    compiler = shlex.split(environ.get("CC") or sysconfig.get_config_var("CC") or "cc")
    flags = [*shlex.split(environ.get("CFLAGS", "")), "-E", "-I", sysconfig.get_path("include"), "-x", "c", "-"]
    try:
        return not subprocess.run([*compiler, *flags], input=b"#include <Python.h>", capture_output=True).returncode
    except OSError:
        return False


options = {
    "build": {"build_base": ".packaging"},  # build/ is where bundles go.
    "bdist_wheel": {"py_limited_api": "cp310"},
}
# Building and inspecting bundles need no launcher, so neither needs a C compiler. Where there is one, a launcher that
# does not compile fails the install.
if "sdist" not in sys.argv and not can_compile():
    sys.stderr.write("warning: without a C compiler and Python's headers, rtcbuild can build bundles but not launch\n")
    launcher.optional = True
    options["egg_info"] = {"tag_build": "+no.c.compiler.cannot.launch"}  # pip hides warnings, but shows the version.

setup(ext_modules=[launcher], options=options)
