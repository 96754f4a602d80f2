"""Compiles the exported runtime, and small C programs against it."""

import shutil

import rtcbuild
from tests.export.test_c_files import STRICT
from tests.support.needs import need
from tests.support.projects import EXAMPLES, run, run_cli, succeeded

PRELUDE = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "rtcbuild.h"
#define COUNT(array) (sizeof(array) / sizeof *(array))
/* Prints a status, and its message on one line. */
#define SAY(call) do { const int status = (call); printf("%d ", status); \
    for (const char *c = status ? rtcbuild_error() : ""; *c; c++) { \
      putchar(*c == '\n' ? '|' : *c); } puts(""); } while (0)
"""


class Runtime:
    def __init__(self, folder):
        self.folder = folder
        succeeded(run_cli("export", "--runtime", folder))
        succeeded(run("gcc", "-std=c11", "-O1", *STRICT, "-c", "rtcbuild.c", cwd=folder))

    def program(self, body, name="main", compiler=("gcc", "-std=c11")):
        source = self.folder / f"{name}.{'c' if compiler[0] == 'gcc' else 'cpp'}"
        source.write_text(f"{PRELUDE}int main(int argc, char **argv) {{\n(void)argc;\n{body}\nreturn 0;\n}}\n")
        succeeded(run(*compiler, *STRICT, source, "rtcbuild.o", "-ldl", "-o", name, cwd=self.folder))
        return self.folder / name


def run_example(folder, capability):
    """Build the example as its comment says, and return its bundle and what it prints."""
    need(shutil.which("nvcc"), "needs nvcc")
    bundle = rtcbuild.build(EXAMPLES / "01_first/kernels.yaml", output=folder / "first.rtcb", kernel=["binary", "fill"])
    succeeded(run_cli("export", "--runtime", folder))
    sources = [EXAMPLES / "13_loading_in_c/main.c", folder / "rtcbuild.c"]
    succeeded(run("nvcc", "-I", folder, *sources, "-o", folder / "serve"))
    return rtcbuild.load(bundle), succeeded(run(folder / "serve", bundle, capability))
