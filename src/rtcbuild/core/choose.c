/* Finds what a call runs: the first alternative that takes it, and of that one's variants the first that does. */
#include <string.h>

#include "bundle.h"
#include "driver.h"

void rtcb_start(rtcb_call *call) {
  call->arena.last = NULL;
  call->buffer = call->small_buffer;
  call->reports = NULL;
  call->next_report = &call->reports;
  call->scratch = 0;
  call->guard_bytes = 0;
  call->watch = NULL;
  call->steps = NULL;
  call->parent = NULL;
}

void rtcb_begin(rtcb_call *call, int slot_count) {
  call->device = NULL;
  call->stream = NULL;
  call->group = NULL;
  call->slot_count = slot_count;
  call->sizes_used = 0;
  call->overrides = 0;
  call->geometry = (rtcb_geometry){.shared = 0};
  for (int i = 0; i < slot_count; i++) {
    call->slots[i].kind = RTCB_ABSENT;
    call->slots[i].flags = 0;
  }
}

void rtcb_end(rtcb_call *call) {
  if (call->steps) rtcb_end_steps(call->steps);
  if (call->arena.last) rtcb_free_arena(&call->arena);
}

void rtcb_forget_plan(rtcb_call *call, int sizes_used) {
  call->sizes_used = sizes_used;
  for (int i = 0; i < call->slot_count; i++) {
    rtcb_value *value = &call->slots[i];
    if (!(value->flags & RTCB_PLANNED)) continue;
    value->kind = value->planned_from;
    value->flags = 0;
  }
}

rtcb_status rtcb_plan_image(rtcb_call *call, const rtcb_program *program, rtcb_function *function) {
  const int sizes_used = call->sizes_used;
  if ((size_t)program->buffer_bytes > sizeof call->small_buffer && call->buffer == call->small_buffer) {
    unsigned char *large = rtcb_allocate(&call->arena, RTCB_MAX_BUFFER + RTCB_BUFFER_ALIGN, 1);
    if (!large) return RTCB_BAD_LAUNCH;
    call->buffer = large + RTCB_BUFFER_ALIGN - (uintptr_t)large % RTCB_BUFFER_ALIGN;
  }
  memset(call->buffer, 0, (size_t)program->buffer_bytes);
  call->program = program;
  call->function = function;
  call->has = call->overrides;
  call->mode = 0;
  call->idle = 0;
  call->broke_requirement = 0;
  call->planning = -1;
  if (!(call->overrides & RTCB_SHARED)) call->geometry.shared = 0;
  const rtcb_status status = rtcb_interpret(call, program);
  if (status) rtcb_forget_plan(call, sizes_used);
  return status;
}

/* An image is loaded only once its program has accepted the call. If the driver refuses it, the next best is tried. */
static rtcb_status try_variant(rtcb_call *call, rtcb_binding *binding, rtcb_variant *variant) {
  rtcb_candidate *candidate = atomic_load_explicit(&variant->chosen, memory_order_acquire);
  call->variant = variant;
  if (!candidate) RTCB_TRY(rtcb_best_candidate(variant, &candidate));
  while (candidate) {
    const int is_loaded = atomic_load_explicit(&candidate->is_loaded, memory_order_acquire);
    call->image = &candidate->image;
    if (candidate->sequence) return rtcb_plan_steps(call, binding, candidate->sequence);
    rtcb_status status = rtcb_plan_image(call, candidate->program, is_loaded ? &candidate->function : NULL);
    if (status != RTCB_NEEDS_IMAGE) return status;
    if (binding->set_waiting) binding->set_waiting(binding, 1);
    /* Loading is slow anyway, so it is the moment to unload; but waiting for the GPU would ruin a capture. */
    if (rtcb_has_many_orphans() && !rtcb_is_capturing(call->stream)) rtcb_unload_orphans();
    status = rtcb_load(variant, candidate);
    if (binding->set_waiting) binding->set_waiting(binding, 0);
    RTCB_TRY(status == RTCB_NO_IMAGE ? rtcb_best_candidate(variant, &candidate) : status);
  }
  return RTCB_NO_IMAGE;
}

static const rtcb_rule *fitting_rule(const rtcb_call *call, const rtcb_rules *rules) {
  for (const rtcb_rule *rule = rules->items; rule < rules->items + rules->count; rule++) {
    const size_t count = call->kernel->extents->length;
    size_t fitting = 0;
    while (fitting < count && call->extents[fitting] <= rule->up_to[fitting]) fitting++;
    if (fitting == count && rule->winner) return rule;
  }
  return NULL;
}

