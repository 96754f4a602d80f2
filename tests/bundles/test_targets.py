"""Targets are read as people write them, and run where NVIDIA's compatibility rules say."""

import re

import pytest

from rtcbuild.binaries.targets import refusal
from rtcbuild.bundles.coverage import gpu_for
from rtcbuild.bundles.lookup import usable
from rtcbuild.runtime.targets import Target, parse_capability, parse_targets
from tests.bundles.samples import image
from tests.support.projects import REPOSITORY

GPUS = "7.0 7.2 7.5 8.0 8.6 8.7 8.8 8.9 9.0 10.0 10.1 10.3 10.7 11.0 12.0 12.1 13.0 gfx90a gfx942"


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("sm_86", "sm_86"),
        ("86", "sm_86"),
        ("8.6", "sm_86"),
        ("sm86", "sm_86"),
        (" SM_90A ", "sm_90a"),
        ("9.0a", "sm_90a"),
        ("100", "sm_100"),
        ("10.0f", "sm_100f"),
        ("12.1", "sm_121"),
        ("compute_80", "compute_80"),
        ("8.0+PTX", "sm_80 compute_80"),
        ("9.0a + ptx", "sm_90a compute_90a"),
        ("7.5;8.0 8.6+PTX, 8.0", "sm_75 sm_80 sm_86 compute_86"),
        ("GFX942,gfx90a gfx1100", "gfx942 gfx90a gfx1100"),
    ],
)
def test_targets_are_read_as_people_write_them(text, names):
    assert [target.name for target in parse_targets(text)] == names.split()


@pytest.mark.parametrize("text", ["8", "sm_", "sm_90b", "8.10", "1000", "ampere", "gfx9", "gfx942+PTX", "\u0668\u0660"])
def test_what_is_not_a_target_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match="is not a target; write one like sm_80"):
        parse_targets(text)


def test_a_capability_has_several_spellings():
    assert {parse_capability(given) for given in [(9, 0), [9, 0], "9.0", 9.0, 90, "sm_90", "sm_90a"]} == {(9, 0)}
    assert parse_capability("gfx942") == "gfx942"


@pytest.mark.parametrize("given", [None, "", (9,), (9, 0, 0), (8, 10), (-1, 0), ("9", "0"), (True, 0), "8.0 9.0"])
def test_what_is_not_a_capability_is_refused(given):
    with pytest.raises(ValueError, match="is not a capability"):
        parse_capability(given)


@pytest.mark.parametrize(
    ("target", "gpus"),
    [
        ("sm_70", "7.0 7.5"),
        ("sm_72", "7.2"),
        ("sm_80", "8.0 8.6 8.9"),
        ("sm_86", "8.6 8.9"),
        ("sm_87", "8.7"),
        ("sm_88", "8.8"),
        ("sm_90", "9.0"),
        ("sm_90a", "9.0"),
        ("sm_100", "10.0 10.3 10.7"),
        ("sm_100a", "10.0"),
        ("sm_100f", "10.0 10.3 10.7"),
        ("sm_103f", "10.3 10.7"),
        ("sm_101", "10.1 11.0"),
        ("sm_110", "10.1 11.0"),
        ("sm_120f", "12.0 12.1"),
        ("sm_121", "12.1"),
        ("compute_86", "8.6 8.7 8.8 8.9 9.0 10.0 10.1 10.3 10.7 11.0 12.0 12.1 13.0"),
        ("compute_90a", "9.0"),
        ("compute_100a", "10.0"),
        ("compute_100f", "10.0 10.3 10.7"),
        ("compute_120", "12.0 12.1 13.0"),
        ("compute_120f", "12.0 12.1"),
        ("gfx942", "gfx942"),
    ],
)
def test_each_target_runs_on_exactly_these_gpus(target, gpus):
    assert [gpu for gpu in GPUS.split() if refusal(Target(target), parse_capability(gpu)) is None] == gpus.split()


def test_the_best_image_is_an_exact_cubin_then_the_highest_cubin_then_the_highest_ptx():
    best_first = ["sm_103a", "sm_103", "sm_100f", "sm_100", "compute_103a", "compute_100f", "compute_90", "compute_80"]
    images = [image("k", {}, target) for target in sorted([*best_first, "sm_90", "sm_100a", "compute_120"])]
    assert [one.target for one in usable(images, (10, 3), None)] == best_first


def test_the_manual_s_table_of_gpus_is_true():
    page = (REPOSITORY / "docs/targets.md").read_text(encoding="utf-8")
    rows = re.findall(r"(?m)^\| (.*) \| (\d+\.\d) \| (.*) \| ?(.*?) \|$", page)
    images = [image("k", {}, target) for target in set(re.findall(r"sm_\d+[af]?", str(rows)))]
    assert len(rows) == 12
    for name, capability, cubins, first in rows:
        gpu = gpu_for(parse_capability(capability))
        assert (gpu.name, gpu.first_driver) == (name, parse_capability(first) if first else (0, 0))
        assert [one.target for one in usable(images, gpu.capability, None)] == re.findall(r"`(\w+)`", cubins)


def test_a_driver_gets_the_newest_build_that_it_can_load():
    images = [image("k", {}, "compute_80", min_driver=needed) for needed in [(12, 9), (13, 0), (12, 4)]]
    found = {driver: [i.min_driver for i in usable(images, (9, 0), driver)] for driver in [(12, 3), (12, 9), (13, 1)]}
    assert found == {(12, 3): [], (12, 9): [(12, 9), (12, 4)], (13, 1): [(13, 0), (12, 9), (12, 4)]}
