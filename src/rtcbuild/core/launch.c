/* Carries out a planned call: scratch, clearing, tensor maps, variables, and the launch of it or of each step. */
#include <inttypes.h>
#include <string.h>

#include "bundle.h"
#include "driver.h"

enum { LAST_SPECIAL_STREAM = 2, FIRST_FAULT = 700, OUT_OF_RESOURCES = 701, LAST_FAULT = 719 };

typedef struct {
  int capturing, waits;
  uint64_t allocated;  /* The scratch to give back when the call ends, whether or not it went well. */
  int holds_variables; /* Those of the kernel that is being launched. */
} progress;

static rtcb_status checked(const char *what, int code) { return rtcb_check(RTCB_BAD_LAUNCH, what, code); }

static int has_planned_arrays(const rtcb_call *call) {
  int found = call->planning >= 0;
  for (int i = 0; !found && i < rtcb_step_count(call); i++) found = call->steps->calls[i]->planning >= 0;
  return found;
}

static rtcb_status provide_scratch(rtcb_call *call, progress *so_far) {
  const uint64_t bytes = rtcb_place_scratch(call, call->scratch);
  if (!bytes || call->scratch) return RTCB_OK;
  void *pool = rtcb_scratch_pool(call->device);
  uint64_t address = 0;
  const int code = pool ? rtcb_driver.pool_allocate(&address, (size_t)bytes, pool, call->stream)
                        : rtcb_driver.allocate_async(&address, (size_t)bytes, call->stream);
  if (code) return rtcb_wrap(checked("scratch", code), "allocating %" PRIu64 " bytes of ", bytes);
  so_far->allocated = address;
  rtcb_place_scratch(call, address);
  return RTCB_OK;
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
  const int code = request.im2col
                       ? rtcb_driver.encode_im2col(out, dtype, rank, array->address, shape, strides, lower, upper,
                                                   (uint32_t)request.channels, (uint32_t)request.pixels, steps,
                                                   interleave, swizzle, l2, fill)
                       : rtcb_driver.encode_tiled(out, dtype, rank, array->address, shape, strides, box, steps,
                                                  interleave, swizzle, l2, fill);
  /* Drivers up to 13.1 set bit 85 for a tensor that spans under 128 KiB, and Blackwell then reads out of bounds. */
  double span = (double)shape[0] * rtcb_dtype_sizes[array->dtype];
  for (uint32_t i = 1; i < rank; i++) span += ((double)shape[i] - 1) * (double)strides[i - 1];
  if (span < 128 * 1024 && rtcb_driver.version <= 13010) ((unsigned char *)out)[85 / 8] &= ~(1u << 85 % 8);
  return checked("encoding the tensor map", code);
}

/* Finishes the parameters. It has no effect on the GPU, so every step's are finished before the first is launched. */
static rtcb_status pack_addresses(rtcb_call *call) {
  const rtcb_instruction *const end = call->program->code + call->program->length;
  call->has_effects = 0;
  for (const rtcb_instruction *at = call->program->code + call->resume; at < end; at++) {
    if (at->op == RTCB_OP_PACK_POINTER) {
      const rtcb_value *array = &call->slots[at->a];
      if (array->kind == RTCB_ARRAY) memcpy(call->buffer + at->b, &array->address, sizeof array->address);
    } else if (at->op != RTCB_OP_PACK_TENSOR_MAP) {
      call->has_effects = 1;
    } else if (rtcb_has_blocks(call)) {
      RTCB_TRY(pack_tensor_map(&call->slots[at->a], call->buffer + at->b, call->buffer + at->c));
    }
  }
  return RTCB_OK;
}

static rtcb_status carry_out(const rtcb_call *call, progress *so_far, const rtcb_instruction *at) {
  const int fills = at->op == RTCB_OP_FILL_VARIABLE;
  const size_t bytes = fills ? (size_t)at->a : rtcb_bytes_of(&call->slots[at->a]);
  const uint64_t address = fills || !bytes ? 0 : call->slots[at->a].address;
  /* With an empty grid, an output that is `zeroed` is still cleared. */
  if (at->op == RTCB_OP_ZERO && bytes) {
    return checked("clearing an array", rtcb_driver.fill(address, 0, bytes, call->stream));
  }
  if (!(fills || at->op == RTCB_OP_COPY_TO_VARIABLE) || !rtcb_has_blocks(call)) return RTCB_OK;
  if (!so_far->holds_variables) RTCB_TRY(rtcb_hold_variables(call->function->module, call->stream, so_far->capturing));
  so_far->holds_variables = 1;
  const void *host = fills ? call->buffer + at->b : NULL;
  return rtcb_set_variable(call, so_far->capturing, call->program->texts[at->text], host, address, bytes);
}

