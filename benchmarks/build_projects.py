"""The kernel matrices that build.py times."""

import json

from rtcbuild.plan import plan
from rtcbuild.render import Renderer
from rtcbuild.spec import read_spec

TARGETS = ["sm_80", "sm_90", "sm_100"]
DTYPES = ["float16", "bfloat16", "float32"]
ARGS = {"x": "in T[n]", "y": "out T[n]", "n": "int32"}

SMALL = """\
extern "C" __global__ void {{ symbol }}(const {{ T }}* x, {{ T }}* y, int n) {
  const int first = blockIdx.x * {{ BLOCK * ITEMS }} + threadIdx.x;
#pragma unroll
  for (int k = 0; k < {{ ITEMS }}; ++k) {
    const int i = first + k * {{ BLOCK }};
    if (i < n) y[i] = {{ T }}(fmaxf({{ SCALE }} * float(x[i]) + 1, 0));
  }
}
"""
CUB = """\
#include <cub/block/block_load.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

extern "C" __global__ void {{ symbol }}(const {{ T }}* x, {{ T }}* y, int n) {
  using Load = cub::BlockLoad<float, {{ BLOCK }}, {{ ITEMS }}, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Scan = cub::BlockScan<float, {{ BLOCK }}>;
  __shared__ union { Load::TempStorage load; Scan::TempStorage scan; } shared;
  const int first = blockIdx.x * {{ BLOCK * ITEMS }};
  float items[{{ ITEMS }}];
  Load(shared.load).Load(x + first, items, n - first, 0.0f);
  __syncthreads();
  Scan(shared.scan).InclusiveSum(items, items);
  cub::StoreDirectBlocked(threadIdx.x, y + first, items, n - first);
}
"""
# A softmax of each block's elements, held in registers.
SOFTMAX = """\
extern "C" __global__ void {{ symbol }}(const {{ T }}* x, {{ T }}* y, int n) {
  __shared__ float parts[2][{{ BLOCK // 32 }}];
  const int first = blockIdx.x * {{ BLOCK * ITEMS }} + threadIdx.x;
  float held[{{ ITEMS }}], top = -1e30f, sum = 0;
#pragma unroll
  for (int k = 0; k < {{ ITEMS }}; ++k) {
    const int i = first + k * {{ BLOCK }};
    held[k] = i < n ? {{ SCALE }} * float(x[i]) : -1e30f;
    top = fmaxf(top, held[k]);
  }
  for (int lane = 16; lane; lane /= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, lane));
  parts[0][threadIdx.x / 32] = top;
  __syncthreads();
  for (float part : parts[0]) top = fmaxf(top, part);
#pragma unroll
  for (float& value : held) sum += value = expf(value - top);
  for (int lane = 16; lane; lane /= 2) sum += __shfl_xor_sync(~0u, sum, lane);
  parts[1][threadIdx.x / 32] = sum;
  __syncthreads();
  sum = 0;
  for (float part : parts[1]) sum += part;
#pragma unroll
  for (int k = 0; k < {{ ITEMS }}; ++k) {
    const int i = first + k * {{ BLOCK }};
    if (i < n) y[i] = {{ T }}(held[k] / sum);
  }
}
"""


def matrix(folder, template, images):
    """Write one kernel of 72 or 288 images for 3 targets, and return its spec."""
    items = range(1, images // 36 + 1)
    return _write(folder, template, TARGETS, {"k": _kernel(DTYPES, [64, 128, 256, 512], [2 * n for n in items])})


def library(folder, template, images):
    """Write kernels of 25 variants for 4 targets each, and return their spec."""
    blocks, items = [64, 128, 256, 512, 1024], [4, 8, 12, 16, 20]
    kernels = {f"k{n}": _kernel([DTYPES[n % 3]], blocks, items, scale=n + 2) for n in range(images // 100)}
    return _write(folder, template, [*TARGETS, "compute_80"], kernels)


def sources(spec_path):
    """Return each target's rendered sources, one for each variant."""
    spec = read_spec(spec_path)
    renderer = Renderer(spec)
    by_target = {}
    for variant in plan(spec):
        for target in variant.targets:
            by_target.setdefault(target.name, []).append(renderer.render(variant, target).source)
    return by_target


def _kernel(dtypes, blocks, items, scale=2):
    """`scale` makes each kernel of a library a different one."""
    launch = {"grid": "cdiv(n, BLOCK * ITEMS)", "block": "BLOCK"}
    tune = {"BLOCK": blocks, "ITEMS": items}
    return {
        "template": "k.cu.j2",
        "dtypes": dtypes,
        "let": {"SCALE": scale},
        "tune": tune,
        "args": ARGS,
        "launch": launch,
    }


def _write(folder, template, targets, kernels):
    folder.mkdir()
    (folder / "k.cu.j2").write_text(template)
    (folder / "kernels.yaml").write_text(json.dumps({"archs": targets, "kernels": kernels}, indent=1))
    return folder / "kernels.yaml"


# One file in the style of a tensor library's: macros make each operation for each type, and some need a newer GPU.
WHOLE_FILE = """\
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define UNARY(T, NAME, VALUE) \\
  extern "C" __global__ void NAME(const T* x, T* y, size_t n) { \\
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) { \\
      const float v = x[i]; \\
      y[i] = T(VALUE); \\
    } \\
  }
#if __CUDA_ARCH__ >= 800
#define BFLOAT(NAME, VALUE) UNARY(__nv_bfloat16, NAME##_bf16, VALUE)
#else
#define BFLOAT(NAME, VALUE)
#endif
#define EACH(NAME, VALUE) \\
  UNARY(float, NAME##_f32, VALUE) UNARY(double, NAME##_f64, VALUE) UNARY(__half, NAME##_f16, VALUE) BFLOAT(NAME, VALUE)

"""
OPERATIONS = ["fmaxf(v, {n})", "v / (1 + expf(-{n} * v))", "tanhf(v + {n})", "sqrtf(fabsf(v) + {n})"]


def whole_file(folder, kernels):
    """Write one file of macro-made kernels, and return the spec that takes all of it."""
    folder.mkdir()
    lines = (f"EACH(op{n}, {OPERATIONS[n % len(OPERATIONS)].format(n=n + 1)})\n" for n in range(kernels // 4))
    (folder / "ops.cu").write_text(WHOLE_FILE + "".join(lines))
    (spec := folder / "kernels.yaml").write_text(json.dumps({"archs": TARGETS, "modules": [{"source": "ops.cu"}]}))
    return spec
