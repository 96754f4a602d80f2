// The operators as one writes them by hand. They launch the bundle's own code, through the driver, so no nvcc is needed.
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty_like.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <cuda.h>
#include <torch/library.h>

// operators.py sets these.
extern "C" {
decltype(&cuLaunchKernel) launch_kernel;
CUfunction product_code, product_back_code;
}

static at::Tensor checked(const at::Tensor& tensor, const at::Tensor& first) {
  TORCH_CHECK(tensor.is_cuda() && tensor.device() == first.device(), "the tensors must be on one GPU");
  TORCH_CHECK(tensor.scalar_type() == at::kFloat && tensor.sizes() == first.sizes(), "the tensors must be alike");
  return tensor.contiguous();
}

template <class... Tensors>
static void launch(CUfunction code, int n, const Tensors&... tensors) {
  void* addresses[] = {tensors.data_ptr()...};
  void* parameters[sizeof...(Tensors) + 1];
  for (size_t i = 0; i < sizeof...(Tensors); i++) parameters[i] = &addresses[i];
  parameters[sizeof...(Tensors)] = &n;
  // Autograd's thread has no context until the runtime gives it one, as it would for a launch of its own.
  static thread_local const cudaError_t started = cudaFree(nullptr);
  TORCH_CHECK(started == cudaSuccess, "CUDA did not start");
  const cudaStream_t stream = c10::cuda::getCurrentCUDAStream();
  TORCH_CHECK(!launch_kernel(code, (n + 255) / 256, 1, 1, 256, 1, 1, 0, stream, parameters, nullptr), "the launch failed");
}

static at::Tensor product(const at::Tensor& x, const at::Tensor& y) {
  const c10::cuda::CUDAGuard guard(x.device());
  const at::Tensor a = checked(x, x), b = checked(y, x), z = at::empty_like(a);
  launch(product_code, a.numel(), a, b, z);
  return z;
}

static std::tuple<at::Tensor, at::Tensor> product_back(const at::Tensor& x, const at::Tensor& y, const at::Tensor& dz) {
  const c10::cuda::CUDAGuard guard(x.device());
  const at::Tensor a = checked(x, x), b = checked(y, x), c = checked(dz, x), dx = at::empty_like(a), dy = at::empty_like(a);
  launch(product_back_code, a.numel(), a, b, c, dx, dy);
  return {dx, dy};
}

TORCH_LIBRARY(by_hand, library) {
  library.def("product(Tensor x, Tensor y) -> Tensor");
  library.def("trained(Tensor x, Tensor y) -> Tensor");
  library.def("product_back(Tensor x, Tensor y, Tensor dz) -> (Tensor, Tensor)");
}

TORCH_LIBRARY_IMPL(by_hand, CUDA, library) {
  library.impl("product", product);
  library.impl("trained", product);
  library.impl("product_back", product_back);
}
