/* The types that every exported bundle shares. */
#ifndef RTCBUILD_TYPES_1
#define RTCBUILD_TYPES_1

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
  RTCBUILD_OK,
  RTCBUILD_ARGUMENT_ERROR, /* The arguments do not match the kernel. Nothing was launched. */
  RTCBUILD_LAUNCH_ERROR,   /* The launch breaks a limit of the device or the image, or it failed. */
  RTCBUILD_DRIVER_ERROR,   /* The GPU driver is missing or reported a failure. */
  RTCBUILD_NO_IMAGE_ERROR  /* There is no image for this call on this GPU and driver. */
} rtcbuild_status;

typedef enum {
  RTCBUILD_NO_DTYPE,
  RTCBUILD_BOOL, RTCBUILD_INT8, RTCBUILD_INT16, RTCBUILD_INT32, RTCBUILD_INT64,
  RTCBUILD_UINT8, RTCBUILD_UINT16, RTCBUILD_UINT32, RTCBUILD_UINT64,
  RTCBUILD_FLOAT16, RTCBUILD_BFLOAT16, RTCBUILD_FLOAT32, RTCBUILD_FLOAT64, RTCBUILD_COMPLEX64, RTCBUILD_COMPLEX128,
  RTCBUILD_FLOAT8_E4M3FN, RTCBUILD_FLOAT8_E5M2
} rtcbuild_dtype;

enum { RTCBUILD_MAX_RANK = 8 };

/* A view of memory on the GPU. One that is all zeros is no array. */
typedef struct {
  void *data;
  rtcbuild_dtype dtype;
  int rank;
  int64_t shape[RTCBUILD_MAX_RANK];
  const int64_t *strides; /* In elements; NULL for a contiguous array. Read during each call. */
} rtcbuild_array;

/* These three are made by the functions below. One that is all zeros is not given. */
typedef struct { int kind; int64_t integer; double real, imaginary; } rtcbuild_number;
typedef struct { int given; int64_t sizes[3]; } rtcbuild_dims;
typedef struct { const void *data; size_t size; } rtcbuild_bytes;

static inline rtcbuild_array rtcbuild_tensor(const void *data, rtcbuild_dtype dtype, int rank, const int64_t *shape,
                                             const int64_t *strides) {
#ifdef __cplusplus
  rtcbuild_array array = {const_cast<void *>(data), dtype, rank, {0}, strides};
#else
  rtcbuild_array array = {(void *)(uintptr_t)data, dtype, rank, {0}, strides};
#endif
  for (int i = 0; i < rank && i < RTCBUILD_MAX_RANK; i++) array.shape[i] = shape[i];
  return array;
}

static inline rtcbuild_array rtcbuild_vector(const void *data, rtcbuild_dtype dtype, int64_t size) {
  return rtcbuild_tensor(data, dtype, 1, &size, NULL);
}

static inline rtcbuild_array rtcbuild_matrix(const void *data, rtcbuild_dtype dtype, int64_t rows, int64_t columns) {
  const int64_t shape[2] = {rows, columns};
  return rtcbuild_tensor(data, dtype, 2, shape, NULL);
}

/* For an optional output that is not wanted. */
static inline rtcbuild_array rtcbuild_no_array(void) { return rtcbuild_tensor(NULL, RTCBUILD_NO_DTYPE, 0, NULL, NULL); }

/* How many bytes a contiguous array of this dtype and shape takes. */
static inline size_t rtcbuild_nbytes(rtcbuild_array array) {
  static const unsigned char sizes[] = {0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16, 1, 1};
  size_t bytes = (size_t)array.dtype < sizeof sizes ? sizes[array.dtype] : 0;
  for (int i = 0; i < array.rank && i < RTCBUILD_MAX_RANK; i++) bytes *= (size_t)array.shape[i];
  return bytes;
}

static inline rtcbuild_number rtcbuild_int(int64_t value) {
  const rtcbuild_number number = {1, value, 0, 0};
  return number;
}

static inline rtcbuild_number rtcbuild_uint(uint64_t value) {
  const rtcbuild_number number = {value > INT64_MAX ? 2 : 1, (int64_t)value, 0, 0};
  return number;
}

static inline rtcbuild_number rtcbuild_real(double value) {
  const rtcbuild_number number = {3, 0, value, 0};
  return number;
}

static inline rtcbuild_number rtcbuild_complex(double real, double imaginary) {
  const rtcbuild_number number = {4, 0, real, imaginary};
  return number;
}

static inline rtcbuild_dims rtcbuild_dim3(int64_t x, int64_t y, int64_t z) {
  const rtcbuild_dims dims = {1, {x, y, z}};
  return dims;
}

/* A struct on the host, which the call copies. */
static inline rtcbuild_bytes rtcbuild_struct(const void *data, size_t size) {
  const rtcbuild_bytes bytes = {data, size};
  return bytes;
}

#ifdef __cplusplus
#define RTCBUILD_OPTIONAL = nullptr
#else
#define RTCBUILD_OPTIONAL
#endif

#endif
