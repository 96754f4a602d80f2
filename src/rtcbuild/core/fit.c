/* Holds a launch against the limits of the device and the image, and asks the driver what is resident. */
#include <inttypes.h>
#include <string.h>

#include "driver.h"

enum { MAX_DYNAMIC_SHARED = 8, ALLOW_LARGE_CLUSTERS = 14 };
enum { PORTABLE_CLUSTER = 8, LARGEST_CLUSTER = 16 };

#define UNFIT(...) (call->explains ? rtcb_fail(RTCB_UNFIT, __VA_ARGS__) : RTCB_UNFIT)

static int64_t volume(const int64_t sizes[3]) { return sizes[0] * sizes[1] * sizes[2]; }

static rtcb_status set_attribute(rtcb_call *call, int attribute, int value, const char *what) {
  int previous;
  RTCB_TRY(rtcb_enter(call->device, &previous));
  const int code = rtcb_driver.set_function_attribute(call->function->handle, attribute, value);
  rtcb_leave(previous);
  return rtcb_check(RTCB_BAD_LAUNCH, what, code);
}

static rtcb_status fit_shared(rtcb_call *call) {
  rtcb_function *function = call->function;
  const int64_t shared = call->geometry.shared;
  if (shared < 0) return rtcb_fail(RTCB_BAD_LAUNCH, "shared is %" PRId64 " bytes, below zero", shared);
  if (shared == 0 || shared <= atomic_load(&function->allowed_shared)) return RTCB_OK;
  if (shared > call->device->max_shared - function->static_shared) {
    return UNFIT("it needs %d bytes of static and %" PRId64 " bytes of dynamic shared memory, and the limit on %s is "
                 "%d bytes a block", function->static_shared, shared, call->device->name, call->device->max_shared);
  }
  /* Straight to the most there is: another thread, or another object for this function, can then never lower it. */
  const int most = call->device->max_shared - function->static_shared;
  RTCB_TRY(set_attribute(call, MAX_DYNAMIC_SHARED, most, "raising the limit on shared memory"));
  atomic_store(&function->allowed_shared, most);
  return RTCB_OK;
}

static rtcb_status fit_block(rtcb_call *call) {
  const int64_t *block = call->geometry.block;
  const rtcb_function *function = call->function;
  if (!(call->has & RTCB_BLOCK)) {
    return rtcb_fail(RTCB_BAD_ARGUMENT, "the spec gives no block for this kernel; pass block=");
  }
  for (int axis = 0; axis < 3; axis++) {
    if (block[axis] < 1 || block[axis] > call->device->max_block[axis]) {
      return UNFIT("the block is %" PRId64 " in %c, and must be from 1 to the limit of %d", block[axis], "xyz"[axis],
                   call->device->max_block[axis]);
    }
  }
  if (volume(block) <= function->max_threads) return RTCB_OK;
  return UNFIT("the block has %" PRId64 " threads, and the limit for this image on %s is %d (it uses %d registers a "
               "thread; __launch_bounds__ also limits it)", volume(block), call->device->name, function->max_threads,
               function->registers);
}

/* Leaves geometry.cluster as the size that the launch will have, whether the spec or the source gave it. */
static rtcb_status fit_cluster(rtcb_call *call) {
  rtcb_function *function = call->function;
  int64_t *cluster = call->geometry.cluster;
  const int *fixed = function->cluster;
  if (!(call->has & RTCB_CLUSTER)) {
    for (int axis = 0; axis < 3; axis++) cluster[axis] = fixed[axis] ? fixed[axis] : 1;
    if (!fixed[0]) return RTCB_OK;
  }
  for (int axis = 0; axis < 3; axis++) {
    if (cluster[axis] < 1 || cluster[axis] > LARGEST_CLUSTER) {
      return UNFIT("the cluster is %" PRId64 " in %c, and must be from 1 to %d", cluster[axis], "xyz"[axis],
                   LARGEST_CLUSTER);
    }
    if (fixed[axis] && fixed[axis] != cluster[axis]) {
      return UNFIT("the spec's cluster is %" PRId64 " in %c, but the source's __cluster_dims__ says %d", cluster[axis],
                   "xyz"[axis], fixed[axis]);
    }
  }
  const int64_t blocks = volume(cluster);
  if (blocks > 1 && !call->device->clusters) {
    return UNFIT("it runs in clusters of %" PRId64 " blocks, and %s has no clusters (they need capability 9.0)", blocks,
                 call->device->name);
  }
  if (blocks > LARGEST_CLUSTER) {
    return UNFIT("the cluster has %" PRId64 " blocks, and the limit is %d", blocks, LARGEST_CLUSTER);
  }
  if (blocks <= PORTABLE_CLUSTER || atomic_load(&function->large_clusters)) return RTCB_OK;
  RTCB_TRY(set_attribute(call, ALLOW_LARGE_CLUSTERS, 1, "allowing a cluster of more than 8 blocks"));
  atomic_store(&function->large_clusters, 1);
  return RTCB_OK;
}

