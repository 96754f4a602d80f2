"""What torch, CuPy and JAX must learn of a plain call, on their real arrays."""

import sys

import numpy as np
import pytest

import rtcbuild


def test_usual_call_on_tensors_runs_no_python_and_raises_the_version(ops, torch, cupy):
    x, z, seen = torch.ones(8, device="cuda"), torch.ones(8, device="cuda"), []
    add = ops.add
    add(x, x, z=z), add(x, x, z=z)
    sys.setprofile(lambda frame, event, _: seen.append(frame.f_code.co_name) if event == "call" else None)
    add(x, x, z=z)
    sys.setprofile(None)
    assert (seen, x._version, z._version) == ([], 0, 3)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_jit_trace_replays_the_launch_at_another_size(ops, torch):
    traced = torch.jit.trace(lambda x: ops.add(x + 1, x) * 2, torch.ones(4, device="cuda"))
    x = torch.arange(9.0, device="cuda")
    assert [traced(x).tolist() for _ in range(4)] == [(4 * x + 2).tolist()] * 4


def test_call_runs_inside_modes_that_only_observe(ops, torch):
    from torch.utils.flop_counter import FlopCounterMode

    x = torch.ones(4, device="cuda")
    with FlopCounterMode(display=False), torch.autocast("cuda"), torch.device("cuda"):
        assert ops.add(x, x).tolist() == [2] * 4


def test_other_arrays_join_torchs_capture_only_by_its_stream(ops, torch, cupy):
    counters = [rtcbuild.to_device(np.zeros(1, "int64")), cupy.zeros(1, "int64")]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for counter in counters:
            with pytest.raises(rtcbuild.ArgumentError, match="torch is capturing"):
                ops.increment(counter, 100)
            ops.increment(counter, 1, stream=torch.cuda.current_stream())
        with pytest.raises(rtcbuild.ArgumentError, match="torch is capturing"):
            ops.increment(np.zeros(1, "int64"), 1)
    graph.replay(), graph.replay(), torch.cuda.synchronize()
    assert [counters[0].numpy()[0], counters[1].item()] == [2, 2]


def test_other_arrays_join_cupys_capture_only_by_its_stream(ops, torch, cupy):
    counters = [rtcbuild.to_device(np.zeros(1, "int64")), torch.zeros(1, dtype=torch.int64, device="cuda")]
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        for counter in counters:
            with pytest.raises(rtcbuild.ArgumentError, match="CuPy is capturing"):
                ops.increment(counter, 100)
            ops.increment(counter, 1, stream=stream)
        graph = stream.end_capture()
        graph.launch(), graph.launch(), stream.synchronize()
    assert [counters[0].numpy()[0], counters[1].item()] == [2, 2]


def test_generic_torch_stream_is_taken(ops, torch):
    stream, x = torch.Stream(device="cuda"), torch.ones(4, device="cuda")
    with stream:
        handle = torch.cuda.current_stream().cuda_stream
    assert ops.add.explain(x, x, stream=stream).stream == handle != 0


def test_wide_output_for_jax_is_whole_or_refused(jax):
    source = "__global__ void widen(const int* x, long long* y) { *y = *x + (1LL << 40); }"
    args = {"x": "in int32[1]", "y": "out int64[1]"}
    widen, x = rtcbuild.compile(source, "widen", args=args, launch={"grid": 1, "block": 1}), jax.numpy.ones(1, "int32")
    with pytest.raises(rtcbuild.ArgumentError, match="jax_enable_x64"):
        widen(x)
    with jax.enable_x64(True):
        assert widen(x).tolist() == [2**40 + 1]
