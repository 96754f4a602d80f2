"""What a caller can plug into a build: who compiles, a second cache, and who is told of progress."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from rtcbuild.compilers import Outcome, Task


class Executor(Protocol):
    """Runs compiles; `compilers.Pool` is the local one. Whoever made it closes it."""

    def run(self, tasks: Iterable[Task]) -> Iterator[Outcome]:
        """Pull tasks as there is room for them, and yield each one's outcome. A build may call this several times.

        A task's `key` is its `Unit`, whose `reach.files` has every project file that the job can read.
        """


class SharedCache(Protocol):
    """A second cache, asked for what the local one lacks. It holds sealed entries, and the build checks them."""

    def fetch(self, keys: Sequence[str]) -> Iterable[tuple[str, bytes]]:
        """Give the entries that it has among `keys`. It must not raise because the store is slow or missing."""

    def offer(self, key: str, sealed: bytes) -> None:
        """Take an entry that this build made. It should return at once, and must not raise."""

    def top_up(self, keys: Sequence[str], read: Callable[[str], bytes | None]) -> None:
        """Hear of the entries that the local cache had. Any thread may call `read` for one that the store lacks."""


class Listener:
    """Hears how a build goes. This one passes warnings and notes to the `rtcbuild` logger."""

    def compiling(self, images: int, compiler: str) -> None:
        """The cache lacks this many more images."""

    def progress(self, images: int) -> None:
        """This many more of them are finished."""

    def warning(self, text: str) -> None:
        logging.getLogger("rtcbuild").warning("%s", text)

    def note(self, text: str) -> None:
        logging.getLogger("rtcbuild").info("%s", text)
