/* Puts into words why nothing took a call. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bundle.h"

enum { MOST_REASONS = 10 };

rtcb_status rtcb_keep_report(rtcb_arena *arena, rtcb_report ***end, rtcb_report report) {
  report.reason = report.status == RTCB_NO_IMAGE ? "" : rtcb_copy_text(arena, rtcb_reason());
  rtcb_report *kept = rtcb_allocate(arena, 1, sizeof *kept);
  if (!kept || !report.reason) return RTCB_BAD_BUNDLE;
  *kept = report;
  **end = kept;
  *end = &kept->next;
  return RTCB_OK;
}

void rtcb_add_report_name(const rtcb_report *report) {
  const rtcb_candidate *chosen = report->variant ? atomic_load(&report->variant->chosen) : NULL;
  if (report->group) {
    rtcb_add_variant(report->kernel, report->variant ? report->variant->labels : report->group->labels);
  } else {
    rtcb_add("%s", report->kernel->name);
  }
  if (chosen && !chosen->sequence) rtcb_add(" for %s", chosen->image.target);
}

rtcb_status rtcb_blame_variant(rtcb_status status, const rtcb_call *call) {
  char why[RTCB_MESSAGE];
  strcpy(why, rtcb_reason());
  rtcb_clear();
  rtcb_add_variant(call->kernel, call->variant->labels);
  rtcb_add("%s%s: %s", call->kernel->steps ? "" : " for ", call->image->target, why);
  return status;
}

rtcb_status rtcb_refuse_keyword(const rtcbuild_kernel *kernel, const char *name, const char *const *others,
                                size_t count) {
  const char *known[RTCB_MAX_SLOTS + 8];
  size_t used = 0;
  for (int i = 0; i < kernel->slot_count; i++) {
    if (kernel->slots[i].kind != RTCB_SLOT_SCRATCH) known[used++] = kernel->slots[i].name;
  }
  for (size_t i = 0; i < count && i < 8; i++) known[used++] = others[i];
  rtcb_fail(RTCB_BAD_ARGUMENT, "it has no argument '%s'; ", name);
  rtcb_add_suggestion(name, known, used);
  rtcb_add("\nThe call is %s", kernel->signature);
  return RTCB_BAD_ARGUMENT;
}

/* Missing images */

rtcb_status rtcb_refuse_device(const rtcb_device *device) {
  return rtcb_fail(RTCB_NO_IMAGE, "the bundle has no image for device %d (%s, capability %s); a call says why",
                   device->index, device->name, device->capability.name);
}

/* Adds a line for the image, unless the text from `start` on has that line already. */
static void add_image_line(const rtcb_group_key *key, const rtcb_candidate *candidate, const char *indent,
                           const char *start) {
  char *const line = rtcb_reason() + strlen(rtcb_reason());
  const char *refusal = atomic_load(&candidate->refusal);
  rtcb_add("\n%s  %s: ", indent, candidate->image.target);
  if (rtcb_image_runs(&candidate->image, &key->capability, 1)) {
    if (refusal) rtcb_add("%s", refusal);
    else rtcb_add("select() asks for %s", key->target);
  }
  if (strstr(start, line) < line) *line = 0;
}

/* `driver` is the oldest that would load an image whose target fits, or 0 if no driver would help. */
static void add_advice(const rtcb_capability *capability, int driver, int has_cubin, int has_portable) {
  char own[sizeof capability->name];
  if (capability->cc < 0) strcpy(own, capability->name);
  else snprintf(own, sizeof own, "sm_%d", capability->cc);
  if (!driver) {
    rtcb_add("Add %s to `archs` and build again", own);
    if (!has_portable) {
      rtcb_add(" or, if the kernel uses what only its own targets have, pair it with a portable one in a `one_of`");
    }
    return;
  }
  rtcb_add("Upgrade the driver to CUDA %d.%d or later, or build with the compiler of CUDA %d.%d or older",
           driver / 1000, driver % 1000 / 10, capability->driver / 1000, capability->driver % 1000 / 10);
  if (!has_cubin) rtcb_add(", or add %s to `archs`", own);
}

void rtcb_add_why_no_image(const rtcb_report *first, const rtcb_report *end, const char *indent) {
  const rtcb_group_key *key = first->group->key;
  int driver = 0, has_cubin = 0, has_portable = 0;
  if (!first->variant) {
    rtcb_add("it was not built for this GPU; see the spec's `archs`, `exclude` and `where`");
    return;
  }
  rtcb_add("it has these images");
  const char *const start = rtcb_reason() + strlen(rtcb_reason());
  for (const rtcb_report *report = first; report != end; report = report->next) {
    const rtcb_candidates *candidates;
    /* The variant's images have been read, so this cannot fail. */
    if (report->status != RTCB_NO_IMAGE || rtcb_candidates_of(report->variant, &candidates)) continue;
    for (const rtcb_candidate *one = candidates->items; one < candidates->items + candidates->count; one++) {
      add_image_line(key, one, indent, start);
      has_portable |= !rtcb_is_specific(one->image.target);
      if (!rtcb_target_runs(one->image.target, &key->capability, 0)) continue;
      has_cubin |= !rtcb_is_ptx(one->image.target);
      if (rtcb_image_runs(&one->image, &key->capability, 0)) continue;
      if (!driver || one->image.min_driver < driver) driver = one->image.min_driver;
    }
  }
  rtcb_add("\n%s", indent);
  add_advice(&key->capability, driver, has_cubin, has_portable);
}

