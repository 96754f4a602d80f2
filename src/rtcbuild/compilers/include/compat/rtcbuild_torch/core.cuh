// Included before every source under `compat: torch`: what device code uses of torch's main headers.
#pragma once
#include <rtcbuild_torch/floats.cuh>
#ifndef __HIPCC_RTC__
#include <cuda.h>  // Code tests CUDA_VERSION, and would take it for 0.
#endif

#define TORCH_VERSION_MAJOR 2
#define TORCH_VERSION_MINOR 13
#define TORCH_VERSION_PATCH 0

#define C10_HOST __host__
#define C10_DEVICE __device__
#define C10_HOST_DEVICE __host__ __device__
#define C10_ALWAYS_INLINE __forceinline__
#define C10_NOINLINE __noinline__
#define C10_RESTRICT __restrict__
#define C10_UNUSED [[maybe_unused]]
#define C10_LIKELY(condition) (__builtin_expect(static_cast<bool>(condition), 1))
#define C10_UNLIKELY(condition) (__builtin_expect(static_cast<bool>(condition), 0))
#define C10_CLANG_HAS_WARNING(flag) 0
#define C10_CLANG_DIAGNOSTIC_PUSH()
#define C10_CLANG_DIAGNOSTIC_IGNORE(flag)
#define C10_CLANG_DIAGNOSTIC_POP()
#define C10_DIAGNOSTIC_PUSH_AND_IGNORED_IF_DEFINED(flag)
#define C10_DIAGNOSTIC_POP()
#define CUDA_KERNEL_ASSERT(condition) assert(condition);
#define CUDA_KERNEL_ASSERT_MSG(condition, text) assert((condition) && text);

#ifdef __HIPCC_RTC__
#define C10_WARP_SIZE warpSize
#else
#define C10_WARP_SIZE 32
#endif
#if __CUDA_ARCH__ == 750
#define RTCB_RESIDENT_THREADS 1024
#elif __CUDA_ARCH__ == 860 || __CUDA_ARCH__ == 870 || __CUDA_ARCH__ == 890 || __CUDA_ARCH__ == 1200
#define RTCB_RESIDENT_THREADS 1536
#else
#define RTCB_RESIDENT_THREADS 2048
#endif
#define C10_MAX_THREADS_PER_BLOCK(threads) ((threads) > 1024 ? 256 : (threads))
#define C10_MIN_BLOCKS_PER_SM(threads, blocks) \
  ((threads) * (blocks) > RTCB_RESIDENT_THREADS ? (RTCB_RESIDENT_THREADS - 1) / (threads) + 1 : (blocks))
#define C10_LAUNCH_BOUNDS_0 __launch_bounds__(256, 4)
#define C10_LAUNCH_BOUNDS_1(threads) __launch_bounds__(C10_MAX_THREADS_PER_BLOCK(threads))
#define C10_LAUNCH_BOUNDS_2(threads, blocks) \
  __launch_bounds__(C10_MAX_THREADS_PER_BLOCK(threads), C10_MIN_BLOCKS_PER_SM(threads, blocks))

