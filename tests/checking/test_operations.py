"""`rtcbuild test` and `rtcbuild tune` take an operation as one kernel, and watch its scratch."""

import shutil
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

import rtcbuild
from tests.checking.planted import edit, play
from tests.support.projects import Project

FINDINGS = {
    "past_the_end": "1 element written by doubling outside the scratch 'work'; the first is 1 past its last",
    "before_the_start": "1 element written by doubling outside the scratch 'work'; the first is 1 before its start",
    "leaves_a_gap": "nothing wrote 1 element of the scratch 'work'",
    "reads_too_far": "y[999]",
}


def copy_project(folder):
    return Project(shutil.copytree(Path(__file__).with_name("steps"), folder / "steps"))


def assert_finds_the_bugs(command, project, *flags):
    process = command("test", "--kernel", "twice", "--junit", "report.xml", *flags)
    assert "2 images passed, 8 failed, 0 skipped" in process.stdout, process.stdout + process.stderr
    assert "has no 'test'" not in process.stdout
    cases = list(ElementTree.parse(project.root / "report.xml").iter("testcase"))
    for bug, message in FINDINGS.items():
        failures = [case.find("failure").get("message") for case in cases if f"BUG={bug}" in case.get("name")]
        assert [message in failure for failure in failures] == [True, True], failures


@pytest.fixture
def project(tmp_path):
    return copy_project(tmp_path)


def test_mistakes_in_scratch_are_found_and_laid_to_their_step(stand_in_library, project):
    assert_finds_the_bugs(partial(play, stand_in_library, project), project)


def test_tuning_chooses_among_an_operations_variants_until_a_step_changes(stand_in_library, project):
    process = play(stand_in_library, project, "tune", "--kernel", "tuned", "-j1")
    assert process.returncode == 0, process.stderr
    ((result,),) = [
        gpu["results"] for gpu in yaml.safe_load(project.spec.with_suffix(".tuning.yaml").read_text())["gpus"]
    ]
    assert (result["kernel"], result["winners"][0]["choice"]) == ("tuned", {"COPIES": 1, "BLOCK": 64})
    ops = rtcbuild.load(project.build(arch="sm_90", prune=True))
    assert [rule["choice"]["COPIES"] for rule in ops.tuned._call.record.tuning] == [1]
    assert "stale" not in project.cli("build", "--arch", "sm_90").stderr
    edit(project, "kernels.cu", "2 * x[i]", "x[i] + x[i]")
    assert "stale" in project.cli("build", "--arch", "sm_90").stderr
