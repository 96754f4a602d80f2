"""Grids, blocks, shared memory, clusters and cooperative launches, against the limits of the device."""

import pytest

from rtcbuild import LaunchError

SOURCE = """
__global__ void plain() {}
__global__ void __launch_bounds__(96) bounded() {}
#if __CUDA_ARCH__ >= 900
__global__ void __cluster_dims__(2, 2, 1) paired() {}
#endif
__global__ void with_static(float* x) {
  __shared__ float tile[1000];
  tile[threadIdx.x] = *x;
  __syncthreads();
  *x = tile[999 - threadIdx.x];
}
template <int N> struct Smem { char flag; double values[N]; };
"""
SPEC = """
archs: [sm_90]
x-plain: &plain {source: k.cu, entry: plain, args: {}, inputs: {n: int64}, archs: [sm_80, sm_90]}
kernels:
  raw: {source: k.cu, entry: plain}
  bounded: {source: k.cu}
  with_static: {source: k.cu, launch: {grid: 1, block: 1}}
  three:
    <<: *plain
    launch: {grid: [n, 2, cdiv(n, 2)], block: [8, 4, 2]}
  sized:
    <<: *plain
    launch: {size: n}
  sized_bounded:
    <<: *plain
    entry: bounded
    launch: {size: n}
  waves:
    <<: *plain
    launch: {size: n, max_waves: 3}
  sized_by_type:
    <<: *plain
    params: {N: [4, 10000]}
    launch: {grid: n, block: 1, shared: {sizeof: "Smem<{{ N }}>"}}
  clustered:
    <<: *plain
    launch: {grid: 48, block: 32, cluster: n}
  maybe_clustered:
    <<: *plain
    launch: {grid: [4, 4, 4], block: 32, cluster: [n, n, n]}
  paired:
    source: k.cu
  persistent_clusters:
    <<: *plain
    launch: {grid: max_active_blocks, block: 1024, cluster: n}
  cooperative:
    <<: *plain
    launch: {grid: n, block: 512, cooperative: true}
  persistent:
    <<: *plain
    launch: {grid: max_active_blocks, block: 256, shared: n, cooperative: true}
  overlapped:
    <<: *plain
    launch: {grid: n, block: 1, pdl: true}
"""
# The stand-in's device of capability 9.0.
SM_COUNT, THREADS_PER_SM, MAX_SHARED = 10, 2048, 227 * 1024


def test_grid_and_block_have_three_dimensions(ops, driver):
    ops.three(5)
    launch = driver.last
    assert (launch.grid, launch.block, launch.cluster) == ((5, 2, 3), (8, 4, 2), ())
    assert (launch.shared, launch.cooperative, launch.pdl) == (0, False, False)


def test_zero_grid_launches_nothing(ops, driver):
    ops.three(0)
    ops.sized(0)
    ops.raw(grid=(4, 0), block=1)
    assert driver.launches == []


@pytest.mark.parametrize(
    ("geometry", "words"),
    [
        ({"grid": (1, 1, 65536)}, ["grid", "in z", 65536, 65535]),
        ({"grid": (1, 65536)}, ["grid", "in y", 65535]),
        ({"grid": 2**31}, ["grid", "in x", 2**31 - 1]),
        ({"grid": 2**32 + 1}, ["grid", 2**32 + 1]),
        ({"grid": -1}, ["grid", -1]),
        ({"block": 0}, ["block", 0]),
        ({"block": 1025}, ["block", 1025, 1024]),
        ({"block": (1, 1, 65)}, ["block", "in z", 64]),
        ({"block": (32, 33)}, ["block", 1056, 1024]),
        ({"shared": -1}, ["shared", -1]),
        ({"shared": 2**32}, ["shared", 2**32]),
    ],
    ids=str,
)
def test_launch_past_a_limit_is_refused_with_the_value_and_the_limit(ops, refused, geometry, words):
    with refused("raw", *words, error=LaunchError):
        ops.raw(**{"grid": 1, "block": 1, **geometry})


def test_launch_at_the_limits_runs(ops, driver):
    ops.raw(grid=(2**31 - 1, 65535, 65535), block=(4, 4, 64), shared=MAX_SHARED)
    assert driver.last.grid == (2**31 - 1, 65535, 65535)


def test_block_is_held_to_the_images_own_limit(ops, refused):
    with refused(128, 96, error=LaunchError):
        ops.bounded(grid=1, block=128)


def test_large_dynamic_shared_memory_needs_no_extra_call(ops, driver):
    sizes = [64 << 10, 1 << 10, 64 << 10, 100 << 10]
    for size in sizes:
        ops.raw(grid=1, block=1, shared=size)
    assert [launch.shared for launch in driver.launches] == sizes


