#pragma once
#include <torch/extension.h>

inline void check_input(const torch::Tensor& tensor) {
  TORCH_CHECK(tensor.is_cuda() && tensor.is_contiguous(), "expected a contiguous CUDA tensor");
}
