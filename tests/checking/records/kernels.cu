#include <cuda_fp4.h>
#include <cuda_fp8.h>

struct Body {
  float3 at;
  int steps;
  double mass;
};

__global__ void advance(const Body* bodies, Body* moved, int n, int bug) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  moved[i].at = bodies[i].at;
  moved[i].steps = bodies[i].steps + 1;
  if (bug != 2) moved[i].mass = bodies[i].mass * (bug == 1 ? 3 : 2);
}

__global__ void swap_and_scale(const __nv_fp4x2_e2m1* x, const __nv_fp8_e8m0* scales, __nv_fp4x2_e2m1* swapped, float* y,
                               int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const float2 pair = float2(x[i]);
  swapped[i] = __nv_fp4x2_e2m1(make_float2(pair.y, pair.x));
  y[i] = pair.x * float(scales[i]);
}
