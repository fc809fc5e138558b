"""A submission while it is this worker's: its files, its log, and its results."""

import hashlib
import logging
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import httpx
import msgspec

from kernelscope.client.connection import ApiError, Connection
from kernelscope.client.multipart import LocalFile, Multipart
from kernelscope.evaluation.result import Evaluation

logger = logging.getLogger(__name__)
RENEWAL_S = 0.5
SHORT_TIMEOUT_S = 10  # well within a lease, so that a request which hangs is followed by another
LOG_PIECE, MAX_ERROR_LENGTH = 100_000, 4000  # characters

# Colours and cursor moves, other control characters, and what a database cannot hold.
_NOT_TEXT = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class File(msgspec.Struct):
    id: int
    path: str
    size: int
    is_of_task: bool


class Assignment(msgspec.Struct):
    id: str  # the lease's
    submission_id: int
    kind: Literal["model", "script", "kernel", "program"]
    entry: str
    reference: str
    mode: str
    arguments: str
    compiler_flags: str
    environment: str
    files: list[File]
    action: Literal["profile", "try", "optimize", "sweep", "tune"] = "profile"
    fix: str = ""
    budget: int = 0  # seconds
    allow_numerics: bool = False
    batch_sizes: list[int] = []
    past_gains: dict[str, float] = {}
    parent_id: int | None = None  # the tuning that it only measures candidates for


@dataclass
class Results:
    """This is filled as the work goes, so that a late failure still sends what was found before it."""

    error: str = ""
    is_retryable: bool = False  # the error came from the state of the machine, and not from the code
    evaluation: Evaluation | None = None
    result: msgspec.Struct | None = None  # of any action but a profile
    bundles: Sequence[Path] = ()


class Server(Connection):
    @property
    def identity(self) -> str:
        return hashlib.sha256(f"worker {self._token}".encode()).hexdigest()

    def download(self, path: str, target: Path, abandoned: threading.Event) -> None:
        """Downloads in pieces, since weights may not fit in memory."""
        try:
            with self._http.stream("GET", f"{self.url}/api/v1{path}") as response, target.open("wb") as file:
                if not response.is_success:
                    response.read()
                    raise ApiError(self._explain(response), response.status_code, is_retryable=response.is_server_error)
                for chunk in response.iter_bytes(1 << 20):
                    if abandoned.is_set():
                        return
                    file.write(chunk)
        except httpx.RequestError as error:
            raise ApiError(f"No answer from {self.url}: {type(error).__name__}.", is_retryable=True) from None


class Lease:
    def __init__(self, server: Server, assignment: Assignment, stopping: threading.Event) -> None:
        self.assignment = assignment
        self.abandoned = threading.Event()  # it was cancelled or taken away, or the worker stops
        self._server, self._stopping, self._path = server, stopping, f"/leases/{assignment.id}"
        self._stage, self._number, self._piece = "", 0, ""
        self._unsent: list[str] = []
        self._writing, self._sending = threading.Lock(), threading.Lock()

    def log(self, text: str) -> None:
        with self._writing:
            self._unsent.append(as_text(text))

    def begin(self, stage: str) -> None:
        if stage != self._stage:
            self._stage = stage
            self.log(f"== {stage}\n")

    def download(self, file: File, target: Path) -> None:
        self._server.retrying(lambda: self._server.download(f"{self._path}/files/{file.id}", target, self.abandoned))

    def post(self, route: str, body: dict[str, Any]) -> Any:
        return self._server.retrying(lambda: self._server.json("POST", f"{self._path}/{route}", json=body))

    def finish(self, results: Results) -> None:
        while not self.abandoned.is_set() and self._server.retrying(self._renew):
            pass
        if self.abandoned.is_set():
            return
        fields = [("error", as_text(results.error)[:MAX_ERROR_LENGTH]), ("is_retryable", str(results.is_retryable))]
        found = {"evaluation": results.evaluation, "result": results.result}
        fields += [(name, msgspec.json.encode(value).decode()) for name, value in found.items() if value]
        files = [LocalFile(bundle.name, bundle, bundle.stat().st_size) for bundle in results.bundles]
        body = Multipart(fields, files, lambda share: None)
        send = partial(self._server.request, "POST", f"{self._path}/results", content=body, headers=body.headers)
        self._server.retrying(send)

    @contextmanager
    def renewing(self) -> Iterator[None]:
        ended = threading.Event()
        thread = threading.Thread(target=self._renew_until, args=[ended], daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def _renew_until(self, ended: threading.Event) -> None:
        while not ended.wait(RENEWAL_S) and not self._stopping.is_set():
            try:
                self._renew()
            except ApiError as error:
                if not error.is_retryable:
                    break
                logger.debug("Could not renew the lease: %s", error)
        self.abandoned.set()

    def _renew(self) -> bool:
        """Renews the lease, and returns whether it sent log text. Text whose answer was lost is sent again."""
        with self._sending:
            with self._writing:
                if not self._piece:
                    text = "".join(self._unsent)
                    self._piece, self._unsent = text[:LOG_PIECE], [text[LOG_PIECE:]]
            renewal = {"stage": as_text(self._stage)[:200], "log": self._piece, "number": self._number}
            self._server.request("POST", f"{self._path}/renewals", json=renewal, timeout=SHORT_TIMEOUT_S)
            self._number, self._piece = self._number + 1, ""
            return bool(renewal["log"])


def as_text(output: str) -> str:
    return _NOT_TEXT.sub("", output.replace("\r\n", "\n").replace("\r", "\n"))
