"""Pickled messages between a pool and one of its workers."""

from __future__ import annotations

import os
import pickle
from typing import Any

_HEADING_BYTES = 8


class Channel:
    """A pipe in each direction. Nothing is read ahead, so polling `incoming` shows whether a message waits."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self.incoming, self._outgoing = incoming, outgoing

    def send(self, message: object) -> None:
        """Raises BrokenPipeError if the other end has gone."""
        self._write(pickle.dumps(message))

    def send_end(self) -> None:
        """End the conversation while the pipes stay open."""
        self._write(b"")

    def receive(self) -> Any:
        """Raises EOFError if the other end has gone, or has ended the conversation."""
        data = self._read(int.from_bytes(self._read(_HEADING_BYTES), "little"))
        if not data:
            raise EOFError
        return pickle.loads(data)

    def close(self) -> None:
        os.close(self.incoming)
        os.close(self._outgoing)

    def _write(self, data: bytes) -> None:
        left = memoryview(len(data).to_bytes(_HEADING_BYTES, "little") + data)
        while left:
            left = left[os.write(self._outgoing, left) :]

    def _read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if not (more := os.read(self.incoming, size - len(data))):
                raise EOFError
            data += more
        return data
