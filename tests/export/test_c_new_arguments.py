"""Exported C, the typed module and the operators take arrays of structs, handles and the narrowest floats."""

import ctypes
import struct

import pytest

import rtcbuild
from rtcbuild.export.c import write_c
from rtcbuild.export.python import write_module
from tests.export.test_c_files import STRICT
from tests.launch.test_new_arguments import SOURCE, SPEC
from tests.support.needs import need_module
from tests.support.projects import make_project, run, run_python, succeeded

CALLS = """
#include "ops.h"
typedef struct { float at[3], mass; double charge; char name[3]; } particle;
const char *move(particle *memory, int64_t size) {
  return ops_move(rtcbuild_matrix(memory, RTCBUILD_UINT8, 2, size),
                  rtcbuild_matrix(memory + 2, RTCBUILD_UINT8, 2, size), RTCBUILD_FLOAT32, NULL, NULL)
             ? ops_error() : "";
}
int touch(void *memory) { return ops_touch(7, (uintptr_t)memory, UINT64_MAX, NULL, NULL); }
int narrow(char *memory) {
  return ops_narrow(rtcbuild_vector(memory, RTCBUILD_FLOAT4_E2M1FN_X2, 4),
                    rtcbuild_vector(memory + 4, RTCBUILD_FLOAT4_E2M1FN_X2, 4), NULL,
                    &(ops_narrow_options){.scale = rtcbuild_real(8)});
}
"""


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return make_project(tmp_path_factory.mktemp("arguments"), SPEC, {"k.cu": SOURCE}).build()


@pytest.fixture(scope="module")
def torch():
    need_module("rtcbuild.torch")
    return need_module("torch")


def test_exported_c_passes_them(driver, bundle, tmp_path):
    (tmp_path / "calls.c").write_text(CALLS)
    _, source = write_c(bundle, tmp_path, "ops")
    succeeded(run("gcc", *STRICT, "-shared", "-fPIC", "calls.c", source, "-o", "calls.so", cwd=tmp_path))
    library, memory = ctypes.CDLL(str(tmp_path / "calls.so")), ctypes.c_void_p(driver.allocate(128))
    library.move.restype = ctypes.c_char_p
    assert library.move(memory, ctypes.c_int64(32)) == b""
    assert driver.last.parameters == tuple(map(struct.pack, "QQi", (memory.value, memory.value + 64, 2)))
    assert b"sizeof(p) is 32" in library.move(memory, ctypes.c_int64(24))
    assert library.touch(memory) == 0
    assert driver.last.parameters == tuple(struct.pack("Q", word) for word in (7, memory.value, 2**64 - 1))
    assert (library.narrow(memory), driver.last.parameters[2]) == (0, bytes([127 + 3]))


def test_typed_module_states_them(bundle):
    write_module(bundle, bundle.with_name("typed_ops.py"))
    text = bundle.with_name("typed_ops.py").read_text()
    assert "texture: _t.Integer," in text and "p: _t.Like," in text
    printed = run_python("import typed_ops; print(typed_ops.touch.__doc__)", cwd=bundle.parent)
    assert printed.startswith("touch(texture: handle, address: handle, word: handle)")


@pytest.mark.parametrize("route", ["load", "jit"])
def test_operators_are_traced_with_them(torch, bundle, route):
    source = rtcbuild.load(bundle) if route == "load" else rtcbuild.jit(bundle.parents[1] / "kernels.yaml")
    ops = rtcbuild.torch.register(source, f"new_arguments_{route}")
    assert ops.move(torch.empty(3, 2, 32, dtype=torch.uint8, device="meta"), T=torch.int32).shape == (3, 2, 32)
    assert "SymInt texture, SymInt address" in str(ops.touch.default._schema)
    for name in ("float8_e8m0fnu", "float4_e2m1fn_x2"):
        if dtype := getattr(torch, name, None):
            assert ops.narrow(torch.empty(4, dtype=dtype, device="meta")).dtype == dtype
    with torch._subclasses.FakeTensorMode():
        assert ops.fresh(torch.empty(4)).device.type == "cuda"
