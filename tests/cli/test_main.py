"""The command line's entry: help, mistakes and exit statuses."""

import os
import subprocess
import sys

import pytest

import rtcbuild
from rtcbuild.cli import inspect
from rtcbuild.cli.main import SUMMARIES, command_parser
from tests.bundles.samples import kernel, run, write
from tests.support.projects import run_cli, succeeded


def test_version():
    assert succeeded(run_cli("--version")) == f"rtcbuild {rtcbuild.__version__}\n"


def test_a_python_without_lzma_is_told_so(tmp_path):
    script = "import sys; sys.modules['_lzma'] = None; from rtcbuild.cli.main import main; sys.exit(main())"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", script, "verify", str(tmp_path / "ops.rtcb")]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("error: bundles are compressed with xz, and this Python was built without its lzma")


def test_a_missing_spec_gets_the_next_step(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "`rtcbuild init`" in run(capsys, "render")[2]
    (tmp_path / "kernels.yml").touch()
    assert run(capsys, "render") == (2, "", "error: kernels.yaml: there is no such file; did you mean kernels.yml?\n")


def test_help_lists_every_command_and_is_an_error_when_not_asked_for(capsys):
    status, out, err = run(capsys, "--help")
    assert (status, err) == (0, "")
    assert all(f"\n  {name} " in out for name in SUMMARIES)
    assert run(capsys) == (2, "", out)


@pytest.mark.parametrize("name", SUMMARIES)
def test_each_command_explains_each_of_its_flags(capsys, name):
    status, out, err = run(capsys, name, "--help")
    assert (status, err) == (0, "")
    assert out.startswith(f"usage: rtcbuild {name}")
    assert run(capsys, "help", name)[1] == out
    assert [action.dest for action in command_parser(name)[1]._actions if not action.help] == []


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["biuld"], "unknown command 'biuld'; did you mean 'build'?"),
        (["--verison"], "did you mean '--version'?"),
        (["xyzzy"], "`rtcbuild --help` lists the commands"),
        (["kernels.yaml"], "did you mean `rtcbuild build kernels.yaml`?"),
        (["ops.rtcb"], "did you mean `rtcbuild inspect ops.rtcb`?"),
        (["inspect"], "required: BUNDLE"),
        (["inspect", "a", "--js"], "unrecognized arguments: --js"),
        (["inspect", "a", "--require", "hopper"], "write one like 8.6,9.0,gfx942"),
        (["inspect", "a", "--driver", "550.54"], "is not a CUDA version like 12.4"),
        (["extract", "a", "--arch", "ampere"], "is not a target"),
        (["diff", "a", "b", "--fail-on", "speed"], "'speed' is not one of registers"),
        (["diff", "a", "b", "--fail-on", "gpus:2"], "gpus takes no allowance"),
        (["diff", "a", "b", "--fail-on", "occupancy:10"], "write an allowance like 0.1, or 10%"),
        (["merge", "a", "b"], "required: -o/--output"),
    ],
)
def test_a_bad_command_line_gives_status_2_and_advice(capsys, argv, message):
    status, out, err = run(capsys, *argv)
    assert (status, out) == (2, "")
    assert message in err


@pytest.mark.parametrize("command", ["inspect BAD", "verify BAD", "extract BAD", "diff BAD BAD", "merge BAD -o out"])
@pytest.mark.parametrize("content", [None, b"", b"\x89RTCB\r\n\x1a\1\0\0\0" + bytes(50)], ids=["no", "empty", "bad"])
def test_a_bad_bundle_gives_status_1_one_line_and_no_files(capsys, tmp_path, monkeypatch, command, content):
    monkeypatch.chdir(tmp_path)
    if content is not None:
        (tmp_path / "BAD").write_bytes(content)
    status, out, err = run(capsys, *command.split())
    assert (status, out) == (1, "")
    assert err.startswith("error: BAD")
    assert err.count("\n") == 1
    assert set(os.listdir()) <= {"BAD"}


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (rtcbuild.SpecError("k.yaml:3: \x1b[2Jbad\n\tmore"), 2, "error: k.yaml:3: \\x1b[2Jbad\n\tmore\n"),
        (rtcbuild.CompileError("failed"), 1, "error: failed\n"),
        (PermissionError(13, "Permission denied", "out"), 1, "error: out: Permission denied\n"),
        (MemoryError(), 1, "error: out of memory\n"),
        (KeyboardInterrupt(), 130, "interrupted\n"),
    ],
)
def test_each_kind_of_failure_has_its_status(capsys, monkeypatch, error, status, message):
    def fail(_):
        raise error

    monkeypatch.setattr(inspect, "run", fail)
    assert run(capsys, "inspect", "a") == (status, "", message)


def test_output_that_cannot_be_written_gives_no_traceback(tmp_path):
    command = [sys.executable, "-m", "rtcbuild", "inspect", write(tmp_path / "ops.rtcb")]
    unread, pipe = os.pipe()
    os.close(unread)
    with open(pipe, "wb") as closed, open("/dev/full", "wb") as full:
        ends = [subprocess.run(command, stdout=out, stderr=subprocess.PIPE, check=False) for out in (closed, full)]
    assert [(end.returncode, end.stderr) for end in ends] == [(141, b""), (1, b"error: No space left on device\n")]


def test_names_in_other_scripts_print_on_an_ascii_terminal(tmp_path):
    path = write(tmp_path / "ops.rtcb", kernel(), name="\u6838")
    assert succeeded(run_cli("inspect", path, env={"PYTHONIOENCODING": "ascii"})).startswith("\\u6838: 1 kernel")
