"""What torch must learn of a plain call: its tracers, its version counters and its captures."""

import contextlib
import ctypes
import threading

import numpy as np
import pytest

import rtcbuild
from rtcbuild.runtime.libraries import torch_library
from tests.support.arrays import DLPackArray, exchange_capsule
from tests.support.needs import need_module
from tests.support.tensors import adopt_cpu_tensors, relabelled_table

SOURCE = """
__global__ void scale(const float* x, float* y, float* twice, float by, int n) {}
__global__ void negate(float* x, int n) {}
"""
SPEC = """
archs: [sm_90]
kernels:
  scale:
    source: k.cu
    args: {x: "in float32[n]", y: "out float32[n]", twice: "out optional float32[n]", by: float32 = 3, n: int32}
    launch: {size: n}
  negate:
    source: k.cu
    args: {x: "inout float32[n]", n: int32}
    launch: {size: n}
"""


@pytest.fixture(scope="module")
def torch():
    need_module("torch.fx.experimental.proxy_tensor")  # Once, and not in each forked test.
    need_module("torch._dynamo")
    return need_module("torch")


def play(launch):
    n = launch.scalar(len(launch.parameters) - 1, "int32")

    def array(position):
        address = launch.pointer(position)
        return np.frombuffer((ctypes.c_float * n).from_address(address), "float32") if address else np.zeros(n)

    if "negate" in launch.symbol:
        array(0)[:] *= -1
    else:
        array(1)[:], array(2)[:] = array(0) * launch.scalar(3, "float32"), array(0) * 2


@pytest.fixture
def start(torch, driver):
    return lambda: (driver.on_launch(play), adopt_cpu_tensors(torch))[1]


def take_the_shortcut(torch, driver):
    """Let torch's own class through its quick way in. A CPU's index is -1, and no output can be allocated there."""
    table = torch.Tensor._table = relabelled_table(torch, device=-1)
    torch.Tensor.__dlpack_c_exchange_api__ = exchange_capsule(table)
    library = torch_library()  # A refused tensor is described again, and would be refused for being on the CPU.
    library.describe = library.uncompiled(lambda tensor: library.check(tensor) or (0, 0, -1, False, (), ()))
    torch.cuda.current_stream = lambda device: type("Stream", (), {"cuda_stream": 0})
    driver.on_launch(play)


def make_fx(**options):
    from torch.fx.experimental.proxy_tensor import make_fx

    def trace(_torch, function, x):
        graph = make_fx(function, **options)(x)
        graph.graph.eliminate_dead_code()
        graph.recompile()
        return graph

    return trace


