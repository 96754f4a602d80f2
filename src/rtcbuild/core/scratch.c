/* Lays all the scratch of a call and its steps out in one allocation, and tells each step where its arrays are. */
#include "bundle.h"

/* No allocation succeeds at this size, and stopping here keeps the sum from overflowing. */
#define TOO_MUCH (UINT64_C(1) << 62)

typedef struct { uint64_t base, used, guard; } scratch_layout;

static void place_own(rtcb_call *call, scratch_layout *layout) {
  for (int i = 0; i < call->slot_count; i++) {
    rtcb_value *array = &call->slots[i];
    if (array->flags & RTCB_VIEW) {
      array->address = call->slots[call->kernel->slots[i].view_of - call->kernel->slots].address;
    } else if ((array->flags & RTCB_SCRATCH) && !array->count) {
      array->address = 0;
    } else if (array->flags & RTCB_SCRATCH) {
      const uint64_t start = (layout->used + layout->guard + RTCB_SCRATCH_ALIGN - 1) &
                             ~(uint64_t)(RTCB_SCRATCH_ALIGN - 1);
      array->address = layout->base + start;
      layout->used = start < TOO_MUCH ? start + rtcb_bytes_of(array) + layout->guard : TOO_MUCH;
    }
  }
}

static void inherit_addresses(rtcb_call *call) {
  const rtcb_wiring *wiring = call->wiring;
  for (const rtcb_feed *feed = wiring->feeds; feed < wiring->feeds + wiring->feed_count; feed++) {
    if (feed->source < 0 || call->parent->slots[feed->source].kind != RTCB_ARRAY) continue;
    call->slots[feed->target].address = call->parent->slots[feed->source].address;
  }
}

uint64_t rtcb_place_scratch(rtcb_call *call, uint64_t address) {
  scratch_layout layout = {address, 0, call->guard_bytes};
  if (call->planning >= 0) place_own(call, &layout);
  /* An operation comes before its steps, so its addresses are settled by the time they are inherited. */
  for (int i = 0; i < rtcb_step_count(call); i++) {
    rtcb_call *step = call->steps->calls[i];
    inherit_addresses(step);
    if (step->planning >= 0) place_own(step, &layout);
  }
  return layout.used;
}
