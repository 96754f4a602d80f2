/* Which images run on which GPU, and which of them is best. docs/targets.md gives the rules and their sources. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bundle.h"

typedef enum { NOT_A_TARGET, TARGET_CUBIN, TARGET_PTX, TARGET_AMD } target_kind;
typedef struct { target_kind kind; int cc; char suffix; } parsed_target;

static const char decimal_digits[] = "0123456789";

static parsed_target parse_target(const char *name) {
  parsed_target target = {NOT_A_TARGET, 0, 0};
  const size_t length = strlen(name);
  if (!strncmp(name, "gfx", 3)) {
    const int is_sound = (length == 6 || length == 7) && 3 + strspn(name + 3, decimal_digits) >= length - 2 &&
                         strspn(name + length - 2, "0123456789abcdef") == 2;
    if (is_sound) target.kind = TARGET_AMD;
    return target;
  }
  const int is_ptx = !strncmp(name, "compute_", 8);
  if (!is_ptx && strncmp(name, "sm_", 3)) return target;
  const char *number = name + (is_ptx ? 8 : 3);
  const size_t digits = strspn(number, decimal_digits);
  const char *suffix = number + digits;
  if (digits < 2 || digits > 3 || *number == '0' || (*suffix && strcmp(suffix, "a") && strcmp(suffix, "f"))) {
    return target;
  }
  return (parsed_target){is_ptx ? TARGET_PTX : TARGET_CUBIN, atoi(number), *suffix};
}

int rtcb_is_target(const char *name) { return parse_target(name).kind != NOT_A_TARGET; }
int rtcb_is_ptx(const char *target) { return parse_target(target).kind == TARGET_PTX; }
int rtcb_is_specific(const char *target) { return parse_target(target).suffix != 0; }

rtcb_status rtcb_parse_capability(const char *text, int driver, rtcb_capability *capability) {
  const parsed_target target = parse_target(text);
  const size_t digits = strspn(text, decimal_digits);
  const int is_dotted = digits >= 1 && digits <= 6 && text[digits] == '.' &&
                        strspn(text + digits + 1, decimal_digits) == 1 && !text[digits + 2];
  if (target.kind == NOT_A_TARGET && !is_dotted) {
    return rtcb_fail(RTCB_BAD_ARGUMENT, "'%s' is not a capability; write one like 9.0, sm_90 or gfx942", text);
  }
  if (driver && driver < 1000) {
    return rtcb_fail(RTCB_BAD_ARGUMENT, "%d is not the CUDA version of a driver; write one like 12040 for 12.4",
                     driver);
  }
  const int cc = is_dotted ? atoi(text) * 10 + text[digits + 1] - '0' : target.cc;
  *capability = (rtcb_capability){.cc = target.kind == TARGET_AMD ? -1 : cc, .driver = driver};
  if (target.kind == TARGET_AMD) strcpy(capability->name, text);
  else snprintf(capability->name, sizeof capability->name, "%d.%d", cc / 10, cc % 10);
  return RTCB_OK;
}

/* CUDA 13 calls 11.0 what CUDA 12 called 10.1. */
static int current_name(int cc) { return cc == 101 ? 110 : cc; }

/* Jetson parts and their like: they take no other part's cubin, and no other part takes theirs. */
static int is_exact_only(int cc) { return cc == 53 || cc == 62 || cc == 72 || cc == 87 || cc == 88 || cc == 110; }

#define NO_BECAUSE(...)                  \
  do {                                   \
    if (explains) rtcb_add(__VA_ARGS__); \
    return 0;                            \
  } while (0)

int rtcb_target_runs(const char *name, const rtcb_capability *capability, int explains) {
  const parsed_target target = parse_target(name);
  const int built = current_name(target.cc), device = current_name(capability->cc);
  const int major = target.cc / 10, minor = target.cc % 10;
  if (target.kind == TARGET_AMD) {
    if (strcmp(name, capability->name)) NO_BECAUSE("runs only on %s", name);
    return 1;
  }
  if (device < 0) NO_BECAUSE("runs only on NVIDIA GPUs");
  if (built == device) return 1;
  if (target.kind == TARGET_PTX && !target.suffix) {
    if (built > device) NO_BECAUSE("needs capability %d.%d or higher", major, minor);
    return 1;
  }
  if (target.suffix == 'a' || is_exact_only(built)) NO_BECAUSE("runs only on capability %d.%d", major, minor);
  if (built / 10 != device / 10 || built > device) {
    NO_BECAUSE("runs only on capability %d.%d and higher %d.x", major, minor, built / 10);
  }
  if (is_exact_only(device)) NO_BECAUSE("capability %s takes only its own cubin, or PTX", capability->name);
  return 1;
}

int rtcb_image_runs(const rtcb_image *image, const rtcb_capability *capability, int explains) {
  const int needed = image->min_driver, driver = capability->driver;
  if (!rtcb_target_runs(image->target, capability, explains)) return 0;
  if (driver && driver < needed) {
    NO_BECAUSE("needs a driver for CUDA %d.%d or later, and this one is for CUDA %d.%d", needed / 1000,
               needed % 1000 / 10, driver / 1000, driver % 1000 / 10);
  }
  return 1;
}

/* Machine code before PTX, then the higher capability, then `a` before `f` before neither, then the newer compiler. */
static int64_t merit_of(const rtcb_image *image) {
  const parsed_target target = parse_target(image->target);
  const int64_t specific = 2 * (target.suffix == 'a') + (target.suffix == 'f');
  return (int64_t)(target.kind != TARGET_PTX) << 48 | (int64_t)target.cc << 34 | specific << 32 | image->min_driver;
}

int rtcb_is_better(const rtcb_image *a, const rtcb_image *b) { return merit_of(a) > merit_of(b); }
