/* From the arguments of a typed function to a launch. */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "core.h"
#include "host.h"

_Static_assert((int)RTCBUILD_FLOAT8_E5M2 == (int)RTCB_DTYPES, "each rtcbuild_dtype is its rtcb_dtype plus one");

#define BAD_ARGUMENT(...) rtcb_say(RTCB_BAD_ARGUMENT, call->message, __VA_ARGS__)

typedef struct {
  const rtcb_request *request;
  const stored_kernel *kernel;
  const stored_route *route;
  live_group *group;
  report **end; /* Where the next report goes, or NULL if none are kept. */
  int lost_report;
  rtcbuild_status outcome;
} attempt;

static void passed_over(void *context, int variant, rtcb_status status, const char *message) {
  attempt *at = context;
  if (!at->end) return;
  const size_t bytes = strlen(message) + 1;
  report *made = malloc(sizeof *made + bytes);
  at->lost_report |= !made;
  if (!made) return;
  *made = (report){.member = at->route->member, .group = at->group, .variant = variant, .status = status};
  memcpy(made->message, message, bytes);
  *at->end = made;
  at->end = &made->next;
}

static rtcb_status bind_array(rtcb_call *call, rtcb_value *value, const char *name, const rtcbuild_array *array) {
  if ((unsigned)array->dtype > RTCB_DTYPES || !array->dtype) {
    return BAD_ARGUMENT("'%s' has the dtype %d, which is no rtcbuild_dtype", name, (int)array->dtype);
  }
  if (array->rank < 0 || array->rank > RTCBUILD_MAX_RANK) {
    return BAD_ARGUMENT("'%s' has rank %d, and must have from 0 to %d", name, array->rank, RTCBUILD_MAX_RANK);
  }
  const int dtype = (int)array->dtype - 1;
  if (!rtcb_set_array(value, (uintptr_t)array->data, dtype, array->rank, array->shape, array->strides)) {
    return BAD_ARGUMENT("'%s' has a negative size, or sizes or strides beyond any memory", name);
  }
  return value->count && !array->data ? BAD_ARGUMENT("'%s' has elements, but its data is NULL", name) : RTCB_OK;
}

static rtcb_status bind_number(rtcb_call *call, rtcb_value *value, const char *name, const rtcbuild_number *number) {
  static const uint16_t kinds[] = {RTCB_ABSENT, RTCB_INTEGER, RTCB_UNSIGNED, RTCB_REAL, RTCB_COMPLEX};
  if ((unsigned)number->kind >= sizeof kinds / sizeof *kinds) {
    return BAD_ARGUMENT("'%s' is no number; make it with rtcbuild_int or rtcbuild_real", name);
  }
  value->kind = kinds[number->kind];
  value->real = number->real;
  value->imaginary = number->imaginary;
  if (value->kind & (RTCB_INTEGER | RTCB_UNSIGNED)) value->integer = number->integer;
  return RTCB_OK;
}

static rtcb_status bind_label(rtcb_call *call, const stored_member *member, const stored_argument *argument,
                              const stored_binding *binding, int64_t given) {
  if (binding->slot < 0) return BAD_ARGUMENT("it has no argument '%s'", argument->name);
  const stored_axis *axis = &member->axes[binding->axis];
  for (int i = 0; i < axis->label_count; i++) {
    if (binding->values[i] != given) continue;
    call->slots[binding->slot].kind = RTCB_INTEGER;
    call->slots[binding->slot].integer = axis->keys[i];
    return RTCB_OK;
  }
  if (given > 0 && given <= argument->spelling_count) {
    return BAD_ARGUMENT("'%s' is %s, and must be one of %s", axis->name, argument->spellings[given - 1], axis->listing);
  }
  return BAD_ARGUMENT("'%s' is %" PRId64 ", and must be one of %s", axis->name, given, axis->listing);
}

static rtcb_status bind_argument(const attempt *at, rtcb_call *call, int index) {
  const stored_argument *argument = &at->kernel->arguments[index];
  const stored_binding *binding = &at->route->bindings[index];
  const rtcb_given *given = &at->request->given[index];
  if (argument->kind == TAKES_LABEL) {
    return given->number.kind ? bind_label(call, at->route->member, argument, binding, given->number.integer) : RTCB_OK;
  }
  rtcb_value *value = &call->slots[binding->slot];
  if (argument->kind == TAKES_NUMBER) return bind_number(call, value, argument->name, &given->number);
  if (argument->kind == TAKES_BYTES) {
    if (!given->bytes.data) return BAD_ARGUMENT("'%s' is NULL, and must be a struct", argument->name);
    *value = (rtcb_value){.kind = RTCB_BYTES, .address = (uintptr_t)given->bytes.data,
                          .count = (int64_t)given->bytes.size};
    return RTCB_OK;
  }
  if (argument->kind != TAKES_ARRAY && at->request->only_shapes) {
    if (given->array) value->kind = RTCB_WANTED;
    return RTCB_OK;
  }
  if (given->array->dtype || given->array->data) return bind_array(call, value, argument->name, given->array);
  return argument->kind == TAKES_OUTPUT ? BAD_ARGUMENT("'%s' is missing; a C call is given its outputs", argument->name)
                                        : RTCB_OK;
}