TRACERS = {
    "jit": lambda torch, function, x: torch.jit.trace(function, x, check_trace=False),
    "make_fx": lambda *args: make_fx()(*args),
    "symbolic": lambda *args: make_fx(tracing_mode="symbolic")(*args),
    "pre-dispatch": lambda *args: make_fx(pre_dispatch=True)(*args),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("tracer", TRACERS)
def test_trace_replays_every_launch_on_new_tensors(ops, torch, start, tracer):
    def model(x):
        y, twice = ops.scale(x + 1, by=5, twice=True)
        ops.negate(y)
        given = torch.empty_like(x)
        assert ops.scale(twice, y=given) == (given, None)
        return y + given

    start()
    traced = TRACERS[tracer](torch, model, torch.ones(4))
    for x in (torch.arange(4.0), torch.arange(9.0), torch.arange(9.0)):
        assert traced(x).tolist() == (x + 1).tolist()


def test_mode_that_only_observes_sees_the_call_and_changes_nothing(ops, torch, start):
    seen = []

    class Observer(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            seen.append(str(operator))
            return operator(*args, **kwargs or {})

    start()
    x = torch.ones(2)
    with Observer():
        y, _ = ops.scale(x)
    assert (y.tolist(), seen) == ([3, 3], ["rtcbuild_traced.launch.default"])


def test_what_a_trace_could_not_replay_is_refused(ops, torch, start, refused):
    start()
    x = torch.ones(4)
    with refused("negate", "an operator has no 'stream'"):
        make_fx(tracing_mode="fake")(torch, lambda x: ops.negate(x, stream=0), x)
    with refused("scale", "cannot follow 'y'"):
        make_fx()(torch, lambda x: ops.scale(x, y=np.ones(4, "float32")), x)
    with refused("'x'", "requires grad"):
        make_fx()(torch, ops.scale, x.clone().requires_grad_())
    for transform in (torch.vmap, torch.func.functionalize, torch.func.grad):
        with refused("'x'", "torch.func"):
            transform(ops.scale)(x)


def test_transform_takes_a_call_on_tensors_that_it_does_not_vary(ops, torch, start):
    start()
    weight = torch.ones(2)
    assert torch.func.grad(lambda x: (x * ops.scale(weight)[0]).sum())(torch.ones(2)).tolist() == [3, 3]
    assert torch.vmap(lambda x: x * ops.scale(weight)[0])(torch.ones(1, 2)).tolist() == [[3, 3]]


@pytest.mark.parametrize("route", ["shortcut", "described"])
def test_launch_raises_the_version_of_what_it_writes_and_of_nothing_else(ops, driver, torch, start, refused, route):
    take_the_shortcut(torch, driver) if route == "shortcut" else start()
    x, y = torch.ones(4), torch.ones(8)
    for count in (1, 2, 3):
        ops.scale.explain(x, y=y[:4])
        with refused("'y'"):
            ops.scale(x, y=y)
        ops.scale(x, y=y[:4])
        assert (x._version, y._version) == (0, count)
    loss = (torch.ones(4, requires_grad=True) * x).sum()
    ops.negate(x)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()

    with torch.inference_mode():
        inferred, counterless = torch.ones(4), torch.ones(4)
    counterless.data = torch.ones(4)
    for mode in (contextlib.nullcontext, torch.inference_mode, contextlib.nullcontext):
        with mode():
            ops.negate(inferred), ops.negate(counterless)
    assert inferred.tolist() == counterless.tolist() == [-1] * 4


def test_shortcut_runs_no_python_and_still_notices_a_tracer_in_any_thread(ops, driver, torch):
    take_the_shortcut(torch, driver)
    x, asked, library = torch.ones(4), [], torch_library()
    with torch.inference_mode():
        inferred = torch.ones(4)
    ops.negate(x), ops.negate(inferred)
    for name in ("check", "has_tangent", "is_watched", "mark_written"):
        method = getattr(library, name)
        setattr(library, name, lambda *args, name=name, method=method: asked.append(name) or method(*args))
    ops.negate(x)
    with torch.inference_mode():
        ops.negate(inferred)
    assert asked == []

    def explain_in_a_mode():
        with torch.utils._python_dispatch.BaseTorchDispatchMode(), contextlib.suppress(rtcbuild.Error):
            ops.negate(x)

    thread = threading.Thread(target=explain_in_a_mode)
    thread.start(), thread.join()
    assert "is_watched" in asked


def test_call_on_other_arrays_cannot_escape_torchs_capture(ops, driver, torch, start, refused):
    current, host = start(), np.ones(4, "float32")
    own = rtcbuild.to_device(host)
    current.cuda_stream = stream = driver.stream()
    with driver.capture(stream):
        for other in (own, host, DLPackArray.of(driver, host)):
            with refused("negate", "torch is capturing", "stream="):
                ops.negate(other)
        ops.scale(own, y=torch.ones(4))
        assert (driver.last.stream, driver.last.captured) == (stream, True)
    ops.negate(own)
    assert driver.last.stream == 0


def test_generic_stream_of_another_device_is_refused(ops, torch, zeros, refused):
    with refused("'stream'", "cpu"):
        ops.negate(zeros(4), stream=torch.Stream(device="cpu"))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("route", ["shortcut", "described"])
def test_checks_hold_in_a_compiled_function(ops, driver, torch, start, route):
    def model(x, y):
        ops.scale(x + 1, y=y)
        ops.negate(y)
        return y * 2

    take_the_shortcut(torch, driver) if route == "shortcut" else start()
    driver.on_launch(torch.compiler.disable(play))
    compiled = torch.compile(model, backend="aot_eager")
    for _ in range(2):
        y = torch.ones(2)
        assert (compiled(torch.ones(2), y).tolist(), y._version > 0) == ([-12, -12], True)
    with pytest.raises(rtcbuild.ArgumentError, match="'y' is a negative view"):
        compiled(torch.ones(2), y._neg_view())
    with pytest.raises(rtcbuild.ArgumentError, match="'x' requires grad"):
        compiled(torch.ones(2, requires_grad=True), y)


def test_function_that_calls_a_kernel_is_recomputed_by_a_selective_checkpoint(ops, torch, start):
    from torch.utils import checkpoint

    class Triple(torch.autograd.Function):
        forward = backward = staticmethod(lambda _, x: ops.scale(x.contiguous())[0])

    start()
    x, contexts = torch.ones(2, requires_grad=True), lambda: checkpoint.create_selective_checkpoint_contexts([])
    checkpoint.checkpoint(lambda x: Triple.apply(x) ** 2, x, use_reentrant=False, context_fn=contexts).sum().backward()
    assert x.grad.tolist() == [18, 18]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_numpy_call_in_a_compiled_function_is_copied_back(ops, driver, torch, start):
    def model(x, host):
        ops.negate(host)
        return x + torch.from_numpy(ops.scale(host)[0])

    start()
    driver.on_launch(torch.compiler.disable(play))
    compiled = torch.compile(model, backend="aot_eager")
    for value in (1, 2):
        assert compiled(torch.ones(2), np.full(2, value, "float32")).tolist() == [1 - 3 * value] * 2


def test_version_rises_though_a_hook_fails_after_the_launch(ops, torch, start):
    start()
    x = torch.ones(4)
    rtcbuild.add_launch_hook(lambda plan: lambda: 1 // 0)
    with pytest.raises(ZeroDivisionError):
        ops.negate(x)
    assert (x.tolist(), x._version) == ([-1] * 4, 1)
