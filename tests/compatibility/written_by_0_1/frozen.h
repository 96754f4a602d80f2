/* Written by `rtcbuild export --c` 0.1.0 from the bundle 'frozen'. Changes are lost at the next export. */

#ifndef RTCBUILD_BUNDLE_frozen_H
#define RTCBUILD_BUNDLE_frozen_H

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

#ifdef __cplusplus
extern "C" {
#endif

/* Why the calling thread's last failed call to this bundle failed. */
const char *frozen_error(void);

/* Loads every image that a GPU can run now, and not at each kernel's first call. -1 is the current GPU. */
rtcbuild_status frozen_preload(int device);

typedef enum {
  FROZEN_SCALE_OP_MUL = 1, /* 'mul' */
  FROZEN_SCALE_OP_ADD = 2, /* 'add' */
} frozen_scale_op;

typedef struct {
  rtcbuild_number alpha; /* Default: 0.75. */
  rtcbuild_dtype T; /* float16, float32. */
  int64_t BLOCK; /* 256, 128. */
  rtcbuild_number device, shared;
  rtcbuild_dims grid, block;
} frozen_scale_options;

/* scale(x: in T[*rows, cols], alpha: T.acc = 0.75, *, y: out T[*rows, cols] = None, op: 'mul' | 'add') -> y
 *
 * y = alpha * x, or alpha + x.
 */
rtcbuild_status frozen_scale(
    rtcbuild_array x,
    rtcbuild_array y,
    frozen_scale_op op,
    void *stream,
    const frozen_scale_options *options RTCBUILD_OPTIONAL);

/* Gives each output the dtype and shape that this call needs, and launches nothing. */
rtcbuild_status frozen_scale_shapes(
    rtcbuild_array x,
    rtcbuild_array *y,
    frozen_scale_op op,
    const frozen_scale_options *options RTCBUILD_OPTIONAL);

typedef struct {
  rtcbuild_array bias;
  rtcbuild_number gain; /* Default: 2. */
  rtcbuild_number device, shared;
  rtcbuild_dims grid, block;
} frozen_gather_options;

/* gather(x: in strided float32[n], bias: in optional float32[n] = None, gain: float32 = 2, *, y: out float32[n] = None) -> y */
rtcbuild_status frozen_gather(
    rtcbuild_array x,
    rtcbuild_array y,
    void *stream,
    const frozen_gather_options *options RTCBUILD_OPTIONAL);

/* Gives each output the dtype and shape that this call needs, and launches nothing. */
rtcbuild_status frozen_gather_shapes(
    rtcbuild_array x,
    rtcbuild_array *y,
    const frozen_gather_options *options RTCBUILD_OPTIONAL);

typedef struct {
  rtcbuild_number device, shared;
  rtcbuild_dims grid, block;
} frozen_tiled_options;

/* tiled(x: in float32[rows, 32]) -> None */
rtcbuild_status frozen_tiled(rtcbuild_array x, void *stream, const frozen_tiled_options *options RTCBUILD_OPTIONAL);

typedef struct {
  rtcbuild_number device, shared;
  rtcbuild_dims grid, block;
} frozen_plain_options;

/* plain(x: in float32[rows, cols]) -> None */
rtcbuild_status frozen_plain(rtcbuild_array x, void *stream, const frozen_plain_options *options RTCBUILD_OPTIONAL);

typedef struct {
  rtcbuild_number device, shared;
  rtcbuild_dims grid, block;
} frozen_either_options;

/* either(x: in float32[rows, 32]) -> None */
rtcbuild_status frozen_either(rtcbuild_array x, void *stream, const frozen_either_options *options RTCBUILD_OPTIONAL);

typedef struct {
  rtcbuild_number device, shared;
  rtcbuild_dims grid, block;
} frozen_fill_options;

/* fill(x: inout float32[...], value: float32, *, grid, block) -> None */
rtcbuild_status frozen_fill(
    rtcbuild_array x,
    double value,
    void *stream,
    const frozen_fill_options *options RTCBUILD_OPTIONAL);

#ifdef __cplusplus
}
#endif

#endif
