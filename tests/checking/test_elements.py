"""`rtcbuild test` makes and judges records and the narrowest floats. The kernels are acted out on the stand-in."""

from pathlib import Path

import numpy as np
import pytest

import rtcbuild
from rtcbuild.checking.cases import all_cases
from rtcbuild.checking.images import BuiltGroup, GroupImage
from rtcbuild.checking.prepared import PreparedCall
from rtcbuild.plan import plan
from rtcbuild.plan.groups import groups
from rtcbuild.spec import read_spec

SPEC = Path(__file__).with_name("records") / "kernels.yaml"
BODY = np.dtype([("at", "f4", 3), ("steps", "i4"), ("mass", "f8")])
E2M1 = np.float32([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return rtcbuild.build(SPEC, output=tmp_path_factory.mktemp("records") / "records.rtcb")


def advance(driver, launch):
    n, bug = launch.scalar(2, "i4"), launch.scalar(3, "i4")
    bodies, moved = (driver.memory(launch.pointer(position), (n,), BODY) for position in (0, 1))
    moved["at"], moved["steps"] = bodies["at"], bodies["steps"] + 1
    if bug != 2:
        moved["mass"] = bodies["mass"] * (3 if bug == 1 else 2)


def swap_and_scale(driver, launch):
    n = launch.scalar(4, "i4")
    x, scales, swapped = (driver.memory(launch.pointer(position), (n,), "u1") for position in range(3))
    swapped[:] = x >> 4 | x << 4
    driver.memory(launch.pointer(3), (n,), "f4")[:] = E2M1[x & 15] * 2.0 ** (scales.astype(int) - 127)
    assert n < 40 or min(len(set(x)), len(set(scales))) > 2


def findings(bundle, name):
    (group,) = [group for group in groups(plan(read_spec(SPEC))) if group.name == name]
    image = GroupImage(group.kernel.name, group.variants[0].labels, "sm_90")
    built = BuiltGroup(group, group.kernel.test, bundle, (image,), sm_count=1)
    found = {}
    for case in all_cases(group, built.test):
        call = PreparedCall(built, case, seed=0, guard_bytes=256)
        call.allocate()
        if not call.refusal(image):
            found[case.name] = call.judge(call.run(image))
    return found


@pytest.mark.parametrize(("name", "actor"), [("advance[BUG=none]", advance), ("swap_and_scale", swap_and_scale)])
def test_sound_kernel_passes(driver, bundle, name, actor):
    driver.on_launch(lambda launch: actor(driver, launch))
    found = findings(bundle, name)
    assert found.keys() >= {"n=40", "n=0", "n=1", "n=39"} and set(found.values()) == {None}


@pytest.mark.parametrize(("bug", "kind"), [("wrong_field", "wrong"), ("unwritten_field", "unwritten")])
def test_fault_in_one_field_is_found_and_named(driver, bundle, bug, kind):
    driver.on_launch(lambda launch: advance(driver, launch))
    found, message = findings(bundle, f"advance[BUG={bug}]")["n=40"]
    assert found == kind and "40 of the 40 elements of 'moved.mass'" in message


def test_pair_of_floats_in_the_wrong_order_is_found(driver, bundle):
    def unswapped(launch):
        swap_and_scale(driver, launch)
        x, swapped = (driver.memory(launch.pointer(position), (launch.scalar(4, "i4"),), "u1") for position in (0, 2))
        swapped[:] = x

    driver.on_launch(unswapped)
    assert findings(bundle, "swap_and_scale")["n=40"][0] == "wrong"
