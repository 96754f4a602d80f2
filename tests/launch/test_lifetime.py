"""When modules are loaded and unloaded, and launch hooks."""

import gc
import shutil
import threading

import pytest

import rtcbuild
from rtcbuild import BundleError, NoImageError

SOURCE = """
template <int> __global__ void scale(float* x) {}
__global__ void other(float* x) {}
"""
SPEC = """
archs: [sm_90]
x-call: &call
  source: k.cu
  args: {x: "inout float32[n]"}
  launch: {grid: n, block: 32}
kernels:
  scale:
    <<: *call
    entry: scale<{{ BY }}>
    params: {BY: [2, 3]}
    defines: {APART: "{{ BY }}"}
  other:
    <<: *call
    archs: [sm_80, sm_90]
    defines: {APART: 0}
"""


def test_only_what_a_call_needs_is_loaded_and_only_once(ops, driver, zeros):
    for _ in range(3):
        ops.scale(zeros(4), BY=3)
        ops.scale.select(BY=3)(zeros(4))
    assert [entry.checksum for entry in driver.entries("load")] == [driver.last.checksum]


def test_steady_launch_asks_the_driver_for_little_more_than_the_launch(ops, driver, zeros):
    x = zeros(4)
    driver.make_current(0)
    ops.other(x)
    before = driver.call_count()
    ops.other(x)
    assert driver.call_count() - before <= 2


def test_preload_leaves_nothing_for_the_calls_to_load(ops, driver, zeros):
    ops.preload("scale")
    assert len(driver.entries("load")) == 2
    ops.preload()
    assert len(driver.entries("load")) == 3
    driver.forget()
    ops.scale(zeros(4), BY=2)
    ops.other(zeros(4))
    assert driver.kinds() == ["launch", "launch"]


def test_preload_takes_a_device_and_refuses_only_a_named_kernel_without_an_image(ops, driver):
    driver.configure("9.0", "8.0")
    ops.preload(device=1)
    assert [(entry.device, entry.target) for entry in driver.entries("load")] == [(1, "sm_80")]
    with pytest.raises(NoImageError, match="scale"):
        ops.preload("scale", device=rtcbuild.Device(1))


def test_close_waits_for_the_device_and_then_unloads(bundle, driver, zeros, refused):
    with rtcbuild.load(bundle) as ops:
        kernel = ops.scale.select(BY=2)
        kernel(zeros(4))
    assert driver.kinds() == ["load", "launch", "synchronize", "unload"]
    ops.close()
    for call in (lambda: kernel(zeros(4)), lambda: ops.other(zeros(4)), lambda: kernel.explain(zeros(4)), ops.preload):
        with refused("closed", error=BundleError):
            call()


def test_closing_one_bundle_leaves_another_from_the_same_file(ops, bundle, driver, zeros):
    ops.other(zeros(4))
    with rtcbuild.load(bundle) as second:
        second.other(zeros(4))
    ops.other(zeros(4))
    assert len(driver.launches) == 3


def test_kernel_keeps_its_module_when_the_bundle_is_dropped(bundle, driver, zeros):
    kernel = rtcbuild.load(bundle).other
    for _ in range(2):
        gc.collect()
        kernel(zeros(4))
    assert driver.kinds() == ["load", "launch", "launch"]


def test_code_of_dropped_bundles_is_unloaded_in_the_end_but_not_under_a_capture(bundle, driver, zeros):
    x, side = zeros(4), driver.stream()
    kernels = [rtcbuild.load(bundle).other for _ in range(64)]
    for kernel in kernels:
        kernel(x)
    del kernel, kernels
    gc.collect()
    with driver.capture(side):
        rtcbuild.load(bundle).other(x, stream=side)
    assert driver.entries("unload") == []
    rtcbuild.load(bundle).other(x, stream=side)
    assert len(driver.entries("unload")) == 64


def test_module_that_a_graph_captured_is_never_unloaded(bundle, driver, zeros):
    side = driver.stream()
    with rtcbuild.load(bundle) as ops:
        ops.scale(zeros(4), BY=2)
        ops.other(zeros(4))
        with driver.capture(side):
            ops.other(zeros(4), stream=side)
    del ops
    gc.collect()
    assert [entry.module for entry in driver.entries("unload")] == [driver.launches[0].module]


def test_close_does_not_unload_under_a_launch_in_another_thread(bundle, driver, zeros):
    ops, inside, go_on = rtcbuild.load(bundle), threading.Event(), threading.Event()
    driver.on_launch(lambda launch: (inside.set(), go_on.wait(30)))
    launcher, closer = threading.Thread(target=ops.other, args=(zeros(4),)), threading.Thread(target=ops.close)
    launcher.start()
    assert inside.wait(30)
    closer.start()
    closer.join(0.2)
    unloaded_early = driver.entries("unload")
    go_on.set()
    launcher.join()
    closer.join()
    assert unloaded_early == []


def test_open_bundle_goes_on_when_its_file_is_replaced(bundle, driver, zeros, tmp_path):
    path = shutil.copy(bundle, tmp_path / "ops.rtcb")
    ops = rtcbuild.load(path)
    (tmp_path / "new").write_bytes(b"something else")
    (tmp_path / "new").replace(path)
    ops.other(zeros(4))
    assert driver.last.ran(rtcbuild.load(bundle).lookup("other", (9, 0)))


def test_hook_is_called_around_each_launch_until_it_is_removed(ops, driver, zeros):
    side, steps = driver.stream(), []

    def hook(plan):
        steps.append((plan.kernel, dict(plan.axes), plan.grid, plan.stream, plan.device, len(driver.launches)))
        return lambda: steps.append(len(driver.launches))

    ops.scale(zeros(4), BY=2)
    rtcbuild.add_launch_hook(hook)
    ops.scale(zeros(5), BY=2, stream=side)
    ops.scale(zeros(0), BY=2)
    ops.scale.explain(zeros(5), BY=2)
    rtcbuild.remove_launch_hook(hook)
    ops.scale(zeros(4), BY=2)
    assert steps == [("scale", {"BY": 2}, (5, 1, 1), side, 0, 1), 2]


def test_hooks_nest_and_are_closed_when_the_launch_fails(ops, driver, zeros, refused):
    steps = []
    for name in "ab":
        rtcbuild.add_launch_hook(lambda plan, name=name: steps.append(name) or (lambda: steps.append(name.upper())))
    rtcbuild.add_launch_hook(lambda plan: None)
    driver.fail("cuLaunchKernel", 1)
    with refused("INVALID_VALUE", error=rtcbuild.LaunchError):
        ops.other(zeros(4))
    assert steps == ["a", "b", "B", "A"]


def test_hook_that_raises_stops_the_launch(ops, zeros, refused):
    rtcbuild.add_launch_hook(lambda plan: 1 // 0)
    with refused(error=ZeroDivisionError):
        ops.other(zeros(4))


def test_hook_may_launch_without_disturbing_the_call(ops, driver, zeros):
    x, marker = zeros(4), zeros(9)
    rtcbuild.add_launch_hook(lambda plan: ops.other(marker) if plan.kernel == "scale" else None)
    ops.scale(x, BY=2)
    assert [(launch.grid[0], launch.pointer(0)) for launch in driver.launches] == [(9, marker.address), (4, x.address)]