def test_static_shared_memory_counts_towards_both_limits(ops, driver, zeros, refused):
    for size in (48 * 1024 - 3999, MAX_SHARED - 4000):
        ops.with_static(zeros(1), shared=size)
        assert driver.last.shared == size
    with refused(4000, MAX_SHARED - 3999, MAX_SHARED, error=LaunchError):
        ops.with_static(zeros(1), shared=MAX_SHARED - 3999)


def test_shared_memory_is_raised_on_each_device(ops, driver):
    driver.configure("9.0", "8.0")
    for device in (0, 1):
        driver.make_current(device)
        ops.sized_by_type(1, N=10000)
    assert [launch.device for launch in driver.launches] == [0, 1]


def test_shared_may_be_the_size_of_a_type(ops, driver):
    for count in (4, 10000):
        ops.sized_by_type(1, N=count)
        assert driver.last.shared == 8 + 8 * count


@pytest.mark.parametrize("size", [1, 256, 257, 10**6, 2**33])
def test_size_picks_a_grid_that_just_covers_it(ops, driver, size):
    for kernel, most in [(ops.sized, 1024), (ops.sized_bounded, 96)]:
        kernel(size)
        (blocks, *_), (threads, *_) = driver.last.grid, driver.last.block
        assert threads % 32 == 0
        assert threads <= most
        assert (blocks - 1) * threads < size <= blocks * threads


def test_size_follows_a_block_that_the_caller_gives(ops, driver):
    ops.sized(1000, block=64)
    assert (driver.last.grid, driver.last.block) == ((16, 1, 1), (64, 1, 1))


def test_max_waves_caps_the_grid(ops, driver):
    ops.waves(2**40)
    assert driver.last.grid[0] * driver.last.block[0] == 3 * SM_COUNT * THREADS_PER_SM
    ops.waves(1)
    assert driver.last.grid[0] == 1


@pytest.mark.parametrize("blocks", [2, 8])
def test_cluster_reaches_the_driver(ops, driver, blocks):
    ops.clustered(blocks)
    assert driver.last.cluster == ops.clustered.explain(blocks).cluster == (blocks, 1, 1)


def test_cluster_of_three_zeros_is_none(ops, driver):
    ops.maybe_clustered(2)
    assert driver.last.cluster == (2, 2, 2)
    ops.maybe_clustered(0)
    assert driver.last.cluster == ()


def test_cluster_beyond_the_portable_size_just_works(ops, driver):
    driver.set_attribute("sm_count", 132)
    ops.clustered(16)
    assert driver.last.cluster == (16, 1, 1)


@pytest.mark.parametrize(("blocks", "words"), [(5, [48, 5]), (24, [24, 16]), (0, ["cluster"]), (12, ["resident"])])
def test_impossible_cluster_is_refused(ops, refused, blocks, words):
    with refused("cluster", *words, error=LaunchError):
        ops.clustered(blocks)


def test_cluster_needs_a_device_that_has_them(ops, driver, refused):
    driver.configure("8.0")
    with refused("cluster", "9.0", error=LaunchError):
        ops.clustered(2)
    ops.clustered(1)
    assert driver.last.cluster == ()


def test_cluster_of_the_source_is_known_and_must_divide_the_grid(ops, driver, refused):
    ops.paired(grid=(4, 2), block=1)
    assert driver.last.cluster == ops.paired.explain(grid=(4, 2), block=1).cluster == (2, 2, 1)
    with refused("cluster", "in y", 3, error=LaunchError):
        ops.paired(grid=(4, 3), block=1)


def test_max_active_blocks_counts_whole_clusters(ops, driver):
    ops.persistent_clusters(4)
    assert driver.last.grid[0] == SM_COUNT // 4 * 4 * (THREADS_PER_SM // 1024)


def test_cooperative_grid_must_be_resident(ops, driver, refused):
    resident = SM_COUNT * THREADS_PER_SM // 512
    ops.cooperative(resident)
    assert driver.last.cooperative
    with refused("cooperative", resident + 1, resident, error=LaunchError):
        ops.cooperative(resident + 1)


def test_cooperative_launch_needs_a_device_that_has_it(ops, driver, refused):
    driver.set_attribute("cooperative_launch", 0)
    with refused("cooperative", error=LaunchError):
        ops.cooperative(1)


def test_max_active_blocks_follows_the_block_and_shared_memory_of_each_call(ops, driver):
    ops.persistent(0)
    ops.persistent(100 << 10)
    ops.persistent(0, block=1024)
    ops.persistent(0)
    assert [launch.grid[0] // SM_COUNT for launch in driver.launches] == [8, 2, 2, 8]


@pytest.mark.parametrize(("device", "overlaps"), [("9.0", True), ("8.0", False)])
def test_pdl_applies_where_the_device_has_it(ops, driver, device, overlaps):
    driver.configure(device)
    ops.overlapped(1)
    assert driver.last.pdl is overlaps