namespace c10 {

template <class T> struct complex;  // In complex.cuh, which is slow to compile.

enum class ScalarType : int8_t {
  Byte, Char, Short, Int, Long, Half, Float, Double, ComplexHalf, ComplexFloat, ComplexDouble, Bool, BFloat16 = 15,
  Float8_e5m2 = 23, Float8_e4m3fn, Float8_e5m2fnuz, Float8_e4m3fnuz, UInt16, UInt32, UInt64, Float8_e8m0fnu = 44,
  Float4_e2m1fn_x2
};
constexpr ScalarType kByte = ScalarType::Byte, kChar = ScalarType::Char, kShort = ScalarType::Short, kInt = ScalarType::Int,
                     kLong = ScalarType::Long, kHalf = ScalarType::Half, kFloat = ScalarType::Float,
                     kDouble = ScalarType::Double, kBool = ScalarType::Bool, kBFloat16 = ScalarType::BFloat16,
                     kFloat8_e5m2 = ScalarType::Float8_e5m2, kFloat8_e4m3fn = ScalarType::Float8_e4m3fn;

template <class T>
struct is_reduced_floating_point : std::bool_constant<std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>> {};
template <class T> constexpr bool is_reduced_floating_point_v = is_reduced_floating_point<T>::value;
template <class T> struct is_complex : std::false_type {};
template <class T> struct is_complex<complex<T>> : std::true_type {};

template <class To, class From> RTCB_BOTH To bit_cast(const From& value) {
  static_assert(sizeof(To) == sizeof(From));
  return detail::same_bits<To>(value);
}

namespace cuda::compat {
#define RTCB_OF_ONE(name, function)                                    \
  __device__ inline float name(float x) { return ::function##f(x); }   \
  __device__ inline double name(double x) { return ::function(x); }
#define RTCB_OF_TWO(name, function)                                                \
  __device__ inline float name(float x, float y) { return ::function##f(x, y); }   \
  __device__ inline double name(double x, double y) { return ::function(x, y); }
RTCB_OF_ONE(abs, fabs) RTCB_OF_ONE(ceil, ceil) RTCB_OF_ONE(exp, exp) RTCB_OF_ONE(floor, floor) RTCB_OF_ONE(log, log)
RTCB_OF_ONE(log1p, log1p) RTCB_OF_ONE(normcdf, normcdf) RTCB_OF_ONE(rsqrt, rsqrt) RTCB_OF_ONE(sqrt, sqrt)
RTCB_OF_ONE(tan, tan) RTCB_OF_ONE(tanh, tanh)
RTCB_OF_TWO(copysign, copysign) RTCB_OF_TWO(max, fmax) RTCB_OF_TWO(min, fmin) RTCB_OF_TWO(pow, pow)
__device__ inline void sincos(float x, float* sine, float* cosine) { ::sincosf(x, sine, cosine); }
__device__ inline void sincos(double x, double* sine, double* cosine) { ::sincos(x, sine, cosine); }
#undef RTCB_OF_ONE
#undef RTCB_OF_TWO
}  // namespace cuda::compat
}  // namespace c10

namespace at {
using namespace c10;
namespace cuda { using namespace c10::cuda; }
namespace native::memory {
template <class T, int Count> struct alignas(sizeof(T) * Count) aligned_vector { T val[Count]; };
}

// The type in which an operation computes, and the one in which it sums.
template <class T> struct OpMathType { using type = T; };
template <class T, bool OnDevice> struct AccumulateType {};
template <class T> using opmath_type = typename OpMathType<T>::type;
template <class T, bool OnDevice> using acc_type = typename AccumulateType<T, OnDevice>::type;
#define RTCB_SUMS(Type, Device, Host) \
  template <bool OnDevice> struct AccumulateType<Type, OnDevice> : std::conditional<OnDevice, Device, Host> {};
#define RTCB_NARROW(Type, Wide) template <> struct OpMathType<Type> { using type = Wide; }; RTCB_SUMS(Type, Wide, Wide)
RTCB_NARROW(Half, float) RTCB_NARROW(BFloat16, float) RTCB_NARROW(Float8_e4m3fn, float) RTCB_NARROW(Float8_e5m2, float)
RTCB_NARROW(Float8_e4m3fnuz, float) RTCB_NARROW(Float8_e5m2fnuz, float) RTCB_NARROW(complex<Half>, complex<float>)
template <> struct OpMathType<Float8_e8m0fnu> { using type = float; };
RTCB_SUMS(__half, float, float) RTCB_SUMS(float, float, double) RTCB_SUMS(double, double, double) RTCB_SUMS(bool, bool, bool)
RTCB_SUMS(complex<float>, complex<float>, complex<double>) RTCB_SUMS(complex<double>, complex<double>, complex<double>)
RTCB_SUMS(char, int64_t, int64_t) RTCB_SUMS(int8_t, int64_t, int64_t) RTCB_SUMS(uint8_t, int64_t, int64_t)
RTCB_SUMS(short, int64_t, int64_t) RTCB_SUMS(int, int64_t, int64_t) RTCB_SUMS(long, int64_t, int64_t)
RTCB_SUMS(long long, int64_t, int64_t)
#undef RTCB_SUMS
#undef RTCB_NARROW

template <class T> struct numeric_limits {
  using Standard = std::numeric_limits<T>;
  RTCB_BOTH static T lowest() { return Standard::lowest(); }
  RTCB_BOTH static T max() { return Standard::max(); }
  RTCB_BOTH static T lower_bound() { return Standard::has_infinity ? T(-Standard::infinity()) : lowest(); }
  RTCB_BOTH static T upper_bound() { return Standard::has_infinity ? Standard::infinity() : max(); }
};

template <class T> RTCB_BOTH bool _isnan(T value) { return value != value; }
template <class T> RTCB_BOTH bool _isinf(T value) { return std::isinf(opmath_type<T>(value)); }
template <class T> RTCB_BOTH T ceil_div(T a, T b) { return (a + b - 1) / b; }
namespace cuda { template <class T> RTCB_BOTH T ATenCeilDiv(T a, T b) { return at::ceil_div(a, b); } }
template <class T> RTCB_BOTH T round_up(T a, T b) { return at::ceil_div(a, b) * b; }

template <class T> struct DefaultPtrTraits { using PtrType = T*; };
template <class T> struct RestrictPtrTraits { using PtrType = T* __restrict__; };

// `Extents` is how it holds its sizes and strides. The members are torch's, in torch's order.
template <class T, size_t N, template <class> class Traits, class Index, class Extents> struct StridedView {
  using PtrType = typename Traits<T>::PtrType;
  PtrType data_;
  Extents sizes_, strides_;

  RTCB_BOTH T* data() const { return data_; }
  RTCB_BOTH Index size(Index dimension) const { return sizes_[dimension]; }
  RTCB_BOTH Index stride(Index dimension) const { return strides_[dimension]; }
  RTCB_BOTH decltype(auto) operator[](Index i) const {
    if constexpr (N == 1) return data_[strides_[0] * i];
    else return StridedView<T, N - 1, Traits, Index, const Index*>{data_ + strides_[0] * i, sizes_ + 1, strides_ + 1};
  }
};
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
using TensorAccessor = StridedView<T, N, Traits, Index, const Index*>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
using GenericPackedTensorAccessor = StridedView<T, N, Traits, Index, Index[N]>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
using PackedTensorAccessor = GenericPackedTensorAccessor<T, N, Traits, Index>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor32 = GenericPackedTensorAccessor<T, N, Traits, int32_t>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor64 = GenericPackedTensorAccessor<T, N, Traits, int64_t>;

}  // namespace at

namespace torch {
using namespace at;
namespace headeronly { using namespace c10; }
constexpr ScalarType kUInt8 = kByte, kInt8 = kChar, kInt16 = kShort, kInt32 = kInt, kInt64 = kLong, kFloat16 = kHalf,
                     kFloat32 = kFloat, kFloat64 = kDouble;
}
