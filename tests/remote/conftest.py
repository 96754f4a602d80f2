"""A project whose jobs depend on files in every way that a copy could get wrong, and its local build."""

import pytest

from rtcbuild.builder.seams import Listener
from tests.support.projects import make_project

SPEC = """
    name: ops
    archs: [sm_80, compute_80]
    include_dirs: [include, ../common]
    kernels:
      scale:
        template: src/scale.cu.j2
        params: {FACTOR: [1, 2, 3, 4, 5, 6]}
        args:
          x: inout float32[n]
          n: int32
        launch: {size: n}
      linked:
        source: src/linked.cu
        link: [src/twice.cu]
        archs: [sm_80]
"""
FILES = {
    "src/scale.cu.j2": """
        #include "beside.h"
        #include <outside.h>
        #include <alias/once.h>
        #include <alias/../above.h>
        #include "../deep/real/once.h"
        #include "../empty/../größe.h"
        extern "C" __global__ void {{ symbol }}(float* x, int n) {
          const int i = blockIdx.x * blockDim.x + threadIdx.x;
          if (i < n) x[i] = x[i] * {{ FACTOR }} + BESIDE + OUTSIDE + once() + ABOVE + SIZE + sizeof(__FILE__);
        }
    """,
    "src/beside.h": "#define BESIDE 1\n",
    "../common/outside.h": "#define OUTSIDE sizeof(__FILE__)\n",
    "deep/real/once.h": "#pragma once\n__device__ inline int once() { return 4; }\n",
    "deep/above.h": "#define ABOVE 8\n",
    "include/above.h": "#error `alias/..` is deep, and not include\n",
    "empty/.keep": "",
    "größe.h": "#define SIZE 16\n",
    "src/linked.cu": '__device__ int twice(int);\nextern "C" __global__ void linked(int* x) { *x = twice(*x); }\n',
    "src/twice.cu": "__device__ int twice(int x) { return 2 * x; }\n",
}
IMAGES = 13


def write_project(folder):
    project = make_project(folder / "my project", SPEC, FILES)
    (project.root / "include/alias").symlink_to(project.root / "deep/real")
    return project


def tiny_project(folder, body="*x = 1;", head="", settings=""):
    spec = f"archs: [sm_80]\n{settings}\nkernels:\n  one:\n    source: one.cu\n"
    return make_project(folder, spec, {"one.cu": f'{head}\nextern "C" __global__ void one(int* x) {{ {body} }}\n'})


class Warnings(Listener):
    def __init__(self):
        self.texts = []

    def warning(self, text):
        if "PTX" not in text:  # The advice to add a PTX target.
            self.texts.append(text)


@pytest.fixture(scope="package")
def project(tmp_path_factory):
    return write_project(tmp_path_factory.mktemp("remote"))


@pytest.fixture(scope="package")
def warm_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("warm-cache")


@pytest.fixture(scope="package")
def local_bytes(project, warm_cache):
    return project.build(cache_dir=warm_cache).read_bytes()
