"""What `rtcbuild test` and `rtcbuild tune` must make of project/, on a GPU and on the stand-in alike."""

import re
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

from tests.support.projects import Project, run

# For each bug: the kind of failure in the cubin and in the PTX, and a part of the first message.
FINDINGS = {
    "none": (None, None, ""),
    "faults": ("fault", "fault", "at n=1024: "),
    "hangs": ("timeout", None, "still running after"),
    "one_wrong_element": ("wrong", "wrong", "1 of the 1,024 elements of 'y' wrong (rtol 2e-05, atol 2"),
    "skips_odd_tail": ("unwritten", "unwritten", "at n=1: 1 of the 1 elements of 'y' never written; the first is y[0]"),
    "writes_past_end": ("out of bounds", "out of bounds", "1 element written outside 'y'; the first is 1 past its"),
    "writes_before_start": ("out of bounds", "out of bounds", "the first is 1 before its start"),
    "reads_past_end": ("wrong", "wrong", "y[1023] is nan"),
    "changes_input": ("changed input", "changed input", "'x' is an input, but has 1,024 elements changed"),
    "assumes_alignment": ("fault", "fault", "at n=1024, x misaligned: "),
    "wrong_as_ptx": (None, "wrong", "1,024 of the 1,024 elements"),
}
PLAYED = (sys.executable, "-m", "tests.checking.played")


def copy_project(folder):
    return Project(shutil.copytree(Path(__file__).with_name("project"), folder / "project"))


def edit(project, name, old, new):
    text = (project.root / name).read_text(encoding="utf-8")
    assert old in text
    project.write(name, text.replace(old, new).encode())


def keep_bugs(project, bugs):
    text = project.spec.read_text(encoding="utf-8")
    project.write("kernels.yaml", re.sub(r"BUG:\n(?: {8}.*\n)+", f"BUG: {{{bugs}}}\n", text))


def stand_in_environment(library, project):
    return {"RTCBUILD_DRIVER": str(library), "STAND_IN_LOG": str(project.root / "driver.jsonl")}


def play(library, project, *args, **env):
    return run(*PLAYED, *args, cwd=project.root, env={**stand_in_environment(library, project), **env})


def assert_found(junit, bug):
    cases = [case for case in ElementTree.parse(junit).iter("testcase") if f"[BUG={bug}]" in case.get("name")]
    failures = [case.find("failure") for case in cases]
    *kinds, message = FINDINGS[bug]
    assert [re.search(r" for (\w+)_", case.get("name"))[1] for case in cases] == ["sm", "compute"]
    assert [None if failure is None else failure.get("type") for failure in failures] == kinds
    assert all(message in failure.get("message") for failure in failures if failure is not None)
    assert all(case.find("skipped") is None for case in cases)


def assert_tuned(process, tuning):
    """`tuning` is the tuning file as plain YAML."""
    assert process.returncode == 0, process.stderr
    assert "dropped paced[WAY=wrong_when_odd]: wrong at n=1:" in process.stderr
    assert "dropped paced[WAY=faults]: fault at" in process.stderr
    (gpu,) = tuning["gpus"]
    (result,) = gpu["results"]
    assert [(winner["choice"], winner.get("up_to"), winner["shape"]) for winner in result["winners"]] == [
        ({"WAY": "for_small"}, {"n": 1000}, {"n": 100}),
        ({"WAY": "for_large"}, None, {"n": 10000}),
    ]
