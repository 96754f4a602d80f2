// torch's narrow floating-point types. They round as torch 2.13's do, and the tests hold them to its headers.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <rtcbuild_host.h>

#define RTCB_TORCH_FLOATS
#define RTCB_BOTH __host__ __device__ inline

// What they all have. `x` holds the bits.
#define RTCB_STORAGE(Type, Bits)                                                 \
  Bits x;                                                                        \
  struct from_bits_t {};                                                         \
  RTCB_BOTH static constexpr from_bits_t from_bits() { return {}; }              \
  Type() = default;                                                              \
  RTCB_BOTH constexpr Type(Bits bits, from_bits_t) : x(bits) {}

namespace c10 {
namespace detail {

template <class To, class From> RTCB_BOTH To same_bits(From value) {
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
}
RTCB_BOTH float fp32_from_bits(uint32_t bits) { return same_bits<float>(bits); }
RTCB_BOTH uint32_t fp32_to_bits(float value) { return same_bits<uint32_t>(value); }

// Drops the low bits of a number. A tie goes to the even result.
RTCB_BOTH uint32_t shift_rounding(uint32_t bits, int by) { return (bits + (1u << (by - 1)) - 1 + (bits >> by & 1)) >> by; }

// An 8-bit format, less its sign and its special values. A number that is too large gets a code past the last.
template <int Fraction, int Bias> struct ByteFormat {
  static constexpr uint32_t rebias = uint32_t(127 - Bias) << 23;
  static constexpr float steps_in_one = 1 << (Bias + Fraction - 1);  // Of the subnormal numbers.

  RTCB_BOTH static uint32_t encode(float value) {
    uint32_t bits = fp32_to_bits(value) & 0x7fffffff;
    if (bits < rebias + (1 << 23)) return uint32_t(rintf(fp32_from_bits(bits) * steps_in_one));
    return shift_rounding(bits - rebias, 23 - Fraction);
  }
  RTCB_BOTH static float decode(uint32_t byte) {
    uint32_t code = byte & 0x7f;
    float size = code >> Fraction ? fp32_from_bits((code << (23 - Fraction)) + rebias) : code * (1 / steps_in_one);
    return with_sign(fp32_to_bits(size), byte);
  }
  RTCB_BOTH static float with_sign(uint32_t bits, uint32_t byte) { return fp32_from_bits(bits | (byte & 0x80) << 24); }
  RTCB_BOTH static uint32_t sign(float value) { return fp32_to_bits(value) >> 24 & 0x80; }

  // For the formats that have a NaN of each sign. Anything larger becomes `ceiling`.
  RTCB_BOTH static uint8_t capped(float value, uint32_t ceiling) {
    uint32_t code = encode(value);
    return uint8_t(sign(value) | (value != value ? 0x7f : code < ceiling ? code : ceiling));
  }
  // For those whose one NaN, which is also what overflows, has the place of minus zero.
  RTCB_BOTH static uint8_t unsigned_zero(float value) {
    uint32_t code = encode(value);
    return uint8_t(code > 0x7f ? 0x80 : code ? sign(value) | code : 0);
  }
};

}  // namespace detail

struct alignas(2) Half {
  RTCB_STORAGE(Half, unsigned short)
  RTCB_BOTH Half(float value) : Half(__float2half(value)) {}
  RTCB_BOTH Half(const __half& value) : x(*reinterpret_cast<const unsigned short*>(&value)) {}
  RTCB_BOTH operator __half() const { return *reinterpret_cast<const __half*>(&x); }
  RTCB_BOTH operator float() const { return __half2float(*reinterpret_cast<const __half*>(&x)); }
};

struct alignas(2) BFloat16 {
  RTCB_STORAGE(BFloat16, unsigned short)
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  RTCB_BOTH BFloat16(float value) : BFloat16(__float2bfloat16(value)) {}
#else
  RTCB_BOTH BFloat16(float value) : x(value != value ? 0x7fc0 : detail::shift_rounding(detail::fp32_to_bits(value), 16)) {}
#endif
  RTCB_BOTH BFloat16(const __nv_bfloat16& value) : x(*reinterpret_cast<const unsigned short*>(&value)) {}
  RTCB_BOTH explicit operator __nv_bfloat16() const { return *reinterpret_cast<const __nv_bfloat16*>(&x); }
  RTCB_BOTH operator float() const { return __bfloat162float(*reinterpret_cast<const __nv_bfloat16*>(&x)); }
};

struct Float8_e4m3fn {
  RTCB_STORAGE(Float8_e4m3fn, uint8_t)
  using Format = detail::ByteFormat<3, 7>;
#ifdef RTCBUILD_E4M3_OVERFLOWS_TO_NAN  // As in torch 2.11 and before.
  RTCB_BOTH Float8_e4m3fn(float value) : x(Format::capped(value, 0x7f)) {}
#else
  RTCB_BOTH Float8_e4m3fn(float value) : x(Format::capped(value, 0x7e)) {}
#endif
  RTCB_BOTH operator float() const { return isnan() ? Format::with_sign(0x7ff00000, x) : Format::decode(x); }
  RTCB_BOTH bool isnan() const { return (x & 0x7f) == 0x7f; }
  RTCB_BOTH bool isinf() const { return false; }
};

struct Float8_e5m2 {
  RTCB_STORAGE(Float8_e5m2, uint8_t)
  RTCB_BOTH Float8_e5m2(float value) : x(detail::ByteFormat<2, 15>::capped(value, 0x7c)) {}
  RTCB_BOTH operator float() const {  // It is the high byte of a Half.
    return detail::ByteFormat<2, 15>::with_sign(detail::fp32_to_bits(Half((x & 0x7f) << 8, Half::from_bits())), x);
  }
  RTCB_BOTH bool isnan() const { return (x & 0x7f) > 0x7c; }
  RTCB_BOTH bool isinf() const { return (x & 0x7f) == 0x7c; }
};

#define RTCB_UNSIGNED_ZERO(Type, fraction, bias)                                                               \
  struct Type {                                                                                                \
    RTCB_STORAGE(Type, uint8_t)                                                                                \
    using Format = detail::ByteFormat<fraction, bias>;                                                         \
    RTCB_BOTH Type(float value) : x(Format::unsigned_zero(value)) {}                                           \
    RTCB_BOTH operator float() const { return isnan() ? detail::fp32_from_bits(0x7f800001) : Format::decode(x); } \
    RTCB_BOTH bool isnan() const { return x == 0x80; }                                                         \
    RTCB_BOTH bool isinf() const { return false; }                                                             \
  };
RTCB_UNSIGNED_ZERO(Float8_e4m3fnuz, 3, 8)
RTCB_UNSIGNED_ZERO(Float8_e5m2fnuz, 2, 16)

struct Float8_e8m0fnu {  // A float's exponent alone.
  RTCB_STORAGE(Float8_e8m0fnu, uint8_t)
  RTCB_BOTH Float8_e8m0fnu(float value) {
    uint32_t bits = detail::fp32_to_bits(value) & 0x7fffffff;
    // A tie goes up, except from the exponent of the subnormal numbers.
    x = uint8_t(bits >= 0x7f800000 ? 0xff : bits == 0x400000 ? 0 : (bits + 0x400000) >> 23);
  }
  RTCB_BOTH operator float() const { return detail::fp32_from_bits(isnan() ? 0x7f800001 : x ? x << 23 : 0x400000); }
  RTCB_BOTH bool isnan() const { return x == 0xff; }
};

struct Float4_e2m1fn_x2 {
  uint8_t val_;
  Float4_e2m1fn_x2() = default;
  RTCB_BOTH explicit Float4_e2m1fn_x2(uint8_t bits) : val_(bits) {}
  RTCB_BOTH friend bool operator==(Float4_e2m1fn_x2 a, Float4_e2m1fn_x2 b) { return a.val_ == b.val_; }
  RTCB_BOTH friend bool operator!=(Float4_e2m1fn_x2 a, Float4_e2m1fn_x2 b) { return a.val_ != b.val_; }
};

// With a wider float, arithmetic is done in that. With an integer, the integer is first rounded to the narrow type.
#define RTCB_WITH_FLOAT(Type, op, Wide)                                                 \
  RTCB_BOTH Wide operator op(Type a, Wide b) { return Wide(float(a)) op b; }            \
  RTCB_BOTH Wide operator op(Wide a, Type b) { return a op Wide(float(b)); }
#define RTCB_WITH_INTEGER(Type, op, Integer)                                            \
  RTCB_BOTH Type operator op(Type a, Integer b) { return a op Type(float(b)); }         \
  RTCB_BOTH Type operator op(Integer a, Type b) { return Type(float(a)) op b; }
#define RTCB_OPERATOR(Type, op)                                                         \
  RTCB_BOTH Type operator op(const Type& a, const Type& b) { return float(a) op float(b); } \
  RTCB_BOTH Type& operator op##=(Type& a, const Type& b) { return a = a op b; }         \
  RTCB_BOTH float& operator op##=(float& a, const Type& b) { return a op##= float(b); } \
  RTCB_WITH_FLOAT(Type, op, float) RTCB_WITH_FLOAT(Type, op, double)                    \
  RTCB_WITH_INTEGER(Type, op, int) RTCB_WITH_INTEGER(Type, op, long) RTCB_WITH_INTEGER(Type, op, long long)
#define RTCB_ARITHMETIC(Type) RTCB_OPERATOR(Type, +) RTCB_OPERATOR(Type, -) RTCB_OPERATOR(Type, *) RTCB_OPERATOR(Type, /)
#define RTCB_NEGATION(Type) RTCB_BOTH Type operator-(const Type& a) { return -float(a); }

RTCB_ARITHMETIC(Half)
RTCB_ARITHMETIC(BFloat16) RTCB_NEGATION(BFloat16)
RTCB_ARITHMETIC(Float8_e4m3fn) RTCB_NEGATION(Float8_e4m3fn)
RTCB_ARITHMETIC(Float8_e5m2) RTCB_NEGATION(Float8_e5m2)
RTCB_ARITHMETIC(Float8_e4m3fnuz) RTCB_NEGATION(Float8_e4m3fnuz)
RTCB_ARITHMETIC(Float8_e5m2fnuz) RTCB_NEGATION(Float8_e5m2fnuz)
#if (defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 530) || defined(__HIPCC_RTC__)
RTCB_BOTH Half operator-(const Half& a) { return __hneg(a); }
#else
RTCB_NEGATION(Half)
#endif

// torch's build turns the operators of __half off, and a Half then compares as a float. This does so with them on.
#define RTCB_COMPARISON(op)                                                                                        \
  template <class A, class B, std::enable_if_t<(std::is_same<A, Half>::value && std::is_same<B, Half>::value), int> = 0> \
  RTCB_BOTH bool operator op(const A& a, const B& b) { return float(a) op float(b); }                              \
  template <class A, class B, std::enable_if_t<(std::is_same<A, Half>::value && std::is_arithmetic<B>::value), char> = 0> \
  RTCB_BOTH bool operator op(const A& a, const B& b) { return float(a) op b; }                                     \
  template <class A, class B, std::enable_if_t<(std::is_arithmetic<A>::value && std::is_same<B, Half>::value), bool> = false> \
  RTCB_BOTH bool operator op(const A& a, const B& b) { return a op float(b); }
RTCB_COMPARISON(==) RTCB_COMPARISON(!=) RTCB_COMPARISON(<) RTCB_COMPARISON(<=) RTCB_COMPARISON(>) RTCB_COMPARISON(>=)

__device__ inline Half __ldg(const Half* p) { return Half(::__ldg(&p->x), Half::from_bits()); }
__device__ inline BFloat16 __ldg(const BFloat16* p) { return BFloat16(::__ldg(&p->x), BFloat16::from_bits()); }

namespace detail {

// The values are given as bits. `Top` is that of infinity, or 0 for a type without one.
template <class Type, int Digits, int Least, int Largest, int Lowest, int Epsilon, int OneHalf, int NotANumber, int Top>
struct Limits {
  static constexpr bool is_specialized = true, is_signed = true, is_integer = false, is_exact = false, is_bounded = true;
  static constexpr bool has_infinity = Top != 0, has_quiet_NaN = true, is_modulo = false;
  static constexpr int radix = 2, digits = Digits;
  RTCB_BOTH static constexpr Type min() { return {Least, {}}; }
  RTCB_BOTH static constexpr Type max() { return {Largest, {}}; }
  RTCB_BOTH static constexpr Type lowest() { return {Lowest, {}}; }
  RTCB_BOTH static constexpr Type epsilon() { return {Epsilon, {}}; }
  RTCB_BOTH static constexpr Type round_error() { return {OneHalf, {}}; }
  RTCB_BOTH static constexpr Type quiet_NaN() { return {NotANumber, {}}; }
  RTCB_BOTH static constexpr Type denorm_min() { return {1, {}}; }
  RTCB_BOTH static constexpr Type infinity() { return {Top ? Top : NotANumber, {}}; }
};

}  // namespace detail
}  // namespace c10

