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

// Several sums at once, for the barriers of one.
struct Sums {
  __device__ static float3 identity() { return {0, 0, 0}; }
  __device__ static float3 of(float3 a, float3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
};

__device__ inline float swapped(float value, int step) { return __shfl_xor_sync(~0u, value, step); }
__device__ inline float3 swapped(float3 v, int step) {
  return {swapped(v.x, step), swapped(v.y, step), swapped(v.z, step)};
}

template <class Op, class Value>
__device__ Value across_lanes(Value value, int lanes) {
#pragma unroll
  for (int step = 16; step > 0; step /= 2) {
    if (step < lanes) value = Op::of(value, swapped(value, step));
  }
  return value;
}

// Every thread of the block must call this, and each gets its team's result.
template <class Op, class Value>
__device__ Value across_team(Value value) {
  value = across_lanes<Op>(value, blockDim.x);
  if (blockDim.x <= 32) return value;
  __shared__ Value of_warp[32];
  const int warps = blockDim.x / 32, lane = threadIdx.x % 32;
  Value* ours = of_warp + threadIdx.y * warps;
  __syncthreads();  // An earlier call may still be reading.
  if (lane == 0) ours[threadIdx.x / 32] = value;
  __syncthreads();
  return across_lanes<Op>(lane < warps ? ours[lane] : Op::identity(), 32);
}

// Combines the results of the gridDim.y blocks of a cluster, which are one team each. Clusters need capability 9.0.
template <class Op, class Value>
__device__ Value across_cluster(Value value) {
#if __CUDA_ARCH__ >= 900
  if (gridDim.y == 1) return value;
  __shared__ Value of_block;
  const unsigned rank = threadIdx.x % 8;
  if (threadIdx.x == 0) of_block = value;
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
  value = rank < gridDim.y ? *static_cast<Value*>(__cluster_map_shared_rank(&of_block, rank)) : Op::identity();
  value = across_lanes<Op>(value, 8);
  // No block may end, or write again, while another is reading.
  __cluster_barrier_arrive_relaxed();
  __cluster_barrier_wait();
#endif
  return value;
}

__device__ inline long long team_index() { return (long long)blockIdx.x * blockDim.y + threadIdx.y; }
