// Stands in for <ATen/cuda/detail/KernelUtils.h>. The loop counts in 64 bits, so that its last step cannot wrap around.
#pragma once

#define CUDA_KERNEL_LOOP_TYPE(i, count, Index)                                 \
  int64_t rtcb_position = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;      \
  for (Index i = rtcb_position; rtcb_position < (count); i = rtcb_position += blockDim.x * gridDim.x)
#define CUDA_KERNEL_LOOP(i, count) CUDA_KERNEL_LOOP_TYPE(i, count, int)

namespace at::cuda::detail { constexpr int CUDA_NUM_THREADS = 1024; }
