"""Float expressions, `like`, `defaults`, `constants` and the test of a `backward`, on a GPU."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rtcbuild
from tests.checking.backward.actor import assert_found
from tests.support.projects import REPOSITORY, Project, make_project

SOURCE = """
#include <rtcbuild/layout.cuh>
struct Traits { enum { kThreads = 96, kSharedBytes = kThreads * sizeof(float) }; };
template <bool NEGATE>
__global__ void scaled(const float* x, float* y, rtcbuild::Layout lx, rtcbuild::Layout ly, float scale) {
  extern __shared__ float staged[];
  const long long i = blockIdx.x * (long long)Traits::kThreads + threadIdx.x;
  if (i >= lx.size) return;
  staged[threadIdx.x] = x[lx.offset(i)] * scale;
  y[ly.offset(i)] = NEGATE ? -staged[threadIdx.x] : staged[threadIdx.x];
}
"""
SPEC = """
name: keys
archs: [native]
kernels:
  scaled:
    source: k.cu
    entry: scaled<{{ negate }}>
    params: {negate: [true, false]}
    defaults: {negate: false}
    constants: {THREADS: "Traits::kThreads", SMEM: "Traits::kSharedBytes"}
    args:
      x: in strided float32[n, c, h, w]
      y: {type: "out strided float32[n, c, h, w]", like: x}
      lx: layout := x
      ly: layout := y
      scale: float32 := 1 / sqrt(c)
    launch: {grid: "cdiv(n * c * h * w, THREADS)", block: THREADS, shared: SMEM}
"""
ROWS = np.random.default_rng(0).standard_normal((2, 5, 7, 3), np.float32)
TO_CHANNELS_LAST = (0, 3, 1, 2)
EXPECTED = ROWS.transpose(TO_CHANNELS_LAST) / np.sqrt(3)
STRIDES = (105, 1, 21, 3)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return make_project(tmp_path_factory.mktemp("keys"), SPEC, {"k.cu": SOURCE}).build()


def test_numpy_and_device_arrays(ops):
    y = ops.scaled(ROWS.transpose(TO_CHANNELS_LAST), negate=True)
    assert y.strides == tuple(4 * stride for stride in STRIDES)
    assert_allclose(y, -EXPECTED, rtol=1e-6)
    y = ops.scaled(rtcbuild.to_device(ROWS).view(EXPECTED.shape, STRIDES))
    assert y.strides == STRIDES
    assert_allclose(y.numpy(), EXPECTED, rtol=1e-6)


def test_cupy(ops, cupy):
    y = ops.scaled(cupy.asarray(ROWS).transpose(TO_CHANNELS_LAST))
    assert y.strides == tuple(4 * stride for stride in STRIDES)
    assert_allclose(y.get(), EXPECTED, rtol=1e-6)


def test_torch_eagerly_and_compiled(ops, torch):
    from rtcbuild.torch import register

    operator, x = register(ops).scaled, torch.from_numpy(ROWS).cuda().permute(TO_CHANNELS_LAST)
    for y in (ops.scaled(x), operator(x), torch.compile(lambda x: operator(x) * 1, fullgraph=True)(x)):
        assert y.is_contiguous(memory_format=torch.channels_last) and not y.is_contiguous()
        assert_allclose(y.cpu().numpy(), EXPECTED, rtol=1e-6)
    torch.library.opcheck(operator.default, (x,))


def test_planted_mistakes_in_a_backward_are_found(tmp_path):
    folder = shutil.copytree(REPOSITORY / "tests/checking/backward", tmp_path / "backward")
    process = Project(folder).cli("test", "--junit", "report.xml", "--arch", "native")
    assert process.returncode == 1, process.stderr
    assert_found(folder / "report.xml")
