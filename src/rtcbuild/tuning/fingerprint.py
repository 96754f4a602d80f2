"""A digest of what decides which variant is fastest, by which a stale result is noticed.

It leaves out what changes for other reasons: comments, indentation, the folder, the other targets and the compiler's
release. So it follows only plain `#include` lines. The build cache, which must never miss a change, does its own scan.
"""

from __future__ import annotations

import functools
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rtcbuild.plan import Variant, plan
from rtcbuild.render import Renderer
from rtcbuild.runtime.errors import SpecError
from rtcbuild.runtime.targets import Target
from rtcbuild.spec.model import Expr, KernelSpec, Spec
from rtcbuild.spec.steps import reached_from
from rtcbuild.text import cxx
from rtcbuild.text.decoding import decode
from rtcbuild.text.python_imports import PythonProject

_INCLUDE = re.compile(r'# ?include ?["<]([^">]+)[">]')


class Fingerprinter:
    """Reads each header once, so it serves one command."""

    def __init__(self, spec: Spec) -> None:
        self._spec, self._root = spec, spec.path.parent
        self._renderer = Renderer(spec)
        self._code = functools.cache(_read_code)
        self._of_step = functools.cache(self._whole_kernel)

    def fingerprint(self, rivals: Sequence[Variant], target: Target) -> str:
        """Digest the variants that compete for one kind of call, as they are built for `target`."""
        kernel = rivals[0].kernel
        parts = list(_launch_expressions(kernel))
        seen: set[str] = set()
        if kernel.triton and kernel.source:
            parts += _python_code(
                PythonProject(kernel.source, [self._root, *kernel.include_dirs]), kernel.source, kernel.triton.name
            )
        if kernel.steps:
            parts += [variant.name for variant in rivals]
            parts += (self._of_step(name, target) for name in sorted(reached_from([kernel.name], self._spec)))
        for variant in () if kernel.steps else rivals:
            rendered = self._renderer.render(variant, target)
            code = "" if kernel.triton else _without_comments(rendered.source)
            parts += [variant.name, rendered.entry, *rendered.options, *rendered.constants, code]
            parts += self._headers(code, (self._root / rendered.name).parent, kernel.include_dirs, seen)
        parts += (self._code(str(path)) or "" for path in kernel.link)
        parts += (hashlib.sha256(path.read_bytes()).hexdigest() for own, path in kernel.binary if own == target)
        return hashlib.sha256("\0".join(parts).encode("utf-8", "replace")).hexdigest()[:12]

    def _whole_kernel(self, name: str, target: Target) -> str:
        """Digest one of the kernels that an operation reaches."""
        kernel = next(kernel for kernel in self._spec.kernels if kernel.name == name)
        parts = [*kernel.one_of, *_launch_expressions(kernel)]
        for step in kernel.steps:
            parts += [step.run, step.condition.text if step.condition else ""]
            parts += (f"{key}={value.text}" for key, value in sorted(step.values.items()))
        with suppress(SpecError):  # It is not for this target.
            if variants := plan(replace(self._spec, kernels=(replace(kernel, targets=(target,)),))):
                parts.append(self.fingerprint(variants, target))
        return "\0".join(parts).replace(" ", "")

    def _headers(self, code: str, folder: Path, include_dirs: Sequence[Path], seen: set[str]) -> Iterator[str]:
        waiting = [(code, folder)]
        while waiting:
            code, folder = waiting.pop()
            for name in _INCLUDE.findall(code):
                paths = (os.path.normpath(place / name) for place in (folder, *include_dirs))
                path = next((path for path in paths if self._code(path) is not None), None)
                if path is not None and path not in seen:
                    seen.add(path)
                    waiting.append((self._code(path) or "", Path(path).parent))
                    yield waiting[-1][0]


def _launch_expressions(kernel: KernelSpec) -> Iterator[str]:
    expressions = [*kernel.lets.values(), *kernel.when]
    if launch := kernel.launch:
        expressions += [*launch.grid, *launch.block, *launch.cluster]
        expressions += [e for e in (launch.shared, launch.size, launch.max_waves) if isinstance(e, Expr)]
    # Not `ast.unparse`, whose parentheses differ between Python's releases.
    return ("".join(expression.text.split()) for expression in expressions)


def _python_code(project: PythonProject, file: Path, function: str) -> Iterator[str]:
    """Yield the lines that a Triton function depends on, less comments and the spaces within them."""
    for path, statements in sorted(project.trace(file, function).statements.items()):
        numbers = {number for one in statements for number in range(one.lineno, (one.end_lineno or one.lineno) + 1)}
        lines = project.read(path).text.split("\n") if numbers else []
        yield from filter(None, ("".join(lines[number - 1].partition("#")[0].split()) for number in sorted(numbers)))


def _read_code(path: str) -> str | None:
    try:
        return _without_comments(decode(Path(path).read_bytes(), path)) if os.path.isfile(path) else None
    except OSError:
        return None


def _without_comments(text: str) -> str:
    return " ".join(cxx.without_comments(text).split())
