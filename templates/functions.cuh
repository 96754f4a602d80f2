// The elementwise kernels. For contiguous arrays each function has a kernel of its own. The kernel for views is much
// larger, so the functions share it, and it is told which to apply.
#pragma once
#include "tiles.cuh"

// x * sigmoid(z). The fast forms err by a few units in float32's last place.
__device__ inline float gated(float x, float z) { return __fdividef(x, 1 + __expf(-z)); }

// The numbers are the values of `op` in the spec.
struct Unary {
  static constexpr int COUNT = 5;

  __device__ static void of(int op, const float* in, float* out) {
    const float a = in[0];
    if (op == 0) *out = a;
    if (op == 1) *out = a < 0 ? 0 : a;
    if (op == 2) *out = gated(a, a);
    if (op == 3) *out = gated(a, a * (1.5957691f + 0.071354816f * a * a));
    if (op == 4) *out = expf(a);
  }
};

struct Cast : Unary {
  static constexpr int COUNT = 1;
};

struct Binary {
  static constexpr int COUNT = 5;

  __device__ static void of(int op, const float* in, float* out) {
    const float a = in[0], b = in[1];
    if (op == 0) *out = a + b;
    if (op == 1) *out = a - b;
    if (op == 2) *out = a * b;
    if (op == 3) *out = a / b;
    if (op == 4) *out = gated(a, a) * b;
  }
};

struct GatedSiluGradients {
  static constexpr int COUNT = 1;

  __device__ static void of(int, const float* in, float* out) {
    const float gate = in[0], up = in[1], dy = in[2], sigmoid = gated(1, gate);
    out[0] = dy * up * sigmoid * (1 + gate * (1 - sigmoid));
    out[1] = dy * (gate * sigmoid);
  }
};

using Layout = const rtcbuild::Layout;

template <class T, class O, int OP>
__global__ void unary(const T* x, Layout, O* y, int, int, long long n) {
  map_contiguous<OP>(Map<T, 1, O, 1, Unary>{{{x}}, {y}}, n);
}

template <class T, class O, class Functions>
__global__ void __launch_bounds__(THREADS, 4)
    unary_of_view(const T* x, __grid_constant__ Layout lx, O* y, int function, int tile_width, long long n) {
  map_views(Map<T, 1, O, 1, Functions>{{{x, &lx}}, {y}, function}, n, tile_width);
}

template <class T, int OP>
__global__ void binary(const T* first, Layout, const T* second, Layout, T* y, int, int, long long n) {
  map_contiguous<OP>(Map<T, 2, T, 1, Binary>{{{first}, {second}}, {y}}, n);
}

template <class T>
__global__ void __launch_bounds__(THREADS, 4)
    binary_of_views(const T* first, __grid_constant__ Layout la, const T* second, __grid_constant__ Layout lb, T* y,
                    int function, int tile_width, long long n) {
  map_views(Map<T, 2, T, 1, Binary>{{{first, &la}, {second, &lb}}, {y}, function}, n, tile_width);
}

template <class T, bool VIEWS>
__global__ void __launch_bounds__(THREADS, 4)
    gated_silu_backward(const T* gate, __grid_constant__ Layout la, const T* up, __grid_constant__ Layout lb,
                        const T* dy, __grid_constant__ Layout ly, T* dgate, T* dup, long long n) {
  const Map<T, 3, T, 2, GatedSiluGradients> map = {{{gate, &la}, {up, &lb}, {dy, &ly}}, {dgate, dup}};
  if constexpr (VIEWS) {
    map_views(map, n, 0);
  } else {
    map_contiguous<0>(map, n);
  }
}
