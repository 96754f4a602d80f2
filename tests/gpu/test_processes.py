"""Threads, forks, and a kernel that crashes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.testing import assert_array_equal

import rtcbuild
from tests.support.memory import resident_bytes
from tests.support.projects import run_python

THREADS = 16


def test_launch_can_be_a_threads_first_cuda_call(ops):
    x = rtcbuild.to_device(np.ones(10, np.float32))
    with ThreadPoolExecutor(1) as pool:
        assert_array_equal(pool.submit(ops.add, x, x).result().numpy(), 2)


def test_sixteen_threads_launch_a_million_times_and_memory_does_not_grow(ops):
    device = rtcbuild.Device()
    streams = [device.stream() for _ in range(THREADS)]
    counters = [rtcbuild.to_device(np.zeros(1, np.int64)) for _ in range(THREADS)]
    inputs = [rtcbuild.to_device(np.ones(100 + index, np.float32)) for index in range(THREADS)]

    def work(index, batches):
        stream = streams[index]
        for _ in range(batches):
            for _ in range(499):
                ops.increment(counters[index], index + 1, stream=stream)
            count = ops.count_positive(inputs[index], stream=stream)  # With scratch, and an output to allocate.
            stream.synchronize()
            assert count.numpy() == 100 + index

    def run_batches(pool, batches):
        list(pool.map(work, range(THREADS), [batches] * THREADS))
        device.synchronize()
        return resident_bytes(), device.free_memory()

    with ThreadPoolExecutor(THREADS) as pool:
        host_before, free_before = run_batches(pool, 25)
        host_after, free_after = run_batches(pool, 100)
    assert [counter.numpy().item() for counter in counters] == [125 * 499 * (index + 1) for index in range(THREADS)]
    assert host_after - host_before < 8 << 20  # Less than the smallest allocation would leak over these launches.
    assert free_after >= free_before


def test_child_of_a_fork_launches_only_if_its_parent_had_not(bundle):
    script = """
        import os, sys, numpy, rtcbuild

        def in_child():
            if os.fork() == 0:
                try:
                    print(ops.add(x, x), flush=True)
                except rtcbuild.Error as error:
                    print(repr(error), flush=True)
                os._exit(0)
            assert os.wait()[1] == 0

        ops, x = rtcbuild.load(sys.argv[1]), numpy.ones(2, "float32")
        ops.lookup("add", (9, 0), T="float32").code
        in_child()
        ops.add(x, x)
        in_child()
    """
    before, after = run_python(script, bundle, timeout=60).splitlines()
    assert before == "[2. 2.]"
    assert "spawn" in after


def test_sync_setting_blames_the_kernel_that_crashed(bundle):
    script = """
        import sys, rtcbuild
        try:
            rtcbuild.load(sys.argv[1]).crash()
        except rtcbuild.LaunchError as error:
            print(error)
    """
    assert "crash" in run_python(script, bundle, env={"RTCBUILD_SYNC": "1"}, timeout=60)
