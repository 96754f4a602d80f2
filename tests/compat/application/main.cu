// A program as people write them for nvcc, with traps for whatever takes its host code out.
// The kernel stores one number for each trap. nvcc, given the file as it is, says what they should be.
#include <unistd.h>

#include <chrono>
#include <iostream>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include <cuda_runtime.h>

#include "support/annotations.h"
#include "support/timer.h"

using namespace std;
using std::cerr;
namespace clocks = std::chrono;

static map<string, int> launches;
static vector<float> weights;  // Its name is that of a parameter below.
int next_seed = rand();

// Overloads and specialisations whose annotations are hidden. Without one, another would be chosen.
HD int pick(long) { return 1; }
HD_INLINE int pick(int) { return 2; }
FROM_THE_COMMAND_LINE int pick(char) { return 3; }
ANNOTATED(int) pick(short) { return 4; }
#if defined(__CUDACC__) || defined(__HIP__)
__device__
#else
inline
#endif
int pick(float) { return 5; }
string pick(const string& name) { return name + "}"; }

template <class T> struct Width { static constexpr int value = 10; };
template <> struct Width<float> {
  static constexpr int value = 11;
  static string name() { return "float"; }
  static int checked(int width) { if (width < 0) throw invalid_argument("width"); return width; }
};
template <> struct Width<string> { static constexpr int value = -1; };
#define WIDTH(type, width)                        \
  template <> struct Width<type> {                \
    static constexpr int value = width;           \
    static void print() { std::cout << #type; }   \
  };
WIDTH(double, 12)
WIDTH(short, 13)

template <class T> HD int rank_of() { return 20; }
template <> HD int rank_of<int>() { return 21; }

constexpr int twice(int value) { return 2 * value; }
constexpr int kTile = twice(15);
constexpr int kTable[] = {31, 32};
const int kLast = kTable[1];
typedef enum : int { kFirst = 40, kSecond } Order;

// Macros that make host code beside what must stay.
template <class T> constexpr int kLanes = 90;
#define LANES(type, count) template <> constexpr int kLanes<type> = count; void show(type) { std::cout << count; }
LANES(int, 91)
#define FIELDS int first, second; void clear() { throw 0; }
struct Fields { FIELDS char rest[92]; };
#define BEGIN_RECORD(name) struct name {
#define END_RECORD };
BEGIN_RECORD(Record)
  char never_named[103];
END_RECORD
#define PACKED _Pragma("pack(push, 1)")
PACKED
void refuse() { throw 0; }
struct Packed { char bytes[101]; int number; };
#pragma pack(pop)
#define REGISTER(name) static std::map<int, int> name##_table;
REGISTER(traps)

struct Owner { __host__ ~Owner() {} };

#ifdef NOT_DEFINED
int on_the_host() { throw 0;
#else
__device__ int pick(double) { return 6;
#endif
}

// Named only by pasting.
struct Lanes4 { static constexpr int value = 50; };
#define JOIN(a, b) a##b

// Host methods go, and the layout stays.
struct Shape {
  Shape() = default;
  explicit Shape(const vector<int>& sizes) : rows(sizes.at(0)), columns(sizes.at(1)) {}
  Shape(int count) : rows(count), columns(1) { cerr << "a column\n"; }
  __host__ void print() const;
  string describe() const { return to_string(rows); }
  HD int size() const;
  friend ostream& operator<<(ostream& out, const Shape& shape) { return out << shape.describe(); }

 public:
  int rows, columns;
};
void Shape::print() const { cout << *this << endl; }
HD int Shape::size() const { return 60; }

#ifdef NOT_DEFINED
void report(FILE* file,
            long code) {
#else
void report(FILE* file,
            int code) {
#endif
#define DEFINED_IN_A_HOST_FUNCTION 70
#pragma unroll
  for (int i = 0; i < code; i++) fprintf(file, "%s { größe \\", R"(" } ")");
}

#if 0
This isn't C++ {
#endif

OPEN_NAMESPACE
extern "C" {
__global__ void __launch_bounds__(kTile + 2) traps(volatile int* out, const float* weights, Shape shape) {
  out[0] = pick(1L);
  out[1] = pick(1);
  out[2] = pick('c');
  out[3] = pick(short(1));
  out[4] = pick(1.0f);
  out[5] = Width<float>::value;
  out[6] = Width<double>::value;
  out[7] = Width<short>::value;
  out[8] = rank_of<int>();
  out[9] = kTile;
  out[10] = kLast;
  out[11] = kSecond;
  out[12] = JOIN(Lanes, 4)::value;
  out[13] = shape.size();
  out[14] = sizeof(Shape);
  out[15] = DEFINED_IN_A_HOST_FUNCTION;
  uint32_t count = 80;
  {
#include "support/statements.inc"
  }
  out[17] = count;
  out[18] = __LINE__;
  out[19] = line_of_header();
  out[20] = sizeof(uint) + std::numeric_limits<uint8_t>::max() + (FLT_MAX > 0);
  out[21] = kLanes<int>;
  out[22] = sizeof(Fields);
  out[23] = sizeof(Record);
  out[24] = sizeof(Packed);
  out[25] = 110 + std::is_trivially_copyable_v<Owner>;
  out[26] = pick(1.0);
}

void launch_traps(int* out) { traps<<<1, 1>>>(out, nullptr, Shape(3)); }
}
CLOSE_NAMESPACE

// A kernel and its launcher from one macro, and a template's launcher instantiated by another.
#define UNARY(name, expression)                                               \
  extern "C" __global__ void name##_kernel(float* x) { *x = expression; }     \
  void name(float* x) {                                                       \
    name##_kernel<<<1, 1>>>(x);                                               \
    CHECK(cudaGetLastError());                                                \
  }
UNARY(negate_one, -*x)

template <class T> __global__ void fill(T* x) { *x = 1; }
template __global__ void fill<int>(int*);
template <class T> void start_fill(T* x) { fill<<<1, 1>>>(x); }
template <class T> void run_fill(T* x) { start_fill(x); }
template void run_fill<float>(float*);
#define INSTANTIATE(T) template void run_fill<T>(T*);
INSTANTIATE(double)

int main() try {
  Timer timer;
  auto buffer = make_unique<int[]>(kTile);
  launches["traps"] += [&](int more) { return more + next_seed; }(1);
  app::launch_traps(buffer.get());
  report(stderr, Width<float>::checked(timer.size()));
  return sleep(0);
} catch (const exception& error) {
  cerr << error.what();
}
