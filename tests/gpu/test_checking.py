"""`rtcbuild test` finds planted bugs of each kind in real kernels, and `rtcbuild tune` finds the fastest variants."""

import pytest
import yaml

import rtcbuild
from tests.checking.planted import FINDINGS, assert_found, assert_tuned, copy_project

TARGETS = ("--arch", "native compute_75")


@pytest.fixture(scope="module")
def junit(tmp_path_factory):
    project = copy_project(tmp_path_factory.mktemp("planted"))
    process = project.cli("test", "--kernel", "buggy", *TARGETS, "--timeout", "5", "--junit", "report.xml")
    assert process.returncode == 1 and "4 images passed, 18 failed" in process.stdout, process.stdout + process.stderr
    return project.root / "report.xml"


@pytest.mark.parametrize("bug", FINDINGS)
def test_a_planted_bug_is_found_and_named(junit, bug):
    assert_found(junit, bug)


def test_tuning_chooses_the_fastest_sound_variant_and_a_launch_takes_it(tmp_path):
    project = copy_project(tmp_path)
    process = project.cli("tune", "--kernel", "paced", *TARGETS)
    assert process.returncode == 0, process.stderr
    tuning = yaml.safe_load((project.root / "kernels.tuning.yaml").read_text(encoding="utf-8"))
    assert_tuned(process, tuning)
    with rtcbuild.load(project.build(arch="native", prune=True)) as ops:
        for n, way in [(500, "for_small"), (5000, "for_large")]:
            assert ops.paced.explain(rtcbuild.DeviceArray((n,), "float32")).axes["WAY"] == way
