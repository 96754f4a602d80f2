/* The parts of XLA's foreign function interface that the handler needs, so that building takes no JAX. XLA only ever
 * appends to these structs. A test holds each to jaxlib's own header. */
#ifndef RTCB_XLA_H
#define RTCB_XLA_H

#include <stddef.h>
#include <stdint.h>

/* The oldest version that has all of this, and the only one that every JAX takes. */
enum { XLA_MAJOR = 0, XLA_MINOR = 1 };
enum { XLA_METADATA_EXTENSION = 1, XLA_MAY_BE_CAPTURED = 1, XLA_SCALAR = 3, XLA_STRING = 4 };
enum { XLA_INVALID_ARGUMENT = 3, XLA_FAILED_PRECONDITION = 9, XLA_INTERNAL = 13 };

/* XLA's name and code for each dtype that kernels take, and the core's name. */
#define XLA_DTYPES(D)                                                                                                  \
  D(PRED, 1, BOOL) D(S8, 2, INT8) D(S16, 3, INT16) D(S32, 4, INT32) D(S64, 5, INT64) D(U8, 6, UINT8) D(U16, 7, UINT16) \
  D(U32, 8, UINT32) D(U64, 9, UINT64) D(F16, 10, FLOAT16) D(F32, 11, FLOAT32) D(F64, 12, FLOAT64)                      \
  D(C64, 15, COMPLEX64) D(BF16, 16, BFLOAT16) D(C128, 18, COMPLEX128) D(F8E5M2, 19, FLOAT8_E5M2)                       \
  D(F8E4M3FN, 20, FLOAT8_E4M3FN) D(F8E8M0FNU, 33, FLOAT8_E8M0FNU)
#define XLA_DTYPE(name, code, own) XLA_##name = code,
enum { XLA_DTYPES(XLA_DTYPE) };
#undef XLA_DTYPE

typedef struct xla_error xla_error;
typedef struct xla_context xla_context;

typedef struct xla_extension { size_t struct_size; int type; struct xla_extension *next; } xla_extension;
#define XLA_HEAD size_t struct_size; xla_extension *extension_start

typedef struct { XLA_HEAD; int major_version, minor_version; } xla_version;
typedef struct { size_t struct_size; xla_version api_version; uint32_t traits; } xla_metadata;
typedef struct { xla_extension extension_base; xla_metadata *metadata; } xla_metadata_extension;

/* Dense, with the last dimension innermost. */
typedef struct { XLA_HEAD; int dtype; void *data; int64_t rank, *dims; } xla_buffer;
typedef struct { XLA_HEAD; int64_t size; int *types; xla_buffer **args; } xla_buffers;
typedef struct { const char *ptr; size_t len; } xla_text;
typedef struct { int dtype; void *value; } xla_scalar;
/* In the order of their names. */
typedef struct { XLA_HEAD; int64_t size; int *types; xla_text **names; void **attrs; } xla_attributes;

typedef struct { XLA_HEAD; const char *message; int errc; } xla_new_error;
typedef struct { XLA_HEAD; xla_error *error; const char *message; } xla_error_message;
typedef struct { XLA_HEAD; xla_error *error; } xla_old_error;
typedef struct { XLA_HEAD; xla_context *ctx; void *stream; } xla_stream;
typedef struct { XLA_HEAD; xla_context *ctx; size_t size, alignment; void *data; } xla_new_memory;
typedef struct { XLA_HEAD; xla_context *ctx; size_t size; void *data; } xla_old_memory;
typedef struct { XLA_HEAD; xla_context *ctx; int32_t device_ordinal; } xla_device;

typedef struct {
  XLA_HEAD;
  xla_version api_version;
  const void *internal_api;
  xla_error *(*create_error)(xla_new_error *);
  void (*get_message)(xla_error_message *);
  void (*destroy_error)(xla_old_error *);
  void (*unused_3)(void);
  xla_error *(*get_stream)(xla_stream *);
  void (*unused_5_to_8[4])(void);
  xla_error *(*allocate)(xla_new_memory *);
  xla_error *(*release)(xla_old_memory *);
  void (*unused_11_to_16[6])(void);
  xla_error *(*get_device)(xla_device *);
} xla_api;

typedef struct {
  XLA_HEAD;
  const xla_api *api;
  xla_context *ctx;
  int stage;
  xla_buffers args, rets;
  xla_attributes attrs;
} xla_frame;

#endif
