"""Writes small projects to disk, builds them, and runs the command line and scripts as a user would."""

import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import rtcbuild

REPOSITORY = Path(__file__).resolve().parents[2]
EXAMPLES = REPOSITORY / "examples"


def run(*command, cwd=None, env=None, timeout=600):
    """Run a command and capture its text. `env` adds to the environment; a None there removes a variable."""
    merged = {name: str(value) for name, value in {**os.environ, **(env or {})}.items() if value is not None}
    return subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=merged,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=timeout,
        check=False,
    )


def succeeded(process):
    """Return a finished process's standard output, or fail with all that it printed."""
    assert process.returncode == 0, f"exit status {process.returncode}\n{process.stdout}{process.stderr}"
    return process.stdout


def run_cli(*args, **options):
    """Run `rtcbuild ARGS` in a new process."""
    return run(sys.executable, "-m", "rtcbuild", *args, **options)


def run_python(code, *args, **options):
    """Run indented source in a new interpreter, and return what it printed. It must succeed."""
    return succeeded(run(sys.executable, "-c", textwrap.dedent(code), *args, **options))


@dataclass(frozen=True)
class Project:
    """A folder with a kernels.yaml."""

    root: Path

    @property
    def spec(self):
        return self.root / "kernels.yaml"

    def write(self, name, content):
        """Write bytes as they are, or text less its indentation and its leading newline."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).removeprefix("\n").encode()
        path.write_bytes(content)
        return path

    def build(self, **options):
        """Build in this process, and return the bundle's path."""
        return rtcbuild.build(self.spec, **options)

    def cli(self, *args, **options):
        """Run `rtcbuild ARGS` in the project's folder."""
        return run_cli(*args, cwd=self.root, **options)


def make_project(root, spec, files=None):
    """Write `spec` as kernels.yaml, and `files` by their relative names."""
    project = Project(Path(root))
    for name, content in {"kernels.yaml": spec, **(files or {})}.items():
        project.write(name, content)
    return project
