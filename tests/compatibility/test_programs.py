"""What version 0.1.0 wrote into users' programs still works. Never edit written_by_0_1."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest

import rtcbuild
from rtcbuild.export.c import write_c
from tests.support.projects import run, succeeded

WRITTEN = Path(__file__).with_name("written_by_0_1")
FROZEN = Path(__file__).with_name("format_1") / "frozen.rtcb"
MAIN = """
int main(void) {
  const rtcbuild_array x = rtcbuild_matrix((void *)4096, RTCBUILD_FLOAT32, 3, 8);
  return frozen_scale(x, x, FROZEN_SCALE_OP_ADD, NULL, &(frozen_scale_options){.BLOCK = 128});
}
"""


def expected(capability):
    return rtcbuild.load(FROZEN).lookup("scale", capability, T="float32", op="add", BLOCK=128)


def test_typed_module_imports_and_launches(driver):
    runpy.run_path(WRITTEN / "frozen_ops.py")["scale"](np.zeros((3, 8), "float32"), op="add", BLOCK=128)
    assert driver.last.ran(expected("9.0"))


def test_pickled_bundle_and_kernel_open(driver):
    driver.configure("8.6")
    ops, pinned = pickle.loads((WRITTEN / "held.pickle").read_bytes())
    pinned(np.zeros((3, 8), "float32"), BLOCK=128)
    assert "scale" in ops and driver.last.ran(expected("8.6"))


@pytest.mark.parametrize("with_runtime", [False, True], ids=["alone", "beside a later header"])
def test_program_compiled_against_the_header_links_with_a_new_export(driver, tmp_path, with_runtime):
    later = f'#include "{Path(rtcbuild.__file__).with_name("core")}/rtcbuild.h"\n' * with_runtime
    (tmp_path / "main.c").write_text(f'#include "{WRITTEN}/frozen.h"\n{later}{MAIN}')
    succeeded(run("gcc", "-Wall", "-Werror", "main.c", write_c(FROZEN, tmp_path)[1], "-pthread", "-ldl", cwd=tmp_path))
    succeeded(run("./a.out", cwd=tmp_path))
    assert driver.last.ran(expected("9.0"))
