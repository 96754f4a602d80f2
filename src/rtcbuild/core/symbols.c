/* Finds a kernel's __device__ or __constant__ variable by its name in the source. */
#include <stdlib.h>
#include <string.h>

#include "bundle.h"
#include "driver.h"

enum { LONGEST_SYMBOL = 4096, SYMBOL_NOT_FOUND = 500 };

/* If the text starts with the symbol "_ZN1a1b4nameE" for "a::b::name", returns its length. A variable that is private
 * to its file also has namespaces that the compiler made up, which count for nothing. */
static size_t symbol_length(char *text, const char *name) {
  char *at = text + strlen("_ZN");
  while (*at >= '1' && *at <= '9') {
    const unsigned long length = strtoul(at, &at, 10);
    if (length > LONGEST_SYMBOL || memchr(at, 0, length)) return 0;
    if (strncmp(at, "_INTERNAL_", 10) && strncmp(at, "_GLOBAL__N", 10)) {
      if (strncmp(at, name, length) || (name[length] && strncmp(name + length, "::", 2))) return 0;
      name += length + (name[length] ? 2 : 0);
    }
    at += length;
  }
  return *at == 'E' && !*name ? (size_t)(at + 1 - text) : 0;
}

/* The driver cannot list a module's symbols, but a cubin and PTX both have them as text. */
static int look_for_nested(const rtcb_module *module, char *code, size_t size, const char *name, uint64_t *address,
                           size_t *bytes) {
  for (char *at = code; at + 3 < code + size; at++) {
    const size_t length = memcmp(at, "_ZN", 3) ? 0 : symbol_length(at, name);
    if (!length) continue;
    at[length] = 0;
    return rtcb_find_variable(module, at, address, bytes);
  }
  return SYMBOL_NOT_FOUND;
}

static rtcb_status look_in_image(rtcbuild_bundle *bundle, const rtcb_candidate *loaded, const char *name,
                                 uint64_t *address, size_t *bytes) {
  const rtcb_module *module = loaded->function.module;
  rtcb_arena arena = {NULL};
  rtcb_status status = RTCB_OK;
  char *text = NULL;
  size_t size = 0;
  int previous;
  RTCB_TRY(rtcb_enter(module->device, &previous));
  int code = rtcb_find_variable(module, name, address, bytes);
  if (code == SYMBOL_NOT_FOUND) status = rtcb_read_code(bundle, &loaded->image.place, &arena, &text, &size);
  if (code == SYMBOL_NOT_FOUND && !status) code = look_for_nested(module, text, size, name, address, bytes);
  rtcb_leave(previous);
  rtcb_free_arena(&arena);
  if (code == SYMBOL_NOT_FOUND) *address = 0;
  return code == SYMBOL_NOT_FOUND ? status : rtcb_check(RTCB_BAD_DRIVER, "finding the variable", code);
}

static rtcb_status look_in_variant(void *context, rtcb_variant *variant) {
  rtcb_variable *variable = context;
  rtcb_candidate *loaded;
  uint64_t address = 0;
  size_t bytes = 0;
  RTCB_TRY(rtcb_load_best(variant, &loaded));
  if (!loaded || loaded->function.module == variable->last_seen) return RTCB_OK;
  variable->last_seen = loaded->function.module;
  RTCB_TRY(look_in_image(variant->group->key->kernel->bundle, loaded, variable->name, &address, &bytes));
  if (!address || address == variable->address) return RTCB_OK;
  if (!variable->owner) {
    *variable = (rtcb_variable){variable->name, variable->last_seen, variant, address, bytes};
    return RTCB_OK;
  }
  /* Giving either would leave the other as it was, and a call could run that one. */
  rtcb_clear();
  rtcb_add_variant(variable->owner->group->key->kernel, variable->owner->labels);
  rtcb_add(" and ");
  rtcb_add_variant(variant->group->key->kernel, variant->labels);
  rtcb_add(" are compiled from different text or options, so each has its own '%s'; pin one with select()",
           variable->name);
  return RTCB_BAD_ARGUMENT;
}

rtcb_status rtcb_search_variable(rtcbuild_kernel *kernel, const rtcb_pins *pins, const char *target,
                                 const rtcb_device *device, rtcb_variable *variable) {
  rtcb_group_key key = {.kernel = kernel, .device = device, .capability = device->capability};
  const rtcb_alternatives *with_code;
  if (target) strncpy(key.target, target, sizeof key.target - 1);
  RTCB_TRY(rtcb_kernels_with_code(kernel, &with_code));
  for (size_t i = 0; i < with_code->count; i++) {
    key.kernel = with_code->kernels[i];
    RTCB_TRY(rtcb_each_listed(&key, key.kernel == kernel ? pins : NULL, look_in_variant, variable));
  }
  return RTCB_OK;
}

rtcb_status rtcb_end_variable_search(const rtcb_variable *variable, const rtcb_device *device) {
  if (variable->owner) return RTCB_OK;
  if (!variable->last_seen) return rtcb_refuse_device(device);
  return rtcb_fail(RTCB_BAD_ARGUMENT,
                   "its code has no __device__ or __constant__ variable '%s'; give the name with its "
                   "namespaces, and mind that the compiler drops a `static` one that nothing writes or uses",
                   variable->name);
}
