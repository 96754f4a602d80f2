// What kernels do with torch's narrow floats. It compiles against torch's own headers, and against the stand-ins.
#ifndef RTCB_TORCH_FLOATS
#include <c10/util/BFloat16.h>
#include <c10/util/Float8_e4m3fn.h>
#include <c10/util/Float8_e4m3fnuz.h>
#include <c10/util/Float8_e5m2.h>
#include <c10/util/Float8_e5m2fnuz.h>
#include <c10/util/Float8_e8m0fnu.h>
#include <c10/util/Half.h>
#endif

constexpr int kResults = 24;

// Each result is widened to a double, so that one of another type, or rounded at another step, shows.
template <class T> __host__ __device__ void compute(float x, float y, int n, double* out) {
  const T a = x, b = y;
  const auto put = [&out](auto value) { *out++ = static_cast<double>(value); };
  put(a), put(a.x), put(-a);
  put(a + b), put(a - b), put(a * b), put(a / b);
  put(a * y), put(x / b), put(a - 0.1), put(0.3 * b);
  put(a + n), put(n - b), put(a * int64_t(n)), put(int64_t(n) / b);
  T c = a, d = a;
  float e = x;
  put(c += b), put(d *= y), put(e -= b), put(e /= a);
  put(a < b), put(a == b), put(a >= n), put(y > a), put(a != 0.1);
}

template <class T> __device__ void compute_all(const float* x, const float* y, const int* n, double* out, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) compute<T>(x[i], y[i], n[i], out + kResults * i);
}

#define KERNEL(name, T)                                                                                    \
  extern "C" __global__ void name(const float* x, const float* y, const int* n, double* out, int count) {  \
    compute_all<c10::T>(x, y, n, out, count);                                                              \
  }
KERNEL(with_half, Half)
KERNEL(with_bfloat16, BFloat16)
KERNEL(with_e4m3fn, Float8_e4m3fn)
KERNEL(with_e5m2, Float8_e5m2)
KERNEL(with_e4m3fnuz, Float8_e4m3fnuz)
KERNEL(with_e5m2fnuz, Float8_e5m2fnuz)
