"""Calls that run, through XLA and the native handler."""

import ctypes
import gc
import sys
import threading

import numpy as np
import pytest

import rtcbuild
from tests.support.projects import make_project
from tests.xla.checks import CHECKS, SPEC, W, X, refused, same


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_against_the_stand_in(jax, as_gpu, driver, check):
    check(jax, as_gpu())


def counted(as_gpu, name):
    return ctypes.c_long.in_dll(as_gpu.library, name).value


def test_warm_call_runs_no_python_of_ours(jax, as_gpu, driver):
    ops = as_gpu()
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # So that the handler runs in this thread.
    jitted, x, files = jax.jit(ops.reversed_square), jax.numpy.asarray(W), set()
    jitted(x).block_until_ready()
    sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
    jitted(x).block_until_ready()
    sys.setprofile(None)
    assert driver.launch_count() == 4
    assert [file for file in files if file.startswith(rtcbuild.__path__[0])] == []


def test_scratch_is_xlas_and_only_safe_calls_may_be_captured(jax, as_gpu, driver, monkeypatch):
    ops = as_gpu()

    def may_be_captured(function):
        return "call_in_graphs" in jax.jit(function).lower(W).as_text()

    same(ops.reversed_square(W), W[::-1] ** 2)
    assert driver.entries("allocate") == []
    assert counted(as_gpu, "allocations") == 0
    assert driver.last.pointer(1) % 256 == 0
    assert may_be_captured(ops.reversed_square)
    assert not may_be_captured(lambda x: ops.shift(x=x, offset=1))
    monkeypatch.setenv("RTCBUILD_SYNC", "1")
    assert not may_be_captured(ops.square)


def test_call_that_was_traced_with_no_gpu_asks_xla_for_scratch_as_it_runs(jax, as_gpu, driver):
    ops = as_gpu(plans=False)
    assert "call_in_graphs" not in jax.jit(ops.reverse).lower(W).as_text()
    same(ops.reverse(W), W[::-1])
    assert (counted(as_gpu, "allocations"), counted(as_gpu, "releases")) == (1, 1)
    assert driver.entries("allocate") == []


def test_larger_gpu_than_was_traced_for_gets_enough_scratch_or_an_error(jax, as_gpu, driver):
    ops = as_gpu()
    driver.set_attribute("sm_count", 1000, device=1)
    x, stream = jax.device_put(W, jax.devices()[1]), driver.stream(1)
    same(ops.reverse(x), W[::-1])
    assert counted(as_gpu, "allocations") == 1
    ctypes.c_void_p.in_dll(as_gpu.library, "stream").value = stream
    with driver.capture(stream), pytest.raises(Exception, match="needs 16000 bytes of scratch"):
        ops.reverse(x).block_until_ready()


def test_call_with_no_results_always_runs(jax, as_gpu, driver):
    ops = as_gpu()

    def noted(x):
        ops.note(x)
        return x.sum()

    same(jax.jit(jax.grad(noted))(W), np.ones(4, "float32"))
    same(jax.jit(jax.vmap(noted))(X[0]), X[0].sum(1))
    assert [launch.symbol for launch in driver.launches] == ["note"] * 4


def test_kernel_with_only_its_compiled_signature_returns_what_it_may_write(jax, as_gpu, driver, tmp_path):
    as_gpu()
    spec = f"archs: [sm_90]\nkernels: {{square: {{source: {SPEC.with_suffix('.cu')}}}}}"
    square = rtcbuild.jax.register(rtcbuild.load(make_project(tmp_path, spec).build()).square)
    same(jax.jit(lambda x: square(x, np.full(4, 9, "float32"), 3, grid=1, block=1))(W), np.float32([4, 1, 9, 9]))


