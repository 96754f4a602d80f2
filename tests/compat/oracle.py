"""nvcc with torch's own headers."""

import importlib.util
import json
from pathlib import Path

from tests.compilers.support import installed
from tests.support.needs import need
from tests.support.projects import make_project

HERE = Path(__file__).parent
# As torch.utils.cpp_extension passes them.
_FLAGS = [
    *(
        f"-D__CUDA_NO_{what}__"
        for what in ("HALF_OPERATORS", "HALF_CONVERSIONS", "BFLOAT16_CONVERSIONS", "HALF2_OPERATORS")
    ),
    "--expt-relaxed-constexpr",
]


def torch_options():
    """Return nvcc's options for compiling against the installed torch, or skip."""
    found = importlib.util.find_spec("torch")
    need(found, "needs the Python package torch")
    installed("nvcc")
    return [*_FLAGS, "-std=c++20", f"-I{Path(found.origin).with_name('include')}"]


def like_installed_torch():
    """Return the options with which the stand-ins follow the installed torch."""
    import torch

    return ["-DRTCBUILD_E4M3_OVERFLOWS_TO_NAN"] * bool(torch.tensor(1e3).to(torch.float8_e4m3fn).float().isnan())


def arithmetic_bundles(folder, capability):
    """Build arithmetic.cu with nvcc and torch's headers, and with NVRTC and the stand-ins."""
    call = {
        "source": str(HERE / "arithmetic.cu"),
        "args": {**dict.fromkeys("xy", "in float32[count]"), "n": "in int32[count]", "out": "out float64[count, 24]"},
        "launch": {"size": "count"},
    }
    call["args"]["count"] = "int32"
    kernels = {f"with_{name}": call for name in ("half", "bfloat16", "e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz")}
    spec = {"name": "types", "archs": ["sm_{}{}".format(*capability)], "kernels": kernels}
    # Without this, each compiler is free to fuse other multiplications and additions.
    ways = {
        "theirs": {"compiler": "nvcc", "options": [*torch_options(), "--fmad=false"]},
        "ours": {"compat": "torch", "options": [*like_installed_torch(), "--fmad=false"]},
    }
    return [make_project(folder / name, json.dumps({**spec, **keys})).build() for name, keys in ways.items()]


def atomics_bundle(folder, capability):
    spec = f"""
    name: atomics
    archs: [sm_{capability[0]}{capability[1]}]
    kernels:
      fold:
        source: fold.cu
        compat: torch
        entry: fold<{{{{ T }}}}>
        dtypes: [int8, int16, int64, float16, bfloat16, float32, float64]
        args:
          x: in T[m, n]
          sums: out zeroed T[n]
          most: out zeroed T[n]
          least: out zeroed T[n]
        launch: {{grid: m, block: n}}
    """
    source = """
    #include <ATen/cuda/Atomic.cuh>
    template <class T> __global__ void fold(const T* x, T* sums, T* most, T* least) {
      const T value = x[blockIdx.x * blockDim.x + threadIdx.x];
      gpuAtomicAdd(sums + threadIdx.x, value);
      gpuAtomicMax(most + threadIdx.x, value);
      gpuAtomicMin(least + threadIdx.x, value);
    }
    """
    return make_project(folder, spec, {"fold.cu": source}).build()
