/* Loads images, and finds their functions. */
#include "core.h"
#include "driver.h"

enum { INVALID_IMAGE = 200, NO_BINARY = 209, INVALID_PTX = 218, NO_JIT = 221, PTX_TOO_NEW = 222, JIT_DISABLED = 223,
       INVALID_SOURCE = 300 };
enum { MAX_THREADS = 0, STATIC_SHARED = 1, REGISTERS = 4, CLUSTER_WIDTH = 11 };

static rtcb_status load_failed(char *message, const char *what, int code) {
  const int refused = code == INVALID_IMAGE || code == NO_BINARY || code == INVALID_PTX || code == NO_JIT ||
                      code == PTX_TOO_NEW || code == JIT_DISABLED || code == INVALID_SOURCE;
  return rtcb_driver_failed(refused ? RTCB_NO_IMAGE : RTCB_BAD_DRIVER, message, what, code);
}

rtcb_status rtcb_load_module(rtcb_module *module, const rtcb_device *device, const void *image, char *message) {
  int previous;
  *module = (rtcb_module){.device = device, .variables_lock = PTHREAD_MUTEX_INITIALIZER};
  const rtcb_status status = rtcb_enter(device, &previous, message);
  if (status) return status;
  const int mode = rtcb_swap_capture_mode(RTCB_CAPTURE_RELAXED);
  const int code = rtcb_driver.module_load(&module->handle, image);
  rtcb_swap_capture_mode(mode);
  rtcb_leave(previous);
  if (!code) return RTCB_OK;
  module->handle = NULL;
  return load_failed(message, "loading the image", code);
}

void rtcb_unload_module(rtcb_module *module) {
  char ignored[RTCB_MESSAGE];
  int previous;
  if (!module->handle || module->captured || rtcb_enter(module->device, &previous, ignored)) return;
  if (!rtcb_driver.synchronize()) {
    if (module->variables_event) rtcb_driver.event_destroy(module->variables_event);
    rtcb_driver.module_unload(module->handle);
    module->handle = NULL;
  }
  rtcb_leave(previous);
}

static int describe_function(rtcb_function *function) {
  int code = rtcb_driver.function_attribute(&function->max_threads, MAX_THREADS, function->handle);
  if (!code) code = rtcb_driver.function_attribute(&function->static_shared, STATIC_SHARED, function->handle);
  if (!code) code = rtcb_driver.function_attribute(&function->registers, REGISTERS, function->handle);
  for (int axis = 0; !code && axis < 3 && function->module->device->clusters; axis++) {
    code = rtcb_driver.function_attribute(&function->cluster[axis], CLUSTER_WIDTH + axis, function->handle);
  }
  function->allowed_shared = function->module->device->default_shared - function->static_shared;
  return code;
}

rtcb_status rtcb_find_function(rtcb_function *function, rtcb_module *module, const char *symbol, char *message) {
  int previous;
  *function = (rtcb_function){.module = module, .lock = PTHREAD_MUTEX_INITIALIZER};
  const rtcb_status status = rtcb_enter(module->device, &previous, message);
  if (status) return status;
  /* With lazy loading, this is where the code reaches the GPU. */
  const int mode = rtcb_swap_capture_mode(RTCB_CAPTURE_RELAXED);
  int code = rtcb_driver.module_function(&function->handle, module->handle, symbol);
  if (!code) code = describe_function(function);
  rtcb_swap_capture_mode(mode);
  rtcb_leave(previous);
  return code ? load_failed(message, "finding the kernel in its image", code) : RTCB_OK;
}
