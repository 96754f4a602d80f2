"""A project that uses each feature of a call, and calls to it written in both Python and C."""

import struct

SOURCE = """
#include <cuda.h>
#include <cuda_fp16.h>
#include <rtcbuild/layout.cuh>
template <int...> __global__ void k(const float* x, float* y) {}
template <class T, class A> __global__ void typed(A alpha, const T* x, T* y) {}
template <class T> __global__ void ramp(T* y, T start, int n) {}
__global__ void scalars(int i, unsigned long long u, bool b, __half h, float eps, signed char small) {}
__global__ void extras(const float* x, const float* bias, float* y, int* count, float* temporary) {}
struct Plain { int count; double scale; };
struct Fields { const float* q; int d; float* o; };
__global__ void structs(Plain p, Fields f, rtcbuild::Layout lq) {}
struct Large { char bytes[6000]; };
__global__ void large(Large p) {}
__constant__ float table[4];
__device__ int level;
__global__ void variables(float* y) { *y = table[level]; }
__global__ void tma(const __grid_constant__ CUtensorMap map, float* y) {}
__global__ void raw(const float* x, int n) {}
"""
SPEC = """
name: ops
archs: [sm_90]
x-kernel: &kernel
  source: k.cu
  entry: k<>
  args: {x: "in float32[n]", y: "out float32[n]"}
  launch: {grid: n, block: 32}
x-one: &one {source: k.cu, launch: {grid: 1, block: 1}}
kernels:
  vector:
    <<: *kernel
    entry: k<{{ VEC }}, {{ BLOCK }}>
    tune: {VEC: [4, 2], BLOCK: [64, 128]}
    when: [n % VEC == 0, "aligned(x, 4 * VEC)", n <= 100 * BLOCK]
    launch: {grid: n // VEC, block: BLOCK}
  picky:
    <<: *kernel
    tune: {A: [2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13]}
    when: n % A == 0
  tuned:
    <<: *kernel
    params: {P: [1, 2]}
    tune: {BLOCK: [32, 64, 128], SKIP: [0, 1]}
    when: BLOCK != 64 or n % 2 == 0
    launch: {grid: 1 + SKIP, block: BLOCK}
  labelled:
    <<: *kernel
    entry: k<{{ op }}, {{ FLAG | int }}>
    params: {op: {add: 1, mul: 2}, FLAG: [false, true], ONLY: 3}
    where: op == "add" or FLAG
  by_size: {<<: *kernel, entry: "k<{{ n }}>", params: {n: [4, 8]}}
  staged:
    <<: *kernel
    tune: {STAGES: [4, 2]}
    launch: {grid: 1, block: 32, shared: STAGES * n * 1024}
  clustered: {<<: *kernel, launch: {grid: n, block: 32, cluster: 2, pdl: true}}
  resident: {<<: *kernel, launch: {size: n, max_waves: 1, cooperative: true}}
  usual: {<<: *kernel, archs: [compute_80, sm_80, sm_86, sm_90, sm_90a]}
  hopper:
    <<: *kernel
    entry: k<90, {{ DEPTH }}>
    archs: [sm_90a]
    tune: {DEPTH: [3, 5]}
    when: n % 8 == 0
    launch: {grid: DEPTH, block: 32, shared: n * 1024}
  either: {one_of: [hopper, usual]}
  doubles:
    <<: *one
    entry: typed<double, double>
    args: {alpha: float64, x: "in float64[*n]", y: "out float64[*n]"}
    require: n != 7
  any_float: {one_of: [doubles, typed]}
  typed:
    <<: *one
    entry: typed<{{ T }}, {{ T.acc }}>
    dtypes: [float16, float64]
    args: {alpha: T.acc, x: "in T[*rows, cols]", y: {type: "out T[*rows, cols]", alias: x}}
    require: cols < 100
  ramp:
    <<: *one
    entry: ramp<{{ T }}>
    dtypes: [int16, float32, complex64]
    args: {y: "out T[n]", start: T, n: int32}
  scalars:
    <<: *one
    args: {i: int32, u: uint64, b: bool, h: float16, eps: float32 = 0.25, small: int8 = 3}
  extras:
    <<: *one
    args:
      x: in float32[n]
      bias: in optional float32[n]
      y: out zeroed float32[2, n]
      count: out optional int32[]
      temporary: scratch zeroed float32[3 * n]
  structs:
    <<: *one
    args:
      p: struct
      f: {struct: {q: "in strided float32[b, d]", d: int32, o: "out float32[d, b]"}}
      lq: layout := q
  large: {<<: *one, args: {p: struct}}
  variables:
    <<: *one
    args: {y: "inout float32[]"}
    globals: {table: "in float32[4]", level: int32}
  tma:
    <<: *one
    inputs: {a: "in float32[rows, cols]"}
    args: {map: {tensormap: a, box: [4, 8]}, y: "out float32[rows]"}
  raw: {source: k.cu}
"""
TUNING = """
version: 1
gpus:
- name: Another GPU
  capability: "9.0"
  results:
  - {kernel: tuned, axes: {P: 1}, target: sm_90, fingerprint: "0", winners: [{choice: {BLOCK: 32, SKIP: 1}}]}
  - {kernel: tuned, axes: {P: 2}, target: sm_90, fingerprint: "0", winners: [{choice: {BLOCK: 128, SKIP: 0}}]}
- name: Stand-in G90
  capability: "9.0"
  results:
  - kernel: tuned
    axes: {P: 1}
    target: sm_90
    fingerprint: "0"
    winners: [{choice: {BLOCK: 64, SKIP: 1}, up_to: {n: 10}}, {choice: {BLOCK: 128, SKIP: 1}}]
"""
# An array lies in one of several pages of the device's memory. X is read and Y written.
PRELUDE = """
#include "ops.h"
#define AT(page, offset) (memory + (page) * 65536 + (offset))
#define X(n) rtcbuild_vector(AT(0, 0), RTCBUILD_FLOAT32, n)
#define Y(n) rtcbuild_vector(AT(1, 0), RTCBUILD_FLOAT32, n)
#define M(page, dtype, rows, cols) rtcbuild_matrix(AT(page, 0), RTCBUILD_##dtype, rows, cols)
#define V(page, dtype, n) rtcbuild_vector(AT(page, 0), RTCBUILD_##dtype, n)
#define S(page, dtype) rtcbuild_tensor(AT(page, 0), RTCBUILD_##dtype, 0, NULL, NULL)
#define WITH(kernel, ...) &(ops_##kernel##_options){__VA_ARGS__}
#define LIST(...) (int64_t[]){__VA_ARGS__}
static const struct { int count; double scale; } plain = {7, 0.5};
static const char large[6000] = {[5999] = 9};
"""
PLAIN = struct.pack("id", 7, 0.5)
# Python, and the same call in C.
LAUNCHED = {
    "vector(X(8), y=Y(8))": "vector(X(8), Y(8), NULL, NULL)",
    "vector(X(6), y=Y(6), stream=stream)": "vector(X(6), Y(6), stream, NULL)",
    "vector(X(6404), y=Y(6404))": "vector(X(6404), Y(6404), NULL, NULL)",
    "vector(X(10)[2:], y=Y(8))": "vector(rtcbuild_vector(AT(0, 8), RTCBUILD_FLOAT32, 8), Y(8), NULL, NULL)",
    "vector(X(8), y=Y(8), BLOCK=128)": "vector(X(8), Y(8), NULL, WITH(vector, .BLOCK = 128))",
    "vector(X(8), y=Y(8), grid=(3, 2), block=96, shared=70000)": "vector(X(8), Y(8), NULL, WITH(vector, "
    ".grid = rtcbuild_dim3(3, 2, 1), .block = rtcbuild_dim3(96, 1, 1), .shared = rtcbuild_int(70000)))",
    **{
        f"tuned(X({n}), y=Y({n}), P={p})": f"tuned(X({n}), Y({n}), {p}, NULL, NULL)"
        for n in (9, 10, 11)
        for p in (1, 2)
    },
    "tuned(X(4), y=Y(4), P=1, SKIP=0)": "tuned(X(4), Y(4), 1, NULL, WITH(tuned, .SKIP = OPS_TUNED_SKIP_0))",
    "labelled(X(1), y=Y(1), op='add', FLAG=False)": "labelled(X(1), Y(1), OPS_LABELLED_OP_ADD, false, NULL, NULL)",
    "labelled(X(1), y=Y(1), op='mul', FLAG=True)": "labelled(X(1), Y(1), OPS_LABELLED_OP_MUL, true, NULL, NULL)",
    "by_size(X(8), y=Y(8))": "by_size(X(8), Y(8), NULL, NULL)",
    "staged(X(100), y=Y(100))": "staged(X(100), Y(100), NULL, NULL)",
    "staged(X(100), y=Y(100), shared=0)": "staged(X(100), Y(100), NULL, WITH(staged, .shared = rtcbuild_int(0)))",
    "clustered(X(4), y=Y(4))": "clustered(X(4), Y(4), NULL, NULL)",
    "resident(X(9000), y=Y(9000))": "resident(X(9000), Y(9000), NULL, NULL)",
    "usual(X(8), y=Y(8))": "usual(X(8), Y(8), NULL, NULL)",
    **{f"either(X({n}), y=Y({n}))": f"either(X({n}), Y({n}), NULL, NULL)" for n in (7, 8, 800)},
    "either(X(8), y=Y(8), DEPTH=5)": "either(X(8), Y(8), NULL, WITH(either, .DEPTH = 5))",
    "typed(0.1, A(0, 'f2', 2, 3), y=A(1, 'f2', 2, 3))": "typed(0.1, M(0, FLOAT16, 2, 3), M(1, FLOAT16, 2, 3), 0, 0)",
    "typed(0.1, A(0, 'f8', 3), y=A(0, 'f8', 3))": "typed(0.1, V(0, FLOAT64, 3), V(0, FLOAT64, 3), NULL, NULL)",
    "ramp(-2, 5, y=A(1, 'i2', 5), T='int16')": "ramp(rtcbuild_int(-2), 5, V(1, INT16, 5), RTCBUILD_INT16, NULL, NULL)",
    "ramp(1+2j, 5, y=A(1, 'c8', 5), T='complex64')": "ramp(rtcbuild_complex(1, 2), 5, V(1, COMPLEX64, 5), "
    "RTCBUILD_COMPLEX64, NULL, NULL)",
    "any_float(1, A(0, 'f2', 3), y=A(1, 'f2', 3))": "any_float(1, V(0, FLOAT16, 3), V(1, FLOAT16, 3), NULL, NULL)",
    "scalars(-5, 2**64 - 1, True, 0.75)": "scalars(-5, UINT64_MAX, true, 0.75, NULL, NULL)",
    "scalars(0, 1, False, 1, eps=0.0, small=0)": "scalars(0, 1, false, 1, NULL, "
    "WITH(scalars, .eps = rtcbuild_real(0), .small = rtcbuild_int(0)))",
    "extras(X(4), y=A(1, 'f4', 2, 4))": "extras(X(4), M(1, FLOAT32, 2, 4), rtcbuild_no_array(), NULL, NULL)",
    "extras(X(4), A(2, 'f4', 4), y=A(1, 'f4', 2, 4), count=A(3, 'i4'), stream=stream)": "extras(X(4), "
    "M(1, FLOAT32, 2, 4), S(3, INT32), stream, WITH(extras, .bias = V(2, FLOAT32, 4)))",
    "structs(PLAIN, A(0, 'f4', 3, 2, strides=(1, 5)), o=A(1, 'f4', 2, 3))": "structs(rtcbuild_struct(&plain, 16), "
    "rtcbuild_tensor(AT(0, 0), RTCBUILD_FLOAT32, 2, LIST(3, 2), LIST(1, 5)), M(1, FLOAT32, 2, 3), NULL, NULL)",
    "large(bytes(5999) + b'\\t')": "large(rtcbuild_struct(large, sizeof large), NULL, NULL)",
    "variables(A(1, 'f4'), X(4), 2)": "variables(S(1, FLOAT32), X(4), 2, NULL, NULL)",
    "tma(A(0, 'f4', 6, 16), y=Y(6))": "tma(M(0, FLOAT32, 6, 16), Y(6), NULL, NULL)",
    "raw(X(4), 4, grid=2, block=8)": "raw(X(4), 4, NULL, "
    "WITH(raw, .grid = rtcbuild_dim3(2, 1, 1), .block = rtcbuild_dim3(8, 1, 1)))",
}
IDLE = {
    "vector(X(0), y=Y(0))": "vector(rtcbuild_vector(NULL, RTCBUILD_FLOAT32, 0), Y(0), NULL, NULL)",
    "vector(X(8), y=Y(8), grid=0)": "vector(X(8), Y(8), NULL, WITH(vector, .grid = rtcbuild_dim3(0, 1, 1)))",
}
REFUSED = {
    "vector(X(7), y=Y(7))": "vector(X(7), Y(7), NULL, NULL)",
    "picky(X(17), y=Y(17))": "picky(X(17), Y(17), NULL, NULL)",
    "vector(X(6), y=Y(6), VEC=4)": "vector(X(6), Y(6), NULL, WITH(vector, .VEC = 4))",
    "vector(X(8), y=Y(8), VEC=3)": "vector(X(8), Y(8), NULL, WITH(vector, .VEC = 3))",
    "vector(X(8), y=Y(4))": "vector(X(8), Y(4), NULL, NULL)",
    "vector(X(8), y=X(8))": "vector(X(8), X(8), NULL, NULL)",
    "vector(None, y=Y(8))": "vector(rtcbuild_no_array(), Y(8), NULL, NULL)",
    "vector(A(0, 'i1', 8), y=Y(8))": "vector(V(0, INT8, 8), Y(8), NULL, NULL)",
    "vector(A(0, 'f4', 2, 4), y=Y(8))": "vector(M(0, FLOAT32, 2, 4), Y(8), NULL, NULL)",
    "vector(X(16)[::2], y=Y(8))": "vector(rtcbuild_tensor(memory, RTCBUILD_FLOAT32, 1, LIST(8), LIST(2)), Y(8), 0, 0)",
    "usual(X(8), y=Y(8), grid=(1, 1, 65536))": "usual(X(8), Y(8), 0, WITH(usual, .grid = rtcbuild_dim3(1, 1, 65536)))",
    "labelled(X(1), y=Y(1), op='mul', FLAG=False)": "labelled(X(1), Y(1), OPS_LABELLED_OP_MUL, false, NULL, NULL)",
    "labelled(X(1), y=Y(1), op=7, FLAG=False)": "labelled(X(1), Y(1), 7, false, NULL, NULL)",
    "by_size(X(5), y=Y(5))": "by_size(X(5), Y(5), NULL, NULL)",
    "by_size(X(8), y=Y(8), n=4)": "by_size(X(8), Y(8), NULL, WITH(by_size, .n = 4))",
    "staged(X(400), y=Y(400))": "staged(X(400), Y(400), NULL, NULL)",
    "clustered(X(3), y=Y(3))": "clustered(X(3), Y(3), NULL, NULL)",
    "either(A(0, 'i1', 8), y=Y(8))": "either(V(0, INT8, 8), Y(8), NULL, NULL)",
    "typed(1, X(3), y=Y(3))": "typed(1, X(3), Y(3), NULL, NULL)",
    "typed(1, A(0, 'f2', 100), y=A(1, 'f2', 100))": "typed(1, V(0, FLOAT16, 100), V(1, FLOAT16, 100), NULL, NULL)",
    "ramp(2.5, 5, y=A(1, 'i2', 5), T='int16')": "ramp(rtcbuild_real(2.5), 5, V(1, INT16, 5), RTCBUILD_INT16, 0, 0)",
    "ramp(2, 5, y=Y(5), T='int8')": "ramp(rtcbuild_int(2), 5, Y(5), RTCBUILD_INT8, NULL, NULL)",
    "any_float(1, X(3), y=Y(3))": "any_float(1, X(3), Y(3), NULL, NULL)",
    "any_float(1, A(0, 'f8', 7), y=A(1, 'f8', 7))": "any_float(1, V(0, FLOAT64, 7), V(1, FLOAT64, 7), NULL, NULL)",
    "scalars(3000000000, 0, True, 0)": "scalars(3000000000, 0, true, 0, NULL, NULL)",
    "scalars(0, 0, True, 1e6)": "scalars(0, 0, true, 1e6, NULL, NULL)",
    "large(PLAIN)": "large(rtcbuild_struct(&plain, 16), NULL, NULL)",
    "tma(A(0, 'f4', 6, 9), y=Y(6))": "tma(M(0, FLOAT32, 6, 9), Y(6), NULL, NULL)",
    "raw(X(4), 4)": "raw(X(4), 4, NULL, NULL)",
}
# Mistakes that only C can make.
MISTAKES = {
    "vector(X(8), rtcbuild_no_array(), NULL, NULL)": "vector(): 'y' is missing",
    "vector(rtcbuild_vector(NULL, RTCBUILD_FLOAT32, 8), Y(8), NULL, NULL)": "'x' has elements, but its data is NULL",
    "vector(rtcbuild_vector(memory, 99, 8), Y(8), NULL, NULL)": "'x' has the dtype 99",
    "vector(rtcbuild_vector(memory, 0, 8), Y(8), NULL, NULL)": "'x' has the dtype 0",
    "vector(X(-1), Y(8), NULL, NULL)": "'x' has a negative size",
    "vector(rtcbuild_tensor(memory, RTCBUILD_FLOAT32, 9, LIST(1,1,1,1,1,1,1,1,1), 0), Y(1), 0, 0)": "'x' has rank 9",
    "vector(X(8), Y(8), NULL, WITH(vector, .shared = rtcbuild_real(1)))": "'shared' must be an integer",
    "vector(X(8), Y(8), NULL, WITH(vector, .device = rtcbuild_int(1LL << 32)))": "'device' must be the index",
    "scalars(0, 0, true, 0, NULL, WITH(scalars, .eps = {.kind = 9}))": "'eps' is no number",
    "large(rtcbuild_struct(NULL, 6000), NULL, NULL)": "'p' is NULL",
    "either(X(7), Y(7), NULL, WITH(either, .DEPTH = 5))": "usual: it has no argument 'DEPTH'",
}
SHAPES = {
    "typed(1, A(0, 'f2', 2, 3))": "typed_shapes(1, M(0, FLOAT16, 2, 3), &out[0], NULL)",
    "ramp(1, 5, T='complex64')": "ramp_shapes(rtcbuild_int(1), 5, &out[0], RTCBUILD_COMPLEX64, NULL)",
    "extras(X(4), count=True)": "extras_shapes(X(4), &out[0], &out[1], NULL)",
    "extras(X(0))": "extras_shapes(X(0), &out[0], NULL, NULL)",
    "either(X(7))": "either_shapes(X(7), &out[0], NULL)",
}
SAME = {**LAUNCHED, **IDLE, **REFUSED, **SHAPES}
ON_SECOND = "usual(X(8), Y(8), NULL, WITH(usual, .device = rtcbuild_int(1)))"
STATEMENTS = [*SAME.values(), *MISTAKES, ON_SECOND, "preload(-1)"]
USUAL = "usual(X(8), y=Y(8))"
