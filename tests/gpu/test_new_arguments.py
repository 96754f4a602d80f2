"""Arrays of structs, handles, the host's memory and the narrowest floats, on a GPU."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rtcbuild
from tests.support.projects import make_project, run_cli

SOURCE = """
#include <cuda_fp4.h>
#include <cuda_fp8.h>
struct Body { float at[2]; double mass; };
__global__ void heavier(const Body* bodies, Body* result) {
  result[threadIdx.x] = bodies[threadIdx.x];
  result[threadIdx.x].mass += bodies[threadIdx.x].at[1];
}
class Sealed {
  float gain;
  float* data;
 public:
  __device__ void apply(int i) const { data[i] *= gain; }
};
__global__ void sealed(Sealed s) { s.apply(threadIdx.x); }
__global__ void fetch(cudaTextureObject_t texture, const float* address, float* y) {
  y[threadIdx.x] = tex1Dfetch<float>(texture, threadIdx.x) + address[threadIdx.x];
}
__global__ void twice(const float* x, float* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }
__global__ void widen(const __nv_fp4x2_e2m1* x, const __nv_fp8_e8m0* scales, __nv_fp8_e8m0 gain, float* y,
                      __nv_fp4x2_e2m1* same) {
  const int i = threadIdx.x;
  y[i] = float2(x[i]).x * float(scales[i]) * float(gain);
  same[i] = x[i];
}
"""
SPEC = """
name: new_arguments
archs: [native]
x-kernel: &kernel {source: k.cu, launch: {grid: 1, block: n}}
kernels:
  heavier:
    <<: *kernel
    args: {bodies: "in struct[n]", result: "out struct[n]"}
  sealed:
    <<: *kernel
    args: {s: {struct: {data: "inout float32[n]", gain: float32}}}
  fetch:
    <<: *kernel
    args: {texture: handle, address: handle, y: "inout float32[n]"}
  twice:
    <<: *kernel
    args: {x: {type: "in float32[n]", host: true}, y: {type: "out float32[n]", host: true}}
  widen:
    <<: *kernel
    args:
      x: in float4_e2m1fn_x2[n]
      scales: in float8_e8m0fnu[n]
      gain: float8_e8m0fnu
      y: out float32[n]
      same: out float4_e2m1fn_x2[n]
"""
BODIES = np.array([((1, 2), 10), ((3, 4), 20)], [("at", "f4", 2), ("mass", "f8")])


@pytest.fixture(scope="module")
def bundle(capability, tmp_path_factory):
    return make_project(tmp_path_factory.mktemp("arguments"), SPEC, {"k.cu": SOURCE}).build()


def test_records_from_numpy_and_on_the_gpu(ops):
    for result in (ops.heavier(BODIES), ops.heavier(rtcbuild.to_device(BODIES)).numpy()):
        assert (result["mass"].tolist(), result["at"].tolist()) == ([12, 24], [[1, 2], [3, 4]])


def test_records_from_cupy(ops, cupy):
    bodies = cupy.ndarray(2, BODIES.dtype, cupy.asarray(BODIES.view("u1")).data)
    result = ops.heavier(bodies)
    data = cupy.ndarray(BODIES.nbytes, "u1", result.data).get()
    assert (result.shape, data.view(result.dtype)["mass"].tolist()) == ((2,), [12, 24])
    with pytest.raises(rtcbuild.ArgumentError, match="int64 mass"):
        ops.heavier(cupy.ndarray(2, np.dtype([("at", "f4", 2), ("mass", "i8")]), bodies.data))


def test_bytes_of_records_go_through_a_compiled_operator(ops, torch):
    import rtcbuild.torch

    heavier = torch.compile(rtcbuild.torch.register(ops).heavier, fullgraph=True, backend="aot_eager")
    result = heavier(torch.from_numpy(BODIES.view("u1").reshape(2, 16)).cuda())
    assert result.cpu().numpy().view(BODIES.dtype)["mass"].tolist() == [[12], [24]]


def test_private_fields_are_filled(ops):
    data = np.float32([1, 2, 3])
    ops.sealed(data, 4)
    assert data.tolist() == [4, 8, 12]


def test_handles_are_a_texture_and_an_address(ops, cupy):
    runtime, textures = cupy.cuda.runtime, cupy.cuda.texture
    x, y = cupy.arange(32, dtype="float32"), cupy.zeros(32, "float32")
    channel = textures.ChannelFormatDescriptor(32, 0, 0, 0, runtime.cudaChannelFormatKindFloat)
    resource = textures.ResourceDescriptor(runtime.cudaResourceTypeLinear, arr=x, chDesc=channel, sizeInBytes=x.nbytes)
    texture = textures.TextureObject(resource, textures.TextureDescriptor(readMode=runtime.cudaReadModeElementType))
    ops.fetch(texture.ptr, x.data.ptr, y)
    assert_array_equal(y.get(), 2 * np.arange(32))


def test_pinned_tensors_are_read_and_written_in_place(ops, torch):
    x, y = torch.arange(8.0).pin_memory(), torch.zeros(9).pin_memory()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        assert ops.twice.explain(x, y=y[1:]).stream == stream.cuda_stream
        ops.twice(x, y=y[1:])
        made = ops.twice(x)
    stream.synchronize()
    assert made.is_cuda and y[1:].tolist() == made.tolist() == (2 * x).tolist()
    with pytest.raises(rtcbuild.ArgumentError, match="pageable"):
        ops.twice(torch.arange(8.0))


def test_numpy_over_pinned_memory_and_cupy_over_managed(ops, cupy):
    import cupyx

    y = cupyx.zeros_pinned(8, "float32")
    x = cupy.ndarray(8, "float32", cupy.cuda.malloc_managed(32))
    x[:] = 3
    ops.twice(x, y=y)
    assert y.tolist() == [6] * 8 and ops.twice(np.ones(2, "f4")).tolist() == [2, 2]


def test_narrow_floats_come_from_torch_and_go_back(ops, torch):
    bits = torch.tensor([0x72, 0x0F, 0x31], dtype=torch.uint8, device="cuda")  # The low halves are 1, -6 and 0.5.
    scales = torch.tensor([127, 128, 125], dtype=torch.uint8, device="cuda").view(torch.float8_e8m0fnu)
    y, same = ops.widen(bits.view(torch.float4_e2m1fn_x2), scales, 4)
    assert y.tolist() == [4, -48, 0.5]
    assert same.dtype == torch.float4_e2m1fn_x2 and same.view(torch.uint8).tolist() == bits.tolist()


def test_the_test_command_judges_records_and_narrow_floats():
    spec = Path(__file__).parents[1] / "checking/records/kernels.yaml"
    results = dict(re.findall(r"^(\S+) +\S+ +1 +\d+  (.*)$", run_cli("test", spec, "--arch", "native").stdout, re.M))
    assert results == {
        "advance[BUG=none]": "ok",
        "advance[BUG=wrong_field]": "FAILED: wrong",
        "advance[BUG=unwritten_field]": "FAILED: unwritten",
        "swap_and_scale": "ok",
    }
