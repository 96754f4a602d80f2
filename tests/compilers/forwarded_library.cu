// Facts about the parts of the standard library that come from cuda/std. nvcc checks them against the host's headers.
#include <algorithm>
#include <array>
#include <atomic>
#include <cinttypes>
#include <cmath>
#include <complex>
#include <ctime>
#include <functional>
#include <iterator>
#include <memory>
#include <new>
#include <numeric>
#include <optional>
#include <ratio>
#include <sstream>
#include <stdexcept>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

#define SAME(...) static_assert(std::is_same_v<__VA_ARGS__>)
constexpr std::array<int, 4> PRIMES{2, 3, 5, 7};
constexpr int PLAIN[] = {4, 9, 1};
struct Halves { int low, high; };
__device__ constexpr int tag(std::true_type) { return 1; }
__device__ constexpr int tag(...) { return 0; }

static_assert(PRIMES.back() == 7 && std::get<2>(PRIMES) == 5 && std::tuple_size_v<decltype(PRIMES)> == 4);
static_assert(sizeof(std::array<short, 3>) == 6 && std::size(PLAIN) == 3 && *std::prev(std::end(PLAIN)) == 1);
static_assert(std::apply(std::minus<>(), std::make_tuple(7, 2)) == 5 && std::greater<float>()(2, 1));
static_assert(std::get<2>(std::tuple_cat(std::make_tuple(1), std::make_tuple(2.5, 'c'))) == 'c');
SAME(std::tuple_element_t<1, std::tuple<int, float>>, float);
static_assert(std::optional<int>().value_or(3) == 3 && std::get<int>(std::variant<float, int>(4)) == 4);
static_assert(std::gcd(12, 18) == 6 && std::lcm(4, 6) == 12 && std::ratio_add<std::milli, std::ratio<1>>::num == 1001);
static_assert(std::complex<double>(1, 2).imag() == 2 && sizeof(std::complex<float>) == 8 && sizeof(std::atomic<int>) == 4);

// These are not in the quick parts of their headers.
static_assert(*std::max_element(PLAIN, PLAIN + 3) == 9 && std::minmax({3, 1, 2}) == std::make_pair(1, 3));
static_assert(std::make_pair(1, 2) < std::make_pair(1, 3) && std::get<1>(std::make_pair(1, 2)) == 2);
static_assert(std::is_aggregate_v<Halves> && std::is_scalar_v<int*> && std::extent_v<int[2][3], 1> == 3);
static_assert(tag(std::is_trivially_destructible<Halves>()) == 1 && tag(std::is_polymorphic<Halves>()) == 0);
SAME(std::invoke_result_t<std::plus<>, int, float>, float);
SAME(std::remove_all_extents_t<int[2][3]>, int);

struct Sample { float weight; std::complex<float> value; };
static_assert(sizeof(Sample) == 12 && alignof(std::complex<double>) == 8);
SAME(decltype(std::conj(std::complex<double>()) * 2.0 - std::polar(1.0, 2.0)), std::complex<double>);
SAME(decltype(std::norm(std::complex<float>()) + std::real(1.0f)), float);
SAME(decltype(std::complex<float>() /= std::complex<double>()), std::complex<float>&);
static_assert(std::complex<double>(std::complex<float>(1, 2)) == std::complex<double>(1, 2));
SAME(decltype(std::abs(std::complex<float>())), float);
SAME(decltype(std::exp(std::complex<float>())), std::complex<float>);
SAME(decltype(std::pow(std::complex<float>(), 2.0f)), std::complex<float>);
SAME(decltype(std::exp(1.0f)), float);

#if __cplusplus >= 202002L
#include <bit>
#include <concepts>
#include <numbers>
#include <span>

__device__ constexpr std::array<int, 4> sorted(std::array<int, 4> values) {
  std::sort(values.begin(), values.end(), std::greater<>());
  return values;
}
static_assert(sorted({3, 7, 2, 5}) == std::array<int, 4>{7, 5, 3, 2});
static_assert(std::accumulate(PRIMES.begin(), PRIMES.end(), 0) == 17 && *std::lower_bound(PRIMES.begin(), PRIMES.end(), 4) == 5);
static_assert(std::popcount(0xf0u) == 4 && std::bit_ceil(5u) == 8 && std::countr_zero(8u) == 3);
static_assert(std::span(PLAIN).subspan(1).front() == 9 && std::floating_point<float> && !std::integral<float>);
static_assert(std::numbers::pi == M_PI && std::numbers::sqrt2_v<float> == float(M_SQRT2) && std::numbers::ln2 == M_LN2);
static_assert(std::numbers::inv_sqrtpi == M_2_SQRTPI / 2 && std::numbers::sqrt3 == 0x1.bb67ae8584caap0);
#endif

extern "C" __global__ void k(std::complex<float>* z, float* x, int64_t n) {
  auto [a, b] = std::make_tuple(x[0], x[1]);
  auto [c, d] = std::array<float, 2>{a, b};
  auto [e, f] = std::make_pair(c, d);
  new (std::addressof(x[2])) float(e + f);
  printf("%" PRId64 "\n", n);
  using namespace std;
  x[3] = sqrt(x[3]) + exp(x[4]) + abs(x[5]) + max(a, b) + pow(a, b) + is_same<int, float>::value + z->real();
}
