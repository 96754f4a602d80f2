"""A spec's `backward` gives autograd, held against torch's own operations."""

import ctypes

import numpy as np
import pytest

import rtcbuild
from tests.operators import differentiable

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning", "ignore::DeprecationWarning")


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    return rtcbuild.load(rtcbuild.build(differentiable.SPEC, output=tmp_path_factory.mktemp("built") / "ops.rtcb"))


@pytest.fixture(scope="module")
def ops(torch, kernels):
    return rtcbuild.torch.register(kernels)


@pytest.fixture(params=["operator", "plain"])
def route(request, ops, kernels):
    return ops if request.param == "operator" else kernels


def play(launch):
    n = launch.scalar(len(launch.parameters) - 1, "int32")

    def array(position):
        address = launch.pointer(position)
        return np.frombuffer((ctypes.c_double * n).from_address(address), "float64") if address else np.zeros(n)

    if "cube_back_back" in launch.symbol:
        array(3)[:], array(4)[:] = 6 * array(0) * array(1) * array(2), 3 * array(0) ** 2 * array(2)
    elif "cube_back" in launch.symbol:
        array(2)[:] = 3 * array(0) ** 2 * array(1)
    elif "cube" in launch.symbol:
        array(1)[:] = array(0) ** 3
    elif "blend_back" in launch.symbol:
        array(2)[:], array(3)[:] = array(1) * array(0) * launch.scalar(4, "float64") * sign(launch), array(1)
    elif "blend" in launch.symbol:
        array(3)[:] = array(0) * array(1) * launch.scalar(5, "float64") * sign(launch) + array(2)
        array(4)[:] = array(0) > 0


def sign(launch):
    return launch.scalar(len(launch.parameters) - 2, "int32")


@pytest.fixture
def start(torch, driver, adopt_cpu_tensors):
    return lambda: (adopt_cpu_tensors(), driver.on_launch(torch.compiler.disable(play)))


def test_gradients_are_torchs_own_eager_and_compiled(torch, route, start):
    start()
    loss = differentiable.loss(route)
    differentiable.check_loss(torch, loss, (2, 3), "cpu")
    compiled = torch.compile(loss, fullgraph=True, dynamic=True, backend="aot_eager")
    differentiable.check_loss(torch, compiled, (2, 3), "cpu")
    with torch._dynamo.config.patch(error_on_recompile=True):
        differentiable.check_loss(torch, compiled, (5, 4), "cpu")


def test_gradients_and_steps_and_like_pass_opcheck(torch, ops, start):
    start()
    differentiable.opcheck(torch, ops, "cpu")


def test_second_derivative_needs_a_backward_of_the_backward(torch, route, start):
    start()
    x = torch.rand(3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(route.cube, [x])
    (first,) = torch.autograd.grad(route.ninth(x).sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match=r"ninth\(\) has no second derivative.*`backward`"):
        first.sum().backward()


def test_input_that_the_backward_does_not_give_is_an_error_and_never_zero(torch, route, start):
    start()
    x, weight = (torch.ones(2, dtype=torch.float64, requires_grad=True) for _ in "xw")
    y, positive = route.blend(x, weight, positive=True)
    assert not positive.requires_grad
    with pytest.raises(rtcbuild.ArgumentError, match=r"'weight' requires grad.*`gives`"):
        y.sum().backward()


def test_only_what_the_backward_reads_is_saved_and_a_change_to_it_is_noticed(torch, route, start):
    start()
    x, weight = torch.ones(2, dtype=torch.float64, requires_grad=True), torch.ones(2, dtype=torch.float64)
    y, _ = route.blend(x, weight)
    assert [one is weight for one in y.grad_fn.saved_tensors] == [True]
    weight += 1
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.sum().backward()


def test_tangent_and_a_given_output_are_refused(torch, route, start):
    start()
    x, forward_ad = torch.ones(2, dtype=torch.float64, requires_grad=True), torch.autograd.forward_ad
    with forward_ad.dual_level(), pytest.raises(rtcbuild.ArgumentError, match="'x' has a forward-mode tangent"):
        route.cube(forward_ad.make_dual(x, x.detach()))
    with pytest.raises((rtcbuild.ArgumentError, RuntimeError), match=r"'x' requires grad|wrote 'y' in place"):
        route.cube(x, y=torch.empty_like(x)).sum().backward()


def test_backward_takes_batched_and_broadcast_gradients(torch, route, start):
    start()
    x = torch.tensor([1.0, 2.0], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.grad(route.cube(x).sum(), x)[0].tolist() == [3, 12]
    assert torch.autograd.functional.jacobian(route.cube, x, vectorize=True).tolist() == [[3, 0], [0, 12]]


def test_users_formula_replaces_the_specs(torch, kernels, start):
    start()
    ops, x = rtcbuild.torch.register(kernels, "overruled"), torch.ones(1, dtype=torch.float64, requires_grad=True)
    torch.library.register_autograd("overruled::cube", lambda ctx, grad: grad * 7)
    assert torch.autograd.grad(ops.cube(x), x)[0].item() == 7


def test_all_is_the_same_where_torch_has_not_what_the_shortcut_needs(torch, kernels, start, monkeypatch):
    start()
    with monkeypatch.context() as patch:
        patch.delattr(torch._C, "_dispatch_key_parse")
        ops = rtcbuild.torch.register(kernels, "roundabout")
    assert "GeneratedBackward" in ops.cube(torch.ones(1, dtype=torch.float64, requires_grad=True)).grad_fn.name()
    differentiable.check_loss(torch, differentiable.loss(ops), (2, 3), "cpu")
