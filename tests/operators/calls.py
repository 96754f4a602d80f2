"""Calls of the operators of project/, each with what plain torch gives for it. The GPU tests use them too."""

import struct
from pathlib import Path

SPEC = Path(__file__).with_name("project") / "kernels.yaml"
LINE = list(struct.pack("ff", 3, 1))
CHECKED = ["scale", "scale-bias", "accumulate", "accumulate-before", "sample", "sample-where", "ramp", "per_sm", "bare"]


def arguments(torch, case, device):
    """Return an operator's name, and positional and keyword arguments for it."""
    x = torch.arange(12.0, device=device)
    return case.partition("-")[0], *{
        "scale": ((x.view(3, 4),), {}),
        "scale-bias": ((x.bfloat16(), x.bfloat16(), 0.5), {}),
        "accumulate": ((x + 1, x), {}),
        "accumulate-before": ((x + 1, x), {"before": True}),
        "sample": ((x,), {"density": "half"}),
        "sample-where": ((x,), {"density": "third", "where": True}),
        "ramp": ((5, 2), {"T": torch.int32, "device": torch.device(device)}),
        "per_sm": ((x,), {}),
        "bare": ((x, LINE, 12), {"grid": [1], "block": [32]}),
    }[case]


def opcheck(torch, ops, name, args, kwargs):
    """Run torch's own checks on an operator, and on its `out` overload if it has one."""
    packet = getattr(ops, name)
    assert set(torch.library.opcheck(packet.default, args, kwargs).values()) == {"SUCCESS"}
    if packet.default._schema.returns:
        args = [value.detach() if isinstance(value, torch.Tensor) else value for value in args]
        made = packet(*args, **kwargs)
        made = made if isinstance(made, tuple) else [made]
        outputs = [argument.name for argument in packet.out._schema.arguments[-len(made) :]]
        kwargs = {**kwargs, **dict(zip(outputs, made, strict=True))}
        kwargs.pop("device", None)
        assert set(torch.library.opcheck(packet.out, args, kwargs).values()) == {"SUCCESS"}


def model(torch, ops):
    def run(x, total):
        y = ops.scale(x.sin().t(), by=3.0)
        ops.accumulate(total, y.flatten())
        kept, where = ops.sample(total, density="third", where=True)
        half, _ = ops.sample(total, density="half")
        ops.bare(half, LINE, half.numel(), grid=[(half.numel() + 31) // 32], block=[32])
        return kept + where + ops.ramp(kept.shape[0], 1, T=torch.float32, device=x.device), half

    return run


def unregistered_model(torch, ops):
    """The same as `model`, in plain calls of a bundle's kernels."""
    line = bytes(LINE)

    def run(x, total):
        y = ops.scale(x.sin().t().contiguous(), None, 3, T=torch.float32)
        ops.accumulate(total, y.flatten())
        kept, where = ops["sample"](total, density="third", where=True, block=64)
        half, _ = ops.sample(total, density="half", kept=total.new_empty((total.numel() + 1) // 2))
        ops.bare(half, line, half.numel(), grid=(half.numel() + 31) // 32, block=(32, 1))
        return kept + where + ops.ramp(start=1, y=torch.empty_like(kept)), half

    return run


def plain_model(torch):
    def run(x, total):
        total += 3 * x.sin().t().flatten()
        kept, index = total[::3], torch.arange((total.numel() + 2) // 3, device=x.device)
        return kept + 3 * index + index + 1, 3 * total[::2] + 1

    return run


def check_model(torch, run, shape, device):
    x = torch.randn(shape, device=device)
    total = torch.randn(x.numel(), device=device)
    expected_total = total.clone()
    torch.testing.assert_close(run(x, total), plain_model(torch)(x, expected_total), rtol=1e-5, atol=1e-5)
    torch.testing.assert_close(total, expected_total)
