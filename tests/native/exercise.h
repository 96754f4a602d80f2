/* Does all that a C program can with an open bundle, whatever is in it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bundle.h"

#define EXPECT(condition) ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))

typedef struct { long kernels, images, lookups, launches, refusals; } tally;

/* Every outcome is a public status, and a failure has a message. */
static int went_well(rtcbuild_status status, tally *counts) {
  EXPECT(status <= RTCBUILD_BUNDLE_ERROR && (!status || *rtcbuild_error()));
  counts->refusals += status != RTCBUILD_OK;
  return !status;
}

static void see_image(void *counts, const rtcbuild_image *image) {
  EXPECT(strlen(image->variant) + strlen(image->kernel) + strlen(image->target) + strlen(image->symbol) > 2);
  ((tally *)counts)->images++;
}

static rtcbuild_argument label_for(const rtcb_axis *axis, unsigned pick) {
  const rtcb_json *label = &axis->labels->items[pick % axis->labels->length];
  if (label->type == RTCB_JSON_STRING) return rtcbuild_label_arg(axis->name, label->text);
  return rtcbuild_number_arg(axis->name, label->type == RTCB_JSON_REAL ? rtcbuild_real(label->real) : rtcbuild_int(label->integer));
}

/* Guesses from the record what the call takes: float32 arrays that are 32 long in every dimension. */
static size_t arguments_for(const rtcbuild_kernel *kernel, unsigned pick, rtcbuild_array *shape, rtcbuild_argument *args) {
  static const int64_t sizes[RTCBUILD_MAX_RANK] = {32, 32, 32, 32, 32, 32, 32, 32};
  size_t count = 0;
  for (int i = 0; i < kernel->slot_count; i++) {
    const rtcb_slot *slot = &kernel->slots[i];
    const rtcb_json *dims = rtcb_field(slot->stored, "dims");
    const int rank = dims->type == RTCB_JSON_LIST && dims->length <= RTCBUILD_MAX_RANK ? (int)dims->length : 1;
    const void *data = (const void *)((uintptr_t)(i + 1) << 36);
    if (slot->kind == RTCB_SLOT_OUTPUT && shape) {
      args[count++] = rtcbuild_shape_arg(slot->name, shape);
    } else if (slot->kind <= RTCB_SLOT_OUTPUT) {
      args[count++] = rtcbuild_array_arg(slot->name, rtcbuild_tensor(data, RTCBUILD_FLOAT32, rank, sizes, NULL));
    } else if (slot->kind == RTCB_SLOT_NUMBER) {
      args[count++] = rtcbuild_number_arg(slot->name, rtcbuild_int(32));
    } else if (slot->axis && slot->axis->kind == RTCB_AXIS_PARAM) {
      args[count++] = label_for(slot->axis, pick);
    }
  }
  args[count++] = rtcbuild_grid_arg(pick % 2 ? rtcbuild_dim3(2, 1, 1) : (rtcbuild_dims){0});
  args[count++] = rtcbuild_block_arg(pick % 2 ? rtcbuild_dim3(32, 1, 1) : (rtcbuild_dims){0});
  return count;
}

static void exercise_kernel(rtcbuild_kernel *kernel, unsigned pick, tally *counts) {
  static const char *const gpus[] = {"9.0", "7.5", "sm_120", "gfx942"};
  rtcbuild_argument args[RTCB_MAX_SLOTS + 2];
  const rtcb_alternatives *alternatives;
  rtcbuild_image image;
  rtcbuild_array shape;
  EXPECT(strlen(rtcbuild_signature(kernel)) < 1 << 26);
  went_well(rtcbuild_each_image(kernel, gpus[pick % 4], 0, see_image, counts), counts);
  for (int i = 0; i < kernel->axis_count; i++) args[i] = label_for(&kernel->axes[i], pick);
  if (went_well(rtcbuild_lookup(kernel, gpus[pick % 4], pick % 3 ? 0 : 12000, args, (size_t)kernel->axis_count, &image), counts)) {
    EXPECT(((const char *)image.code)[image.code_size] == 0);
    counts->lookups++;
  }
  if (rtcb_alternatives_of(kernel, &alternatives) || !alternatives->count) return;
  went_well(rtcbuild_shapes(kernel, args, arguments_for(alternatives->kernels[0], pick, &shape, args)), counts);
  const size_t count = arguments_for(alternatives->kernels[0], pick, NULL, args);
  counts->launches += went_well(rtcbuild_call(kernel, args, count, NULL), counts);
}

static void exercise(rtcbuild_bundle *bundle, unsigned pick, tally *counts) {
  const char *const *names;
  rtcbuild_kernel *kernel;
  size_t count;
  went_well(rtcbuild_kernels(bundle, &names, &count), counts);
  went_well(rtcbuild_find(bundle, "scales", &kernel), counts);
  for (size_t i = 0; i < count && i < 16; i++) {
    if (!went_well(rtcbuild_find(bundle, names[(i + pick) % count], &kernel), counts)) continue;
    counts->kernels++;
    exercise_kernel(kernel, pick, counts);
  }
  if (pick % 4 == 1) went_well(rtcbuild_preload(bundle, -1), counts);
}