static int is_same_group(const rtcb_group_key *key, const rtcb_call *call, const char *target) {
  if (key->device != call->device || (target ? strcmp(key->target, target) : *key->target)) return 0;
  for (int i = 0; i < call->kernel->axis_count; i++) {
    if (key->keys[i] != call->keys[i]) return 0;
  }
  return 1;
}

static rtcb_status find_other_group(rtcb_call *call, rtcbuild_kernel *kernel, const char *target) {
  rtcb_group_key key = {.kernel = kernel, .device = call->device, .capability = call->device->capability};
  if (target) strncpy(key.target, target, sizeof key.target - 1);
  memcpy(key.keys, call->keys, (size_t)kernel->axis_count * sizeof *key.keys);
  return rtcb_find_group(&key, &call->group);
}

static rtcb_status find_call_group(rtcb_call *call, rtcbuild_kernel *kernel, const char *target) {
  _Atomic(rtcb_group *) *last = call->parent ? &call->wiring->last_group : &kernel->last_group;
  rtcb_group *group = atomic_load_explicit(last, memory_order_acquire);
  if (group && is_same_group(group->key, call, target)) {
    call->group = group;
    return RTCB_OK;
  }
  RTCB_TRY(find_other_group(call, kernel, target));
  atomic_store_explicit(last, call->group, memory_order_release);
  return RTCB_OK;
}

/* From here on, RTCB_DECLINED means that the search goes on. */
static rtcb_status pass_over(rtcb_call *call, const rtcb_variant *variant, rtcb_status status) {
  const rtcb_report report = {.kernel = call->kernel, .group = call->group, .variant = variant, .status = status};
  if (call->explains) RTCB_TRY(rtcb_keep_report(&call->arena, &call->next_report, report));
  return RTCB_DECLINED;
}

static rtcb_status try_variants(rtcb_call *call, rtcb_binding *binding) {
  const rtcb_group *group = call->group;
  const rtcb_rules *rules = atomic_load_explicit(&call->group->rules, memory_order_acquire);
  if (!rules) RTCB_TRY(rtcb_read_rules(call->group, &rules));
  const rtcb_rule *rule = fitting_rule(call, rules);
  if (!group->variant_count) return pass_over(call, NULL, RTCB_NO_IMAGE);
  for (rtcb_variant *variant = rtcb_next_variant(group, rule, NULL); variant;
       variant = rtcb_next_variant(group, rule, variant)) {
    rtcb_status status = try_variant(call, binding, variant);
    /* The kernel's other variants would say the same, but another alternative may take the call. */
    if (status == RTCB_BAD_ARGUMENT && !call->broke_requirement) return pass_over(call, variant, RTCB_DECLINED);
    const int lacks_image = status == RTCB_NO_IMAGE || status == RTCB_STEP_HAS_NO_IMAGE;
    if (!lacks_image && status != RTCB_DECLINED && status != RTCB_UNFIT) return status;
    status = pass_over(call, variant, status);
    if (status != RTCB_DECLINED) return status;
  }
  return RTCB_DECLINED;
}

static rtcb_status try_alternative(rtcb_call *call, rtcb_binding *binding, size_t position) {
  rtcbuild_kernel *kernel = binding->alternatives[position];
  call->kernel = kernel;
  rtcb_begin(call, kernel->slot_count);
  /* A program from elsewhere may leave these unset. */
  for (int i = 0; i < kernel->axis_count; i++) call->keys[i] = 0;
  for (size_t i = 0; i < kernel->extents->length; i++) call->extents[i] = 0;
  rtcb_status status = binding->bind(binding, call, position);
  if (!status) status = rtcb_interpret(call, call->parent ? call->wiring->select : kernel->select);
  if (!status) status = find_call_group(call, kernel, binding->target);
  if (status == RTCB_BAD_ARGUMENT) return pass_over(call, NULL, status);
  return status ? status : try_variants(call, binding);
}

rtcb_status rtcb_search(rtcb_call *call, rtcb_binding *binding) {
  for (size_t i = 0; i < binding->count; i++) {
    const rtcb_status status = try_alternative(call, binding, i);
    if (!status) return RTCB_OK;
    if (status != RTCB_DECLINED) return rtcb_wrap(status, "%s(): ", binding->name);
  }
  return RTCB_DECLINED;
}

rtcb_status rtcb_plan(rtcb_call *call, rtcb_binding *binding) {
  rtcb_start(call);
  /* Reasons are worded only when somebody will read them. So a call that is refused is tried twice. */
  for (call->explains = binding->explains != 0; call->explains <= 1; call->explains++) {
    const rtcb_status status = rtcb_search(call, binding);
    if (status != RTCB_DECLINED) return status;
  }
  return rtcb_refuse(binding->name, call->reports);
}
