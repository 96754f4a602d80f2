/* Gathers the variants that a call can run on a device, and loads their images. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core.h"
#include "host.h"

typedef struct live_module {
  rtcb_module module;
  struct live_module *next;
} live_module;

enum { BUCKET_BITS = 10 };
static live_group *buckets[1 << BUCKET_BITS];
static pthread_mutex_t changing = PTHREAD_MUTEX_INITIALIZER; /* Held to add a group or to load an image. */

static rtcb_status out_of_memory(char *message) { return rtcb_say(RTCB_BAD_LAUNCH, message, "out of host memory"); }

static const char *capability_of(const rtcb_device *device, char text[CAPABILITY_TEXT]) {
  snprintf(text, CAPABILITY_TEXT, "%d.%d", device->major, device->minor);
  return *device->architecture ? device->architecture : text;
}

static const char *target_refusal(const stored_target *target, const rtcb_device *device) {
  if (*device->architecture) return strcmp(device->architecture, target->name) ? target->on_amd : NULL;
  const stored_verdict *verdict = target->verdicts;
  while (verdict->up_to < device->major * 10 + device->minor) verdict++;
  return verdict->refusal;
}

/* HIP's own is 6 03 00000 where CUDA's is 12 04 0. */
static int driver_release(const rtcb_device *device) {
  const int number = rtcb_driver_version();
  return *device->architecture ? number / 10000000 * 1000 + number / 100000 % 100 * 10 : number;
}

/* The best image after `previous`, or of all if that is NULL. */
static const stored_image *next_usable(const stored_variant *variant, const stored_image *previous,
                                       const rtcb_device *device) {
  for (int i = previous ? (int)(previous - variant->images) + 1 : 0; i < variant->image_count; i++) {
    const stored_image *image = &variant->images[i];
    if (!target_refusal(image->target, device) && driver_release(device) >= image->min_driver) return image;
  }
  return NULL;
}

static rtcb_status load_image(const stored_image *image, const rtcb_device *device, rtcb_function *function,
                              char *message) {
  live_module *loaded = image->code->loaded;
  while (loaded && loaded->module.device != device) loaded = loaded->next;
  if (!loaded) {
    if (!(loaded = malloc(sizeof *loaded))) return out_of_memory(message);
    const rtcb_status status = rtcb_load_module(&loaded->module, device, image->code->bytes, message);
    if (status) return free(loaded), status;
    loaded->next = image->code->loaded;
    image->code->loaded = loaded;
  }
  return rtcb_find_function(function, &loaded->module, image->symbol, message);
}

static void note_refusal(live_group *group, const stored_target *target, const char *message) {
  for (const live_refusal *known = group->refusals; known; known = known->next) {
    if (known->target == target) return;
  }
  live_refusal *refusal = malloc(sizeof *refusal);
  if (!refusal) return; /* The error then lacks only the driver's words. */
  refusal->next = group->refusals;
  refusal->target = target;
  memcpy(refusal->message, message, sizeof refusal->message);
  __atomic_store_n(&group->refusals, refusal, __ATOMIC_RELEASE);
}

static rtcb_status load_variant(live_group *group, int index, char *message) {
  live_variant *own = &group->variants[index];
  rtcb_variant *variant = &group->core.variants[index];
  for (const stored_image *image = own->image; image; image = next_usable(own->stored, image, group->device)) {
    const rtcb_status status = load_image(image, group->device, &own->function, message);
    if (status == RTCB_NO_IMAGE) {
      note_refusal(group, image->target, message);
      continue;
    }
    if (status) return status;
    variant->function = &own->function;
    __atomic_store_n(&own->image, image, __ATOMIC_RELAXED);
    __atomic_store_n(&variant->program, image->program, __ATOMIC_RELEASE);
    __atomic_store_n(&variant->readiness, RTCB_LOADED, __ATOMIC_RELEASE);
    return RTCB_OK;
  }
  __atomic_store_n(&variant->readiness, RTCB_UNAVAILABLE, __ATOMIC_RELEASE);
  return RTCB_OK;
}

