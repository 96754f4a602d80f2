// Stands in for <ATen/cuda/PhiloxUtils.cuh>: the seed and offset that torch hands to a kernel's random numbers.
#pragma once
#include <rtcbuild_torch/core.cuh>
#include <tuple>

namespace at {

// In a captured graph, both are read from memory. The members are torch's, in torch's order.
struct PhiloxCudaState {
  union Payload { uint64_t val; int64_t* ptr; } seed_, offset_;
  uint64_t offset_intragraph_;
  bool captured_;
};

namespace cuda::philox {
__device__ inline std::tuple<uint64_t, uint64_t> unpack(PhiloxCudaState state) {
  if (!state.captured_) return {state.seed_.val, state.offset_.val};
  return {uint64_t(*state.seed_.ptr), *state.offset_.ptr + state.offset_intragraph_};
}
}

}  // namespace at
