/* The tables that describe an exported bundle, and what the files of its host share. All end up in one file. */
#ifndef RTCB_HOST_H
#define RTCB_HOST_H

#include "entry.h"
#include "rtcb.h"

/* Why a target does not run on the capabilities up to this one (90 for 9.0), or NULL if it does. */
typedef struct { int up_to; const char *refusal; } stored_verdict;

typedef struct {
  const char *name;
  int is_ptx;
  const stored_verdict *verdicts; /* Rising, and the last is for all that remain. */
  const char *on_amd;             /* The refusal on an AMD GPU of another name. */
} stored_target;

typedef struct {
  const char *bytes;
  struct live_module *loaded; /* One for each device. */
} stored_code;

typedef struct {
  const stored_target *target;
  int min_driver; /* 12040 for 12.4, as driver_release counts. */
  stored_code *code;
  const char *symbol;
  const rtcb_program *program;
} stored_image;

/* A list of `labels` has one for each axis: its position from 1, or 0 for any. */
typedef struct {
  const int *labels;
  int image_count;
  const stored_image *images; /* Best first. */
} stored_variant;

typedef struct {
  const char *gpu, *capability;
  const int *labels;
  const int64_t *up_to; /* For each extent. */
} stored_rule;

typedef struct {
  const char *name;
  int is_tune, label_count;
  const int64_t *keys;
  const char *const *labels;
  const char *listing;
} stored_axis;

/* A kernel that has code, and so is no `one_of`. */
typedef struct {
  const char *name;
  const rtcb_program *select;
  int slot_count, axis_count, variant_count, rule_count, extent_count;
  const stored_axis *axes;
  const stored_variant *variants;
  const stored_rule *rules;
} stored_member;

typedef enum { TAKES_ARRAY, TAKES_OUTPUT, TAKES_OPTIONAL_OUTPUT, TAKES_NUMBER, TAKES_BYTES, TAKES_LABEL } stored_kind;

typedef struct {
  const char *name;
  stored_kind kind;
  int spelling_count;
  const char *const *spellings; /* Of an enum's values from 1, for messages. */
} stored_argument;

/* Where a member takes an argument: the slot is -1 if it has none. `values` has what stands for each label in C. */
typedef struct { int slot, axis; const int64_t *values; } stored_binding;
typedef struct { const stored_member *member; const stored_binding *bindings; } stored_route;

typedef struct {
  const char *name;
  int argument_count, route_count;
  const stored_argument *arguments;
  const stored_route *routes;
} stored_kernel;

/* Ends with a kernel that has no name. */
static const stored_kernel *stored_kernels(void);

/* groups.c */

typedef struct {
  const stored_variant *stored;
  const stored_image *image; /* What it runs, or will try first. */
  rtcb_function function;
} live_variant;

typedef struct live_refusal {
  struct live_refusal *next;
  const stored_target *target;
  char message[RTCB_MESSAGE];
} live_refusal;

/* Groups, once made, stay for the life of the process. So a call finds and reads them with no lock. */
typedef struct live_group {
  rtcb_group core;
  struct live_group *next;
  const stored_member *member;
  const rtcb_device *device;
  int64_t keys[RTCB_MAX_KEYS];
  int labels[RTCB_MAX_KEYS];
  live_refusal *refusals; /* The driver's. */
  live_variant variants[];
} live_group;

static rtcb_status find_group(const stored_member *member, rtcb_call *call, live_group **group);
static const char *target_refusal(const stored_target *target, const rtcb_device *device);
static int driver_release(const rtcb_device *device);
enum { CAPABILITY_TEXT = 32 };
static const char *capability_of(const rtcb_device *device, char text[CAPABILITY_TEXT]);

/* errors.c. Each function that returns a status has set the thread's message. */

/* What was passed over. Without a group it is the whole member, and with a variant of -1 the whole group. */
typedef struct report {
  struct report *next;
  const stored_member *member;
  const live_group *group;
  int variant;
  rtcb_status status;
  char message[];
} report;

static rtcbuild_status fail(rtcb_status status, const char *caller, const char *message);
static rtcbuild_status fail_to_launch(rtcb_status status, const live_group *group, int variant, const char *message);
static rtcbuild_status refuse(const char *caller, const report *reports);

#endif