/* A group's variants start out READ, since their programs are at hand. */
static rtcb_status advance_variant(rtcb_group *core, int index, char *message) {
  pthread_mutex_lock(&changing);
  const int is_due = core->variants[index].readiness == RTCB_READ; /* Another thread may have been quicker. */
  const rtcb_status status = is_due ? load_variant((live_group *)core, index, message) : RTCB_OK;
  pthread_mutex_unlock(&changing);
  return status;
}

static int has_labels(const stored_member *member, const int *labels, const int *wanted) {
  for (int i = 0; i < member->axis_count; i++) {
    if (wanted[i] && wanted[i] != labels[i]) return 0;
  }
  return 1;
}

static int rule_applies(const live_group *group, const stored_rule *rule) {
  char text[CAPABILITY_TEXT];
  for (int i = 0; i < group->member->axis_count; i++) {
    if (!group->member->axes[i].is_tune && rule->labels[i] && rule->labels[i] != group->labels[i]) return 0;
  }
  return !strcmp(rule->capability, capability_of(group->device, text));
}

/* The first variant with the rule's choice on the axes that the call left free, or -1. */
static int rule_winner(const live_group *group, const stored_rule *rule) {
  int wanted[RTCB_MAX_KEYS];
  for (int i = 0; i < group->member->axis_count; i++) wanted[i] = group->labels[i] ? group->labels[i] : rule->labels[i];
  for (int i = 0; i < group->core.variant_count; i++) {
    if (has_labels(group->member, group->variants[i].stored->labels, wanted)) return i;
  }
  return -1;
}

/* Takes the rules for this GPU or, if it has none, for the first GPU of the same capability. */
static rtcb_status gather_rules(live_group *group, char *message) {
  const stored_member *member = group->member;
  const char *gpu = NULL;
  size_t most = 0;
  for (int i = 0; i < member->rule_count; i++) {
    if (!rule_applies(group, &member->rules[i])) continue;
    if (!gpu || !strcmp(member->rules[i].gpu, group->device->name)) gpu = member->rules[i].gpu;
    most++;
  }
  if (!gpu) return RTCB_OK;
  int64_t *row = calloc(most, sizeof *row * (size_t)(1 + member->extent_count));
  if (!(group->core.rules = row)) return out_of_memory(message);
  for (int i = 0; i < member->rule_count; i++) {
    const stored_rule *rule = &member->rules[i];
    const int winner = rule_applies(group, rule) && !strcmp(rule->gpu, gpu) ? rule_winner(group, rule) : -1;
    if (winner < 0) continue;
    *row++ = winner;
    for (int extent = 0; extent < member->extent_count; extent++) *row++ = rule->up_to[extent];
    group->core.rule_count++;
  }
  return RTCB_OK;
}

static rtcb_status labels_of_keys(const stored_member *member, rtcb_call *call, int *labels) {
  for (int i = 0; i < member->axis_count; i++) {
    const stored_axis *axis = &member->axes[i];
    int label = axis->label_count;
    while (label && axis->keys[label - 1] != call->keys[i]) label--;
    if (!(labels[i] = label) && !axis->is_tune) {
      return rtcb_say(RTCB_BAD_ARGUMENT, call->message, "'%s' is %" PRId64 ", and must be one of %s", axis->name,
                      call->keys[i], axis->listing);
    }
  }
  return RTCB_OK;
}

