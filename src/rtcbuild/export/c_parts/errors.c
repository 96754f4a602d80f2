/* Keeps each thread's last error, and words the refusal of a call that nothing took. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "host.h"

enum { MOST_REASONS = 10 };
static _Thread_local char last_error[4096];

static const char *rtcb_last_error(void) { return last_error; }

__attribute__((format(printf, 1, 2))) static void add_text(const char *format, ...) {
  const size_t used = strlen(last_error);
  va_list values;
  va_start(values, format);
  vsnprintf(last_error + used, sizeof last_error - used, format, values);
  va_end(values);
}

static rtcbuild_status public_status(rtcb_status status) {
  switch (status) {
    case RTCB_BAD_ARGUMENT: return RTCBUILD_ARGUMENT_ERROR;
    case RTCB_BAD_DRIVER: return RTCBUILD_DRIVER_ERROR;
    case RTCB_NO_IMAGE: return RTCBUILD_NO_IMAGE_ERROR;
    default: return RTCBUILD_LAUNCH_ERROR;
  }
}

static rtcbuild_status fail(rtcb_status status, const char *caller, const char *message) {
  last_error[0] = 0;
  add_text("%s(): %s", caller, message);
  return public_status(status);
}

/* As in "gemm[T=float16, TILE=large] for sm_90". A variant of -1 is the whole group. */
static void add_name(const live_group *group, int variant) {
  const stored_member *member = group->member;
  const int *labels = variant < 0 ? group->labels : group->variants[variant].stored->labels;
  int count = 0;
  add_text("%s", member->name);
  for (int i = 0; i < member->axis_count; i++) {
    const stored_axis *axis = &member->axes[i];
    if (labels[i]) add_text("%s%s=%s", count++ ? ", " : "[", axis->name, axis->labels[labels[i] - 1]);
  }
  if (count) add_text("]");
  if (variant < 0) return;
  add_text(" for %s", __atomic_load_n(&group->variants[variant].image, __ATOMIC_RELAXED)->target->name);
}

static rtcbuild_status fail_to_launch(rtcb_status status, const live_group *group, int variant, const char *message) {
  last_error[0] = 0;
  add_name(group, variant);
  add_text(": %s", message);
  return public_status(status);
}

static void add_version(const char *before, int version) {
  add_text("%sCUDA %d.%d", before, version / 1000, version % 1000 / 10);
}

/* Adds a line unless the text from `start` on has it already. */
static void add_image(const live_group *group, const stored_image *image, const char *start) {
  char *const line = last_error + strlen(last_error);
  const char *why = target_refusal(image->target, group->device);
  add_text("\n    %s: ", image->target->name);
  if (!why && driver_release(group->device) < image->min_driver) {
    add_version("needs a driver for ", image->min_driver);
    add_version(" or later, and this one is for ", driver_release(group->device));
  } else {
    for (const live_refusal *one = __atomic_load_n(&group->refusals, __ATOMIC_ACQUIRE); one && !why; one = one->next) {
      if (one->target == image->target) why = one->message;
    }
    add_text("%s", why ? why : "refused");
  }
  if (strstr(start, line) < line) *line = 0;
}

/* `first` is the first report of a variant of its group that has no image. */
static void add_why_no_image(const report *first) {
  const live_group *group = first->group;
  const rtcb_device *device = group->device;
  int wanted_driver = 0, has_cubin = 0;
  char own[sizeof device->architecture];
  add_text("\n  ");
  add_name(group, -1);
  if (first->variant < 0) {
    add_text(": it was not built for this GPU; see the spec's `archs`, `exclude` and `where`");
    return;
  }
  add_text(": it has these images");
  const char *const start = last_error + strlen(last_error);
  for (const report *one = first; one && one->group == group; one = one->next) {
    const stored_variant *variant = group->variants[one->variant].stored;
    for (int i = 0; one->status == RTCB_NO_IMAGE && i < variant->image_count; i++) {
      const stored_image *image = &variant->images[i];
      add_image(group, image, start);
      if (target_refusal(image->target, device)) continue;
      has_cubin |= !image->target->is_ptx;
      if (driver_release(device) >= image->min_driver) continue;
      if (!wanted_driver || image->min_driver < wanted_driver) wanted_driver = image->min_driver;
    }
  }
  snprintf(own, sizeof own, "sm_%d%d", device->major, device->minor);
  if (!wanted_driver) {
    add_text("\n  Add %s to `archs` and build again", *device->architecture ? device->architecture : own);
    return;
  }
  add_version("\n  Upgrade the driver to ", wanted_driver);
  add_version(" or later, or build with the compiler of ", driver_release(device));
  add_text(" or older");
  if (!has_cubin) add_text(", or add %s to `archs`", own);
}

static void add_missing_images(const report *reports) {
  const live_group *done = NULL;
  for (const report *one = reports; one; one = one->next) {
    if (one->status != RTCB_NO_IMAGE || one->group == done) continue;
    add_why_no_image(one);
    done = one->group;
  }
}

/* How many reports give this one's reason; 0 if an earlier one does, or if it only lacks an image. */
static int sharers(const report *reports, const report *own) {
  int count = 0;
  for (const report *one = reports; one && own->status != RTCB_NO_IMAGE; one = one->next) {
    if (one->status == RTCB_NO_IMAGE || strcmp(one->message, own->message)) continue;
    if (!count++ && one != own) return 0;
  }
  return count;
}

/* Of many reasons it keeps the first and the last, whose variants are usually the most general. */
static void add_reasons(const report *reports, int reasons) {
  int position = 0;
  for (const report *one = reports; one; one = one->next) {
    const int count = sharers(reports, one);
    if (!count) continue;
    if (++position > MOST_REASONS / 2 && position <= reasons - MOST_REASONS / 2) {
      if (position == MOST_REASONS / 2 + 1) add_text("\n  ...");
      continue;
    }
    add_text("\n  ");
    if (one->group) add_name(one->group, one->variant);
    else add_text("%s", one->member->name);
    if (count > 1) add_text(" and %d more", count - 1);
    add_text(": %s", one->message);
  }
}

/* The status is that of what came closest to launching. */
static rtcbuild_status refuse(const char *caller, const report *reports) {
  const rtcb_device *lacking = NULL;
  rtcb_status status = RTCB_BAD_ARGUMENT;
  int reasons = 0, tried_a_variant = 0;
  char text[CAPABILITY_TEXT];
  for (const report *one = reports; one; one = one->next) {
    if (one->status == RTCB_NO_IMAGE) lacking = one->group->device;
    else if (one->group) tried_a_variant = 1;
    if (one->status == RTCB_UNFIT) status = RTCB_BAD_LAUNCH;
    reasons += sharers(reports, one) > 0;
  }
  if (reasons == 1 && !lacking) return fail(status, caller, reports->message);
  if (lacking && !tried_a_variant) {
    fail(status = RTCB_NO_IMAGE, caller, "the bundle has no image for ");
    add_text("device %d (%s, capability %s)", lacking->index, lacking->name, capability_of(lacking, text));
  } else {
    fail(status, caller, "no variant takes this call");
    add_reasons(reports, reasons);
  }
  add_missing_images(reports);
  return public_status(status);
}