static rtcb_status fit_one_block(rtcb_call *call) {
  RTCB_TRY(fit_block(call));
  RTCB_TRY(fit_shared(call));
  return fit_cluster(call);
}

static rtcb_status ask_active_blocks(rtcb_call *call, int *blocks) {
  const rtcb_geometry *geometry = &call->geometry;
  const int cluster = (int)volume(geometry->cluster);
  int previous, count = 0, code;
  RTCB_TRY(rtcb_enter(call->device, &previous));
  if (cluster == 1) {
    code = rtcb_driver.blocks_per_sm(&count, call->function->handle, (int)volume(geometry->block),
                                     (size_t)geometry->shared);
  } else {
    rtcb_launch_attribute attribute = {.id = RTCB_ATTRIBUTE_CLUSTER};
    rtcb_launch_config config = {.shared = (unsigned)geometry->shared, .attributes = &attribute, .attribute_count = 1};
    for (int axis = 0; axis < 3; axis++) {
      config.grid[axis] = attribute.value[axis] = (unsigned)geometry->cluster[axis];
      config.block[axis] = (unsigned)geometry->block[axis];
    }
    code = rtcb_driver.active_clusters(&count, call->function->handle, &config);
  }
  rtcb_leave(previous);
  *blocks = count * (cluster == 1 ? call->device->sm_count : cluster);
  return rtcb_check(RTCB_UNFIT, "asking how many blocks are resident", code);
}

rtcb_status rtcb_active_blocks(rtcb_call *call, int64_t *blocks) {
  rtcb_function *function = call->function;
  rtcb_status status = RTCB_OK;
  RTCB_TRY(fit_one_block(call));
  const int64_t key[3] = {volume(call->geometry.block), call->geometry.shared, volume(call->geometry.cluster)};
  rtcb_acquire(&function->lock);
  if (memcmp(key, function->active_key, sizeof key)) {
    function->active_key[0] = 0;
    status = ask_active_blocks(call, &function->active_blocks);
    if (!status) memcpy(function->active_key, key, sizeof key);
  }
  *blocks = function->active_blocks;
  rtcb_release(&function->lock);
  if (status || *blocks) return status;
  return UNFIT("not one cluster of %" PRId64 " block(s) of %" PRId64 " threads with %" PRId64 " bytes of dynamic "
               "shared memory is resident on %s", key[2], key[0], key[1], call->device->name);
}

/* The power of two that keeps the most threads resident; among equals, the one nearest to 256. */
static rtcb_status ask_best_block(rtcb_call *call, int *best) {
  static const int preferred[] = {256, 128, 512, 1024, 64, 32};
  int previous, code = 0, most = 0;
  RTCB_TRY(rtcb_enter(call->device, &previous));
  *best = call->function->max_threads;
  for (size_t i = 0; !code && i < sizeof preferred / sizeof *preferred; i++) {
    int blocks = 0;
    if (preferred[i] > call->function->max_threads) continue;
    code = rtcb_driver.blocks_per_sm(&blocks, call->function->handle, preferred[i], (size_t)call->geometry.shared);
    if (blocks * preferred[i] > most) {
      most = blocks * preferred[i];
      *best = preferred[i];
    }
  }
  rtcb_leave(previous);
  if (code) *best = 0;
  return rtcb_check(RTCB_BAD_LAUNCH, "asking for a block size", code);
}

