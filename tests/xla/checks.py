"""What must hold of project/kernels.yaml under JAX. These run against the stand-in driver, and in tests/gpu."""

import re
from pathlib import Path

import numpy as np
import pytest

import rtcbuild

SPEC = Path(__file__).with_name("project") / "kernels.yaml"
X = np.arange(24, dtype="float32").reshape(2, 3, 4) - 7
W = np.array([2, -1, 3, 5], "float32")
CHECKS = []


def check(function):
    CHECKS.append(function)
    return function


def same(found, expected):
    np.testing.assert_array_equal(np.asarray(found), np.asarray(expected), strict=True)


def refused(text):
    return pytest.raises(rtcbuild.ArgumentError, match=re.escape(text))


def loops(jax, function, *args):
    return "stablehlo.while" in jax.jit(function).lower(*args).as_text()


@check
def arrays_and_scalars_reach_the_kernel(jax, ops):
    same(ops.scale(X), X)
    same(jax.jit(lambda x, w: ops.scale(x + 1, w, alpha=0.5) * 2)(X, W), (X + 1) * W)
    same(jax.jit(ops.scale, static_argnames="alpha")(X, None, alpha=3), 3 * X)
    same(jax.jit(lambda x: ops.running_sum(x.T))(X), X.T.cumsum().reshape(4, 3, 2))
    same(ops.scale(X[:0]), X[:0])
    same(np.signbit([ops.scale(W[:1], alpha=zero) for zero in (0.0, -0.0)]), [[False], [True]])


@check
def labels_structs_and_launches_are_static(jax, ops):
    same(ops.count(3, by="twos"), np.int32([0, 2, 4]))
    same(ops.count.select(by="ones")(3), np.int32([0, 1, 2]))
    record = np.array((0.5, 3), [("slope", "f4"), ("start", "i4")])
    same(ops.line(n=3, p=record), np.float32([3, 3.5, 4]))
    record["start"] = 7
    same(ops.line(n=3, p=record), np.float32([7, 7.5, 8]))
    with refused("the compiled struct has"):
        ops.line(n=3, p=record.view([("slope", "i4"), ("start", "i4")]))
    y = jax.numpy.asarray(W)
    same(ops.set_first(value=9, y=y, grid=1, block=(1, 1), shared=0), np.float32([9, -1, 3, 5]))
    same(y, W)
    assert ops.note(W) is None


@check
def a_one_of_and_steps_choose_as_a_plain_call_does(jax, ops):
    same(ops.either(W), W * W)
    same(ops.either(W[:3]), W[:3].cumsum())
    same(jax.jit(ops.reversed_square)(W), W[::-1] ** 2)


@check
def inout_gives_a_new_value_and_leaves_the_array(jax, ops):
    total = jax.numpy.ones(4)
    for call in (ops.accumulate, jax.jit(ops.accumulate, static_argnames="before")):
        before, after = call(total, W, before=True)
        same([total, before, after], np.float32([[1] * 4, [1] * 4, 1 + W[::-1]]))
        assert call(total, W)[0] is None
    same(jax.jit(lambda x: ops.accumulate(x + 1, W)[1] - (x + 1))(W), W[::-1])
    same(jax.jit(lambda x: ops.accumulate(x, W)[1], donate_argnums=0)(total), 1 + W[::-1])


@check
def one_array_may_be_both_read_and_written(jax, ops):
    def doubled(x):
        return ops.accumulate(x, x)[1]

    same(doubled(W), W + W[::-1])
    same(jax.jit(lambda x: doubled(x + 1))(W), W + W[::-1] + 2)
    same(jax.jit(lambda x: ops.accumulate(x + 1, x + 1)[1])(W), W + W[::-1] + 2)
    same(jax.jit(doubled, donate_argnums=0)(jax.numpy.array(W)), W + W[::-1])


@check
def long_chains_stay_right_when_they_run_again(jax, ops):
    """On a GPU XLA makes a graph of these, but for the calls that fill a variable."""

    def chain(x, shifts):
        for step in range(12):
            x = ops.scale(ops.reverse(ops.reverse(x)), alpha=-1)
            x = ops.shift(x=x, offset=step) if shifts else x
        return x

    jitted = jax.jit(chain, static_argnums=1)
    kept = [jax.numpy.asarray(W + turn) for turn in range(4)]
    for x in kept * 2:
        same(jitted(x, False), x)
        same(jitted(x, True), x + 6)


@check
def vmap_is_one_launch_only_of_independent_items(jax, ops):
    for function, args, expected, is_loop in [
        (jax.vmap(ops.scale, (0, None)), (X, W), X * W, False),
        (jax.vmap(jax.vmap(ops.scale), 1, 1), (X,), X, False),
        (jax.vmap(ops.scale), (X, X[:, 0]), X * X[:, :1], True),
        (jax.vmap(ops.scale, (None, 0)), (W, X[0]), W * X[0], True),
        (jax.vmap(ops.scale), (np.tile(X, (20, 1, 1)),), np.tile(X, (20, 1, 1)), True),  # Together, too many rows.
        (jax.vmap(ops.running_sum), (X,), X.reshape(2, -1).cumsum(1).reshape(X.shape), True),
        (jax.vmap(jax.vmap(ops.reversed_square)), (X,), X[..., ::-1] ** 2, True),
        (jax.vmap(lambda x: ops.accumulate(W, x)[1]), (X[0],), W + X[0, :, ::-1], True),
        (jax.vmap(ops.running_sum), (X[:0],), X[:0], None),
    ]:
        same(function(*args), expected)
        assert is_loop in (None, loops(jax, function, *args))


