"""Calls of the kernels of gradients/, each with what plain torch gives for it. The GPU tests use them too."""

from pathlib import Path

from tests.operators import calls

SPEC = Path(__file__).with_name("gradients") / "kernels.yaml"


def loss(ops):
    def run(x, weight, bias):
        y, positive = ops.blend(ops.cube(x), weight, bias, 0.5, positive=True, sign="minus")
        return (ops.ninth(y.t().contiguous()).t() * positive).sum() + ops.blend(x, weight)[0].sum()

    return run


def plain_loss(x, weight, bias):
    return ((bias - 0.5 * x**3 * weight) ** 9 * (x > 0)).sum() + (2 * x * weight).sum()


def check_loss(torch, run, shape, device):
    x, weight, bias = (torch.rand(shape, dtype=torch.float64, device=device) - 0.4 for _ in range(3))
    leaves = x.requires_grad_(), bias.requires_grad_()
    found, expected = run(x, weight, bias), plain_loss(x, weight, bias)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(torch.autograd.grad(found, leaves), torch.autograd.grad(expected, leaves))


def opcheck(torch, ops, device):
    x = torch.rand(2, 3, dtype=torch.float64, device=device)
    leaf = x.clone().requires_grad_()
    calls.opcheck(torch, ops, "blend", (leaf, x), {"positive": True, "sign": "minus"})
    calls.opcheck(torch, ops, "ninth", (leaf,), {})
    calls.opcheck(torch, ops, "in_order", (x.t(),), {})
    assert ops.in_order(x.t()).stride() == (1, 3)
