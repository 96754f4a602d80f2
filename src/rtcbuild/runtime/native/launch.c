/* Carries out a planned call: scratch, clearing, tensor maps, variables, and the launch itself. */
#include <stdlib.h>
#include <string.h>

#include "core.h"
#include "driver.h"

enum { EVENT_WITHOUT_TIMING = 2 };

typedef struct {
  rtcb_call *call;
  int capturing; /* -1 until it has been asked. */
  int has_scratch, holds_variables;
} progress;

static rtcb_status checked(rtcb_call *call, const char *what, int code) {
  return code ? rtcb_driver_failed(RTCB_BAD_LAUNCH, call->message, what, code) : RTCB_OK;
}

static size_t bytes_of(const rtcb_value *array) {
  return array->kind == RTCB_ARRAY ? (size_t)array->count * rtcb_dtype_sizes[array->dtype] : 0;
}

static int is_capturing(progress *so_far) {
  if (so_far->capturing < 0) {
    so_far->capturing = 0;
    /* The default stream cannot be captured. */
    if (so_far->call->stream) rtcb_driver.stream_capturing(so_far->call->stream, &so_far->capturing);
  }
  return so_far->capturing;
}

static rtcb_status allocate_scratch(progress *so_far) {
  rtcb_call *call = so_far->call;
  for (rtcb_value *array = call->slots; array < call->slots + call->slot_count; array++) {
    if (!(array->flags & RTCB_SCRATCH) || !array->count) continue;
    void *pool = rtcb_scratch_pool(call->device);
    const int code = pool ? rtcb_driver.pool_allocate(&array->address, bytes_of(array), pool, call->stream)
                          : rtcb_driver.allocate_async(&array->address, bytes_of(array), call->stream);
    if (code) {
      char what[RTCB_MESSAGE];
      array->address = 0;
      rtcb_say(RTCB_OK, what, "allocating %zu bytes of scratch", bytes_of(array));
      return checked(call, what, code);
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

static rtcb_status pack_tensor_map(rtcb_call *call, const rtcb_value *array, void *out, const void *staged) {
  rtcb_map_request request;
  uint64_t shape[5], strides[4];
  uint32_t box[5], steps[5];
  int lower[3], upper[3];
  if (array->kind != RTCB_ARRAY) return RTCB_OK; /* The map of an absent array stays zero. */
  memcpy(&request, staged, sizeof request);
  if (!rtcb_driver.encode_tiled || request.rank < 1 || request.rank > 5) {
    return rtcb_say(RTCB_BAD_LAUNCH, call->message, "this driver cannot encode the tensor map");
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
  if (span < 128 * 1024 && rtcb_driver_version() <= 13010) ((unsigned char *)out)[85 / 8] &= ~(1u << 85 % 8);
  return checked(call, "encoding the tensor map", code);
}

/* Keeps other threads from the module's variables, and makes this stream wait for the last launch that read them. */
static int hold_variables(progress *so_far) {
  rtcb_module *module = so_far->call->function->module;
  if (so_far->holds_variables) return 0;
  pthread_mutex_lock(&module->variables_lock);
  so_far->holds_variables = 1;
  if (is_capturing(so_far)) return 0;
  if (!module->variables_event) return rtcb_driver.event_create(&module->variables_event, EVENT_WITHOUT_TIMING);
  return rtcb_driver.stream_wait(so_far->call->stream, module->variables_event, 0);
}

static void release_variables(progress *so_far) {
  rtcb_module *module = so_far->call->function->module;
  if (!is_capturing(so_far) && module->variables_event) {
    rtcb_driver.event_record(module->variables_event, so_far->call->stream);
  }
  pthread_mutex_unlock(&module->variables_lock);
}

/* Copies from the host, or else from `array`. What the source does not cover is cleared. */
static rtcb_status set_variable(progress *so_far, const char *symbol, const void *host, const rtcb_value *array,
                                size_t bytes) {
  rtcb_call *call = so_far->call;
  uint64_t address = 0;
  size_t capacity = 0;
  int code = hold_variables(so_far);
  if (!code) {
    const int mode = rtcb_swap_capture_mode(RTCB_CAPTURE_RELAXED);
    code = rtcb_driver.module_variable(&address, &capacity, call->function->module->handle, symbol);
    rtcb_swap_capture_mode(mode);
  }
  if (code) return checked(call, "finding a variable of `globals`", code);
  if (bytes > capacity) return rtcb_say(RTCB_BAD_LAUNCH, call->message, "%s holds only %zu bytes", symbol, capacity);
  if (host && bytes && is_capturing(so_far)) {
    /* A graph reads the host's bytes at each replay, and nothing says when the last one has been. */
    void *kept = malloc(bytes);
    if (!kept) return rtcb_say(RTCB_BAD_LAUNCH, call->message, "out of host memory");
    host = memcpy(kept, host, bytes);
  }
  if (bytes) {
    code = host ? rtcb_driver.copy_in(address, host, bytes, call->stream)
                : rtcb_driver.copy_across(address, array->address, bytes, call->stream);
  }
  if (!code && bytes < capacity) code = rtcb_driver.fill(address + bytes, 0, capacity - bytes, call->stream);
  return checked(call, "filling a variable of `globals`", code);
}

static rtcb_status carry_out(progress *so_far, const rtcb_instruction *at) {
  rtcb_call *call = so_far->call;
  if (at->op == RTCB_OP_PACK_POINTER) {
    const rtcb_value *array = &call->slots[at->a];
    if (array->kind == RTCB_ARRAY) memcpy(call->buffer + at->b, &array->address, sizeof array->address);
    return RTCB_OK;
  }
  const char *text = call->program->texts[at->text];
  if (at->op != RTCB_OP_ZERO && !rtcb_has_blocks(call)) return RTCB_OK;
  if (at->op == RTCB_OP_FILL_VARIABLE) return set_variable(so_far, text, call->buffer + at->b, NULL, (size_t)at->a);
  const rtcb_value *array = &call->slots[at->a];
  switch (at->op) {
    case RTCB_OP_ZERO:
      if (!bytes_of(array)) return RTCB_OK;
      return checked(call, "clearing an array", rtcb_driver.fill(array->address, 0, bytes_of(array), call->stream));
    case RTCB_OP_PACK_TENSOR_MAP: return pack_tensor_map(call, array, call->buffer + at->b, call->buffer + at->c);
    default: return set_variable(so_far, text, NULL, array, bytes_of(array));
  }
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

static rtcb_status launch_in_context(progress *so_far) {
  rtcb_call *call = so_far->call;
  rtcb_module *module = call->function->module;
  const int waits = rtcb_driver.sync && !is_capturing(so_far);
  rtcb_status status = RTCB_OK;
  if (waits) status = checked(call, "this kernel was not launched: earlier work on the GPU", rtcb_driver.synchronize());
  if (!status && call->planning >= 0) status = allocate_scratch(so_far);
  for (int i = call->resume; !status && i < call->program->length; i++) status = carry_out(so_far, &call->program->code[i]);
  if (status || !rtcb_has_blocks(call)) return status;
  if (!__atomic_load_n(&module->captured, __ATOMIC_RELAXED) && is_capturing(so_far)) {
    __atomic_store_n(&module->captured, 1, __ATOMIC_RELAXED);
  }
  const int code = start_kernel(call);
  if (code) {
    char failure[RTCB_MESSAGE];
    rtcb_driver_failed(RTCB_BAD_LAUNCH, failure, "the launch", code);
    /* The driver reports a kernel's fault, 700 to 719, at every call after it. */
    return rtcb_say(RTCB_BAD_LAUNCH, call->message, "%s%s", failure,
                    code >= 700 && code <= 719 && code != 701
                        ? ". An earlier kernel may be to blame; set RTCBUILD_SYNC=1 to find which" : "");
  }
  return waits ? checked(call, "the kernel", rtcb_driver.stream_synchronize(call->stream)) : RTCB_OK;
}

rtcb_status rtcb_launch(rtcb_call *call) {
  progress so_far = {.call = call, .capturing = -1};
  int previous;
  if (call->idle) return RTCB_OK;
  rtcb_status status = rtcb_enter(call->device, &previous, call->message);
  if (status) return status;
  status = launch_in_context(&so_far);
  if (so_far.holds_variables) release_variables(&so_far);
  if (so_far.has_scratch) free_scratch(call);
  rtcb_leave(previous);
  return status;
}
