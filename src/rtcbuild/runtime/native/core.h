/* What the files of the core share with each other. */
#ifndef RTCB_CORE_H
#define RTCB_CORE_H

#include "rtcb.h"

typedef enum {
#define OP(name, operands, place) RTCB_OP_##name,
#include "ops.h"
#undef OP
  RTCB_OPS
} rtcb_op;

/* rtcbuild::Layout, as layout.cuh declares it. */
enum { RTCB_LAYOUT_RANK = 8 };
typedef struct {
  int32_t rank, contiguous;
  int64_t size, shape[RTCB_LAYOUT_RANK], stride[RTCB_LAYOUT_RANK];
  uint64_t multiplier[RTCB_LAYOUT_RANK];
  uint8_t shift[RTCB_LAYOUT_RANK];
} rtcb_layout;

/* What a program stages for a tensor map, in the driver's codes and order: innermost dimension first. */
typedef struct {
  int64_t im2col, dtype, rank, interleave, swizzle, l2_promotion, fill, channels, pixels;
  int64_t shape[5], strides[4], box[5], element_strides[5], lower[3], upper[3];
} rtcb_map_request;
enum { RTCB_TENSOR_MAP_BYTES = 128 };

/* arrays.c. A function that returns text returns NULL when all is well. */
int64_t rtcb_stride(const rtcb_value *array, int dimension);
int rtcb_merged_stride(const rtcb_value *array, int first, int end, int64_t *stride);
int rtcb_overlaps_itself(const rtcb_value *array);
int rtcb_overlap(const rtcb_value *a, const rtcb_value *b);
int rtcb_same_elements(const rtcb_value *a, const rtcb_value *b);
const char *rtcb_pack_layout(const rtcb_value *array, void *out);

/* scalars.c. Returns 0 if the dtype cannot hold the value, RTCB_PACKED_AS_ZERO if it underflows, and otherwise 1. */
enum { RTCB_PACKED_AS_ZERO = 2 };
int rtcb_pack_scalar(const rtcb_value *value, int dtype, void *out);
/* `text` is the instruction's message, which states only the dtype's range. */
rtcb_status rtcb_refuse_underflow(rtcb_call *call, const char *text);

/* message.c. Both return `status`. */
__attribute__((format(printf, 3, 4))) rtcb_status rtcb_say(rtcb_status status, char *message, const char *format, ...);
rtcb_status rtcb_word(rtcb_status status, rtcb_call *call, const char *text, const int64_t *registers, int written,
                      const char *detail);

/* fit.c */
rtcb_status rtcb_auto_block(rtcb_call *call);
rtcb_status rtcb_fit(rtcb_call *call);
static inline int rtcb_has_blocks(const rtcb_call *call) {
  const int64_t *grid = call->geometry.grid;
  return !call->idle && grid[0] && grid[1] && grid[2];
}

/* interpret.c: runs a program up to its COMMIT, or to its end. */
rtcb_status rtcb_interpret(rtcb_call *call, const rtcb_program *program);

#endif
