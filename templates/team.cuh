// Reduces over a team: the blockDim.x threads that have the same threadIdx.y.
// A team is a power of two up to a warp, or whole warps. A block is whole warps.
#pragma once

struct Sum {
  __device__ static float identity() { return 0; }
  __device__ static float of(float a, float b) { return a + b; }
};

struct Max {
  __device__ static float identity() { return __int_as_float(0xff800000); }  // Minus infinity.
  // Unlike fmaxf, this keeps a NaN, as NumPy and PyTorch do.
  __device__ static float of(float a, float b) {
#if __CUDA_ARCH__ >= 800
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
#else
    return a > b || a != a ? a : b;
#endif
  }
};

template <class Op>
__device__ float across_lanes(float value, int lanes) {
#pragma unroll
  for (int step = 16; step > 0; step /= 2) {
    if (step < lanes) value = Op::of(value, __shfl_xor_sync(~0u, value, step));
  }
  return value;
}

// Every thread of the block must call this, and each gets its team's result.
template <class Op>
__device__ float across_team(float value) {
  if (blockDim.x <= 32) return across_lanes<Op>(value, blockDim.x);
  __shared__ float of_warp[32];
  const int warps = blockDim.x / 32, lane = threadIdx.x % 32;
  float* ours = of_warp + threadIdx.y * warps;
  value = across_lanes<Op>(value, 32);
  __syncthreads();  // An earlier call may still be reading.
  if (lane == 0) ours[threadIdx.x / 32] = value;
  __syncthreads();
  return across_lanes<Op>(lane < warps ? ours[lane] : Op::identity(), 32);
}

__device__ inline long long team_index() { return (long long)blockIdx.x * blockDim.y + threadIdx.y; }