rtcb_status rtcb_auto_block(rtcb_call *call) {
  rtcb_function *function = call->function;
  if (call->has & RTCB_BLOCK) return fit_block(call);
  rtcb_status status = RTCB_OK;
  RTCB_TRY(fit_shared(call));
  rtcb_acquire(&function->lock);
  if (!function->auto_threads || function->auto_shared != call->geometry.shared) {
    function->auto_shared = call->geometry.shared;
    status = ask_best_block(call, &function->auto_threads);
  }
  call->geometry.block[0] = function->auto_threads;
  rtcb_release(&function->lock);
  call->geometry.block[1] = 1;
  call->geometry.block[2] = 1;
  call->has |= RTCB_BLOCK;
  return status;
}

/* Whether it is a usual launch that plainly fits. Anything else takes the long way, which says what is wrong. */
static int fits_plainly(rtcb_call *call) {
  rtcb_geometry *geometry = &call->geometry;
  const rtcb_device *device = call->device;
  if ((call->has & ~RTCB_SHARED) != (RTCB_GRID | RTCB_BLOCK) || call->mode || call->function->cluster[0]) return 0;
  if (rtcb_driver.is_hip || geometry->shared < 0 || geometry->shared > atomic_load(&call->function->allowed_shared)) {
    return 0;
  }
  for (int axis = 0; axis < 3; axis++) {
    /* As unsigned numbers, sizes below 1 are too large as well. */
    if ((uint64_t)geometry->grid[axis] - 1 >= (uint64_t)device->max_grid[axis]) return 0;
    if ((uint64_t)geometry->block[axis] - 1 >= (uint64_t)device->max_block[axis]) return 0;
    geometry->cluster[axis] = 1;
  }
  return volume(geometry->block) <= call->function->max_threads;
}

rtcb_status rtcb_fit(rtcb_call *call) {
  const int64_t *grid = call->geometry.grid, *cluster = call->geometry.cluster;
  if (fits_plainly(call)) return RTCB_OK;
  if (!(call->has & RTCB_GRID)) {
    return rtcb_fail(RTCB_BAD_ARGUMENT, "the spec gives no launch for this kernel; pass grid=%s",
                    call->has & RTCB_BLOCK ? "" : " and block=");
  }
  for (int axis = 0; axis < 3; axis++) {
    if (grid[axis] < 0) {
      return rtcb_fail(RTCB_BAD_LAUNCH, "the grid is %" PRId64 " in %c, below zero", grid[axis], "xyz"[axis]);
    }
  }
  if (!rtcb_has_blocks(call)) return RTCB_OK;
  RTCB_TRY(fit_one_block(call));
  for (int axis = 0; axis < 3; axis++) {
    if (grid[axis] > call->device->max_grid[axis]) {
      return UNFIT("the grid is %" PRId64 " blocks in %c, and the limit is %d", grid[axis], "xyz"[axis],
                   call->device->max_grid[axis]);
    }
    if (rtcb_driver.is_hip && grid[axis] * call->geometry.block[axis] > UINT32_MAX) {
      return UNFIT("the grid has %" PRId64 " threads in %c, and HIP's limit is %" PRIu32,
                   grid[axis] * call->geometry.block[axis], "xyz"[axis], UINT32_MAX);
    }
    if (cluster[axis] > 1 && grid[axis] % cluster[axis]) {
      return UNFIT("the grid is %" PRId64 " blocks in %c, which is not a multiple of the cluster's %" PRId64,
                   grid[axis], "xyz"[axis], cluster[axis]);
    }
  }
  const int cooperative = call->mode & RTCB_COOPERATIVE;
  if (!cooperative && volume(cluster) == 1) return RTCB_OK;
  if (cooperative && !call->device->cooperative) return UNFIT("%s has no cooperative launch", call->device->name);
  int64_t resident;
  const double blocks = (double)grid[0] * (double)grid[1] * (double)grid[2];
  RTCB_TRY(rtcb_active_blocks(call, &resident));
  if (!cooperative || blocks <= (double)resident) return RTCB_OK;
  return UNFIT("a cooperative grid must be resident all at once: it needs %.0f blocks, and %" PRId64 " fit on %s. "
               "Size the grid with max_active_blocks", blocks, resident, call->device->name);
}
