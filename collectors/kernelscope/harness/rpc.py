"""Messages between a child process and its parent: a JSON header, any number of byte strings, and at most one file."""

import io
import json
import socket
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

MAX_PARTS = 1 << 16
MAX_HEADER_BYTES = 1 << 22


Reply = tuple[
    Any, Sequence[Any]
]  # an answer that JSON can hold, and byte strings, of which the last may be an open file


class Service:
    """A service answers requests in a child. Each method takes byte strings and named arguments."""

    action = "The call"  # what an error message says has failed
    prints_tracebacks = True

    def ready(self) -> Reply:
        """Answers once the process has started, which includes the import of PyTorch."""
        return None, []

    def is_healthy(self) -> bool:
        """Returns whether the process can still be used after an error."""
        return True


class TooLarge(ValueError):
    """The byte strings were announced, and not read."""


class RpcChannel:
    """Sends and receives messages. `on_wait`, which may raise, is called before each attempt to read or write."""

    def __init__(self, connection: socket.socket, on_wait: Callable[[], None] = lambda: None) -> None:
        self._connection = connection
        self._on_wait = on_wait

    def send(self, header: Any, blobs: Sequence[Any] = ()) -> None:
        """A file among the blobs is handed over, so it is closed here."""
        text = json.dumps(header).encode()
        files = [blob for blob in blobs if isinstance(blob, io.FileIO)]
        views = [memoryview(blob) for blob in blobs if not isinstance(blob, io.FileIO)]
        start = struct.pack(f"<{len(views) + 2}Q", len(views) + 1, len(text), *map(len, views)) + text
        for file in files:
            with file:
                start = start[socket.send_fds(self._connection, [start[:1]], [file.fileno()]) :]
        self._write(start)
        for view in views:
            self._write(view)

    def receive(self, max_bytes: float = float("inf"), accepts_file: bool = False) -> tuple[bytearray, list[Any]]:
        """Raises EOFError if the other side has gone, and ValueError if this is no message."""
        first, files = self._read_with_file() if accepts_file else (b"", [])
        (count,) = struct.unpack("<Q", first + self._read(8 - len(first)))
        if not 0 < count <= MAX_PARTS:
            raise ValueError("it is not a message")
        header_size, *sizes = struct.unpack(f"<{count}Q", self._read(8 * count))
        if header_size > MAX_HEADER_BYTES:
            raise ValueError("it is not a message")
        if sum(sizes) > max_bytes:
            raise TooLarge(f"{sum(sizes) / 1e9:,.3g} GB at once, and the limit is {max_bytes / 1e9:,.3g} GB")
        return self._read(header_size), [*map(self._read, sizes), *files]

    def _write(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        while rest:
            self._on_wait()
            with suppress(TimeoutError):
                rest = rest[self._connection.send(rest) :]

    def _read_with_file(self) -> tuple[bytes, list[io.FileIO]]:
        while True:
            self._on_wait()
            with suppress(TimeoutError):
                first, descriptors, _, _ = socket.recv_fds(self._connection, 1, 1)
                return first, [io.FileIO(descriptor) for descriptor in descriptors]

    def _read(self, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            self._on_wait()
            with suppress(TimeoutError):
                if not (received := self._connection.recv_into(rest)):
                    raise EOFError
                rest = rest[received:]
        return data