static rtcb_status bind_request(const attempt *at, rtcb_call *call) {
  const rtcb_request *request = at->request;
  const int integer = rtcbuild_int(0).kind;
  for (int i = 0; i < at->kernel->argument_count; i++) {
    const rtcb_status status = bind_argument(at, call, i);
    if (status) return status;
  }
  if (request->shared.kind && request->shared.kind != integer) return BAD_ARGUMENT("'shared' must be an integer");
  const int64_t device = request->device.integer;
  if (request->device.kind && (request->device.kind != integer || device < -1 || device > INT_MAX)) {
    return BAD_ARGUMENT("'device' must be the index of a GPU");
  }
  call->stream = request->stream;
  call->overrides = (request->grid.given ? RTCB_GRID : 0) | (request->block.given ? RTCB_BLOCK : 0) |
                    (request->shared.kind ? RTCB_SHARED : 0);
  memcpy(call->geometry.grid, request->grid.sizes, sizeof call->geometry.grid);
  memcpy(call->geometry.block, request->block.sizes, sizeof call->geometry.block);
  call->geometry.shared = request->shared.integer;
  return rtcb_open_device(request->device.kind ? (int)device : -1, &call->device, call->message);
}

static rtcbuild_status describe_outputs(const attempt *at, rtcb_call *call) {
  for (int i = 0; i < at->kernel->argument_count; i++) {
    const stored_argument *argument = &at->kernel->arguments[i];
    const int is_output = argument->kind == TAKES_OUTPUT || argument->kind == TAKES_OPTIONAL_OUTPUT;
    if (!is_output || !at->request->given[i].array) continue;
    const rtcb_value *planned = &call->slots[at->route->bindings[i].slot];
    if (planned->rank > RTCBUILD_MAX_RANK) {
      BAD_ARGUMENT("'%s' would have rank %d, and the limit is %d", argument->name, planned->rank, RTCBUILD_MAX_RANK);
      return fail(RTCB_BAD_ARGUMENT, at->kernel->name, call->message);
    }
    *at->request->given[i].array =
        rtcbuild_tensor(NULL, (rtcbuild_dtype)(planned->dtype + 1), planned->rank, planned->shape, NULL);
  }
  return RTCBUILD_OK;
}

/* Returns 0 if the member does not take the call, and otherwise leaves the outcome in `at`. */
static int try_member(attempt *at, rtcb_call *call) {
  const stored_member *member = at->route->member;
  at->group = NULL;
  memset(call->keys, 0, sizeof *call->keys * (size_t)member->axis_count);
  rtcb_status status = bind_request(at, call);
  if (!status) status = rtcb_select(call, member->select);
  if (!status) status = find_group(member, call, &at->group);
  if (status == RTCB_BAD_ARGUMENT) return passed_over(at, -1, status, call->message), 0;
  if (!status) status = rtcb_choose(call, &at->group->core, at->end ? passed_over : NULL, at);
  if (status == RTCB_NO_IMAGE && !at->group->core.variant_count) passed_over(at, -1, status, "");
  if (status == RTCB_NO_IMAGE || status == RTCB_DECLINED || status == RTCB_UNFIT) return 0;
  if (status) at->outcome = fail(status, at->kernel->name, call->message);
  else if (at->request->only_shapes) at->outcome = describe_outputs(at, call);
  else if ((status = rtcb_launch(call))) at->outcome = fail_to_launch(status, at->group, call->variant, call->message);
  return 1;
}

static int try_members(attempt *at) {
  rtcb_call call;
  int taken = 0;
  for (int i = 0; !taken && i < at->kernel->route_count; i++) {
    at->route = &at->kernel->routes[i];
    rtcb_begin(&call, at->route->member->slot_count);
    taken = try_member(at, &call);
    rtcb_end(&call);
  }
  return taken;
}

static rtcbuild_status rtcb_serve(const rtcb_request *request) {
  attempt at = {.request = request, .kernel = &stored_kernels()[request->kernel]};
  if (try_members(&at)) return at.outcome;
  /* Reasons are worded only when somebody will read them. So a call that is refused is tried twice. */
  report *reports = NULL;
  at.end = &reports;
  if (!try_members(&at)) {
    at.outcome = at.lost_report ? fail(RTCB_BAD_LAUNCH, at.kernel->name, "out of host memory")
                                : refuse(at.kernel->name, reports);
  }
  for (report *next; reports; reports = next) {
    next = reports->next;
    free(reports);
  }
  return at.outcome;
}
