"""Where a bundle is saved, and its upload."""

import os
import shlex
import threading
from collections.abc import Callable
from contextlib import suppress
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from kernelscope import revision
from kernelscope.collection import bundles
from kernelscope.collection.recording import ranks
from kernelscope.collection.recording.messages import logger, tell
from kernelscope.collection.recording.snapshots import FAILURE_SUFFIX
from kernelscope.collection.recording.tracing import COLLECTING_FOLDER

UPLOAD_ATTEMPTS = 3  # the job's end waits for them


class Destination(NamedTuple):
    output: str | PathLike[str] | None
    project: str | int | None
    labels: dict[str, Any]


class BundleDelivery:
    def __init__(self, destination: Destination) -> None:
        if folder := os.environ.get(COLLECTING_FOLDER):  # `kernelscope record` adds counters, and uploads
            destination = Destination(folder, None, {})
        self._destination, self._is_quiet = destination, bool(folder)
        self._output = Path(os.path.expanduser(destination.output or ".")).absolute()  # noqa: PTH111 (never raises)
        self._rank: int | None = None
        self._group: ranks.Group | None = None
        self._upload: threading.Thread | None = None
        self._failure: Path | None = None
        self.path: Path | None = None
        self.run: dict[str, Any] | None = None

    def join(self) -> None:
        self._rank = ranks.place()[0]
        with suppress(Exception):  # without a store, each rank is by itself
            self._group = ranks.Group.join(bundles.unused(self._output, bundles.dated_name(), suffix="").name)

    def save(self, write: Callable[[Callable[[], Path]], Path | None]) -> None:
        path = write(self._choose_path)
        self.path = path or self.path
        if path and not (self._is_quiet or self._rank):
            tell(f"saved {self._whole}. For the report: kernelscope analyze {shlex.quote(str(self._whole))}")

    def save_failure(self, write: Callable[[Path], Path]) -> None:
        """Saves the snapshot of a failed allocation beside the bundle, or in its stead. A later one replaces it."""
        is_first, bundle = self._failure is None, self.path or self._choose_path()
        self._failure = write(self._failure or bundle.with_name(bundle.stem + FAILURE_SUFFIX))
        self.path = self.path or self._failure
        if is_first and not self._is_quiet:
            tell(f"the GPU ran out of memory. For the cause: kernelscope analyze {shlex.quote(str(self._failure))}")

    def send(self) -> None:
        """Uploads in the background, so that a slow server holds up neither this rank nor those that wait for it."""
        if self._destination.project is not None and (self.path or self._group) and not self._upload:
            self._upload = threading.Thread(target=self._send, name="kernelscope-upload")
            try:
                self._upload.start()
            except RuntimeError:  # the interpreter is exiting
                self._send()

    def wait(self) -> None:
        if self._upload and self._upload.is_alive():
            self._upload.join()

    @property
    def _whole(self) -> Path | None:
        """Returns the path of the bundle, or of the folder that holds every rank's."""
        return self.path if self._rank is None or not self.path else self.path.parent

    def _choose_path(self) -> Path:
        is_file = self._output.suffix == ".zip"
        if self._rank is None:
            return self._output if is_file else bundles.unused(self._output, bundles.dated_name())
        name = self._group.name if self._group else bundles.dated_name()
        folder = self._output.with_suffix("") if is_file else self._output / name
        return folder / f"rank{self._rank}.zip"

    def _send(self) -> None:
        try:
            with TemporaryDirectory(prefix="kernelscope-") as folder:
                if not self._group:
                    self._post([self.path] if self.path else [])
                elif self._group.hand_in(self.path):
                    self._post(self._group.collect(Path(folder)))
        except Exception as error:
            kept = f" The bundle is kept. To send it: {self._upload_command()}" if self.path else ""
            logger.warning("Kernelscope could not upload the profile: %s.%s", str(error).rstrip("."), kept)

    def _upload_command(self) -> str:
        words = ["kernelscope", "upload", str(self._whole), "--project", str(self._destination.project)]
        for label, value in self._destination.labels.items():
            words += [f"--tag={tag}" for tag in value] if label == "tags" else [f"--{label}={value}"]
        return shlex.join(words)

    def _post(self, paths: list[Path]) -> None:
        from kernelscope.client import Client

        if paths and self._destination.project is not None:
            with Client(attempts=UPLOAD_ATTEMPTS) as client:
                labels = revision.detect()._asdict() | self._destination.labels
                self.run = client.upload(paths, self._destination.project, **labels)
            tell(f"the report is at {self.run.get('url')}")
