// The tests look at what these kernels are given, so most do little.
#include <rtcbuild/layout.cuh>

struct Source {
  const float* x;
  long long step;
};
struct alignas(128) Map {
  unsigned char bytes[128];
};
__constant__ float gain;

__global__ void gather(Source p, rtcbuild::Layout lx, const float* bias, unsigned* tally, float* y) {
  y[0] = gain * p.x[lx.offset(0)];
}
__global__ void tiled(const __grid_constant__ Map map) {}
__global__ void plain(const float* x) {}
__global__ void fill(float* x, float value) { x[threadIdx.x] = value; }
