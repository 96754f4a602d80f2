"""Replaces a file all at once, or not at all."""

from __future__ import annotations

import contextlib
import os
import secrets
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from rtcbuild.runtime.errors import BundleError

_PARTIAL = ".rtcbuild-{}.partial"
_ABANDONED_AFTER_SECONDS = 3600


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Give a new file that takes the place of `path` if the block ends without an exception."""
    try:
        destination = Path(os.path.realpath(path))  # Write through a link, as `cp` does.
        if destination.exists() and not destination.is_file():
            raise BundleError(f"cannot write {path}: it exists and is not a file; name a file instead")
        destination.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(destination.parent)
        # In the same folder, so the rename is atomic.
        partial = destination.with_name(_PARTIAL.format(secrets.token_hex(8)))
        try:
            with partial.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(destination)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        kept = "; the previous file is unchanged" if os.path.isfile(path) else ""
        raise BundleError(f"cannot write {path}: {error.strerror or error}{kept}") from None


def _remove_abandoned(folder: Path) -> None:
    """Remove what killed writers left behind."""
    for partial in folder.glob(_PARTIAL.format("*")):
        with contextlib.suppress(OSError):
            if time.time() - partial.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                partial.unlink()