/* A group's reports follow each other, and are told as one. */
static void add_missing_images(const rtcb_report *report) {
  while (report) {
    const rtcb_report *end = report->next;
    if (report->status == RTCB_NO_IMAGE) {
      while (end && end->group == report->group) end = end->next;
      rtcb_add("\n  ");
      rtcb_add_variant(report->kernel, report->group->labels);
      rtcb_add(": ");
      rtcb_add_why_no_image(report, end, "  ");
    }
    report = end;
  }
}

/* Other reasons */

/* A report that has a reason, and how many give the same. */
typedef struct { const rtcb_report *report; size_t position, count; } reason_tally;

static int by_position(const void *a, const void *b) {
  const reason_tally *left = a, *right = b;
  return (left->position > right->position) - (left->position < right->position);
}

static int by_reason(const void *a, const void *b) {
  const reason_tally *left = a, *right = b;
  const int order = strcmp(left->report->reason, right->report->reason);
  return order ? order : by_position(a, b);
}

/* Leaves in `tallies`, which has room for every report, the first report of each reason. Returns how many those are. */
static size_t tally_reasons(const rtcb_report *reports, reason_tally *tallies) {
  size_t count = 0, distinct = 0;
  for (const rtcb_report *report = reports; report; report = report->next) {
    if (report->status == RTCB_NO_IMAGE) continue;
    tallies[count] = (reason_tally){report, count, 0};
    count++;
  }
  qsort(tallies, count, sizeof *tallies, by_reason);
  for (size_t i = 0; i < count; i++) {
    const int is_new = !distinct || strcmp(tallies[distinct - 1].report->reason, tallies[i].report->reason);
    if (is_new) tallies[distinct++] = tallies[i];
    tallies[distinct - 1].count++;
  }
  qsort(tallies, distinct, sizeof *tallies, by_position);
  return distinct;
}

static void add_indented(const char *text) {
  for (const char *end = strchr(text, '\n'); end; end = strchr(text, '\n')) {
    rtcb_add("%.*s\n  ", (int)(end - text), text);
    text = end + 1;
  }
  rtcb_add("%s", text);
}

/* Of many reasons it keeps the first and the last, whose variants are usually the most general. */
static void add_reasons(const reason_tally *tallies, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (i == MOST_REASONS / 2 && count > MOST_REASONS) {
      rtcb_add("\n  ...");
      i = count - MOST_REASONS / 2;
    }
    rtcb_add("\n  ");
    rtcb_add_report_name(tallies[i].report);
    if (tallies[i].count > 1) rtcb_add(" and %zu more", tallies[i].count - 1);
    rtcb_add(": ");
    add_indented(tallies[i].report->reason);
  }
}

static rtcb_status word_refusal(const char *name, const rtcb_report *reports, reason_tally *tallies) {
  const size_t reason_count = tally_reasons(reports, tallies);
  const rtcb_group_key *lacking = NULL;
  rtcb_status status = RTCB_BAD_ARGUMENT;
  int tried_a_variant = 0, step_lacks_image = 0;
  for (const rtcb_report *report = reports; report; report = report->next) {
    if (report->status == RTCB_NO_IMAGE) lacking = report->group->key;
    else if (report->status == RTCB_STEP_HAS_NO_IMAGE) step_lacks_image = 1;
    else if (report->group) tried_a_variant = 1;
    if (report->status == RTCB_UNFIT) status = RTCB_BAD_LAUNCH;
  }
  if (step_lacks_image && !tried_a_variant) status = RTCB_NO_IMAGE;
  if (reason_count == 1 && !lacking) return rtcb_fail(status, "%s(): %s", name, reports->reason);
  if (lacking && !tried_a_variant && !step_lacks_image) {
    const rtcb_device *device = lacking->device;
    status = rtcb_fail(RTCB_NO_IMAGE, "%s(): the bundle has no image for ", name);
    if (device) rtcb_add("device %d (%s, capability %s)", device->index, device->name, device->capability.name);
    else rtcb_add("a GPU of capability %s", lacking->capability.name);
  } else {
    rtcb_fail(status, "%s(): no variant takes this call", name);
    add_reasons(tallies, reason_count);
  }
  add_missing_images(reports);
  return status;
}

rtcb_status rtcb_refuse(const char *name, const rtcb_report *reports) {
  rtcb_arena temporary = {NULL};
  size_t count = 0;
  for (const rtcb_report *report = reports; report; report = report->next) count++;
  if (!count) return rtcb_fail(RTCB_NO_IMAGE, "%s(): this shard has none of its images; merge the shards first", name);
  reason_tally *tallies = rtcb_allocate(&temporary, count, sizeof *tallies);
  const rtcb_status status = tallies ? word_refusal(name, reports, tallies) : RTCB_BAD_BUNDLE;
  rtcb_free_arena(&temporary);
  return status;
}
