"""Share cache entries through any store that fsspec can reach. Trouble with the store costs a warning, never the build.

Entries lie under the URL as in the local cache, `rtcbuild-1/ab/abcdef...`, and are sealed in the same way.
"""

from __future__ import annotations

import os
import queue
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from rtcbuild.remote.urls import shown
from rtcbuild.runtime.errors import CompileError, SpecError

if TYPE_CHECKING:
    from rtcbuild.builder.seams import Listener

_FOLDER = "rtcbuild-1"
_THREADS = 16
_PATIENCE_SECONDS = 10.0
# Each answer earns the store this much more time. One that falls behind is slower than compiling.
_SECONDS_PER_ENTRY = 0.25
_SECONDS_PER_MISS = 0.05
_FAILURES_IN_A_ROW = 8
_QUEUED_BYTES = 256 << 20
_DENIED = "access was denied"

_Answer = tuple[str, bytes | bool | Exception | None]
_Request = tuple[str, Callable[[Any], bytes | bool | None], "queue.SimpleQueue[_Answer]"]


class RemoteCache:
    """A `SharedCache`. Its threads are daemons and nothing waits for them, since a request cannot be called off."""

    def __init__(
        self, url: str, listener: Listener, *, read_only: bool = False, patience: float = _PATIENCE_SECONDS
    ) -> None:
        _check(url)
        # A query, as in a signed address, has to follow the entry's name.
        self._url, self._query = url, ""
        if re.match(r"https?://", url):
            self._url, mark, query = url.partition("?")
            self._query = mark + query
        self._name = f"the shared cache {shown(url)}"
        self._listener = listener
        self._read_only = read_only
        self._patience = patience
        self._requests: queue.SimpleQueue[_Request | None] = queue.SimpleQueue()
        self._written: queue.SimpleQueue[_Answer] = queue.SimpleQueue()
        self._writes = 0
        self._threads = 0
        self._lock = threading.Lock()
        self._opening = threading.Lock()
        self._common: Any = None
        self._root = ""
        self._queued_bytes = 0
        self._dropped = 0
        self._given_up = False

    def __enter__(self) -> RemoteCache:
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        try:
            # What a failed build compiled is worth keeping, but Ctrl-C must not wait.
            if not self._given_up and (failure is None or issubclass(failure, Exception)):
                for _ in self._answers(self._written, self._writes, "write to", "This build's entries are not shared"):
                    pass
                if self._dropped:
                    self._listener.warning(f"{self._name} took entries too slowly; the next build adds {self._dropped}")
        finally:
            self._given_up = True
            for _ in range(self._threads):
                self._requests.put(None)

    def fetch(self, keys: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        if self._given_up:
            return
        answers: queue.SimpleQueue[_Answer] = queue.SimpleQueue()
        for key in keys:
            self._ask(key, partial(self._read, key), answers)
        misses = 0
        for key, answer in self._answers(answers, len(keys), "read", "Compiling instead"):
            if isinstance(answer, bytes):
                yield key, answer
            else:
                misses += 1
        # A missing store answers like one that lacks these entries. Writing would show the difference.
        if self._read_only and keys and misses == len(keys):
            self._ask("", lambda files: bool(files.exists(self._root + self._query)), answers)
            if ("", False) in self._answers(answers, 1, "read", "Compiling instead"):
                self._give_up(f"{self._name} is empty or does not exist. Compiling instead")

    def offer(self, key: str, sealed: bytes) -> None:
        if self._read_only or self._given_up:
            return
        with self._lock:
            if self._queued_bytes > _QUEUED_BYTES:
                self._dropped += 1
                return
            self._queued_bytes += len(sealed)

        def write(files: Any) -> bool:
            with self._lock:
                self._queued_bytes -= len(sealed)
            return self._write(key, sealed, files)

        self._writes += 1
        self._ask(key, write, self._written)

    def top_up(self, keys: Sequence[str], read: Callable[[str], bytes | None]) -> None:
        if self._read_only or self._given_up:
            return

        def write_if_lacking(key: str, files: Any) -> bool:
            sealed = None if files.exists(self._path(key)) else read(key)
            return sealed is not None and self._write(key, sealed, files)

        self._writes += len(keys)
        for key in keys:
            self._ask(key, partial(write_if_lacking, key), self._written)

    def _ask(self, key: str, work: Callable[[Any], bytes | bool | None], answers: queue.SimpleQueue[_Answer]) -> None:
        self._requests.put((key, work, answers))
        if self._threads < _THREADS:
            self._threads += 1
            threading.Thread(target=self._serve, name="rtcbuild-store", daemon=True).start()

    def _answers(
        self, answers: queue.SimpleQueue[_Answer], count: int, verb: str, consequence: str
    ) -> Iterator[tuple[str, bytes | bool | None]]:
        """Yield the answers that are no failures, for as long as the store is worth waiting for."""
        left, failures, in_a_row, why = self._patience, 0, 0, ""
        for _ in range(count):
            started = time.monotonic()
            try:
                key, answer = answers.get(timeout=max(left, 0))
            except queue.Empty:
                self._give_up(
                    f"cannot {verb} {self._name}: {why or 'it is too slow, or does not answer'}. {consequence}"
                )
                return
            earned = _SECONDS_PER_ENTRY if answer and not isinstance(answer, Exception) else _SECONDS_PER_MISS
            left = min(left - (time.monotonic() - started) + earned, self._patience)
            if not isinstance(answer, Exception):
                in_a_row = 0
                yield key, answer
                continue
            failures, why = failures + 1, _cause(answer)
            # S3 denies a missing entry to whoever may not list the bucket, and the next one may well be there.
            in_a_row += why != _DENIED
            if in_a_row == min(count, _FAILURES_IN_A_ROW):
                self._give_up(f"cannot {verb} {self._name}: {why}. {consequence}")
                return
        if failures:
            self._listener.warning(f"cannot {verb} {self._name} ({failures} of {count} entries): {why}. {consequence}")

    def _give_up(self, warning: str) -> None:
        self._given_up = True
        self._listener.warning(warning)

    def _serve(self) -> None:
        files = None
        while request := self._requests.get():
            key, work, answers = request
            if not self._given_up:
                try:
                    files = files or self._open()
                    answers.put((key, work(files)))
                except Exception as error:  # Each store's client has exceptions of its own.
                    answers.put((key, error))

    def _open(self) -> Any:
        """Return a file system for this thread. Asynchronous ones can be shared, and are slow to make."""
        from fsspec.core import url_to_fs

        with self._opening:
            if self._common is not None:
                return self._common
            files, root = url_to_fs(self._url, skip_instance_cache=True)
            self._root = f"{root.rstrip('/')}/{_FOLDER}"
            if files.async_impl:
                if hasattr(files, "connect"):  # Else each thread's first request would make a client.
                    files.connect()
                self._common = files
            return files

    def _path(self, key: str) -> str:
        return f"{self._root}/{key[:2]}/{key}{self._query}"

    def _read(self, key: str, files: Any) -> bytes | None:
        try:
            return bytes(files.cat_file(self._path(key)))
        except FileNotFoundError:
            return None

    def _write(self, key: str, sealed: bytes, files: Any) -> bool:
        path = self._path(key)
        if files.async_impl:  # An object store, where a write appears whole and there are no folders.
            files.pipe_file(path, sealed)
        else:
            part = f"{path}.{os.urandom(6).hex()}.part"
            files.makedirs(path.rpartition("/")[0], exist_ok=True)
            files.pipe_file(part, sealed)
            files.mv(part, path)
        return True


def _check(url: str) -> None:
    """Refuse what no later try could mend: a missing package, or a protocol that does not exist."""
    if not url.strip():
        raise SpecError("--remote-cache is empty; give a folder, or a URL such as s3://bucket/folder")
    try:
        import fsspec
    except ImportError:
        raise CompileError("--remote-cache needs fsspec; install it with `pip install fsspec`") from None
    match = re.match(r"([\w+.-]+)://", url)
    protocol = match[1] if match else "file"
    try:
        fsspec.get_filesystem_class(protocol)
    except ImportError as error:
        raise CompileError(f"--remote-cache cannot use {protocol}:// yet: {error}") from None
    except ValueError:
        raise SpecError(f"--remote-cache: unknown protocol {protocol}://; use one such as s3://, or a folder") from None


def _cause(error: Exception) -> str:
    """Word a failure without its text, in which a client may quote an address, a header or a key."""
    status = getattr(error, "status", None)
    if isinstance(error, PermissionError) or status in (401, 403):
        return _DENIED
    if isinstance(error, FileNotFoundError):
        return "it does not exist"
    if isinstance(status, int):
        return f"HTTP status {status}"
    if isinstance(error, OSError) and error.errno and error.errno > 0 and error.__cause__ is None:
        return os.strerror(error.errno)
    return type(error.__cause__ or error).__name__
