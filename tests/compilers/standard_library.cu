// Facts about the standard library. nvcc checks them against the host's real headers, NVRTC and hipRTC against the stand-ins.
#include <algorithm>
#include <cassert>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <limits>
#include <type_traits>
#include <utility>

#define SAME(...) static_assert(std::is_same_v<__VA_ARGS__>)
template <class T> using L = std::numeric_limits<T>;
struct Base { char c; double d; };
struct Derived : Base {};
enum class Small : short {};
struct Reversed { __host__ __device__ constexpr bool operator()(int a, int b) const { return b < a; } };

static_assert(sizeof(std::int8_t) == 1 && sizeof(uint16_t) == 2 && sizeof(std::int32_t) == 4 && sizeof(uintptr_t) == 8);
static_assert(INT8_MIN == -128 && UINT16_MAX == 0xffff && INT32_MIN == -0x80000000LL && SIZE_MAX == ~0ULL);
static_assert(UINT64_C(1) << 63 == INT64_MAX + 1ULL && LONG_MIN == LLONG_MIN && UINT_MAX + 1 == 0 && CHAR_BIT == 8);
static_assert(FLT_MAX == 0x1.fffffep127f && FLT_MIN == 0x1p-126f && FLT_EPSILON == 0x1p-23f && FLT_MANT_DIG == 24);
static_assert(DBL_MAX == 0x1.fffffffffffffp1023 && DBL_MIN == 0x1p-1022 && DBL_EPSILON == 0x1p-52);
static_assert(M_PI == 0x1.921fb54442d18p1 && M_E == 0x1.5bf0a8b145769p1 && M_LOG2E == 0x1.71547652b82fep0);
static_assert(M_SQRT1_2 == 0x1.6a09e667f3bcdp-1 && M_2_SQRTPI == 0x1.20dd750429b6dp0 && M_LN2 == 0x1.62e42fefa39efp-1);
static_assert(M_LN10 == 0x1.26bb1bbb55516p1 && M_LOG10E == 0x1.bcb7b1526e50ep-2 && M_2_PI == 0x1.45f306dc9c883p-1);
static_assert(offsetof(Base, d) == 8);

static_assert(L<int>::min() == INT_MIN && L<int>::max() == INT_MAX && L<int>::digits == 31 && L<int>::digits10 == 9);
static_assert(L<uint8_t>::max() == 255 && L<int8_t>::lowest() == -128 && L<uint64_t>::max() == ~0ULL && L<bool>::max());
static_assert(L<int64_t>::min() == INT64_MIN && L<uint64_t>::digits10 == 19 && !L<unsigned>::is_signed);
static_assert(L<float>::lowest() == -FLT_MAX && L<const float>::min() == FLT_MIN && L<float>::denorm_min() == 0x1p-149f);
static_assert(L<double>::infinity() > DBL_MAX && L<double>::max_digits10 == 17 && L<float>::max_digits10 == 9);
static_assert(L<float>::max_exponent == 128 && L<double>::min_exponent == -1021 && !L<Base>::is_specialized);

SAME(std::conditional_t<false, int, float>, float);
SAME(std::enable_if_t<true>, void);
SAME(std::remove_cv_t<const volatile int>, int);
SAME(std::remove_pointer_t<const int* const>, const int);
SAME(std::decay_t<const int (&)[3]>, const int*);
SAME(std::decay_t<const int&>, int);
SAME(std::decay_t<void(int)>, void (*)(int));
SAME(std::common_type_t<short, float, int>, float);
SAME(std::make_unsigned_t<int64_t>, uint64_t);
SAME(std::make_signed_t<const unsigned char>, const signed char);
SAME(std::underlying_type_t<Small>, short);
SAME(std::make_index_sequence<5>, std::index_sequence<0, 1, 2, 3, 4>);
static_assert(std::make_integer_sequence<int, 1000>::size() == 1000);
static_assert(std::is_integral_v<const bool> && !std::is_integral_v<Small> && std::is_floating_point<double>::value);
static_assert(std::is_signed_v<float> && !std::is_signed_v<Base> && std::is_unsigned_v<bool> && !std::is_unsigned_v<int*>);
static_assert(std::is_pointer_v<int* const> && std::is_array_v<int[2]> && !std::is_const_v<const int*> && std::is_enum_v<Small>);
static_assert(std::is_base_of_v<Base, Derived> && std::is_convertible_v<int, float> && !std::is_convertible_v<Base, int>);
static_assert(std::is_trivially_copyable_v<Base> && std::is_constructible_v<Base> && std::alignment_of_v<Base> == 8);
static_assert(std::conjunction_v<std::true_type, std::negation<std::false_type>> && !std::disjunction_v<>);
static_assert(std::min(1, 2) == 1 && std::max(1, 2) == 2 && std::clamp(7, 0, 5) == 5 && std::make_pair(1, 2.5).second == 2.5);
static_assert(std::max({3, 9, 7}) == 9 && std::min({3, 9, 1}) == 1 && std::max(1, 2, Reversed()) == 1);
static_assert(std::min({3, 9, 1}, Reversed()) == 9 && std::clamp(7, 5, 0, Reversed()) == 5);
static_assert(std::is_pod_v<Base> && std::is_lvalue_reference_v<int&> && !std::is_lvalue_reference_v<int&&>);
static_assert(std::is_rvalue_reference_v<int&&> && !std::is_lvalue_reference_v<void> && !std::is_rvalue_reference_v<int>);
static_assert(sizeof(std::aligned_storage_t<6, 4>) == 8 && alignof(std::max_align_t) == 16);
static_assert(std::to_integer<int>(std::byte{6} >> 1 | std::byte{8}) == 11);
static_assert(L<unsigned>::is_modulo && L<float>::min_exponent10 == -37 && L<volatile float>::round_error() == 0.5f);
static_assert(L<double>::round_style == std::round_to_nearest && L<int>::has_denorm == std::denorm_absent);
static_assert(FP_NAN == 0 && FP_INFINITE == 1 && FP_ZERO == 2 && FP_SUBNORMAL == 3 && FP_NORMAL == 4);
#ifndef __NVCC__  // There they are not constant expressions.
static_assert(std::fpclassify(-0x1p-130f) == FP_SUBNORMAL && std::fpclassify(0x1p-130) == FP_NORMAL);
static_assert(std::fpclassify(-0.0) == FP_ZERO && std::fpclassify(-INFINITY) == FP_INFINITE && std::isnormal(3));
static_assert(std::isgreater(2, 1.5f) && !std::isunordered(1.0, 2.0));
#endif

SAME(decltype(std::sqrt(2.0f)), float);
SAME(decltype(std::sqrt(2)), double);
SAME(decltype(std::pow(2.0f, 2.0)), double);
SAME(decltype(std::fmax(2.0f, 1.0f)), float);
SAME(decltype(std::abs(-1.0f)), float);
SAME(decltype(std::fma(1.0f, 2, 3.0)), double);
SAME(decltype(std::fma(1.0f, 2.0f, 3.0f)), float);

extern "C" __global__ void k(float* x, std::size_t n) {
  assert(n > 0);
  std::memcpy(x, x + 1, sizeof *x);
  x[1] = std::exp(x[0]) + std::log2(x[1]) + std::pow(x[2], 2.0f) + std::fma(x[3], x[4], x[5]);
  x[2] = std::isnan(x[2]) ? -INFINITY : std::isinf(x[2]) ? NAN : HUGE_VALF;
  using namespace std;
  x[3] = sqrt(x[3]) + min(1, int(n));
}
