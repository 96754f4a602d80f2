"""Builds small projects in this process, with a real compiler, and records what each build did."""

from dataclasses import dataclass, field

import pytest

from rtcbuild.builder.options import BuildOptions
from rtcbuild.builder.pipeline import run_build
from rtcbuild.builder.seams import Listener
from rtcbuild.builder.stages import BuildResult
from rtcbuild.bundles.contents import read_contents
from rtcbuild.compilers import Pool


class RecordingPool(Pool):
    compiled = None  # The list that gets each finished job.

    def run(self, *arguments):
        for outcome in super().run(*arguments):
            self.compiled.append(outcome.task.job)
            yield outcome


@dataclass
class Build(Listener):
    """One build: its result, what it said, and the jobs that reached the compiler."""

    result: BuildResult | None = None
    warnings: list = field(default_factory=list)
    notes: list = field(default_factory=list)
    jobs: list = field(default_factory=list)
    data: bytes = b""
    announced: int = 0
    finished: int = 0

    def compiling(self, images, compiler):
        self.announced += images

    def progress(self, images):
        self.finished += images

    def warning(self, text):
        self.warnings.append(text)

    def note(self, text):
        self.notes.append(text)

    @property
    def compiled(self):
        """The names of the images that were compiled."""
        return set(self.result.reasons)

    @property
    def images(self):
        return read_contents(self.data).images

    def code(self, kernel, **axes):
        (image,) = [i for i in self.images if i.kernel == kernel and axes.items() <= dict(i.axes).items()]
        return image.code


@pytest.fixture(scope="package")
def pool():
    """Starting a worker takes longer than most of these builds."""
    with RecordingPool(1) as shared:
        yield shared


@pytest.fixture
def cache_dir(tmp_path_factory, monkeypatch):
    """An empty cache, which subprocesses use too."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("RTCBUILD_CACHE_DIR", str(folder))
    return folder


@pytest.fixture
def build(pool, cache_dir):
    def build(project, *, shared=None, **options):
        record = Build()
        pool.compiled = record.jobs
        chosen = BuildOptions(explain=True, **options)
        record.result = run_build(project.spec, chosen, listener=record, executor=pool, shared=shared)
        record.data = record.result.bundle.read_bytes()
        return record

    return build
