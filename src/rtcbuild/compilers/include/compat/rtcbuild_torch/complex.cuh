// Stands in for <c10/util/complex.h>. As there, the functions are Thrust's, and division is by Smith's method.
#pragma once
#include <rtcbuild_torch/core.cuh>
#include <thrust/complex.h>

namespace c10 {

template <class T> struct alignas(2 * sizeof(T)) complex {
  using value_type = T;
  T real_ = T(0), imag_ = T(0);

  constexpr complex() = default;
  RTCB_BOTH constexpr complex(const T& real, const T& imag = T()) : real_(real), imag_(imag) {}
  template <class U, std::enable_if_t<(sizeof(U) < sizeof(T)), int> = 0>
  RTCB_BOTH constexpr complex(const complex<U>& z) : real_(z.real_), imag_(z.imag_) {}
  template <class U, std::enable_if_t<(sizeof(U) > sizeof(T)), char> = 0>
  RTCB_BOTH constexpr explicit complex(const complex<U>& z) : real_(z.real_), imag_(z.imag_) {}
  template <class U> RTCB_BOTH explicit complex(const thrust::complex<U>& z) : real_(z.real()), imag_(z.imag()) {}
  template <class U> RTCB_BOTH explicit operator thrust::complex<U>() const { return thrust::complex<U>(real_, imag_); }
  RTCB_BOTH constexpr explicit operator bool() const { return real_ || imag_; }

  RTCB_BOTH constexpr T real() const { return real_; }
  RTCB_BOTH constexpr T imag() const { return imag_; }
  RTCB_BOTH constexpr void real(T value) { real_ = value; }
  RTCB_BOTH constexpr void imag(T value) { imag_ = value; }

  RTCB_BOTH friend constexpr complex operator+(complex z) { return z; }
  RTCB_BOTH friend constexpr complex operator-(complex z) { return {-z.real_, -z.imag_}; }
  RTCB_BOTH friend constexpr complex operator+(complex a, complex b) { return {a.real_ + b.real_, a.imag_ + b.imag_}; }
  RTCB_BOTH friend constexpr complex operator-(complex a, complex b) { return {a.real_ - b.real_, a.imag_ - b.imag_}; }
  RTCB_BOTH friend constexpr complex operator*(complex a, complex b) {
    return {a.real_ * b.real_ - a.imag_ * b.imag_, a.real_ * b.imag_ + a.imag_ * b.real_};
  }
  RTCB_BOTH friend complex operator/(complex a, complex b) {
    T across = ::fabs(b.real_), up = ::fabs(b.imag_);
    if (across == 0 && up == 0) return {a.real_ / across, a.imag_ / up};
    if (across >= up) {
      T slope = b.imag_ / b.real_;
      return complex(a.real_ + a.imag_ * slope, a.imag_ - a.real_ * slope) * (1 / (b.real_ + b.imag_ * slope));
    }
    T slope = b.real_ / b.imag_;
    return complex(a.real_ * slope + a.imag_, a.imag_ * slope - a.real_) * (1 / (b.imag_ + b.real_ * slope));
  }
  RTCB_BOTH friend constexpr complex operator+(complex z, T x) { return {z.real_ + x, z.imag_}; }
  RTCB_BOTH friend constexpr complex operator+(T x, complex z) { return z + x; }
  RTCB_BOTH friend constexpr complex operator-(complex z, T x) { return {z.real_ - x, z.imag_}; }
  RTCB_BOTH friend constexpr complex operator-(T x, complex z) { return -z + x; }
  RTCB_BOTH friend constexpr complex operator*(complex z, T x) { return {z.real_ * x, z.imag_ * x}; }
  RTCB_BOTH friend constexpr complex operator*(T x, complex z) { return z * x; }
  RTCB_BOTH friend constexpr complex operator/(complex z, T x) { return {z.real_ / x, z.imag_ / x}; }
  RTCB_BOTH friend constexpr bool operator==(complex a, complex b) { return a.real_ == b.real_ && a.imag_ == b.imag_; }
  RTCB_BOTH friend constexpr bool operator!=(complex a, complex b) { return !(a == b); }

  template <class U> RTCB_BOTH constexpr complex& operator+=(const U& other) { return *this = complex(*this + other); }
  template <class U> RTCB_BOTH constexpr complex& operator-=(const U& other) { return *this = complex(*this - other); }
  template <class U> RTCB_BOTH constexpr complex& operator*=(const U& other) { return *this = complex(*this * other); }
  template <class U> RTCB_BOTH complex& operator/=(const U& other) { return *this = complex(*this / other); }
};

namespace complex_math {
#define RTCB_BY_THRUST(Result, name) \
  template <class T> RTCB_BOTH Result name(const complex<T>& z) { return Result(thrust::name(thrust::complex<T>(z.real_, z.imag_))); }
#define RTCB_COMPLEX(name) RTCB_BY_THRUST(complex<T>, name)
RTCB_COMPLEX(exp) RTCB_COMPLEX(log) RTCB_COMPLEX(log10) RTCB_COMPLEX(sqrt) RTCB_COMPLEX(sin) RTCB_COMPLEX(cos)
RTCB_COMPLEX(tan) RTCB_COMPLEX(sinh) RTCB_COMPLEX(cosh) RTCB_COMPLEX(tanh)
RTCB_BY_THRUST(T, abs) RTCB_BY_THRUST(T, arg)
#undef RTCB_BY_THRUST
#undef RTCB_COMPLEX
template <class T> RTCB_BOTH constexpr T real(const complex<T>& z) { return z.real_; }
template <class T> RTCB_BOTH constexpr T imag(const complex<T>& z) { return z.imag_; }
template <class T> RTCB_BOTH constexpr T norm(const complex<T>& z) { return z.real_ * z.real_ + z.imag_ * z.imag_; }
template <class T> RTCB_BOTH constexpr complex<T> conj(const complex<T>& z) { return {z.real_, -z.imag_}; }
}  // namespace complex_math
}  // namespace c10

#define RTCB_FUNCTIONS                                                                                                \
  using c10::complex_math::exp, c10::complex_math::log, c10::complex_math::log10, c10::complex_math::sqrt,            \
      c10::complex_math::sin, c10::complex_math::cos, c10::complex_math::tan, c10::complex_math::sinh,                \
      c10::complex_math::cosh, c10::complex_math::tanh;
RTCB_FUNCTIONS
namespace std {
RTCB_FUNCTIONS
using c10::complex_math::abs, c10::complex_math::arg, c10::complex_math::real, c10::complex_math::imag,
    c10::complex_math::norm, c10::complex_math::conj;
}
#undef RTCB_FUNCTIONS
