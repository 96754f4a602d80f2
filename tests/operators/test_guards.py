"""Autograd and the tracers see all that an operator does, or the call is refused."""

import ctypes

import numpy as np
import pytest

import rtcbuild
from tests.support.projects import make_project

SOURCE = """
__global__ void triple(const float* x, float* y, int* calls, int n) {}
__global__ void add_to(float* total, const float* x, int n) {}
__global__ void report(const float* x, int n) {}
"""
SPEC = """
name: guarded
archs: [compute_75]
kernels:
  triple:
    source: k.cu
    args: {x: "in float32[n]", y: "out float32[n]", calls: "inout optional int32[n]", n: int32}
    launch: {size: n}
  add_to:
    source: k.cu
    args: {total: "inout float32[n]", x: "in float32[n]", n: int32}
    launch: {size: n}
  report:
    source: k.cu
    args: {x: "in float32[n]", n: int32}
    launch: {size: n}
"""
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return make_project(tmp_path_factory.mktemp("guarded"), SPEC, {"k.cu": SOURCE})


@pytest.fixture(scope="module")
def kernels(project):
    return rtcbuild.load(project.build())


@pytest.fixture(scope="module")
def ops(torch, kernels):
    return rtcbuild.torch.register(kernels)


def play(launch):
    n = launch.scalar(len(launch.parameters) - 1, "int32")

    def array(position, dtype="float32"):
        address = launch.pointer(position)
        return np.frombuffer((ctypes.c_float * n).from_address(address), dtype) if address else np.zeros(n)

    if "triple" in launch.symbol:
        array(1)[:] = 3 * array(0)
        array(2, "int32")[:] += 1
    elif "add_to" in launch.symbol:
        array(0)[:] += array(1)


@pytest.fixture
def start(driver, adopt_cpu_tensors):
    return lambda: (adopt_cpu_tensors(), driver.on_launch(play))


def test_tangent_is_refused_unless_a_function_carries_it(torch, ops, kernels, start):
    start()
    x, forward_ad = torch.ones(2), torch.autograd.forward_ad
    with pytest.raises(rtcbuild.ArgumentError, match="'x' has a forward-mode tangent"):
        torch.func.jvp(ops.triple, (x,), (x,))
    for triple in (ops.triple, kernels.triple):

        class Triple(torch.autograd.Function):
            forward = jvp = staticmethod(lambda _, x, triple=triple: triple(x))

        with forward_ad.dual_level():
            dual = forward_ad.make_dual(x, 2 * x)
            with pytest.raises(rtcbuild.ArgumentError, match="'x' has a forward-mode tangent"):
                triple(dual)
            assert triple(x).tolist() == [3, 3]
            assert forward_ad.unpack_dual(Triple.apply(dual)).tangent.tolist() == [6, 6]


@pytest.mark.parametrize("needs_grad", ["total", "a view of total", "x"])
def test_backward_through_a_written_tensor_is_refused(torch, ops, start, needs_grad):
    start()
    leaf, plain = torch.ones(2, requires_grad=True), torch.ones(2)
    total, x = (plain, leaf) if needs_grad == "x" else (leaf * 1, plain)
    ops.add_to(total[:] if "view" in needs_grad else total, x)
    assert total.tolist() == [2, 2]
    with pytest.raises(RuntimeError, match=r"add_to\(\) wrote 'total' in place"):
        (total + leaf).sum().backward()


def test_leaf_is_written_only_while_no_gradient_is_recorded(torch, ops, start):
    start()
    weight = torch.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="leaf"):
        ops.add_to(weight, torch.ones(2))
    with torch.no_grad():
        ops.add_to(weight, torch.ones(2))
    assert weight.tolist() == [2, 2]


def test_compiled_backward_through_a_written_tensor_is_refused(torch, ops, start):
    def loss(x):
        total = x * 2
        ops.add_to(total, total + 1)
        return total.sum()

    start()
    with pytest.raises(RuntimeError, match="wrote 'total' in place"):
        torch.compile(loss, fullgraph=True, backend="aot_eager")(torch.ones(2, requires_grad=True)).backward()


def test_optional_inout_can_be_left_out(torch, ops, start):
    start()
    x, calls = torch.ones(2), torch.zeros(2, dtype=torch.int32)
    for triple in (ops.triple, torch.compile(lambda *args: ops.triple(*args), fullgraph=True, backend="aot_eager")):
        for args in [(x,), (x, None), (x, calls)]:
            assert triple(*args).tolist() == [3, 3]
    assert calls.tolist() == [2, 2]
    on_meta = calls.to("meta")
    ops.triple(x.to("meta"), on_meta)
    assert on_meta._version == 1


def test_operator_that_only_reads_is_never_dropped(torch, ops, driver, start):
    from torch.fx.experimental.proxy_tensor import make_fx

    def model(x):
        ops.report(x + 1)
        return x * 2

    start()
    x = torch.ones(2)
    graph = make_fx(model)(x)
    graph.graph.eliminate_dead_code(), graph.recompile()
    for traced in (graph, torch.compile(model, fullgraph=True, backend="aot_eager")):
        traced(x), driver.forget(), traced(x)
        assert len(driver.launches) == 1
    with pytest.raises((rtcbuild.ArgumentError, RuntimeError), match=r"report.*jit\.trace"):
        torch.jit.trace(model, x)


def test_jit_trace_keeps_a_write(torch, ops, start):
    def model(x):
        total = x + 1
        ops.add_to(total, ops.triple(x))
        return total * 2

    start()
    traced = torch.jit.trace(model, torch.ones(2), check_trace=False)
    assert [traced(torch.arange(2.0)).tolist() for _ in range(3)] == [[2, 10]] * 3


def test_autograd_is_reached_without_torchs_private_helper(torch, kernels, start, monkeypatch):
    from rtcbuild.torch import guards

    if not hasattr(torch.library, "get_kernel"):
        return  # Every torch so old has the helper.
    start()
    original = guards._autograd_of

    def without_helper(*args):
        with monkeypatch.context() as patch:
            patch.delattr(torch._library.autograd, "make_autograd_impl")
            return original(*args)

    monkeypatch.setattr(guards, "_autograd_of", without_helper)
    ops, x = rtcbuild.torch.register(kernels, "unhelped"), torch.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="register_autograd"):
        ops.triple(x).sum().backward()


def test_spec_under_jit_can_be_registered_again_but_another_cannot_take_its_names(torch, project, tmp_path):
    rtcbuild.torch.register(rtcbuild.jit(project.spec), "twins")
    ops = rtcbuild.torch.register(rtcbuild.jit(project.spec, lineinfo=True), "twins")
    other = make_project(tmp_path, SPEC.replace("out float32[n]", "out float32[7]"), {"k.cu": SOURCE})
    with pytest.raises(rtcbuild.ArgumentError, match=r"twins\.triple is taken"):
        rtcbuild.torch.register(rtcbuild.jit(other.spec), "twins")
    assert ops.triple(torch.ones(2, device="meta")).shape == (2,)
