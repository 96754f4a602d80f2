// A PyTorch extension in the styles that public ones have.
#include <ATen/AccumulateType.h>
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/extension.h>

#include <ATen/cuda/Atomic.cuh>
#include <ATen/cuda/DeviceUtils.cuh>
#include <ATen/cuda/detail/KernelUtils.h>
#include <optional>
#include <vector>

#include "ops.h"

using namespace at;
using namespace torch::indexing;
namespace py = pybind11;

namespace ops {

template <typename T> __device__ __forceinline__ T leaky(const T& x) { return x > 0 ? x : T(x * 0.125f); }

template <typename scalar_t, scalar_t (*ACTIVATION)(const scalar_t&)>
__global__ void gate(scalar_t* __restrict__ out, const scalar_t* __restrict__ in, const int width) {
  CUDA_KERNEL_LOOP(i, width) { out[i] = ACTIVATION(__ldg(&in[i])) * __ldg(&in[width + i]); }
}

template <typename scalar_t>
C10_LAUNCH_BOUNDS_1(C10_WARP_SIZE)
__global__ void row_sums(const torch::PackedTensorAccessor32<scalar_t, 2, torch::RestrictPtrTraits> rows, scalar_t* sums) {
  CUDA_KERNEL_ASSERT(blockIdx.x < rows.size(0));
  at::acc_type<scalar_t, true> sum = 0;
  for (int i = threadIdx.x; i < rows.size(1); i += C10_WARP_SIZE) sum += rows[blockIdx.x][i];
  for (int lanes = C10_WARP_SIZE / 2; lanes; lanes /= 2) sum += WARP_SHFL_XOR(sum, lanes);
  if (threadIdx.x == 0) gpuAtomicAdd(sums + blockIdx.x, sum);
}

// Only the launcher and the spec name it.
template <typename T, int Threads> struct ScaleTraits {
  using element = T;
  static constexpr int threads = Threads;
  static constexpr at::ScalarType dtype = at::kFloat;
};

template <typename Traits> __global__ __launch_bounds__(Traits::threads) void scale(ScaleParams params) {
  auto* data = static_cast<typename Traits::element*>(params.data);
  if (threadIdx.x < params.count) data[threadIdx.x] = data[threadIdx.x] * params.factor;
}

}  // namespace ops

void gate(torch::Tensor& out, torch::Tensor& in) {
  CHECK_INPUT(in);
  const at::cuda::OptionalCUDAGuard guard(device_of(in));
  DISPATCH_FLOATS(in.scalar_type(), "gate", [&] {
    ops::gate<scalar_t, ops::leaky<scalar_t>><<<1, 256, 0, at::cuda::getCurrentCUDAStream()>>>(
        out.data_ptr<scalar_t>(), in.data_ptr<scalar_t>(), out.size(-1));
  });
}

Tensor row_sums(Tensor rows, std::optional<Tensor> sums) {
  AT_DISPATCH_FLOATING_TYPES_AND_HALF(rows.scalar_type(), "row_sums", ([&] {
    ops::row_sums<scalar_t><<<rows.size(0), C10_WARP_SIZE>>>(
        rows.packed_accessor32<scalar_t, 2, torch::RestrictPtrTraits>(), sums->data_ptr<scalar_t>());
  }));
  return sums->index({Slice()});
}

template <typename T> void scale_cuda(ScaleParams& params, cudaStream_t stream) {
  auto kernel = &ops::scale<ops::ScaleTraits<T, 128>>;
  kernel<<<1, 128, 0, stream>>>(params);
  C10_CUDA_KERNEL_LAUNCH_CHECK();
}
template void scale_cuda<at::Half>(ScaleParams& params, cudaStream_t stream);
template void scale_cuda<float>(ScaleParams& params, cudaStream_t stream);

TORCH_LIBRARY_IMPL(ops, CUDA, m) { m.impl("gate", &gate); }

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("row_sums", &row_sums, py::arg("rows"), py::arg("sums")); }
