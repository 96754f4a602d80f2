"""`rtcbuild build` and `rtcbuild init`, as a user runs them."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

import rtcbuild
from rtcbuild.cli.main import main
from rtcbuild.spec import SCHEMA
from tests.builder.samples import counting, storing
from tests.support.projects import run, succeeded


def test_json_is_all_that_goes_to_standard_output(tmp_path, cache_dir, capsys, build):
    build(storing(tmp_path, "{{ N }}", keys=counting(1)))
    project = storing(tmp_path, "{{ N }}", keys=counting(3))
    assert main(["build", str(project.spec), "--json", "--explain"]) == 0
    printed = capsys.readouterr()
    bundle = str(tmp_path / "build/kernels.rtcb")
    assert json.loads(printed.out) == {"bundle": bundle, "images": 3, "compiled": 2, "cached": 1}
    assert "k[N=7003] for compute_80: not in the cache" in printed.err
    assert "3 images from NVRTC" in printed.err


def test_a_build_works_with_its_other_streams_closed(tmp_path, cache_dir):
    command = [sys.executable, "-m", "rtcbuild", "build", "--json", storing(tmp_path).spec]
    assert json.loads(succeeded(run("sh", "-c", 'exec "$@" <&- 2>&-', "sh", *command)))["compiled"] == 1


def test_flags_reach_the_build(tmp_path, capsys, monkeypatch):
    project = storing(tmp_path / "project", "{{ N }}", keys=counting(2))
    monkeypatch.chdir(tmp_path)
    flags = "-q -o out/k.rtcb --kernel k* --arch 8.6+PTX --arch sm_90 --cache-dir c --keep kept --lineinfo -j 1"
    assert main(["build", str(project.spec), *flags.split(), "--compiler", "NVRTC"]) == 0
    assert tuple(capsys.readouterr()) == ("out/k.rtcb\n", "")
    images = rtcbuild.load("out/k.rtcb").images()
    assert {image.target for image in images} == {"sm_86", "compute_86", "sm_90"}
    assert all(b".debug_line" in image.code for image in images if image.kind == "cubin")
    assert (tmp_path / "c").is_dir() and len(list((tmp_path / "kept").iterdir())) == 12


@pytest.mark.parametrize(
    ("changes", "flags", "status", "message"),
    [
        ({"keys": "dtype: [float32]"}, [], 2, "kernels.yaml:4: unknown key 'dtype'"),
        ({"value": "{{ absent }}"}, [], 2, "k.cu.j2:1: 'absent' is undefined"),
        ({}, ["--shard", "3/2"], 2, "--shard is 3/2"),
        ({}, ["--shard", "half"], 2, "'half' is not a part"),
        ({"value": "mistake"}, [], 1, 'k.cu.j2:1: error: identifier "mistake" is undefined'),
        ({}, ["-o", "kernels.yaml/x.rtcb"], 1, "cannot write kernels.yaml/x.rtcb"),
    ],
)
def test_a_failure_has_its_status_and_message(tmp_path, capsys, monkeypatch, changes, flags, status, message):
    monkeypatch.chdir(storing(tmp_path, **changes).root)
    assert main(["build", *flags]) == status
    printed = capsys.readouterr()
    assert message in printed.err
    assert printed.out == ""


def test_a_terminal_gets_a_progress_bar(tmp_path, cache_dir):
    project = storing(tmp_path, "{{ N }}", keys=counting(3))
    ours, theirs = pty.openpty()
    command, environment = [sys.executable, "-m", "rtcbuild", "build"], {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, cwd=project.root, env=environment, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # A terminal's end is an error.
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)
    assert process.returncode == 0
    assert b"Compiling with NVRTC" in shown and b"3/3" in shown


def test_init_writes_a_project_that_builds_and_points_to_the_schema(tmp_path, capsys):
    folder = tmp_path / "new project"
    assert main(["init", str(folder)]) == 0
    assert main(["build", str(folder / "kernels.yaml")]) == 0
    assert "warning" not in capsys.readouterr().err
    assert rtcbuild.load(folder / "build/ops.rtcb").lookup("add", "8.6", T="float16").target == "sm_80"
    pointer = (folder / "kernels.yaml").read_text().splitlines()[0].removeprefix("# yaml-language-server: $schema=")
    assert (folder / pointer).read_text() == SCHEMA.read_text()


def test_the_example_that_init_writes_launches(tmp_path, driver):
    assert main(["init", str(tmp_path)]) == 0
    rtcbuild.build(tmp_path / "kernels.yaml", arch="sm_90")
    succeeded(run(sys.executable, tmp_path / "example.py"))
    assert (driver.last.symbol, driver.last.scalar(3, "float32")) == ("add_T_float32", 2)


def test_init_replaces_nothing(tmp_path, capsys):
    (tmp_path / "example.py").write_text("mine")
    assert main(["init", str(tmp_path)]) == 1
    assert "example.py" in capsys.readouterr().err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("example.py", "mine")]


def test_a_warning_that_quotes_the_source_cannot_steer_the_terminal(tmp_path, cache_dir):
    done = storing(tmp_path, head="__device__ void f() { int idle; }  // \x1b[2J\n").cli("build")
    assert "warning: k.cu.j2:1" in done.stderr
    assert "// \\x1b[2J" in done.stderr
