/* Carries out a planned call: scratch, clearing, tensor maps, variables, and the launch itself. */
#include <string.h>

#include "driver.h"

enum { LAST_SPECIAL_STREAM = 2, FIRST_FAULT = 700, OUT_OF_RESOURCES = 701, LAST_FAULT = 719 };

/* What must be given back when the launch ends, whether or not it went well. */
typedef struct {
  rtcb_call *call;
  int capturing, has_scratch, holds_variables;
} progress;

static rtcb_status checked(const char *what, int code) { return rtcb_check(RTCB_BAD_LAUNCH, what, code); }

static size_t bytes_of(const rtcb_value *array) {
  return array->kind == RTCB_ARRAY ? (size_t)array->count * rtcb_dtype_sizes[array->dtype] : 0;
}

static rtcb_status allocate_scratch(progress *so_far) {
  rtcb_call *call = so_far->call;
  for (rtcb_value *array = call->slots; array < call->slots + call->slot_count; array++) {
    if (!(array->flags & RTCB_SCRATCH) || !array->count) continue;
    void *pool = rtcb_scratch_pool(call->device);
    const int code = pool ? rtcb_driver.pool_allocate(&array->address, bytes_of(array), pool, call->stream)
                          : rtcb_driver.allocate_async(&array->address, bytes_of(array), call->stream);
    if (code) {
      array->address = 0;
      return rtcb_wrap(checked("scratch", code), "allocating %zu bytes of ", bytes_of(array));
    }
    so_far->has_scratch = 1;
  }
  return RTCB_OK;
}

static void free_scratch(rtcb_call *call) {
  for (rtcb_value *array = call->slots; array < call->slots + call->slot_count; array++) {
    if ((array->flags & RTCB_SCRATCH) && array->address) rtcb_driver.free_async(array->address, call->stream);
  }
}

static rtcb_status pack_tensor_map(const rtcb_value *array, void *out, const void *staged) {
  rtcb_map_request request;
  uint64_t shape[5], strides[4];
  uint32_t box[5], steps[5];
  int lower[3], upper[3];
  if (array->kind != RTCB_ARRAY) return RTCB_OK; /* The map of an absent array stays zero. */
  memcpy(&request, staged, sizeof request);
  if (!rtcb_driver.encode_tiled || request.rank < 1 || request.rank > 5) {
    return rtcb_fail(RTCB_BAD_LAUNCH, "this driver cannot encode the tensor map");
  }
  for (int i = 0; i < 5; i++) {
    shape[i] = (uint64_t)request.shape[i];
    box[i] = (uint32_t)request.box[i];
    steps[i] = (uint32_t)request.element_strides[i];
    if (i < 4) strides[i] = (uint64_t)request.strides[i];
    if (i < 3) lower[i] = (int)request.lower[i];
    if (i < 3) upper[i] = (int)request.upper[i];
  }
  const int dtype = (int)request.dtype, interleave = (int)request.interleave, swizzle = (int)request.swizzle;
  const int l2 = (int)request.l2_promotion, fill = (int)request.fill;
  const uint32_t rank = (uint32_t)request.rank;
  const int code = request.im2col ? rtcb_driver.encode_im2col(out, dtype, rank, array->address, shape, strides, lower,
                                                              upper, (uint32_t)request.channels,
                                                              (uint32_t)request.pixels, steps, interleave, swizzle, l2, fill)
                                  : rtcb_driver.encode_tiled(out, dtype, rank, array->address, shape, strides, box, steps,
                                                             interleave, swizzle, l2, fill);
  /* Drivers up to 13.1 set bit 85 for a tensor that spans under 128 KiB, and Blackwell then reads out of bounds. */
  double span = (double)shape[0] * rtcb_dtype_sizes[array->dtype];
  for (uint32_t i = 1; i < rank; i++) span += ((double)shape[i] - 1) * (double)strides[i - 1];
  if (span < 128 * 1024 && rtcb_driver.version <= 13010) ((unsigned char *)out)[85 / 8] &= ~(1u << 85 % 8);
  return checked("encoding the tensor map", code);
}

static rtcb_status set_variable(progress *so_far, const rtcb_instruction *at, const void *host, uint64_t source, size_t bytes) {
  const rtcb_call *call = so_far->call;
  if (!so_far->holds_variables) RTCB_TRY(rtcb_hold_variables(call->function->module, call->stream, so_far->capturing));
  so_far->holds_variables = 1;
  return rtcb_set_variable(call, so_far->capturing, call->program->texts[at->text], host, source, bytes);
}

static rtcb_status carry_out(progress *so_far, const rtcb_instruction *at) {
  rtcb_call *call = so_far->call;
  if (at->op == RTCB_OP_PACK_POINTER) {
    const rtcb_value *array = &call->slots[at->a];
    if (array->kind == RTCB_ARRAY) memcpy(call->buffer + at->b, &array->address, sizeof array->address);
    return RTCB_OK;
  }
  /* With an empty grid, an output that is `zeroed` is still cleared. */
  if (at->op != RTCB_OP_ZERO && !rtcb_has_blocks(call)) return RTCB_OK;
  if (at->op == RTCB_OP_FILL_VARIABLE) return set_variable(so_far, at, call->buffer + at->b, 0, (size_t)at->a);
  const rtcb_value *array = &call->slots[at->a];
  const size_t bytes = bytes_of(array);
  if (at->op == RTCB_OP_PACK_TENSOR_MAP) return pack_tensor_map(array, call->buffer + at->b, call->buffer + at->c);
  if (at->op == RTCB_OP_COPY_TO_VARIABLE) return set_variable(so_far, at, NULL, bytes ? array->address : 0, bytes);
  return bytes ? checked("clearing an array", rtcb_driver.fill(array->address, 0, bytes, call->stream)) : RTCB_OK;
}

