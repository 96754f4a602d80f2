"""Find every file that a Triton compile can read, as `headers` does for CUDA."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from rtcbuild.builder.headers import IncludeClosure, file_stamp
from rtcbuild.text.python_imports import PythonProject


def python_closure(root: Path, main: Path, function: str, include_dirs: Sequence[Path]) -> IncludeClosure:
    trace = PythonProject(main, [root, *include_dirs]).trace(main, function)
    files = {os.path.relpath(path, root): path for path in sorted(trace.statements)}
    # These decide where imports start from, so a cluster's worker needs them too.
    markers = takewhile(Path.is_file, (folder / "__init__.py" for folder in main.parents))
    stamps = {str(path): file_stamp(str(path)) for path in (*files.values(), *markers)}
    contents = {name: path.read_bytes() if os.access(path, os.R_OK) else b"" for name, path in files.items()}
    own = {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()}
    digests = {**own, **{f"<{path.name}>": _installed_digest(path) for path in sorted(trace.installed)}}
    return IncludeClosure(
        files=files,
        digests=digests,
        digest=hashlib.sha256(ascii(digests).encode()).hexdigest(),
        own_digest=hashlib.sha256("".join(own.values()).encode()).hexdigest(),
        size_bytes=sum(map(len, contents.values())),
        external=frozenset(),
        tidied=(),
        headers=(),
        _stamps=stamps,
    )


def _installed_digest(module: Path) -> str:
    """An installed module or package may have functions that the kernel calls, so an upgrade counts as an edit."""
    digest = hashlib.sha256()
    for path in sorted(module.rglob("*.py")) if module.is_dir() else [module]:
        digest.update(path.read_bytes())
    return digest.hexdigest()
