"""Hold a build's compiled code until the bundle is written.

The cache cannot do this: it may be read-only, and another process may clear it at any time.
"""

from __future__ import annotations

import os
import tempfile
import threading
import weakref
from contextlib import suppress
from typing import IO

from rtcbuild.runtime.errors import BundleError

_IN_MEMORY_BYTES = 64 << 20


class Spool:
    """Bytes in memory and, past a limit, in a temporary file that has no name and so outlives no process."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, _discard, self._file)

    def add(self, data: bytes) -> int:
        """Store bytes and return their offset."""
        try:
            with self._lock:
                offset = self._file.seek(0, os.SEEK_END)
                self._file.write(data)
                self._file.flush()
        except OSError as error:
            raise BundleError(
                f"cannot hold the compiled code in the temporary folder: {error.strerror}; "
                "free some space there, or point TMPDIR elsewhere"
            ) from None
        return offset

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # On a full disk, closing fails as the last write did.
        file.close()
