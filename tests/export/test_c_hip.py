"""Exported C picks AMD images by the GPU's name. It runs against the stand-in for HIP."""

import ctypes

import numpy as np

from rtcbuild.export.c import write_c
from tests.export.test_c_files import STRICT
from tests.hip.conftest import driver, hip_library  # noqa: F401
from tests.hip.test_launch import bundle, expect_parameters  # noqa: F401
from tests.support.projects import run, succeeded

CALLS = """
#include "ops.h"
#define AT(i) rtcbuild_vector(memory + i, RTCBUILD_FLOAT32, 1)
int axpy(float *memory, int device) {
  return ops_axpy(0.75, AT(0), AT(1), NULL, &(ops_axpy_options){.device = rtcbuild_int(device)});
}
const char *total(float *memory) {
  return ops_total(AT(0), 1, AT(1), NULL, &(ops_total_options){.device = rtcbuild_int(1)}) ? ops_error() : "";
}
"""


def test_each_gpu_gets_the_image_of_its_name_or_none(driver, bundle, tmp_path):  # noqa: F811
    (tmp_path / "calls.c").write_text(CALLS)
    _, source = write_c(bundle, tmp_path, "ops")
    succeeded(run("gcc", *STRICT, "-shared", "-fPIC", "calls.c", source, "-o", "calls.so", cwd=tmp_path))
    library, memory = ctypes.CDLL(str(tmp_path / "calls.so")), ctypes.c_void_p(driver.allocate(8))
    expect_parameters(driver, 4, 8, 8, 8)
    for device in (0, 1):  # A gfx942 and a gfx90a. The stand-in loads no other GPU's image.
        assert library.axpy(memory, device) == 0
        assert (driver.last.device, driver.last.scalar(0, np.float32)) == (device, 0.75)
    library.total.restype = ctypes.c_char_p
    lines = {line.strip() for line in library.total(memory).decode().splitlines()}
    # HIP calls this GPU capability 9.0.
    assert {"sm_90: runs only on NVIDIA GPUs", "gfx942: runs only on gfx942"} < lines
    assert "Add gfx90a to `archs` and build again" in lines