#define RTCB_LIMITS(Type, least_exponent, most_exponent, ...)                                          \
  template <> struct std::numeric_limits<c10::Type> : c10::detail::Limits<c10::Type, __VA_ARGS__> {    \
    static constexpr int min_exponent = least_exponent, max_exponent = most_exponent;                  \
  };
RTCB_LIMITS(Half, -13, 16, 11, 0x0400, 0x7bff, 0xfbff, 0x1400, 0x3800, 0x7e00, 0x7c00)
RTCB_LIMITS(BFloat16, -125, 128, 8, 0x0080, 0x7f7f, 0xff7f, 0x3c00, 0x3f00, 0x7fc0, 0x7f80)
RTCB_LIMITS(Float8_e4m3fn, -5, 8, 4, 0x08, 0x7e, 0xfe, 0x20, 0x30, 0x7f, 0)
RTCB_LIMITS(Float8_e5m2, -13, 16, 3, 0x04, 0x7b, 0xfb, 0x34, 0x38, 0x7f, 0x7c)
RTCB_LIMITS(Float8_e4m3fnuz, -6, 8, 4, 0x08, 0x7f, 0xff, 0x28, 0x38, 0x80, 0)
RTCB_LIMITS(Float8_e5m2fnuz, -14, 16, 3, 0x04, 0x7f, 0xff, 0x34, 0x38, 0x80, 0)

#undef RTCB_STORAGE
#undef RTCB_UNSIGNED_ZERO
#undef RTCB_WITH_FLOAT
#undef RTCB_WITH_INTEGER
#undef RTCB_OPERATOR
#undef RTCB_ARITHMETIC
#undef RTCB_NEGATION
#undef RTCB_COMPARISON
#undef RTCB_LIMITS
