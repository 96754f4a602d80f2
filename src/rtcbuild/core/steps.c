/* Plans the steps of an operation. Each is a call of its own, whose binding is the operation. */
#include <stdlib.h>
#include <string.h>

#include "bundle.h"

/* Steps are checked before anything is allocated. So that they can tell arrays apart, those to come get addresses that
 * no memory has. Each is an odd multiple of RTCB_SCRATCH_ALIGN, and so promises no more than the real one will keep. */
#define FIRST_STAND_IN ((UINT64_C(1) << 62) + RTCB_SCRATCH_ALIGN)

/* A call is too large for the stack of a nested step, and slow to allocate. So the last list is kept for the next. */
static _Atomic(rtcb_step_calls *) spare_calls;

static rtcb_status take_step_calls(rtcb_call *call) {
  call->steps = atomic_exchange(&spare_calls, NULL);
  if (!call->steps) call->steps = calloc(1, sizeof *call->steps);
  if (!call->steps) return rtcb_fail(RTCB_BAD_LAUNCH, "out of host memory");
  call->steps->next_address = FIRST_STAND_IN;
  return RTCB_OK;
}

static void drop_steps_from(rtcb_step_calls *steps, int position) {
  while (steps->count > position) {
    rtcb_arena *arena = &steps->calls[--steps->count]->arena;
    if (arena->last) rtcb_free_arena(arena);
  }
}

void rtcb_end_steps(rtcb_step_calls *steps) {
  drop_steps_from(steps, 0);
  rtcb_step_calls *other = atomic_exchange(&spare_calls, steps);
  if (!other) return;
  rtcb_free_arena(&other->arena);
  free(other);
}

static rtcb_status add_step_call(const rtcb_call *parent, const rtcb_step *step, rtcb_call **added) {
  rtcb_step_calls *steps = parent->steps;
  if (steps->count == RTCB_MAX_STEPS) return RTCB_MALFORMED(parent->kernel, "the list of steps");
  if (!steps->calls[steps->count]) {
    unsigned char *room = rtcb_allocate(&steps->arena, 1, sizeof(rtcb_call) + RTCB_BUFFER_ALIGN);
    if (!room) return RTCB_BAD_LAUNCH;
    steps->calls[steps->count] = (rtcb_call *)(void *)(room + RTCB_BUFFER_ALIGN - (uintptr_t)room % RTCB_BUFFER_ALIGN);
  }
  rtcb_call *call = *added = steps->calls[steps->count++];
  rtcb_start(call);
  call->steps = steps;
  call->parent = parent;
  call->step = step;
  call->explains = parent->explains;
  return RTCB_OK;
}

typedef struct { rtcb_binding binding, *outer; } step_binding;

static rtcb_status bind_step(rtcb_binding *binding, rtcb_call *call, size_t alternative) {
  const rtcb_call *parent = call->parent;
  const rtcb_wiring *wiring = call->wiring = &call->step->wirings[alternative];
  (void)binding;
  call->device = parent->device;
  call->stream = parent->stream;
  for (const rtcb_feed *feed = wiring->feeds; feed < wiring->feeds + wiring->feed_count; feed++) {
    rtcb_value *value = &call->slots[feed->target];
    if (feed->source >= 0 && parent->slots[feed->source].kind != RTCB_ABSENT) {
      *value = parent->slots[feed->source];
      value->flags &= ~(RTCB_PLANNED | RTCB_SCRATCH | RTCB_VIEW); /* To the step, it is simply given. */
    } else {
      *value = feed->number;
      if (feed->offset >= 0) memcpy(&value->integer, parent->buffer + feed->offset, sizeof value->integer);
    }
  }
  return RTCB_OK;
}

static void set_outer_waiting(rtcb_binding *binding, int waiting) {
  rtcb_binding *outer = ((step_binding *)binding)->outer;
  if (outer->set_waiting) outer->set_waiting(outer, waiting);
}

