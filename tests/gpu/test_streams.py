"""Side streams and graph capture."""

import gc

import numpy as np
from numpy.testing import assert_array_equal

import rtcbuild


def test_kernel_follows_slow_work_on_a_torch_side_stream(ops, torch):
    x, z = torch.zeros(1000, device="cuda"), torch.zeros(1000, device="cuda")
    ops.preload()  # A first load can wait for the GPU, which would hide a launch on the wrong stream.
    x.fill_(0)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        x.fill_(3)
        ops.add(x, x, z=z)
        assert not torch.cuda.current_stream().query(), "the call waited"
    torch.cuda.synchronize()
    assert z.tolist() == [6] * 1000


def test_kernel_follows_slow_work_on_a_cupy_side_stream(ops, cupy):
    x, z = cupy.zeros(1000, "float32"), cupy.zeros(1000, "float32")
    ops.preload()
    cupy.cuda.Device().synchronize()
    side = cupy.cuda.Stream(non_blocking=True)
    ops.slow_fill(x, 3, stream=side)
    with side:
        ops.add(x, x, z=z)
    assert not side.done
    side.synchronize()
    assert_array_equal(z.get(), 6)


def test_own_streams_are_ordered_by_an_event(ops):
    device, x = rtcbuild.Device(), rtcbuild.to_device(np.zeros(1000, np.float32))
    first, second, start, filled = device.stream(), device.stream(), device.event(), device.event()
    ops.preload()
    start.record(first)
    ops.slow_fill(x, 3, stream=first)
    filled.record(first)
    second.wait(filled)
    z = ops.add(x, x, stream=second)
    second.synchronize()
    assert_array_equal(z.numpy(), 6)
    assert start.elapsed_ms(filled) > 1


def test_scratch_is_not_shared_between_streams(ops, torch):
    streams = [torch.cuda.Stream() for _ in range(4)]
    inputs = [torch.ones(200_000 + i, device="cuda") for i in range(4)]
    torch.cuda.synchronize()
    counts = []
    for _ in range(50):
        for stream, x in zip(streams, inputs, strict=True):
            with torch.cuda.stream(stream):
                counts.append(ops.count_positive(x))
    torch.cuda.synchronize()
    assert torch.stack(counts).tolist() == [len(x) for x in inputs] * 50


def test_torch_graph_replays_a_first_load_an_allocated_output_and_scratch(ops, torch):
    source, x = torch.zeros(5000, device="cuda"), torch.zeros(5000, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        x.copy_(source)
        z = ops.add(x, x)
        count = ops.count_positive(z)
    for positive in (10, 4000, 7):
        source.zero_()[:positive] = 1
        graph.replay()
        assert (count.item(), z.sum().item()) == (positive, 2 * positive)


def test_cupy_graph_runs_on_replay_and_not_at_capture(ops, cupy):
    counter, count = cupy.asarray(np.zeros(1, np.int64)), cupy.asarray(np.zeros((), np.int32))
    x, stream = cupy.asarray(np.ones(700, np.float32)), cupy.cuda.Stream(non_blocking=True)
    cupy.cuda.Device().synchronize()
    with stream:
        stream.begin_capture()
        ops.increment(counter, 5)
        ops.count_positive(x, count=count)
        graph = stream.end_capture()
        for _ in range(3):
            graph.launch()
    stream.synchronize()
    assert (counter.item(), count.item()) == (15, 700)


def test_graph_outlives_the_bundle_it_was_captured_from(bundle, torch):
    counter, graph = torch.zeros(1, dtype=torch.int64, device="cuda"), torch.cuda.CUDAGraph()
    with rtcbuild.load(bundle) as ops, torch.cuda.graph(graph):
        ops.increment(counter, 5)
    del ops
    gc.collect()
    graph.replay()
    graph.replay()
    assert counter.item() == 10


def test_close_lets_running_work_finish(bundle):
    x = rtcbuild.to_device(np.zeros(10, np.float32))
    with rtcbuild.load(bundle) as ops:
        ops.slow_fill(x, 3)
    assert_array_equal(x.numpy(), 3)


def test_libraries_mix_in_a_torch_graph(ops, torch, cupy):
    x, y = torch.zeros(100, device="cuda"), cupy.ones(100, "float32")
    z, graph = rtcbuild.DeviceArray(100, "float32"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        ops.add(x, y, z=z)
    x.fill_(2)
    graph.replay()
    torch.cuda.synchronize()
    assert_array_equal(z.numpy(), 3)