static int start_kernel(rtcb_call *call) {
  const rtcb_geometry *geometry = &call->geometry;
  void *parameters[RTCB_MAX_PARAMETERS], *function = call->function->handle;
  rtcb_launch_config config = {.shared = (unsigned)geometry->shared, .stream = call->stream};
  const unsigned *grid = config.grid, *block = config.block;
  const int32_t *offsets = call->program->parameters;
  unsigned char *buffer = call->buffer;
  for (int i = 0, count = call->program->parameter_count; i < count; i++) parameters[i] = buffer + offsets[i];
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
    return rtcb_fail(RTCB_BAD_LAUNCH,
                     "the stream is on device %d, but the call is on device %d; pass a stream of that one", device,
                     call->device->index);
  }
  if (green) return RTCB_OK;
  return rtcb_fail(RTCB_BAD_LAUNCH,
                   "the stream belongs to another context than the device's primary one, where the code is "
                   "loaded; pass a stream that the CUDA runtime, torch, CuPy or rtcbuild made");
}

static rtcb_status run_kernel(rtcb_call *call, const progress *so_far) {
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
  return so_far->waits ? checked("the kernel", rtcb_driver.stream_synchronize(call->stream)) : RTCB_OK;
}

/* An operation has no blocks, so for one this only clears its arrays. */
static rtcb_status run_one(rtcb_call *call, progress *so_far) {
  rtcb_status status = RTCB_OK;
  for (int i = call->resume; call->has_effects && !status && i < call->program->length; i++) {
    status = carry_out(call, so_far, &call->program->code[i]);
  }
  if (!status) status = run_kernel(call, so_far);
  if (!so_far->holds_variables) return status;
  so_far->holds_variables = 0;
  const int code = rtcb_release_variables(call->function->module, call->stream, so_far->capturing);
  return status ? status : checked("recording the use of `globals`", code);
}

static rtcb_status run_watched(const rtcb_call *call, rtcb_call *step, progress *so_far) {
  const int is_watched = call->watch && rtcb_has_blocks(step);
  if (is_watched) RTCB_TRY(call->watch(call->watch_context, step, 0));
  const rtcb_status status = run_one(step, so_far);
  if (is_watched) RTCB_TRY(call->watch(call->watch_context, step, 1));
  return status ? rtcb_blame_step(status, step) : RTCB_OK;
}

static rtcb_status launch_in_context(rtcb_call *call, progress *so_far) {
  const int step_count = rtcb_step_count(call);
  RTCB_TRY(check_stream(call));
  so_far->capturing = rtcb_is_capturing(call->stream);
  so_far->waits = rtcb_driver.sync && !so_far->capturing;
  if (so_far->waits) {
    RTCB_TRY(checked("this kernel was not launched: earlier work on the GPU", rtcb_driver.synchronize()));
  }
  if (has_planned_arrays(call)) RTCB_TRY(provide_scratch(call, so_far));
  /* The call itself comes first, as number -1. */
  for (int i = -1; i < step_count; i++) {
    rtcb_call *one = i < 0 ? call : call->steps->calls[i];
    const rtcb_status status = one->idle ? RTCB_OK : pack_addresses(one);
    if (status) return rtcb_blame_step(status, one);
  }
  for (int i = -1; i < step_count; i++) {
    rtcb_call *one = i < 0 ? call : call->steps->calls[i];
    if (!one->idle) RTCB_TRY(run_watched(call, one, so_far));
  }
  return RTCB_OK;
}

rtcb_status rtcb_launch(rtcb_call *call) {
  progress so_far = {0};
  int previous;
  if (call->idle) return RTCB_OK;
  RTCB_TRY(rtcb_enter(call->device, &previous));
  const rtcb_status status = launch_in_context(call, &so_far);
  if (so_far.allocated) rtcb_driver.free_async(so_far.allocated, call->stream);
  rtcb_leave(previous);
  return status;
}
