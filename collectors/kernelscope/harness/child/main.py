"""A child's main loop. Its standard input is a socket to its parent, and each request names a method of a service."""

import ctypes
import faulthandler
import json
import os
import pkgutil
import socket
import sys
import traceback
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path

from kernelscope.harness.rpc import RpcChannel, Service
from kernelscope.harness.start_up import frozen_imports
from kernelscope.harness.task import TaskError, explained

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def main() -> None:
    service_class, path = sys.argv[1], Path(sys.argv[2])
    channel = _connect()
    faulthandler.enable()  # names the line of a crash
    # OpenMP's threads spin for milliseconds by default. On a busy machine that takes the core from the one awaited.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")

    with frozen_imports():
        service: Service = pkgutil.resolve_name(service_class)(path)  # only now, since it imports PyTorch
    for _ in serve(service, path, channel):
        pass


def serve(service: Service, path: Path, channel: RpcChannel | None = None) -> Iterator[None]:
    """Answers requests until the parent has gone. It yields whenever a method does, to let the caller's code run."""
    channel = channel or _connect()
    _fix_malloc_thresholds()
    with suppress(EOFError, ConnectionError):
        while True:
            header, blobs = channel.receive(accepts_file=True)
            method, arguments = json.loads(header)
            try:
                with explained(service.action, path):
                    reply = getattr(service, method)(*blobs, **arguments)
                    answer, blobs = (yield from reply) if isinstance(reply, Generator) else reply
            except TaskError as error:
                if service.prints_tracebacks:
                    traceback.print_exception(error.__cause__ or error)
                channel.send({"error": str(error)[:100_000], "fatal": not service.is_healthy()})
            else:
                channel.send({"answer": answer}, blobs)


def _connect() -> RpcChannel:
    channel = RpcChannel(socket.socket(fileno=os.dup(0)))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return channel


def _fix_malloc_thresholds() -> None:
    """Fixes the thresholds that glibc would adapt, which could make only one side pay for page faults."""
    with suppress(AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 << 20)  # the most that it takes
        mallopt(M_TRIM_THRESHOLD, 1 << 30)