static rtcb_status make_group(const stored_member *member, rtcb_call *call, live_group **made) {
  int labels[RTCB_MAX_KEYS] = {0};
  size_t count = 0;
  rtcb_status status = labels_of_keys(member, call, labels);
  if (status) return status;
  for (int i = 0; i < member->variant_count; i++) {
    count += (size_t)has_labels(member, member->variants[i].labels, labels);
  }
  live_group *group = calloc(1, sizeof *group + count * (sizeof(live_variant) + sizeof(rtcb_variant)));
  if (!group) return out_of_memory(call->message);
  group->core = (rtcb_group){.variants = (rtcb_variant *)(group->variants + count),
                             .extent_count = member->extent_count, .advance = advance_variant};
  group->member = member;
  group->device = call->device;
  memcpy(group->keys, call->keys, sizeof *call->keys * (size_t)member->axis_count);
  memcpy(group->labels, labels, sizeof labels);
  for (int i = 0; i < member->variant_count; i++) {
    if (!has_labels(member, member->variants[i].labels, labels)) continue;
    const int index = group->core.variant_count++;
    const stored_image *image = next_usable(&member->variants[i], NULL, call->device);
    group->variants[index].stored = &member->variants[i];
    group->variants[index].image = image;
    group->core.variants[index].readiness = image ? RTCB_READ : RTCB_UNAVAILABLE;
    group->core.variants[index].program = image ? image->program : NULL;
  }
  if ((status = gather_rules(group, call->message))) return free(group), status;
  *made = group;
  return RTCB_OK;
}

static live_group *known_group(live_group **bucket, const stored_member *member, const rtcb_call *call) {
  for (live_group *group = __atomic_load_n(bucket, __ATOMIC_ACQUIRE); group; group = group->next) {
    int same = group->member == member && group->device == call->device;
    for (int i = 0; same && i < member->axis_count; i++) same = group->keys[i] == call->keys[i];
    if (same) return group;
  }
  return NULL;
}

static rtcb_status find_group(const stored_member *member, rtcb_call *call, live_group **group) {
  const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);
  uint64_t hash = ((uintptr_t)member + (uint64_t)call->device->index) * golden;
  for (int i = 0; i < member->axis_count; i++) hash = (hash + (uint64_t)call->keys[i]) * golden;
  live_group **bucket = &buckets[hash >> (64 - BUCKET_BITS)];
  if ((*group = known_group(bucket, member, call))) return RTCB_OK;
  rtcb_status status = RTCB_OK;
  pthread_mutex_lock(&changing);
  if (!(*group = known_group(bucket, member, call)) && !(status = make_group(member, call, group))) {
    (*group)->next = *bucket;
    __atomic_store_n(bucket, *group, __ATOMIC_RELEASE);
  }
  pthread_mutex_unlock(&changing);
  return status;
}

/* Returns RTCB_NO_IMAGE if no variant has an image that loads. */
static rtcb_status preload_member(const stored_member *member, const rtcb_device *device, char *message) {
  rtcb_status outcome = RTCB_NO_IMAGE;
  for (int i = 0; i < member->variant_count; i++) {
    rtcb_status status = RTCB_NO_IMAGE;
    rtcb_function function;
    const stored_image *image = NULL;
    while (status == RTCB_NO_IMAGE && (image = next_usable(&member->variants[i], image, device))) {
      pthread_mutex_lock(&changing);
      status = load_image(image, device, &function, message);
      pthread_mutex_unlock(&changing);
    }
    if (status == RTCB_NO_IMAGE) continue;
    if ((outcome = status)) break;
  }
  return outcome;
}

static rtcbuild_status rtcb_preload(int index) {
  char message[RTCB_MESSAGE], text[CAPABILITY_TEXT];
  const rtcb_device *device;
  int loaded = 0;
  rtcb_status status = rtcb_open_device(index, &device, message);
  if (status) return fail(status, "preload", message);
  for (const stored_kernel *kernel = stored_kernels(); kernel->name; kernel++) {
    if (kernel->route_count != 1) continue; /* The members of a `one_of` are kernels too. */
    status = preload_member(kernel->routes[0].member, device, message);
    if (status && status != RTCB_NO_IMAGE) return fail(status, "preload", message);
    loaded |= !status;
  }
  if (loaded) return RTCBUILD_OK;
  rtcb_say(RTCB_NO_IMAGE, message, "the bundle has no image for device %d (%s, capability %s); a call says why",
           device->index, device->name, capability_of(device, text));
  return fail(RTCB_NO_IMAGE, "preload", message);
}
