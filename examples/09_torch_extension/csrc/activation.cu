// An ordinary PyTorch extension, as `torch.utils.cpp_extension` would build it. Nothing here knows of rtcbuild.
#include <ATen/OpMathType.h>
#include <ATen/cuda/CUDAContext.h>
#include <torch/extension.h>

#include "checks.h"

namespace activation {

template <typename scalar_t> __device__ __forceinline__ scalar_t silu(scalar_t x) {
  const at::opmath_type<scalar_t> wide = x;
  return wide / (1 + std::exp(-wide));
}

// Each row of `input` is a gate and then a value, both of `width` elements.
template <typename scalar_t>
__global__ void silu_and_mul_kernel(scalar_t* __restrict__ out, const scalar_t* __restrict__ input, int width) {
  const int64_t row = blockIdx.x;
  const scalar_t* gate = input + row * 2 * width;
  for (int i = threadIdx.x; i < width; i += blockDim.x) out[row * width + i] = silu(gate[i]) * gate[width + i];
}

}  // namespace activation

torch::Tensor silu_and_mul(const torch::Tensor& input) {
  check_input(input);
  TORCH_CHECK(input.size(-1) % 2 == 0, "the last dimension must be even");
  auto shape = input.sizes().vec();
  const int width = shape.back() /= 2;
  auto out = torch::empty(shape, input.options());
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, input.scalar_type(), "silu_and_mul", [&] {
    activation::silu_and_mul_kernel<<<out.numel() / width, std::min(width, 1024), 0, at::cuda::getCurrentCUDAStream()>>>(
        out.data_ptr<scalar_t>(), input.data_ptr<scalar_t>(), width);
  });
  return out;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("silu_and_mul", &silu_and_mul); }