@pytest.mark.parametrize("axis_type", ["Auto", "Explicit"])
def test_sharded_array_outside_shard_map_is_one_whole_call(jax, as_gpu, driver, axis_type):
    ops, split = as_gpu(), jax.sharding.PartitionSpec("i")
    mesh = jax.make_mesh((2,), ("i",), axis_types=(jax.sharding.AxisType[axis_type],))
    x = jax.device_put(X, jax.NamedSharding(mesh, split))
    with (getattr(jax, "set_mesh", None) or jax.sharding.use_mesh)(mesh):
        same(jax.jit(ops.running_sum)(x), X.cumsum().reshape(X.shape))
        same(jax.jit(jax.vmap(ops.scale))(x), X)
        same(jax.jit(jax.grad(lambda x: ops.square(x).sum()))(x), 2 * X)
        sharded = jax.shard_map(ops.square, in_specs=split, out_specs=split)
        same(jax.jit(jax.grad(lambda x: sharded(x).sum()))(x), 2 * X)


def test_each_device_runs_its_own_image(jax, as_gpu, driver):
    ops, split = as_gpu("9.0", "8.0"), jax.sharding.PartitionSpec("i")
    mesh = jax.sharding.Mesh(jax.devices(), "i")
    same(jax.jit(jax.shard_map(ops.square, mesh=mesh, in_specs=split, out_specs=split))(X), X * X)
    assert sorted((launch.device, launch.target) for launch in driver.launches) == [(0, "sm_90"), (1, "sm_80")]
    ops.square.select(arch="compute_80")(W).block_until_ready()
    assert driver.last.target == "compute_80"


def test_core_refuses_while_tracing_what_only_it_can_see(jax, as_gpu, driver):
    ops = as_gpu()
    with refused("'alpha' is 1e+60"):
        jax.eval_shape(lambda x: ops.scale(x, alpha=1e60), X)
    with pytest.raises(rtcbuild.LaunchError, match="2048"):
        jax.eval_shape(lambda y: ops.set_first(value=1, y=y, grid=1, block=2048), W)
    assert driver.launches == []


def test_gpu_without_an_image_traces_and_fails_as_it_runs(jax, as_gpu, driver):
    compiled = jax.jit(as_gpu("7.5", "7.5").square).lower(W).compile()
    with pytest.raises(Exception, match=r"square\(\).*7\.5"):
        compiled(W).block_until_ready()


def test_program_keeps_its_bundle_until_that_is_closed_and_never_runs_another(jax, as_gpu, bundle, driver):
    dropped = jax.jit(as_gpu().square).lower(W).compile()
    jax.clear_caches()
    gc.collect()
    same(dropped(W), W * W)
    first, loaded = driver.last.module, rtcbuild.load(bundle)
    ops = rtcbuild.jax.register(loaded)
    jitted = jax.jit(ops.square)
    same(jitted(W), W * W)
    assert driver.last.module != first  # Each opening has its own variables.
    loaded.close()
    assert len(driver.entries("unload")) == 1
    same(rtcbuild.jax.register(rtcbuild.load(bundle)).square(W), W * W)
    with pytest.raises(Exception, match="has been closed"):
        jitted(W).block_until_ready()
    with pytest.raises(rtcbuild.BundleError, match="closed"):
        ops.square(W)


def test_close_during_a_call_leaves_it_its_code(jax, as_gpu, bundle, driver):
    as_gpu()
    loaded, unloads = rtcbuild.load(bundle), []

    def close(_launch):
        closer = threading.Thread(target=loaded.close)
        closer.start()
        closer.join()
        unloads.extend(driver.entries("unload"))

    driver.on_launch(close)
    rtcbuild.jax.register(loaded).reversed_square(W).block_until_ready()
    assert (driver.launch_count(), unloads) == (2, [])
    with pytest.raises(rtcbuild.BundleError, match="closed"):
        loaded.square(W)


def test_kernels_compiled_on_demand_run_too(jax, as_gpu, driver):
    as_gpu()
    same(jax.jit(lambda: rtcbuild.jax.register(rtcbuild.jit(SPEC)).count(3, by="twos"))(), np.int32([0, 2, 4]))


def test_exported_program_takes_any_size(jax, as_gpu, driver):
    from jax import export

    ops, target = as_gpu(), export.DisabledSafetyCheck.custom_call("rtcbuild.jax.call")
    any_size = jax.ShapeDtypeStruct(export.symbolic_shape("n"), "float32")
    exported = export.export(jax.jit(ops.reverse), disabled_checks=[target])(any_size)
    same(exported.call(W), W[::-1])
    same(exported.call(W[:3]), W[2::-1])
