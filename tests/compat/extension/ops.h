#pragma once
#include <torch/all.h>

#define CHECK_INPUT(x) TORCH_CHECK(x.is_cuda() && x.is_contiguous(), #x " must be a contiguous CUDA tensor")
#define DISPATCH_FLOATS(TYPE, NAME, ...) \
  AT_DISPATCH_SWITCH(TYPE, NAME, AT_DISPATCH_CASE(at::kFloat, __VA_ARGS__) AT_DISPATCH_CASE(at::kHalf, __VA_ARGS__))

struct ScaleParams {
  void* data;
  int count;
  float factor;

  void set(const at::Tensor& tensor) { data = tensor.data_ptr(), count = tensor.numel(); }
};

void gate(torch::Tensor& out, torch::Tensor& in);
inline bool is_narrow(const at::Tensor& tensor) { return tensor.element_size() < 4; }
