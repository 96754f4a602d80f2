// A dot product from two exported kernels, on the program's own memory and stream.
#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "ops.h"

static void require(bool holds, const char *otherwise) {
  if (holds) return;
  std::fprintf(stderr, "%s\n", otherwise);
  std::exit(1);
}

static void check(rtcbuild_status status) { require(status == RTCBUILD_OK, ops_error()); }
static void check(cudaError_t error) { require(error == cudaSuccess, cudaGetErrorString(error)); }

static void allocate(rtcbuild_array &array) { check(cudaMalloc(&array.data, rtcbuild_nbytes(array))); }

static rtcbuild_array to_device(const std::vector<float> &values, cudaStream_t stream) {
  rtcbuild_array array = rtcbuild_vector(nullptr, RTCBUILD_FLOAT32, values.size());
  allocate(array);
  check(cudaMemcpyAsync(array.data, values.data(), rtcbuild_nbytes(array), cudaMemcpyHostToDevice, stream));
  return array;
}

static float dot(rtcbuild_array x, rtcbuild_array y, cudaStream_t stream, const ops_binary_options *options) {
  // The caller owns the outputs. A kernel's _shapes function says what they must be.
  rtcbuild_array products, sum;
  check(ops_binary_shapes(x, y, &products, OPS_BINARY_OP_MUL, options));
  allocate(products);
  check(ops_binary(x, y, products, OPS_BINARY_OP_MUL, stream, options));

  check(ops_total_shapes(products, &sum));
  allocate(sum);
  check(ops_total(products, sum, stream));

  float result;
  check(cudaMemcpyAsync(&result, sum.data, sizeof result, cudaMemcpyDeviceToHost, stream));
  check(cudaStreamSynchronize(stream));
  check(cudaFree(products.data));
  check(cudaFree(sum.data));
  return result;
}

int main() {
  cudaStream_t stream;
  check(cudaStreamCreate(&stream));

  // The first size gets the variant with VEC=4, and the second the one with VEC=1.
  for (const int n : {100000, 100003}) {
    std::vector<float> a(n), b(n);
    float expected = 0;
    for (int i = 0; i < n; i++) {
      a[i] = i % 7;
      b[i] = i % 5;
      expected += a[i] * b[i];  // Small integers, so any order of adding gives the same sum.
    }
    const rtcbuild_array x = to_device(a, stream), y = to_device(b, stream);
    require(dot(x, y, stream, nullptr) == expected, "wrong result");

    ops_binary_options pinned = {};
    pinned.VEC = 1;
    require(dot(x, y, stream, &pinned) == expected, "wrong result with VEC=1");

    // A call is checked as in Python, before anything is launched.
    const rtcbuild_array shorter = rtcbuild_vector(y.data, RTCBUILD_FLOAT32, 10);
    require(ops_binary(x, shorter, y, OPS_BINARY_OP_ADD, stream) == RTCBUILD_ARGUMENT_ERROR, "not refused");
    std::printf("dot = %.0f; refused: %s\n", expected, ops_error());
    check(cudaFree(x.data));
    check(cudaFree(y.data));
  }
  std::puts("All results match.");
}
