"""An app's wheel, sdist and editable install, with each back end."""

import re
import sys
import tarfile
import zipfile

import pytest

import rtcbuild
from rtcbuild.wheels.project import read_project
from tests.shipping.apps import BARE, build_wheel, copy_app, install, package
from tests.support.needs import need_module
from tests.support.projects import REPOSITORY, make_project, run, run_python, succeeded

BACK_ENDS = {"setuptools": "setuptools.build_meta", "hatchling": "hatchling.build"}
USE = """
import importlib.util, numpy, gated
assert not any(map(importlib.util.find_spec, ["nvidia", "yaml", "jinja2", "torch"]))
print(gated.swiglu(numpy.ones((3, 8), "float32")).shape)
"""


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def app_for(back_end, folder):
    """Return the example for that back end, with one target so that it builds quickly."""
    need_module(back_end)
    app = copy_app(folder)
    spec, settings = app / "kernels.yaml", app / "pyproject.toml"
    spec.write_text(re.sub(r"archs: .*", "archs: [sm_90]", spec.read_text()))
    if back_end == "hatchling":
        edit(settings, BACK_ENDS["setuptools"], BACK_ENDS["hatchling"])
        edit(settings, '[tool.setuptools.cmdclass]\nbuild = "rtcbuild.wheels.setuptools.Build"', "")
        edit(settings, "[tool.rtcbuild]", "[tool.hatch.build.hooks.rtcbuild]")
    return app


@pytest.fixture(scope="session")
def plugged_in(tmp_path_factory):
    """Gives subprocesses the entry point of pyproject.toml, which a checkout that is not installed lacks."""
    (target,) = re.findall(r'entry-points\.hatch\]\nrtcbuild = "(.*)"', (REPOSITORY / "pyproject.toml").read_text())
    metadata = tmp_path_factory.mktemp("plug-in") / "rtcbuild-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: rtcbuild\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text(f"[hatch]\nrtcbuild = {target}\n")
    return {"PYTHONPATH": f"{REPOSITORY / 'src'}:{metadata.parent}"}


@pytest.fixture(scope="session")
def example_wheel(tmp_path_factory):
    return build_wheel(copy_app(tmp_path_factory.mktemp("example")))


@pytest.fixture(scope="session")
def hatchling_wheel(tmp_path_factory, plugged_in):
    app = app_for("hatchling", tmp_path_factory.mktemp("hatchling"))
    (app / ".gitignore").write_text("ops.*\n*.cuh\n")  # Hatchling leaves out what git ignores.
    succeeded(package(app, env=plugged_in))
    return next(app.glob("dist/*.whl"))


@pytest.mark.parametrize("which", ["example_wheel", "hatchling_wheel"])
def test_wheel_is_pure_and_needs_plain_rtcbuild_and_the_sdist_has_sources(which, request):
    wheel = request.getfixturevalue(which)
    assert wheel.name == "gated-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel) as archive:
        names = sorted(name.removeprefix("gated/") for name in archive.namelist() if ".dist-info/" not in name)
        assert re.findall("Requires-Dist: (.*)", archive.read("gated-1.0.dist-info/METADATA").decode()) == ["rtcbuild"]
        assert list(rtcbuild.load(archive.read("gated/ops.rtcb"))) == ["swiglu", "swiglu_backward"]
    assert names == ["__init__.py", "__main__.py", "ops.py", "ops.rtcb", "py.typed", "torch.py"]
    with tarfile.open(wheel.with_name("gated-1.0.tar.gz")) as sdist:
        assert "gated-1.0/cuda/sigmoid.cuh" in sdist.getnames()
        assert [name for name in sdist.getnames() if name.endswith(".rtcb")] == []


def test_installed_app_launches_from_a_read_only_folder_with_no_compiler(example_wheel, driver, tmp_path):
    python = install(example_wheel, tmp_path / "env")

    def stamps():  # Permissions do not bind root, so this looks for writes too.
        return {path: path.lstat().st_mtime_ns for path in tmp_path.rglob("*")}

    before = stamps()
    assert succeeded(run(python, "-B", "-c", USE, cwd=tmp_path, env={**BARE, "TMPDIR": tmp_path})) == "(3, 4)\n"
    assert (driver.last.target, driver.last.scalar(2, "int32")) == ("sm_90", 4)
    assert stamps() == before


