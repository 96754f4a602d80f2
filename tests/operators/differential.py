"""Random programs over the kernels of project/, for any way of calling them. The GPU tests use them too."""

import random

STEPS = ("scale", "biased", "accumulate", "before", "sample", "torch", "view")


def random_program(torch, seed):
    """Return a function of some `ops` and two vectors, which writes the second and returns every value on its way."""
    chance = random.Random(seed)
    steps = [(chance.choice(STEPS), chance.choice([-1.0, 0.5, 3.0]), chance.random()) for _ in range(8)]

    def run(ops, x, total):
        values = [x]
        for step, by, which in steps:
            one, last = values[int(which * len(values))], values[-1]
            if step == "scale":
                values.append(ops.scale(one, by=by))
            elif step == "biased":
                values.append(ops.scale(one, last, by))
            elif step == "accumulate":
                ops.accumulate(total, one)
            elif step == "before":
                values.append(ops.accumulate(total, one, before=True))
            elif step == "view":
                half = one.shape[0] // 2
                ops.accumulate(total[-half:], one[:half])
            elif step == "sample":
                kept, where = ops.sample(one, density="half" if by > 0 else "third", where=True)
                values.append(last + (kept + where).max())
            else:
                values.append(total * 2 - one)
        return values

    return run


class InTorch:
    """The same kernels in torch's own operators."""

    def __init__(self, torch):
        self._torch = torch

    def scale(self, x, bias=None, by=2):
        return x * by if bias is None else x * by + bias

    def accumulate(self, total, x, before=False):
        old = total.clone()
        total += x
        return old if before else None

    def sample(self, x, density, where):
        index = self._torch.arange(0, x.shape[0], 2 if density == "half" else 3, device=x.device)
        return x[index], index


def random_inputs(torch, seed, device, size=None):
    """Small integers, so that every way of calling gives the same bits."""
    chance = random.Random(seed)
    size = size or chance.choice([2, 7, 64, 1000])
    return [torch.tensor([float(chance.randint(-8, 8)) for _ in range(size)], device=device) for _ in range(2)]


def check_against_torch(torch, program, run, x, total):
    """`run(x, total)` must return and write what the program does in torch's own operators."""
    expected_total = total.clone()
    expected = program(InTorch(torch), x.clone(), expected_total)
    torch.testing.assert_close([*run(x, total), total], [*expected, expected_total], rtol=0, atol=0)
