"""Gradients from the spec and plain calls, on the GPU and under Inductor."""

import sys

import pytest

import rtcbuild
from tests.operators import calls, differentiable
from tests.support.needs import need_module
from tests.support.projects import EXAMPLES, REPOSITORY, run, succeeded


@pytest.fixture(scope="module")
def load(torch, tmp_path_factory):
    def built(spec):
        return rtcbuild.load(rtcbuild.build(spec, arch="native", output=tmp_path_factory.mktemp("own") / "ops.rtcb"))

    with need_module("torch._inductor.config").patch(force_disable_caches=True, compile_threads=1):
        yield built
    torch.compiler.reset()


@pytest.mark.parametrize("route", ["plain", "operator"])
def test_gradients_are_torchs_own_eager_and_compiled(torch, load, route):
    ops = load(differentiable.SPEC)
    ops = ops if route == "plain" else rtcbuild.torch.register(ops, "trained_on_gpu")
    for loss in (differentiable.loss(ops), torch.compile(differentiable.loss(ops), fullgraph=True, dynamic=True)):
        for shape in [(20, 30), (50, 7)]:
            differentiable.check_loss(torch, loss, shape, "cuda")
    assert torch.autograd.gradgradcheck(ops.cube, [torch.rand(3, dtype=torch.float64, device="cuda").requires_grad_()])


def test_gradients_and_steps_and_like_pass_opcheck(torch, load):
    differentiable.opcheck(torch, rtcbuild.torch.register(load(differentiable.SPEC), "checked_on_gpu"), "cuda")


def test_every_form_of_plain_call_compiles(torch, load):
    compiled = torch.compile(calls.unregistered_model(torch, load(calls.SPEC)), fullgraph=True, dynamic=True)
    for shape in [(30, 50), (70, 110)]:
        calls.check_model(torch, compiled, shape, "cuda")


def test_out_overload_and_like_compile(torch, load):
    def model(x):
        return ops.cube.out(x + 1, y=torch.empty_like(x)) + 1, ops.in_order(x.t() * 2) + 1

    ops, x = rtcbuild.torch.register(load(differentiable.SPEC), "out_on_gpu"), torch.rand(5, 9, device="cuda").double()
    torch.testing.assert_close(torch.compile(model, fullgraph=True)(x), ((x + 1) ** 3 + 1, (x.t() * 2) ** 3 + 1))


@pytest.mark.parametrize("strict", [True, False])
def test_plain_call_is_exported(torch, load, strict):
    class Model(torch.nn.Module):
        def forward(self, x):
            return ops.scale(x + 1, by=3.0)

    ops, x = load(calls.SPEC), torch.rand(9, device="cuda")
    ops.scale(x)  # The launcher then trusts tensors like this, as a fake one claims to be.
    exported = torch.export.export(Model(), (torch.ones_like(x),), strict=strict).module()
    torch.testing.assert_close(exported(x), 3 * (x + 1))


def test_transformer_block_trains_as_it_does_on_torchs_operations(torch, tmp_path):
    used = ["rms_norm", "layer_norm", "softmax", "gated_silu"]
    bundle = rtcbuild.build(REPOSITORY / "kernels.yaml", arch="native", kernel=used, output=tmp_path / "ops.rtcb")
    output = succeeded(run(sys.executable, EXAMPLES / "14_training" / "train_torch.py", bundle, timeout=300))
    assert "The losses and gradients match." in output