@check
def gradients_are_those_of_jaxs_own_operations(jax, ops):
    def losses(scale, square):
        return lambda x, w: (square(scale(x, w, alpha=2)) * X[0]).sum()

    ours, theirs = losses(ops.scale, ops.square), losses(lambda x, w, alpha: alpha * x * w, jax.numpy.square)
    for transform in (
        lambda loss: jax.grad(loss, (0, 1)),
        lambda loss: jax.jit(jax.grad(jax.checkpoint(loss), 1)),
        lambda loss: jax.vmap(jax.grad(loss, (0, 1)), (0, None)),
        lambda loss: jax.vmap(jax.grad(loss), (0, None)),
        lambda loss: jax.grad(lambda x, w: jax.vmap(loss, (0, None))(x, w).sum(), (0, 1)),
        lambda loss: jax.grad(lambda x, w: jax.lax.map(lambda item: loss(item, w), x).sum(), (0, 1)),
    ):
        jax.tree.map(same, transform(ours)(X, W), transform(theirs)(X, W))
    same(jax.grad(lambda x: ops.scale(x, alpha=3).sum())(X), np.full_like(X, 3))
    assert not loops(jax, jax.vmap(jax.grad(lambda x: ops.scale(x, W).sum())), X)
    same(jax.jacrev(jax.grad(lambda x: (ops.square(x) * x).sum()))(W), np.diag(6 * W))


@check
def gradient_of_one_input_leaves_no_trace_in_the_next(jax, ops):
    def total(x, w):
        return ops.scale(x, w).sum()

    expected = (np.broadcast_to(W, X.shape), X.sum((0, 1)))
    for function in (total, jax.jit(total), lambda x, w: jax.vmap(total, (0, None))(x, w).sum()):
        for inputs in [(0, 1), (0,), (1,)] * 2:
            for transformed in (jax.grad(function, inputs), jax.jit(jax.grad(function, inputs))):
                jax.tree.map(same, transformed(X, W), tuple(expected[one] for one in inputs))


@check
def what_has_no_gradient_is_an_error_unless_nothing_needs_it(jax, ops):
    with refused("running_sum() has no gradient; give it a `backward`"):
        jax.grad(lambda x: ops.running_sum(x).sum())(W)
    with refused("gives no gradient of 'w'"):
        jax.grad(lambda w: ops.times(X, w).sum())(W)
    with refused("scale() has no second derivative"):
        jax.grad(lambda x: jax.grad(lambda x: (ops.scale(x) ** 2).sum())(x).sum())(W)
    same(jax.grad(lambda x: ops.times(x, W).sum())(W), W)
    same(jax.grad(lambda x: (x * jax.lax.stop_gradient(ops.running_sum(x))).sum())(W), W.cumsum())


@check
def sixty_four_bits_are_whole_or_refused(jax, ops):
    with refused("widen(): 'y' has dtype uint64, which JAX would cut down to uint32"):
        ops.widen(np.int32(1), 2**63)
    with refused("scale(): 'x' has dtype float64, which JAX would cut down to float32"):
        ops.scale(X.astype("float64"))
    jax.config.update("jax_enable_x64", True)
    try:
        same(jax.jit(lambda x: ops.widen(x, 2**63))(np.int32(1)), np.uint64(2**63 + 1))
        same(ops.scale(np.float64([1 + 2**-40])), np.float64([1 + 2**-40]))
    finally:
        jax.config.update("jax_enable_x64", False)


@check
def shard_map_runs_each_part_and_sums_shared_gradients(jax, ops):
    devices = jax.devices()[:2]
    mesh, split, whole = jax.sharding.Mesh(devices, "i"), *map(jax.sharding.PartitionSpec, ["i", None])

    def sharded(function, out=split):
        return jax.shard_map(function, mesh=mesh, in_specs=(split, whole), out_specs=out)

    parts = X.reshape(len(devices), -1)
    same(jax.jit(sharded(lambda x, _: ops.running_sum(x)))(X, W), parts.cumsum(1).reshape(X.shape))
    same(sharded(jax.vmap(ops.scale, (0, None)))(X, W), X * W)
    gradients = jax.jit(jax.grad(lambda x, w: (sharded(ops.scale)(x, w) * X).sum(), (0, 1)))(X, W)
    jax.tree.map(same, gradients, (X * W, (X * X).sum((0, 1))))
    with pytest.raises(ValueError, match="replication"):  # Each device has a result of its own.
        sharded(ops.scale, whole)(X, W)


@check
def plain_call_says_to_register(jax, ops):
    with refused("'x' is traced by JAX; call the function that rtcbuild.jax.register(bundle) gives"):
        jax.jit(lambda x: ops.scale._kernel(x))(X)
    with refused("'alpha' is traced by JAX"):
        jax.jit(lambda alpha: ops.scale._kernel(rtcbuild.DeviceArray(4, "float32"), alpha=alpha))(2.0)
