"""The kernel's file with other values for its parameters."""

from dataclasses import replace
from pathlib import Path

from kernelscope.evaluation.launchers import Launcher, Role
from kernelscope.harness.sandbox import Sandbox
from kernelscope.tuning.parameters import Tunable, Values


class Variants:
    """This makes a folder where the kernel's file has other values, among links to the files that lay beside it."""

    def __init__(self, kernel: Path, folder: Path) -> None:
        self.tunable, self.path = Tunable(kernel.read_bytes().decode("utf-8-sig", "replace")), folder / kernel.name
        self._kernel = kernel
        folder.mkdir()
        for sibling in kernel.parent.iterdir():
            if sibling != kernel:
                (folder / sibling.name).symlink_to(sibling)

    def write(self, values: Values) -> Path:
        self.path.write_bytes(self.tunable.with_values(values).encode())
        return self.path

    def shown_to(self, launcher: Launcher) -> Launcher:
        def launch(role: Role, files: list[Path]) -> Sandbox:
            sandbox = launcher(role, [self._kernel if file == self.path else file for file in files])
            extra = [self.path.parent] if role == "submission" else []
            return replace(sandbox, read_only=[*sandbox.read_only, *extra])

        return launch
