/* Loads images on a device, and unloads them.
 *
 * A module is loaded once for each place in the bundle and each device, so kernels that were compiled together share
 * their variables. Its bundle owns it until that is closed. It is then an orphan, and outlives the bundle's memory.
 */
#include <stdlib.h>
#include <string.h>

#include "bundle.h"
#include "driver.h"

enum { INVALID_IMAGE = 200, NO_BINARY = 209, INVALID_PTX = 218, NO_JIT = 221, PTX_TOO_NEW = 222, JIT_DISABLED = 223,
       INVALID_SOURCE = 300 };
enum { MAX_THREADS = 0, STATIC_SHARED = 1, REGISTERS = 4, CLUSTER_WIDTH = 11 };
enum { MOST_ORPHANS = 64 };

static _Atomic(rtcb_module *) orphans;
static atomic_int orphan_count;

/* RTCB_NO_IMAGE is for an image that the driver will never take, where it may take another. */
static rtcb_status load_outcome(const char *what, int code) {
  const int is_refusal = code == INVALID_IMAGE || code == NO_BINARY || code == INVALID_PTX || code == NO_JIT ||
                         code == PTX_TOO_NEW || code == JIT_DISABLED || code == INVALID_SOURCE;
  return rtcb_check(is_refusal ? RTCB_NO_IMAGE : RTCB_BAD_DRIVER, what, code);
}

static rtcb_status load_module(rtcbuild_bundle *bundle, const rtcb_device *device, const char *code,
                               rtcb_module **loaded) {
  rtcb_module *module = calloc(1, sizeof *module);
  if (!module) return rtcb_fail(RTCB_BAD_DRIVER, "out of host memory");
  const rtcb_status status = load_outcome("loading the image", rtcb_driver.module_load(&module->handle, code));
  if (status) {
    free(module);
    return status;
  }
  module->device = device;
  module->next = bundle->modules;
  bundle->modules = module;
  *loaded = module;
  return RTCB_OK;
}

/* With lazy loading, this is where the code reaches the GPU. */
static rtcb_status find_function(rtcb_module *module, const char *symbol, rtcb_function *function) {
  function->module = module;
  int code = rtcb_driver.module_function(&function->handle, module->handle, symbol);
  if (!code) code = rtcb_driver.function_attribute(&function->max_threads, MAX_THREADS, function->handle);
  if (!code) code = rtcb_driver.function_attribute(&function->static_shared, STATIC_SHARED, function->handle);
  if (!code) code = rtcb_driver.function_attribute(&function->registers, REGISTERS, function->handle);
  for (int axis = 0; !code && axis < 3 && module->device->clusters; axis++) {
    code = rtcb_driver.function_attribute(&function->cluster[axis], CLUSTER_WIDTH + axis, function->handle);
  }
  atomic_store(&function->allowed_shared, module->device->default_shared - function->static_shared);
  return load_outcome("finding the kernel in its image", code);
}

typedef struct { const rtcb_device *device; int64_t block, start; } module_key;
typedef _Atomic(rtcb_module *) module_holder;

static rtcb_status make_holder(rtcbuild_bundle *bundle, rtcb_arena *arena, const void *key, void **value) {
  (void)bundle;
  (void)key;
  *value = rtcb_allocate(arena, 1, sizeof(module_holder));
  return *value ? RTCB_OK : RTCB_BAD_BUNDLE;
}

/* The lock is held and the device is current. `code` is there unless the module already was. */
static rtcb_status load_locked(rtcbuild_bundle *bundle, const rtcb_device *device, module_holder *holder,
                               const char *code, rtcb_candidate *candidate) {
  if (atomic_load(&candidate->is_loaded)) return RTCB_OK; /* Another thread was quicker. */
  if (atomic_load(&candidate->refusal)) return RTCB_NO_IMAGE;
  rtcb_module *module = atomic_load(holder);
  rtcb_status status = module ? RTCB_OK : load_module(bundle, device, code, &module);
  atomic_store(holder, module);
  if (!status) status = find_function(module, candidate->image.symbol, &candidate->function);
  if (!status) atomic_store(&candidate->is_loaded, 1);
  if (status != RTCB_NO_IMAGE) return status;
  const char *words = rtcb_copy_text(&bundle->arena, rtcb_reason());
  atomic_store(&candidate->refusal, words ? words : "refused");
  return RTCB_NO_IMAGE;
}

rtcb_status rtcb_load(const rtcb_variant *variant, rtcb_candidate *candidate) {
  rtcbuild_bundle *bundle = variant->group->key->kernel->bundle;
  const rtcb_place *place = &candidate->image.place;
  const module_key key = {variant->group->key->device, place->block.offset, place->start};
  rtcb_arena temporary = {NULL};
  module_holder *holder;
  char *code = NULL;
  size_t size;
  int previous;
  RTCB_TRY(rtcb_remember(bundle, make_holder, &key, sizeof key, &holder));
  rtcb_status status = atomic_load(holder) ? RTCB_OK : rtcb_read_code(bundle, place, &temporary, &code, &size);
  if (!status) status = rtcb_enter(key.device, &previous);
  if (!status) {
    const int mode = rtcb_swap_capture_mode(RTCB_CAPTURE_RELAXED);
    rtcb_acquire(&bundle->loading);
    status = load_locked(bundle, key.device, holder, code, candidate);
    rtcb_release(&bundle->loading);
    rtcb_swap_capture_mode(mode);
    rtcb_leave(previous);
  }
  rtcb_free_arena(&temporary);
  return status;
}

void rtcb_make_orphans(rtcb_module *modules) {
  while (modules) {
    rtcb_module *module = modules;
    modules = module->next;
    module->next = atomic_load(&orphans);
    while (!atomic_compare_exchange_weak(&orphans, &module->next, module)) continue;
    atomic_fetch_add(&orphan_count, 1);
  }
}

int rtcb_has_many_orphans(void) { return atomic_load(&orphan_count) >= MOST_ORPHANS; }

/* After a fault the context is dead, and the driver would refuse to unload. */
static rtcb_status unload_module(const rtcb_module *module) {
  int previous;
  RTCB_TRY(rtcb_enter(module->device, &previous));
  const rtcb_status status = rtcb_check(RTCB_BAD_DRIVER, "waiting for the GPU", rtcb_driver.synchronize());
  if (!status && module->variables_event) rtcb_driver.event_destroy(module->variables_event);
  if (!status) rtcb_driver.module_unload(module->handle);
  rtcb_leave(previous);
  return status;
}

rtcb_status rtcb_unload_orphans(void) {
  rtcb_module *next = atomic_exchange(&orphans, NULL);
  rtcb_status outcome = RTCB_OK;
  while (next) {
    rtcb_module *module = next;
    next = module->next;
    /* In the child of a fork, the code is the parent's. */
    const int stays = atomic_load(&module->captured) || rtcb_driver.forked;
    const rtcb_status status = stays ? RTCB_OK : unload_module(module);
    if (status) outcome = status;
    rtcb_forget_captures(module);
    free(module);
    atomic_fetch_sub(&orphan_count, 1);
  }
  return outcome;
}
