"""Builds and installs the example app, with no network. The GPU tests use this too."""

import shutil
import sys
import venv
from pathlib import Path

import numpy

import rtcbuild
from tests.support.projects import EXAMPLES, run, succeeded

# As on a user's machine: no checkout, no home, and no program to find.
BARE = {"PYTHONPATH": None, "PATH": "", "HOME": "/nonexistent", "XDG_CACHE_HOME": None, "RTCBUILD_CACHE_DIR": None}


def copy_app(folder):
    ignored = shutil.ignore_patterns("build", "dist", "ops.*", "*.egg-info")
    return Path(shutil.copytree(EXAMPLES / "07_wheel", folder / "an app", ignore=ignored))


def package(app, *flags, **options):
    """Run the usual front end. With no flag it makes the sdist, and the wheel from that."""
    return run(sys.executable, "-m", "build", "--no-isolation", "--skip-dependency-check", *flags, app, **options)


def build_wheel(app):
    succeeded(package(app))
    (wheel,) = app.glob("dist/*.whl")
    return wheel


def install(wheel, folder):
    """Return the Python of a new, read-only environment that has only the wheel, rtcbuild and NumPy."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    succeeded(run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", packages, wheel))
    shutil.copytree(Path(rtcbuild.__file__).parent, packages / "rtcbuild", ignore=shutil.ignore_patterns("__pycache__"))
    for part in Path(numpy.__file__).parents[1].glob("numpy*"):
        (packages / part.name).symlink_to(part)
    for path in [packages, *packages.glob("gated/**/*"), packages / "gated"]:
        path.chmod(path.stat().st_mode & ~0o222)
    return folder / "bin/python"
