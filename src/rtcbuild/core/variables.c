/* Fills the variables of `globals`, and keeps the launches that use them in order.
 *
 * A module has one copy of each variable. So a launch first waits for the module's event, which the last such launch
 * recorded. In a graph the wait and the record become nodes, and a replay takes its turn like any other launch. Those
 * nodes do not order two branches of one graph, so each capture also has an event of its own, which becomes an edge.
 */
#include <stdlib.h>
#include <string.h>

#include "driver.h"

enum { EVENT_WITHOUT_TIMING = 2, EVENT_IS_EXTERNAL = 1 };

typedef struct rtcb_capture {
  struct rtcb_capture *next;
  uint64_t id;
  void *event;
} rtcb_capture;

/* Returns the module's record of the stream's capture, or NULL. */
static rtcb_capture *known_capture(const rtcb_module *module, void *stream, uint64_t *id) {
  rtcb_capture *capture = module->captures;
  int state;
  *id = 0;
  rtcb_driver.capture_info(stream, &state, id, NULL, NULL, NULL);
  while (capture && capture->id != *id) capture = capture->next;
  return capture;
}

static rtcb_status wait_in_graph(rtcb_module *module, void *stream) {
  if (!rtcb_driver.capture_info || !rtcb_driver.event_record_as) {
    return rtcb_fail(RTCB_BAD_LAUNCH, "this driver cannot keep graphs from overwriting each other's `globals`, so the "
                     "call cannot be captured; pass those values as arguments");
  }
  uint64_t id;
  rtcb_capture *capture = known_capture(module, stream, &id);
  int code;
  if (capture) {
    code = rtcb_driver.stream_wait(stream, capture->event, 0);
  } else {
    capture = calloc(1, sizeof *capture);
    if (!capture) return rtcb_fail(RTCB_BAD_LAUNCH, "out of host memory");
    *capture = (rtcb_capture){module->captures, id, NULL};
    module->captures = capture;
    code = rtcb_driver.event_create(&capture->event, EVENT_WITHOUT_TIMING);
  }
  if (!code) code = rtcb_driver.stream_wait(stream, module->variables_event, EVENT_IS_EXTERNAL);
  return rtcb_check(RTCB_BAD_LAUNCH, "ordering the uses of `globals` in a graph", code);
}

static rtcb_status wait_for_turn(rtcb_module *module, void *stream, int capturing) {
  const int is_first = !module->variables_event;
  int code = is_first ? rtcb_driver.event_create(&module->variables_event, EVENT_WITHOUT_TIMING) : 0;
  if (!code && capturing) return wait_in_graph(module, stream);
  if (!code && !is_first) code = rtcb_driver.stream_wait(stream, module->variables_event, 0);
  return rtcb_check(RTCB_BAD_LAUNCH, "waiting for the last use of `globals`", code);
}

rtcb_status rtcb_hold_variables(rtcb_module *module, void *stream, int capturing) {
  rtcb_acquire(&module->variables_lock);
  const rtcb_status status = wait_for_turn(module, stream, capturing);
  if (status) rtcb_release(&module->variables_lock);
  return status;
}

int rtcb_release_variables(rtcb_module *module, void *stream, int capturing) {
  int code;
  if (capturing) {
    uint64_t id;
    const rtcb_capture *capture = known_capture(module, stream, &id);
    code = rtcb_driver.event_record_as(module->variables_event, stream, EVENT_IS_EXTERNAL);
    if (!code && capture) code = rtcb_driver.event_record(capture->event, stream);
  } else {
    code = rtcb_driver.event_record(module->variables_event, stream);
  }
  rtcb_release(&module->variables_lock);
  return code;
}

void rtcb_forget_captures(rtcb_module *module) {
  while (module->captures) {
    rtcb_capture *capture = module->captures;
    module->captures = capture->next;
    free(capture);
  }
}

int rtcb_find_variable(const rtcb_module *module, const char *symbol, uint64_t *address, size_t *bytes) {
  const int mode = rtcb_swap_capture_mode(RTCB_CAPTURE_RELAXED);
  const int code = rtcb_driver.module_variable(address, bytes, module->handle, symbol);
  rtcb_swap_capture_mode(mode);
  return code;
}

rtcb_status rtcb_set_variable(const rtcb_call *call, int capturing, const char *symbol, const void *host,
                              uint64_t source, size_t bytes) {
  uint64_t address = 0;
  size_t capacity = 0;
  int code = rtcb_find_variable(call->function->module, symbol, &address, &capacity);
  RTCB_TRY(rtcb_check(RTCB_BAD_LAUNCH, "finding a variable of `globals`", code));
  if (bytes > capacity) return rtcb_fail(RTCB_BAD_LAUNCH, "%s holds only %zu bytes", symbol, capacity);
  if (host && bytes && capturing) {
    /* A graph reads the host's bytes at each replay, and nothing says when the last one has been. */
    void *kept = malloc(bytes);
    if (!kept) return rtcb_fail(RTCB_BAD_LAUNCH, "out of host memory");
    host = memcpy(kept, host, bytes);
  }
  if (bytes && host) code = rtcb_driver.copy_in(address, host, bytes, call->stream);
  if (bytes && !host) code = rtcb_driver.copy_across(address, source, bytes, call->stream);
  if (!code && bytes < capacity) code = rtcb_driver.fill(address + bytes, 0, capacity - bytes, call->stream);
  return rtcb_check(RTCB_BAD_LAUNCH, "filling a variable of `globals`", code);
}
