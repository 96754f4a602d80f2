"""An app's settings from pyproject.toml, and the work that is the same for every back end."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from rtcbuild.builder.pipeline import build
from rtcbuild.builder.units import Grouper
from rtcbuild.compilers import assign
from rtcbuild.export.python import check_replaceable, write_module
from rtcbuild.plan import plan
from rtcbuild.render import Renderer
from rtcbuild.runtime.errors import SpecError
from rtcbuild.spec import read_spec
from rtcbuild.spec.messages import suggestion
from rtcbuild.spec.model import Spec
from rtcbuild.tuning.file import tuning_path

_EXAMPLES = {"spec": '"kernels.yaml"', "bundle": '"src/app/ops.rtcb"', "python": '"src/app/ops.py"', "prune": "true"}
_SUFFIXES = {"bundle": ".rtcb", "python": ".py"}


@dataclass(frozen=True)
class Project:
    """Paths are from `root`, the folder of pyproject.toml."""

    root: Path
    spec: Path
    bundle: Path
    python: Path | None
    prune: bool

    @property
    def outputs(self) -> list[Path]:
        return [self.bundle, self.python] if self.python else [self.bundle]

    def build(self) -> None:
        """Write the outputs into the source tree, where an editable install and an editor find them too."""
        if self.python:
            check_replaceable(self.root / self.python)
        build(self.root / self.spec, output=self.root / self.bundle, prune=self.prune)
        if self.python:
            write_module(self.root / self.bundle, self.root / self.python)

    def inputs(self) -> list[Path]:
        """Return the files that a source distribution needs. Nothing is compiled."""
        found = {Path(os.path.normpath(path)) for path in _files_of(read_spec(self.root / self.spec)) if path.is_file()}
        inside = {path for path in found if path.is_relative_to(self.root)}
        if outside := sorted(found - inside):
            logging.getLogger("rtcbuild").warning(
                "the sdist will lack %d of the build's files, which are outside the project, such as %s",
                len(outside),
                outside[0],
            )
        return sorted(path.relative_to(self.root) for path in inside)


def read_project(root: str, table: str, settings: Mapping[str, object]) -> Project:
    """Check the settings of the table that is called `table`. Raises SpecError."""
    where = f"pyproject.toml: [{table}]"
    for key, value in settings.items():
        if key not in _EXAMPLES:
            raise SpecError(f"{where} has the unknown key {key!r}{suggestion(key, _EXAMPLES)}")
        if not isinstance(value, bool if key == "prune" else str) or not str(value).endswith(_SUFFIXES.get(key, "")):
            raise SpecError(f"{where} has {key} = {value!r}; write it like {key} = {_EXAMPLES[key]}")
    if "bundle" not in settings:
        raise SpecError(f"{where} must say where in the package the bundle goes: bundle = {_EXAMPLES['bundle']}")
    folder = Path(os.path.realpath(root))
    paths = {key: Path(os.path.normpath(value)) for key, value in settings.items() if isinstance(value, str)}
    for key in _SUFFIXES.keys() & paths.keys():
        if paths[key].is_absolute() or paths[key].parts[0] == ".." or not (folder / paths[key]).parent.is_dir():
            raise SpecError(f"{where} has {key} = {settings[key]!r}, which is not in a folder of the project")
    spec = paths.get("spec", Path("kernels.yaml"))
    return Project(folder, spec, paths["bundle"], paths.get("python"), bool(settings.get("prune")))


def _files_of(spec: Spec) -> Iterator[Path]:
    folder, renderer = spec.path.parent, Renderer(spec)
    grouper, variants = Grouper(spec), plan(spec)
    yield from (spec.path, tuning_path(spec))
    for kernel in spec.kernels:
        yield from filter(None, (kernel.template, kernel.source, *kernel.link, kernel.test and kernel.test.file))
        for include_dir in kernel.include_dirs:  # It must exist, even if nothing in it is read.
            yield from sorted(path for path in include_dir.rglob("*") if path.is_file())[:1]
        own = [variant for variant in variants if variant.kernel is kernel]
        if targets := list(dict.fromkeys(target for variant in own for target in variant.targets)):
            for unit in grouper.units(own, assign(kernel.compiler, targets, spec.cuda)):
                yield from (folder / name for name in unit.reach.spellings)
            yield from (folder / name for v in own for t in v.targets for name in renderer.render(v, t).files)