static int start_kernel(rtcb_call *call) {
  const rtcb_geometry *geometry = &call->geometry;
  void *parameters[RTCB_MAX_PARAMETERS], *function = call->function->handle;
  rtcb_launch_config config = {.shared = (unsigned)geometry->shared, .stream = call->stream};
  const unsigned *grid = config.grid, *block = config.block;
  for (int i = 0; i < call->program->parameter_count; i++) parameters[i] = call->buffer + call->program->parameters[i];
  for (int axis = 0; axis < 3; axis++) {
    config.grid[axis] = (unsigned)geometry->grid[axis];
    config.block[axis] = (unsigned)geometry->block[axis];
  }
  const int in_clusters = (call->has & RTCB_CLUSTER) && call->device->clusters;
  const int overlapped = (call->mode & RTCB_PDL) && rtcb_driver.launch_extended;
  if (!in_clusters && !overlapped) {
    return call->mode & RTCB_COOPERATIVE
               ? rtcb_driver.launch_cooperative(function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                                                config.shared, call->stream, parameters)
               : rtcb_driver.launch(function, grid[0], grid[1], grid[2], block[0], block[1], block[2], config.shared,
                                    call->stream, parameters, NULL);
  }
  rtcb_launch_attribute attributes[3], *next = attributes;
  const int64_t *cluster = geometry->cluster;
  if (in_clusters) {
    *next++ = (rtcb_launch_attribute){RTCB_ATTRIBUTE_CLUSTER,
                                      {(uint32_t)cluster[0], (uint32_t)cluster[1], (uint32_t)cluster[2]}};
  }
  if (overlapped) *next++ = (rtcb_launch_attribute){RTCB_ATTRIBUTE_PDL, {1}};
  if (call->mode & RTCB_COOPERATIVE) *next++ = (rtcb_launch_attribute){RTCB_ATTRIBUTE_COOPERATIVE, {1}};
  config.attributes = attributes;
  config.attribute_count = (unsigned)(next - attributes);
  return rtcb_driver.launch_extended(&config, function, parameters, NULL);
}

/* The code is loaded in the device's primary context. A green context is a share of that one, and can run it. */
static rtcb_status check_stream(const rtcb_call *call) {
  void *owner = NULL, *green = NULL;
  int previous_owner, device = -1;
  if ((uintptr_t)call->stream <= LAST_SPECIAL_STREAM || !rtcb_driver.stream_context) return RTCB_OK;
  RTCB_TRY(checked("asking about the stream", rtcb_driver.stream_context(call->stream, &owner)));
  if (owner == call->device->context) return RTCB_OK;
  if (rtcb_driver.stream_green_context) rtcb_driver.stream_green_context(call->stream, &green);
  RTCB_TRY(rtcb_enter(&(rtcb_device){.context = owner}, &previous_owner));
  rtcb_driver.current_device(&device);
  rtcb_leave(previous_owner);
  if (device != call->device->handle) {
    return rtcb_fail(RTCB_BAD_LAUNCH, "the stream is on device %d, but the call is on device %d; pass a stream of that one",
                     device, call->device->index);
  }
  if (green) return RTCB_OK;
  return rtcb_fail(RTCB_BAD_LAUNCH, "the stream belongs to another context than the device's primary one, where the code is "
                   "loaded; pass a stream that the CUDA runtime, torch, CuPy or rtcbuild made");
}

static rtcb_status launch_in_context(progress *so_far) {
  rtcb_call *call = so_far->call;
  RTCB_TRY(check_stream(call));
  so_far->capturing = rtcb_is_capturing(call->stream);
  const int waits = rtcb_driver.sync && !so_far->capturing;
  if (waits) RTCB_TRY(checked("this kernel was not launched: earlier work on the GPU", rtcb_driver.synchronize()));
  if (call->planning >= 0) RTCB_TRY(allocate_scratch(so_far));
  for (int i = call->resume; i < call->program->length; i++) RTCB_TRY(carry_out(so_far, &call->program->code[i]));
  if (!rtcb_has_blocks(call)) return RTCB_OK;
  if (so_far->capturing) atomic_store(&call->function->module->captured, 1);
  const int code = start_kernel(call);
  if (code) {
    rtcb_driver_failed(RTCB_BAD_LAUNCH, "the launch", code);
    /* The driver reports a kernel's fault at every call after it. */
    const int is_fault = code >= FIRST_FAULT && code <= LAST_FAULT && code != OUT_OF_RESOURCES;
    if (is_fault) rtcb_add(". An earlier kernel may be to blame; set RTCBUILD_SYNC=1 to find which");
    return RTCB_BAD_LAUNCH;
  }
  return waits ? checked("the kernel", rtcb_driver.stream_synchronize(call->stream)) : RTCB_OK;
}

rtcb_status rtcb_launch(rtcb_call *call) {
  progress so_far = {.call = call};
  int previous;
  if (call->idle) return RTCB_OK;
  RTCB_TRY(rtcb_enter(call->device, &previous));
  rtcb_status status = launch_in_context(&so_far);
  if (so_far.holds_variables) {
    const int code = rtcb_release_variables(call->function->module, call->stream, so_far.capturing);
    if (!status) status = checked("recording the use of `globals`", code);
  }
  if (so_far.has_scratch) free_scratch(call);
  rtcb_leave(previous);
  return status;
}
