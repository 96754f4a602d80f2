"""`rtcbuild tune` on the stand-in driver, and what builds and launches make of its file."""

import json
import os
import shutil
import signal
import subprocess
import time

import psutil
import pytest
import yaml

import rtcbuild
from tests.checking.planted import PLAYED, assert_tuned, copy_project, edit, play, stand_in_environment
from tests.support.projects import Project, succeeded

FILE = "kernels.tuning.yaml"


def read(project):
    return yaml.safe_load((project.root / FILE).read_text(encoding="utf-8"))


def shapes(project):
    return [winner["shape"]["n"] for winner in read(project)["gpus"][0]["results"][0]["winners"]]


@pytest.fixture(scope="module")
def first_run(stand_in_library, tmp_path_factory):
    project = copy_project(tmp_path_factory.mktemp("tuned"))
    return project, play(stand_in_library, project, "tune", "--kernel", "paced", "-j1")


@pytest.fixture
def project(first_run, tmp_path):
    """A copy of the tuned project."""
    return Project(shutil.copytree(first_run[0].root, tmp_path / "copy"))


@pytest.fixture
def tune(stand_in_library, project):
    return lambda *args, **env: play(stand_in_library, project, "tune", "--kernel", "paced", "-j1", *args, **env)


@pytest.fixture(scope="module")
def pruned(first_run, tmp_path_factory):
    return first_run[0].build(prune=True, output=tmp_path_factory.mktemp("pruned") / "pruned.rtcb")


def test_the_fastest_sound_variant_wins_each_range(first_run):
    project, process = first_run
    assert_tuned(process, read(project))
    assert "2 shapes measured, 0 up to date, 0 failed" in process.stdout


def test_each_timed_launch_follows_a_flush_of_the_cache(first_run):
    lines = (first_run[0].root / "driver.jsonl").read_text(encoding="utf-8").splitlines()
    entries = [entry for entry in map(json.loads, lines) if entry["kind"] in ("memset", "record", "launch")]
    timed = [at for at, entry in enumerate(entries) if entry["kind"] == "memset"]
    assert len(timed) >= 2 * 3 * 5
    for at in timed:
        assert entries[at]["size"] >= 100 << 20
        assert [entry["kind"] for entry in entries[at + 1 : at + 3]] == ["record", "launch"]


def test_a_launch_takes_the_winner_for_its_size_from_a_pruned_bundle(pruned, driver):
    ops = rtcbuild.load(pruned)
    assert {image.axes["WAY"] for image in ops.images("paced")} == {"for_small", "for_large"}
    for n, way in [(1, 2), (1000, 2), (1001, 3), (500_000, 3)]:
        ops.paced(rtcbuild.DeviceArray((n,), "float32"))
        assert driver.last.scalar(3, "int32") == way


def test_a_second_run_measures_nothing(project, tune):
    before = (project.root / FILE).read_bytes()
    edit(project, "kernels.cu", "// Both kernels", "// The two kernels")
    assert "0 shapes measured, 2 up to date" in succeeded(tune())
    assert (project.root / FILE).read_bytes() == before


def test_changed_shapes_are_measured_and_dropped(project, tune):
    edit(project, "kernels.yaml", "{n: 10000}", "{n: 40000}")
    assert "1 shape measured, 1 up to date" in succeeded(tune())
    assert shapes(project) == [100, 40000]
    assert read(project)["gpus"][0]["results"][0]["winners"][0]["up_to"] == {"n": 2000}


def test_stale_results_are_reported_prune_nothing_and_are_renewed(project, tune):
    edit(project, "kernels.cu", "? 300", "? 400")
    process = project.cli("build", "--prune")
    assert f"warning: {FILE}:" in process.stderr and "is stale" in process.stderr
    assert len(rtcbuild.load(succeeded(process).strip()).images("paced")) == 10
    assert "2 shapes measured, 0 up to date" in succeeded(tune())
    assert "stale" not in project.cli("build").stderr


def test_other_gpus_results_stay_and_those_of_a_removed_kernel_go(project, tune):
    tuning = read(project)
    (ours,) = tuning["gpus"]
    other = {**ours, "name": "Another GPU"}
    ours = {**ours, "results": [*ours["results"], {**ours["results"][0], "kernel": "removed"}]}
    project.write(FILE, json.dumps({**tuning, "gpus": [other, ours]}))
    succeeded(tune())
    assert read(project)["gpus"] == [other, *tuning["gpus"]]


def test_a_shape_that_no_variant_passes_fails_the_run(project, tune):
    (project.root / FILE).unlink()
    project.write("reference.py", "def double(x):\n    return 3 * x\n")
    process = tune()
    assert process.returncode == 1 and "FAILED: no variant ran it and passed its checks" in process.stdout
    assert not (project.root / FILE).exists()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_keeps_its_winners_leaves_no_worker_and_resumes(stand_in_library, project, tune, how):
    for name in (FILE, "driver.jsonl"):
        (project.root / name).unlink()
    edit(project, "kernels.yaml", ", faults: 4", "")
    environment = {**os.environ, **stand_in_environment(stand_in_library, project), "PLAYED_STALL_AT": "100"}
    command = [*PLAYED, "tune", "--kernel", "paced", "-j1"]
    with subprocess.Popen(
        command, cwd=project.root, env=environment, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        stalled = project.root / "stalled"
        while process.poll() is None and not (stalled.exists() and stalled.read_text()):
            time.sleep(0.05)
        worker = psutil.Process(int(stalled.read_text()))
        if how == signal.SIGINT:
            os.killpg(process.pid, how)  # As a terminal does.
        else:
            process.kill()
        errors = process.communicate(timeout=30)[1]  # The worker holds this pipe open too.
    assert "Traceback" not in errors
    assert shapes(project) == [10000]
    assert "1 shape measured, 1 up to date" in succeeded(tune())
    assert shapes(project) == [100, 10000]
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE
