#pragma once
#include <cfloat>
#include <cstdint>
#include <cstdio>
#include <limits>

#if defined(__CUDACC__) || defined(__HIP__)
#define HD __host__ __device__
#else
#define HD
#endif
#define HD_INLINE HD __forceinline__
#define ANNOTATED(type) HD type
#define OPEN_NAMESPACE namespace app {
#define CLOSE_NAMESPACE }

inline void check(cudaError_t status, const char* file) {
  if (status != cudaSuccess) fprintf(stderr, "%s: %s\n", file, cudaGetErrorString(status));
}
#define CHECK(call) check(call, __FILE__)

HD inline int line_of_header() { return __LINE__; }