def test_app_imports_from_its_zipped_wheel(example_wheel):
    code = "import sys; sys.path.insert(0, sys.argv[1]); import gated; print(gated.swiglu.name)"
    assert run_python(code, example_wheel) == "swiglu\n"


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_editable_install_builds_in_place_and_a_later_wheel_is_fresh(back_end, plugged_in, tmp_path):
    app, site = app_for(back_end, tmp_path), tmp_path / "site"
    flags = ["--no-deps", "--no-index", "--no-build-isolation", "--target", site]
    succeeded(run(sys.executable, "-m", "pip", "install", *flags, "--editable", app, env=plugged_in))
    code = "import site, sys; site.addsitedir(sys.argv[1]); import gated; print(gated.ops.__file__)"
    assert run_python(code, site) == f"{app}/src/gated/ops.py\n"
    assert list(site.rglob("ops.*")) == []

    edit(app / "kernels.yaml", "dy", "gradient")
    succeeded(package(app, "--wheel", env=plugged_in))
    with zipfile.ZipFile(next(app.glob("dist/*.whl"))) as archive:
        assert archive.namelist().count("gated/ops.py") == 1
        assert b"gradient: " in archive.read("gated/ops.py")


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("cuda/sigmoid.cuh", "expf", "expff", "sigmoid.cuh:3"),
        ("pyproject.toml", "src/gated/ops.rtcb", "cuda/ops.rtcb", "cuda/ops.rtcb is not in a package"),
    ],
    ids=["source", "place"],
)
def test_mistake_fails_the_build_without_a_traceback(back_end, file, old, new, words, plugged_in, tmp_path):
    app = app_for(back_end, tmp_path)
    edit(app / file, old, new)
    code = f"import {BACK_ENDS[back_end]} as back_end; back_end.build_wheel('dist')"
    failed = run(sys.executable, "-c", code, cwd=app, env=plugged_in)
    assert (failed.returncode, words in failed.stderr, "Traceback" in failed.stderr) == (1, True, False), failed.stderr


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "must say where"),
        ({"bundel": "a.rtcb"}, "did you mean 'bundle'"),
        ({"bundle": "app"}, "write it like bundle ="),
        ({"bundle": "a.rtcb", "python": True}, "write it like python ="),
        ({"bundle": "../a.rtcb"}, "not in a folder of the project"),
        ({"bundle": "missing/a.rtcb"}, "not in a folder of the project"),
    ],
)
def test_bad_setting_is_refused(settings, words, tmp_path):
    with pytest.raises(rtcbuild.SpecError, match=rf"pyproject.toml: \[tool.rtcbuild\].*{words}"):
        read_project(str(tmp_path), "tool.rtcbuild", settings)


def test_sdist_gets_every_file_that_the_build_reads(tmp_path, caplog):
    spec = """
    archs: [sm_90]
    include_dirs: [include, spare, ../../outside]
    kernels:
      fill:
        template: t/fill.cu.j2
        params: {WAY: [a, b]}
        test: {reference: "reference.py:fill", shapes: [{n: 1}]}
        args: {x: "out float32[n]"}
    """
    read = {
        "t/fill.cu.j2": '#include <one.cuh>\n#include <far.cuh>\n{% include "t/" ~ WAY ~ ".j2" %}',
        **dict.fromkeys(["t/a.j2", "t/b.j2", "include/deep/two.cuh", "spare/any.h", "reference.py"], ""),
        "kernels.tuning.yaml": "",
        "include/one.cuh": '#include "deep/two.cuh"',
    }
    make_project(tmp_path / "app/gpu", spec, {**read, "include/unused.cuh": "", "../../outside/far.cuh": ""})
    project = read_project(str(tmp_path / "app"), "tool.rtcbuild", {"spec": "gpu/kernels.yaml", "bundle": "a.rtcb"})
    assert set(map(str, project.inputs())) == {f"gpu/{name}" for name in ["kernels.yaml", *read]}
    assert "far.cuh" in caplog.text
