/* Finds a kernel's __device__ or __constant__ variable by its name in the source. */
#include <stdio.h>
#include <string.h>

#include "bundle.h"
#include "driver.h"

enum { LONGEST_NAME = 512, SYMBOL_NOT_FOUND = 500 };

/* Writes the Itanium ABI's symbol for "a::b::name". `mark` is "L" for a variable that is `static` or `const`. */
static void mangle(const char *name, const char *mark, char *symbol) {
  const int is_nested = strstr(name, "::") != NULL;
  symbol += sprintf(symbol, "_Z%s", is_nested ? "N" : "");
  for (const char *end = strstr(name, "::"); end; end = strstr(name, "::")) {
    symbol += sprintf(symbol, "%d%.*s", (int)(end - name), (int)(end - name), name);
    name = end + 2;
  }
  sprintf(symbol, "%s%zu%s%s", mark, strlen(name), name, is_nested ? "E" : "");
}

static rtcb_status look_in_module(const rtcb_module *module, const char *name, uint64_t *address, size_t *bytes) {
  char symbol[2 * LONGEST_NAME];
  int previous;
  RTCB_TRY(rtcb_enter(module->device, &previous));
  int code = rtcb_find_variable(module, name, address, bytes);
  for (int is_local = 0; code == SYMBOL_NOT_FOUND && is_local < 2 && strlen(name) < LONGEST_NAME; is_local++) {
    mangle(name, is_local ? "L" : "", symbol);
    code = rtcb_find_variable(module, symbol, address, bytes);
  }
  rtcb_leave(previous);
  if (code == SYMBOL_NOT_FOUND) *address = 0;
  return code == SYMBOL_NOT_FOUND ? RTCB_OK : rtcb_check(RTCB_BAD_DRIVER, "finding the variable", code);
}

static rtcb_status look_in_variant(void *context, rtcb_variant *variant) {
  rtcb_variable *variable = context;
  rtcb_candidate *loaded;
  uint64_t address = 0;
  size_t bytes = 0;
  RTCB_TRY(rtcb_load_best(variant, &loaded));
  if (!loaded) return RTCB_OK;
  variable->has_code = 1;
  RTCB_TRY(look_in_module(loaded->function.module, variable->name, &address, &bytes));
  if (!address || address == variable->address) return RTCB_OK;
  if (!variable->owner) {
    *variable = (rtcb_variable){variable->name, 1, variant, address, bytes};
    return RTCB_OK;
  }
  /* Giving either would leave the other as it was, and a call could run that one. */
  rtcb_clear();
  rtcb_add_variant(variable->owner->group->key->kernel, variable->owner->labels);
  rtcb_add(" and ");
  rtcb_add_variant(variant->group->key->kernel, variant->labels);
  rtcb_add(" are compiled from different text or options, so each has its own '%s'; pin one with select()", variable->name);
  return RTCB_BAD_ARGUMENT;
}

rtcb_status rtcb_search_variable(rtcbuild_kernel *kernel, const rtcb_pins *pins, const char *target,
                                 const rtcb_device *device, rtcb_variable *variable) {
  rtcb_group_key key = {.kernel = kernel, .device = device, .capability = device->capability};
  if (target) strncpy(key.target, target, sizeof key.target - 1);
  return rtcb_each_listed(&key, pins, look_in_variant, variable);
}

rtcb_status rtcb_end_variable_search(const rtcb_variable *variable, const rtcb_device *device) {
  if (variable->owner) return RTCB_OK;
  if (!variable->has_code) {
    return rtcb_fail(RTCB_NO_IMAGE, "the bundle has no image for device %d (%s, capability %s); a call says why",
                     device->index, device->name, device->capability.name);
  }
  return rtcb_fail(RTCB_BAD_ARGUMENT, "its code has no __device__ or __constant__ variable '%s'; give the name with its "
                   "namespaces, and mind that the compiler drops a `static` one that nothing writes or uses", variable->name);
}
