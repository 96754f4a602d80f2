/* Finds the variant that a call runs. */
#include <stdlib.h>
#include <string.h>

#include "core.h"

void rtcb_begin(rtcb_call *call, int slot_count) {
  call->device = NULL;
  call->stream = NULL;
  call->slot_count = slot_count;
  call->arena_used = call->overrides = call->quiet = 0;
  call->geometry = (rtcb_geometry){.shared = 0};
  call->buffer = call->small_buffer;
  call->message[0] = 0;
  for (int i = 0; i < slot_count; i++) {
    call->slots[i].kind = RTCB_ABSENT;
    call->slots[i].flags = 0;
  }
}

void rtcb_end(rtcb_call *call) {
  if (call->buffer != call->small_buffer) free(call->buffer);
  call->buffer = call->small_buffer;
}

rtcb_status rtcb_select(rtcb_call *call, const rtcb_program *program) { return rtcb_interpret(call, program); }

static void forget_plan(rtcb_call *call, int arena_used) {
  call->arena_used = arena_used;
  for (int i = 0; i < call->slot_count; i++) {
    rtcb_value *value = &call->slots[i];
    if (!(value->flags & RTCB_PLANNED)) continue;
    value->kind = value->planned_from;
    value->flags = 0;
  }
}

static rtcb_status plan(rtcb_call *call, const rtcb_program *program, rtcb_function *function) {
  const int arena_used = call->arena_used;
  if ((size_t)program->buffer_bytes > sizeof call->small_buffer && call->buffer == call->small_buffer) {
    unsigned char *large = aligned_alloc(RTCB_BUFFER_ALIGN, RTCB_MAX_BUFFER);
    if (!large) return rtcb_say(RTCB_BAD_LAUNCH, call->message, "out of host memory");
    call->buffer = large;
  }
  memset(call->buffer, 0, (size_t)program->buffer_bytes);
  call->program = program;
  call->function = function;
  call->has = call->overrides;
  call->mode = call->idle = call->broke_requirement = 0;
  call->planning = -1;
  if (!(call->overrides & RTCB_SHARED)) call->geometry.shared = 0;
  const rtcb_status status = rtcb_interpret(call, program);
  if (status) forget_plan(call, arena_used);
  return status;
}

static rtcb_status try_variant(rtcb_call *call, rtcb_group *group, int index) {
  const rtcb_variant *variant = &group->variants[index];
  for (;;) {
    const rtcb_readiness readiness = __atomic_load_n(&variant->readiness, __ATOMIC_ACQUIRE);
    if (readiness == RTCB_UNAVAILABLE) return RTCB_NO_IMAGE;
    rtcb_status status = RTCB_NEEDS_IMAGE;
    if (readiness != RTCB_UNREAD) {
      const rtcb_program *program = __atomic_load_n(&variant->program, __ATOMIC_ACQUIRE);
      status = plan(call, program, readiness == RTCB_LOADED ? variant->function : NULL);
    }
    if (status != RTCB_NEEDS_IMAGE) return status;
    if ((status = group->advance(group, index, call->message))) return status;
  }
}

static int tuned_variant(const rtcb_call *call, const rtcb_group *group) {
  const int64_t *rule = group->rules;
  for (int i = 0; i < group->rule_count; i++, rule += 1 + group->extent_count) {
    int fitting = 0;
    while (fitting < group->extent_count && call->extents[fitting] <= rule[1 + fitting]) fitting++;
    if (fitting == group->extent_count) return (int)rule[0];
  }
  return -1;
}

rtcb_status rtcb_choose(rtcb_call *call, rtcb_group *group, rtcb_listener *listener, void *context) {
  const int tuned = tuned_variant(call, group);
  rtcb_status closest = RTCB_NO_IMAGE;
  call->quiet = !listener;
  for (int turn = tuned < 0 ? 0 : -1; turn < group->variant_count; turn++) {
    if (turn >= 0 && turn == tuned) continue;
    call->variant = turn < 0 ? tuned : turn;
    const rtcb_status status = try_variant(call, group, call->variant);
    if (status == RTCB_BAD_ARGUMENT && !call->broke_requirement) {
      /* The kernel's other variants would say the same, but another member of a `one_of` may take the call. */
      if (listener) listener(context, call->variant, RTCB_DECLINED, call->message);
      return RTCB_DECLINED;
    }
    if (status != RTCB_NO_IMAGE && status != RTCB_DECLINED && status != RTCB_UNFIT) return status;
    if (listener) listener(context, call->variant, status, status == RTCB_NO_IMAGE ? "" : call->message);
    if (status > closest) closest = status;
  }
  return closest;
}