/* What a step allocates and the operation did not ask for is seen by nobody, so it is scratch. */
static void keep_outputs_private(rtcb_call *call) {
  for (int i = 0; call->planning >= 0 && i < call->slot_count; i++) {
    if (call->slots[i].flags & RTCB_PLANNED) call->slots[i].flags |= RTCB_SCRATCH;
  }
}

/* A step's refusal passes the operation's variant over, as its own `when` would. */
static rtcb_status plan_step(const rtcb_call *parent, rtcb_binding *outer, const rtcb_step *step) {
  step_binding self = {{step->name, step->kernels, step->count, outer->target, 0, bind_step, set_outer_waiting}, outer};
  rtcb_call *call = NULL;
  RTCB_TRY(add_step_call(parent, step, &call));
  rtcb_status status = rtcb_search(call, &self.binding);
  if (!status) {
    keep_outputs_private(call);
    return RTCB_OK;
  }
  if (status == RTCB_DECLINED) {
    if (!call->explains) return RTCB_DECLINED;
    status = rtcb_refuse(step->name, call->reports);
    if (status == RTCB_BAD_LAUNCH) status = RTCB_UNFIT;
    if (status == RTCB_NO_IMAGE) status = RTCB_STEP_HAS_NO_IMAGE;
  }
  return rtcb_wrap(status == RTCB_BAD_ARGUMENT ? RTCB_DECLINED : status, "%s ", step->title);
}

static void give_stand_in_addresses(rtcb_call *call) {
  uint64_t *next = &call->steps->next_address;
  for (int i = 0; call->planning >= 0 && i < call->slot_count; i++) {
    rtcb_value *array = &call->slots[i];
    const rtcb_slot *base = call->kernel->slots[i].view_of;
    if (!(array->flags & RTCB_PLANNED)) continue;
    if (base) {
      array->flags |= RTCB_SCRATCH | RTCB_VIEW;
      array->address = call->slots[base - call->kernel->slots].address;
    } else {
      array->address = *next;
      *next += (rtcb_bytes_of(array) | (2 * RTCB_SCRATCH_ALIGN - 1)) + 1;
    }
  }
}

static int is_skipped(const rtcb_call *call, const rtcb_step *step) {
  int64_t holds = 1;
  if (step->condition >= 0) memcpy(&holds, call->buffer + step->condition, sizeof holds);
  return !holds;
}

rtcb_status rtcb_plan_steps(rtcb_call *call, rtcb_binding *binding, const rtcb_sequence *sequence) {
  const int sizes_used = call->sizes_used;
  if (call->overrides) {
    call->broke_requirement = 0;
    return rtcb_fail(RTCB_BAD_ARGUMENT,
                     "each of its steps has a launch of its own, so it takes no grid, block or shared");
  }
  if (!call->steps) RTCB_TRY(take_step_calls(call));
  const int first = call->steps->count;
  rtcb_status status = rtcb_plan_image(call, &sequence->checks, NULL);
  if (status) return status == RTCB_NEEDS_IMAGE ? RTCB_MALFORMED(call->kernel, "a launch program") : status;
  call->program = sequence->program;
  call->resume = sequence->checks.length + 1;
  call->geometry.grid[0] = 0; /* It has no function to launch, whatever its program says. */
  if (call->idle) return RTCB_OK;
  give_stand_in_addresses(call);
  for (const rtcb_step *step = sequence->steps; !status && step < sequence->steps + sequence->count; step++) {
    if (!is_skipped(call, step)) status = plan_step(call, binding, step);
  }
  if (status) {
    drop_steps_from(call->steps, first);
    rtcb_forget_plan(call, sizes_used);
  }
  return status;
}

rtcb_status rtcb_blame_step(rtcb_status status, const rtcb_call *call) {
  for (; call->parent; call = call->parent) rtcb_wrap(rtcb_blame_variant(status, call), "%s ", call->step->title);
  return status;
}
