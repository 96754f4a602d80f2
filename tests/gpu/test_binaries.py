"""Code that nvcc compiled beforehand gives NumPy's results."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rtcbuild
from tests.binaries.files import CALLER, SCALE, archive, by_nvcc, device_object
from tests.support.projects import make_project

X = np.arange(-50, 50, dtype=np.float32)


@pytest.fixture
def arch(capability):
    return f"sm_{capability[0]}{capability[1]}"


@pytest.fixture(params=["-cubin", "-ptx", "-fatbin"])
def ops(request, tmp_path, arch):
    spec = f"""
kernels:
  scale:
    binary: k.bin{SCALE}
  mixed:
    binary: k.bin
    args: {{y: "out float32[1]", c: int8, s: int16, four: struct, d: float64}}
    globals: {{table: "in float32[4]"}}
    launch: {{grid: 1, block: 1}}
  fill:
    binary: k.bin
    entry: ops::fill<double>
"""
    return rtcbuild.load(make_project(tmp_path, spec, {"k.bin": by_nvcc(f"{request.param} -arch={arch}")[0]}).build())


def test_binary_runs(ops):
    assert_array_equal(ops.scale(X, 0.5), X * 0.5)
    four, table = np.float32([0, 20, 0, 0]).tobytes(), np.float32([0, 0, 300, 0])
    assert ops.mixed(c=2, s=2, four=four, d=1.5, table=table).tolist() == [321.5]
    y = np.zeros(4)
    ops.fill(y, 0.1, 3, grid=1, block=4)
    assert y.tolist() == [0.1, 0.1, 0.1, 0]


@pytest.mark.parametrize("kind", ["object", "archive", "lto"])
def test_linked_object_runs(tmp_path, arch, kind):
    lto = f"-gencode=arch={arch.replace('sm', 'compute')},code={arch.replace('sm', 'lto')}"
    data = device_object(lto if kind == "lto" else f"-arch={arch}")
    spec = f"archs: [{arch}]\nkernels:\n  k: {{source: k.cu, link: [lib.bin]}}\n"
    project = make_project(tmp_path, spec, {"k.cu": CALLER, "lib.bin": archive(data) if kind == "archive" else data})
    x = X.astype(np.int32)
    rtcbuild.load(project.build()).k(x, grid=1, block=len(x))
    assert_array_equal(x, 3 * X)
