"""Torch tensors whose memory does not hold what they show, so that a kernel must not be given them."""


def _fake(torch, x):
    return torch._subclasses.FakeTensorMode().from_tensor(x)


def _freed(view):
    """As FSDP leaves a parameter between uses."""
    view.untyped_storage().resize_(0)
    return view


# Each passes such a tensor to `call`. It is made from `x`, a contiguous complex matrix.
MISREAD = {
    "conjugate": lambda torch, call, x: call(x.conj()),
    "negative": lambda torch, call, x: call(x.conj().imag),
    "one negative element": lambda torch, call, x: call(x[0, :1].conj().imag),
    "grad": lambda torch, call, x: call(x.clone().requires_grad_()),
    "parameter": lambda torch, call, x: call(torch.nn.Parameter(x)),
    "meta": lambda torch, call, x: call(x.to("meta")),
    "sparse": lambda torch, call, x: call(x.to_sparse()),
    "nested": lambda torch, call, x: call(torch.nested.nested_tensor([x, x[:1]])),
    "jagged": lambda torch, call, x: call(torch.nested.nested_tensor([x, x[:1]], layout=torch.jagged)),
    "vmap": lambda torch, call, x: torch.vmap(call)(x),
    "functional view": lambda torch, call, x: torch.func.functionalize(lambda x: call(x[1:]))(x),
    "fake": lambda torch, call, x: call(_fake(torch, x)),
    "fake view": lambda torch, call, x: call(_fake(torch, x[1:])),
    "freed": lambda torch, call, x: call(_freed(x.clone())),
    "freed view": lambda torch, call, x: call(_freed(x.clone()[1:])),
}
